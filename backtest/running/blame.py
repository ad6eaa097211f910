"""Whose doing it is when an episode ends without an answer. The model is blamed only for what it did."""

import re
from typing import Any

from ...pinning import replies, shapes
from ..drivers.interface import Completion, Message, ProviderError
from ..endings import End, ending

_FINISHED = "stop tool_calls function_call end_turn tool_use stop_sequence completed eos eos_token"
_MODELS_OWN = {
    **dict.fromkeys(("length", "max_tokens", "max_output_tokens", "model_length"), "out_of_tokens"),
    **dict.fromkeys(("content_filter", "refusal"), "declined"),
    "model_context_window_exceeded": "context_outgrown",
    "repetition": "repeated_itself",
}
_TOO_LONG = re.compile(
    r"context.{0,12}(?:length|window|size|limit)|(?:prompt|input) is too long"
    r"|maximum (?:prompt|model|input) length|input token count",
    re.IGNORECASE,
)
_A_RATE = re.compile(r"per.(?:second|min|hour|day)|rate.limit|\bTPM\b", re.IGNORECASE)
_TRAINERS_LIMIT = re.compile(r"rollout stopped: (?:max_|context)\w*")


def is_models_own(completion: Completion) -> bool:
    """Whether the model ended this reply, as against a fault on the way."""
    if completion.finish_reason is None:  # some servers give none after calls
        calls = [*shapes.calls(completion.message)]
        return bool(calls) and all(call.arguments for call in calls)
    return str(completion.finish_reason).lower() in (*_FINISHED.split(), *_MODELS_OWN)


def broken_off(finish_reason: Any) -> ProviderError:
    how = f"the finish_reason {str(finish_reason)[:60]}" if finish_reason else "no finish_reason"
    return ProviderError(f"its reply ended with {how}")


def of_reply(message: Message, finish_reason: str | None) -> End | None:
    """None if the reply has calls to run, or an answer to read."""
    text, reason = replies.text_of(message), str(finish_reason or "stop").lower()
    if code := "declined" if message.get("refusal") else _MODELS_OWN.get(reason):
        return ending(code)
    if reason not in _FINISHED.split():
        return ending("provider_failed", cause=broken_off(finish_reason))
    if any(shapes.calls(message)):
        return None
    if replies.has_call_as_text(text):
        return ending("call_as_text")
    if not replies.spoken(text):
        return ending("said_nothing")
    return None


def of_refusal(error: ProviderError, messages: list[Message]) -> End | None:
    """None unless the provider refused these messages for something that the model did."""
    words, own = str(error), [each for each in messages if each["role"] == "assistant"]
    if limit := error.status == 400 and _TRAINERS_LIMIT.search(words):
        return ending("trainers_limit", limit=limit[0])
    if not own or error.status in (401, 402, 403, 429):
        return None
    if _TOO_LONG.search(words) and not _A_RATE.search(words):
        return ending("context_outgrown")
    is_garbled = any(call.arguments is None for call in shapes.calls(own[-1]))
    if is_garbled and error.status in (400, 422):
        return ending("call_malformed")
    return None
