"""What a run inherits from a study, wherever no flag says otherwise."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...archive.host import hermes, settings
from ...archive.host.settings import Profile
from ...archive.host.sources import PREFIX
from ..episode import user_code
from ..episode.defaults import DEFAULTS, with_episode_defaults
from ..episode.secrets import is_written_form_of
from ..options.sets import RunOptions
from ..questions.errors import StudyError
from ..questions.selection import Forecaster
from .definition import DEFAULT_PROMPT, Definition
from .folder import Folder

DEFINING_SETTINGS = ("corpus", "blocked_domains", "max_lookups", "model_cutoff", "cache")


def parent_of(options: RunOptions) -> Folder | None:
    """Return the study that a run inherits from: the one that it replays, or takes its questions from."""
    if options.replay:
        if options.replay.resolve() == options.out.resolve():
            raise StudyError("A replay leaves its original untouched. Give it a new --out.")
        return Folder(options.replay)
    return study_among(options.questions)


def study_among(sources: Sequence[Path]) -> Folder | None:
    return next((Folder(source) for source in sources if Folder(source).exists()), None)


def with_inherited_flags(options: RunOptions, parent: Definition) -> RunOptions:
    if options.replay and not options.questions:
        options = options.but(questions=[options.replay])
    if options.carry is None:
        options = options.but(carry=parent.carry)
    if options.closed_book is None:
        options = options.but(closed_book=parent.closed_book)
    return options


def user_code_for(options: RunOptions, parent: Definition | None) -> user_code.UserCode:
    """Load the file of --define. A study keeps no code, and only a replay can do without its tools."""
    if options.define:
        return user_code.load(options.define)
    if not parent:
        return user_code.UserCode()
    if parent.answer_schema:
        raise StudyError("That study has an Answer of its own, which only its code can check. Give --define.")
    if parent.tools and not options.replay:
        raise StudyError(
            "That study has tools of its own, which only its code can run. Give --define, or name the file "
            "of its questions to do without them."
        )
    return user_code.UserCode(None, [user_code.UserTool(schema) for schema in parent.tools])


def own_profile() -> Profile:
    profile = settings.load()
    if fault := profile.fault(needs_key=False):
        raise StudyError(fault)
    return profile


def profile_for(
    options: RunOptions, parent: Definition | None, held: Definition | None, notes: list[str]
) -> Profile:
    profile = own = own_profile()
    if parent and options.replay:
        profile = _as_replayed(profile, parent, options.model, Folder(options.out).store(options.shard))
    elif parent:
        profile = as_inherited(profile, parent, options.model)
        for name in DEFINING_SETTINGS:
            if name in own.as_written and getattr(own.settings, name) != getattr(profile.settings, name):
                cure = f"To override it, export {PREFIX}{name.upper()}."
                notes.append(f"The study's {name} applies, and not your own. {cure}")
    if held:  # its settings take the place of our defaults, which may have changed since
        values = {name: held.settings.get(name) for name in DEFAULTS if name not in profile.as_written}
        if not profile.settings.model_cutoff:
            values["model_cutoff"] = held.model_cutoff
        profile = _with_settings(profile, values)
    return with_episode_defaults(profile)


def as_inherited(profile: Profile, parent: Definition, model: str | None) -> Profile:
    """Return the profile with the study's settings. A variable in the environment acts as a flag.

    The archive's address stays the user's own, since their key goes there, and their block list still holds.
    """
    values = _settings_of(parent, model)
    if profile.settings.cache == "replay" or parent.settings.get("replays"):
        values.pop("cache", None)  # a replay is something that one run asks for
    in_dotenv = hermes.dotenv(profile.home)
    for name in DEFINING_SETTINGS:
        variable = f"{PREFIX}{name.upper()}"
        if os.environ.get(variable, "").strip() and variable not in in_dotenv:
            values.pop(name, None)
    blocklist = {*profile.website_blocklist, *parent.settings.get("website_blocklist", ())}
    return replace(_with_settings(profile, values), website_blocklist=tuple(sorted(blocklist)))


def as_first_drawn(forecaster: Forecaster, held: Definition | None) -> Forecaster:
    """Draw by the model_cutoff with which the study began, so that setting it does not change the sample."""
    if not held:
        return forecaster
    replaced = (change.before for change in held.changes if change.name == "model_cutoff")
    first = next(replaced, held.model_cutoff)
    return forecaster._replace(profile=_with_settings(forecaster.profile, {"model_cutoff": first}))


def keep_instructions(study: Definition, wanted: Definition) -> None:
    """Ask as an earlier study with the same prompt did, since our wording may have changed."""
    if not is_written_form_of(study.prompt, wanted.prompt) or study.answer_schema != wanted.answer_schema:
        return
    if wanted.prompt == DEFAULT_PROMPT and study.closed_book != wanted.closed_book:
        return  # our own instructions mention the archive only where there is one
    for name, text in study.instructions.items():
        if not is_written_form_of(text, wanted.instructions.get(name, "")):
            wanted.instructions[name] = text.replace(study.prompt, wanted.prompt)


def _as_replayed(profile: Profile, original: Definition, model: str | None, store: str) -> Profile:
    """Return the profile under which the original's requests are made again, and found in `store`."""
    if original.settings["cache"] == "off":
        raise StudyError("That study was run with the cache off, so it kept no replies to replay.")
    profile = _with_settings(profile, _settings_of(original, model) | {"cache": "replay"})
    return replace(
        profile,
        settings=profile.settings.model_copy(update={"store": store, "as_of": None, "replay_of": None}),
        base_url=original.service,
        website_blocklist=tuple(original.settings["website_blocklist"]),
    )


def _with_settings(profile: Profile, values: dict[str, Any]) -> Profile:
    """Return the profile as if the user had written these settings, which are as study.json has them."""
    try:
        return profile.with_settings(values)
    except ValueError:
        raise StudyError(f"That study's settings are damaged: {values}") from None


def _settings_of(study: Definition, model: str | None) -> dict[str, Any]:
    values = {name: study.settings[name] for name in DEFINING_SETTINGS if name in study.settings}
    if not study.model_cutoff or model not in (None, study.model):
        values.pop("model_cutoff", None)
    return values
