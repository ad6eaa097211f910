"""Hermes's callbacks. Hermes skips one that raises and goes ahead, so the two gates catch their faults."""

import logging
from collections.abc import Callable
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any

from ..base.errors import ToolError
from ..host import hermes
from ..host.settings import Profile
from ..ledger import sessions
from ..ledger.recorder import Recorder
from ..ledger.sessions import Session
from ..ledger.store import flush_all
from . import request as seal
from . import turns

log = logging.getLogger(__name__)

_OUR_TOOLS = ("backsearch", "backfetch")
_BRIDGE = "tool_call"
_ALWAYS_ALLOWED = (*_OUR_TOOLS, "todo", "clarify", "tool_search", "tool_describe", _BRIDGE)


def pre_tool_call(tool_name: str = "", args: Any = None, **ids: Any) -> dict[str, str] | None:
    try:
        session = _session(ids)
        if tool_name == _BRIDGE and isinstance(args, dict):
            tool_name = str(args.get("name") or _BRIDGE).strip()
        if tool_name in _OUR_TOOLS or not (recorder := Recorder(session)).pin:
            return None
        allowed = _may_use(recorder.profile)(tool_name)
        recorder.add_row("tool", tool=tool_name[:200], allowed=allowed)
        if allowed:
            return None
        why = "this conversation is sealed at its cutoff date"
    except ToolError:
        why = "the backsearch store failed, so it could not be recorded"
    except Exception as error:
        _report_fault(error, ids)
        why = "the backsearch plugin could not check it"
    return {"action": "block", "message": f"{tool_name} is blocked: {why}. Use backsearch and backfetch."}


def llm_request(request: seal.Request, **ids: Any) -> dict[str, seal.Request] | None:
    try:
        # Hermes can exit without running our last hook or atexit, but not before it has asked the model.
        flush_all(patience=0.2)
        recorder = Recorder(_session(ids))
        turns.note_pin(recorder)
        if not recorder.pin:
            return None
        todays = hermes.todays()
        sealed = seal.sealed(request, recorder.pin, todays, _may_use(recorder.profile))
        for leak in seal.leaks(sealed, recorder.pin, todays, hermes.memory_entries()):
            recorder.spoil(f"the seal is broken: {leak} is still in the system prompt")
        if not hermes.is_background_review():
            if recorder.session.turn:
                recorder.session.turn.user_texts = seal.user_texts(request)
            if not recorder.session.parent and _lacks_our_tools(request):
                recorder.spoil("the model was offered other tools, but not backsearch")
    except Exception as error:
        _report_fault(error, ids)
        sealed = seal.emptied(request, "Say only that the backsearch plugin could not seal this request.")
    # Hermes hands every plugin this same object and keeps the last answer, so later ones must see it sealed.
    request.clear()
    request.update(sealed)
    return {"request": request}


def pre_llm_call(is_first_turn: bool = True, conversation_history: Any = (), **ids: Any) -> None:
    """A turn starts."""
    has_history = not is_first_turn or len(conversation_history or ()) > 1
    session_id = ids.get("session_id")
    is_new_id = session_id and has_history and not sessions.find(session_id)
    # /compress and /branch change the id between turns, where only Hermes's own records show the link.
    if is_new_id and (earlier := hermes.parent_session(str(session_id))):
        sessions.continue_as(str(session_id), earlier)
    session = _session(ids)
    # A review is sealed too, but is no turn: it cannot change the answer, and Hermes may exit mid-way.
    if not hermes.is_background_review():
        turns.start(session, has_history=has_history)


def post_llm_call(conversation_history: Any = (), user_message: Any = None, **ids: Any) -> None:
    """A turn has its answer."""
    if not hermes.is_background_review():
        latest_first = reversed(conversation_history or ())
        last = next((each.get("content") for each in latest_first if each.get("role") == "user"), None)
        added = last.strip() if isinstance(last, str) and last != user_message else ""
        turns.check_answer(_session(ids), added)


def on_session_end(**ids: Any) -> None:
    """A turn ends; Hermes calls this after each one."""
    if not hermes.is_background_review():
        turns.end(_session(ids))
    flush_all()


def subagent_start(parent_session_id: Any = None, child_session_id: Any = None, **ids: Any) -> None:
    if child_session_id:
        sessions.adopt(sessions.resolve(parent_session_id).id, str(child_session_id))


def _session(ids: dict[str, Any]) -> Session:
    return sessions.resolve(ids.get("session_id"), ids.get("task_id"), ids.get("turn_id"))


def _may_use(profile: Profile) -> Callable[[str], bool]:
    extra = profile.settings.allow_tools
    return lambda name: name in _ALWAYS_ALLOWED or any(fnmatchcase(name, pattern) for pattern in extra)


def _lacks_our_tools(request: seal.Request) -> bool:
    """A request with no tools at all is a deliberate closed-book run."""
    names = {(name or "").removeprefix("mcp__") for name in seal.tool_names(request)}
    return bool(names) and names.isdisjoint((*_OUR_TOOLS, _BRIDGE))


def _report_fault(error: Exception, ids: dict[str, Any]) -> None:
    log.warning("The seal hit a fault, and blocked what it could not check", exc_info=error)
    with suppress(Exception):
        session = _session(ids)
        try:
            Recorder(session).spoil(f"the seal hit a fault ({type(error).__name__})")
        except Exception:
            session.conversation.lost_a_write = True
