"""A row for each episode, as CSV that a spreadsheet and a data frame both read rightly."""

import csv
import io
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...archive.base.text import safe
from ..answers.numerals import number_in
from ..models.cost import Cost
from ..questions.errors import StudyError
from .items import Item, Study

_FIRST = ("study", "id", "as_of", "rollout", "type", "question", "options")
_OF_THE_QUESTION = ("id", "as_of", "type", "question", "outcome", "crowd", "kind")
_OF_THE_RESULT = ("stop", "clean", "reasons", "warnings", "asked_again", *Cost.model_fields, "session_id")
_OTHER_SCORES = ("log_loss", "accuracy", "f1", "pinball", "coverage")
_RESERVED = {*_FIRST, "outcome", "crowd", "brier", *_OTHER_SCORES, *_OF_THE_RESULT}
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|\t")

_Row = dict[str, dict[str, Any]]
"""Cells by their source, which is "ours", "forecast" or "file", and then by name."""
_Column = tuple[str, str]
"""A source and a name."""


def as_csv(studies: list[Study]) -> bytes:
    rows = [row for study in studies for item in study.items for row in _rows(study, item)]
    columns = _columns(rows, has_price_history=studies[0].has_price_history)
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_cell, _headings(columns)))
    for row in rows:
        writer.writerow(_cell(row[source].get(name)) for source, name in columns)
    return text.getvalue().encode("utf-8-sig")  # without the mark, Excel takes it for a code page


def write_csv(studies: list[Study], path: Path) -> None:
    try:
        if path.is_file() and path.stat().st_size:
            with path.open("rb") as file:
                if b"study,id,as_of,rollout" not in file.read(30):
                    raise StudyError(f"{path} holds something else, which would be lost. Name another file.")
        path.write_bytes(as_csv(studies))
    except OSError as error:
        raise StudyError(f"{path} cannot be written: {error.strerror}.") from None


def _rows(study: Study, item: Item) -> Iterator[_Row]:
    """Yield a row for each rollout. One that has not been run has no `stop`."""
    question = item.question
    for rollout, (result, state) in enumerate(study.episodes_of(item)):
        ours = {name: getattr(question, name) for name in _OF_THE_QUESTION}
        ours |= {"study": study.name, "rollout": rollout, "options": question.options or None}
        ours |= {"counted_as": state, "left_out_because": study.why_left_out(item)}
        if question.crowd_at:
            # A day's closing price is stamped just after midnight.
            day = min(question.crowd_at.date(), question.as_of)
            ours |= {"crowd_day": day, "crowd_is_stale": item.price_is_stale}
        forecast = {}
        if result:
            ours |= {name: getattr(result, name) for name in _OF_THE_RESULT}
            ours |= {"reasons": "; ".join(result.reasons), "warnings": "; ".join(result.warnings)}
            ours |= item.scores_of(item.counted_as(result))
            if result.forecast is not None:
                forecast = item.answer_type.cells(result.forecast)
        yield {
            "ours": study.secrets.hide(ours),
            "forecast": study.secrets.hide_known(forecast),  # the links in the model's own words stay
            "file": study.secrets.hide(question.columns),
        }


def _columns(rows: list[_Row], *, has_price_history: bool) -> list[_Column]:
    forecasts = ["probability", *(name for row in rows for name in row["forecast"])]
    scores = [name for name in _OTHER_SCORES if any(name in row["ours"] for row in rows)]
    later = ["outcome", "brier", *scores, *_OF_THE_RESULT, "crowd"]
    if has_price_history or any("crowd_day" in row["ours"] for row in rows):
        later += ["crowd_day", "crowd_is_stale"]
    if any(row["ours"]["kind"] for row in rows):
        later.append("kind")
    later += ["counted_as", "left_out_because"]
    theirs = [name for row in rows for name in row["file"]]
    parts = [("ours", _FIRST), ("forecast", forecasts), ("ours", later), ("file", theirs)]
    return [(source, name) for source, names in parts for name in dict.fromkeys(names)]


def _headings(columns: list[_Column]) -> list[str]:
    """Head each column with its name, and put its source before a name that is taken."""
    headings: list[str] = []
    for source, name in columns:
        heading = name
        while heading in headings or (source != "ours" and heading in _RESERVED):
            heading = f"{source}_{heading}"
        headings.append(heading)
    return headings


def _cell(value: object) -> object:
    if isinstance(value, list | dict):
        value = json.dumps(value, ensure_ascii=False)
    if not isinstance(value, str):
        return value
    if _FORMULA.match(value) and number_in(value) is None:
        return f"'{safe(value)}"
    return safe(value)
