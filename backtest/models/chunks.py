"""Reads a reply of the chat API, whole or streamed, as the model wrote it.

Hermes's own assembly would repair the model's arguments, make up a finish reason, and lose a refusal.
"""

from collections.abc import Iterable
from typing import Any

from ...pinning import shapes
from .interface import Completion, ProviderError
from .messages import Message, storable

_JOINED = ("content", "reasoning", "reasoning_content", "refusal", "arguments", "text", "summary")


def whole(reply: Any) -> Completion:
    """Read a reply that was not streamed. Raise ProviderError if it holds an error, or no choice."""
    reply = storable(reply)
    _raise_any_error(reply)
    match reply:
        case {"choices": [{"message": dict(message)} as choice, *_]}:
            return Completion(
                {"role": "assistant"} | message, choice.get("finish_reason"), reply.get("usage")
            )
        case {"choices": [{"finish_reason": str(reason)}, *_]}:  # Gemini's filter leaves the message out
            return Completion({"role": "assistant", "content": None}, reason, reply.get("usage"))
    raise ProviderError(reply or "Its reply was empty.")


def assembled(chunks: Iterable[Any]) -> Completion:
    """Put a stream's chunks together. Raise ProviderError if one holds an error."""
    message: Message = {"role": "assistant", "content": None}
    finish_reason = usage = None
    for chunk in map(storable, chunks):
        _raise_any_error(chunk)
        usage = chunk.get("usage") or usage
        for choice in shapes.list_in(chunk, "choices")[:1]:
            _add(message, choice.get("delta") or choice.get("message") or {})
            finish_reason = choice.get("finish_reason") or finish_reason
    for call in message.get("tool_calls", ()):
        call.pop("index", None)
        call.setdefault("type", "function")
    return Completion(message, finish_reason, usage)


def _raise_any_error(reply: Any) -> None:
    """A router that has already sent a 200 puts its error beside the choices, or in one."""
    for holder in (reply, *shapes.list_in(reply, "choices")):
        if shapes.field_of(holder, "error"):
            raise ProviderError(holder)


def _add(so_far: dict[str, Any], delta: dict[str, Any]) -> None:
    for name, value in delta.items():
        if name == "content" and isinstance(value, list):
            value = "".join(part.get("text", "") for part in value)
        if name in _JOINED and isinstance(value, str):
            so_far[name] = (so_far.get(name) or "") + value
        elif name in ("tool_calls", "reasoning_details") and value:
            for part in value:
                _add(_item_for(part, so_far.setdefault(name, [])), part)
        elif isinstance(value, dict):
            _add(so_far.setdefault(name, {}), value)
        elif value not in (None, "", []):
            so_far[name] = value


def _item_for(part: dict[str, Any], items: list[dict[str, Any]]) -> dict[str, Any]:
    """Return the item that this part continues, or else a new one at the end of the list."""
    latest = next((item for item in reversed(items) if _has_same_place(part, item)), None)
    if latest is None or _starts_another_call(part.get("function") or {}, latest.get("function") or {}):
        latest = {}
        items.append(latest)
    return latest


def _has_same_place(part: dict[str, Any], item: dict[str, Any]) -> bool:
    return all(part.get(name) in (None, "", item.get(name)) for name in ("index", "id", "type"))


def _starts_another_call(part: dict[str, Any], call: dict[str, Any]) -> bool:
    """Some servers give every call the same index and no id, and others repeat the name in every part."""
    if not (part.get("name") and call.get("name")):
        return False
    if part["name"] != call["name"]:
        return True
    written = call.get("arguments")
    if isinstance(written, dict):
        return True
    return str(written).rstrip().endswith("}") and shapes.parsed(written) is not None
