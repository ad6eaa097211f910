"""What the seal keeps for a turn that is under way, and for an episode of a study."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from ..ledger import sessions
from ..ledger.rows import ModelUse
from ..ledger.sessions import Session
from .receipts import Receipts
from .shapes import Request


@dataclass
class Turn:
    id: str = field(default_factory=lambda: uuid.uuid4().hex[:12])
    hermes_id: str = ""
    receipts: Receipts = field(default_factory=Receipts)
    said: list[str] = field(default_factory=list)
    """What the user sent to start it."""
    opening: str = ""
    """In a first turn, the user's message with whatever Hermes has put before it."""
    user_texts: list[str] | None = None
    """The user's side of the last request, before it was sealed; None until there has been one."""
    sealed: dict[str, Any] | None = None
    """The texts and tools of the last request, as they were sent."""
    replies: list[str] = field(default_factory=list)
    models: list[ModelUse] = field(default_factory=list)
    calls: list[str] = field(default_factory=list)
    """The tool of each call that reached a handler."""
    lost_calls: set[str] = field(default_factory=set)
    had_additions: bool = False
    answered: bool = False

    def note_call(self, tool: str, result: str) -> None:
        self.calls.append(tool)
        self.receipts.add("tool", result)


@dataclass(frozen=True)
class Episode:
    """What a study sets for one conversation, in place of Hermes's prompt and tools."""

    instructions: str
    closed_book: bool
    schemas: list[dict[str, Any]]
    """Of all the tools that it is offered."""
    own_tools: dict[str, Callable[[Any], str]]
    ask_model: Callable[[Request, Callable[[Request], Any]], Any]
    """Gets each sealed request, with the function that sends it, and gives the reply."""


_episodes: dict[str, Episode] = {}


def turn_of(session: Session) -> Turn | None:
    return session.turn if isinstance(session.turn, Turn) else None


def episode_of(session: Session) -> Episode | None:
    return _episodes.get(session.first_id)


@contextmanager
def playing(session_id: str, as_of: date, episode: Episode) -> Iterator[Session]:
    """An episode has no review to come, so nothing of it is kept afterwards, not even its pin."""
    _episodes[session_id] = episode
    try:
        with sessions.temporary(session_id, as_of) as session:
            yield session
    finally:
        del _episodes[session_id]
