"""A row of a ForecastBench round, which stands for one market or for a series at several horizons."""

from collections import Counter
from collections.abc import Iterator
from datetime import date
from typing import Any

from ...base.dates import parse_day, today
from ...base.text import split_list
from ..answers.binary import probability_in
from ..question import Question, message_of
from .records import Record, identifier

PARTLY_SHOWN = (
    "resolution_dates",
    "market_info_close_datetime",
    "freeze_datetime",
    "freeze_datetime_value",
    "freeze_datetime_value_explanation",
)


def is_forecastbench(record: Record) -> bool:
    return bool(record.column(["resolution_dates"]) and record.get("source"))


def questions_in(
    record: Record, name: object, due: date, parts: dict[str, str], skipped: Counter[str], **fields: Any
) -> Iterator[Question]:
    if name is None:
        raise ValueError("has no id")
    group, frozen = f"{record.get('source')}/{identifier(name)}", record.get("freeze_datetime_value")
    try:
        horizons = [parse_day(each) for each in split_list(record.get("resolution_dates"))]
    except ValueError as error:
        raise ValueError(f"resolution_dates {error}") from None

    def asking(resolves: str, more: dict[str, str], **own: Any) -> Question:
        def filled(text: str) -> str:
            text = text.replace("{forecast_due_date}", str(due))
            return text.replace("{resolution_date}", resolves) if resolves else text

        shown = {
            label: filled(text) for label, text in (parts | {"Resolution date": resolves} | more).items()
        }
        asked = {"as_of": due, "question": shown["Question"], "message": message_of(shown), "group": group}
        return Question.model_validate(fields | asked | own)

    if not horizons:  # its frozen value is the crowd's forecast, which the model must not see
        closes = str(record.get("market_info_close_datetime") or "")[:10]
        yield asking(closes, {}, id=f"{due}/{group}", kind="market", crowd=probability_in(str(frozen)))
    label = f"Value on {str(record.get('freeze_datetime') or 'an earlier day')[:10]}"
    explanation = str(record.get("freeze_datetime_value_explanation") or "").replace("\r\n", "\n").strip()
    value = "" if frozen is None else f"{frozen}\n{explanation}".strip()
    for horizon in horizons:
        if horizon < today():
            columns = fields["columns"] | {"resolution_date": str(horizon)}
            yield asking(
                str(horizon), {label: value}, id=f"{due}/{group}/{horizon}", kind="dataset", columns=columns
            )
        else:
            skipped["its horizon has not passed yet"] += 1
