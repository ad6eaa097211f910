"""What defines a study, and what counts as a change to it."""

from datetime import date
from typing import Any

from pydantic import BaseModel

from ..agents.provider import ModelSettings
from ..base.text import clip
from .files.earlier import read_outcomes_of_format_1
from .question import Question

FORMAT_VERSION = 3


class Definition(BaseModel):
    """study.json. The questions and the rollouts may grow; nothing else may change."""

    format: int = FORMAT_VERSION
    first_format: int = FORMAT_VERSION
    """The one in which it was begun, which decides how its file is read."""
    model: str
    provider: str
    model_settings: ModelSettings | None = None
    """None in a study that was begun in format 1, which set none."""
    prompt: str
    """The user's own, or else ours for a yes/no question."""
    instructions: dict[str, str] = {}
    """The system prompt, for each type of question in the study."""
    answer_schema: dict[str, Any] | None = None
    tools: list[dict[str, Any]] = []
    """The schemas of the user's own."""
    carry: str | None = None
    closed_book: bool
    service: str
    settings: dict[str, Any]
    rollouts: int
    questions: list[Question]

    def facts(self) -> dict[str, Any]:
        """By name, all that must stay the same but the questions and their instructions."""
        apart = {
            "format",
            "first_format",
            "rollouts",
            "questions",
            "settings",
            "model_settings",
            "instructions",
        }
        of_model = (self.model_settings or ModelSettings()).model_dump(exclude={"requested_provider"})
        return self.model_dump(exclude=apart) | of_model | self.settings

    def differences(self, wanted: "Definition") -> list[str]:
        ours, theirs = self.facts(), wanted.facts()
        found = [
            _difference(name, ours[name], theirs.get(name)) for name in ours if ours[name] != theirs.get(name)
        ]
        now = {question.identity: question for question in wanted.questions}
        cutoffs = dict(now.keys())
        for old in self.questions:
            name = old.identity[0]
            if new := now.pop(old.identity, None):
                for field in ("message", "type", "chain"):
                    if getattr(old, field) != getattr(new, field):
                        what = f"question {old.id}" if field == "message" else f"the {field} of {old.id}"
                        found.append(_difference(what, getattr(old, field), getattr(new, field)))
            elif name in cutoffs:
                found.append(_difference(f"the cutoff of {name}", str(old.as_of), str(cutoffs[name])))
            else:
                found.append(f"question {old.id} ({clip(old.question, 60)}) is changed or gone")
        ends = {each.chain: each.as_of for each in sorted(self.questions, key=lambda each: each.as_of)}
        return found + [
            f"the chain {new.chain} has reached {ends[new.chain]}, so {new.as_of} cannot be added before it"
            for new in now.values()
            if new.chain and new.as_of < ends.get(new.chain, date.min)
        ]

    def lend_ids(self, questions: list[Question]) -> None:
        """A question keeps the id that it has here when it gains a second cutoff."""
        ids = {question.identity: question.id for question in self.questions}
        for question in questions:
            question.id = ids.get(question.identity, question.id)


def upgraded(written: dict[str, Any]) -> Definition:
    """From study.json, in any format."""
    definition = Definition.model_validate(written)
    if "first_format" not in written:
        definition.first_format = 2 if definition.model_settings else 1
        for question in definition.questions:
            question.unchecked = ["opens"] if "days_before" in question.columns else []
    if definition.format == 1:
        read_outcomes_of_format_1(definition.questions)
    return definition


def _difference(name: str, old: object, new: object) -> str:
    if max(len(str(old)), len(str(new))) > 60:
        old, new = str(old), str(new)
        start = max(0, next((n for n, char in enumerate(old) if new[n : n + 1] != char), len(old)) - 20)
        old, new = (clip(text[start:], 60) for text in (old, new))
    return f"{name} was {old!r} and is {new!r}"
