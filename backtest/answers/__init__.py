"""The types of answer. Each is one module behind the interface in `interface.py`."""

from pydantic import BaseModel

from .binary import Binary
from .choice import Choice
from .custom import Custom
from .free_text import FreeText
from .interface import AnswerFormat, AnswerType
from .multi import Multi
from .number import Number

# Where a row's columns name two types, the earlier one here counts.
TYPES: dict[str, type[AnswerType]] = {
    "multi": Multi,
    "binary": Binary,
    "choice": Choice,
    "number": Number,
    "text": FreeText,
    "custom": Custom,
}


def answer_type(answer_format: AnswerFormat, answer_model: type[BaseModel] | None = None) -> AnswerType:
    """Return the type that reads and scores such answers. The user's model is needed only to ask for one."""
    return TYPES[answer_format.type](answer_format, answer_model)
