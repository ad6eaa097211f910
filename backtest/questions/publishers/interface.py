"""What a publisher's reader provides."""

from collections import Counter
from collections.abc import Container, Iterable, Sequence
from datetime import date
from typing import Any, ClassVar

from ..cells import FileRow, squashed
from ..question import Draft, Question


class Publisher:
    """The base class reads a file that the user wrote, and has no name."""

    name: ClassVar[str] = ""
    marks: ClassVar[tuple[str, ...]] = ()
    """The publisher's files have all the headings in one of these."""
    headings: ClassVar[dict[str, str]] = {}
    """Headings, by role, that would mean other things in other files. `*` stands for the usual ones."""
    keeps_cutoff: ClassVar[bool] = False
    """A row makes sense only at its own cutoff."""
    also_shown: ClassVar[tuple[str, ...]] = ()
    """Columns that have no role, but that `questions` shows to the model."""
    scheduled_closes: ClassVar[tuple[str, ...]] = ()
    """Columns that keep the day on which a question was first due to end."""
    closes_late: ClassVar[bool] = False
    """A closing time is often after the event."""

    def recognises(self, rows: Sequence[FileRow], headings: Container[str]) -> bool:
        return any(all(squashed(name) in headings for name in mark.split()) for mark in self.marks)

    def rows(self, row: FileRow) -> Iterable[FileRow]:
        return [row]

    def objection(self, row: FileRow) -> str | None:
        return None

    def options_changed(self, row: FileRow) -> date | None:
        return None

    def moves_close(self, row: FileRow) -> bool:
        """Tell whether the row's closing time may have been moved up because its event happened."""
        return False

    def outcome(self, row: FileRow, value: Any) -> Any:
        """Return the row's outcome as a user would write it."""
        return value

    def questions(self, row: FileRow, draft: Draft, skipped: Counter[str]) -> Iterable[Question]:
        return [draft.question()]
