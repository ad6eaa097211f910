"""`status`: what is set, what is wrong, and how to mend it."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from ..archive.base.dates import NEWS_ARCHIVE_START, is_before_the_archive
from ..archive.host import settings, sources
from ..archive.host.settings import Profile
from ..archive.ledger import database, store
from ..archive.ledger.pins import USE_A_MARK
from ..archive.ledger.rows import REFUSALS
from ..archive.terminal import Commands, show, table
from . import models


def add_to(commands: Commands, about_studies: Callable[[], str]) -> None:
    """Add the command. `about_studies` says whether studies can use the model in Hermes's config."""
    status = commands.add_parser("status", help="check the key, settings, store and model, at no cost")
    status.set_defaults(backsearch_run=lambda options: _status(about_studies))


def _status(about_studies: Callable[[], str]) -> bool:
    profile = settings.load()
    faults, warnings = list(profile.problems), [*profile.warnings, *_pin_warnings(profile)]
    if key_fault := replace(profile, problems=[]).fault():
        faults.append(key_fault)
    if not faults:
        faults += _last_refusal(profile)
    if no_lock := database.lock_warning(profile.store_path):
        warnings.append(no_lock)

    is_replay, store_fault = profile.settings.cache == "replay", _store_fault(profile)
    if store_fault and (profile.settings.as_of or is_replay):
        faults.append(store_fault)
    elif store_fault:
        warnings.append(f"{store_fault} Until then calls go on uncached and unrecorded, unless pinned.")
    elif is_replay and not os.path.exists(profile.store_path):
        faults.append(f"There is no store to replay from. Name one: {_how_to_set(profile, 'store', 'FILE')}.")

    if not profile.offers_tools():
        show("The tools will not be offered to the model.")
    elif faults:
        show("The tools will be offered to the model, but cannot work.")
    else:
        show("The tools will be offered to the model.")
    for fault in faults:
        show(f"problem: {fault}")
    for warning in warnings:
        show(f"warning: {warning}")
    show(f"\n{table(_settings_in_words(profile))}\n")
    show(about_studies())
    return not faults


def _settings_in_words(profile: Profile) -> dict[str, str]:
    rows = {"key": "not set", "service": profile.base_url}
    if profile.key.value:
        rows["key"] = f"set ({profile.key.source})"
    for name, value in profile.settings:
        if name == "store":
            shown = f"{profile.store_path}, {_size_in_words(profile.store_path)}"
        elif value is None or value == ():
            shown = "none"
        elif value == settings.UNREADABLE_PIN:
            shown = "unreadable"
        elif isinstance(value, tuple):
            shown = ", ".join(value)
        else:
            shown = str(value)
        rows[name] = f"{shown} ({profile.sources.get(name, 'default')})"
    return rows


def _last_refusal(profile: Profile) -> list[str]:
    with suppress(database.StoreError), database.reading(profile.store_path) as db:  # that is reported apart
        if db and (call := store.last_refusal(db, profile.usable_key())):
            cause = next(each.cause for each in call.failures if each.code in REFUSALS)
            when = call.time[:16].replace("T", " at ")
            return [f"{cause} The archive said so on {when} UTC, and no request has succeeded since."]
    return []


def _pin_warnings(profile: Profile) -> Iterator[str]:
    pin, source = profile.settings.as_of, profile.sources.get("as_of", "")
    if source.endswith(".env"):
        yield "BACKSEARCH_AS_OF is set in .env, which overrides the value in your shell."
    if settings.load(in_chat=True).has_inherited_pin:
        yield (
            "This Hermes runs every chat in one gateway, so BACKSEARCH_AS_OF in a shell locks the tools of "
            "each chat that has no mark. Run `unset BACKSEARCH_AS_OF`, and `hermes gateway stop` if this "
            f"shell started the gateway. {USE_A_MARK}"
        )
    if not pin or pin == settings.UNREADABLE_PIN:
        return
    if is_before_the_archive(pin):
        yield (
            f"The pin is before the news archive starts, on {NEWS_ARCHIVE_START}, and a run that finds "
            f"nothing is spoiled. Move it: {_how_to_set(profile, 'as_of', 'DATE')}."
        )
    model, provider = models.configured()
    training = models.training(profile, model, provider, pin)
    if models.browses(model):
        yield f"{model} searches today's web by itself, so every pinned conversation is spoiled."
    if training.cutoff is None:
        how = _how_to_set(profile, "model_cutoff", "YYYY-MM")
        yield f"The training cutoff of {model or 'the model'} is unknown. State it: {how}."
    elif training.is_past(pin):
        yield (
            f"{model or 'The model'} was trained until {training.cutoff}, after the pin, so every run is "
            f"spoiled. Choose another, or accept the risk: {_how_to_set(profile, 'model_cutoff', 'ignore')}."
        )
    elif training.released and (doubt := training.doubt(model)):
        yield f"{doubt.sentence}."


def _how_to_set(profile: Profile, name: str, value: str) -> str:
    return sources.how_to_set(name, value, profile.sources.get(name, ""), profile.home)


def _size_in_words(path: str) -> str:
    sizes = [os.path.getsize(part) for part in (path, path + "-wal") if os.path.exists(part)]
    if sizes:
        return f"{sum(sizes):,} bytes"
    return "not created yet"


def _store_fault(profile: Profile) -> str | None:
    path = profile.store_path
    try:
        with database.reading(path):
            if database.is_writable(path):
                return None
        fault = f"The store {path} cannot be written."
    except database.StoreError as error:
        fault = str(error)
    return f"{fault} Mend that, or name another file: {_how_to_set(profile, 'store', 'FILE')}."
