"""One tool call's way to a reply: the budget, then the store or the service."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import partial
from typing import Any, ClassVar, Generic, TypeVar

from pydantic import BaseModel

from ..backsearch_client import Client
from ..base.dates import today
from ..base.deadline import Deadline
from ..base.errors import ToolError
from ..host import hermes
from ..ledger.recorder import Recorder
from ..ledger.rows import CallRow, Delivery, Failure
from ..ledger.store import Reuse
from .screen import Screen

# A day is still being crawled for this long after it ends.
SETTLING = timedelta(days=2)

Reply = TypeVar("Reply", bound=BaseModel)


@dataclass(frozen=True)
class Lookup(ABC, Generic[Reply]):
    """One question to the archive. Its reply depends on `request` alone, which is its key in the store."""

    request: dict[str, Any]
    path: ClassVar[str]
    reply_type: ClassVar[type[BaseModel]]

    @abstractmethod
    def ask(self, client: Client) -> Reply: ...

    @abstractmethod
    def reuse(self, reply: Reply, *, settled: bool) -> Reuse:
        """Who may use this reply again, given whether its day is still being crawled."""

    def cost(self, reply: Reply) -> int:
        return 1

    def also_answered(self, reply: Reply) -> list[dict[str, Any]]:
        return []


class Call:
    """What is decided once for a call, and its ledger row."""

    def __init__(self, recorder: Recorder, row: CallRow, as_of: date, key: str) -> None:
        self.settings = recorder.profile.settings
        self.as_of = as_of
        self.pinned = bool(recorder.pin)
        self.row = row
        self.screen = Screen(as_of, self.pinned, self.settings.blocked_domains, self.settings.corpus)
        self.deadline = Deadline(hermes.is_interrupted)
        self._recorder = recorder
        self._key = key
        self._all_stored = True

    def look_up(self, lookups: Sequence[Lookup[Reply]]) -> list[Reply | ToolError]:
        """Each lookup's outcome, in order. They run together as far as the budget is sure to reach."""
        budget, limit = self._recorder.budget(), self.settings.max_lookups
        outcomes: list[Reply | ToolError] = []
        while waiting := lookups[len(outcomes) :]:
            taken = budget.take(len(waiting), limit, self.deadline)
            if not taken:
                spent = ToolError("budget_spent", f"This conversation has used its {limit} lookups.")
                return outcomes + [spent] * len(waiting)
            cost = 0
            try:
                for lookup, outcome in zip(waiting, self._replies(waiting[:taken]), strict=False):
                    cost += 0 if isinstance(outcome, ToolError) else lookup.cost(outcome)
                    outcomes.append(outcome)
            finally:
                budget.settle(taken, cost)
                self.row.lookups += cost
        return outcomes

    def name_request(self, kind: str, request: object) -> str:
        """By this name the audit sees that a request which failed was answered later."""
        name = f"{kind}:{hashlib.sha256(json.dumps(request, sort_keys=True).encode()).hexdigest()[:16]}"
        self.row.request = self.row.request or name
        return name

    def note_delivery(self, url: str, crawl_date: str | None, text: str) -> None:
        digest = hashlib.sha256(text.encode()).hexdigest()
        self.row.delivered.append(Delivery(url=url, crawl_date=crawl_date, text_sha256=digest))

    def _replies(self, lookups: Sequence[Lookup[Any]]) -> list[Any]:
        stored = [self._recorder.reply(self._key_of(each, each.request), each.reply_type) for each in lookups]
        missing = [each for each, found in zip(lookups, stored, strict=True) if not found]
        clients = [
            Client(self._recorder.profile.base_url, self._key, self.deadline, patient=self.pinned)
            for _ in missing
        ]
        self.row.from_store = self._all_stored = self._all_stored and not missing
        try:
            fresh = iter(self.deadline.run_all([*map(partial(partial, self._ask), missing, clients)]))
        finally:
            self.row.billed += sum(client.billed for client in clients)
        return [found or next(fresh) for found in stored]

    def _ask(self, lookup: Lookup[Reply], client: Client) -> Reply:
        if self.settings.cache == "replay":
            raise ToolError("not_recorded", "This run is a replay, and this request is not in the recording.")
        reply = lookup.ask(client)
        reuse = lookup.reuse(reply, settled=today() - self.as_of > SETTLING)
        for request in (lookup.request, *lookup.also_answered(reply)):
            self._recorder.keep_reply(self._key_of(lookup, request), reuse, reply)
        return reply

    def _key_of(self, lookup: Lookup[Any], request: dict[str, Any]) -> str:
        # Part of the store's format: written any other way, no recorded reply would be found again.
        return json.dumps([self._recorder.profile.base_url + lookup.path, request], sort_keys=True)


def failure_of(error: ToolError) -> Failure:
    return Failure(
        code=error.code,
        status=error.status,
        cause=error.cause,
        request=error.request,
        isolated=error.isolated,
    )
