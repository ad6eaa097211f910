"""Callbacks that stand closest to the model and the tools, to see what each really said.

Middleware nests in the order of registration. These are registered at the first pinned request, when every
other plugin has loaded, so that none can add text behind the pin's back.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from . import replies, shapes, turns
from .shapes import ModelRequest
from .turns import Turn

_watched: ContextVar[tuple[object, list[Any]]] = ContextVar("watched")


def llm_execution(request: ModelRequest, next_call: Callable[[ModelRequest], Any], **ids: Any) -> Any:
    turn = turns.current(ids)
    if not (turn and turn.sent):
        return next_call(request)
    reply = next_call(shapes.with_texts(request, turn.sent))
    text = replies.text_of(reply)
    spoken = replies.spoken(text)  # Hermes keeps a reply without its reasoning
    turn.receipts.add("model", text)
    turn.receipts.add("model", spoken)
    turn.replies.append(spoken)
    turn.awaits_results = bool(replies.calls_of(reply))
    return reply


def tool_execution(args: Any, next_call: Callable[[Any], Any], **ids: Any) -> Any:
    result = next_call(args)
    transform_tool_result(result=result, **ids)
    return result


def transform_tool_result(tool_name: str = "", result: Any = None, **ids: Any) -> None:
    """Note a result, and change nothing. On Hermes 0.22.2, plugins transform it before middleware does."""
    if is_watching(tool_name, ids):
        _watched.get()[1].append(result)


@contextmanager
def watching(tool_name: str, ids: dict[str, Any]) -> Iterator[list[Any]]:
    """Collect each version of one call's result. The first is the tool's own."""
    results: list[Any] = []
    token = _watched.set((_identity(tool_name, ids), results))
    try:
        yield results
    finally:
        _watched.reset(token)


def is_watching(tool_name: str, ids: dict[str, Any]) -> bool:
    return _watched.get((None,))[0] == _identity(tool_name, ids)


def note_result(turn: Turn | None, result: object) -> None:
    if turn:
        parts = result if isinstance(result, dict) else {"content": result}  # a dict holds images too
        for text in shapes.message_texts({"content": parts.get("content")}):
            turn.receipts.add("tool", text.value)
        turn.receipts.add("tool", str(parts.get("text_summary") or ""))


def _identity(tool_name: str, ids: dict[str, Any]) -> object:
    return tool_name, ids.get("tool_call_id") or "", ids.get("task_id") or ""
