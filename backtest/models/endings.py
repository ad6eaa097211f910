"""Every way in which an episode can end, and what to do then. Programs decide by the code, not the words."""

from typing import Literal, NamedTuple

from ...archive.base.deadline import OUT_OF_THREADS, is_out_of_threads
from ...archive.host.hermes import our_command
from ...archive.ledger.rows import Finding

Stop = Literal["answered", "no_answer", "failed", "cancelled"]

# In advice, {command} stands for the name of our command.
_RUN_AGAIN = "Then repeat your `{command} run` command. It redoes what is spoiled."
_NEW_STUDY = "Start a study with a new --out and"
_REPLAY_STOPPED = (
    "The model did not repeat its recorded requests word for word, so it cannot be replayed. To check the "
    "recorded run, use `{command} audit --study STUDY` and `{command} score STUDY`. To run "
    "it afresh, copy its store.sqlite, set BACKSEARCH_STORE to the copy, and use `{command} run "
    "STUDY --out NEW` without --replay. Only new requests are then paid for."
)
_RESUME = "Repeat your `{command} run` command. It redoes what is spoiled."
_SEE_THE_AUDIT = "`{command} audit --study STUDY` lists the reasons."
_FEWER_WORKERS = f"Give fewer --workers. {_RUN_AGAIN}"
_ASK_PLAINLY = f"{_NEW_STUDY} another --model, or a --prompt that asks plainly for the last line."
_MORE_TOKENS = f"{_NEW_STUDY} a higher --max-tokens, or a lower --reasoning."
_MEND_THE_FILE = f"Mend the file that you give to --define. {_RUN_AGAIN}"
_CHECK_THE_MODEL = f"Check that the model's server is up, and the model's name, address and key. {_RUN_AGAIN}"
_LARGER_CONTEXT = (
    "Give the model's server a larger context: OLLAMA_CONTEXT_LENGTH or num_ctx for Ollama, --ctx-size for "
    "llama.cpp, --max-model-len for vLLM, or Context Length for LM Studio."
)
_PROVIDER_FAILED = "the model's provider failed: {cause}"


class Ending(NamedTuple):
    stop: Stop
    sentence: str
    """An ending that has no sentence leaves the episode clean."""
    advice: str


ENDINGS = {
    "answered": Ending("answered", "", ""),
    # The model's own doing. These are final, and are scored.
    "unreadable": Ending("no_answer", "", _ASK_PLAINLY),
    "declined": Ending(
        "no_answer",
        "the model declined to answer",
        f"{_NEW_STUDY} another --model, or a --prompt that says what the answer is for.",
    ),
    "out_of_tokens": Ending("no_answer", "the model ran out of tokens before it had answered", _MORE_TOKENS),
    "said_nothing": Ending("no_answer", "the model said nothing, or never stopped thinking", _MORE_TOKENS),
    "repeated_itself": Ending("no_answer", "the model kept repeating itself", _ASK_PLAINLY),
    "context_outgrown": Ending(
        "no_answer",
        "the conversation outgrew the model's context: set max_lookups lower",
        f"{_NEW_STUDY} a lower max_lookups setting.",
    ),
    "call_as_text": Ending(
        "no_answer",
        "the model wrote a tool call as text: check its server's tool-call parser",
        "Check the tool-call parser of the model's server, or choose another --model. Then give a new --out.",
    ),
    "call_malformed": Ending(
        "no_answer",
        "the model wrote a tool call that its provider could not read",
        f"{_NEW_STUDY} another --model, or a lower --temperature.",
    ),
    "calls_refused": Ending(
        "no_answer",
        "the model's provider refused its calls for their number or size: {cause}",
        f"{_NEW_STUDY} another --model, or a lower --temperature.",
    ),
    "too_many_requests": Ending("no_answer", "the model gave no answer in {count} requests", _ASK_PLAINLY),
    "trainers_limit": Ending(
        "no_answer",
        "the model reached its trainer's limit ({limit})",
        "Raise that limit in the trainer, or lower the max_lookups setting.",
    ),
    # The provider's doing, or the setup's. These are run again.
    "provider_failed": Ending("failed", _PROVIDER_FAILED, _CHECK_THE_MODEL),
    "provider_rate_limited": Ending("failed", _PROVIDER_FAILED, _FEWER_WORKERS),
    "provider_busy": Ending(
        "failed", _PROVIDER_FAILED, f"The model's server is short of room. {_FEWER_WORKERS}"
    ),
    "provider_key_rejected": Ending(
        "failed", _PROVIDER_FAILED, f"Check the key for the model's provider. {_RUN_AGAIN}"
    ),
    "provider_balance_empty": Ending(
        "failed",
        _PROVIDER_FAILED,
        f"Add credit at the model's provider, or raise its spending limit. {_RUN_AGAIN}",
    ),
    "max_tokens_refused": Ending("failed", _PROVIDER_FAILED, f"{_NEW_STUDY} a lower --max-tokens."),
    "question_too_long": Ending(
        "failed",
        _PROVIDER_FAILED,
        "The model's context cannot hold the question and the tools. Give its server a larger context, or "
        f"shorten the question. {_RUN_AGAIN}",
    ),
    "prompt_truncated": Ending(
        "failed",
        "the model's server dropped part of the conversation: it counted {tokens:,} tokens for "
        "{characters:,} characters",
        f"{_LARGER_CONTEXT} {_RUN_AGAIN}",
    ),
    "request_too_large": Ending(
        "failed", _PROVIDER_FAILED, f"Raise your limit on tokens at the model's provider. {_RUN_AGAIN}"
    ),
    "context_too_small": Ending(
        "failed",
        "the model's context cannot hold the first result of a tool",
        f"{_LARGER_CONTEXT} If a proxy stands before it, raise its limit on a request's size. {_RUN_AGAIN}",
    ),
    "no_tool_parser": Ending(
        "failed",
        "the model wrote a tool call as text, and its server has parsed no call in this study",
        "Turn on the tool-call parser of the model's server: --enable-auto-tool-choice and "
        f"--tool-call-parser for vLLM, or --jinja for llama.cpp. {_RUN_AGAIN}",
    ),
    "out_of_threads": Ending("failed", OUT_OF_THREADS, _FEWER_WORKERS),
    "model_not_asked": Ending("failed", "the model could not be asked: {error}: {cause}", _CHECK_THE_MODEL),
    # The user's own code.
    "user_tool_raised": Ending("failed", "your tool {tool} raised {error}: {cause}", _MEND_THE_FILE),
    "user_result_unshowable": Ending(
        "failed",
        "your tool {tool} returned {value}, which cannot be shown whole. Return a string, a list or a dict",
        _MEND_THE_FILE,
    ),
    "user_call_not_recorded": Ending(
        "failed", "the call {tool} {arguments} is not in the recording", _REPLAY_STOPPED
    ),
    "user_answer_raised": Ending("failed", "your {answer} raised {error}: {cause}", _MEND_THE_FILE),
    # Stopped from outside.
    "time_limit": Ending(
        "cancelled",
        "the time limit of {seconds:g} seconds was reached",
        f"Give a longer --timeout, or fewer --workers if the model's server is busy. {_RUN_AGAIN}",
    ),
    "bill_limit": Ending(
        "cancelled",
        "The limit of {limit} billed requests is reached.",
        f"Give a higher --max-billed. {_RUN_AGAIN}",
    ),
    "run_stopped": Ending("cancelled", "the run was stopped", _RESUME),
    "interrupted": Ending("cancelled", "it was interrupted by {error}", _RESUME),
    "caller_cancelled": Ending("cancelled", "the caller cancelled it", _RESUME),
    "result_taken_early": Ending(
        "cancelled",
        "its result was taken before it had ended",
        "Call `step` until the episode is `done`, and only then `result`.",
    ),
}
# The tools' errors and the audit's reasons bring their own sentences, and so have only advice here.
ADVICE = {code: row.advice for code, row in ENDINGS.items()} | {
    "balance_exhausted": f"Add credit to your BackSearch account. {_RUN_AGAIN}",
    "rate_limited": f"The archive limits how fast it is asked. {_FEWER_WORKERS}",
    "store_failed": f"Check that the study's folder can be written, and that its disk has room. {_RUN_AGAIN}",
    "not_recorded": _REPLAY_STOPPED,
    "other_corpus": f"{_NEW_STUDY} a corrected corpus setting.",
    **dict.fromkeys(
        ("not_configured", "key_rejected", "request_rejected", "all_rejected", "tools_unusable"),
        f"Check the key and the store with `{{command}} status`. {_RUN_AGAIN}",
    ),
    **dict.fromkeys(
        (
            "unavailable",
            "bad_response",
            "partial_answer",
            "undated_records",
            "pages_failed",
            "own_urls_failed",
        ),
        f"Wait until the archive is well again, which `{{command}} status` shows. {_RUN_AGAIN}",
    ),
    "before_archive": f"{_NEW_STUDY} a later cutoff.",
    "model_browses": f"{_NEW_STUDY} a --model that does not search the web.",
    "trained_past_cutoff": f"{_NEW_STUDY} another --model, or correct the model_cutoff setting.",
    "only_bad_requests": f"{_NEW_STUDY} another --model, or a --prompt that says how to search.",
}


class End(NamedTuple):
    stop: Stop
    fault: str = ""
    """Why the episode is not clean."""
    code: str = ""


def ending(code: str, **details: object) -> End:
    """Make the end that has this code, with the details that its sentence names."""
    row = ENDINGS[code]
    return End(row.stop, row.sentence.format(**details), code)


def raised(code: str, error: BaseException, **details: object) -> End:
    """Make the end for an exception. A lack of threads is the fault of the process, whoever met it."""
    if is_out_of_threads(error):
        return ending("out_of_threads")
    return ending(code, error=type(error).__name__, **details)


def broken_down(finding: Finding) -> End:
    """Make the end of an episode that the archive, the store or the pin failed, under that fault's code."""
    return End("failed", finding.sentence, finding.code)


def advice_for(code: str, stop: Stop = "failed") -> str:
    if code in ADVICE:
        advice = ADVICE[code]
    elif stop in ("answered", "no_answer"):
        advice = _SEE_THE_AUDIT
    else:
        advice = f"{_SEE_THE_AUDIT} Mend what they name. {_RUN_AGAIN}"
    return advice.format(command=our_command())
