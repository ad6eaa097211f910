"""Which model the user has asked for, and the settings that shape its answers."""

from typing import Any, NamedTuple
from urllib.parse import urlsplit

from pydantic import BaseModel

NO_KEY = "no-key-required"

_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max", "ultra")


class UnreachableError(RuntimeError):
    """The model cannot be asked at all, so no episode can succeed."""


class SettingError(ValueError):
    """The user has asked for something that cannot be sent to this model."""


class ModelChoice(NamedTuple):
    """A choice is what the user has asked for. Whatever is None is left to Hermes's config."""

    model: str | None = None
    provider: str | None = None
    temperature: float | None = None
    reasoning: str | None = None
    max_tokens: int | None = None
    base_url: str | None = None
    api_key: str | None = None


class ModelSettings(BaseModel, frozen=True):
    """These shape a model's answers, beside its name. Their names are part of a study's format."""

    endpoint: str = ""
    api: str = ""
    """This is empty in a study that did not record how its model was reached."""
    requested_provider: str | None = None
    temperature: float | None = None
    reasoning: dict[str, Any] | None = None
    max_tokens: int | None = None
    service_tier: str | None = None
    provider_routing: dict[str, Any] = {}
    min_coding_score: float | None = None
    extra_body: dict[str, Any] | None = None
    """If this is None, Hermes's config supplies it, and also any max_tokens that is None."""

    @property
    def effort(self) -> str | None:
        """Return the reasoning effort as the flag names it."""
        if not self.reasoning:
            return None
        return str(self.reasoning.get("effort", "none"))


def reasoning_for(word: str | None) -> dict[str, Any] | None:
    """Return an effort in the form that Hermes takes and a study records, or raise SettingError."""
    if word is None:
        return None
    effort = word.strip().lower()
    if effort not in _EFFORTS:
        raise SettingError(f"reasoning must be one of {', '.join(_EFFORTS)}.")
    if effort == "none":
        return {"enabled": False}
    return {"enabled": True, "effort": effort}


def model_changes(before: ModelSettings, now: ModelSettings) -> list[str]:
    """Name the settings that would make a study's new episodes differ from its old ones."""
    # A study has its provider's name, and the same model may be served from anywhere.
    ignored = {"requested_provider", "endpoint"}
    if not before.api:
        ignored |= {"api", "extra_body", "max_tokens"}
    changed = [
        name
        for name in ModelSettings.model_fields
        if name not in ignored and getattr(before, name) != getattr(now, name)
    ]
    # A path can name the model, as Azure's deployments do.
    if before.api and urlsplit(before.endpoint).path != urlsplit(now.endpoint).path:
        changed.insert(0, "endpoint")
    return changed


def has_moved(before: ModelSettings, now: ModelSettings) -> bool:
    """Tell whether the model is now at another address than the one that was recorded."""
    return bool(before.api) and before.endpoint != now.endpoint


def public_url(url: str) -> str:
    """Return the URL without its query, and without a user's name and password."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}".rstrip("/")
