"""Decides whose doing it is when a request or a reply gives no answer. Both drivers and `Episode` share it.

An error is placed by its status, then by the provider's code, and by its wording last. The model is
blamed only for what it did, and whatever cannot be placed has failed.
"""

import re
from typing import Any, NamedTuple

from ...pinning import replies
from .endings import End, ending
from .interface import GOES_ON, NO_LIMIT, Completion, ProviderError
from .messages import Message, read_message

_FINISHED = (
    *("stop", "tool_calls", "function_call", "end_turn", "tool_use", "stop_sequence"),
    *("completed", "eos", "eos_token"),
)
_FINISH_REASONS_BY_ENDING = {
    "out_of_tokens": ("length", "max_tokens", "max_output_tokens", "model_length"),
    "declined": (
        *("content_filter", "content_filtered", "refusal", "guardrail_intervened", "sensitive"),
        *("safety", "recitation", "blocklist", "prohibited_content", "spii"),
    ),
    "call_malformed": (
        *("function_call_filter", "malformed_function_call", "unexpected_tool_call"),
        *("malformed_tool_use", "malformed_model_output"),
    ),
    "context_outgrown": ("model_context_window_exceeded",),
    "repeated_itself": ("repetition",),
}
_MODELS_OWN = {reason: code for code, reasons in _FINISH_REASONS_BY_ENDING.items() for reason in reasons}

# The table of errors. Each ending has the providers' codes for it, and then the wording of those with none.
_CODES = {
    "provider_balance_empty": {
        *("insufficient_quota", "billing_hard_limit_reached", "billing_not_active"),  # OpenAI
        *("billing_error", "insufficient_balance", "exceeded_current_quota_error", "arrearage"),
        "1113",  # Z.ai
    },
    "provider_key_rejected": {"invalid_api_key", "authentication_error"},
    "provider_rate_limited": {"rate_limit_exceeded", "rate_limit_error", "resource_exhausted"},
    "provider_busy": {"overloaded_error", "server_is_overloaded"},
    "call_malformed": {"tool_use_failed", "output_parse_failed"},  # Groq
    "declined": {"content_filter", "content_policy_violation", "data_inspection_failed", "1301"},
    "context_outgrown": {
        *("context_length_exceeded", "context_window_exceeded", "model_max_prompt_tokens_exceeded"),
        "exceed_context_size_error",  # llama.cpp
        "1261",  # Z.ai
    },
    "provider_failed": {"api_error", "server_error"},
}
_WORDING = {
    "provider_balance_empty": re.compile(
        r"insufficient (?:balance|credit|fund)|credit balance is too low", re.I
    ),
    "provider_rate_limited": re.compile(r"per.(?:second|min|hour|day)|rate.limit|\bTPM\b", re.I),
    # llama.cpp says this when the requests that share its cache have filled it between them.
    "provider_busy": re.compile(r"context size has been exceeded|\bKV cache\b|overloaded", re.I),
    "context_outgrown": re.compile(
        r"context.{0,12}(?:length|window|size|limit)|(?:prompt|input)(?: \(\d+ tokens\))? (?:is )?too long"
        r"|max(?:imum)? (?:prompt|model|input) length|(?:input|prompt) token count"
        r"|(?:input|prompt) (?:length )?(?:\(?\d+(?: tokens)?\)? )?exceeds|range of input length"
        r"|`inputs` (?:tokens \+|must have less)|reduce the length of the messages"
        r"|exceeded model token limit",
        re.I,
    ),
    "max_tokens_refused": re.compile(r"max_(?:completion_|output_|new_)?tokens"),
}
_ENDINGS_BY_STATUS = {
    401: "provider_key_rejected",
    402: "provider_balance_empty",
    429: "provider_rate_limited",
    529: "provider_busy",
}
# Only these statuses fault the request. None is that of an error in a stream, or on the way.
_ABOUT_THE_REQUEST = (400, 413, 422, None)
_PASSING_STATUSES = (None, 408, 409, 425, 429, *range(500, 600))
_PASSING_ENDINGS = ("provider_failed", "provider_busy", "provider_rate_limited")
_TRAINERS_LIMIT = re.compile(r"rollout stopped: (?:max_|context)\w*")

# The figures in the errors of OpenAI, vLLM, SGLang, OpenRouter, Together and Anthropic.
_CONTEXT = re.compile(r"(?:context length (?:is|of)|must be <=|\+ \d+ >) (\d+)")
_RESERVED = re.compile(
    r"(\d+) (?:tokens )?(?:(?:in|for) the (?:completion|output)|output tokens|`max_new_tokens`)"
    r"|too large: (\d+)|\+ (\d+) >"
)
_TOTAL = re.compile(r"requested (?:about |a total of )?(\d+) tokens")
_PROMPT = re.compile(r"(\d+) (?:input|`inputs`) tokens|(\d+) \+ \d+ >")
_ONLY_A_BOUND = re.compile(r"at least|upper bound")
_AFFORDABLE = re.compile(r"can only afford (\d+)")
# A conversation that comes this close to the end of its context has filled it.
_NO_ROOM_TOKENS = 1_000


class Blame(NamedTuple):
    code: str
    """The episode has this ending if nothing helps."""
    may_pass: bool = False
    """The same request may succeed later."""
    max_tokens: int | None = None
    """The request may succeed at once with this limit on its reply."""
    limit: str = ""
    """The trainer's limit that was reached."""


def is_models_own(completion: Completion) -> bool:
    """Tell whether the model ended this reply, as against a fault on the way."""
    if completion.finish_reason is None:  # some servers give none after calls
        calls = replies.calls_of(completion.message)
        return bool(calls) and all(call.arguments for call in calls)
    return _plain(completion.finish_reason) in (*_FINISHED, *_MODELS_OWN, GOES_ON)


def ran_out_of_tokens(completion: Completion) -> bool:
    return _MODELS_OWN.get(_plain(completion.finish_reason)) == "out_of_tokens"


def goes_on(finish_reason: str | None) -> bool:
    """Tell whether a reply is only a step, which holds no answer to read."""
    return _plain(finish_reason) == GOES_ON


def broken_off(finish_reason: Any) -> ProviderError:
    if not finish_reason:
        return ProviderError("its reply ended with no finish_reason")
    return ProviderError(f"its reply ended with the finish_reason {str(finish_reason)[:60]}")


def of_reply(message: Message, finish_reason: str | None) -> End | None:
    """Return how a reply ends its episode, or None if it goes on, has calls to run or an answer to read."""
    reason = _plain(finish_reason)
    if message.get("refusal"):
        return ending("declined")
    if reason in _MODELS_OWN:
        return ending(_MODELS_OWN[reason])
    if reason == GOES_ON:
        return None
    if reason not in _FINISHED:
        return ending("provider_failed", cause=broken_off(finish_reason))
    reply = read_message(message)
    if reply.calls:
        return None
    if replies.has_call_as_text(reply.text):
        return ending("call_as_text")
    if not replies.spoken(reply.text):
        return ending("said_nothing")
    return None


def of_error(error: ProviderError, messages: list[Message], reserved: int | None) -> Blame:
    """Place an error. `reserved` is the limit on the reply that the request is known to have had."""
    if error.status == 400 and (limit := _TRAINERS_LIMIT.search(error.words)):
        return Blame("trainers_limit", limit=limit[0])
    code = _ending_of(error)
    if code == "context_outgrown":
        return _of_overflow(error.words, messages, reserved)
    if code == "declined" and not has_replied(messages):  # the provider refused the question itself
        return Blame("provider_failed")
    if code == "provider_rate_limited" and error.status not in _PASSING_STATUSES:
        return Blame("provider_failed")  # one request is over the limit, however long it waits
    if code == "provider_balance_empty":
        # OpenRouter wants credit for the longest reply that could come, even if no limit was asked for.
        return Blame(code, max_tokens=_figure(_AFFORDABLE, error.words) or None)
    return Blame(code, may_pass=code in _PASSING_ENDINGS and error.status in _PASSING_STATUSES)


def has_replied(messages: list[Message]) -> bool:
    return any(message["role"] == "assistant" for message in messages)


def of_full_context(messages: list[Message]) -> Blame:
    return Blame("context_outgrown" if has_replied(messages) else "question_too_long")


def _plain(finish_reason: str | None) -> str:
    """Gemini adds its own reason after a colon."""
    return str(finish_reason or "stop").partition(":")[0].strip().lower()


def _ending_of(error: ProviderError) -> str:
    if not error.is_providers_own:
        return "provider_failed"
    named = [code for code, theirs in _CODES.items() if error.codes & theirs]
    worded = [code for code, wording in _WORDING.items() if wording.search(error.words)]
    if error.status in _ABOUT_THE_REQUEST:
        return next(iter(named + worded), "provider_failed")
    # Any other status decides, but for the two kinds that share theirs with others.
    if error.status in (403, 429) and "provider_balance_empty" in named + worded:
        return "provider_balance_empty"
    if error.status in range(500, 600) and "provider_busy" in named + worded:
        return "provider_busy"
    return _ENDINGS_BY_STATUS.get(error.status or 0, "provider_failed")


def _of_overflow(words: str, messages: list[Message], reserved: int | None) -> Blame:
    """Tell a conversation that has filled the context from one that only lacks the room that we reserved."""
    stated = _figure(_RESERVED, words)
    if stated is None:
        # The error gives no figures, so only a request that reserves nothing can tell.
        is_large = (reserved or 0) >= _NO_ROOM_TOKENS
        may_be_the_reserve = is_large or _WORDING["max_tokens_refused"].search(words)
        if may_be_the_reserve and reserved != NO_LIMIT:
            return Blame("max_tokens_refused", max_tokens=NO_LIMIT)
        return of_full_context(messages)

    if stated == 0:
        return of_full_context(messages)
    context, prompt = _figure(_CONTEXT, words), _figure(_PROMPT, words)
    if total := _figure(_TOTAL, words):
        prompt = total - stated
    if context is None or prompt is None:
        return Blame("max_tokens_refused", max_tokens=NO_LIMIT)
    room = context - prompt - 1  # SGLang keeps one token back
    if room <= 0:
        return of_full_context(messages)
    if _ONLY_A_BOUND.search(words):  # vLLM stops counting the prompt once it is over
        return Blame("max_tokens_refused", max_tokens=NO_LIMIT)
    return Blame("max_tokens_refused", max_tokens=room)


def _figure(pattern: re.Pattern[str], words: str) -> int | None:
    found = pattern.search(words)
    if not found:
        return None
    return next(int(group) for group in found.groups() if group)
