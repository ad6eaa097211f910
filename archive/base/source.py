"""The one interface that gets a reply for a request. The client implements it, and the rest wrap it."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Protocol

from .deadline import Deadline
from .errors import ToolError
from .wire import Capture, SearchReply

Reply = SearchReply | Capture


class Request(NamedTuple):
    """One question to the archive. Its reply depends on nothing else, so it is also a key in the store."""

    path: Literal["/search", "/fetch"]
    body: dict[str, Any]


class Outcome(NamedTuple):
    request: Request
    reply: Reply | ToolError
    billed: int = 0
    """What it cost this time."""
    billed_when_recorded: int = 0
    """What a failure that is replayed cost at first."""
    stored_as: str | None = None
    from_store: bool = False
    is_fallback: bool = False
    """In a replay: the followed conversation never made this request."""

    @property
    def cost(self) -> int:
        """What counts against max_lookups. A stored reply counts, so a rerun stops where the first did."""
        if isinstance(self.reply, ToolError):
            return self.billed or self.billed_when_recorded
        return int(isinstance(self.reply, SearchReply) or bool(self.reply.pages))


class Source(Protocol):
    def get(self, requests: Sequence[Request]) -> list[Outcome]:
        """An outcome for each request, in order. A failure is an outcome too, so nothing paid for is lost."""


class Meter(Protocol):
    """Is asked before each HTTP request, and told afterwards whether the service may have billed it."""

    def begin(self, deadline: Deadline) -> None: ...

    def end(self, *, may_be_billed: bool) -> None: ...
