"""Reads the crowd's forecasts that a questions file gives."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path

from ..answers import answer_type
from ..answers.binary import probability_in
from ..answers.numerals import number_in
from .errors import unusable
from .question import Question


def read_crowds(path: Path, heading: str, cells: Sequence[tuple[object, Question]]) -> list[str]:
    """Give each yes/no question the probability in its cell, and return notes. The column has one unit."""
    texts = [(_tidied(value), each) for value, each in cells if value is not None and _is_yes_no(each)]
    numbers = [number for text, _ in texts if (number := number_in(text.replace(",", "."))) is not None]
    is_in_cents = any(number > 1 for number in numbers)
    if is_in_cents and not all(number == 0 or 1 <= number <= 100 for number in numbers):
        why = f"the column {heading} is neither all probabilities nor all cents; write 0.35 or 35%"
        raise unusable(path, why)
    for text, question in texts:
        if is_in_cents and not text.endswith("%"):
            question.crowd = probability_in(f"{text}%")
        else:
            question.crowd = probability_in(text)

    notes = []
    if is_in_cents:
        notes.append(f"The column {heading} is read as cents, so that 35 means 0.35.")
    if unread := [question for _, question in texts if question.crowd is None]:
        notes.append(f"Values of {heading} that are no probability, and are left out: {len(unread):,}.")
    return notes


def _tidied(value: object) -> str:
    return " ".join(unicodedata.normalize("NFKC", str(value)).split())


def _is_yes_no(question: Question) -> bool:
    return answer_type(question).probability(0.5) is not None
