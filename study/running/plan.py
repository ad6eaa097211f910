"""Decides what a run will do, before anything is paid for."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

from ...agents import models
from ...agents.provider import Choice
from ...base.dates import NEWS_ARCHIVE_START
from ...host import settings
from ...host.settings import Profile, Settings
from ...ledger import database
from ..answers import answer_type
from ..answers.interface import Shape
from ..definition import FORMAT_VERSION, Definition
from ..errors import StudyError
from ..files.earlier import read_outcomes_of_format_1
from ..files.questions import Begun, Questions, Reading, read_questions
from ..files.tables import read_text
from ..folder import Entry, Folder, Key, Shard
from ..question import Question, count_unchecked, unchecked_in_words
from . import chains, own
from .episode import DEFAULT_TIMEOUT_SECONDS, Setup
from .models import choose

_DEFINING = {"corpus", "blocked_domains", "max_lookups", "model_cutoff", "cache"}
_YES_OR_NO = answer_type(Shape())


class Request(NamedTuple):
    """What the command line asks for."""

    questions: Path | None
    out: Path
    as_of: str | None = None
    days_before: Sequence[int] = ()
    days_after_open: Sequence[int] = ()
    columns: Mapping[str, list[str]] = {}
    encoding: str | None = None
    choice: Choice = Choice()
    prompt: Path | None = None
    define: Path | None = None
    carry: str | None = None
    closed_book: bool = False
    rollouts: int | None = None
    limit: int | None = None
    shard: Shard = Shard()
    timeout: float = DEFAULT_TIMEOUT_SECONDS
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
    file: Questions
    original: Folder | None
    notes: list[str]
    chains: list[list[Task]]
    """The episodes that can come out clean, whether done or not. Without --carry, each is a chain of one."""
    skipped: Counter[str]

    @property
    def tasks(self) -> list[Task]:
        return [task for chain in self.chains for task in chain]

    def done(self) -> dict[Key, Entry]:
        return {key: entry for key, entry in self.folder.entries().items() if entry.result.clean}

    def count_remaining(self) -> int:
        done = self.done()
        return sum(task.key not in done for task in self.tasks)


def make_plan(request: Request) -> Plan:
    """Reads, and writes nothing. Raises StudyError or RuntimeError if the run cannot be made."""
    folder, original = Folder(request.out), Folder(request.replay) if request.replay else None
    if original and original.path.resolve() == folder.path.resolve():
        raise StudyError("A replay leaves its original untouched. Give it a new --out.")
    recorded = original.definition() if original else None
    existing = folder.definition() if folder.exists() else None
    theirs = _own(request, recorded)
    carry = request.carry or (recorded.carry if recorded else None)
    file = _questions(request, theirs, carry, [each for each in (recorded, existing) if each])
    notes = [*file.notes, *unchecked_in_words(count_unchecked(file.questions))]
    closed_book = request.closed_book or bool(recorded and recorded.closed_book)
    prompt = _prompt(request, recorded, file.questions, notes)
    own_prompt = None if prompt == _YES_OR_NO.instructions(None) else prompt

    profile = settings.load()
    if recorded:
        is_same_model = request.choice.model in (None, recorded.model)
        profile = _as_recorded(profile, recorded, is_same_model, folder.store(request.shard))
    if fault := profile.fault(needs_key=not closed_book):
        raise StudyError(fault)
    _check_settings(profile.settings, file.questions, notes)
    notes += filter(None, [database.lock_warning(profile.store_path)])
    try:
        model, model_settings = choose(request.choice, existing, recorded)
    except ValueError as error:
        raise StudyError(str(error)) from None

    kinds = {question.type: answer_type(question, theirs.answer) for question in file.questions}
    definition = Definition(
        first_format=min(
            (each.first_format for each in (recorded, existing) if each), default=FORMAT_VERSION
        ),
        model=model.name,
        provider=model.reach()["provider"],
        model_settings=model_settings,
        prompt=prompt,
        instructions={name: kind.instructions(own_prompt) for name, kind in kinds.items()},
        answer_schema=theirs.answer.model_json_schema() if theirs.answer else None,
        tools=[tool.schema for tool in theirs.tools],
        carry=carry,
        closed_book=closed_book,
        service=profile.base_url,
        settings=_defining_settings(profile, original),
        rollouts=request.rollouts or (recorded.rollouts if recorded else 1),
        questions=file.questions,
    )
    for earlier in (recorded, existing):  # our wording may have changed since
        if earlier and (earlier.prompt, earlier.answer_schema) == (prompt, definition.answer_schema):
            definition.instructions |= earlier.instructions
    folder.check(definition)
    notes += _notes_on_the_model(definition, recorded)

    setup = Setup(profile, model, own_prompt, closed_book, theirs, request.timeout)
    plan = Plan(folder, request.shard, definition, setup, file, original, notes, [], Counter())
    _share_out(plan, request.limit)
    return plan


def _own(request: Request, recorded: Definition | None) -> own.Own:
    if request.define:
        return own.load(request.define)
    if recorded and recorded.answer_schema:
        raise StudyError("That study has an Answer of its own, which only its code can check. Give --define.")
    return own.Own(None, [own.OwnTool(schema) for schema in recorded.tools] if recorded else [])


def _questions(request: Request, theirs: own.Own, carry: str | None, earlier: list[Definition]) -> Questions:
    source = request.questions or request.replay
    if not source:
        raise StudyError("Name a file of QUESTIONS. Only --replay can do without.")
    if Folder(source).exists():
        file = Questions(Folder(source).definition().questions, [], Counter(), {}, [])
        if request.as_of or request.days_before or request.days_after_open or request.columns:
            raise StudyError(
                "The flags for cutoffs and columns apply to a file, and not to a study's questions."
            )
        if any((question.type == "custom") != bool(theirs.answer) for question in file.questions):
            raise StudyError(f"The questions of {source} were read for another Answer. Name their file.")
    else:
        first = min(earlier, key=lambda each: each.first_format, default=None)
        begun = Begun(first.first_format, first.questions) if first and first.first_format < 3 else None
        how = request.as_of, request.days_before, request.days_after_open, request.columns, request.encoding
        file = read_questions(source, Reading(*how, bool(theirs.answer)), begun)
        if begun and begun.format == 1:
            read_outcomes_of_format_1(file.questions)
    if not file.questions:
        reasons = [f"Skipped ({count}), because {why}." for why, count in file.skipped.items()]
        raise StudyError("\n".join([f"{source} has no question that can be run.", *reasons, *file.notes]))
    for each in earlier:
        each.lend_ids(file.questions)
    if carry:
        return file._replace(questions=chains.link(file.questions, carry, file.roles))
    for question in file.questions:
        question.chain = None
    return file


def _prompt(
    request: Request, recorded: Definition | None, questions: list[Question], notes: list[str]
) -> str:
    if not request.prompt:
        return recorded.prompt if recorded else _YES_OR_NO.instructions(None)
    text, guesses = read_text(request.prompt)
    notes += guesses
    if not text.strip():
        raise StudyError(f"{request.prompt} is empty.")
    if not all(answer_type(question).is_asked_for(text) for question in questions):
        notes.append("The prompt does not ask for a last line `Probability: …`, which is what gets scored.")
    return text.replace("\r\n", "\n").strip()


def _defining_settings(profile: Profile, original: Folder | None) -> dict[str, Any]:
    values = profile.settings.model_dump(mode="json", include=_DEFINING)
    values["website_blocklist"] = list(profile.website_blocklist)
    values["replays"] = original and original.path.resolve().name
    return {name: sorted(value) if isinstance(value, list) else value for name, value in values.items()}


def _notes_on_the_model(definition: Definition, recorded: Definition | None) -> list[str]:
    if not definition.model_settings:
        return [
            "This study was begun by an earlier version, and goes on as it began: without the reasoning "
            "effort and provider_routing of your config, and with every question asked as yes/no."
        ]
    then = recorded and recorded.model_settings and recorded.model_settings.endpoint
    if then and then != definition.model_settings.endpoint:
        return [
            f"The replayed study asked its model at {then}. This run uses the endpoint in your own config."
        ]
    return []


def _as_recorded(profile: Profile, recorded: Definition, is_same_model: bool, store: str) -> Profile:
    if recorded.settings["cache"] == "off":
        raise StudyError("That study was run with the cache off, so it kept no replies to replay.")
    values: dict[str, Any] = {name: recorded.settings[name] for name in _DEFINING} | {"cache": "replay"}
    if not is_same_model or not values["model_cutoff"]:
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


def _share_out(plan: Plan, limit: int | None) -> None:
    """Gives the plan its shard's chains. A chain is never split between shards."""
    entries = plan.original.entries() if plan.original else {}
    whole: dict[tuple[str, int], list[Task]] = {}
    for question in plan.definition.questions[:limit]:
        for rollout in range(plan.definition.rollouts):
            entry = entries.get((question.id, rollout))
            task = Task(question, rollout, entry.result.session_id if entry else None)
            whole.setdefault((question.chain or question.id, rollout), []).append(task)
    hopeless = {
        day: _sure_to_be_spoiled(plan, day)
        for day in {each.as_of for each in plan.definition.questions[:limit]}
    }
    for chain in [*whole.values()][plan.shard.number :: plan.shard.of]:
        kept = []
        for task in chain:
            is_unrecorded = plan.original and not task.replay_of
            if (
                why := "the replayed study has no such episode"
                if is_unrecorded
                else hopeless[task.question.as_of]
            ):
                plan.skipped[why] += 1
            else:
                kept.append(task)
        plan.chains += [kept] if kept else []


def _sure_to_be_spoiled(plan: Plan, as_of: date) -> str | None:
    profile, model = plan.setup.profile, plan.definition.model
    training = models.training(profile, model, plan.definition.provider, as_of)
    cutoff, doubt = training.cutoff, training.doubt(model)
    if cutoff and cutoff != settings.IGNORED and cutoff > as_of.isoformat():
        return f"the model was trained until {cutoff}, after the cutoff (model_cutoff=ignore accepts that)"
    if doubt and (note := f"Be warned that {doubt}.") not in plan.notes:
        plan.notes.append(note)
    reads_news = not plan.setup.closed_book and set(profile.settings.corpus) <= {"cc_news"}
    if as_of < NEWS_ARCHIVE_START and reads_news:
        return f"the cutoff is before the news archive starts, on {NEWS_ARCHIVE_START}"
    return None
