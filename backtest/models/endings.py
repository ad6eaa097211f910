"""Every way in which an episode can end. Programs decide by an ending's code; its words are for people."""

from typing import Literal, NamedTuple

from ...archive.host.hermes import our_command
from ...archive.ledger.rows import Finding

Stop = Literal["answered", "no_answer", "failed", "cancelled"]

# In advice, {command} stands for the name of our command.
RUN_AGAIN = "Then repeat your `{command} run` command. It redoes what is spoiled."
NEW_STUDY = "Start a study with a new --out and"
REPLAY_STOPPED = (
    "The model did not repeat its recorded requests word for word, so it cannot be replayed. To check the "
    "recorded run, use `{command} audit --study STUDY` and `{command} score STUDY`. To run "
    "it afresh, copy its store.sqlite, set BACKSEARCH_STORE to the copy, and use `{command} run "
    "STUDY --out NEW` without --replay. Only new requests are then paid for."
)
_RESUME = "Repeat your `{command} run` command. It redoes what is spoiled."
_ASK_PLAINLY = f"{NEW_STUDY} another --model, or a --prompt that asks plainly for the last line."
_MORE_TOKENS = f"{NEW_STUDY} a higher --max-tokens, or a lower --reasoning."
_MEND_THE_FILE = f"Mend the file that you give to --define. {RUN_AGAIN}"
_CHECK_THE_MODEL = f"Check that the model's server is up, and the model's name, address and key. {RUN_AGAIN}"
_PROVIDER_FAILED = "the model's provider failed: {cause}"


class Ending(NamedTuple):
    """An ending is a row of the table: how it counts, what the result says, and what the user can do."""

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
        f"{NEW_STUDY} another --model, or a --prompt that says what the answer is for.",
    ),
    "out_of_tokens": Ending("no_answer", "the model ran out of tokens before it had answered", _MORE_TOKENS),
    "said_nothing": Ending("no_answer", "the model said nothing, or never stopped thinking", _MORE_TOKENS),
    "repeated_itself": Ending("no_answer", "the model kept repeating itself", _ASK_PLAINLY),
    "context_outgrown": Ending(
        "no_answer",
        "the conversation outgrew the model's context: set max_lookups lower",
        f"{NEW_STUDY} a lower max_lookups setting.",
    ),
    "call_as_text": Ending(
        "no_answer",
        "the model wrote a tool call as text: check its server's tool-call parser",
        "Turn on the tool-call parser of the model's server, and give a new --out.",
    ),
    "call_malformed": Ending(
        "no_answer",
        "the model wrote a tool call that its provider could not read",
        f"{NEW_STUDY} another --model, or a lower --temperature.",
    ),
    "too_many_requests": Ending("no_answer", "the model gave no answer in {count} requests", _ASK_PLAINLY),
    "trainers_limit": Ending(
        "no_answer",
        "the model reached its trainer's limit ({limit})",
        "Raise that limit in the trainer, or lower the max_lookups setting.",
    ),
    # The provider's doing, or the setup's. These are run again.
    "provider_failed": Ending("failed", _PROVIDER_FAILED, _CHECK_THE_MODEL),
    "provider_rate_limited": Ending("failed", _PROVIDER_FAILED, f"Give fewer --workers. {RUN_AGAIN}"),
    "provider_busy": Ending(
        "failed", _PROVIDER_FAILED, f"The model's server is short of room. Give fewer --workers. {RUN_AGAIN}"
    ),
    "provider_key_rejected": Ending(
        "failed", _PROVIDER_FAILED, f"Check the key for the model's provider. {RUN_AGAIN}"
    ),
    "provider_balance_empty": Ending(
        "failed", _PROVIDER_FAILED, f"Add credit at the model's provider, or raise its quota. {RUN_AGAIN}"
    ),
    "max_tokens_refused": Ending("failed", _PROVIDER_FAILED, f"{NEW_STUDY} a lower --max-tokens."),
    "question_too_long": Ending(
        "failed",
        _PROVIDER_FAILED,
        "The model's context cannot hold the question and the tools. Give its server a larger context, or "
        f"shorten the question. {RUN_AGAIN}",
    ),
    "prompt_truncated": Ending(
        "failed",
        "the model's server dropped part of the conversation: it counted {tokens:,} tokens for "
        "{characters:,} characters",
        "Give the model's server a larger context: OLLAMA_CONTEXT_LENGTH or num_ctx for Ollama, --ctx-size "
        f"for llama.cpp, or Context Length for LM Studio. {RUN_AGAIN}",
    ),
    "model_not_asked": Ending("failed", "the model could not be asked: {error}: {cause}", _CHECK_THE_MODEL),
    # The user's own code.
    "user_tool_raised": Ending("failed", "your tool {tool} raised {error}: {cause}", _MEND_THE_FILE),
    "user_result_unshowable": Ending(
        "failed",
        "your tool {tool} returned {value}, which cannot be shown whole. Return a string, a list or a dict",
        _MEND_THE_FILE,
    ),
    "user_call_not_recorded": Ending(
        "failed", "the call {tool} {arguments} is not in the recording", REPLAY_STOPPED
    ),
    "user_answer_raised": Ending("failed", "your {answer} raised {error}: {cause}", _MEND_THE_FILE),
    # Stopped from outside.
    "time_limit": Ending(
        "cancelled",
        "the time limit of {seconds:g} seconds was reached",
        f"Give a longer --timeout, or fewer --workers if the model's server is busy. {RUN_AGAIN}",
    ),
    "bill_limit": Ending(
        "cancelled",
        "The limit of {limit} billed requests is reached.",
        f"Give a higher --max-billed. {RUN_AGAIN}",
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

_SEE_THE_AUDIT = "`{command} audit --study STUDY` lists the reasons."
_CHECK_THE_SETUP = f"Check the key and the store with `{{command}} status`. {RUN_AGAIN}"
_WAIT = f"Wait until the archive is well again, which `{{command}} status` shows. {RUN_AGAIN}"
_RECORD_IS_INCOMPLETE = (
    f"Check that the study's folder can be written, and that its disk has room. {RUN_AGAIN}"
)
_PIN_DID_NOT_HOLD = (
    "This should not happen in a study. Please report it, with what `{command} audit --study STUDY` prints."
)

# These are the codes of the audit's reasons and of the tools' errors. An ending has its own advice.
_CODES_BY_ADVICE = {
    f"{NEW_STUDY} another --model, or correct the model_cutoff setting.": ["trained_past_cutoff"],
    f"{NEW_STUDY} a --model that does not search the web.": ["model_browses"],
    f"{NEW_STUDY} another --provider, or a --base-url.": ["provider_bypassed"],
    f"{NEW_STUDY} a corrected corpus setting.": ["other_corpus"],
    f"{NEW_STUDY} a later cutoff.": ["before_archive"],
    f"Add credit to your BackSearch account. {RUN_AGAIN}": ["balance_exhausted"],
    f"The archive limits how fast it is asked. Give fewer --workers. {RUN_AGAIN}": ["rate_limited"],
    f"{NEW_STUDY} another --model, or a --prompt that says how to search.": ["only_bad_requests"],
    REPLAY_STOPPED: ["not_recorded"],
    _CHECK_THE_SETUP: [
        "not_configured",
        "key_rejected",
        "request_rejected",
        "all_rejected",
        "tools_unusable",
    ],
    _WAIT: ["unavailable", "bad_response", "partial_answer", "undated_records", "pages_failed"],
    _RECORD_IS_INCOMPLETE: [
        "store_failed",
        "no_record",
        "pin_not_kept",
        "no_turn",
        "turn_unended",
        "turn_unstarted",
        "calls_lost",
    ],
    f"{_SEE_THE_AUDIT} {RUN_AGAIN}": ["unanswered"],
    _PIN_DID_NOT_HOLD: [
        "not_pinned",
        "partly_unpinned",
        "pin_moved_back",
        "tools_not_offered",
        "subagent_without_tools",
        "call_misrouted",
        "request_bypassed",
        "present_in_request",
        "user_words_unclear",
        "summary_unclear",
        "steer_unclear",
        "plugin_fault",
        "outside_turn",
    ],
}
ADVICE = {code: advice for advice, codes in _CODES_BY_ADVICE.items() for code in codes}
ADVICE.update({code: row.advice for code, row in ENDINGS.items()})

_FOR_AN_UNKNOWN_CODE: dict[Stop, str] = {
    "answered": _SEE_THE_AUDIT,
    "no_answer": ADVICE["unreadable"],
    "failed": f"{_SEE_THE_AUDIT} Mend what they name. {RUN_AGAIN}",
    "cancelled": ADVICE["run_stopped"],
}


class End(NamedTuple):
    """An end is how one episode ended. `ending` and `broken_down` make them."""

    stop: Stop
    fault: str = ""
    """A fault is the sentence that says why the episode is not clean."""
    code: str = ""


def ending(code: str, **details: object) -> End:
    """Make the end that has this code, with the details that its sentence names."""
    row = ENDINGS[code]
    return End(row.stop, row.sentence.format(**details), code)


def broken_down(finding: Finding) -> End:
    """Make the end of an episode that the archive, the store or the pin failed, under that fault's code."""
    return End("failed", finding.sentence, finding.code)


def advice_for(code: str, stop: Stop = "failed") -> str:
    """Return what to do about the reason with this code. `stop` decides where the code is unknown."""
    return ADVICE.get(code, _FOR_AN_UNKNOWN_CODE[stop]).format(command=our_command())
