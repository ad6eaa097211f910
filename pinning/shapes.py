"""Where things are in a request to the model, in each API that Hermes speaks.

API        System prompt                  Messages  A call                 Its result
chat       a system or developer message  messages  tool_calls[].function  a tool message
Anthropic  system                         messages  a tool_use block       a tool_result block
Responses  instructions                   input     a function_call item   a function_call_output item
Bedrock    system                         messages  a toolUse block        a toolResult block
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

ModelRequest = dict[str, Any]

_TEXT_FIELDS = ("system", "instructions", "messages", "input", "tools", "toolConfig")
_TOOL_OPTIONS = ("tool_choice", "parallel_tool_calls")
OAUTH_PREFIX = "mcp__"  # of every tool that is sent with an Anthropic subscription


@dataclass
class MessageText:
    """One text of a request, which can be edited in place."""

    role: str  # system, user, assistant or tool
    holder: dict[str, Any]
    field: str
    call_id: str = ""

    @property
    def value(self) -> str:
        return str(self.holder[self.field])

    @value.setter
    def value(self, text: str) -> None:
        self.holder[self.field] = text


@dataclass
class ToolCall:
    """One call, in a request's history (dicts) or in a reply (objects)."""

    id: str
    holder: Any
    field: str

    @property
    def name(self) -> str:
        return str(field_of(self.holder, "name") or "").removeprefix(OAUTH_PREFIX)

    @property
    def arguments(self) -> dict[str, Any] | None:
        """Return the call's arguments, or None if they are not a JSON object."""
        given = parsed(field_of(self.holder, self.field) or {})
        if isinstance(given, dict):
            return given
        return None

    def rewrite(self, name: str, arguments: dict[str, Any] | None = None) -> None:
        self._put("name", name)
        if arguments is None:
            return
        as_text = json.dumps(arguments, ensure_ascii=False, separators=(",", ":"), sort_keys=True)
        if self.field == "arguments":
            self._put(self.field, as_text)
        else:
            self._put(self.field, json.loads(as_text))

    def _put(self, field: str, value: object) -> None:
        if isinstance(self.holder, dict):
            self.holder[field] = value
        else:
            setattr(self.holder, field, value)


def parsed(value: object) -> object:
    """Parse a value that may have been sent as JSON text. Return None if that text is broken."""
    try:
        if isinstance(value, str):
            return json.loads(value.strip() or "{}")
        return value
    except (ValueError, RecursionError):
        return None


def text_fields(request: ModelRequest) -> ModelRequest:
    """Return the fields that the model reads, as against options such as the temperature."""
    return {field: request[field] for field in _TEXT_FIELDS if field in request}


def with_texts(request: ModelRequest, fields: ModelRequest) -> ModelRequest:
    """Return the request's options with these text fields, in the request's order."""
    stale = set(_TEXT_FIELDS) - fields.keys()
    if not tools(fields):
        stale.update(_TOOL_OPTIONS)
    return {field: value for field, value in (request | fields).items() if field not in stale}


def messages_field(request: ModelRequest) -> str:
    if "input" in request:
        return "input"
    return "messages"


def messages(request: ModelRequest) -> list[dict[str, Any]]:
    found: list[dict[str, Any]] = request[messages_field(request)]
    return found


def user_message(request: ModelRequest, text: str) -> dict[str, Any]:
    if "modelId" in request:  # Bedrock
        return {"role": "user", "content": [{"text": text}]}
    return {"role": "user", "content": text}


def texts(request: ModelRequest, *roles: str) -> list[MessageText]:
    """Return a request's texts in the order that the model reads. Images and signed reasoning are none."""
    found = [text for field in ("system", "instructions") for text in _texts("system", request, field)]
    found += [text for message in messages(request) for text in message_texts(message)]
    return [text for text in found if not roles or text.role in roles]


def message_texts(message: dict[str, Any]) -> Iterator[MessageText]:
    if message.get("type") == "function_call_output":
        return _texts("tool", message, "output", message.get("call_id", ""))
    role = message.get("role", "assistant").replace("developer", "system")
    return _texts(role, message, "content", message.get("tool_call_id", ""))


def plain_text(content: object) -> str:
    """Join the texts of a message's content, which is a list of parts if it has an image."""
    return "\n\n".join(text.value for text in message_texts({"content": content}))


def drop_empty_texts(message: dict[str, Any]) -> bool:
    """Drop empty texts, which providers refuse. Tell whether the message has anything left."""
    if isinstance(message["content"], list):
        message["content"] = [block for block in message["content"] if block.get("text") != ""]
    return bool(message["content"])


def calls(message: Any) -> Iterator[ToolCall]:
    if field_of(message, "type") == "function_call":
        yield ToolCall(field_of(message, "call_id"), message, "arguments")
    for call in list_in(message, "tool_calls"):
        yield ToolCall(field_of(call, "id"), field_of(call, "function"), "arguments")
    for block in (*list_in(message, "content"), *list_in(message, "bedrock_content_blocks")):
        if field_of(block, "type") == "tool_use":
            yield ToolCall(field_of(block, "id"), block, "input")
        elif use := field_of(block, "toolUse"):
            yield ToolCall(field_of(use, "toolUseId"), use, "input")


def set_temperature(request: ModelRequest, temperature: float) -> None:
    if "modelId" in request:
        options = request.setdefault("inferenceConfig", {})
    else:
        options = request
    options["temperature"] = temperature


def tools(request: ModelRequest) -> list[dict[str, Any]]:
    return list((request.get("toolConfig") or request).get("tools") or ())


def set_tools(request: ModelRequest, offered: list[dict[str, Any]]) -> None:
    if any(map(tool_name, offered)):
        (request.get("toolConfig") or request)["tools"] = offered
    else:  # providers refuse an empty list
        for field in ("tools", "toolConfig", *_TOOL_OPTIONS):
            request.pop(field, None)


def definition(tool: dict[str, Any]) -> dict[str, Any]:
    """Return the part of a tool that has its name and description."""
    found: dict[str, Any] = tool.get("function") or tool.get("toolSpec") or tool
    return found


def tool_name(tool: dict[str, Any]) -> str | None:
    """Return a tool's name as it is sent, or None for a tool that the provider runs itself."""
    if tool.get("type", "function") not in ("function", "custom"):
        return None
    name: str | None = definition(tool).get("name")
    return name


def tool_like(example: dict[str, Any], schema: dict[str, Any]) -> dict[str, Any]:
    """Make a tool with this name, description and parameters, written as the example is."""
    prefix = ""
    if str(tool_name(example)).startswith(OAUTH_PREFIX):
        prefix = OAUTH_PREFIX
    named = {"name": prefix + schema["name"], "description": schema["description"]}
    if "toolSpec" in example:
        return {"toolSpec": named | {"inputSchema": {"json": schema["parameters"]}}}
    if "input_schema" in example:
        return named | {"input_schema": schema["parameters"]}
    named["parameters"] = schema["parameters"]
    if "function" in example:
        return {"type": "function", "function": named}
    return example | named


def _texts(role: str, holder: dict[str, Any], field: str, call_id: str = "") -> Iterator[MessageText]:
    if isinstance(holder.get(field), str):
        yield MessageText(role, holder, field, call_id)
    for block in list_in(holder, field):
        if not isinstance(block, dict):
            raise TypeError("a message holds something other than blocks")
        if block.get("type") == "tool_result":
            yield from _texts("tool", block, "content", block.get("tool_use_id", ""))
        elif result := block.get("toolResult"):
            yield from _texts("tool", result, "content", result.get("toolUseId", ""))
        else:
            yield from _texts(role, block, "text", call_id)


def field_of(holder: Any, field: str) -> Any:
    if isinstance(holder, dict):
        return holder.get(field)
    return getattr(holder, field, None)


def list_in(holder: Any, field: str) -> list[Any]:
    value = field_of(holder, field)
    if isinstance(value, list):
        return value
    return []
