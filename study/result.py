"""What came of an episode. These names are part of a study's format."""

from contextlib import suppress
from datetime import date
from typing import Any, Literal

from pydantic import BaseModel

from .answers import answer_type
from .answers.interface import Shape, UnreadableError

Stop = Literal["answered", "no_answer", "failed", "cancelled"]


class Cost(BaseModel):
    input_tokens: int = 0
    output_tokens: int = 0
    billed_searches: int = 0
    billed_fetches: int = 0

    def add(self, other: "Cost") -> None:
        for name in Cost.model_fields:
            setattr(self, name, getattr(self, name) + getattr(other, name))


class Answer(Cost):
    as_of: date
    question: str
    type: str
    answer: str | None
    forecast: Any
    probability: float | None
    stop: Stop
    asked_again: int
    clean: bool
    reasons: list[str]
    warnings: list[str]
    model: str
    session_id: str
    reasoning: str
    messages: list[dict[str, Any]]


class Result(Answer):
    """A line of results.jsonl."""

    id: str
    rollout: int
    columns: dict[str, Any]
    finished: str


def upgraded_result(line: dict[str, Any]) -> dict[str, Any]:
    """A line of format 1 with the keys that it lacks. What it recorded is left as it is."""
    if "stop" in line:
        return line
    probability, warnings = line["probability"], line["warnings"]
    is_models_doing = line["clean"] or line["reasons"][0].startswith("the model gave no answer")
    stop = "failed" if not is_models_doing else "no_answer" if probability is None else "answered"
    certain = None
    with suppress(UnreadableError):
        certain = answer_type(Shape()).read(line["answer"] or "")
    if probability is not None and certain != probability:
        warnings = [
            *warnings,
            "an earlier version read a probability that the answer does not give for certain",
        ]
    return line | {
        "type": "binary",
        "forecast": probability,
        "stop": stop,
        "asked_again": 0,
        "warnings": warnings,
    }
