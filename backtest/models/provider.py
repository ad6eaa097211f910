"""Which model the user has asked for, and the settings that shape its answers."""

from typing import Any
from urllib.parse import urlsplit

from pydantic import BaseModel

NO_KEY = "no-key-required"

_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max", "ultra")


class UnreachableError(RuntimeError):
    """The model cannot be asked at all, so no episode can succeed."""


class SettingError(ValueError):
    """The user has asked for something that cannot be sent to this model."""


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


def public_url(url: str) -> str:
    """Return the URL without its query, and without a user's name and password."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}".rstrip("/")
