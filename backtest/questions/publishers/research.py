"""Reads the question sets that come with research papers, each of which has only a small quirk."""

from collections.abc import Iterator
from typing import Any

from ...answers.options import letter
from ..cells import FileRow, options_in, squashed, structured
from .interface import Publisher


class BenchToTheFuture(Publisher):
    name = "Bench to the Future"
    marks = ("present_date",)
    headings = {"as_of": "* present_date", "unit": "units"}


class OpenForesight(Publisher):
    """The answers of OpenForesight and FutureSim are a few words."""

    name = "OpenForesight"
    marks = ("answer_type question_title", "answer_type qid")
    headings = {"unit": "answer_type"}

    def rows(self, row: FileRow) -> Iterator[FileRow]:
        form = squashed(str(row.get("answer_type")))
        if any(word in form for word in ("binary", "boolean", "yesno")):
            kind = "binary"
        elif row.get("options"):
            kind = "choice"
        else:
            kind = "text"
        yield row.with_cells({"question_type": row.get("question_type") or kind})


class OracleProto(Publisher):
    """OracleProto's answers are letters, even where an option is a letter too."""

    name = "OracleProto"
    marks = ("event choice_type answer",)

    def outcome(self, row: FileRow, value: Any) -> Any:
        options = {letter(number): text for number, text in enumerate(options_in(row.get("options")))}
        letters = str(value).replace(",", " ").split()
        if letters and all(each in options for each in letters):
            return [options[each] for each in letters]
        return value


class ProphetArena(Publisher):
    """Each outcome of a Prophet Arena task is a market of its own, so any number of them may come true."""

    name = "Prophet Arena"
    marks = ("task_id outcomes", "task_id resolved_outcome")
    headings = {"id": "id task_id", "criteria": "* context"}
    closes_late = True

    def rows(self, row: FileRow) -> Iterator[FileRow]:
        cells = {"question_type": row.get("question_type") or "multi"}
        if isinstance(rule := row.get("context"), str):
            cells["context"] = f"This is the rule for the first option, and each has one like it. {rule}"
        yield row.with_cells(cells)

    def outcome(self, row: FileRow, value: Any) -> Any:
        if isinstance(resolved := structured(value), dict):
            return resolved.get("value")
        return value
