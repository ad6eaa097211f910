"""Puts a streamed reply of the chat API together.

Hermes's own assembly would repair the model's arguments, make up a finish reason, and lose a refusal.
"""

from collections.abc import Iterable
from typing import Any

from .interface import Completion, Message, ProviderError

_JOINED = ("content", "reasoning", "reasoning_content", "refusal", "arguments", "text", "summary")
_LISTS = ("tool_calls", "reasoning_details")


def assembled(chunks: Iterable[Any]) -> Completion:
    """A whole reply counts as one chunk."""
    message: Message = {"role": "assistant", "content": None}
    finish_reason = usage = None
    for chunk in map(plain, chunks):
        if chunk.get("error"):
            raise ProviderError(chunk)
        usage = chunk.get("usage") or usage
        for choice in (chunk.get("choices") or ())[:1]:
            _add(message, choice.get("delta") or choice.get("message") or {})
            finish_reason = choice.get("finish_reason") or finish_reason
    for call in message.get("tool_calls", ()):
        call.pop("index", None)
        call.setdefault("type", "function")
    return Completion(message, finish_reason, usage)


def plain(value: Any) -> Any:
    """An SDK's object as JSON values."""
    if hasattr(value, "model_dump"):
        return value.model_dump(exclude_unset=True, warnings=False)
    if isinstance(value, list):
        return [*map(plain, value)]
    fields = value if isinstance(value, dict) else getattr(value, "__dict__", None)
    return value if fields is None else {name: plain(inner) for name, inner in fields.items()}


def _add(whole: dict[str, Any], delta: dict[str, Any]) -> None:
    for name, value in delta.items():
        if name == "content" and isinstance(value, list):
            value = "".join(part.get("text", "") for part in value)
        if name in _JOINED and isinstance(value, str):
            whole[name] = (whole.get(name) or "") + value
        elif name in _LISTS and value:
            items = whole.setdefault(name, [])
            for part in value:
                if not (same := [item for item in items if _continues(item, part)]):
                    items.append({})
                _add((same or items)[-1], part)
        elif isinstance(value, dict):
            _add(whole.setdefault(name, {}), value)
        elif value not in (None, "", []):
            whole[name] = value


def _continues(item: dict[str, Any], part: dict[str, Any]) -> bool:
    """Some servers give every call the index 0, so the ids count too."""
    return all(part.get(name) in (None, "", item.get(name)) for name in ("index", "id", "type"))
