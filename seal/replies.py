"""Reads a model's reply, in each API that Hermes speaks."""

import re
from typing import Any, Literal

from . import shapes
from .shapes import field_of, list_in

Finish = Literal["finished", "cut", "refused"]

_CALL_TAGS = "tool_calls?|function_calls?"
_TAG = re.compile(rf"<(/?)(think|thinking|reasoning|thought|reasoning_scratchpad|{_CALL_TAGS})>", re.I)
_CALL_AS_TEXT = re.compile(rf"<(?:{_CALL_TAGS})>", re.IGNORECASE)
_FINISHES: dict[Finish, str] = {
    "finished": "stop tool_calls function_call end_turn tool_use stop_sequence completed eos eos_token",
    "cut": "length max_tokens max_output_tokens model_length",
    "refused": "content_filter refusal",
}
# Hermes makes up such a reply, as if it were cut at max_tokens, when a stream breaks off.
_BROKEN_STREAM = "partial-stream-stub"


def calls_of(reply: Any) -> list[shapes.ToolCall]:
    return [call for message in _messages(reply) for call in shapes.calls(message)]


def text_of(reply: Any) -> str:
    parts = []
    for message in _messages(reply):
        if isinstance(content := field_of(message, "content"), str):
            parts.append(content)
        for block in list_in(message, "content"):
            if field_of(block, "type") in ("text", "output_text"):
                parts.append(field_of(block, "text") or "")
    return "\n".join(parts)


def spoken(text: str) -> str:
    """Without what the model wrote while thinking, or meant for a tool."""
    kept, position, open_tag = "", 0, None
    for tag in _TAG.finditer(text):
        is_closing, name = tag[1], tag[2].lower()
        if not open_tag:
            # A chat template can open the tag itself, so a lone closing tag ends a thought too.
            kept, open_tag = ("", None) if is_closing else (kept + text[position : tag.start()], name)
        elif is_closing and name == open_tag:
            open_tag = None
        position = tag.end()
    return (kept if open_tag else kept + text[position:]).strip()


def has_call_as_text(text: str) -> bool:
    """Whether the model tried to call a tool after thinking, and its server did not see that."""
    return "\0" in spoken(_CALL_AS_TEXT.sub("\0", text.replace("\0", "")).partition("</tool_call")[0])


def finish_reason(reply: Any) -> str | None:
    """The provider's own word for why the reply ended."""
    if field_of(reply, "id") == _BROKEN_STREAM:
        return None
    words = (
        *(field_of(choice, "finish_reason") for choice in list_in(reply, "choices")),
        field_of(reply, "stop_reason"),
        field_of(field_of(reply, "incomplete_details"), "reason"),
        field_of(reply, "status"),
    )
    return next((str(word) for word in words if word), None)


def finish_of(reason: str | None) -> Finish | None:
    """None for any reason that is not known to be a proper end."""
    return next((name for name, words in _FINISHES.items() if str(reason).lower() in words.split()), None)


def tokens(reply: Any) -> tuple[int, int]:
    """Read, and written."""
    usage = field_of(reply, "usage")

    def count(*names: str) -> int:
        return sum(value for name in names if isinstance(value := field_of(usage, name), int))

    read = count("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    return count("prompt_tokens") or read, count("completion_tokens") or count("output_tokens")


def _messages(reply: Any) -> list[Any]:
    choices = (field_of(choice, "message") for choice in list_in(reply, "choices"))
    return [reply, *list_in(reply, "output"), *choices]
