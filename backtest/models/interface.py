"""What a driver provides, the settings that it sends, and what it raises when it gets no reply."""

from typing import Any, NamedTuple, Protocol
from urllib.parse import urlsplit

from pydantic import BaseModel

from ...backsearch_client import retry_after
from ...pinning import shapes
from .messages import Message

NO_KEY = "no-key-required"
NO_LIMIT = 0
"""A request with this `max_tokens` reserves no room for the reply."""
GOES_ON = "pause_turn"
"""A reply with this finish reason has neither calls nor an answer yet, and the model is to continue."""

_ERROR_STATUSES = range(400, 600)
_LABELS = ("code", "type", "status", "status_code", "reason", "error_code", "provider_error_code")
_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max", "ultra")


class UnreachableError(RuntimeError):
    """The model cannot be asked at all, so no episode can succeed."""


class SettingError(ValueError):
    """The user has asked for something that cannot be sent to this model."""


class ModelSettings(BaseModel, frozen=True):
    """What shapes a model's answers, beside its name. The fields are part of a study's format."""

    endpoint: str = ""
    api: str = ""
    """Empty in a study that did not record how its model was reached."""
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


class Completion(NamedTuple):
    message: Message
    finish_reason: str | None
    usage: Any = None
    has_message: bool = True


class ProviderError(Exception):
    """A request got no reply from the model. The text is the provider's, and may hold a secret."""

    def __init__(self, said: object, status: int | None = None, headers: Any = None) -> None:
        """Read `said`, which is text or the body of an error, in any of the forms that providers use."""
        layers = _layers(said)
        error = layers[-1]
        self.words = " ".join(str(error.get("message") or error.get("detail") or error).split())
        self.codes = _codes_in(error) | _codes_in(layers[0].get("metadata"))
        self.parameter = error.get("param")
        if status is None or status < 300:  # an error under a 200, or in a stream, may give its own status
            status = _status_in(layers[0])
        inner_status = _status_in(error) if len(layers) > 1 else None
        self.status = inner_status or status
        self.has_routers_status = len(layers) > 1 and inner_status is None
        self.is_providers_own = self.status is not None or isinstance(said, dict | list)
        """False for the words of a client or of Hermes, which say nothing about the request."""
        self.pause = retry_after(headers) if headers else 0.0
        if self.status:
            super().__init__(f"HTTP {self.status}: {self.words}")
        else:
            super().__init__(self.words)


class Connection(Protocol):
    """Carries the requests of one episode."""

    async def ask(self, messages: list[Message], max_tokens: int | None = None) -> Completion:
        """Send one request, or raise ProviderError. Cancelling this closes the request.

        A `max_tokens` that is given takes the place of the one in the settings.
        """

    async def close(self) -> None: ...


class Driver(Protocol):
    """Serves all the episodes of one model."""

    name: str
    provider: str
    attempts: int
    warnings: list[str]
    """What this Hermes cannot do for the model."""

    @property
    def settings(self) -> ModelSettings: ...

    @property
    def secrets(self) -> dict[str, Any]:
        """Return the settings that hold its key, and perhaps other secrets."""

    async def connect(self, session_id: str, tools: list[dict[str, Any]], stall_seconds: float) -> Connection:
        """Open an episode's connection. A reply that has begun may be silent for `stall_seconds`."""

    def close(self) -> None:
        """Close what it has kept for further episodes."""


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


def stalled(seconds: float) -> ProviderError:
    return ProviderError(f"its reply stalled for {seconds:g} seconds")


def _layers(said: object) -> list[dict[str, Any]]:
    """Return an error, and then each one that a router has wrapped in it."""
    if isinstance(said, list) and said:  # Gemini
        return _layers(said[0])
    if not isinstance(said, dict):
        return [{"message": str(said) or "it gave no reason"}]
    error = said.get("error")
    if isinstance(error, dict):
        return _layers(error)
    if error:
        said = said | {"message": said.get("message") or error}
    raw = shapes.field_of(said.get("metadata"), "raw")
    inner = shapes.parsed(raw or said.get("message"))
    if inner and isinstance(inner, dict | list):
        return [said, *_layers(inner)]
    if raw:
        return [said, *_layers(raw)]
    return [said]


def _codes_in(error: object) -> set[str]:
    holders = [error, shapes.field_of(error, "details"), *shapes.list_in(error, "details")]
    labels = [shapes.field_of(holder, name) for holder in holders for name in _LABELS]
    return {str(label).lower() for label in labels if label}


def _status_in(error: dict[str, Any]) -> int | None:
    codes = _codes_in(error)
    return next((status for status in _ERROR_STATUSES if str(status) in codes), None)
