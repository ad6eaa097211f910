"""One tool call's way to evidence (the budget, then the store or the service), and its ledger entry."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from functools import partial
from typing import Any, TypeVar

from pydantic import BaseModel

from ..backsearch_client import Client
from ..base.dates import today
from ..base.deadline import Deadline
from ..base.errors import ToolError
from ..host import hermes
from ..ledger.recorder import Recorder
from ..ledger.store import Row
from .lookups import Lookup
from .screen import Screen

# A day is still being crawled for this long after it ends.
SETTLING = timedelta(days=2)

T = TypeVar("T")


@dataclass
class Entry:
    """The detail of a call's ledger row. These names are part of the store's format."""

    tool: str
    arguments: object = None
    requested_as_of: str | None = None
    as_of: str | None = None
    outcome: str = "ok"
    partial: bool = False
    billed: int = 0
    lookups: int = 0
    from_store: bool = False
    seconds: float = 0.0
    delivered: list[Row] = field(default_factory=list)
    withheld: list[Row] = field(default_factory=list)
    failures: list[Row] = field(default_factory=list)

    def add_delivery(self, url: str, crawl_date: str | None, text: str) -> None:
        digest = hashlib.sha256(text.encode()).hexdigest()
        self.delivered.append({"url": url, "crawl_date": crawl_date, "text_sha256": digest})

    def add_failure(self, error: ToolError) -> None:
        self.failures.append({"code": error.code, "status": error.status, "cause": error.cause})


class Call:
    def __init__(self, recorder: Recorder, entry: Entry, as_of: date, key: str) -> None:
        self._settings = recorder.profile.settings
        self.screen = Screen(as_of, bool(recorder.pin), self._settings.blocked_domains, self._settings.corpus)
        self.entry = entry
        self._recorder = recorder
        self._deadline = Deadline(hermes.is_interrupted)
        self._client = Client(recorder.profile.base_url, key, self._deadline)
        self._all_stored = True

    def look_up(self, lookup: Lookup[T]) -> T:
        (outcome,) = self.look_up_all([lookup])
        if isinstance(outcome, ToolError):
            raise outcome
        return outcome

    def look_up_all(self, lookups: Sequence[Lookup[T]]) -> list[T | ToolError]:
        """Each lookup's outcome, in order. They run together as far as the budget is sure to reach."""
        budget, limit = self._recorder.session.conversation.budget, self._settings.max_lookups
        if limit is not None:
            budget.recall(lambda: sum(row.get("lookups", 0) for row in self._recorder.earlier_rows()))
        outcomes: list[T | ToolError] = []
        while waiting := lookups[len(outcomes) :]:
            taken = budget.take(len(waiting), limit, self._deadline)
            if not taken:
                spent = ToolError("budget_spent", f"This conversation has used its {limit} lookups.")
                return outcomes + [spent] * len(waiting)
            answered = 0
            try:
                wave = list(map(self._screened, waiting, self._replies(waiting[:taken])))
                answered = sum(not isinstance(outcome, ToolError) for outcome in wave)
            finally:
                budget.settle(taken, answered)
                self.entry.lookups += answered
                self.entry.billed = self._client.billed
            outcomes += wave
        return outcomes

    def _replies(self, lookups: Sequence[Lookup[T]]) -> list[BaseModel | ToolError]:
        stored = [self._recorder.reply(self._key(each), each.reply_type) for each in lookups]
        jobs = [partial(self._ask, each) for each, found in zip(lookups, stored, strict=True) if not found]
        self.entry.from_store = self._all_stored = self._all_stored and not jobs
        fresh = iter(self._deadline.run_all(jobs) if jobs else ())
        return [found or next(fresh) for found in stored]

    def _ask(self, lookup: Lookup[T]) -> BaseModel:
        if self._settings.cache == "replay":
            raise ToolError("not_recorded", "This run is a replay, and this request is not in the recording.")
        reply = lookup.ask(self._client, self.screen)
        reuse = lookup.reuse(reply, settled=today() - self.screen.as_of > SETTLING)
        for answered, answer in [(lookup, reply), *lookup.also_answered(reply)]:
            self._recorder.keep_reply(self._key(answered), reuse, answer)
        return reply

    def _screened(self, lookup: Lookup[T], reply: BaseModel | ToolError) -> T | ToolError:
        if isinstance(reply, ToolError):
            return reply
        try:
            return lookup.accept(reply, self.screen, self.entry.withheld)
        except ToolError as error:
            return error

    def _key(self, lookup: Lookup[Any]) -> str:
        # Part of the store's format: written any other way, no recorded reply would be found again.
        return json.dumps([self._recorder.profile.base_url + lookup.path, lookup.request], sort_keys=True)
