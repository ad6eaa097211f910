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
# In the Responses API, a message of one of these phases tells what the model is about to do.
_NOT_AN_ANSWER = ("commentary", "analysis")


def calls_of(reply: Any) -> list[shapes.ToolCall]:
    return [call for message in _messages(reply) for call in shapes.calls(message)]


def text_of(reply: Any) -> str:
    return _text_in(_messages(reply))


def answer_text(reply: Any) -> str:
    return _text_in([each for each in _messages(reply) if field_of(each, "phase") not in _NOT_AN_ANSWER])


def is_only_a_step(reply: Any) -> bool:
    """Tell whether a reply of the Responses API holds reasoning or commentary, and nothing else."""
    if calls_of(reply) or answer_text(reply).strip() or refusal_in(reply):
        return False
    return any(
        field_of(item, "type") == "reasoning" or field_of(item, "phase") in _NOT_AN_ANSWER
        for item in list_in(reply, "output")
    )


def spoken(text: str) -> str:
    """Return the text without what the model wrote while thinking, or meant for a tool."""
    text = _with_plain_tags(text)
    kept: list[str] = []
    position = 0
    open_tag = None
    for tag in _TAG.finditer(text):
        is_closing, name = bool(tag[1]), tag[2].lower()
        if open_tag:
            if is_closing and name == open_tag:
                open_tag = None
        elif is_closing:  # a chat template can open the tag itself, so all before this was a thought
            kept.clear()
        else:
            kept.append(text[position : tag.start()])
            open_tag = name
        position = tag.end()
    if not open_tag:
        kept.append(text[position:])
    return "".join(kept).strip()


def has_call_as_text(text: str) -> bool:
    """Tell whether the model tried to call a tool after thinking, and its server did not see that."""
    marked = _CALL_AS_TEXT.sub("\0", _with_plain_tags(text).replace("\0", ""))
    return "\0" in spoken(re.split("</(?:tool|function)_call", marked)[0])


def reasoning_in(message: dict[str, Any]) -> str:
    """Return the reasoning in a message of the chat API, whether or not its server has parsed it out."""
    given = message.get("reasoning_content") or message.get("reasoning")
    if isinstance(given, str):
        return given
    if message["role"] != "assistant":
        return ""
    thought, _, _ = _with_plain_tags(text_of(message)).rpartition("</think>")
    return thought.replace("<think>", "").strip()


def refusal_in(reply: Any) -> str:
    blocks = (block for message in _messages(reply) for block in list_in(message, "content"))
    return "".join(field_of(block, "refusal") or "" for block in blocks)


def finish_reason(reply: Any) -> str | None:
    """Return the provider's own word for why the reply ended."""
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
    """Return the tokens that a request used, under the names that a result has for them."""

    def count(*paths: str) -> int:
        values = (reduce(field_of, path.split("."), usage) for path in paths)
        return sum(value for value in values if isinstance(value, int))

    read = count("prompt_tokens") or count(
        "input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"
    )
    cached = count("prompt_tokens_details.cached_tokens", "input_tokens_details.cached_tokens")
    written = count("completion_tokens") or count("output_tokens")
    thought = count("completion_tokens_details.reasoning_tokens", "output_tokens_details.reasoning_tokens")
    # Some providers count reasoning apart from what was written. Its size or the total then shows that.
    if thought > written:
        written += thought
    return {
        "input_tokens": read,
        "cached_input_tokens": cached or count("cache_read_input_tokens", "prompt_cache_hit_tokens"),
        "output_tokens": max(written, count("total_tokens") - read),
    }


def _text_in(messages: list[Any]) -> str:
    parts = []
    for message in messages:
        if isinstance(content := field_of(message, "content"), str):
            parts.append(content)
        for block in list_in(message, "content"):
            if field_of(block, "type") in ("text", "output_text"):
                parts.append(field_of(block, "text") or "")
    return "\n".join(parts)


def _with_plain_tags(text: str) -> str:
    for tag, others in _OTHER_TAGS.items():
        text = others.sub(tag, text)
    return text


def _messages(reply: Any) -> list[Any]:
    choices = (field_of(choice, "message") for choice in list_in(reply, "choices"))
    return [reply, *list_in(reply, "output"), *choices]
