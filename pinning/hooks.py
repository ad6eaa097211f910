"""Hermes's callbacks. Hermes skips one that raises and goes ahead, so the two gates catch their faults."""

from collections.abc import Callable
from copy import deepcopy
from functools import cache
from typing import Any

from ..archive.base import process
from ..archive.ledger import sessions
from ..archive.ledger.recorder import Recorder
from . import bridge, context, gate, innermost, lineage, shapes, turns
from .request import cut_our_lines, emptied, pinned
from .shapes import ModelRequest
from .turns import Turn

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

    def pin_request(**given: Any) -> dict[str, ModelRequest] | None:
        if answer := llm_request(**given):
            with _adding:  # `cache` alone would let two threads in
                add_innermost()
        return answer

    ctx.register_hook("transform_tool_result", innermost.transform_tool_result)
    ctx.register_middleware("llm_request", pin_request)
    ctx.register_middleware("llm_execution", llm_execution)
    ctx.register_middleware("tool_execution", gate.tool_execution)


def llm_request(
    request: ModelRequest, original_request: ModelRequest | None = None, **ids: Any
) -> dict[str, ModelRequest] | None:
    turn = None
    try:
        lineage.take_up(ids, request)
        recorder = Recorder(ids)
        turns.note_pin(recorder)
        if not recorder.pin:
            if cut_our_lines(request):
                return {"request": request}
            return None
        turn = turns.current(ids)
        turns.note_request(recorder, turn, ids)
        result = pinned(request, original_request or request, recorder, recorder.pin, ids)
    except Exception as error:
        turns.report_fault(error, ids)
        result = emptied(request, "Say only that the backsearch plugin could not pin this request.")
    if turn:
        turn.sent = shapes.text_fields(result)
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
    # A review is pinned too, but is no turn: it cannot change the answer, and Hermes may exit mid-way.
    if context.is_side_task():
        return
    history = list(conversation_history or ())
    has_history = not is_first_turn or len(history) > 1
    if not _is_a_subagent(ids):  # a subagent's goal was written by a model, and is never a mark
        try:
            lineage.begin_turn(ids, user_message, history[:-1], has_history=has_history)
        except Exception as error:  # Hermes would go on with the turn, past a mark that was never read
            sessions.resolve(ids).pin.is_lost = True
            turns.report_fault(error, ids)
    turns.start(Recorder(ids), sessions.read_ids(ids).turn, user_message, history, has_history=has_history)


def _is_a_subagent(ids: dict[str, Any]) -> bool:
    session = sessions.find(sessions.read_ids(ids).session)
    if session and session.parent:
        return True
    if ids.get("platform") != "subagent":
        return False
    if ids.get("parent_session_id"):  # Hermes 0.22.2 may have skipped subagent_start
        subagent_start(ids["parent_session_id"], ids.get("session_id"))
    return True


def post_llm_call(
    user_message: Any = None, conversation_history: Any = (), assistant_response: Any = "", **ids: Any
) -> None:
    if turn := turns.current(ids):
        latest_first = reversed(conversation_history or ())
        last = next((each.get("content") for each in latest_first if each.get("role") == "user"), None)
        added = ""
        if isinstance(last, str) and last != user_message:
            added = last.strip()
        turns.note_answer(Recorder(ids), turn, str(assistant_response or ""), added)


def on_session_end(completed: bool = False, interrupted: bool = False, **ids: Any) -> None:
    """End a turn. Hermes calls this after each one, and sometimes as it exits."""
    recorder, turn = Recorder(ids), turns.current(ids)
    if not turn and completed and recorder.pin and not context.is_side_task():
        turn = Turn()  # Hermes skipped the hook that starts it, and the audit must see that
    if turn:
        lineage.save(recorder)  # compression may have given the session a new id
        turns.end(recorder, turn, ran_its_course=completed and not interrupted and not ids.get("failed"))


def subagent_start(parent_session_id: Any = None, child_session_id: Any = None, **ids: Any) -> None:
    if child_session_id:
        parent = sessions.resolve({"session_id": parent_session_id})
        sessions.adopt(parent.id, str(child_session_id))
