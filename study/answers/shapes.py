"""Decides a question's type from what its file, or a caller, says about it."""

from .interface import Shape, TypeName
from .number import number_in
from .options import option_text

_NAMES: dict[TypeName, str] = {
    "multi": "multi multiselect multipleselect multilabel",
    "binary": "binary yesno boolean",
    "choice": "choice multiplechoice binarynamed categorical",
    "number": "number numeric discrete continuous",
}
_OTHER_NAMES = "date poll scalar stonk multinumeric pseudonumeric bountiedquestion conditional"
_SINGLE = "single"  # says only that it is not multi


class UnaskableError(ValueError):
    """Why a question is skipped."""


def is_a_type(value: object) -> bool:
    return _word(value) in " ".join([*_NAMES.values(), _OTHER_NAMES, _SINGLE]).split()


def shape_of(names: list[object], options: list[object], bounds: tuple[object, object], unit: str) -> Shape:
    """`names` are what the question's type is called. Raises UnaskableError."""
    words, texts = {_word(name) for name in names} - {_SINGLE}, [*map(option_text, options)]
    low, high = numbers = [None if each is None else number_in(each) for each in bounds]
    name = next((name for name, spellings in _NAMES.items() if words & {*spellings.split()}), None)
    if unknown := words - {*" ".join(_NAMES.values()).split()}:
        raise UnaskableError(f"its type, {min(unknown)}, cannot be asked")
    if name is None:
        name = "choice" if texts else "number" if unit or bounds != (None, None) else "binary"

    if name == "number":
        if any(number is None and each is not None for number, each in zip(numbers, bounds, strict=True)):
            raise UnaskableError("its bounds are not numbers, as in a question about a date")
        if low is None or high is None:
            return Shape(type=name, unit=unit)
        if low >= high:
            raise UnaskableError("its lower bound is not below its upper bound")
        return Shape(type=name, range=(low, high), unit=unit)
    if sorted(map(str.lower, texts)) == ["no", "yes"] or (name == "binary" and not texts):
        return Shape(type="binary", options=texts)
    if len(texts) < 2:
        raise UnaskableError(f"it is a choice with {'only one option' if texts else 'no options'}")
    if len(set(texts)) < len(texts) or not all(texts):
        raise UnaskableError("an option is blank, or is there twice")
    return Shape(type="multi" if name == "multi" else "choice", options=texts)


def custom_shape(options: list[object]) -> Shape:
    return Shape(type="custom", options=[*map(option_text, options)])


def _word(value: object) -> str:
    return "".join(filter(str.isalnum, str(value).lower()))[:40]
