"""Reads numbers and probabilities as people in any country write them."""

import re
import unicodedata
from collections.abc import Sequence

from ..errors import RowError

_PROBABILITY = re.compile(
    r"\$? ?(?P<number>(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d{1,3})?) ?(?P<percent>%|¢|per ?cent)?", re.I
)


def read_probabilities(values: Sequence[object], what: str) -> list[float | RowError]:
    """Read a column of probabilities. A column of whole numbers up to 100 is in cents."""
    texts = [unicodedata.normalize("NFKC", str(value)).strip() for value in values]
    matches = {text: _PROBABILITY.fullmatch(text) for text in set(texts)}
    bare = {_value(match) for match in matches.values() if match and not match["percent"]}
    is_in_cents = max(bare, default=0) > 1 and all(number.is_integer() for number in bare)

    probabilities: dict[str, float | RowError] = {}
    for text, match in matches.items():
        cell = f"the {what} {text[:40]!r}"
        if not match or _value(match) > 100:
            probabilities[text] = RowError(
                "not_a_probability", f"{cell} is no probability; write 0.35 or 35%"
            )
        elif match["percent"] or is_in_cents:
            probabilities[text] = round(_value(match) / 100, 12)
        elif _value(match) > 1:
            words = f"{cell} is over 1, in a column that is not all whole cents; write 0.35 or 35%"
            probabilities[text] = RowError("percent_or_fraction", words)
        else:
            probabilities[text] = round(_value(match), 12)
    return [probabilities[text] for text in texts]


def _value(match: re.Match[str]) -> float:
    return float(match["number"].replace(",", "."))
