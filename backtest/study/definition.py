"""What defines a study, as study.json keeps it. These names are part of a study's format."""

from datetime import date
from typing import Any

from pydantic import BaseModel

from ...archive.base.text import clip, counting
from ..models.provider import ModelSettings
from ..questions.question import Question

FORMAT_VERSION = 4
VOID = "void"


class OutcomeChange(BaseModel):
    """A known outcome was replaced. Each side is an outcome as it is stored, VOID, or None for no outcome."""

    id: str
    before: Any
    after: Any


class Amendment(BaseModel):
    """An amendment is what one use of --amend changed."""

    day: date
    redone: list[str]
    dropped: list[str]
    outcomes: list[OutcomeChange] = []

    def in_words(self) -> str:
        parts = []
        if self.redone or self.dropped:
            redone = counting(len(self.redone), "question")
            dropped = counting(len(self.dropped), "question")
            parts.append(f"{redone} redone and {dropped} dropped: {_examples(self.redone + self.dropped)}")
        if self.outcomes:
            ids = [change.id for change in self.outcomes]
            parts.append(f"{counting(len(ids), 'outcome')} changed: {_examples(ids)}")
        return f"The study was amended on {self.day}, with {'; and '.join(parts)}."


class KeptAmendment(Amendment):
    before: list[Question]
    """These are the questions that were redone or dropped, as they were."""


class SettingChange(BaseModel):
    """A resume changed one of the two things that it may change: `endpoint` or `model_cutoff`."""

    day: date
    name: str
    before: str | None
    after: str | None


class Definition(BaseModel):
    """A definition says what a study asks, of which model, and how. `amending.py` says what may change."""

    format: int = FORMAT_VERSION
    model: str
    provider: str
    model_settings: ModelSettings = ModelSettings()
    prompt: str
    """The prompt is the user's own, or else ours for a yes/no question without the archive."""
    instructions: dict[str, str] = {}
    """The instructions are the system prompt for each type of question in the study."""
    answer_schema: dict[str, Any] | None = None
    tools: list[dict[str, Any]] = []
    """These are the schemas of the user's own tools."""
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
    questions: list[Question]

    @property
    def model_cutoff(self) -> str | None:
        cutoff: str | None = self.settings.get("model_cutoff")
        return cutoff

    def facts(self) -> dict[str, Any]:
        """Return by name all that defines the study, but for its questions and their instructions."""
        names = {"model", "provider", "prompt", "answer_schema", "tools", "carry", "closed_book", "service"}
        of_model = self.model_settings.model_dump(exclude={"requested_provider"})
        return self.model_dump(include=names) | of_model | self.settings

    def known_questions(self) -> dict[str, Question]:
        """Return by id the latest form of every question that the study has had, even if it was dropped."""
        known = {old.id: old for amendment in self.amendments for old in amendment.before}
        return known | {question.id: question for question in self.questions}


def _examples(ids: list[str]) -> str:
    return clip(", ".join(ids), 100)
