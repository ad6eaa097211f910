"""The count behind max_lookups, and the source that keeps to it."""

import threading
from collections.abc import Sequence
from typing import NamedTuple

from ..base.deadline import POLL_SECONDS, Deadline
from ..base.errors import ToolError
from ..base.source import Outcome, Request, Source


class Budget:
    """A lookup takes a slot before it starts, and gives the slot back if it cost nothing."""

    def __init__(self, spent: int = 0) -> None:
        self.spent = spent
        self._in_flight = 0
        self._changed = threading.Condition()

    def take(self, wanted: int, limit: int, deadline: Deadline) -> int:
        """Take up to `wanted` slots, and return how many: none only if the budget is spent for certain."""
        with self._changed:
            # The last slots may be with lookups that are about to fail.
            while self.spent < limit <= self.spent + self._in_flight:
                deadline.check_interrupt()
                self._changed.wait(min(POLL_SECONDS, deadline.remaining()))
            taken = max(0, min(wanted, limit - self.spent - self._in_flight))
            self._in_flight += taken
            return taken

    def settle(self, taken: int, cost: int) -> None:
        with self._changed:
            self._in_flight -= taken
            self.spent += cost
            self._changed.notify_all()


class Budgeted(NamedTuple):
    inner: Source
    budget: Budget
    limit: int
    deadline: Deadline

    def get(self, requests: Sequence[Request]) -> list[Outcome]:
        outcomes: list[Outcome] = []
        try:
            while waiting := requests[len(outcomes) :]:
                outcomes += self._get_what_fits(waiting)
        except ToolError as error:
            outcomes += [Outcome(request, error) for request in requests[len(outcomes) :]]
        return outcomes

    def _get_what_fits(self, requests: Sequence[Request]) -> list[Outcome]:
        """Get the first requests, as far as the budget is sure to reach. A miss leaves room for the next."""
        self.deadline.check_interrupt()
        taken = self.budget.take(len(requests), self.limit, self.deadline)
        if not taken:
            raise ToolError("budget_spent", f"This conversation has used its {self.limit} lookups.")
        outcomes: list[Outcome] = []
        try:
            outcomes = self.inner.get(requests[:taken])
        finally:
            self.budget.settle(taken, sum(outcome.cost for outcome in outcomes))
        return outcomes
