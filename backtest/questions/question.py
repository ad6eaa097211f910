"""One question at one cutoff, as a study keeps it."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from datetime import date, datetime
from typing import Any, Literal, NamedTuple

from pydantic import Field

from ...archive.base.dates import today
from ..answers.interface import AnswerFormat
from .cells import FileRow, headings_in_words, identifier, squashed
from .errors import RowError, StudyError

_OF_EVERY_QUESTION = {squashed(name): name for name in ("type", "as_of", "question")}


class Question(AnswerFormat):
    """The names of these fields are part of a study's format."""

    id: str
    as_of: date
    question: str
    message: str
    """All that the model is shown of the question."""
    group: str
    """The horizons, or the cutoffs, of one question in the file share a group."""
    kind: Literal["market", "dataset"] | None = None
    crowd: float | None = None
    crowd_at: datetime | None = None
    """When the crowd's price was taken, if the questions file says."""
    has_undated_price: bool = False
    """The file gave a price that is no crowd, because a flag chose the cutoff."""
    closes: date | Literal["unreadable"] | None = None
    """The UTC day on which it was scheduled to close."""
    close_may_have_moved: bool = False
    """Its publisher overwrites the scheduled close when a question settles early."""
    ended_at: datetime | None = None
    """When it closed or settled, whichever came first. No later price is its crowd."""
    outcome: Any = None
    is_void: bool = False
    outcome_fault: str | None = None
    """Why the outcome in the file cannot be read."""
    revision: int = 0
    """How many amendments have made its results void."""
    unchecked: list[str] = Field(default_factory=list)
    """If a flag set its cutoff, those of the roles `opens` and `resolved_at` that its row lacks."""
    chain: str | None = None
    columns: dict[str, Any] = Field(default_factory=dict)

    @property
    def identity(self) -> tuple[str, date]:
        """Return the id, without any cutoff that was added to it, and the cutoff."""
        return self.id.removesuffix(f"@{self.as_of}"), self.as_of

    @property
    def names(self) -> list[str]:
        """Return the ids by which another file may refer to the question, the most exact first."""
        names = [self.id, self.identity[0], self.group]
        if (in_its_file := FileRow("", self.columns).get("id", "question_id", "qid")) is not None:
            names.append(identifier(in_its_file))
        return list(dict.fromkeys(names))

    @property
    def is_settled(self) -> bool:
        return self.outcome is not None or self.is_void

    @property
    def is_due(self) -> bool:
        return isinstance(self.closes, date) and self.closes < today()

    @property
    def is_ahead(self) -> bool:
        """Tell whether its scheduled close has yet to pass, or cannot be read."""
        return self.closes is not None and not self.is_due

    @property
    def should_have_an_outcome(self) -> bool:
        """Tell whether it is due or has no schedule, and is not void.

        A close that moves is no schedule: those that settled early would look due, and the others would not.
        """
        return not self.is_void and (self.close_may_have_moved or not self.is_ahead)

    def cell(self, column: str) -> Any:
        """Return a column's value. A row without an id has the one that was made for it."""
        value = FileRow("", self.columns).get(column)
        if value is None and squashed(column) == "id":
            return self.group
        return value

    def value(self, column: str) -> Any:
        if name := _OF_EVERY_QUESTION.get(squashed(column)):
            return getattr(self, name)
        return self.cell(column)

    def text_in(self, column: str) -> str:
        """Return a column's value in one spelling, or an empty text if there is none."""
        value = self.value(column)
        if isinstance(value, list | dict):
            return json.dumps(value, ensure_ascii=False)
        return "" if value is None else identifier(value)

    def resolve(self, outcome: Any, *, is_void: bool = False) -> None:
        self.outcome, self.is_void, self.outcome_fault = outcome, is_void, None

    def end_by(self, moment: datetime | None) -> None:
        self.ended_at = min(filter(None, (self.ended_at, moment)), default=None)


class Draft(NamedTuple):
    """A row at one cutoff, before its publisher has had a say."""

    id: str
    has_id: bool
    """False if the id was made from its text."""
    as_of: date
    parts: dict[str, str]
    fields: dict[str, Any]

    def question(self, **changes: Any) -> Question:
        message = labelled(self.parts)
        if unfilled := re.search(r"\{(?:resolution_date|forecast_due_date)\}", message):
            raise RowError("unfilled", f"holds {unfilled[0]}, but nothing to fill it with")
        asked = {"as_of": self.as_of, "question": self.parts["Question"], "message": message}
        return Question.model_validate(self.fields | asked | {"id": self.id, "group": self.id} | changes)


def check_column(questions: Iterable[Question], column: str, flag: str) -> None:
    names = dict.fromkeys(
        [*_OF_EVERY_QUESTION.values(), "id", *(name for q in questions for name in q.columns)]
    )
    if squashed(column) not in map(squashed, names):
        raise StudyError(
            f"The questions have no column {column} for {flag}. They have {headings_in_words(names)}."
        )


def share_without_outcome(questions: Iterable[Question], dropped_share: float = 0) -> float:
    """Return the share that lack an outcome, of the questions that should have one.

    `dropped_share` is the share that was dropped for that reason before these questions were drawn.
    """
    expected = [question for question in questions if question.should_have_an_outcome]
    ids = {question.identity[0] for question in expected}
    if not ids:
        return dropped_share
    lacking = {question.identity[0] for question in expected if question.outcome is None}
    return round(dropped_share + (1 - dropped_share) * len(lacking) / len(ids), 9)


def count_unchecked(questions: Iterable[Question]) -> dict[str, int]:
    return dict(Counter(role for question in questions for role in question.unchecked))


def unchecked_in_words(counts: dict[str, int]) -> list[str]:
    doubts = {
        "opens": "opening time, so their text may be from after the cutoff",
        "resolved_at": "settling time, so they may have been settled by the cutoff",
    }
    return [
        f"Questions that could not be checked ({count:,}): they have no {doubts[role]}."
        for role, count in counts.items()
    ]


def labelled(parts: dict[str, str]) -> str:
    """Join the parts of a message. One that starts with a line break stands under its label."""
    paragraphs = []
    for label, text in parts.items():
        if text.startswith("\n"):
            paragraphs.append(f"{label}:{text}")
        elif text:
            paragraphs.append(f"{label}: {text}")
    return "\n\n".join(paragraphs)
