"""Says what a publisher's reader provides."""

from collections import Counter
from collections.abc import Container, Iterable, Sequence
from datetime import date
from typing import Any, ClassVar

from ..cells import FileRow, squashed
from ..question import Draft, Question


class Publisher:
    """This base class reads a file that the user wrote, and has no name."""

    name: ClassVar[str] = ""
    marks: ClassVar[tuple[str, ...]] = ()
    """The publisher's files have all the headings in one of these."""
    headings: ClassVar[dict[str, str]] = {}
    """These headings, by role, would mean other things in other files. `*` stands for the usual ones."""
    keeps_cutoff: ClassVar[bool] = False
    """This is true if a row makes sense only at its own cutoff."""
    also_shown: ClassVar[tuple[str, ...]] = ()
    """These columns have no role, but `questions` shows them to the model."""
    scheduled_closes: ClassVar[tuple[str, ...]] = ()
    """These columns keep the day on which a question was first due to end."""
    closes_late: ClassVar[bool] = False
    """This is true if a closing time is often after the event."""

    def recognises(self, rows: Sequence[FileRow], headings: Container[str]) -> bool:
        """Tell whether the rows, which have these squashed headings, are this publisher's."""
        return any(all(squashed(name) in headings for name in mark.split()) for mark in self.marks)

    def rows(self, row: FileRow) -> Iterable[FileRow]:
        """Return the plain rows that one of the publisher's rows stands for."""
        return [row]

    def objection(self, row: FileRow) -> str | None:
        """Return why the row cannot be asked at all, or None if it can."""
        return None

    def options_changed(self, row: FileRow) -> date | None:
        """Return the last day on which the row's options were changed."""
        return None

    def moves_close(self, row: FileRow) -> bool:
        """Tell whether the row's closing time may have been moved up because its event happened."""
        return False

    def outcome(self, row: FileRow, value: Any) -> Any:
        """Return the row's outcome as a user would write it."""
        return value

    def questions(self, row: FileRow, draft: Draft, skipped: Counter[str]) -> Iterable[Question]:
        """Return the questions that the row stands for at one cutoff."""
        return [draft.question()]
