"""A row for each episode, as CSV that a spreadsheet and a data frame both read rightly."""

import csv
import io
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...archive.base.text import safe
from ..answers.number import number_in
from ..errors import StudyError
from ..result import Cost
from .items import Item, Study

_FIRST = ("study", "id", "as_of", "rollout", "type", "question", "options")
_OF_THE_QUESTION = ("id", "as_of", "type", "question", "outcome", "crowd", "kind")
_OF_THE_RESULT = ("stop", "clean", "reasons", "warnings", "asked_again", *Cost.model_fields, "session_id")
_SCORES = ("brier", "log_loss", "accuracy", "f1", "pinball", "coverage")
_OURS = {*_FIRST, "outcome", "crowd", *_SCORES, *_OF_THE_RESULT}
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|\t")

_Row = dict[str, dict[str, Any]]


def as_csv(studies: list[Study]) -> bytes:
    rows = [row for study in studies for item in study.items for row in _rows(study, item)]
    forecasts = dict.fromkeys(["probability", *(name for row in rows for name in row["forecast"])])
    theirs = dict.fromkeys(name for row in rows for name in row["file"])
    scores = [name for name in _SCORES if name == "brier" or any(name in row["ours"] for row in rows)]
    kind = ["kind"] * any(row["ours"]["kind"] for row in rows)
    columns = [
        *(("ours", name) for name in _FIRST),
        *(("forecast", name) for name in forecasts),
        *(("ours", name) for name in ("outcome", *scores, *_OF_THE_RESULT, "crowd", *kind)),
        *(("file", name) for name in theirs),
    ]
    headings: list[str] = []
    for source, name in columns:
        while name in headings or (source != "ours" and name in _OURS):
            name = f"{source}_{name}"
        headings.append(name)
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_cell, headings))
    for row in rows:
        writer.writerow(
            map(_cell, studies[0].secrets.hide([row[source].get(name) for source, name in columns]))
        )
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
    """An episode that has not been run has a row too, with no `stop`."""
    question, results = item.question, {result.rollout: result for result in item.results}
    for rollout in range(study.definition.rollouts):
        ours = {name: getattr(question, name) for name in _OF_THE_QUESTION}
        ours |= {"study": study.name, "rollout": rollout, "options": question.options or None}
        forecast = {}
        if result := results.get(rollout):
            ours |= {name: getattr(result, name) for name in _OF_THE_RESULT}
            ours |= {name: "; ".join(ours[name]) for name in ("reasons", "warnings")}
            ours |= item.scores_of(item.counted_as(result))
            forecast = {} if result.forecast is None else item.kind.cells(result.forecast)
        yield {"ours": ours, "forecast": forecast, "file": question.columns}


def _cell(value: object) -> object:
    if isinstance(value, list | dict):
        value = json.dumps(value, ensure_ascii=False)
    if not isinstance(value, str):
        return value
    return f"'{safe(value)}" if _FORMULA.match(value) and number_in(value) is None else safe(value)
