"""Reads what happened from a row."""

from collections.abc import Sequence
from typing import Any

from ...archive.base.dates import looks_like_a_day
from ...archive.base.text import counting
from ..answers import answer_type
from ..answers.binary import yes_or_no
from ..answers.interface import AnswerFormat, VoidError
from .cells import FileRow, structured
from .errors import Fault, RowError, StudyError, by_kind, listing
from .headings import Layout
from .question import Question

_OPEN = {"-", "?", "open", "pending", "tbd", "unresolved"}
_VOID = {
    *("annulled", "ambiguous", "cancel", "cancelled", "canceled"),
    *("void", "voided", "invalid", "mkt", "scalar"),
}
_ENDED = {"closed", "resolved", "settled", "finalized"}
_RESOLVED_HEADINGS = ("resolved", "is_resolved")
_FAULTS_SHOWN = 5


def read_outcome(value: object, answer_format: AnswerFormat) -> Any:
    """Return a cell's outcome, or None while it is open. Raises VoidError, or ValueError with the reason."""
    value = structured(value)
    word = str(value).strip().lower()
    is_an_option = word in map(str.lower, answer_format.options)
    if value is None or (word in _OPEN and not is_an_option):
        return None
    if word in _VOID and not is_an_option:
        raise VoidError
    try:
        return answer_type(answer_format).outcome(value)
    except VoidError:
        raise
    except ValueError as error:
        if word == "none":  # Python writes no value so. Some types give the word a meaning of their own.
            return None
        raise ValueError(f"the outcome {str(value)[:40]!r} {error}") from None


def outcome_fields(row: FileRow, layout: Layout, answer_format: AnswerFormat) -> dict[str, Any]:
    """Return a row's outcome as a Question holds it. Raises RowError if the row could be read in two ways."""
    fields: dict[str, Any] = {"outcome": None, "is_void": False, "outcome_fault": None}
    if not layout.headings("outcome") or _is_marked_open(row, layout):
        return fields
    value = layout.publisher.outcome(row, layout.value(row, "outcome"))
    if answer_format.type == "number":
        value = layout.number(value, "outcome")
    try:
        fields["outcome"] = read_outcome(value, answer_format)
    except VoidError:
        fields["is_void"] = True
    except ValueError as error:
        fields["outcome_fault"] = str(error)
    return fields


def _is_marked_open(row: FileRow, layout: Layout) -> bool:
    """Tell whether a row says that it has not resolved. Its outcome may then be a price, or a default."""
    heading = row.column(_RESOLVED_HEADINGS)
    if heading is None or layout.has_a_role(heading) or (value := row.get(heading)) is None:
        return False
    word = str(value).strip().lower()
    if yes_or_no(value) == 0 or word in _OPEN or word == "none":
        return True
    if yes_or_no(value) == 1 or word in ("resolved", "settled") or looks_like_a_day(value):
        return False
    raise RowError("resolved", f"{heading} is {str(value)[:40]!r}; write true or false")


def notes_on(questions: Sequence[Question]) -> list[str]:
    notes = []
    if void := {question.identity[0] for question in questions if question.is_void}:
        notes.append(f"Void questions, which will not be scored: {len(void):,}.")
    if words := _unreadable(questions, "Correct the file, or score with --resolutions"):
        notes.append(words)
    return notes


def refuse_unreadable_outcomes(questions: Sequence[Question]) -> None:
    """Raise StudyError if an outcome cannot be read. To leave those out could leave only Yes, or only No."""
    if words := _unreadable(questions, "Correct the file, or give --resolutions"):
        raise StudyError(words)


def note_on_missing_outcomes(questions: Sequence[Question]) -> str | None:
    has_outcomes = any(question.is_settled for question in questions)
    missing = set()
    for question in questions:
        if question.is_settled or question.outcome_fault or question.type == "custom":
            continue
        row = FileRow("", question.columns)
        status = str(row.get("status", "state")).lower()
        has_resolved = yes_or_no(row.get(*_RESOLVED_HEADINGS)) == 1 or status == "resolved"
        has_closed = status in _ENDED or question.is_due
        if has_resolved or (has_closed and not has_outcomes):
            missing.add(question.identity[0])
    if not missing:
        return None
    return (
        f"Questions that have closed but have no outcome, and so cannot be scored: {len(missing):,}.\n"
        "  An export may hide outcomes, as Metaculus does in some tournaments. Give them with --resolutions."
    )


def _unreadable(questions: Sequence[Question], cure: str) -> str | None:
    faults = {}
    for question in questions:
        if question.outcome_fault:
            name = question.identity[0]
            faults[name] = Fault(name, question.type, question.outcome_fault)
    if not faults:
        return None
    head = f"The outcomes of {counting(len(faults), 'question')} cannot be read. {cure}:"
    return listing(head, by_kind(faults.values()), _FAULTS_SHOWN)
