"""What a run will do, decided before anything is paid for or written."""

import hashlib
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

from ...archive.base.text import HIDDEN
from ...archive.host.settings import Profile, Settings
from ...archive.ledger import database
from ..answers import answer_type
from ..episode.secrets import Secrets
from ..episode.state import Setup, tools_of
from ..models.interface import Driver, ModelSettings
from ..options.sets import RunOptions
from ..options.values import Shard
from ..questions.errors import StudyError
from ..questions.question import Question, count_unchecked, unchecked_in_words
from ..questions.reader import Questions
from ..questions.selection import Forecaster, draw
from ..questions.tables import load_text
from . import inheritance
from .definition import DEFAULT_PROMPT, Amendment, Definition
from .folder import Entry, Folder, Key, current_entries
from .model import choose
from .question_set import gather

_NOT_RECORDED = "the replayed study has no such episode"
_ASKED_WITHOUT_CREDENTIAL = (
    f"some episodes were run from a study's folder, so the model saw {HIDDEN} where the question or the "
    "prompt had a credential. To ask them as they were written, name their files"
)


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
    held: Definition | None
    """The study as its folder had it before this run."""
    setup: Setup
    driver: Driver
    file: Questions
    original: Folder | None
    """The study that is replayed."""
    instructions: dict[str, str]
    """What the model gets, by type. Those of the definition may have a credential hidden."""
    messages: dict[str, str]
    """What the model gets, by id, for the same reason."""
    amendment: Amendment | None = None
    notes: list[str] = field(default_factory=list)
    chains: list[list[Task]] = field(default_factory=list)
    """The episodes that can come out clean, done or not. Without --carry, each is a chain of one."""
    skipped: Counter[str] = field(default_factory=Counter)
    attempts: list[Entry] = field(default_factory=list)
    entries: dict[Key, Entry] = field(default_factory=dict)

    @property
    def only_amends_outcomes(self) -> bool:
        """Tell whether the run changes only outcomes or crowds, in which case it pays for nothing."""
        amendment, held, study = self.amendment, self.held, self.definition
        if not amendment or not held or amendment.redone or amendment.dropped:
            return False
        return len(study.questions) == len(held.questions) and study.rollouts == held.rollouts

    @property
    def tasks(self) -> list[Task]:
        return [task for chain in self.chains for task in chain]

    @property
    def done(self) -> dict[Key, Entry]:
        return {key: entry for key, entry in self.entries.items() if entry.result.counts}

    @property
    def remaining(self) -> list[Task]:
        """Return the tasks that are not done, and the later days of their chains, which depend on them."""
        done, found = self.done, []
        for chain in self.chains:
            first_gap = min((task.question.as_of for task in chain if task.key not in done), default=date.max)
            found += [task for task in chain if task.key not in done or task.question.as_of > first_gap]
        return found

    def read_results(self) -> None:
        self.attempts = self.folder.attempts()
        self.entries = current_entries(self.definition, self.attempts)

    def share_out(self, questions: list[Question], rollouts: int, recorded: dict[Key, Entry]) -> None:
        """Take this shard's part of the questions. A replay has the original's episodes in `recorded`."""
        chains: dict[tuple[str, int], list[Task]] = defaultdict(list)
        for question in questions:
            name = question.chain or question.id
            for rollout in range(rollouts):
                if self._shard_of(name, rollout) != self.shard.number:
                    continue
                if why := self.definition.skipped.get(question.id):
                    self.skipped[why] += 1
                elif entry := recorded.get((question.id, rollout)):
                    chains[name, rollout].append(Task(question, rollout, entry.result.session_id))
                elif self.original:
                    self.skipped[_NOT_RECORDED] += 1
                else:
                    chains[name, rollout].append(Task(question, rollout, None))
        self.chains = list(chains.values())

    def _shard_of(self, name: str, rollout: int) -> int:
        """Return the shard of a chain, or of a question outside any. The order of the file plays no part."""
        kept = self.definition.kept_shards.get(name, [])
        if rollout < len(kept):
            return kept[rollout] % self.shard.of
        return int.from_bytes(hashlib.sha256(name.encode()).digest(), "big") % self.shard.of


def make_plan(options: RunOptions) -> Plan:
    folder = Folder(options.out)
    held = parent = original = None
    if folder.exists():
        held = folder.definition()
    if parent_folder := inheritance.parent_of(options):
        parent = parent_folder.definition()
        options = inheritance.with_inherited_flags(options, parent)
    if options.replay:
        original = parent_folder
    earlier = [study for study in (held, parent) if study]

    code = inheritance.user_code_for(options, parent)
    file = gather(options, options.carry or None, earlier, has_own_answer=bool(code.answer))
    user_prompt = _user_prompt(options, parent, file)
    profile = inheritance.profile_for(options, parent, held, file.notes)
    closed_book = bool(options.closed_book)
    try:
        tools = tools_of(code, closed_book=closed_book)
        driver, model_settings = choose(options, profile, tools, inherited=parent)
    except ValueError as error:
        raise StudyError(str(error)) from None
    secrets = Secrets(driver.secrets, code.defaults)
    setup = Setup(
        profile, driver.name, driver.provider, secrets, user_prompt, closed_book, code, options.timeout
    )
    forecaster = Forecaster(profile, driver.name, driver.provider, has_archive=not closed_book)
    draw(file, options, inheritance.as_first_drawn(forecaster, held).can_be_drawn(file.questions))
    _check_settings(profile.settings, file.questions)

    definition = _definition(options, setup, model_settings, file, earlier)
    recorded: dict[Key, Entry] = {}
    if original:
        recorded = original.entries()
        missing = {question.id for question in file.questions} - {name for name, _ in recorded}
        definition.skipped = dict.fromkeys(sorted(missing), _NOT_RECORDED)
    definition.skipped |= forecaster.skipped(file.questions)
    # Joining hides credentials in the definition, and raises its rollouts to those that the study has.
    messages = {question.id: question.message for question in file.questions}
    instructions, rollouts = dict(definition.instructions), definition.rollouts
    plan = Plan(
        folder, options.shard, definition, held, setup, driver, file, original, instructions, messages
    )
    plan.amendment = folder.join(definition, secrets, amends=options.amend)
    plan.share_out(definition.questions[: options.limit], rollouts, recorded)
    plan.read_results()
    if plan.remaining and not plan.only_amends_outcomes:
        if fault := profile.fault(needs_key=not closed_book):
            raise StudyError(fault)
        if parent:
            _warn_of_hidden_credentials(plan)
    if parent_folder and parent and not held:
        plan.notes += _notes_on_inheriting(plan, parent_folder, parent)
    plan.notes += _notes(plan, forecaster)
    return plan


def _definition(
    options: RunOptions,
    setup: Setup,
    model_settings: ModelSettings,
    file: Questions,
    earlier: list[Definition],
) -> Definition:
    """Define the study that the options ask for. Of the `earlier` studies, the first has the last word."""
    code = setup.user_code
    kinds = {question.type: answer_type(question, code.answer) for question in file.questions}
    definition = Definition(
        model=setup.model,
        provider=setup.provider,
        model_settings=model_settings,
        prompt=setup.user_prompt or DEFAULT_PROMPT,
        instructions={
            name: kind.instructions(setup.user_prompt, has_archive=not setup.closed_book)
            for name, kind in kinds.items()
        },
        answer_schema=code.answer.model_json_schema() if code.answer else None,
        tools=[tool.schema for tool in code.tools],
        code_digest=code.digest,
        carry=options.carry or None,
        closed_book=setup.closed_book,
        service=setup.profile.base_url,
        settings=_defining_settings(setup.profile, options.replay),
        rollouts=options.rollouts or next((study.rollouts for study in earlier), 1),
        dropped_share=file.dropped_share,
        questions=file.questions,
    )
    for study in reversed(earlier):
        inheritance.keep_instructions(study, definition)
    return definition


def _user_prompt(options: RunOptions, parent: Definition | None, file: Questions) -> str | None:
    if options.prompt:
        prompt = load_text(options.prompt, options.encoding).replace("\r\n", "\n").strip()
        if not prompt:
            raise StudyError(f"{options.prompt} is empty.")
        if not all(answer_type(question).is_asked_for(prompt) for question in file.questions):
            file.notes.append(
                "The prompt does not ask for a last line `Probability: …`, which is what gets scored."
            )
    elif parent:
        prompt = parent.prompt
    else:
        return None
    return None if prompt == DEFAULT_PROMPT else prompt


def _check_settings(given: Settings, questions: list[Question]) -> None:
    if given.as_of and any(given.as_of < question.as_of for question in questions):
        raise StudyError(
            f"The setting as_of pins every conversation at {given.as_of}, which is before some of the "
            "questions' cutoffs. Unset it, or set BACKSEARCH_AS_OF=none."
        )
    if given.replay_of:
        raise StudyError("The setting replay_of would have every episode follow one session. Use --replay.")


def _defining_settings(profile: Profile, replayed: Path | None) -> dict[str, Any]:
    values = profile.settings.model_dump(mode="json", include=set(inheritance.DEFINING_SETTINGS))
    for name in ("corpus", "blocked_domains"):
        values[name].sort()
    values["website_blocklist"] = sorted(profile.website_blocklist)
    values["replays"] = replayed.resolve().name if replayed else None
    return values


def _warn_of_hidden_credentials(plan: Plan) -> None:
    texts = [*plan.instructions.values(), *(plan.messages[task.question.id] for task in plan.remaining)]
    warnings = plan.definition.warnings
    if any(HIDDEN in text for text in texts) and _ASKED_WITHOUT_CREDENTIAL not in warnings:
        warnings.append(_ASKED_WITHOUT_CREDENTIAL)


def _notes_on_inheriting(plan: Plan, folder: Folder, parent: Definition) -> list[str]:
    study = plan.definition
    names = ["endpoint" if name == "address" else name for name in parent.differences(study)]
    if plan.original:
        if "endpoint" not in names:
            return []
        then = parent.model_settings.endpoint
        return [f"The replayed study asked its model at {then}. This run uses your own endpoint."]
    if parent.rollouts != study.rollouts:
        names.append("rollouts")
    if parent.code_digest not in (None, study.code_digest):
        names.append("the code of --define")
    return [f"This study differs from {folder.path} in {', '.join(names) or 'nothing'}."]


def _notes(plan: Plan, forecaster: Forecaster) -> list[str]:
    study, profile = plan.definition, plan.setup.profile
    notes = [*unchecked_in_words(count_unchecked(study.questions)), *plan.driver.warnings]
    if profile.settings.cache == "off":
        notes.append("The cache is off, so this study cannot be replayed.")
    if warning := database.lock_warning(profile.store_path):
        notes.append(warning)
    warnings = study.warnings
    if plan.held:
        warnings = warnings[len(plan.held.warnings) :]
        for change in study.changes[len(plan.held.changes) :]:
            notes.append(f"The {change.name} is now {change.after}, and the study records that.")
    doubts = forecaster.doubts(task.question for task in plan.tasks)
    return notes + [f"Be warned that {each}." for each in (*warnings, *doubts)]
