"""Reads a model's reply, in each API that Hermes speaks."""

import re
from functools import reduce
from typing import Any

from . import shapes
from .shapes import field_of, list_in

_CALL_TAGS = "tool_calls?|function_calls?"
_TAG = re.compile(rf"<(/?)(think|thinking|reasoning|thought|reasoning_scratchpad|{_CALL_TAGS})>", re.I)
_CALL_AS_TEXT = re.compile(rf"<(?:{_CALL_TAGS})>", re.IGNORECASE)
# What some model families write for the same tags: Gemma, DeepSeek, Kimi, Mistral and gpt-oss.
_OTHER_TAGS = {
    "<think>": re.compile(r"<\|channel>thought|◁think▷|\[THINK\]|<\|channel\|>analysis"),
    "</think>": re.compile(r"<channel\|>|◁/think▷|\[/THINK\]|<\|channel\|>final<\|message\|>"),
    "<tool_call>": re.compile(
        r"<[｜|]{1,2}(?:DSML[｜|]{1,2})?(?:tool.call|function_call|invoke)[^<>\n]{0,80}>|\[TOOL_CALLS\]"
    ),
    "</tool_call>": re.compile(r"</[｜|]{1,2}DSML[｜|]{1,2}(?:tool|function)_calls>|<tool_call\|>"),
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
    kept, position, open_tag, text = "", 0, None, _with_plain_tags(text)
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
    marked = _CALL_AS_TEXT.sub("\0", _with_plain_tags(text).replace("\0", ""))
    return "\0" in spoken(re.split("</(?:tool|function)_call", marked)[0])


def reasoning_in(message: dict[str, Any]) -> str:
    """Of a message of the chat API, whether its server has parsed the thinking out or not."""
    given = message.get("reasoning_content") or message.get("reasoning")
    text = _with_plain_tags(text_of(message)) if message["role"] == "assistant" else ""
    thought, is_closed, _ = text.rpartition("</think>")
    return given if isinstance(given, str) else thought.replace("<think>", "").strip() if is_closed else ""


def refusal_in(reply: Any) -> str:
    blocks = (block for message in _messages(reply) for block in list_in(message, "content"))
    return "".join(field_of(block, "refusal") or "" for block in blocks)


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


def tokens(usage: Any) -> dict[str, int]:
    def count(*paths: str) -> int:
        values = (reduce(field_of, path.split("."), usage) for path in paths)
        return sum(value for value in values if isinstance(value, int))

    read = count("prompt_tokens") or count(
        "input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"
    )
    written = count("completion_tokens") or count("output_tokens")
    thought = count("completion_tokens_details.reasoning_tokens", "output_tokens_details.reasoning_tokens")
    cached = count("prompt_tokens_details.cached_tokens", "input_tokens_details.cached_tokens")
    return {
        "input_tokens": read,
        "cached_input_tokens": cached or count("cache_read_input_tokens", "prompt_cache_hit_tokens"),
        # Some providers leave reasoning out of what was written, which the total or its size then shows.
        "output_tokens": max(written + thought * (thought > written), count("total_tokens") - read),
    }


def _with_plain_tags(text: str) -> str:
    for tag, others in _OTHER_TAGS.items():
        text = others.sub(tag, text)
    return text


def _messages(reply: Any) -> list[Any]:
    choices = (field_of(choice, "message") for choice in list_in(reply, "choices"))
    return [reply, *list_in(reply, "output"), *choices]
