"""What a whole run may be billed for."""

from ...archive.base.deadline import Deadline
from ...archive.base.errors import ToolError
from ...archive.ledger.budget import Budget
from ..models.endings import ending


class BillLimit:
    """The count behind --max-billed. All of a run's episodes share it as their meter."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._budget = Budget()
        self.ending = ending("bill_limit", limit=limit)
        self.refusal = self.ending.fault

    @property
    def is_reached(self) -> bool:
        # A limit of 0 asks for what the store can answer, so only a refusal ends that.
        return 0 < self._limit <= self._budget.spent

    def begin(self, deadline: Deadline) -> None:
        if not self._budget.take(1, self._limit, deadline):
            raise ToolError("budget_spent", self.refusal, lasting=True)

    def end(self, *, may_be_billed: bool) -> None:
        self._budget.settle(1, int(may_be_billed))
