"""The one interface that gets a reply for a request. The client implements it, and the rest wrap it."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Protocol

from .deadline import Deadline
from .errors import ToolError
from .wire import Capture, SearchReply

Reply = SearchReply | Capture


class Request(NamedTuple):
    """Its reply depends on nothing else, so it is a key too."""

    path: Literal["/search", "/fetch"]
    body: dict[str, Any]


class Outcome(NamedTuple):
    request: Request
    reply: Reply | ToolError
    billed: int = 0
    billed_when_recorded: int = 0
    """What a failure that is replayed cost at first."""
    stored_as: str | None = None
    from_store: bool = False
    is_fallback: bool = False
    """In a replay, the followed conversation never made the request."""

    @property
    def cost(self) -> int:
        """Count against max_lookups. A stored reply counts, so that a rerun stops where the first did."""
        if isinstance(self.reply, ToolError):
            return self.billed or self.billed_when_recorded
        return int(isinstance(self.reply, SearchReply) or bool(self.reply.pages))


class Source(Protocol):
    def get(self, requests: Sequence[Request]) -> list[Outcome]:
        """Return an outcome for each request, in order. A failure is one too, so nothing paid for is lost."""


class Meter(Protocol):
    """Asked before each HTTP request, and told afterwards whether it may have been billed."""

    def begin(self, deadline: Deadline) -> None: ...

    def end(self, *, may_be_billed: bool) -> None: ...
