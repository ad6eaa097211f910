"""OpenForesight's and FutureSim's questions, whose answers are a few words."""

from collections.abc import Iterator

from ..cells import FileRow, squashed
from .interface import Publisher


class OpenForesight(Publisher):
    name = "OpenForesight"
    marks = ("answer_type question_title", "answer_type qid")
    headings = {"unit": "answer_type"}

    def rows(self, record: FileRow) -> Iterator[FileRow]:
        form = squashed(str(record.get("answer_type")))
        is_yes_no = any(word in form for word in ("binary", "boolean", "yesno"))
        kind = "binary" if is_yes_no else "choice" if record.get("options") else "text"
        yield record.with_cells({"question_type": record.get("question_type") or kind})
