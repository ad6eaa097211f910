"""Decides what a run will do, before anything is paid for. It reads, and writes nothing."""

from typing import Any

from ...archive.base.text import HIDDEN
from ...archive.host import settings
from ...archive.host.settings import Profile, Settings
from ...archive.ledger import database
from ..amending import differing_facts
from ..answers import answer_type
from ..answers.interface import AnswerFormat
from ..definition import Definition
from ..drivers.choosing import choose
from ..drivers.provider import has_moved
from ..errors import StudyError
from ..files.selection import draw
from ..files.tables import load_text
from ..folder import Folder
from ..question import Question, count_unchecked, unchecked_in_words
from ..secrets import Secrets, is_written_form_of
from . import request as requests
from .bills import with_default_lookups
from .episode_state import Setup, tools_of
from .gathering import gather
from .plan import Plan
from .request import DEFINING_SETTINGS, RunRequest
from .skipping import Forecaster

_DEFAULT_PROMPT = answer_type(AnswerFormat()).instructions(None)
_ASKED_WITHOUT_CREDENTIAL = (
    f"some episodes were run from a study's folder, so the model saw {HIDDEN} where the question or the "
    "prompt had a credential. To ask them as they were written, name their files"
)


def make_plan(request: RunRequest) -> Plan:
    """Raise StudyError or RuntimeError if the run cannot be made, and otherwise return its plan."""
    folder, parent_folder = Folder(request.out), requests.parent_of(request)
    held = folder.definition() if folder.exists() else None
    parent = parent_folder.definition() if parent_folder else None
    earlier = [study for study in (held, parent) if study]
    if parent:
        request = requests.with_inherited_flags(request, parent)
    carry, closed_book = request.carry or None, bool(request.closed_book)
    original = parent_folder if request.replay else None

    code = requests.user_code_for(request, parent)
    read_options = request.read_options._replace(has_own_answer=bool(code.answer))
    sources = [original.path] if original and not request.questions else request.questions
    file = gather(sources, read_options, request.selection, carry, earlier)
    prompt = _prompt(request, parent, file.questions, file.notes)
    user_prompt = None if prompt == _DEFAULT_PROMPT else prompt

    profile = _profile(request, parent, held)
    try:
        tools = tools_of(code, closed_book=closed_book)
        driver, model_settings = choose(request.choice, profile, tools, inherited=parent)
    except ValueError as error:
        raise StudyError(str(error)) from None
    forecaster = Forecaster(profile, driver.name, driver.provider, has_archive=not closed_book)
    draw(file, request.selection, _as_first_drawn(forecaster, held).can_be_drawn(file.questions))
    _check_settings(profile.settings, file.questions)

    kinds = {question.type: answer_type(question, code.answer) for question in file.questions}
    definition = Definition(
        model=driver.name,
        provider=driver.provider,
        model_settings=model_settings,
        prompt=prompt,
        instructions={
            name: kind.instructions(user_prompt, has_archive=not closed_book) for name, kind in kinds.items()
        },
        answer_schema=code.answer.model_json_schema() if code.answer else None,
        tools=[tool.schema for tool in code.tools],
        code_digest=code.digest,
        carry=carry,
        closed_book=closed_book,
        service=profile.base_url,
        settings=_defining_settings(profile, original),
        rollouts=request.rollouts or next((study.rollouts for study in earlier), 1),
        questions=file.questions,
    )
    for study in reversed(earlier):
        _keep_instructions(study, definition)

    # Joining hides credentials in the definition, and raises its rollouts to those that the study has.
    messages = {question.id: question.message for question in file.questions}
    instructions, rollouts = dict(definition.instructions), definition.rollouts
    secrets = Secrets(driver.secrets, code.defaults)
    folder.join(definition, secrets, amends=request.amend)

    setup = Setup(
        profile, driver.name, driver.provider, secrets, user_prompt, closed_book, code, request.timeout
    )
    plan = Plan(
        folder, request.shard, definition, held, setup, driver, file, original, instructions, messages
    )
    questions = definition.questions[: request.limit]
    plan.share_out(questions, rollouts, forecaster.skipped_days(questions))
    plan.read_results()
    if plan.remaining and not plan.only_amends_outcomes:
        if fault := profile.fault(needs_key=not closed_book):
            raise StudyError(fault)
        if parent and _asks_with_a_hidden_credential(plan):
            definition.warnings = list(dict.fromkeys([*definition.warnings, _ASKED_WITHOUT_CREDENTIAL]))
    if parent_folder and parent and not held and not original:
        names = ", ".join(_differences_from(parent, definition)) or "nothing"
        plan.notes.append(f"This study differs from {parent_folder.path} in {names}.")
    plan.notes += _notes(plan, forecaster)
    return plan


def _profile(request: RunRequest, parent: Definition | None, held: Definition | None) -> Profile:
    profile, model = settings.load(), request.choice.model
    if fault := profile.fault(needs_key=False):
        raise StudyError(fault)
    if parent and request.replay:
        profile = requests.as_replayed(profile, parent, model, Folder(request.out).store(request.shard))
    elif parent:
        profile = requests.as_inherited(profile, parent, model)
    if held:
        profile = requests.as_resumed(profile, held)
    return with_default_lookups(profile)


def _prompt(
    request: RunRequest, parent: Definition | None, questions: list[Question], notes: list[str]
) -> str:
    if not request.prompt:
        return parent.prompt if parent else _DEFAULT_PROMPT
    text = load_text(request.prompt, request.read_options.encoding)
    if not text.strip():
        raise StudyError(f"{request.prompt} is empty.")
    if not all(answer_type(question).is_asked_for(text) for question in questions):
        notes.append("The prompt does not ask for a last line `Probability: …`, which is what gets scored.")
    return text.replace("\r\n", "\n").strip()


def _as_first_drawn(forecaster: Forecaster, held: Definition | None) -> Forecaster:
    """Draw by the model_cutoff with which the study began, so that setting it does not change the sample."""
    if not held:
        return forecaster
    earlier = [change.before for change in held.changes if change.name == "model_cutoff"]
    first, *_ = *earlier, held.model_cutoff
    return forecaster._replace(profile=requests.with_settings(forecaster.profile, {"model_cutoff": first}))


def _check_settings(given: Settings, questions: list[Question]) -> None:
    if given.as_of and any(given.as_of < question.as_of for question in questions):
        raise StudyError(
            f"The setting as_of pins every conversation at {given.as_of}, which is before some of the "
            "questions' cutoffs. Unset it, or set BACKSEARCH_AS_OF=none."
        )
    if given.replay_of:
        raise StudyError("The setting replay_of would have every episode follow one session. Use --replay.")


def _defining_settings(profile: Profile, original: Folder | None) -> dict[str, Any]:
    values = profile.settings.model_dump(mode="json", include=set(DEFINING_SETTINGS))
    for name in ("corpus", "blocked_domains"):
        values[name].sort()
    values["website_blocklist"] = sorted(profile.website_blocklist)
    values["replays"] = original.path.resolve().name if original else None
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


def _asks_with_a_hidden_credential(plan: Plan) -> bool:
    texts = [*plan.instructions.values(), *(plan.messages[task.question.id] for task in plan.remaining)]
    return any(HIDDEN in text for text in texts)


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
    if plan.original:
        then = plan.original.definition().model_settings
        if has_moved(then, study.model_settings):
            notes.append(
                f"The replayed study asked its model at {then.endpoint}. This run uses your own endpoint."
            )
    doubts = forecaster.doubts(task.question for task in plan.tasks)
    return notes + [f"Be warned that {each}." for each in (*warnings, *doubts)]
