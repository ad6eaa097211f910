"""What both drivers do so that any server of the chat API takes a request."""

import json
import re
from typing import Any

from ...pinning import shapes
from .interface import NO_LIMIT, ProviderError
from .messages import Call, Message, read_message

LIMIT_NAMES = ("max_tokens", "max_completion_tokens")

_USE_THE_NEW_NAME = re.compile(r"use\W+max_completion_tokens", re.IGNORECASE)
_NOT_IN_A_NAME = re.compile(r"[^a-zA-Z0-9_-]")
_MAX_NAME_CHARS = 64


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


def give_calls_ids(reply: Message, place: int) -> None:
    """Give an id of its own to each call that lacks one, so that their results can be told apart."""
    taken = set()
    for number, call in enumerate(shapes.list_in(reply, "tool_calls")):
        if not isinstance(call, dict):
            continue
        given = call.get("id")
        if not (isinstance(given, str) and given.strip()) or given in taken:
            call["id"] = f"c{place:04}{number:04}"  # Mistral takes only nine letters and digits
        taken.add(call["id"])


def with_valid_calls(message: Message) -> Message:
    """Return the message with calls that a strict server takes. Their results say what was wrong."""
    given = shapes.list_in(message, "tool_calls")
    if not given:
        return message
    calls = read_message({"tool_calls": given}).calls
    return message | {"tool_calls": [_valid(*pair) for pair in zip(given, calls, strict=True)]}


def _valid(given: Any, call: Call) -> dict[str, Any]:
    name = _NOT_IN_A_NAME.sub("_", call.name)[:_MAX_NAME_CHARS] or "unnamed"
    valid = {"id": call.id, "type": "function", "function": {"name": name, "arguments": _as_json(call)}}
    if isinstance(given, dict):
        return given | valid
    return valid


def _as_json(call: Call) -> str:
    """Return a call's arguments as strict JSON. Python also reads NaN, and half a surrogate pair."""
    try:
        strict = json.dumps(call.parsed_arguments(), ensure_ascii=False, allow_nan=False)
        if json.loads(strict) == json.loads(call.arguments):
            return call.arguments
    except ValueError:
        return "{}"
    return strict
