"""Chooses what answers a call: the service, the cache before it, or a replay; all within the budget."""

from collections.abc import Sequence
from typing import NamedTuple

from ..backsearch_client import Client, Service
from ..base.deadline import Deadline
from ..base.errors import ToolError
from ..base.source import Outcome, Request, Source
from ..ledger.budget import Budget
from ..ledger.recorder import Recorder
from .cache import Cache, Joining, Keys, OldRequest
from .replay import Replay
from .screen import Screen


def choose(recorder: Recorder, key: str, screen: Screen, deadline: Deadline, old: OldRequest) -> Source:
    profile, keys = recorder.profile, Keys(recorder.profile.base_url, old)
    service = Service(profile.base_url, key, profile.ca_bundles)
    source: Source = Client(service, deadline, patient=screen.pinned, meter=recorder.session.meter)
    if profile.settings.cache == "replay":
        source = Replay(recorder, keys)
    elif profile.settings.cache == "on":
        source = Joining(Cache(source, recorder, keys, screen), deadline)
    elif screen.pinned:
        recorder.read_before_paying(lambda db: None)
    return Budgeted(source, recorder.budget(), profile.settings.max_lookups, deadline)


class Budgeted(NamedTuple):
    """Keeps to max_lookups. It never raises, so that no outcome which was paid for is lost."""

    inner: Source
    budget: Budget
    limit: int | None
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
        """The first requests, as far as the budget is sure to reach. A miss leaves room for the next."""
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
