"""Hermes's callbacks. Hermes skips one that raises and goes ahead, so the two gates catch their faults."""

import logging
from collections.abc import Callable
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any

from .. import host
from ..errors import ToolError
from ..settings import Profile
from . import seal, sessions
from .recorder import Recorder
from .sessions import Session, Turn
from .store import flush_all

log = logging.getLogger(__name__)

_OUR_TOOLS = ("backsearch", "backfetch")
_BRIDGE = "tool_call"
_ALWAYS_ALLOWED = (*_OUR_TOOLS, "todo", "clarify", "tool_search", "tool_describe", _BRIDGE)
_BYPASSED = "the seal is broken: a request to the model bypassed it"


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
    except ToolError as error:
        why = f"it could not be recorded ({error.cause})"
    except Exception as error:
        _report_fault(error, ids)
        why = "the backsearch plugin could not check it"
    return {"action": "block", "message": f"{tool_name} is blocked: {why}. Use backsearch and backfetch."}


def llm_request(request: seal.Request, **ids: Any) -> dict[str, seal.Request] | None:
    try:
        # Hermes can exit without running our last hook or atexit, but not before it has asked the model.
        flush_all(patience=0.2)
        recorder = Recorder(_session(ids))
        _note_pin(recorder)
        if not recorder.pin:
            return None
        todays = host.todays()
        sealed = seal.sealed(request, recorder.pin, todays, _may_use(recorder.profile))
        faults = [
            f"the seal is broken: {leak} is still in the system prompt"
            for leak in seal.leaks(sealed, recorder.pin, todays, host.memory_entries())
        ]
        if not host.is_background_review():
            if recorder.session.turn:
                recorder.session.turn.user_texts = seal.user_texts(request)
            if not recorder.session.parent and _lacks_our_tools(request):
                faults.append("the model was offered other tools, but not backsearch")
        for fault in faults:
            with suppress(ToolError):
                recorder.spoil(fault)
    except Exception as error:
        _report_fault(error, ids)
        sealed = seal.emptied(
            request, "Say only that the backsearch plugin could not seal this conversation."
        )
    # Hermes hands every plugin this same object and keeps the last answer, so later ones must see it sealed.
    request.clear()
    request.update(sealed)
    return {"request": request}


def pre_llm_call(is_first_turn: bool = True, conversation_history: Any = (), **ids: Any) -> None:
    """A turn starts."""
    has_history = not is_first_turn or len(conversation_history or ()) > 1
    session_id = ids.get("session_id")
    # /compress and /branch change the id between turns, where only Hermes's own records show the link.
    if has_history and session_id and not sessions.find(session_id):  # noqa: SIM102
        if earlier := host.parent_session(session_id):
            sessions.continue_as(session_id, earlier)
    session = _session(ids)
    if host.is_background_review():
        return  # sealed like any turn, but it cannot change the answer and Hermes may exit before it ends
    recorder = Recorder(session)
    unfinished, session.turn = session.turn, Turn() if recorder.pin else None
    with suppress(ToolError):  # already noted as a lost write
        if not session.conversation.recalled:
            _recall(recorder, has_history)
        _note_pin(recorder)
        if session.turn:
            recorder.add_row("turn_start", turn=session.turn.id)
            if unfinished and unfinished.user_texts is None:
                recorder.spoil(_BYPASSED)
            _check_configured(recorder)


def post_llm_call(conversation_history: Any = (), user_message: Any = None, **ids: Any) -> None:
    """A turn has its answer: was the request that produced it one that we sealed?"""
    session = _session(ids)
    if not session.turn or host.is_background_review():
        return
    seen = session.turn.user_texts
    # At its iteration limit Hermes adds a user message of its own, and sends that past the middleware.
    prompts = [
        message.get("content") for message in conversation_history or () if message.get("role") == "user"
    ]
    last = (
        prompts[-1].strip()
        if prompts and isinstance(prompts[-1], str) and prompts[-1] != user_message
        else ""
    )
    if seen is None or (last and not any(last in text for text in seen)):
        with suppress(ToolError):
            Recorder(session).spoil(_BYPASSED)


def on_session_end(**ids: Any) -> None:
    """A turn ends; Hermes calls this after each one."""
    session = _session(ids)
    if session.turn and not host.is_background_review():
        turn, session.turn = session.turn, None
        recorder = Recorder(session)
        with suppress(ToolError):
            if session.conversation.lost_a_write:
                # In place of the end row, since the lost write may have been this turn's start.
                recorder.add_row("spoiled", reason="the store failed, so the record is incomplete")
            else:
                recorder.add_row("turn_end", turn=turn.id)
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


def _recall(recorder: Recorder, has_history: bool) -> None:
    """Take up a conversation where an earlier process left it."""
    conversation = recorder.session.conversation
    conversation.recalled = True
    rows = recorder.earlier_rows()
    if rows:
        conversation.id = rows[0]["conversation"]
    conversation.ever_pinned |= any(row["pin"] for row in rows)
    if not has_history:
        conversation.budget.recall(lambda: 0)  # a rerun under an id that was used before
    elif not any(row["kind"] == "turn_start" for row in rows):
        conversation.ever_unpinned = True


def _note_pin(recorder: Recorder) -> None:
    """Turns without a pin leave no rows, so a conversation that has both kinds must be marked."""
    conversation = recorder.session.conversation
    if recorder.pin:
        conversation.ever_pinned = True
    else:
        conversation.ever_unpinned = True
    if conversation.ever_pinned and conversation.ever_unpinned:
        with suppress(ToolError):
            recorder.spoil("part of the conversation ran without a pin")


def _check_configured(recorder: Recorder) -> None:
    """Without a key the tools are not offered, so no failed call would show that evidence was missing."""
    try:
        recorder.profile.usable_key()
    except ToolError as error:
        recorder.spoil(f"the tools could not be used: {error.cause}")


def _report_fault(error: Exception, ids: dict[str, Any]) -> None:
    log.warning("The seal hit a fault, and blocked what it could not check", exc_info=error)
    with suppress(Exception):
        session = _session(ids)
        # Stands if the reason cannot be written either.
        lost, session.conversation.lost_a_write = session.conversation.lost_a_write, True
        Recorder(session).spoil(f"the seal hit a fault ({type(error).__name__})")
        session.conversation.lost_a_write = lost
