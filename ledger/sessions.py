"""Which conversation a call belongs to, and the date that it is pinned to.

Nothing here is forgotten while the process lives: Hermes reviews a conversation after it has returned.
"""

import os
import threading
import uuid
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from ..base import process
from ..base.dates import today
from ..base.text import encodable
from ..host.ids import Ids
from ..host.settings import parse_pin
from .budget import Budget
from .receipts import Receipts
from .rows import ModelUse

DIRECT_PREFIX = "direct-"
"""Starts the id under which a process's calls without a session, such as the command line's, are kept."""


@dataclass
class Conversation:
    """What a session shares with its subagents."""

    id: str
    budget: Budget = field(default_factory=Budget)
    recalled: bool = False
    began: date = field(default_factory=today)
    ever_pinned: bool = False
    ever_unpinned: bool = False
    lost_a_write: bool = False
    reported: set[str] = field(default_factory=set)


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


@dataclass
class Session:
    """One agent. Compression gives it a new id; the old ones still lead here."""

    id: str
    conversation: Conversation
    parent: "Session | None" = None
    own_pin: date | None = None
    turn: Turn | None = None
    has_tools: bool = False

    def pin(self, configured: date | None = None) -> date | None:
        """The earliest of this session's pin, its ancestors' and the configured one."""
        inherited = self.parent.pin() if self.parent else None
        return min(filter(None, (self.own_pin, inherited, configured)), default=None)


_lock = threading.RLock()
_sessions: dict[str, Session] = {}
_tasks: dict[str, Session] = {}
_process = uuid.uuid4().hex[:8]


def pin(session_id: str, as_of: object) -> None:
    if not isinstance(session_id, str) or not session_id.strip():
        raise ValueError("session_id must be the conversation's session id, a string")
    try:
        day = parse_pin(as_of)
    except ValueError as error:
        raise ValueError(f"as_of {as_of!r} {error}") from None
    _named(session_id).own_pin = day


def find(session_id: str) -> Session | None:
    return _sessions.get(encodable(session_id))


def resolve(ids: Ids) -> Session:
    name, task = ids.session, ids.task
    with _lock:
        session = _sessions.get(name)
        if session is None:
            # An unknown id may be a known session after compression. The task is the weaker link.
            if name and ids.began_as is not None:
                session = _sessions.get(ids.began_as) or _sessions.get(task)
            else:
                session = _tasks.get(task) or _sessions.get(task)
            session = session or _named(name or task or f"{DIRECT_PREFIX}{_process}-{os.getpid()}")
            if name:
                continue_as(name, session.id)
        holder = _tasks.get(task)
        # If two conversations share a task id, calls that carry nothing else get the earlier pin.
        if task and (holder is None or (session.pin() or date.max) <= (holder.pin() or date.max)):
            _tasks[task] = session
        return session


def continue_as(session_id: str, earlier_id: str) -> None:
    with _lock:
        session = _sessions[session_id] = _named(earlier_id)
        session.id = session_id


def adopt(parent_id: str, child_id: str) -> None:
    parent, child = _named(parent_id), _named(child_id)
    if child is not parent:
        child.parent, child.conversation = parent, parent.conversation


def _named(session_id: str) -> Session:
    session_id = encodable(session_id)
    with _lock:
        if session_id not in _sessions:
            _sessions[session_id] = Session(session_id, Conversation(session_id))
        return _sessions[session_id]


@process.forgets
def _forget(forked: bool) -> None:
    if not forked:  # a harness may pin, and then fork
        _sessions.clear()
        _tasks.clear()
