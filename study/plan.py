"""Decides what a run will do, before anything is paid for."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from ..base.dates import NEWS_ARCHIVE_START
from ..host import models, settings
from ..host.settings import Profile, Settings
from ..ledger import database
from .episode import INSTRUCTIONS, Setup, chosen_model
from .folder import Definition, Folder, Key, Shard
from .questions import Question, read_questions
from .tables import StudyError, read_text

_DEFINING = {"corpus", "blocked_domains", "max_lookups", "model_cutoff", "cache"}


class Request(NamedTuple):
    """What the command line asks for."""

    questions: Path | None
    out: Path
    as_of: str | None = None
    model: str | None = None
    prompt: Path | None = None
    closed_book: bool = False
    rollouts: int | None = None
    limit: int | None = None
    shard: Shard = Shard()
    replay: Path | None = None


class Task(NamedTuple):
    question: Question
    rollout: int
    replay_of: str | None

    @property
    def key(self) -> Key:
        return self.question.id, self.rollout


@dataclass
class Plan:
    folder: Folder
    shard: Shard
    definition: Definition
    setup: Setup
    tasks: list[Task]
    """Those that can come out clean, whether done or not."""
    skipped: Counter[str]
    notes: list[str]
    original: Folder | None

    def remaining(self) -> list[Task]:
        done = {key for key, entry in self.folder.entries().items() if entry.result.clean}
        return [task for task in self.tasks if task.key not in done]


def make_plan(request: Request) -> Plan:
    """Reads, and writes nothing. Raises StudyError or RuntimeError if the run cannot be made."""
    folder = Folder(request.out)
    original = Folder(request.replay) if request.replay else None
    recorded = original.definition() if original else None
    if original and original.path.resolve() == folder.path.resolve():
        raise StudyError("A replay leaves its original untouched. Give it a new --out.")
    questions, notes = _questions(request, recorded)
    model = chosen_model(request.model)
    closed_book = request.closed_book or bool(recorded and recorded.closed_book)
    prompt = _prompt(request, recorded, notes)
    profile = settings.load()
    if recorded:
        profile = _as_recorded(profile, recorded, model.name, folder.store(request.shard))
    if fault := profile.fault(needs_key=not closed_book):
        raise StudyError(fault)
    _check_settings(profile.settings, questions, notes)
    notes += filter(None, [database.lock_warning(profile.store_path)])

    definition = Definition(
        model=model.name,
        provider=model.reach()["provider"],
        prompt=prompt,
        closed_book=closed_book,
        service=profile.base_url,
        settings=profile.settings.model_dump(mode="json", include=_DEFINING)
        | {
            "website_blocklist": sorted(profile.website_blocklist),
            "replays": original and original.path.resolve().name,
        },
        rollouts=request.rollouts or (recorded.rollouts if recorded else 1),
        questions=questions,
    )
    for name in ("corpus", "blocked_domains"):
        definition.settings[name].sort()
    folder.check(definition)

    plan = Plan(
        folder,
        request.shard,
        definition,
        Setup(profile, model, prompt, closed_book),
        [],
        Counter(),
        notes,
        original,
    )
    sessions = {key: entry.result.session_id for key, entry in original.entries().items()} if original else {}
    keys = [(question, n) for question in questions[: request.limit] for n in range(definition.rollouts)]
    for question, rollout in keys[request.shard.number :: request.shard.of]:
        task = Task(question, rollout, sessions.get((question.id, rollout)))
        if why := _sure_to_be_spoiled(plan, task):
            plan.skipped[why] += 1
        else:
            plan.tasks.append(task)
    return plan


def _questions(request: Request, recorded: Definition | None) -> tuple[list[Question], list[str]]:
    if request.questions and not Folder(request.questions).exists():
        found = read_questions(request.questions, request.as_of)
        if not found.questions:
            raise StudyError(
                "\n".join([f"{request.questions} has no question that can be run.", *found.notes])
            )
        return found
    if source := Folder(request.questions).definition() if request.questions else recorded:
        return source.questions, []
    raise StudyError("Name a file of QUESTIONS. Only --replay can do without.")


def _prompt(request: Request, recorded: Definition | None, notes: list[str]) -> str:
    if not request.prompt:
        return recorded.prompt if recorded else INSTRUCTIONS
    text, guesses = read_text(request.prompt)
    notes += guesses
    if not text.strip():
        raise StudyError(f"{request.prompt} is empty.")
    if "probability:" not in text.lower():
        notes.append("The prompt does not ask for a last line `Probability: …`, which is what gets scored.")
    return text.replace("\r\n", "\n").strip()


def _as_recorded(profile: Profile, recorded: Definition, model: str, store: str) -> Profile:
    if recorded.settings["cache"] == "off":
        raise StudyError("That study was run with the cache off, so it kept no replies to replay.")
    values: dict[str, Any] = {name: recorded.settings[name] for name in _DEFINING} | {"cache": "replay"}
    if model != recorded.model or not values["model_cutoff"]:
        values["model_cutoff"] = profile.settings.model_cutoff
    return replace(
        profile,
        settings=Settings.model_validate(values).model_copy(update={"store": store}),
        as_written=values,
        base_url=recorded.service,
        website_blocklist=tuple(recorded.settings["website_blocklist"]),
    )


def _check_settings(given: Settings, questions: list[Question], notes: list[str]) -> None:
    if given.as_of and any(given.as_of < question.as_of for question in questions):
        raise StudyError(
            f"The setting as_of pins every conversation at {given.as_of}, which is before some of the "
            "questions' cutoffs. Unset it, or set BACKSEARCH_AS_OF=none."
        )
    if given.replay_of:
        raise StudyError("The setting replay_of would have every episode follow one session. Use --replay.")
    if given.cache == "off":
        notes.append("The cache is off, so this study cannot be replayed.")


def _sure_to_be_spoiled(plan: Plan, task: Task) -> str | None:
    profile, as_of = plan.setup.profile, task.question.as_of
    if plan.original and not task.replay_of:
        return "the replayed study has no such episode"
    cutoff = models.training_cutoff(profile, plan.definition.model, plan.definition.provider, as_of)
    if (
        cutoff is None
        and (note := "The model's training cutoff is unknown: set model_cutoff.") not in plan.notes
    ):
        plan.notes.append(note)
    if cutoff and cutoff != settings.IGNORED and cutoff > as_of.isoformat():
        return f"the model was trained until {cutoff}, after the cutoff (model_cutoff=ignore accepts that)"
    reads_news = not plan.setup.closed_book and set(profile.settings.corpus) <= {"cc_news"}
    if as_of < NEWS_ARCHIVE_START and reads_news:
        return f"the cutoff is before the news archive starts, on {NEWS_ARCHIVE_START}"
    return None
