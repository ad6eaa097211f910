"""What a publisher's reader provides. As it stands, it reads a file of the user's own."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import date
from typing import Any, ClassVar

from ...question import Draft, Question
from ..cells import FileRow, headings_in, squashed


class Publisher:
    name: ClassVar[str] = ""
    marks: ClassVar[tuple[str, ...]] = ()
    """Its files have all the headings of one of these."""
    headings: ClassVar[dict[str, str]] = {}
    """By role, those that would mean other things in other files. `*` stands for the usual ones."""
    keeps_cutoff: ClassVar[bool] = False
    """Whether its rows make sense only at their own cutoff."""
    also_shown: ClassVar[tuple[str, ...]] = ()
    """Columns without a role that `questions` shows to the model."""

    def recognises(self, records: Sequence[FileRow]) -> bool:
        present = headings_in(records)
        return any(all(squashed(mark) in present for mark in each.split()) for each in self.marks)

    def rows(self, record: FileRow) -> Iterable[FileRow]:
        """The plain rows that a row of its own shape stands for."""
        return [record]

    def objection(self, row: FileRow) -> str | None:
        """Why the row cannot be asked at all."""
        return None

    def options_changed(self, row: FileRow) -> date | None:
        """The last day on which the row's options were changed."""
        return None

    def moves_close(self, row: FileRow) -> bool:
        """Whether the row's closing time may have been moved up because its event happened."""
        return False

    def outcome(self, row: FileRow, value: Any) -> Any:
        """The row's outcome as a user would write it."""
        return value

    def questions(self, row: FileRow, draft: Draft, skipped: Counter[str]) -> Iterable[Question]:
        return [draft.question()]
