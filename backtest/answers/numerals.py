"""The one reader of a number. It reads the ways of other countries only where a file shows its own."""

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping

Marks = Mapping[str, bool]
"""Whether a point, and a comma, is a file's decimal mark. One in doubt is left out."""

POINT_BY_DEFAULT: Marks = {".": True}


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    in_threes = rf"[1-9]\d{{0,2}}(?:[{thousands} '’]\d{{3}})+"
    as_in_india = rf"[1-9]\d?(?:[{thousands}]\d\d)+[{thousands}]\d{{3}}"
    left_out = rf"(?=[{decimal}]\d)"
    return re.compile(
        rf"(?P<sign>[-+]?)[$€£¥₹]? ?(?P<whole>\d+|{in_threes}|{as_in_india}|{left_out})"
        rf"(?:[{decimal}](?P<fraction>\d+))?(?P<exponent>[eE][-+]?\d{{1,3}})? ?[$€£¥₹]?"
    )


_NUMBERS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_MAX_NUMBER_CHARS = 60
_BELOW_ONE = re.compile(r"-?0[.,]\d+")


def number_in(value: object, marks: Marks | None = None) -> float | None:
    """Return the finite number that a value is, or None. Raises ValueError if it could be two.

    Without its file's marks only a plain number is read, since 1,500 is another number in other countries.
    """
    text = str(value).replace("\u2212", "-")
    if marks is not None and isinstance(value, str) and (readings := _readings(value)):
        text = _meant(value, readings, marks)
    try:
        number = float(text)
    except ValueError:
        return None
    if "_" in text or not math.isfinite(number):
        return None
    return number


def _meant(text: str, readings: dict[str, str], marks: Marks) -> str:
    if len(set(readings.values())) == 1:
        return next(iter(readings.values()))
    mark, other = (".", ",") if "." in text else (",", ".")
    if mark not in marks:
        small, large = float(readings[mark]), float(readings[other])
        words = f"{text!r} could be {small:g} or {large:g}, and the file does not show which"
        raise ValueError(f"{words}; write {small:.4f} or {large:g}")
    return readings[mark] if marks[mark] else readings[other]


def is_in_doubt(value: object) -> bool:
    """Tell whether a cell is one number with a decimal point and another with a decimal comma."""
    return isinstance(value, str) and len(set(_readings(value).values())) > 1


def marks_of(numbers: Iterable[object], other_cells: Iterable[object], *, is_regional: bool) -> Marks:
    """Decide a file's decimal mark from the cells that are read as numbers, or failing that from the rest."""
    shown = _marks_shown(numbers)
    if not shown:
        shown = _marks_shown(other_cells)
        if not shown and not is_regional:
            return POINT_BY_DEFAULT
        # Such a cell may be a list or a version, so it settles only what is likely anyway.
        if is_regional and not any(_BELOW_ONE.fullmatch(text) for texts in shown.values() for text in texts):
            return {}
        if not is_regional and "," in shown:
            return {}
    if len(shown) > 1:
        return {}
    return {".": "." in shown, ",": "," in shown}


def _marks_shown(cells: Iterable[object]) -> dict[str, list[str]]:
    """Return, for each decimal mark, the texts that are numbers only with that mark."""
    shown: dict[str, list[str]] = {}
    for text in {cell for cell in cells if isinstance(cell, str) and len(cell) <= _MAX_NUMBER_CHARS}:
        if len(readings := _readings(text)) == 1:
            shown.setdefault(next(iter(readings)), []).append(text)
    return shown


def _readings(text: str) -> dict[str, str]:
    """Write the text as a plain number, with each decimal mark that it can have."""
    if len(text) > _MAX_NUMBER_CHARS:
        return {}
    text = unicodedata.normalize("NFKC", text).strip().replace("\u2212", "-")
    if text.startswith("(") and text.endswith(")"):  # Accountants write a loss so.
        text = f"-{text[1:-1]}"
    readings = {}
    for mark, pattern in _NUMBERS.items():
        if match := pattern.fullmatch(text):
            whole = re.sub(r"\D", "", match["whole"])
            readings[mark] = f"{match['sign']}{whole}.{match['fraction'] or 0}{match['exponent'] or ''}"
    return readings
