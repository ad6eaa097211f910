"""A row of a ForecastBench round stands for one market, or for a series at several horizons."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from ....archive.base.dates import parse_day, today
from ....archive.base.text import split_list
from ...answers.binary import probability_in
from ...question import Draft, Question
from ..cells import FileRow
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

    def questions(self, row: FileRow, draft: Draft, skipped: Counter[str]) -> Iterator[Question]:
        if not (row.column(["resolution_dates"]) and row.get("source")):
            yield draft.question()
            return
        if not draft.has_id:
            raise ValueError("has no id")
        due, group, frozen = draft.as_of, f"{row.get('source')}/{draft.id}", row.get("freeze_datetime_value")
        try:
            horizons = [parse_day(each) for each in split_list(row.get("resolution_dates"))]
        except ValueError as error:
            raise ValueError(f"resolution_dates {error}") from None

        def asking(resolves: str, more: dict[str, str], **own: Any) -> Question:
            def filled(text: str) -> str:
                text = text.replace("{forecast_due_date}", str(due))
                return text.replace("{resolution_date}", resolves) if resolves else text

            parts = draft.parts | {"Resolution date": resolves} | more
            shown = {label: filled(text) for label, text in parts.items()}
            return draft._replace(parts=shown).question(group=group, **own)

        if not horizons:  # its frozen value is the crowd's forecast, which the model must not see
            closes = str(row.get("market_info_close_datetime") or "")[:10]
            yield asking(closes, {}, id=f"{due}/{group}", kind="market", crowd=probability_in(str(frozen)))
        label = f"Value on {str(row.get('freeze_datetime') or 'an earlier day')[:10]}"
        explanation = str(row.get("freeze_datetime_value_explanation") or "").replace("\r\n", "\n").strip()
        value = "" if frozen is None else f"{frozen}\n{explanation}".strip()
        for horizon in horizons:
            if horizon < today():
                columns = draft.fields["columns"] | {"resolution_date": str(horizon)}
                name = f"{due}/{group}/{horizon}"
                yield asking(str(horizon), {label: value}, id=name, kind="dataset", columns=columns)
            else:
                skipped["its horizon has not passed yet"] += 1
