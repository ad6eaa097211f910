"""All that an audit can find. Programs decide by a finding's code; its sentence is for people."""

from ..archive.ledger.rows import Finding

_BROKEN = "the pin did not hold: "
_MISSED = "evidence was missed: "

# A failed request spoils a conversation too, under the code of the tool's error.
REASONS = {
    "no_record": "{why}",
    "not_pinned": "the conversation was not pinned",
    "partly_unpinned": "part of the conversation ran without a pin",
    "pin_moved_back": "the pin moved back to {pin} after later evidence had been delivered",
    "pin_not_kept": "the pin could not be stored, so a resume may have run without it ({why})",
    "tools_unusable": "the tools could not be used: {why}",
    "tools_not_offered": "the model was offered other tools, but not backsearch",
    "subagent_without_tools": "a subagent was not offered backsearch",
    "call_misrouted": "a call to backsearch may have gone to web_search, under plugins.isolation: host",
    "request_bypassed": _BROKEN + "a request to the model bypassed it",
    "provider_bypassed": _BROKEN + "provider {provider} asks its models past it",
    "present_in_request": _BROKEN + "{leak} is still in the request",
    "user_words_unclear": _BROKEN + "the user's words cannot be told from what was added to them",
    "summary_unclear": _BROKEN + "Hermes's summariser read text that had been kept from the model",
    "steer_unclear": _BROKEN + "a /steer cannot be told from a folder's context file before it",
    "plugin_fault": "the pin's checks hit a fault ({error})",
    "outside_turn": "a request to the model was made outside any recorded turn",
    "no_turn": "no turn was recorded, so nothing shows that the model's requests were pinned",
    "turn_unended": "a turn began, but its end was not recorded: it is still running, or it was cut short",
    "turn_unstarted": "a turn ended, but its start was not recorded, so nothing shows that it was pinned",
    "unanswered": "a turn did not run to its answer: it was interrupted, or the model failed",
    "calls_lost": "calls to backsearch or backfetch are not recorded, or their results were lost ({count})",
    "model_browses": "{model} searches today's web by itself, past the pin",
    "trained_past_cutoff": "{model} was trained until {trained}, after the pin, so it may know the outcome",
    "partial_answer": _MISSED + "a search got a partial answer",
    "undated_records": _MISSED + "a call was left empty by undated or malformed records",
    "pages_failed": _MISSED + "{count} pages failed and none was read, which is an outage",
    "other_corpus": _MISSED + "hits came from another corpus, so the corpus setting is probably misspelt",
    "all_rejected": _MISSED + "the service rejected every request",
    "before_archive": _MISSED + "the pin is before the archive starts, and the searches found nothing",
}

WARNINGS = {
    "other_tools_used": "tools that the pin cannot vouch for were used: {tools}",
    "user_tool_used": "your own tool {tool} was used, and the audit cannot check that it keeps to the cutoff",
    "user_result_cut": "a result of your own tool {tool} was too long, and was cut",
    "model_unrecorded": "the model was not recorded, so its training cutoff is unknown",
    "training_unknown": "the training cutoff of {model} is unknown: set model_cutoff",
    "training_ignored": "the training cutoff of {model} was ignored, so it may know the outcome",
    "released_late": (
        "{model} was released on {released}, after the cutoff, and its training may have gone on "
        "past the listed {trained}: set model_cutoff once you have checked"
    ),
    "answered_on_retry": "a request failed, and was answered when it was made again",
    "replay_fallback": "requests were replayed from their latest recording, not one conversation's ({count})",
    "pages_unread": "pages could not be read ({count})",
    "early_pin": "the pin is before the news archive starts, so the searches may have missed news",
    "no_evidence": "no evidence was delivered",
}


def finding(code: str, **details: object) -> Finding:
    sentence = REASONS.get(code) or WARNINGS[code]
    return Finding(code, sentence.format(**details))


def failed_requests(error_code: str, count: int) -> Finding:
    return Finding(error_code, f"{_MISSED}{error_code} ({count})")
