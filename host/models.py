"""When a model's training ended: the setting model_cutoff, or else the catalogue that Hermes has cached."""

import json
import re
from contextlib import suppress
from datetime import date
from functools import lru_cache
from pathlib import Path

from ..base.dates import parse_month_or_day
from .settings import IGNORED, Profile

_Entry = tuple[str, date | None, date | None]
"""A provider, and the ends of the model's knowledge and of its making."""


def training_cutoff(profile: Profile, model: str, provider: str, pin: date | None) -> str | None:
    """A day, IGNORED, or None if it is not known."""
    if given := profile.settings.model_cutoff:
        return IGNORED if given == IGNORED else str(given)
    path = profile.home / "models_dev_cache.json"
    try:
        entries = _catalogue(path, path.stat().st_mtime_ns).get(_plain(model), [])
    except OSError:
        return None
    # The catalogue's names for providers are not all Hermes's. Where hosts differ, the latest day counts.
    own = [entry for entry in entries if entry[0] == provider and entry[1]]
    if known := [knowledge for _, knowledge, _ in own or entries if knowledge]:
        return str(max(known))
    # A model knows nothing from after its release. A later release shows nothing either way.
    released = max((day for _, _, day in entries if day), default=None)
    return str(released) if released and pin and released <= pin else None


@lru_cache(maxsize=2)
def _catalogue(path: Path, changed: int) -> dict[str, list[_Entry]]:
    try:
        providers = json.loads(path.read_bytes())
    except ValueError:
        return {}
    found: dict[str, list[_Entry]] = {}
    for provider, listing in providers.items() if isinstance(providers, dict) else ():
        with suppress(AttributeError):  # not a provider's entry
            for name, facts in listing.get("models", {}).items():
                days = _day(facts.get("knowledge")), _day(facts.get("release_date"))
                found.setdefault(_plain(name), []).append((provider, *days))
    return found


def _day(value: object) -> date | None:
    try:
        return parse_month_or_day(f"{value}-12" if re.fullmatch(r"\d{4}", str(value)) else value)
    except ValueError:
        return None


def _plain(model: str) -> str:
    """One spelling for `vendor/model-4.5:free` and `model-4-5`."""
    name = re.sub(r":(?:free|beta|nitro|floor|online|thinking|extended|exacto)$", "", model.lower())
    return re.sub(r"[._]", "-", name.rpartition("/")[2])
