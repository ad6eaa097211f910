"""Reads what happened from a row."""

from typing import Any

from ...base.text import counting
from ..answers import answer_type
from ..answers.binary import yes_or_no
from ..answers.interface import Shape, VoidError
from ..answers.number import number_in
from ..errors import listing
from ..question import Question
from .headings import Layout
from .records import Record, squashed, structured

_OPEN = {"none", "-", "?", "open", "pending", "tbd", "unresolved"}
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


def read_outcome(value: object, shape: Shape, *, by_letter: bool = False) -> Any:
    """None while the question is open. Raises VoidError, or ValueError with the reason."""
    value = structured(value)
    if isinstance(value, dict) and "value" in value:  # Prophet Arena
        value = value["value"]
    if value is None:
        return None
    word = str(value).strip().lower()
    try:  # first, since an option may be one of the words
        return answer_type(shape).outcome(value, by_letter=by_letter)
    except VoidError:
        raise
    except ValueError as error:
        if word in _VOID:
            raise VoidError from None
        if word in _OPEN:
            return None
        raise ValueError(f"the outcome {str(value)[:40]!r} {error}") from None


def outcome_fields(record: Record, layout: Layout, shape: Shape) -> dict[str, Any]:
    """As a Question has them."""
    fields: dict[str, Any] = {"outcome": None, "is_void": False, "outcome_fault": None}
    value = layout.value(record, "outcome")
    try:
        if [*map(squashed, layout.headings("outcome"))] == ["outcomeprices"]:
            value = _settled(structured(value), record, shape)
        # ForecastBench gives an open market's price in the same column.
        if yes_or_no(record.get("resolved")) != 0:
            fields["outcome"] = read_outcome(value, shape, by_letter=layout.publisher == "OracleProto")
    except VoidError:
        fields["is_void"] = True
    except ValueError as error:
        fields["outcome_fault"] = str(error)
    return fields


def notes_on(questions: list[Question]) -> list[str]:
    notes = []
    if void := sum(question.is_void for question in questions):
        notes.append(f"Questions that are void, such as annulled ones, and will not be scored: {void}.")
    if faults := [f"{each.id}: {each.outcome_fault}" for each in questions if each.outcome_fault]:
        head = f"The outcomes of {counting(len(faults), 'question')} cannot be read. "
        notes.append(listing(head + "Correct the file, or score with --resolutions:", faults, 5))
    return notes


def _settled(prices: object, record: Record, shape: Shape) -> object:
    """Polymarket's prices are from the day of the export, so a settled market's are its outcome."""
    numbers = [*map(number_in, prices)] if isinstance(prices, list) else []
    if not yes_or_no(record.get("closed")) or len(numbers) != len(shape.options) or not numbers:
        return None
    if set(numbers) == {0, 1}:
        return [option for option, price in zip(shape.options, numbers, strict=True) if price]
    return "void" if len(set(numbers)) == 1 else None
