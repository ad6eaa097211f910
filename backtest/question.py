"""One question at one cutoff, as a study keeps it."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from datetime import date
from typing import Any, Literal, NamedTuple

from pydantic import Field

from .answers.interface import AnswerFormat
from .errors import StudyError
from .files.cells import FileRow, identifier, squashed

_OF_EVERY_QUESTION = {squashed(name): name for name in ("type", "as_of", "question")}


class Question(AnswerFormat):
    """These names are part of a study's format."""

    id: str
    as_of: date
    question: str
    message: str
    """All that the model is shown of it."""
    group: str
    """Shared by the horizons, or the cutoffs, of one question in the file."""
    kind: Literal["market", "dataset"] | None = None
    crowd: float | None = None
    has_undated_price: bool = False
    """This is true if the file gave a price that is no crowd, because a flag chose the cutoff."""
    closes: date | Literal["unreadable"] | None = None
    """This is the UTC day on which the question was scheduled to close, if the file says."""
    outcome: Any = None
    is_void: bool = False
    outcome_fault: str | None = None
    """Why the outcome that the file gives cannot be read."""
    is_resolved_apart: bool = False
    """Whether its outcome is from a file of resolutions, and so stays when the study is resumed."""
    revision: int = 0
    """How often an amendment has made its results void."""
    unchecked: list[str] = Field(default_factory=list)
    """If a flag set its cutoff, those of the roles `opens` and `resolved_at` that its row lacks."""
    chain: str | None = None
    columns: dict[str, Any] = Field(default_factory=dict)

    @property
    def identity(self) -> tuple[str, date]:
        """Its id has the cutoff added if the file asks it at several, and this is the same either way."""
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
        """Tell whether the question has an outcome, or is known to be void."""
        return self.outcome is not None or self.is_void

    def cell(self, column: str) -> Any:
        """However the heading is spelt. A row without an id has the one that was made for it."""
        value = FileRow("", self.columns).get(column)
        return self.group if value is None and squashed(column) == "id" else value

    def value(self, column: str) -> Any:
        """Also of the columns that every question has."""
        name = _OF_EVERY_QUESTION.get(squashed(column))
        return getattr(self, name) if name else self.cell(column)

    def text_in(self, column: str) -> str:
        """One spelling for each value, and nothing for none."""
        value = self.value(column)
        if isinstance(value, list | dict):
            return json.dumps(value, ensure_ascii=False)
        return "" if value is None else identifier(value)

    def resolve(self, outcome: Any, *, is_void: bool = False) -> None:
        self.outcome, self.is_void, self.outcome_fault = outcome, is_void, None
        self.is_resolved_apart = is_void or outcome is not None


class Draft(NamedTuple):
    """A row at one cutoff, before its publisher has had a say."""

    id: str
    has_id: bool
    """False if the id was made from its text."""
    as_of: date
    parts: dict[str, str]
    """Of the message, by their labels."""
    fields: dict[str, Any]

    def question(self, **changes: Any) -> Question:
        message = labelled(self.parts)
        if unfilled := re.search(r"\{(?:resolution_date|forecast_due_date)\}", message):
            raise ValueError(f"holds {unfilled[0]}, but nothing to fill it with")
        asked = {"as_of": self.as_of, "question": self.parts["Question"], "message": message}
        return Question.model_validate(self.fields | asked | {"id": self.id, "group": self.id} | changes)


def check_column(questions: Iterable[Question], column: str, flag: str) -> None:
    names = dict.fromkeys(
        [*_OF_EVERY_QUESTION.values(), "id", *(name for q in questions for name in q.columns)]
    )
    if squashed(column) not in map(squashed, names):
        raise StudyError(f"The questions have no column {column} for {flag}. They have {', '.join(names)}.")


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
    """A part that starts with a line break stands under its label."""
    texts = {label: text if text.startswith("\n") else f" {text}" for label, text in parts.items() if text}
    return "\n\n".join(f"{label}:{text}" for label, text in texts.items())
