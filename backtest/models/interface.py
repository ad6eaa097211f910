"""What a driver provides, the settings that it sends, and what it raises when it gets no reply."""

from typing import Any, NamedTuple, Protocol
from urllib.parse import urlsplit

from pydantic import BaseModel

from ...backsearch_client import retry_after
from .messages import Message

NO_KEY = "no-key-required"
NO_LIMIT = 0
"""A request with this `max_tokens` reserves no room for the reply."""
GOES_ON = "pause_turn"
"""A reply with this finish reason has neither calls nor an answer yet, and the model is to continue."""

_ERROR_STATUSES = range(400, 600)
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


class ProviderError(Exception):
    """A request got no reply from the model. The text is the provider's, and may hold a secret."""

    def __init__(self, said: object, status: int | None = None, headers: Any = None) -> None:
        """Read `said`, which is text or the body of an error, in any of the forms that providers use."""
        error = _innermost(said)
        self.words = " ".join(str(error.get("message") or error.get("detail") or error).split())
        labels = [error.get(name) for name in ("code", "type", "status", "status_code")]
        self.codes = {str(label).lower() for label in labels if label}
        self.parameter = error.get("param")
        if status is None or status < 300:  # an error under a 200, or in a stream, may give its own status
            status = next((each for each in _ERROR_STATUSES if str(each) in self.codes), None)
        self.status = status
        self.is_providers_own = status is not None or isinstance(said, dict | list)
        """False for the words of a client or of Hermes, which say nothing about the request."""
        self.pause = retry_after(headers) if headers else 0.0
        if status:
            super().__init__(f"HTTP {status}: {self.words}")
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


def _innermost(said: object) -> dict[str, Any]:
    if isinstance(said, list) and said:  # Gemini
        return _innermost(said[0])
    if not isinstance(said, dict):
        return {"message": str(said) or "it gave no reason"}
    inner = said.get("error")
    if isinstance(inner, dict):
        return inner
    if inner:
        return said | {"message": said.get("message") or inner}
    return said
