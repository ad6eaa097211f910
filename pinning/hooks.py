"""Hermes's callbacks. Hermes skips one that raises and goes ahead, so the two gates catch their faults."""

from collections.abc import Callable
from copy import deepcopy
from functools import cache
from typing import Any

from ..archive.base import process
from ..archive.ledger import sessions
from ..archive.ledger.recorder import Recorder
from . import bridge, context, gate, innermost, shapes, turns
from .request import emptied, sealed
from .shapes import ModelRequest
from .state import Turn

_adding = process.lock_that_forks_wait_for()


def register(ctx: Any) -> None:
    for hook in (pre_llm_call, post_llm_call, on_session_end, subagent_start):
        ctx.register_hook(hook.__name__, hook)
    if context.is_isolated():  # next_call cannot cross to another process
        ctx.register_hook("pre_tool_call", gate.pre_tool_call)
        ctx.register_hook("post_tool_call", gate.post_tool_call)
        ctx.register_middleware("llm_request", llm_request)
        return

    @cache
    def add_innermost() -> None:
        ctx.register_middleware("llm_execution", innermost.llm_execution)
        ctx.register_middleware("tool_execution", innermost.tool_execution)

    def seal_request(**given: Any) -> dict[str, ModelRequest] | None:
        if answer := llm_request(**given):
            with _adding:  # `cache` alone would let two threads in
                add_innermost()
        return answer

    ctx.register_hook("transform_tool_result", innermost.transform_tool_result)
    ctx.register_middleware("llm_request", seal_request)
    ctx.register_middleware("llm_execution", llm_execution)
    ctx.register_middleware("tool_execution", gate.tool_execution)


def llm_request(
    request: ModelRequest, original_request: ModelRequest | None = None, **ids: Any
) -> dict[str, ModelRequest] | None:
    turn = None
    try:
        recorder = Recorder(ids)
        turns.note_pin(recorder)
        if not recorder.pin:
            return None
        turn = turns.current(ids)
        turns.note_request(recorder, turn, ids)
        result = sealed(request, original_request or request, recorder, recorder.pin, turn)
    except Exception as error:
        turns.report_fault(error, ids)
        result = emptied(request, "Say only that the backsearch plugin could not seal this request.")
    if turn:
        turn.sealed = shapes.text_fields(result)
    # Hermes 0.19.0 hands every plugin this same object and keeps the last answer.
    request.clear()
    request.update(shapes.with_texts(result, deepcopy(shapes.text_fields(result))))
    return {"request": request}


def llm_execution(
    request: ModelRequest,
    original_request: ModelRequest,
    next_call: Callable[[ModelRequest], Any],
    **ids: Any,
) -> Any:
    reply = next_call(request)
    bridge.forward(reply, original_request)
    return reply


def pre_llm_call(
    user_message: Any = None, conversation_history: Any = (), is_first_turn: bool = True, **ids: Any
) -> None:
    """A turn starts."""
    history, known = list(conversation_history or ()), sessions.read_ids(ids)
    has_history = not is_first_turn or len(history) > 1
    is_new_id = known.session and has_history and not sessions.find(known.session)
    # /compress and /branch change the id between turns, where only Hermes's own records show the link.
    if is_new_id and (earlier := context.parent_session(known.session)):
        sessions.continue_as(known.session, earlier)
    recorder = Recorder(ids)
    # A review is sealed too, but is no turn: it cannot change the answer, and Hermes may exit mid-way.
    if not context.is_side_task():
        turns.start(recorder, known.turn, user_message, history, has_history=has_history)


def post_llm_call(
    user_message: Any = None, conversation_history: Any = (), assistant_response: Any = "", **ids: Any
) -> None:
    """A turn has its answer."""
    if turn := turns.current(ids):
        latest_first = reversed(conversation_history or ())
        last = next((each.get("content") for each in latest_first if each.get("role") == "user"), None)
        added = last.strip() if isinstance(last, str) and last != user_message else ""
        turns.note_answer(Recorder(ids), turn, str(assistant_response or ""), added)


def on_session_end(completed: bool = False, interrupted: bool = False, **ids: Any) -> None:
    """A turn ends; Hermes calls this after each one, and sometimes as it exits."""
    recorder, turn = Recorder(ids), turns.current(ids)
    if not turn and completed and recorder.pin and not context.is_side_task():
        turn = Turn()  # Hermes skipped the hook that starts it, and the audit must see that
    if turn:
        turns.end(recorder, turn, ran_its_course=completed and not interrupted and not ids.get("failed"))


def subagent_start(parent_session_id: Any = None, child_session_id: Any = None, **ids: Any) -> None:
    if child_session_id:
        parent = sessions.resolve({"session_id": parent_session_id})
        sessions.adopt(parent.id, str(child_session_id))
