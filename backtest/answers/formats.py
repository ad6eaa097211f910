"""How a question's type follows from what its file, or a caller, says about it."""

from . import TYPES
from .interface import AnswerFormat
from .numerals import number_in
from .options import option_text

_OTHER_NAMES = "date poll scalar stonk multinumeric pseudonumeric bountiedquestion conditional"
_SINGLE = "single"  # says only that it is not multi


class UnaskableError(ValueError):
    """A question cannot be asked, and is skipped. The text says why."""


def type_named(value: object) -> str | None:
    return next((name for name, kind in TYPES.items() if _word(value) in kind.spellings.split()), None)


def is_a_type(value: object) -> bool:
    return bool(type_named(value)) or _word(value) in (*_OTHER_NAMES.split(), _SINGLE)


def answer_format_of(
    names: list[object],
    options: list[object],
    bounds: tuple[object, object],
    *,
    unit: str = "",
    open_bounds: tuple[bool, bool] = (False, False),
    zero_point: object = None,
) -> AnswerFormat:
    """Decide the format from the names that the question's type is given. Raise UnaskableError."""
    words = {_word(name) for name in names} - {_SINGLE}
    if unknown := [word for word in words if not type_named(word)]:
        raise UnaskableError(f"its type, {min(unknown)}, cannot be asked")
    texts = [option_text(option) for option in options]
    if named := [name for name in TYPES if name in map(type_named, words)]:
        name = named[0]
    elif texts:
        name = "choice"
    elif unit or bounds != (None, None):
        name = "number"
    else:
        name = "binary"

    if name == "number":
        return _number(bounds, unit, open_bounds, zero_point)
    if sorted(map(str.lower, texts)) == ["no", "yes"]:
        return AnswerFormat(type="binary", options=texts)
    if texts or name in ("choice", "multi"):
        return _with_options("multi" if name == "multi" else "choice", texts)
    if name == "binary":
        return AnswerFormat(type="binary")
    return AnswerFormat(type=name, unit=unit)


def _with_options(name: str, texts: list[str]) -> AnswerFormat:
    if not texts:
        raise UnaskableError("it is a choice with no options")
    if len(texts) == 1 and name == "choice":
        raise UnaskableError("it is a choice with only one option")
    if len(set(texts)) < len(texts) or not all(texts):
        raise UnaskableError("an option is blank, or is there twice")
    return AnswerFormat(type=name, options=texts)


def custom_format(options: list[object]) -> AnswerFormat:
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
