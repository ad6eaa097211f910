"""Hermes's callbacks. Hermes skips one that raises and goes ahead, so the two gates catch their faults."""

from collections.abc import Callable
from typing import Any

from ..host import hermes
from ..ledger import sessions
from ..ledger.recorder import Recorder
from ..ledger.store import flush_all
from . import bridge, gate, shapes, turns
from . import request as seal
from .shapes import Request


def register(ctx: Any) -> None:
    for hook in (pre_llm_call, post_llm_call, on_session_end, subagent_start):
        ctx.register_hook(hook.__name__, hook)
    ctx.register_middleware("llm_request", llm_request)
    if hermes.is_isolated():  # next_call cannot cross to another process
        ctx.register_hook("pre_tool_call", gate.pre_tool_call)
    else:
        ctx.register_middleware("llm_execution", llm_execution)
        ctx.register_middleware("tool_execution", gate.tool_execution)


def llm_request(request: Request, **ids: Any) -> dict[str, Request] | None:
    try:
        # Hermes can exit without running our last hook or atexit, but not before it has asked the model.
        flush_all(patience=0.2)
        recorder = Recorder(ids)
        turns.note_pin(recorder)
        if not recorder.pin:
            return None
        todays = hermes.todays()
        sealed = seal.sealed(request, recorder.pin, todays)
        gate.choose_tools(sealed, recorder)
        for leak in seal.leaks(sealed, recorder.pin, todays, hermes.memory_entries()):
            recorder.spoil(f"the seal is broken: {leak} is still in the system prompt")
        if recorder.session.turn and not hermes.is_background_review():
            recorder.session.turn.user_texts = [text.value for text in shapes.texts(request, "user")]
    except Exception as error:
        turns.report_fault(error, ids)
        sealed = seal.emptied(request, "Say only that the backsearch plugin could not seal this request.")
    # Hermes hands every plugin this same object and keeps the last answer, so later ones must see it sealed.
    request.clear()
    request.update(sealed)
    return {"request": request}


def llm_execution(
    request: Request, original_request: Request, next_call: Callable[[Request], Any], **ids: Any
) -> Any:
    reply = next_call(request)
    bridge.forward(reply, original_request)
    return reply


def pre_llm_call(is_first_turn: bool = True, conversation_history: Any = (), **ids: Any) -> None:
    """A turn starts."""
    has_history = not is_first_turn or len(conversation_history or ()) > 1
    session_id = ids.get("session_id")
    is_new_id = session_id and has_history and not sessions.find(session_id)
    # /compress and /branch change the id between turns, where only Hermes's own records show the link.
    if is_new_id and (earlier := hermes.parent_session(str(session_id))):
        sessions.continue_as(str(session_id), earlier)
    recorder = Recorder(ids)
    # A review is sealed too, but is no turn: it cannot change the answer, and Hermes may exit mid-way.
    if not hermes.is_background_review():
        turns.start(recorder, has_history=has_history)


def post_llm_call(conversation_history: Any = (), user_message: Any = None, **ids: Any) -> None:
    """A turn has its answer."""
    if not hermes.is_background_review():
        latest_first = reversed(conversation_history or ())
        last = next((each.get("content") for each in latest_first if each.get("role") == "user"), None)
        added = last.strip() if isinstance(last, str) and last != user_message else ""
        turns.check_answer(Recorder(ids), added)


def on_session_end(**ids: Any) -> None:
    """A turn ends; Hermes calls this after each one."""
    if not hermes.is_background_review():
        turns.end(Recorder(ids))
    flush_all()


def subagent_start(parent_session_id: Any = None, child_session_id: Any = None, **ids: Any) -> None:
    if child_session_id:
        sessions.adopt(Recorder({"session_id": parent_session_id}).session.id, str(child_session_id))
