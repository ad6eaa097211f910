"""Decides whose doing it is when a request or a reply gives no answer. Both drivers and `Episode` share it.

An error is placed by its status, then by the provider's code, and by its wording last. The model is
blamed only on evidence that it ran, and whatever cannot be placed has failed.
"""

import re
from typing import Any, NamedTuple

from ...pinning import replies, shapes
from .endings import End, ending
from .interface import GOES_ON, NO_LIMIT, Completion, ProviderError
from .messages import ChatMessage, Message, read_conversation, read_message

_WITH_CALLS = ("tool_calls", "function_call", "tool_use")
_FINISHED = (*_WITH_CALLS, "stop", "end_turn", "stop_sequence", "completed", "eos", "eos_token")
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
        *("organization_spend_limit_exceeded", "project_spend_limit_exceeded", "usage_limit_reached"),
        *("insufficient_credits_for_paid_model", "insufficient_credits", "no_usable_credits"),  # Nous
        "enforced_spend_limit_reached",  # Anthropic
        "budget_exceeded",  # LiteLLM
        "1113",  # Z.ai
    },
    "provider_key_rejected": {
        *("invalid_api_key", "authentication_error"),
        *("api_key_invalid", "api_key_expired"),  # Gemini
    },
    "provider_rate_limited": {
        *("rate_limit_exceeded", "rate_limit_error", "resource_exhausted"),
        "in_flight_budget_exhausted",  # OpenRouter holds credit back for each request that is under way
    },
    "provider_busy": {"overloaded_error", "server_is_overloaded"},
    "call_malformed": {"tool_use_failed", "output_parse_failed"},  # Groq
    "calls_refused": {"array_above_max_length", "string_above_max_length"},
    "declined": {"content_filter", "content_policy_violation", "data_inspection_failed", "1301"},
    "context_outgrown": {
        *("context_length_exceeded", "context_window_exceeded", "model_max_prompt_tokens_exceeded"),
        "exceed_context_size_error",  # llama.cpp
        "1261",  # Z.ai
    },
    "provider_failed": {"api_error", "server_error"},
}
_WORDING = {
    # Ollama's and llama.cpp's. It comes first, since they go on to quote whatever the model wrote.
    "call_malformed": re.compile(
        r"(?:error parsing|failed to parse) tool.call|tool.call parsing failed|XML syntax error"
        r"|expected element type <|failed to parse input at pos|does not match the expected \S+ format"
        r"|invalid diff:|malformed_function_call",
        re.I,
    ),
    "calls_refused": re.compile(r"tool_calls\W+array too long|too many (?:tool|function).calls", re.I),
    "provider_balance_empty": re.compile(
        r"insufficient (?:balance|credit|fund)|balance is too low|(?:no|any|out of|all available) credits"
        r"|API usage limits|spend(?:ing)?.(?:limit|cap)|budget (?:limit|has been) exceeded"
        r"|key limit exceeded",
        re.I,
    ),
    "provider_key_rejected": re.compile(
        r"(?:incorrect|invalid) api.key|api.key (?:is )?(?:not valid|invalid|expired)|pass a valid api.key",
        re.I,
    ),
    "provider_rate_limited": re.compile(r"per.(?:second|min|hour|day)|rate.limit|\bTPM\b|in-flight", re.I),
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
_SERVER_ERRORS = range(500, 600)
# A status decides, but for these endings, which providers report under one that means something else.
_BORROWED_STATUSES = {
    "call_malformed": (None, 400, 422, 500),
    "provider_balance_empty": (401, 402, 403, 404, 429),
    "provider_key_rejected": (403,),
    "provider_rate_limited": (402,),
    "provider_busy": _SERVER_ERRORS,
}
_PASSING_STATUSES = (None, 402, 408, 409, 425, 429, *_SERVER_ERRORS)
_PASSING_ENDINGS = ("provider_failed", "provider_busy", "provider_rate_limited", "call_malformed")
# Ids and signed reasoning are the provider's own, and Hermes fills the fields that may hold nothing.
_NOT_THE_MODELS_WRITING = re.compile(r"id'|encrypted_content|maximum length 0\b")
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
# A limit on the reply that is smaller than this cannot be why a request did not fit.
_NO_ROOM_TOKENS = 1_000
# A model that makes more calls at once has filled its context itself, however small that is.
_FEW_CALLS = 20
# A tool's name as the value of a field, or with arguments after it.
_CALL_IN_TEXT = (
    r"""(?:name|tool|function|action|to)["']?\s?[:=]\s?["']?(?:functions\.)?NAME\b"""
    r"""|\bNAME(?:\[ARGS\]|>)?\s?(?:\{\s{0,20}["']|\(\s{0,20}(?:\w+\s?=|["'{]))"""
)


class Blame(NamedTuple):
    code: str
    """The episode has this ending if nothing helps."""
    may_pass: bool = False
    """The same request may succeed later."""
    max_tokens: int | None = None
    """The request may succeed at once with this limit on its reply."""
    limit: str = ""
    """The trainer's limit that was reached."""


def check_reply(completion: Completion) -> None:
    """Raise ProviderError unless the model ran and ended this reply, as against a fault on the way."""
    message, reason = completion.message, _plain(completion.finish_reason)
    calls = replies.calls_of(message)
    if completion.finish_reason is None:  # some servers give none after calls
        if not calls or not all(call.arguments for call in calls):
            raise _broken_off(None)
    elif reason not in (*_FINISHED, *_MODELS_OWN, GOES_ON):
        raise _broken_off(completion.finish_reason)
    text = replies.text_of(message)
    if reason in _WITH_CALLS and not calls and not replies.has_call_as_text(text):
        raise ProviderError(f"its reply had the finish_reason {reason}, but no call")
    is_empty = not (calls or text.strip() or message.get("refusal") or replies.reasoning_in(message))
    if is_empty and reason != GOES_ON and not _has_run(completion):
        raise ProviderError("its reply was empty, with no sign that the model had run")


def cut_short_by(completion: Completion) -> str | None:
    """Return the ending that a reply's finish reason stands for, if it stands for one."""
    return _MODELS_OWN.get(_plain(completion.finish_reason))


def goes_on(finish_reason: str | None) -> bool:
    """Tell whether a reply is only a step, which holds no answer to read."""
    return _plain(finish_reason) == GOES_ON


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
        return ending("provider_failed", cause=_broken_off(finish_reason))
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
    code = ending_of(error)
    if error.status == 413 and has_replied(messages):
        if code == "provider_failed":  # a proxy's limit on bytes
            return Blame("context_outgrown")
        if code == "provider_rate_limited":  # it alone is over a limit by the minute
            return Blame("request_too_large")
    if code == "context_outgrown":
        return _of_overflow(error.words, messages, reserved)
    if code in ("declined", "calls_refused") and not has_replied(messages):  # it refused the question itself
        return Blame("provider_failed")
    if code == "calls_refused" and _NOT_THE_MODELS_WRITING.search(error.words):
        return Blame("provider_failed")
    if code == "provider_rate_limited" and error.status not in _PASSING_STATUSES:
        return Blame("provider_failed")  # one request is over the limit, however long it waits
    if code == "provider_balance_empty":
        # OpenRouter wants credit for the longest reply that could come, even if no limit was asked for.
        return Blame(code, max_tokens=_figure(_AFFORDABLE, error.words) or None)
    return Blame(code, may_pass=code in _PASSING_ENDINGS and error.status in _PASSING_STATUSES)


def ending_of(error: ProviderError) -> str:
    """Return what an error says of itself, whatever the request held."""
    if not error.is_providers_own:
        return "provider_failed"
    named = [code for code, theirs in _CODES.items() if error.codes & theirs]
    worded = [code for code, wording in _WORDING.items() if wording.search(error.words)]
    for code in named + worded:
        if error.status in _BORROWED_STATUSES.get(code, ()):
            return code
    # A router may pass any failure on as a 5xx of its own.
    if error.status in _ABOUT_THE_REQUEST or (error.has_routers_status and error.status in _SERVER_ERRORS):
        return next(iter(named + worded), "provider_failed")
    return _ENDINGS_BY_STATUS.get(error.status or 0, "provider_failed")


def has_replied(messages: list[Message]) -> bool:
    return any(message["role"] == "assistant" for message in messages)


def of_full_context(messages: list[Message]) -> Blame:
    return Blame("context_outgrown" if has_replied(messages) else "question_too_long")


def with_one_result(messages: list[Message]) -> list[Message] | None:
    """Return a conversation that overflowed, with only its first result, which any context ought to hold.

    Return None if the context has held a result already, or if the model's own calls take more room.
    """
    said = read_conversation(messages)
    results = [place for place, each in enumerate(said) if each.role == "tool" and not _is_an_error(each)]
    if not results or has_replied(messages[results[0] :]):
        return None
    first, *others = results
    calls = [call for each in said for call in each.calls]
    if len(calls) > _FEW_CALLS or sum(len(call.arguments) for call in calls) > len(said[first].text):
        return None
    shortened = list(messages)
    for place in others:
        shortened[place] = messages[place] | {"content": "…"}
    return shortened


def has_unparsed_call(conversation: list[ChatMessage], tools: list[str]) -> bool:
    """Tell whether the model wrote a call to one of these tools as text, in any family's form."""
    names = "|".join(tools)
    call = re.compile(_CALL_IN_TEXT.replace("NAME", f"(?:{names})"), re.I)
    texts = [each.text for each in conversation if each.role == "assistant"]
    return bool(tools) and any(
        replies.has_call_as_text(text) or call.search(replies.spoken(text) or text) for text in texts
    )


def _plain(finish_reason: str | None) -> str:
    """Gemini adds its own reason after a colon."""
    return str(finish_reason or "stop").partition(":")[0].strip().lower()


def _broken_off(finish_reason: Any) -> ProviderError:
    if not finish_reason:
        return ProviderError("its reply ended with no finish_reason")
    return ProviderError({"message": f"its reply ended with the finish_reason {str(finish_reason)[:60]}"})


def _has_run(completion: Completion) -> bool:
    """Look beside an empty reply for evidence that the model gave it."""
    used = replies.tokens(completion.usage)
    has_read = bool(used["input_tokens"] or used["cached_input_tokens"])
    code = cut_short_by(completion)
    if code == "out_of_tokens":
        return has_read or not completion.usage
    return bool(code) or (has_read and completion.has_message)


def _is_an_error(result: ChatMessage) -> bool:
    return shapes.field_of(shapes.parsed(result.text), "success") is False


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
