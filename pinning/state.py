"""What the pin keeps for a turn that is under way."""

import uuid
from dataclasses import dataclass, field
from typing import Any

from ..archive.ledger.rows import ModelUse
from ..archive.ledger.sessions import Session
from .receipts import Receipts


@dataclass
class Turn:
    id: str = field(default_factory=lambda: uuid.uuid4().hex[:12])
    hermes_id: str = ""
    receipts: Receipts = field(default_factory=Receipts)
    said: list[str] = field(default_factory=list)
    """The user sent these texts to start the turn."""
    opening: str = ""
    """In a first turn, this is the user's message with whatever Hermes has put before it."""
    user_texts: list[str] | None = None
    """This is the user's side of the last request as Hermes made it, or None until there has been one."""
    sent: dict[str, Any] | None = None
    """These are the texts and tools of the last request, as they were sent."""
    replies: list[str] = field(default_factory=list)
    models: list[ModelUse] = field(default_factory=list)
    calls: list[str] = field(default_factory=list)
    """This lists the tool of each call that reached a handler."""
    lost_calls: set[str] = field(default_factory=set)
    had_additions: bool = False
    answered: bool = False

    def note_call(self, tool: str, result: str) -> None:
        self.calls.append(tool)
        self.receipts.add("tool", result)


def turn_of(session: Session) -> Turn | None:
    if isinstance(session.turn, Turn):
        return session.turn
    return None
