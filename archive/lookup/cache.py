"""The sources that save a bill: the cache, and the joining of identical requests."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from datetime import timedelta
from sqlite3 import Connection
from typing import Any, NamedTuple

from pydantic import ValidationError

from ..base import process
from ..base.dates import today
from ..base.deadline import POLL_SECONDS, Deadline
from ..base.errors import ToolError
from ..base.source import Outcome, Reply, Request, Source
from ..base.wire import Capture, SearchReply
from ..ledger import store
from ..ledger.database import StoreError
from ..ledger.recorder import Recorder
from ..ledger.store import Reuse, Stored, request_text
from .evidence_filter import EvidenceFilter

# A day is still being crawled for this long after it ends.
SETTLING = timedelta(days=2)

_under_way: dict[tuple[str, str], Future[Reply | None]] = {}


class Keys(NamedTuple):
    """Spells a request as the store has it, today and in format 1."""

    base_url: str
    old_request: Callable[[Request], dict[str, Any] | None]

    def current(self, request: Request) -> str:
        return request_text(self.base_url + request.path, request.body)

    def format_1(self, request: Request) -> str:
        return request_text(self.base_url + request.path, self.old_request(request) or request.body)


def reply_in(stored: Stored, request: Request) -> Reply:
    try:
        if request.path == "/search":
            return SearchReply.model_validate_json(stored.reply)
        return Capture.model_validate_json(stored.reply)
    except ValidationError:
        raise StoreError("The store holds a damaged reply.") from None


class Cache(NamedTuple):
    """Answers what it can from the store, and keeps the other replies. It may raise store_failed."""

    inner: Source
    recorder: Recorder
    keys: Keys
    evidence_filter: EvidenceFilter

    def get(self, requests: Sequence[Request]) -> list[Outcome]:
        found = self.recorder.read(lambda db: [self._find(db, each) for each in requests], will_pay=True)
        found = found or [None] * len(requests)
        missing = [request for request, outcome in zip(requests, found, strict=True) if not outcome]
        bought = iter(self.inner.get(missing))
        return [outcome or self.keep(next(bought)) for outcome in found]

    def keep(self, outcome: Outcome) -> Outcome:
        request, reply = outcome.request, outcome.reply
        if isinstance(reply, ToolError):
            return outcome
        answered = [request]
        if isinstance(reply, Capture):
            # A result names the archived URL, and the model will read on with that.
            for url in {page.url for page in reply.pages} - {request.body["url"]}:
                answered.append(Request(request.path, {**request.body, "url": url}))
        reuse, body = self._reuse(request, reply), reply.model_dump(exclude_defaults=True)
        copies = [
            store.new_reply(self.keys.current(each), self.recorder.conversation.id, reuse, body)
            for each in answered
        ]
        name = copies[0].name

        def write(db: Connection) -> None:
            if first := self._find(db, request):
                self.recorder.is_overtaken |= first.stored_as != name
            else:
                for copy in copies:
                    store.add_reply(db, copy)

        self.recorder.defer(write)
        return outcome._replace(stored_as=name)

    def _find(self, db: Connection, request: Request) -> Outcome | None:
        key, conversation = self.keys.current(request), self.recorder.conversation.id
        for stored in store.replies(db, key, lambda: self.keys.format_1(request), conversation, replay=False):
            if self.evidence_filter.passes_any_of(reply := reply_in(stored, request)):
                return Outcome(request, reply, stored_as=stored.name, from_store=True)
        return None

    def _reuse(self, request: Request, reply: Reply) -> Reuse:
        """Decide who may use this reply again."""
        is_settled = today() - self.evidence_filter.as_of > SETTLING
        if isinstance(reply, SearchReply):
            if is_settled and reply.hits and not reply.degraded:
                return "always"
            return "replay"
        has_text = any(page.has_text(or_summary="summarize" in request.body) for page in reply.pages)
        if not (has_text or reply.leads_on):
            return "replay"
        if is_settled:
            return "always"
        return "conversation"


class Joining(NamedTuple):
    """Lets identical requests that are under way together share one reply, and so one bill."""

    cache: Cache
    deadline: Deadline

    def get(self, requests: Sequence[Request]) -> list[Outcome]:
        path = self.cache.recorder.profile.store_path
        keys = [(path, self.cache.keys.current(request)) for request in requests]
        by_key = dict(zip(keys, requests, strict=True))
        ours: dict[tuple[str, str], Future[Reply | None]] = {}
        outcomes: dict[tuple[str, str], Outcome] = {}
        try:
            self.deadline.check_interrupt()
            for key in sorted(by_key):  # always in one order, so that no two calls wait for each other
                future: Future[Reply | None] = Future()
                if reply := self._wait_or_claim(key, future):
                    outcomes[key] = self.cache.keep(Outcome(by_key[key], reply, from_store=True))
                else:
                    ours[key] = future
            if ours:
                outcomes |= zip(ours, self.cache.get([by_key[key] for key in ours]), strict=True)
        except ToolError as error:
            outcomes = {key: outcomes.get(key) or Outcome(by_key[key], error) for key in by_key}
        finally:
            for key, future in ours.items():
                _under_way.pop(key, None)
                future.set_result(_to_share(outcomes.get(key)))
        in_order = []
        for key in keys:
            in_order.append(outcomes[key])
            # Two redirects in one call may lead to the same page, which is billed once.
            outcomes[key] = outcomes[key]._replace(billed=0)
        return in_order

    def _wait_or_claim(self, key: tuple[str, str], ours: Future[Reply | None]) -> Reply | None:
        """Return another call's reply, or None once the request is ours to make."""
        while (theirs := _under_way.setdefault(key, ours)) is not ours:
            while wait([theirs], POLL_SECONDS).not_done:
                self.deadline.check_interrupt()
                self.deadline.remaining()
            if reply := theirs.result():
                return reply
        return None


def _to_share(outcome: Outcome | None) -> Reply | None:
    """Return a reply that was bought. A failure is not shared, and a stored reply may be one chat's own."""
    if outcome is None or outcome.from_store or isinstance(outcome.reply, ToolError):
        return None
    return outcome.reply


@process.forgets
def _forget(forked: bool) -> None:
    _under_way.clear()
