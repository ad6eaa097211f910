"""Reads a column of prices or probabilities, which has one unit."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from ..answers.binary import probability_in
from ..answers.numerals import number_in
from .errors import RowError, unusable
from .question import Question


def read_probabilities(
    values: Sequence[object], *, may_be_cents: bool = False, is_kalshis: bool = False
) -> tuple[list[float | RowError], bool]:
    """Return each cell's probability, and whether they were cents.

    Only Kalshi's cents need not be whole, since 1.85 may be odds.
    """
    texts = {written: _tidied(written) for written in set(map(str, values))}
    numbers = {text: number_in(text.replace(",", ".")) for text in texts.values()}
    bare = [number for number in numbers.values() if number is not None]
    is_over_one, are_whole = max(bare, default=0) > 1, all(number.is_integer() for number in bare)
    if are_whole:
        is_in_cents = is_over_one or may_be_cents
    else:
        is_in_cents = is_over_one and may_be_cents and is_kalshis
    found = {written: _read(text, numbers[text], is_in_cents) for written, text in texts.items()}
    return [found[str(value)] for value in values], is_in_cents


def read_crowds(path: Path, heading: str, cells: Sequence[tuple[object, Question]]) -> list[str]:
    """Give each yes/no question the probability in its cell, and return notes for the plan."""
    cells = [(cell, question) for cell, question in cells if cell is not None and question.type == "binary"]
    crowds, is_in_cents = read_probabilities([cell for cell, _ in cells])
    for (_, question), crowd in zip(cells, crowds, strict=True):
        if not isinstance(crowd, RowError):
            question.crowd = crowd
        elif crowd.kind != "not_a_number":
            raise unusable(path, f"the column {heading} is neither all probabilities nor all cents: {crowd}")
    notes = []
    if is_in_cents:
        notes.append(f"The column {heading} is read as cents, so that 35 means 0.35.")
    if unread := sum(isinstance(crowd, RowError) for crowd in crowds):
        notes.append(f"Values of {heading} that are no probability, and are left out: {unread:,}.")
    return notes


def _tidied(text: str) -> str:
    text = " ".join(unicodedata.normalize("NFKC", text).split())
    return re.sub(r"^\$ ?", "", text).replace("¢", "%")


def _read(text: str, number: float | None, is_in_cents: bool) -> float | RowError:
    cure = "write 0.35 or 35%"
    if number is None:
        kind, probability = "not_a_number", probability_in(text)
    elif is_in_cents:
        kind, probability = "out_of_range", probability_in(f"{number}%")
    elif 1 < number <= 100:
        return RowError("odds", f"the price {text[:40]!r} is over 1, but not all are whole cents; {cure}")
    else:
        kind, probability = "out_of_range", probability_in(str(number))
    if probability is None or "/" in text:  # Bookmakers write 1/4 for a chance of 80%.
        return RowError(kind, f"the price {text[:40]!r} is no probability; {cure}")
    return probability
