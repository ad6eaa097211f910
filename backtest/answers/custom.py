"""An answer that the user has defined as a pydantic model. It has no outcome and no score."""

import json
from functools import cache
from typing import Any

from pydantic import BaseModel, TypeAdapter
from pydantic_core import to_jsonable_python

from ...archive.base.text import clip
from .interface import AnswerType, UnreadableError
from .lines import read_object
from .options import lettered


class Custom(AnswerType):
    task = "Answer the question."
    title = "custom"
    figure = "fields.html"

    @property
    def last_line(self) -> str:
        return f"`{self._example}`"

    @property
    def _example(self) -> str:
        """Show the answer with its fields' names, since a small model would copy the schema's form."""
        names = _adapter(self.answer_model).json_schema().get("properties", ())
        return "Answer: {" + ", ".join(f"{json.dumps(name)}: <value>" for name in names) + "}"

    @property
    def form(self) -> str:
        schema = json.dumps(_adapter(self.answer_model).json_schema(), ensure_ascii=False)
        return (
            f"Your answer is a JSON object that fits this schema:\n{schema}\n\n"
            f"End with one line that holds the object, in this form:\n{self._example}"
        )

    def shown(self) -> dict[str, str]:
        return {"Options": lettered(self.format.options)}

    def read(self, reply: str) -> Any:
        answer = read_object(reply, _adapter(self.answer_model))
        try:
            json.dumps(to_jsonable_python(answer.model_dump()), allow_nan=False)
        except ValueError:
            raise UnreadableError("Your answer holds a number that is not finite") from None
        return answer.model_dump(mode="json")

    def outcome(self, value: object) -> None:
        return None

    def scores(self, forecast: Any, outcome: Any) -> dict[str, float]:
        return {}

    def uninformed(self) -> None:
        return None

    def average(self, forecasts: list[Any]) -> Any:
        return forecasts[0]

    def distance(self, forecast: Any, other: Any) -> float:
        return float(forecast != other)

    def in_words(self, forecast: dict[str, Any]) -> str:
        return clip(", ".join(f"{name}: {value}" for name, value in forecast.items()), 60)


@cache
def _adapter(answer_model: type[BaseModel]) -> TypeAdapter[BaseModel]:
    return TypeAdapter(answer_model)
