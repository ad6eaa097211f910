"""What came of an episode. These names are part of a study's format."""

from collections.abc import Iterable
from datetime import date
from typing import Any, Literal

from ..models.blame import has_replied
from ..models.cost import Cost
from ..models.endings import Stop, advice_for
from ..models.messages import ChatMessage, Message, read_conversation

ONLY_BAD_REQUESTS = "only_bad_requests"
POLICY_CAN_CAUSE = frozenset({ONLY_BAD_REQUESTS, "all_rejected", "undated_records", "before_archive"})
"""A policy can bring these reasons about by what it asks of a healthy archive, so they keep its reward."""
# These fail an episode, since a study can redo it on a better server. But a policy can cause them too.
_FAILURES_WITHIN_REACH = frozenset({"prompt_truncated", "request_too_large", "own_urls_failed", "unanswered"})

_NEARLY_ALL = 0.9


class EpisodeResult(Cost):
    as_of: date
    question: str
    type: str
    answer: str | None
    forecast: Any
    probability: float | None
    stop: Stop
    asked_again: int
    calls: int = 0
    clean: bool
    reasons: list[str]
    warnings: list[str]
    reason_codes: list[str] = []
    warning_codes: list[str] = []
    """Each reason and each warning has a code, in the same order."""
    model: str
    session_id: str
    reasoning: str
    messages: list[Message]
    """The messages are as the model's server wrote them. To read them, use `conversation`."""

    @property
    def conversation(self) -> list[ChatMessage]:
        return read_conversation(self.messages)

    @property
    def counts_as(self) -> Literal["forecast", "guess", "spoiled"]:
        """Say what the episode is scored on. One that is spoiled is left out, and a resume redoes it.

        An episode is final if it is clean, or if its fault is the model's own.
        """
        if not (self.clean or self.stop == "no_answer" or self.reason_codes == [ONLY_BAD_REQUESTS]):
            return "spoiled"
        if self.stop == "answered" and self.forecast is not None:
            return "forecast"
        return "guess"

    @property
    def counts(self) -> bool:
        return self.counts_as != "spoiled"

    @property
    def is_rewarded(self) -> bool:
        """Say whether a trainer gets a number. A policy would learn to do whatever has a rollout dropped."""
        within_reach = POLICY_CAN_CAUSE | _FAILURES_WITHIN_REACH
        return self.counts or (has_replied(self.messages) and within_reach.issuperset(self.reason_codes))

    def drop_warning(self, code: str) -> None:
        if code in self.warning_codes:
            place = self.warning_codes.index(code)
            del self.warnings[place], self.warning_codes[place]


class Result(EpisodeResult):
    """One line of results.jsonl."""

    id: str
    rollout: int
    columns: dict[str, Any]
    finished: str
    seconds: float | None = None
    revision: int = 0
    """The revision that its question had when it was asked."""


def cause_of(result: EpisodeResult) -> str:
    """Return the code of what went wrong first, or "answered" if nothing did."""
    if result.reason_codes:
        return result.reason_codes[0]
    if result.reasons:
        return "unknown"
    return "unreadable" if result.stop == "no_answer" else "answered"


def advice_on(result: EpisodeResult) -> str:
    return advice_for(cause_of(result), result.stop)


def evidence_in_words(results: Iterable[EpisodeResult]) -> str | None:
    """Say how few of a study's episodes got evidence from the archive, unless nearly all did."""
    counted = [each for each in results if each.counts]
    informed = [each for each in counted if "no_evidence" not in each.warning_codes]
    if len(informed) >= _NEARLY_ALL * len(counted):
        return None
    return f"The model got evidence from the archive in only {len(informed):,} of {len(counted):,} episodes."
