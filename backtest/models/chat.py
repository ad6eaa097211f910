"""The chat API, for both drivers: requests that any server takes, and replies as the model wrote them.

Hermes's own assembly of a stream would repair arguments, make up a finish reason, and lose a refusal.
"""

import json
import re
from collections.abc import Iterable
from typing import Any

from ...pinning import shapes
from .interface import NO_LIMIT, Completion, ProviderError
from .messages import Message, RequestedCall, is_strict_json, read_message, storable

LIMIT_NAMES = ("max_tokens", "max_completion_tokens")

_USE_THE_NEW_NAME = re.compile(r"use\W+max_completion_tokens", re.IGNORECASE)
_NOT_IN_A_NAME = re.compile(r"[^a-zA-Z0-9_-]")
_MAX_NAME_CHARS = 64
_EMPTY: Message = {"role": "assistant", "content": None}
_JOINED = ("content", "reasoning", "reasoning_content", "refusal", "arguments", "text", "summary")


def set_limit(body: dict[str, Any], max_tokens: int) -> None:
    """Replace a request's limit on output, under the name that it already has."""
    name = "max_tokens"
    if "max_completion_tokens" in body:
        name = "max_completion_tokens"
    for each in LIMIT_NAMES:
        body.pop(each, None)
    if max_tokens != NO_LIMIT:
        body[name] = max_tokens


def wants_new_limit_name(error: ProviderError) -> bool:
    """Tell whether the server refused `max_tokens`, as OpenAI's and Azure's reasoning models do."""
    if error.parameter == "max_tokens" and "unsupported_parameter" in error.codes:
        return True
    return bool(_USE_THE_NEW_NAME.search(error.words))


def use_new_limit_name(body: dict[str, Any]) -> None:
    if "max_tokens" in body:
        body["max_completion_tokens"] = body.pop("max_tokens")


def make_sendable(reply: Message, place: int) -> None:
    """Give each call an id by which its result can be told apart, and arguments that JSON can carry."""
    taken = set()
    for number, call in enumerate(shapes.list_in(reply, "tool_calls")):
        if not isinstance(call, dict):
            continue
        given = call.get("id")
        if not (isinstance(given, str) and given.strip()) or given in taken:
            call["id"] = f"c{place:04}{number:04}"  # Mistral takes only nine letters and digits
        taken.add(call["id"])
        arguments = shapes.field_of(call.get("function"), "arguments")
        if not is_strict_json(arguments):
            call["function"]["arguments"] = json.dumps(arguments, ensure_ascii=False)


def with_valid_calls(message: Message) -> Message:
    """Return the message with calls that a strict server takes. Their results say what was wrong."""
    given = shapes.list_in(message, "tool_calls")
    if not given:
        return message
    calls = read_message({"tool_calls": given}).calls
    return message | {"tool_calls": [_valid(*pair) for pair in zip(given, calls, strict=True)]}


def _valid(given: Any, call: RequestedCall) -> dict[str, Any]:
    name = _NOT_IN_A_NAME.sub("_", call.name)[:_MAX_NAME_CHARS] or "unnamed"
    valid = {"id": call.id, "type": "function", "function": {"name": name, "arguments": _as_json(call)}}
    if isinstance(given, dict):
        return given | valid
    return valid


def _as_json(call: RequestedCall) -> str:
    """Return a call's arguments as strict JSON. Python also reads half a surrogate pair."""
    try:
        strict = json.dumps(call.parsed_arguments(), ensure_ascii=False)
        if json.loads(strict) == json.loads(call.arguments):
            return call.arguments
    except ValueError:
        return "{}"
    return strict


def whole(reply: Any) -> Completion:
    """Read a reply that was not streamed. Raise ProviderError if it holds an error, or no choice."""
    reply = storable(reply)
    _raise_any_error(reply)
    choice = next(iter(shapes.list_in(reply, "choices")), None)
    if not isinstance(choice, dict):
        raise ProviderError(reply or "Its reply was empty.")
    message = choice.get("message")
    if not (message and isinstance(message, dict)):  # Gemini's filter leaves it out, and so does an outage
        return Completion(dict(_EMPTY), _finish_reason(choice), reply.get("usage"), has_message=False)
    return Completion({"role": "assistant"} | message, _finish_reason(choice), reply.get("usage"))


def assembled(chunks: Iterable[Any]) -> Completion:
    """Put a stream's chunks together. Raise ProviderError if one holds an error."""
    message: Message = {}
    finish_reason = usage = None
    for chunk in map(storable, chunks):
        _raise_any_error(chunk)
        usage = chunk.get("usage") or usage
        for choice in shapes.list_in(chunk, "choices")[:1]:
            _add(message, choice.get("delta") or choice.get("message") or {})
            finish_reason = _finish_reason(choice) or finish_reason
    for call in message.get("tool_calls", ()):
        call.pop("index", None)
        call.setdefault("type", "function")
    return Completion(_EMPTY | message, finish_reason, usage, has_message=bool(message))


def _finish_reason(choice: dict[str, Any]) -> str | None:
    """A router gives its own word, and beside it that of the server which it asked."""
    reason: str | None = choice.get("finish_reason")
    native = choice.get("native_finish_reason")
    if native and (reason == "error" or "error" in str(native).lower()):
        return f"error: {native}"
    return reason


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
        elif isinstance(value, dict) and name != "arguments":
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
