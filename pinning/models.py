"""What is known of a model: which one Hermes uses, whether it browses, and when its training ended."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import date
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from ..archive.base.dates import parse_month_or_day
from ..archive.host import hermes
from ..archive.host.settings import IGNORED, Profile
from ..archive.ledger.rows import Finding
from .findings import finding

_Entry = tuple[str, date | None, date | None]  # a provider, the end of the knowledge, and the release

# The catalogue's names for those who make models, as against those who resell them.
_MAKERS = "alibaba anthropic cohere deepseek google llama meta minimax mistral moonshotai openai xai zai"
_MOVING_NAME = re.compile(r"(?:^|-)latest$|^auto$|^pareto-code$")


class Training(NamedTuple):
    cutoff: str | None  # a day, IGNORED, or None if it is not known
    released: str | None = None  # only if after the pin, when a catalogue's earlier cutoff proves nothing

    def is_past(self, pin: date | None) -> bool:
        if pin is None or self.cutoff is None or self.cutoff == IGNORED:
            return False
        return self.cutoff > pin.isoformat()

    def doubt(self, model: str) -> Finding | None:
        """Say why the model may know an outcome, although it is not known to."""
        if self.cutoff is None:
            return finding("training_unknown", model=model)
        if self.cutoff == IGNORED:
            return finding("training_ignored", model=model)
        if self.released:
            return finding("released_late", model=model, released=self.released, trained=self.cutoff)
        return None


def configured() -> tuple[str, str]:
    """Return the model's name and provider in Hermes's config, either of which may be empty."""
    model = hermes.config().get("model") or ""
    if not isinstance(model, Mapping):
        return str(model), ""
    name, provider = model.get("default") or model.get("model"), model.get("provider")
    if isinstance(name, Mapping):  # Hermes 0.22.2 lets the default name its own provider
        provider = name.get("provider") or provider
        name = name.get("model") or name.get("default")
    return str(name or ""), str(provider or "")


def browses(model: str) -> bool:
    """Tell whether the name asks the provider to search today's web, where no plugin can see it."""
    return bool(re.search(r":online\b|-search-(?:preview|api)|(?:^|/)sonar\b", model.lower()))


def training(profile: Profile, model: str, provider: str, pin: date | None) -> Training:
    """Look up a model's training cutoff in the setting, or else in the catalogue that Hermes has cached."""
    if given := profile.settings.model_cutoff:
        return Training(str(given))
    if _MOVING_NAME.search(_plain(model)):  # it stands for another model from one day to the next
        return Training(None)
    path = profile.home / "models_dev_cache.json"
    try:
        entries = _catalogue(path, path.stat().st_mtime_ns).get(_plain(model), [])
    except OSError:
        return Training(None)
    listed_as = getattr(hermes.optional("agent.models_dev"), "PROVIDER_TO_MODELS_DEV", {}).get(provider)
    own = [entry for entry in entries if entry[0] in (provider, listed_as)]
    makers = [entry for entry in entries if entry[0] in _MAKERS.split()]
    best = next((each for each in (own, makers) if any(knowledge for _, knowledge, _ in each)), entries)
    # Where entries differ, the latest day counts.
    knowledge = max((day for _, day, _ in best if day), default=None)
    released = max([day for _, _, day in best if day] or [day for _, _, day in entries if day], default=None)
    is_released_late = released and pin and released > pin
    if knowledge and is_released_late:
        return Training(str(knowledge), str(released))
    if knowledge:
        return Training(str(knowledge))
    if released and pin and not is_released_late:  # a model knows nothing from after its release
        return Training(str(released))
    return Training(None)


@lru_cache(maxsize=2)
def _catalogue(path: Path, changed: int) -> dict[str, list[_Entry]]:
    try:
        providers = json.loads(path.read_bytes()).items()
    except (ValueError, AttributeError):
        return {}
    found: dict[str, list[_Entry]] = {}
    for provider, listing in providers:
        with suppress(AttributeError):  # not a provider's entry
            for name, facts in listing.get("models", {}).items():
                days = _day(facts.get("knowledge")), _day(facts.get("release_date"))
                found.setdefault(_plain(name), []).append((provider, *days))
    return found


def _day(value: object) -> date | None:
    try:
        if re.fullmatch(r"\d{4}", str(value)):
            value = f"{value}-12"
        return parse_month_or_day(value)
    except ValueError:
        return None


def _plain(model: str) -> str:
    """Give one spelling for `vendor/model-4.5:free` and `model-4-5`."""
    name = re.sub(r":(?:free|beta|nitro|floor|online|thinking|extended|exacto)$", "", model.lower())
    return re.sub(r"[._]", "-", name.rpartition("/")[2])
