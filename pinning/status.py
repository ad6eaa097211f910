"""`status`: what is set, what is wrong, and how to mend it."""

import os
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from ..archive.base.dates import NEWS_ARCHIVE_START, is_before_the_archive
from ..archive.host import settings, sources
from ..archive.host.settings import Profile
from ..archive.ledger import database, store
from ..archive.ledger.rows import REFUSALS
from ..archive.terminal import Commands, show, table
from . import models


def add_to(commands: Commands) -> None:
    status = commands.add_parser("status", help="check the key, settings and store; sends no request")
    status.set_defaults(backsearch_run=_status)


def _status(options: Namespace) -> bool:
    profile = settings.load()
    faults, warnings = list(profile.problems), [*profile.warnings, *_pin_warnings(profile)]
    if key_fault := replace(profile, problems=[]).fault():
        faults.append(key_fault)
    faults += [] if faults else _last_refusal(profile)
    if no_lock := database.lock_warning(profile.store_path):
        warnings.append(no_lock)
    size, store_fault = _store_state(profile.store_path)
    if store_fault:
        store_fault += f" Mend that, or name another file: {_how_to_set(profile, 'store', 'FILE')}."
    if store_fault and (profile.settings.as_of or profile.settings.cache == "replay"):
        faults.append(store_fault)
    elif store_fault:
        warnings.append(f"{store_fault} Until then calls go on uncached and unrecorded.")
    elif profile.settings.cache == "replay" and not os.path.exists(profile.store_path):
        faults.append(f"There is no store to replay from. Name one: {_how_to_set(profile, 'store', 'FILE')}.")

    if not profile.offers_tools():
        verdict = "The tools will not be offered to the model."
    else:
        verdict = "The tools will be offered to the model" + (", but cannot work." if faults else ".")
    key = profile.key
    rows = {"key": f"set ({key.source})" if key.value else "not set", "service": profile.base_url}
    for name, value in profile.settings:
        if isinstance(value, tuple):
            value = ", ".join(value) or None
        shown = "unreadable" if value == settings.UNREADABLE_PIN else "none" if value is None else value
        if name == "store":
            shown = f"{profile.store_path}, {size}"
        rows[name] = f"{shown} ({profile.sources.get(name, 'default')})"
    notes = [f"problem: {fault}" for fault in faults] + [f"warning: {warning}" for warning in warnings]
    show("\n".join([verdict, *notes, "", table(rows)]))
    return not faults


def _last_refusal(profile: Profile) -> list[str]:
    with suppress(database.StoreError), database.reading(profile.store_path) as db:  # that is reported apart
        if db and (call := store.last_refusal(db, profile.usable_key())):
            cause = next(each.cause for each in call.failures if each.code in REFUSALS)
            when = call.time[:16].replace("T", " at ")
            return [f"{cause} The archive said so on {when} UTC, and no request has succeeded since."]
    return []


def _pin_warnings(profile: Profile) -> Iterator[str]:
    pin = profile.settings.as_of
    if profile.sources.get("as_of", "").endswith(".env"):
        yield "BACKSEARCH_AS_OF is set in .env, which overrides the value in your shell."
    if not pin or pin == settings.UNREADABLE_PIN:
        return
    if is_before_the_archive(pin):
        yield (
            f"The pin is before the news archive starts, on {NEWS_ARCHIVE_START}, and a run that finds "
            f"nothing is spoiled. Move it: {_how_to_set(profile, 'as_of', 'DATE')}."
        )
    model, provider = models.configured()
    cutoff, released = training = models.training(profile, model, provider, pin)
    if models.browses(model):
        yield f"{model} searches today's web by itself, so every pinned conversation is spoiled."
    if cutoff is None:
        how = _how_to_set(profile, "model_cutoff", "YYYY-MM")
        yield f"The training cutoff of {model or 'the model'} is unknown. State it: {how}."
    elif training.is_past(pin):
        yield (
            f"{model} was trained until {cutoff}, after the pin, so every run is spoiled. Choose another "
            f"with `hermes model`, or accept the risk: {_how_to_set(profile, 'model_cutoff', 'ignore')}."
        )
    elif released and (doubt := training.doubt(model)):
        yield f"{doubt.sentence}."


def _how_to_set(profile: Profile, name: str, value: str) -> str:
    """In the place that is in force, since a variable would override the config."""
    variable, _, place = profile.sources.get(name, "").partition(" in ")
    if place == ".env":
        return f"write {variable}={value} in {profile.home / '.env'}"
    return f"`export {variable}={value}`" if place else sources.command_to_set(name, value)


def _store_state(path: str) -> tuple[str, str | None]:
    """The store's size in words, and what is wrong with it."""
    sizes = [os.path.getsize(part) for part in (path, path + "-wal") if os.path.exists(part)]
    size = f"{sum(sizes):,} bytes" if sizes else "not created yet"
    try:
        with database.reading(path):
            return size, None if database.is_writable(path) else f"The store {path} cannot be written."
    except database.StoreError as error:
        return size, str(error)
