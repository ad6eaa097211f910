"""What defines a study, as study.json keeps it. These names are part of a study's format."""

import json
from datetime import date
from typing import Any
from urllib.parse import urlsplit

from pydantic import BaseModel

from ...archive.base.text import HIDDEN, clip, counting
from ..answers import answer_type
from ..answers.interface import AnswerFormat
from ..episode.secrets import Secrets, is_written_form_of
from ..models.interface import ModelSettings
from ..questions.question import Question

FORMAT_VERSION = 5
VOID = "void"
DEFAULT_PROMPT = answer_type(AnswerFormat()).instructions(None)


class ValueChange(BaseModel):
    """A known outcome or crowd was replaced. Each side is as it is stored, VOID, or None if there is none."""

    id: str
    before: Any
    after: Any

    def in_words(self, what: str) -> str:
        before, after = (clip(json.dumps(each, ensure_ascii=False), 60) for each in (self.before, self.after))
        if self.after is None:
            return f"the {what} of {self.id} was {before}, but that was given for the old question"
        return f"the {what} of {self.id} was {before} and is {after}"


class Amendment(BaseModel):
    day: date
    redone: list[str]
    dropped: list[str]
    outcomes: list[ValueChange] = []
    crowds: list[ValueChange] = []

    def values_in_words(self) -> list[str]:
        outcomes = [change.in_words("outcome") for change in self.outcomes]
        return outcomes + [change.in_words("crowd") for change in self.crowds]

    def in_words(self) -> str:
        parts = []
        if self.redone or self.dropped:
            redone = counting(len(self.redone), "question")
            dropped = counting(len(self.dropped), "question")
            parts.append(f"{redone} redone and {dropped} dropped: {_examples(self.redone + self.dropped)}")
        for noun, changes in (("outcome", self.outcomes), ("crowd forecast", self.crowds)):
            if ids := [change.id for change in changes]:
                parts.append(f"{counting(len(ids), noun)} changed: {_examples(ids)}")
        return f"The study was amended on {self.day}, with {'; and '.join(parts)}."


class KeptAmendment(Amendment):
    before: list[Question]
    """The questions that were redone or dropped, as they were."""


class SettingChange(BaseModel):
    """A resume changed one of the two things that it may change: `endpoint` or `model_cutoff`."""

    day: date
    name: str
    before: str | None
    after: str | None


class Definition(BaseModel):
    """What a study asks, of which model, and how. `amendments.py` says what may change."""

    format: int = FORMAT_VERSION
    model: str
    provider: str
    model_settings: ModelSettings = ModelSettings()
    prompt: str
    """The user's own, or else ours for a yes/no question without the archive."""
    instructions: dict[str, str] = {}
    """The system prompt for each type of question in the study."""
    answer_schema: dict[str, Any] | None = None
    tools: list[dict[str, Any]] = []
    """The schemas of the user's own tools."""
    code_digest: str | None = None
    carry: str | None = None
    closed_book: bool
    service: str
    settings: dict[str, Any]
    rollouts: int
    warnings: list[str] = []
    amendments: list[KeptAmendment] = []
    changes: list[SettingChange] = []
    kept_shards: dict[str, list[int]] = {}
    """A chain or a question that is listed here has a number for each rollout, which decides its shard."""
    skipped: dict[str, str] = {}
    """Why no run will ask a question, by its id."""
    dropped_share: float = 0
    """Of the questions that should have had an outcome, the share that --resolved dropped for having none."""
    questions: list[Question]

    @property
    def model_cutoff(self) -> str | None:
        cutoff: str | None = self.settings.get("model_cutoff")
        return cutoff

    def differences(self, other: "Definition") -> dict[str, tuple[Any, Any]]:
        """Return both values of each fact in which two studies differ, but for their questions.

        The fact "endpoint" is the path of the model's URL, which can name the model, as Azure's deployments
        do. "address" is the rest of it, since the same model may be served from anywhere.
        """
        ours, theirs = self.facts(), other.facts()
        found = {name: (ours.get(name), theirs.get(name)) for name in ours | theirs}
        found = {name: pair for name, pair in found.items() if _stated(pair[0]) != _stated(pair[1])}
        if not (ours["api"] and theirs["api"]):  # how the model was reached is not recorded
            found.pop("api", None)
            found.pop("endpoint", None)
        elif "endpoint" in found and urlsplit(ours["endpoint"]).path == urlsplit(theirs["endpoint"]).path:
            found["address"] = found.pop("endpoint")
        return found

    def facts(self) -> dict[str, Any]:
        names = {"model", "provider", "prompt", "answer_schema", "tools", "carry", "closed_book", "service"}
        of_model = self.model_settings.model_dump(exclude={"requested_provider"})
        return self.model_dump(include=names) | self.settings | of_model

    def known_questions(self) -> dict[str, Question]:
        """Return by id the latest form of every question that the study has had, even if it was dropped."""
        return {question.id: question for question in self.every_question()}

    def every_question(self) -> list[Question]:
        """Return the questions that amendments replaced or dropped, oldest first, and then today's."""
        return [*(old for amendment in self.amendments for old in amendment.before), *self.questions]


def redact(wanted: Definition, held: Definition | None, secrets: Secrets) -> None:
    """Hide the credentials in a definition, in such a way that a run still recognises its texts.

    What `held` has hidden stays hidden, even if the variable by which it was known is no longer set.
    """

    def hidden(text: str, before: str) -> str:
        now: str = secrets.hide(text)
        if now.count(HIDDEN) < before.count(HIDDEN) and is_written_form_of(before, text):
            return before
        return now

    known = held.known_questions() if held else {}
    for question in wanted.every_question():
        old = known.get(question.id, question)
        question.question = hidden(question.question, old.question)
        question.message = hidden(question.message, old.message)
        for name in ("columns", "options", "outcome", "outcome_fault"):
            if value := getattr(question, name):
                setattr(question, name, secrets.hide(value))
    earlier = held or wanted
    wanted.prompt = hidden(wanted.prompt, earlier.prompt)
    wanted.instructions = {
        name: hidden(text, earlier.instructions.get(name, "")) for name, text in wanted.instructions.items()
    }
    wanted.tools = secrets.hide(wanted.tools)
    wanted.answer_schema = secrets.hide(wanted.answer_schema)


def _examples(ids: list[str]) -> str:
    return clip(", ".join(ids), 100)


def _stated(value: Any) -> Any:
    return None if value in ({}, []) else value
