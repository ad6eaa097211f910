"""Messages of the chat API: the check where a reply enters an episode, and the one way to read a message."""

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from ...archive.base.text import encodable
from ...pinning import shapes
from ..answers.lines import MAX_NESTING, is_nested_deeper

Message = dict[str, Any]
"""Kept as the model's server wrote it, since that server and a trainer need it back so."""

# Python copies, and pydantic writes, only so many levels. Arguments that are cut here are refused anyway.
_MAX_MESSAGE_NESTING = 2 * MAX_NESTING


class RequestedCall(NamedTuple):
    id: str
    name: str
    arguments: str
    """The arguments are always text, which the model may not have written as JSON."""

    def parsed_arguments(self) -> dict[str, Any]:
        """Return the arguments as an object, or raise ValueError with a sentence for the model."""
        given = shapes.parsed(self.arguments)
        if not isinstance(given, dict):
            raise ValueError("The arguments must be a JSON object.")
        if is_nested_deeper(given, MAX_NESTING):
            raise ValueError("The arguments are nested too deeply.")
        if not is_strict_json(given):
            raise ValueError("The arguments hold NaN or an infinite number, which JSON does not allow.")
        arguments: dict[str, Any] = storable(given)
        return arguments


class ChatMessage(NamedTuple):
    """What a message says, in one form, however its server spelt it."""

    role: str
    text: str
    calls: list[RequestedCall]
    call_id: str
    """A tool's result names the call that it answers. In any other message this is empty."""


def assistant_message(reply: Any) -> Message:
    """Return a copy of a reply, a dict or an SDK's object, that can be sent and stored. Raise ValueError."""
    try:
        message = storable(reply)
    except TypeError as error:
        raise ValueError(f"reply must hold only JSON values: {error}") from None
    if not _is_an_assistants(message):
        raise ValueError('reply must be an assistant message, such as {"role": "assistant", "content": "…"}')
    return {"role": "assistant", **message}


def read_message(message: Message, earlier_calls: int = 0) -> ChatMessage:
    """Read any message that an episode has ever stored. A call without an id is named by its number."""
    calls = []
    for number, call in enumerate(shapes.calls(message), start=earlier_calls + 1):
        arguments = shapes.field_of(call.holder, call.field) or "{}"
        if not isinstance(arguments, str):
            arguments = json.dumps(arguments, ensure_ascii=False)
        calls.append(RequestedCall(str(call.id or f"call_{number}"), call.name, arguments))
    role = str(message.get("role") or "assistant")
    return ChatMessage(role, _text_in(message), calls, str(message.get("tool_call_id") or ""))


def read_conversation(messages: Iterable[Message]) -> list[ChatMessage]:
    conversation, calls = [], 0
    for message in messages:
        conversation.append(read_message(message, calls))
        calls += len(conversation[-1].calls)
    return conversation


def storable(value: Any, levels: int = _MAX_MESSAGE_NESTING) -> Any:
    """Copy a value as JSON that UTF-8 can encode, to so many levels. Raise TypeError if it is not JSON."""
    if isinstance(value, str):
        return encodable(value)
    if isinstance(value, int | float | None):
        return value
    if not levels:
        return "…"
    if isinstance(value, list | tuple):
        return [storable(inner, levels - 1) for inner in value]
    if hasattr(value, "model_dump"):
        value = value.model_dump(exclude_unset=True, warnings=False)
    elif not isinstance(value, dict):
        if not hasattr(value, "__dict__"):
            raise TypeError(f"a {type(value).__name__} is not one")
        value = vars(value)
    return {encodable(str(name)): storable(inner, levels - 1) for name, inner in value.items()}


def is_strict_json(value: Any) -> bool:
    try:
        json.dumps(value, allow_nan=False)
    except ValueError:
        return False
    return True


def _is_an_assistants(message: Any) -> bool:
    return (
        isinstance(message, dict)
        and not message.keys().isdisjoint({"role", "content", "tool_calls"})
        and message.get("role", "assistant") == "assistant"
        and isinstance(message.get("content"), str | list | None)
        and isinstance(message.get("tool_calls"), list | None)
        and all(isinstance(text, str | None) for text in _text_parts(message))
    )


def _text_in(message: Message) -> str:
    content = message.get("content")
    if isinstance(content, str):
        return content
    return "\n".join(str(text or "") for text in _text_parts(message))


def _text_parts(message: Message) -> list[Any]:
    parts = [part for part in shapes.list_in(message, "content") if isinstance(part, dict)]
    return [part.get("text") for part in parts if part.get("type") in ("text", "output_text")]
