"""Decides a question's type from what its file, or a caller, says about it."""

from . import TYPES
from .interface import AnswerFormat
from .number import number_in
from .options import option_text

COMBINATION = "it is a combination of questions"

_OTHER_NAMES = "date poll scalar stonk multinumeric pseudonumeric bountiedquestion conditional"
_SINGLE = "single"  # says only that it is not multi


class UnaskableError(ValueError):
    """Why a question is skipped."""


def type_named(value: object) -> str | None:
    return next((name for name, kind in TYPES.items() if _word(value) in kind.spellings.split()), None)


def is_a_type(value: object) -> bool:
    return bool(type_named(value)) or _word(value) in (*_OTHER_NAMES.split(), _SINGLE)


def shape_of(
    names: list[object],
    options: list[object],
    bounds: tuple[object, object],
    *,
    unit: str = "",
    open_bounds: tuple[bool, bool] = (False, False),
    zero_point: object = None,
) -> AnswerFormat:
    """`names` are what the question's type is called. Raises UnaskableError."""
    words, texts = {_word(name) for name in names} - {_SINGLE}, [*map(option_text, options)]
    if unknown := [word for word in words if not type_named(word)]:
        raise UnaskableError(f"its type, {min(unknown)}, cannot be asked")
    usual = "choice" if texts else "number" if unit or bounds != (None, None) else "binary"
    name = next((name for name in TYPES if name in map(type_named, words)), usual)

    if name == "number":
        return _number(bounds, unit, open_bounds, zero_point)
    if sorted(map(str.lower, texts)) == ["no", "yes"]:
        return AnswerFormat(type="binary", options=texts)
    if not texts and name not in ("choice", "multi"):
        return AnswerFormat(type=name, unit=unit if name != "binary" else "")
    if len(texts) < (1 if name == "multi" else 2):
        raise UnaskableError(f"it is a choice with {'only one option' if texts else 'no options'}")
    if len(set(texts)) < len(texts) or not all(texts):
        raise UnaskableError("an option is blank, or is there twice")
    return AnswerFormat(type="multi" if name == "multi" else "choice", options=texts)


def custom_shape(options: list[object]) -> AnswerFormat:
    return AnswerFormat(type="custom", options=[*map(option_text, options)])


def _number(
    bounds: tuple[object, object], unit: str, open_bounds: tuple[bool, bool], zero_point: object
) -> AnswerFormat:
    if any(each is not None and number_in(each) is None for each in bounds):
        raise UnaskableError("its bounds are not numbers, as in a question about a date")
    low, high = map(number_in, bounds)
    if low is None or high is None:
        return AnswerFormat(type="number", unit=unit)
    if low >= high:
        raise UnaskableError("its lower bound is not below its upper bound")
    zero = number_in(zero_point)
    if zero_point is not None and (zero is None or low <= zero <= high):
        raise UnaskableError("the zero point of its scale is not a number outside its range")
    return AnswerFormat(type="number", range=(low, high), unit=unit, open_bounds=open_bounds, zero_point=zero)


def _word(value: object) -> str:
    return "".join(filter(str.isalnum, str(value).lower()))[:40]
