"""What defines a study, what counts as a change to it, and how it is amended."""

from datetime import date
from typing import Any, NamedTuple

from pydantic import BaseModel

from ..archive.base.dates import today
from ..archive.base.text import clip, counting
from .drivers.provider import ModelSettings
from .question import Question

FORMAT_VERSION = 3


class Amendment(BaseModel):
    day: date
    redone: list[str]
    dropped: list[str]

    def in_words(self) -> str:
        redone, dropped = (counting(len(ids), "question") for ids in (self.redone, self.dropped))
        examples = clip(", ".join(self.redone + self.dropped), 100)
        return f"The study was amended on {self.day}, with {redone} redone and {dropped} dropped: {examples}."


class KeptAmendment(Amendment):
    before: list[Question]
    """Those questions as they were."""


class Change(NamedTuple):
    old: Question | None
    new: Question | None
    words: str


class Definition(BaseModel):
    """study.json. Questions and rollouts may be added, and questions amended; nothing else may change."""

    format: int = FORMAT_VERSION
    first_format: int = FORMAT_VERSION
    """The one in which it was begun, which decides how its file is read."""
    model: str
    provider: str
    model_settings: ModelSettings | None = None
    """None in a study that was begun in format 1, which set none."""
    prompt: str
    """The user's own, or else ours for a yes/no question without the archive."""
    instructions: dict[str, str] = {}
    """The system prompt, for each type of question in the study."""
    answer_schema: dict[str, Any] | None = None
    tools: list[dict[str, Any]] = []
    """The schemas of the user's own."""
    code_digest: str | None = None
    carry: str | None = None
    closed_book: bool
    service: str
    settings: dict[str, Any]
    rollouts: int
    warnings: list[str] = []
    amendments: list[KeptAmendment] = []
    questions: list[Question]

    def facts(self) -> dict[str, Any]:
        """By name, all that must stay the same but the questions and their instructions."""
        own = {"model", "provider", "prompt", "answer_schema", "tools", "carry", "closed_book", "service"}
        of_model = (self.model_settings or ModelSettings()).model_dump(exclude={"requested_provider"})
        return self.model_dump(include=own) | of_model | self.settings

    def differences(self, wanted: "Definition") -> list[str]:
        ours, theirs = self.facts(), wanted.facts()
        return [
            _difference(name, ours[name], theirs.get(name)) for name in ours if ours[name] != theirs.get(name)
        ]

    def changes(self, wanted: "Definition") -> list[Change]:
        """To the questions. One that is only added is none."""
        found = []
        now = {question.identity: question for question in wanted.questions}
        cutoffs = dict(now.keys())
        for old in self.questions:
            name = old.identity[0]
            if new := now.pop(old.identity, None):
                for field in ("message", "type", "chain"):
                    if (was := getattr(old, field)) != getattr(new, field):
                        what = f"question {old.id}" if field == "message" else f"the {field} of {old.id}"
                        found.append(Change(old, new, _difference(what, was, getattr(new, field))))
            elif name in cutoffs:
                words = _difference(f"the cutoff of {name}", str(old.as_of), str(cutoffs[name]))
                found.append(Change(old, None, words))
            else:
                found.append(
                    Change(old, None, f"question {old.id} ({clip(old.question, 60)}) is changed or gone")
                )
        ends = {each.chain: each.as_of for each in sorted(self.questions, key=lambda each: each.as_of)}
        return found + [
            Change(
                None,
                new,
                f"the chain {new.chain} has reached {end}, so {new.as_of} cannot be added before it",
            )
            for new in now.values()
            if new.chain and new.as_of < (end := ends.get(new.chain, date.min))
        ]

    def go_on_from(self, earlier: "Definition") -> None:
        """Takes over its history, and records any changes to its questions as an amendment."""
        self.rollouts = max(self.rollouts, earlier.rollouts)
        self.amendments, self.warnings = list(earlier.amendments), list(earlier.warnings)
        edited = f"your own code was edited before the run of {today()}, so its episodes may differ"
        if earlier.code_digest not in (None, self.code_digest) and edited not in self.warnings:
            self.warnings.append(edited)

        changes = earlier.changes(self)
        touched = [each for change in changes for each in (change.old, change.new) if each and each.chain]
        starts = {
            each.chain: each.as_of for each in sorted(touched, key=lambda each: each.as_of, reverse=True)
        }
        # A question that comes back unchanged keeps its results, so dropping it earns no second try.
        last = {
            old.id: old
            for olds in (*(each.before for each in self.amendments), earlier.questions)
            for old in olds
        }
        for question in self.questions:
            old = last.get(question.id)
            is_stale = old and (
                _asked(old) != _asked(question) or question.as_of > starts.get(question.chain, date.max)
            )
            question.revision = old.revision + bool(is_stale) if old else 0
        if changes:
            now = {question.id: question.revision for question in self.questions}
            before = [old for old in earlier.questions if now.get(old.id) != old.revision]
            redone, dropped = (
                [old.id for old in before if (old.id in now) == stays] for stays in (True, False)
            )
            self.amendments.append(KeptAmendment(day=today(), redone=redone, dropped=dropped, before=before))

    def lend_ids(self, questions: list[Question]) -> None:
        """A question keeps the id that it has here when it gains a second cutoff."""
        ids = {question.identity: question.id for question in self.questions}
        for question in questions:
            question.id = ids.get(question.identity, question.id)


def _asked(question: Question) -> tuple[object, ...]:
    return question.as_of, question.message, question.type, question.chain


def _difference(name: str, old: object, new: object) -> str:
    if max(len(str(old)), len(str(new))) > 60:
        old, new = str(old), str(new)
        start = max(0, next((n for n, char in enumerate(old) if new[n : n + 1] != char), len(old)) - 20)
        old, new = (clip(text[start:], 60) for text in (old, new))
    return f"{name} was {old!r} and is {new!r}"
