"""Whose doing it is when the audit finds that an episode is not clean."""

from ...archive.base.text import without_punctuation
from ...archive.ledger.rows import CallRow, Finding
from ...pinning.records.audit import Audit
from .result import ONLY_BAD_REQUESTS, POLICY_CAN_CAUSE

# These say how the episode ended, or which model it had. Nothing broke.
_NO_BREAKDOWN = frozenset({"unanswered", "model_browses", "trained_past_cutoff"})
_MAX_PLAIN_QUERY_CHARS = 300


def reasons_in(audit: Audit, calls: list[CallRow]) -> list[Finding]:
    """Return the audit's reasons. Rejections are the model's own doing unless one was of a plain search."""
    reasons = []
    for code, sentence in zip(audit.reason_codes, audit.reasons, strict=True):
        if code == "all_rejected" and not any(map(_is_a_rejected_plain_search, calls)):
            reasons.append(Finding(ONLY_BAD_REQUESTS, f"{sentence}, and none was a plain search"))
        else:
            reasons.append(Finding(code, sentence))
    return reasons


def breakdown_among(reasons: list[Finding], calls: list[CallRow]) -> Finding | None:
    """Return how the archive, the store or the plugin failed, in the archive's own words if it had any.

    Any code that is not known to be within the policy's reach counts, so that no outage is rewarded.
    """
    for reason in reasons:
        if reason.code in POLICY_CAN_CAUSE or reason.code in _NO_BREAKDOWN:
            continue
        failures = [each for call in calls for each in call.failures if each.code == reason.code]
        if not failures:
            return reason
        return Finding(reason.code, f"{failures[-1].cause} {failures[-1].hint}".strip())
    return None


def _is_a_rejected_plain_search(call: CallRow) -> bool:
    if call.outcome != "request_rejected":
        return False
    queries = [asked.request["query"] for asked in call.asked if "query" in asked.request]
    return any(2 <= len(without_punctuation(query)) <= _MAX_PLAIN_QUERY_CHARS for query in queries)
