"""One tool call's way to a reply: the budget, then the store or the service."""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import partial
from typing import Any, ClassVar, Generic, TypeVar

from pydantic import BaseModel, ValidationError

from ..backsearch_client import Client, Service
from ..base.dates import today
from ..base.deadline import Deadline
from ..base.errors import ToolError
from ..host import hermes
from ..ledger import store
from ..ledger.database import StoreError
from ..ledger.recorder import Recorder
from ..ledger.rows import Asked, CallRow, Delivery, Failure, request_text
from ..ledger.store import Reuse, Stored
from . import flights
from .screen import Screen

# A day is still being crawled for this long after it ends.
SETTLING = timedelta(days=2)

Reply = TypeVar("Reply", bound=BaseModel)


@dataclass(frozen=True)
class Lookup(ABC, Generic[Reply]):
    """One question to the archive. Its reply depends on `request` alone, which is its key in the store."""

    request: dict[str, Any]
    screen: Screen
    formerly: dict[str, Any] | None = None
    """The request that the first release made of the same call, if that was another."""
    path: ClassVar[str]
    reply_type: ClassVar[type[BaseModel]]

    @abstractmethod
    def ask(self, client: Client) -> Reply: ...

    @abstractmethod
    def reuse(self, reply: Reply, *, settled: bool) -> Reuse:
        """Who may use this reply again, given whether its day is still being crawled."""

    @abstractmethod
    def shows_anything(self, reply: Reply) -> bool: ...

    def cost(self, reply: Reply) -> int:
        return 1

    def also_answered(self, reply: Reply) -> list[dict[str, Any]]:
        return []


@dataclass
class _Errand(Generic[Reply]):
    """A lookup on its way, and what the ledger will say of it."""

    lookup: Lookup[Reply]
    client: Client
    asked: Asked
    formerly: str
    from_store: bool = False

    def read(self, stored: Stored) -> Any:
        try:
            return self.lookup.reply_type.model_validate_json(stored.reply)
        except ValidationError:
            raise StoreError("The store holds a damaged reply.") from None

    def is_useful(self, stored: Stored) -> bool:
        return self.lookup.shows_anything(self.read(stored))


class Call:
    """What is decided once for a call, and its ledger row."""

    def __init__(self, recorder: Recorder, row: CallRow, as_of: date, key: str) -> None:
        self.profile = recorder.profile
        self.settings = recorder.profile.settings
        self.as_of = as_of
        self.pinned = bool(recorder.pin)
        self.row = row
        blocked = self.settings.blocked_domains + self.profile.hermess_blocks
        self.screen = Screen(as_of, self.pinned, blocked, self.settings.corpus)
        self.deadline = Deadline(hermes.is_interrupted)
        self._recorder = recorder
        self._service = Service(self.profile.base_url, key, self.profile.ca_bundles)

    def look_up(self, lookups: Sequence[Lookup[Reply]]) -> list[Reply | ToolError]:
        """Each lookup's outcome, in order. They run together as far as the budget is sure to reach."""
        budget, limit = self._recorder.budget(), self.settings.max_lookups
        errands = [self._errand(lookup) for lookup in lookups]
        outcomes: list[Reply | ToolError] = []
        while waiting := errands[len(outcomes) :]:
            wave = waiting[: budget.take(len(waiting), limit, self.deadline)]
            if not wave:
                cause = f"This conversation has used its {limit} lookups."
                return outcomes + [self._noted(each, ToolError("budget_spent", cause)) for each in waiting]
            try:
                outcomes += [*map(self._noted, wave, self._run(wave))]
            finally:
                budget.settle(len(wave), sum(errand.asked.cost for errand in wave))
            for outcome in outcomes:
                if isinstance(outcome, ToolError) and outcome.code in ("interrupted", "store_failed"):
                    raise outcome
        return outcomes

    def name_request(self, kind: str, request: object) -> str:
        """By this name the audit sees that a request which failed was answered later."""
        name = f"{kind}:{store.digest(json.dumps(request, sort_keys=True))[:16]}"
        self.row.request = self.row.request or name
        return name

    def note_delivery(self, url: str, crawl_date: str | None, text: str) -> None:
        self.row.delivered.append(Delivery(url=url, crawl_date=crawl_date, text_sha256=store.digest(text)))

    def _errand(self, lookup: Lookup[Reply]) -> _Errand[Reply]:
        endpoint = self.profile.base_url + lookup.path
        client = Client(self._service, self.deadline, patient=self.pinned)
        formerly = request_text(endpoint, lookup.formerly or lookup.request)
        return _Errand(lookup, client, Asked(endpoint=endpoint, request=lookup.request), formerly)

    def _run(self, wave: list[_Errand[Reply]]) -> list[Reply | ToolError]:
        answer = self._replay if self._recorder.is_replay else self._answer
        jobs = [partial(answer, errand) for errand in wave]
        try:
            if self._recorder.is_replay:  # one by one, since a recording has an order
                return [outcome for job in jobs for outcome in self.deadline.run_all([job])]
            return self.deadline.run_all(jobs)
        except ToolError as interrupt:
            return [interrupt] * len(wave)

    def _answer(self, errand: _Errand[Reply]) -> Reply:
        lookup, request = errand.lookup, errand.asked.text
        # With the cache off, every call asks for itself.
        key = (self.profile.store_path, request) if self.settings.cache == "on" else object()
        with flights.joining(key, self.deadline) as flight:
            if flight.done():
                reply: Reply = flight.result()
            elif stored := self._recorder.reusable(request, errand.formerly, errand.is_useful):
                return self._from_store(errand, stored)
            else:
                reply = self._buy(errand)
                flight.set_result(reply)
            reuse = lookup.reuse(reply, settled=today() - self.as_of > SETTLING)
            aliases = [request_text(errand.asked.endpoint, each) for each in lookup.also_answered(reply)]
            body = reply.model_dump(exclude_defaults=True)
            copies = [
                store.new_reply(each, self._recorder.session.conversation.id, reuse, body)
                for each in (request, *aliases)
            ]
            kept = self._recorder.keep(copies, request, errand.is_useful)
            return self._from_store(errand, kept) if kept else reply

    def _buy(self, errand: _Errand[Reply]) -> Reply:
        episode = self._recorder.session.episode
        if not (episode and episode.purse):
            return errand.lookup.ask(errand.client)
        purse = episode.purse
        if not purse.budget.take(1, purse.limit, self.deadline):
            episode.halted = purse.refusal
            raise ToolError("budget_spent", purse.refusal)
        try:
            return errand.lookup.ask(errand.client)
        finally:
            purse.budget.settle(1, errand.client.billed)

    def _replay(self, errand: _Errand[Reply]) -> Reply:
        outcome = self._recorder.replayed(errand.asked, errand.formerly)
        if isinstance(outcome, Failure):
            raise ToolError(outcome.code, outcome.cause, status=outcome.status, isolated=outcome.isolated)
        try:
            return self._from_store(errand, outcome)
        except StoreError as error:
            raise ToolError("store_failed", str(error)) from None

    def _from_store(self, errand: _Errand[Reply], stored: Stored) -> Reply:
        errand.asked.reply, errand.from_store = stored.name, not errand.client.billed
        reply: Reply = errand.read(stored)
        return reply

    def _noted(self, errand: _Errand[Reply], outcome: Reply | ToolError) -> Reply | ToolError:
        row, asked, billed = self.row, errand.asked, errand.client.billed
        if isinstance(outcome, ToolError):
            asked.cost, asked.failure = asked.cost or billed, failure_of(outcome)
        else:
            asked.cost = errand.lookup.cost(outcome)
        if not (asked.failure and asked.failure.code == "budget_spent"):
            row.from_store = errand.from_store and (row.from_store or not row.asked)
        row.asked.append(asked.model_copy())  # a thread that has timed out may still write to its own
        row.lookups += asked.cost
        row.billed += billed
        row.billed_fetches = (row.billed_fetches or 0) + billed * ("url" in asked.request)
        return outcome


def failure_of(error: ToolError) -> Failure:
    return Failure(**{name: getattr(error, name) for name in Failure.model_fields})
