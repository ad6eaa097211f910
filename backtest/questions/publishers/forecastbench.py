"""A row of a ForecastBench round stands for one market, or for a series at several horizons."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime

from ....archive.base.dates import parse_day, today, utc_moment
from ....archive.base.text import split_list
from ...answers.binary import probability_in
from ..cells import FileRow
from ..errors import RowError
from ..question import Draft, Question
from .interface import Publisher


class ForecastBench(Publisher):
    name = "ForecastBench"
    marks = ("resolution_dates source",)
    keeps_cutoff = True
    also_shown = (
        "resolution_dates",
        "market_info_close_datetime",
        "freeze_datetime",
        "freeze_datetime_value",
        "freeze_datetime_value_explanation",
    )
    scheduled_closes = ("market_info_close_datetime",)

    def questions(self, row: FileRow, draft: Draft, skipped: Counter[str]) -> Iterator[Question]:
        if not (row.column(["resolution_dates"]) and row.get("source")):
            yield draft.question()
            return
        if not draft.has_id:
            raise RowError("no_id", "has no id")
        try:
            horizons = [parse_day(each) for each in split_list(row.get("resolution_dates"))]
        except ValueError as error:
            raise RowError("horizons", f"resolution_dates {error}") from None

        group = f"{row.get('source')}/{draft.id}"
        name = f"{draft.as_of}/{group}"
        if not horizons:  # A market's frozen value is the crowd's forecast, which the model must not see.
            closes = str(row.get("market_info_close_datetime") or "")[:10]
            crowd = probability_in(str(row.get("freeze_datetime_value")))
            market = _resolving_on(closes, draft, {})
            yield market.question(id=name, group=group, kind="market", crowd=crowd, crowd_at=frozen_at(row))
        for horizon in horizons:
            if horizon >= today():
                skipped["its horizon has not passed yet"] += 1
                continue
            columns = draft.fields["columns"] | {"resolution_date": str(horizon)}
            filled = _resolving_on(str(horizon), draft, _frozen_value(row))
            yield filled.question(id=f"{name}/{horizon}", group=group, kind="dataset", columns=columns)


def frozen_at(row: FileRow) -> datetime | None:
    return utc_moment(str(row.get("freeze_datetime")))


def _frozen_value(row: FileRow) -> dict[str, str]:
    value = row.get("freeze_datetime_value")
    if value is None:
        return {}
    day = str(row.get("freeze_datetime") or "an earlier day")[:10]
    explanation = str(row.get("freeze_datetime_value_explanation") or "").replace("\r\n", "\n").strip()
    return {f"Value on {day}": f"{value}\n{explanation}".strip()}


def _resolving_on(day: str, draft: Draft, more_parts: dict[str, str]) -> Draft:
    parts = {}
    for label, text in (draft.parts | {"Resolution date": day} | more_parts).items():
        parts[label] = text.replace("{forecast_due_date}", str(draft.as_of))
        if day:
            parts[label] = parts[label].replace("{resolution_date}", day)
    return draft._replace(parts=parts)
