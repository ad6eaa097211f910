"""What the user can do about episodes that fell short. The advice is chosen by code alone."""

from collections.abc import Iterable

from ...archive.host.hermes import our_command
from ..models.endings import ENDINGS, NEW_STUDY, REPLAY_STOPPED, RUN_AGAIN, Stop
from .result import EpisodeResult

_NEARLY_ALL = 0.9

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


def cause_of(result: EpisodeResult) -> str:
    """Return the code of what went wrong first, or "answered" if nothing did."""
    if result.reason_codes:
        return result.reason_codes[0]
    if result.reasons:
        return "unknown"
    return "unreadable" if result.stop == "no_answer" else "answered"


def advice_for(code: str, stop: Stop = "failed") -> str:
    """Return what to do about the reason with this code. `stop` decides where the code is unknown."""
    return ADVICE.get(code, _FOR_AN_UNKNOWN_CODE[stop]).format(command=our_command())


def advice_on(result: EpisodeResult) -> str:
    """Return what to do about an episode. There is no advice only for one that is answered and clean."""
    return advice_for(cause_of(result), result.stop)


def evidence_in_words(results: Iterable[EpisodeResult]) -> str | None:
    """Say how few of a study's episodes got evidence from the archive, unless nearly all did."""
    counted = [each for each in results if each.counts]
    informed = [each for each in counted if "no_evidence" not in each.warning_codes]
    if len(informed) >= _NEARLY_ALL * len(counted):
        return None
    return f"The model got evidence from the archive in only {len(informed):,} of {len(counted):,} episodes."
