"""Which conversation a call belongs to, and the date that it is pinned to.

Nothing here is forgotten while the process lives: Hermes reviews a conversation after it has returned.
"""

import os
import threading
import uuid
from dataclasses import dataclass, field
from datetime import date

from ..base.text import encodable
from ..host.settings import Profile, parse_pin
from .budget import Budget

DIRECT_PREFIX = "direct-"
"""Starts the id under which a process's calls without a session, such as the command line's, are kept."""


@dataclass
class Conversation:
    """What a session shares with its subagents."""

    id: str
    budget: Budget = field(default_factory=Budget)
    recalled: bool = False
    ever_pinned: bool = False
    ever_unpinned: bool = False
    lost_a_write: bool = False
    reported: set[str] = field(default_factory=set)


@dataclass
class Turn:
    id: str = field(default_factory=lambda: uuid.uuid4().hex[:12])
    user_texts: list[str] | None = None
    """The user's side of the last request that was sealed; None until there has been one."""


@dataclass
class Session:
    """One agent. Compression gives it a new id; the old ones still lead here."""

    id: str
    conversation: Conversation
    parent: "Session | None" = None
    own_pin: date | None = None
    turn: Turn | None = None
    has_tools: bool = False

    def pin(self, profile: Profile | None = None) -> date | None:
        """The earliest of this session's pin, its ancestors' and the configured one."""
        inherited = self.parent.pin() if self.parent else None
        configured = profile.settings.as_of if profile else None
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


def resolve(session_id: object = None, task_id: object = None, turn_id: object = None) -> Session:
    """The session behind the ids that Hermes passed, any of which can be missing."""
    name, task = encodable(str(session_id or "")), encodable(str(task_id or ""))
    if task == "default":  # Hermes's word for no task
        task = ""
    with _lock:
        session = _sessions.get(name)
        if session is None:
            # An unknown id may be a known session after compression. Hermes starts a turn's id with
            # the session id of that moment; failing that, the task is the only link.
            began_as, is_readable, _ = str(turn_id or "").rpartition(f":{task}:")
            if name and is_readable:
                session = _sessions.get(began_as) or _sessions.get(task)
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
