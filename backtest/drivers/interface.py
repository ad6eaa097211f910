"""What a driver provides."""

from typing import Any, NamedTuple, Protocol

from ...backsearch_client import retry_after
from .provider import ModelSettings

Message = dict[str, Any]
"""Of the chat API."""


class Completion(NamedTuple):
    message: Message
    finish_reason: str | None
    usage: Any = None


class ProviderError(Exception):
    """A request that got no reply of the model's. Its text is the provider's, and may hold a secret."""

    def __init__(self, said: object, status: int | None = None, headers: Any = None) -> None:
        """`said` is text, or the body of an error."""
        body = said[0] if isinstance(said, list) and said else said
        body = body.get("error", body) if isinstance(body, dict) else body
        words = (body.get("message") or body.get("detail") or body) if isinstance(body, dict) else body
        super().__init__(" ".join(f"{f'HTTP {status}: ' if status else ''}{words}".split()))
        self.status = status
        self.pause = retry_after(headers) if headers else 0.0


class Connection(Protocol):
    """For one episode."""

    async def ask(self, messages: list[Message]) -> Completion:
        """One attempt. Raises ProviderError. Cancelling it closes the request."""

    async def close(self) -> None: ...


class Driver(Protocol):
    """For all the episodes of one model."""

    name: str
    provider: str
    settings: ModelSettings
    attempts: int
    """How often a request is tried."""

    @property
    def secrets(self) -> dict[str, Any]:
        """Settings that hold its key, and perhaps other secrets."""

    async def connect(self, session_id: str, tools: list[dict[str, Any]]) -> Connection: ...
