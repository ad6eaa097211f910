"""Decides what a run will do, before anything is paid for."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cache
from itertools import dropwhile
from pathlib import Path
from typing import Any, NamedTuple

from ...archive.base.dates import NEWS_ARCHIVE_START, is_before_the_archive
from ...archive.host import settings
from ...archive.host.settings import Profile, Settings
from ...archive.ledger import database
from ...pinning import models
from ..answers import answer_type
from ..answers.interface import AnswerFormat
from ..definition import FORMAT_VERSION, Amendment, Definition
from ..drivers.choosing import choose
from ..drivers.interface import Driver
from ..drivers.provider import ModelChoice
from ..errors import StudyError
from ..files.questions import Questions, ReadOptions
from ..files.selection import Selection, draw
from ..files.tables import read_text
from ..folder import Entry, Folder, Key, Shard, standing
from ..question import Question, count_unchecked, unchecked_in_words
from ..secrets import Secrets
from . import user_code
from .episode_state import DEFAULT_TIMEOUT_SECONDS, Setup, tools_of
from .gathering import gather

_DEFINING = {"corpus", "blocked_domains", "max_lookups", "model_cutoff", "cache"}
_YES_OR_NO = answer_type(AnswerFormat())


class RunRequest(NamedTuple):
    """What the command line asks for."""

    questions: Sequence[Path]
    out: Path
    reading: ReadOptions = ReadOptions()
    selection: Selection = Selection()
    choice: ModelChoice = ModelChoice()
    prompt: Path | None = None
    define: Path | None = None
    carry: str | None = None
    closed_book: bool = False
    rollouts: int | None = None
    limit: int | None = None
    shard: Shard = Shard()
    timeout: float = DEFAULT_TIMEOUT_SECONDS
    replay: Path | None = None
    amend: bool = False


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
    driver: Driver
    file: Questions
    original: Folder | None
    notes: list[str]
    amendment: Amendment | None
    """What this run would make."""
    chains: list[list[Task]] = field(default_factory=list)
    """The episodes that can come out clean, whether done or not. Without --carry, each is a chain of one."""
    skipped: Counter[str] = field(default_factory=Counter)
    entries: dict[Key, Entry] = field(default_factory=dict)

    @property
    def tasks(self) -> list[Task]:
        return [task for chain in self.chains for task in chain]

    @property
    def done(self) -> dict[Key, Entry]:
        return {key: entry for key, entry in self.entries.items() if entry.result.counts}

    @property
    def remaining(self) -> list[Task]:
        """In a chain, all the days after one that is not done, since they have to see its answer."""
        done, found = self.done, []
        for chain in self.chains:
            rest = [*dropwhile(lambda task: task.key in done, chain)]
            found += [
                each for each in rest if each.key not in done or each.question.as_of > rest[0].question.as_of
            ]
        return found

    def read_results(self) -> None:
        self.entries = standing(self.definition, self.folder.attempts())


def make_plan(order: RunRequest) -> Plan:
    """Reads, and writes nothing. Raises StudyError or RuntimeError if the run cannot be made."""
    folder, original = Folder(order.out), Folder(order.replay) if order.replay else None
    if original and original.path.resolve() == folder.path.resolve():
        raise StudyError("A replay leaves its original untouched. Give it a new --out.")
    recorded = original.definition() if original else None
    existing = folder.definition() if folder.exists() else None
    earlier = [each for each in (recorded, existing) if each]
    theirs = _own(order, recorded)
    carry = order.carry or (recorded.carry if recorded else None)
    sources = order.questions or [*filter(None, [order.replay])]
    reading = order.reading._replace(has_own_answer=bool(theirs.answer))
    file = gather(sources, reading, order.selection, carry, earlier)
    notes = file.notes
    closed_book = order.closed_book or bool(recorded and recorded.closed_book)
    prompt = _prompt(order, recorded, file.questions, notes)
    own_prompt = None if prompt == _YES_OR_NO.instructions(None) else prompt

    profile = settings.load()
    if recorded:
        is_same_model = order.choice.model in (None, recorded.model)
        profile = _as_recorded(profile, recorded, is_same_model, folder.store(order.shard))
    if fault := profile.fault(needs_key=not closed_book):
        raise StudyError(fault)
    try:
        tools = tools_of(theirs, closed_book=closed_book)
        driver, model_settings = choose(order.choice, profile, tools, inherited=recorded)
    except ValueError as error:
        raise StudyError(str(error)) from None
    draw(file, order.selection, can_be_drawn(file.questions, profile, driver.name, driver.provider))
    _check_settings(profile.settings, file.questions, notes)
    notes += unchecked_in_words(count_unchecked(file.questions))
    notes += filter(None, [database.lock_warning(profile.store_path)])

    secrets = Secrets(driver.secrets, theirs.defaults)
    for question in file.questions:
        question.columns = secrets.hide(question.columns)
    kinds = {question.type: answer_type(question, theirs.answer) for question in file.questions}
    definition = Definition(
        first_format=min((each.first_format for each in earlier), default=FORMAT_VERSION),
        model=driver.name,
        provider=driver.provider,
        model_settings=model_settings,
        prompt=prompt,
        instructions={
            name: kind.instructions(own_prompt, has_archive=not closed_book) for name, kind in kinds.items()
        },
        answer_schema=theirs.answer.model_json_schema() if theirs.answer else None,
        tools=[tool.schema for tool in theirs.tools],
        code_digest=theirs.digest,
        carry=carry,
        closed_book=closed_book,
        service=profile.base_url,
        settings=_defining_settings(profile, original),
        rollouts=order.rollouts or (earlier[-1].rollouts if earlier else 1),
        questions=file.questions,
    )
    for each in earlier:  # our wording may have changed since
        if (each.prompt, each.answer_schema, each.closed_book) == (
            prompt,
            definition.answer_schema,
            closed_book,
        ):
            definition.instructions |= each.instructions
    rollouts = definition.rollouts  # this run may ask for fewer than the study has
    folder.join(definition, amends=order.amend)
    notes += [
        *_notes_on_the_model(definition, recorded),
        *(f"Be warned that {each}." for each in definition.warnings),
    ]

    amendment = (
        definition.amendments[-1] if existing and definition.amendments != existing.amendments else None
    )
    setup = Setup(
        profile, driver.name, driver.provider, secrets, own_prompt, closed_book, theirs, order.timeout
    )
    plan = Plan(folder, order.shard, definition, setup, driver, file, original, notes, amendment)
    _share_out(plan, order.limit, rollouts)
    plan.read_results()
    return plan


def can_be_drawn(
    questions: list[Question], profile: Profile, model: str, provider: str
) -> Callable[[Question], bool]:
    """A closed-book control is drawn as if it had the archive, so that it gets its study's questions."""
    needs_archive = any(not is_before_the_archive(each.as_of) for each in questions)

    @cache
    def is_hopeful(day: date) -> bool:
        return not _sure_to_be_spoiled(
            profile, models.training(profile, model, provider, day), day, needs_archive
        )

    return lambda question: is_hopeful(question.as_of)


def _own(order: RunRequest, recorded: Definition | None) -> user_code.UserCode:
    if order.define:
        return user_code.load(order.define)
    if recorded and recorded.answer_schema:
        raise StudyError("That study has an Answer of its own, which only its code can check. Give --define.")
    return user_code.UserCode(
        None, [user_code.UserTool(schema) for schema in recorded.tools] if recorded else []
    )


def _prompt(
    order: RunRequest, recorded: Definition | None, questions: list[Question], notes: list[str]
) -> str:
    if not order.prompt:
        return recorded.prompt if recorded else _YES_OR_NO.instructions(None)
    text, guesses = read_text(order.prompt)
    notes += guesses
    if not text.strip():
        raise StudyError(f"{order.prompt} is empty.")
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


def _share_out(plan: Plan, limit: int | None, rollouts: int) -> None:
    """Gives the plan its shard's chains. A chain is never split between shards."""
    entries = plan.original.entries() if plan.original else {}
    whole: dict[tuple[str, int], list[Task]] = {}
    for question in plan.definition.questions[:limit]:
        for rollout in range(rollouts):
            entry = entries.get((question.id, rollout))
            task = Task(question, rollout, entry.result.session_id if entry else None)
            whole.setdefault((question.chain or question.id, rollout), []).append(task)
    hopeless = {
        day: _hopeless(plan, day) for day in {each.as_of for each in plan.definition.questions[:limit]}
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


def _hopeless(plan: Plan, as_of: date) -> str | None:
    setup = plan.setup
    training = models.training(setup.profile, setup.model, setup.provider, as_of)
    why, doubt = (
        _sure_to_be_spoiled(setup.profile, training, as_of, not setup.closed_book),
        training.doubt(setup.model),
    )
    if doubt and not why and (note := f"Be warned that {doubt.sentence}.") not in plan.notes:
        plan.notes.append(note)
    return why


def _sure_to_be_spoiled(
    profile: Profile, training: models.Training, as_of: date, has_archive: bool
) -> str | None:
    cutoff = training.cutoff
    if training.is_past(as_of):
        return f"the model was trained until {cutoff}, after the cutoff (model_cutoff=ignore accepts that)"
    if is_before_the_archive(as_of) and has_archive and set(profile.settings.corpus) <= {"cc_news"}:
        return f"the cutoff is before the news archive starts, on {NEWS_ARCHIVE_START}"
    return None
