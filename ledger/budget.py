"""The counts behind max_lookups and --max-billed."""

import threading
from collections.abc import Callable

from ..base.deadline import POLL_SECONDS, Deadline


class Budget:
    """A lookup takes a slot before it starts, and gives the slot back if it cost nothing."""

    def __init__(self, spent: int | None = None) -> None:
        """`spent` is None while it has yet to be recalled."""
        self._changed = threading.Condition()
        self.spent = spent or 0
        self._in_flight = 0
        self._recalled = spent is not None

    def recall(self, spent_before: Callable[[], int]) -> None:
        """Count what the conversation spent in earlier processes. Only the first call does anything."""
        with self._changed:
            if not self._recalled:
                self.spent = max(self.spent, spent_before())
                self._recalled = True

    def take(self, wanted: int, limit: int | None, deadline: Deadline) -> int:
        """Up to `wanted` slots; none only if the budget is spent for certain."""
        with self._changed:
            if limit is not None:
                # The last slots may be with lookups that are about to fail.
                while self.spent < limit <= self.spent + self._in_flight:
                    deadline.check_interrupt()
                    self._changed.wait(min(POLL_SECONDS, deadline.remaining()))
                wanted = max(0, min(wanted, limit - self.spent - self._in_flight))
            self._in_flight += wanted
            return wanted

    def settle(self, taken: int, cost: int) -> None:
        with self._changed:
            self._in_flight -= taken
            self.spent += cost
            self._changed.notify_all()
