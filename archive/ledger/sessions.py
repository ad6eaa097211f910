"""Which conversation a call belongs to, and the date that it is pinned to.

Pins, and the links between ids, last as long as the process: Hermes reviews a conversation after it has
returned. The rest is dropped once a session has been idle for a while, and read from the store again.
"""

import os
import threading
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple, Protocol
from weakref import WeakValueDictionary

from ..base import process
from ..base.dates import today
from ..base.source import Meter
from ..base.text import encodable
from ..host.settings import Profile, parse_pin
from .budget import Budget
from .pins import Cutoff, Pin
from .recording import Recording
from .rows import Finding

DIRECT_PREFIX = "direct-"  # of a process's calls that have no session, such as the command line's
IDLE_SESSIONS_KEPT = 128


class Ids(NamedTuple):
    """Hermes passes these ids to a handler or callback. Any of them can be missing."""

    session: str
    task: str
    turn: str
    began_as: str | None  # the session's id before any compression in this turn, if Hermes says


@dataclass
class Conversation:
    """What a session shares with its subagents and its branches."""

    id: str
    budget: Budget | None = None  # until max_lookups needs it
    lock: threading.Lock = field(default_factory=threading.Lock)
    recording: Recording | None = None  # which a replay follows
    recalled: bool = False
    began: date = field(default_factory=today)
    ever_pinned: bool = False
    ever_unpinned: bool = False
    lost_a_write: bool = False
    lasting_failure: Finding | None = None  # why its calls will fail until the user does something
    last_rows: dict[str, tuple[int, str]] = field(default_factory=dict)  # the id and time, in each store
    reported: set[Finding] = field(default_factory=set)
    unrecorded_urls: set[str] = field(default_factory=set)  # shown while the store could not be written


class CallListener(Protocol):
    id: str

    def note_call(self, tool: str, result: str) -> None: ...


@dataclass
class Session:
    """One agent. Compression gives it a new id, and the old ones still lead here."""

    first_id: str
    id: str
    conversation: Conversation
    parent: "Session | None" = None
    pin: Pin = field(default_factory=Pin)
    turn: CallListener | None = None
    has_tools: bool = False
    profile: Profile | None = None  # in place of the active profile
    meter: Meter | None = None
    episodes_pin: date | None = None
    stopped: threading.Event | None = None  # in place of Hermes's interrupt

    def cutoff(self, profile: Profile | None = None) -> Cutoff | None:
        """Return the cutoff in force. A subagent's is never later than its parent's."""
        if self.episodes_pin:
            return Cutoff(self.episodes_pin, "episode")
        if not self.parent:
            return self.pin.in_force(profile)
        own_and_parents = (self.pin.in_force(None), self.parent.cutoff(profile))
        return min((each for each in own_and_parents if each), default=None)

    @property
    def is_idle(self) -> bool:
        # A lost write is known nowhere else.
        return not self.turn and not (self.conversation.lost_a_write and self.conversation.ever_pinned)


_pins: dict[str, Pin] = {}
_first_ids: dict[str, str] = {}
_parent_ids: dict[str, str] = {}

_lock = threading.RLock()
_recent: dict[str, Session] = {}
_live: WeakValueDictionary[str, Session] = WeakValueDictionary()
_tasks: WeakValueDictionary[str, Session] = WeakValueDictionary()
_process = uuid.uuid4().hex[:8]


def pin(session_id: str, as_of: object) -> None:
    if not isinstance(session_id, str) or not session_id.strip():
        raise ValueError("session_id must be the conversation's session id, a string")
    try:
        day = parse_pin(as_of)
    except ValueError as error:
        raise ValueError(f"as_of {as_of!r} {error}") from None
    session = named(session_id)
    session.pin.from_code = day
    keep_pin(session)


def keep_pin(session: Session) -> None:
    """Have a pin that holds anything outlast its session's place in memory."""
    if session.pin.moves or session.pin.from_code or session.pin.is_lost:
        _pins[session.first_id] = session.pin


def of_episode(session_id: str, as_of: date, stopped: threading.Event) -> Session:
    """Make a pinned session that lasts only as long as the caller holds it."""
    session = Session(session_id, session_id, Conversation(session_id), episodes_pin=as_of, stopped=stopped)
    with _lock:
        _live[session_id] = session
    return session


def find(session_id: str) -> Session | None:
    first = _first_id(session_id)
    is_linked = first != encodable(session_id) or first in _parent_ids
    if is_linked or first in _live or first in _pins:
        return named(session_id)
    return None


def named(session_id: str) -> Session:
    first = _first_id(session_id)
    with _lock:
        session = _live.get(first)
        if session is None:
            parent, conversation = None, Conversation(first)
            if first in _parent_ids:
                parent = named(_parent_ids[first])
                conversation = parent.conversation
            session = Session(first, encodable(session_id), conversation, parent, _pins.get(first) or Pin())
            _live[first] = session
            _let_idle_sessions_go()
        if not session.episodes_pin:
            _recent.pop(first, None)
            _recent[first] = session
        return session


def read_ids(given: Mapping[str, object]) -> Ids:
    session, task, turn = (encodable(str(given.get(f"{of}_id") or "")) for of in ("session", "task", "turn"))
    if task == "default":  # Hermes's word for no task
        task = ""
    began_as, is_readable, _ = turn.rpartition(f":{task}:")
    return Ids(session, task, turn, began_as if is_readable else None)


def resolve(given: Mapping[str, object]) -> Session:
    name, task, _, began_as = read_ids(given)
    with _lock:
        session = find(name)
        if session is None:
            # An unknown id may be a known session after compression. The task is the weaker link.
            if name and began_as is not None:
                session = find(began_as) or find(task)
            else:
                session = _tasks.get(task) or find(task)
            session = session or named(name or task or f"{DIRECT_PREFIX}{_process}-{os.getpid()}")
            if name and name != session.first_id:
                continue_as(name, session.id)
        holder = _tasks.get(task)
        # If two conversations share a task id, calls that carry nothing else get the earlier pin.
        if task and (holder is None or _last_day(session) <= _last_day(holder)):
            _tasks[task] = session
        return session


def continue_as(session_id: str, earlier_id: str) -> None:
    with _lock:
        session = named(earlier_id)
        session.id, _first_ids[session_id] = session_id, session.first_id


def branch(session_id: str, earlier_id: str) -> None:
    """Start a session that is audited with an earlier one, but has a cutoff and turns of its own."""
    with _lock:
        named(session_id).conversation = named(earlier_id).conversation


def adopt(parent_id: str, child_id: str) -> None:
    with _lock:
        parent, child = named(parent_id), named(child_id)
        if child is not parent:
            child.parent, child.conversation = parent, parent.conversation
            _parent_ids[child.first_id] = parent.first_id


def _last_day(session: Session) -> date:
    cutoff = session.cutoff()
    return cutoff.day if cutoff else date.max


def _first_id(session_id: str) -> str:
    session_id = encodable(session_id)
    return _first_ids.get(session_id, session_id)


def _let_idle_sessions_go() -> None:
    if len(_recent) > IDLE_SESSIONS_KEPT:
        idle = [first for first, session in _recent.items() if session.is_idle]
        for first in idle[:-IDLE_SESSIONS_KEPT]:
            del _recent[first]


@process.forgets
def _forget(forked: bool) -> None:
    global _lock
    _lock = threading.RLock()  # in a child, any of these may have been left locked by another thread
    for sessions in (_recent, _live, _tasks):
        sessions.clear()
    if forked:  # a harness may pin, and then fork
        return
    for lasting in (_pins, _first_ids, _parent_ids):
        lasting.clear()
