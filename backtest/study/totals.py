"""What a run has done so far, and the limits on its failures and its bill, at which it stops."""

from ...archive.base.deadline import Deadline
from ...archive.base.errors import ToolError
from ...archive.ledger.budget import Budget
from ..episode.result import Result, advice_on, cause_of
from ..models.cost import Cost
from ..models.endings import ending

MAX_FAILURES_IN_A_ROW = 5
FIRST_EPISODES = 10
"""A run stops if none of this many first episodes is answered."""
_OFF_THE_RECORDING = ("not_recorded", "user_call_not_recorded")


class Totals:
    def __init__(self) -> None:
        self.ended: list[Result] = []
        """The results that this run has stored, without their long texts."""
        self.cost = Cost()
        self.stopped = self.advice = ""
        self._failures_in_a_row = self._counted = self._answered = 0

    @property
    def has_left_the_recording(self) -> bool:
        return any(cause_of(result) in _OFF_THE_RECORDING for result in self.ended)

    def stop(self, why: str, advice: str = "") -> None:
        """Start no more episodes. The first cause is the one that is reported."""
        if not self.stopped:
            self.stopped, self.advice = why, advice

    def count_failure(self, why: str, advice: str = "") -> None:
        self._failures_in_a_row += 1
        if self._failures_in_a_row >= MAX_FAILURES_IN_A_ROW:
            self.stop(why, advice)

    def count(self, result: Result, *, has_more_to_start: bool) -> None:
        self._counted += 1
        if result.stop == "answered":
            self._answered += 1
        cause = next(iter(result.reasons), "the model's last line could not be read")
        last = f"The last cause: {cause.rstrip('.')}."
        if result.counts:
            self._failures_in_a_row = 0
        elif result.stop != "cancelled" or "time_limit" in result.reason_codes:
            why = f"{MAX_FAILURES_IN_A_ROW} episodes in a row failed or timed out.\n{last}"
            self.count_failure(why, advice_on(result))
        if self._counted == FIRST_EPISODES and not self._answered and has_more_to_start:
            self.stop(f"None of the first {FIRST_EPISODES} episodes was answered.\n{last}", advice_on(result))


class BillLimit:
    """The count behind --max-billed. All of a run's episodes share it as their meter."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._budget = Budget()
        self.refusal = ending("bill_limit", limit=limit).fault

    @property
    def is_reached(self) -> bool:
        # A limit of 0 asks for what the store can answer, so only a refusal ends that.
        return 0 < self._limit <= self._budget.spent

    def begin(self, deadline: Deadline) -> None:
        if not self._budget.take(1, self._limit, deadline):
            raise ToolError("budget_spent", self.refusal, lasting=True)

    def end(self, *, may_be_billed: bool) -> None:
        self._budget.settle(1, int(may_be_billed))
