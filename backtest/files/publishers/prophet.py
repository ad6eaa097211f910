"""Prophet Arena's tasks. Each outcome is a market of its own, so any number of them may come true."""

from collections.abc import Iterator
from typing import Any

from ..cells import FileRow, structured
from .interface import Publisher


class ProphetArena(Publisher):
    name = "Prophet Arena"
    marks = ("task_id outcomes", "task_id resolved_outcome")
    headings = {"id": "id task_id", "criteria": "* context"}

    def rows(self, record: FileRow) -> Iterator[FileRow]:
        cells = {"question_type": record.get("question_type") or "multi"}
        if isinstance(rule := record.get("context"), str):
            cells["context"] = f"This is the rule for the first option, and each has one like it. {rule}"
        yield record.with_cells(cells)

    def outcome(self, row: FileRow, value: Any) -> Any:
        resolved = structured(value)
        return resolved.get("value") if isinstance(resolved, dict) else value
