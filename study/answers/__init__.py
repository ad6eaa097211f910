"""The types of answer. Each is one module behind the interface in `interface.py`."""

from pydantic import BaseModel

from .binary import Binary
from .choice import Choice
from .custom import Custom
from .interface import AnswerType, Shape
from .multi import Multi
from .number import Number

_TYPES: dict[str, type[AnswerType]] = {
    "binary": Binary,
    "choice": Choice,
    "multi": Multi,
    "number": Number,
    "custom": Custom,
}


def answer_type(shape: Shape, own: type[BaseModel] | None = None) -> AnswerType:
    """`own` is the user's model of an answer. It is needed only to ask for one."""
    return _TYPES[shape.type](shape, own)
