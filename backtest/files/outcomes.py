"""Reads what happened from a row."""

from typing import Any

from ...archive.base.text import counting
from ..answers import answer_type
from ..answers.binary import yes_or_no
from ..answers.interface import AnswerFormat, VoidError
from ..errors import Fault, by_kind, listing
from ..question import Question
from .cells import FileRow, structured
from .headings import Layout

_OPEN = {"-", "?", "open", "pending", "tbd", "unresolved"}
_VOID = {
    "annulled",
    "ambiguous",
    "cancel",
    "cancelled",
    "canceled",
    "void",
    "voided",
    "invalid",
    "mkt",
    "scalar",
}


def read_outcome(value: object, shape: AnswerFormat) -> Any:
    """None while the question is open. Raises VoidError, or ValueError with the reason."""
    value = structured(value)
    word = str(value).strip().lower()
    is_an_option = word in map(str.lower, shape.options)
    if value is None or (word in _OPEN and not is_an_option):
        return None
    if word in _VOID and not is_an_option:
        raise VoidError
    try:
        return answer_type(shape).outcome(value)
    except VoidError:
        raise
    except ValueError as error:
        if word == "none":  # as Python writes no value; some types give the word a meaning of their own
            return None
        raise ValueError(f"the outcome {str(value)[:40]!r} {error}") from None


def outcome_fields(record: FileRow, layout: Layout, shape: AnswerFormat) -> dict[str, Any]:
    """As a Question has them."""
    fields: dict[str, Any] = {"outcome": None, "is_void": False, "outcome_fault": None}
    try:
        # ForecastBench gives an open market's price in the same column.
        if layout.headings("outcome") and yes_or_no(record.get("resolved")) != 0:
            value = layout.publisher.outcome(record, layout.value(record, "outcome"))
            fields["outcome"] = read_outcome(value, shape)
    except VoidError:
        fields["is_void"] = True
    except ValueError as error:
        fields["outcome_fault"] = str(error)
    return fields


def notes_on(questions: list[Question]) -> list[str]:
    notes = []
    if void := sum(question.is_void for question in questions):
        notes.append(f"Questions that are void, such as annulled ones, and will not be scored: {void}.")
    if faults := [Fault(each.id, each.type, each.outcome_fault) for each in questions if each.outcome_fault]:
        head = f"The outcomes of {counting(len(faults), 'question')} cannot be read. "
        notes.append(listing(head + "Correct the file, or score with --resolutions:", by_kind(faults), 5))
    return notes
