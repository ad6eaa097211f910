"""Decides what a run will do, before anything is paid for. It reads, and writes nothing."""

from pathlib import Path
from typing import Any

from ...archive.base.text import HIDDEN
from ...archive.host import settings
from ...archive.host.settings import Profile, Settings
from ...archive.ledger import database
from ..answers import answer_type
from ..answers.interface import AnswerFormat
from ..episode.bills import with_default_lookups
from ..episode.secrets import Secrets, is_written_form_of
from ..episode.state import Setup, tools_of
from ..models.choosing import choose
from ..models.provider import ModelSettings, has_moved
from ..questions.errors import StudyError
from ..questions.question import Question, count_unchecked, unchecked_in_words
from ..questions.questions import Questions
from ..questions.selection import draw
from ..questions.skipping import Forecaster
from ..questions.tables import load_text
from . import request as requests
from .amending import differing_facts
from .definition import Definition
from .folder import Folder
from .gathering import gather
from .plan import Plan
from .request import DEFINING_SETTINGS, RunRequest

_DEFAULT_PROMPT = answer_type(AnswerFormat()).instructions(None)
_ASKED_WITHOUT_CREDENTIAL = (
    f"some episodes were run from a study's folder, so the model saw {HIDDEN} where the question or the "
    "prompt had a credential. To ask them as they were written, name their files"
)


def make_plan(request: RunRequest) -> Plan:
    """Raise StudyError or RuntimeError if the run cannot be made, and otherwise return its plan."""
    folder = Folder(request.out)
    held = parent = original = None
    if folder.exists():
        held = folder.definition()
    if parent_folder := requests.parent_of(request):
        parent = parent_folder.definition()
        request = requests.with_inherited_flags(request, parent)
    if request.replay:
        original = parent_folder
    earlier = [study for study in (held, parent) if study]

    code = requests.user_code_for(request, parent)
    read_options = request.read_options._replace(has_own_answer=bool(code.answer))
    file = gather(request.questions, read_options, request.selection, request.carry or None, earlier)
    user_prompt = _user_prompt(request, parent, file)
    profile = _profile(request, parent, held, file.notes)
    closed_book = bool(request.closed_book)
    try:
        tools = tools_of(code, closed_book=closed_book)
        driver, model_settings = choose(request.choice, profile, tools, inherited=parent)
    except ValueError as error:
        raise StudyError(str(error)) from None
    secrets = Secrets(driver.secrets, code.defaults)
    setup = Setup(
        profile, driver.name, driver.provider, secrets, user_prompt, closed_book, code, request.timeout
    )
    forecaster = Forecaster(profile, driver.name, driver.provider, has_archive=not closed_book)
    draw(file, request.selection, _as_first_drawn(forecaster, held).can_be_drawn(file.questions))
    _check_settings(profile.settings, file.questions)

    definition = _definition(request, setup, model_settings, file.questions, earlier)
    # Joining hides credentials in the definition, and raises its rollouts to those that the study has.
    messages = {question.id: question.message for question in file.questions}
    instructions, rollouts = dict(definition.instructions), definition.rollouts
    folder.join(definition, secrets, amends=request.amend)

    plan = Plan(
        folder, request.shard, definition, held, setup, driver, file, original, instructions, messages
    )
    questions = definition.questions[: request.limit]
    plan.share_out(questions, rollouts, forecaster.skipped_days(questions))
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


def _profile(
    request: RunRequest, parent: Definition | None, held: Definition | None, notes: list[str]
) -> Profile:
    profile = own = settings.load()
    if fault := profile.fault(needs_key=False):
        raise StudyError(fault)
    model = request.choice.model
    if parent and request.replay:
        profile = requests.as_replayed(profile, parent, model, Folder(request.out).store(request.shard))
    elif parent:
        profile = requests.as_inherited(profile, parent, model)
        for name in DEFINING_SETTINGS:
            if name in own.as_written and getattr(own.settings, name) != getattr(profile.settings, name):
                variable = requests.variable_for(name)
                notes.append(
                    f"The study's {name} applies, and not your own. To override it, export {variable}."
                )
    if held:
        profile = requests.as_resumed(profile, held)
    return with_default_lookups(profile)


def _definition(
    request: RunRequest,
    setup: Setup,
    model_settings: ModelSettings,
    questions: list[Question],
    earlier: list[Definition],
) -> Definition:
    """Define the study that a request asks for. Of the `earlier` studies, the first has the last word."""
    code = setup.user_code
    kinds = {question.type: answer_type(question, code.answer) for question in questions}
    definition = Definition(
        model=setup.model,
        provider=setup.provider,
        model_settings=model_settings,
        prompt=setup.user_prompt or _DEFAULT_PROMPT,
        instructions={
            name: kind.instructions(setup.user_prompt, has_archive=not setup.closed_book)
            for name, kind in kinds.items()
        },
        answer_schema=code.answer.model_json_schema() if code.answer else None,
        tools=[tool.schema for tool in code.tools],
        code_digest=code.digest,
        carry=request.carry or None,
        closed_book=setup.closed_book,
        service=setup.profile.base_url,
        settings=_defining_settings(setup.profile, request.replay),
        rollouts=request.rollouts or next((study.rollouts for study in earlier), 1),
        questions=questions,
    )
    for study in reversed(earlier):
        _keep_instructions(study, definition)
    return definition


def _user_prompt(request: RunRequest, parent: Definition | None, file: Questions) -> str | None:
    """Return the prompt that takes the place of ours, if there is one."""
    if request.prompt:
        prompt = load_text(request.prompt, request.read_options.encoding).replace("\r\n", "\n").strip()
        if not prompt:
            raise StudyError(f"{request.prompt} is empty.")
        if not all(answer_type(question).is_asked_for(prompt) for question in file.questions):
            file.notes.append(
                "The prompt does not ask for a last line `Probability: …`, which is what gets scored."
            )
    elif parent:
        prompt = parent.prompt
    else:
        return None
    return None if prompt == _DEFAULT_PROMPT else prompt


def _as_first_drawn(forecaster: Forecaster, held: Definition | None) -> Forecaster:
    """Draw by the model_cutoff with which the study began, so that setting it does not change the sample."""
    if not held:
        return forecaster
    replaced = (change.before for change in held.changes if change.name == "model_cutoff")
    first = next(replaced, held.model_cutoff)
    return forecaster._replace(profile=requests.with_settings(forecaster.profile, {"model_cutoff": first}))


def _check_settings(given: Settings, questions: list[Question]) -> None:
    if given.as_of and any(given.as_of < question.as_of for question in questions):
        raise StudyError(
            f"The setting as_of pins every conversation at {given.as_of}, which is before some of the "
            "questions' cutoffs. Unset it, or set BACKSEARCH_AS_OF=none."
        )
    if given.replay_of:
        raise StudyError("The setting replay_of would have every episode follow one session. Use --replay.")


def _defining_settings(profile: Profile, replayed: Path | None) -> dict[str, Any]:
    values = profile.settings.model_dump(mode="json", include=set(DEFINING_SETTINGS))
    for name in ("corpus", "blocked_domains"):
        values[name].sort()
    values["website_blocklist"] = sorted(profile.website_blocklist)
    values["replays"] = replayed.resolve().name if replayed else None
    return values


def _keep_instructions(study: Definition, wanted: Definition) -> None:
    """Ask as an earlier study with the same prompt did, since our wording may have changed."""
    if not is_written_form_of(study.prompt, wanted.prompt) or study.answer_schema != wanted.answer_schema:
        return
    if wanted.prompt == _DEFAULT_PROMPT and study.closed_book != wanted.closed_book:
        return  # our own instructions mention the archive only where there is one
    for name, text in study.instructions.items():
        if not is_written_form_of(text, wanted.instructions.get(name, "")):
            wanted.instructions[name] = text.replace(study.prompt, wanted.prompt)


def _warn_of_hidden_credentials(plan: Plan) -> None:
    texts = [*plan.instructions.values(), *(plan.messages[task.question.id] for task in plan.remaining)]
    warnings = plan.definition.warnings
    if any(HIDDEN in text for text in texts) and _ASKED_WITHOUT_CREDENTIAL not in warnings:
        warnings.append(_ASKED_WITHOUT_CREDENTIAL)


def _notes_on_inheriting(plan: Plan, folder: Folder, parent: Definition) -> list[str]:
    if not plan.original:
        names = ", ".join(_differences_from(parent, plan.definition)) or "nothing"
        return [f"This study differs from {folder.path} in {names}."]
    if has_moved(parent.model_settings, plan.definition.model_settings):
        then = parent.model_settings.endpoint
        return [f"The replayed study asked its model at {then}. This run uses your own endpoint."]
    return []


def _differences_from(parent: Definition, wanted: Definition) -> list[str]:
    names = differing_facts(parent, wanted)
    if has_moved(parent.model_settings, wanted.model_settings):
        names.append("endpoint")
    if parent.model_cutoff != wanted.model_cutoff:
        names.append("model_cutoff")
    if parent.rollouts != wanted.rollouts:
        names.append("rollouts")
    if parent.code_digest not in (None, wanted.code_digest):
        names.append("the code of --define")
    return list(dict.fromkeys(names))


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
