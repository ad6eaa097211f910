"""From a request to checked evidence: the budget, then the store or the service, then the screen."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any, ClassVar, Protocol, TypeVar
from urllib.parse import urljoin

from pydantic import BaseModel

from .backsearch_client import Client
from .backtest.recorder import Recorder
from .backtest.store import Reuse, Row
from .deadline import Deadline
from .errors import ToolError
from .evidence.dates import today
from .evidence.screen import Screen
from .evidence.urls import parse_url, respellings
from .replies import Capture, Page, Record, SearchReply

log = logging.getLogger(__name__)

MAX_RESPELLINGS = 8
MAX_REDIRECTS = 3
# A day is still being crawled for this long after it ends.
SETTLING = timedelta(days=2)

T = TypeVar("T", covariant=True)


class Lookup(Protocol[T]):
    path: ClassVar[str]
    reply_type: ClassVar[type[BaseModel]]

    @property
    def request(self) -> dict[str, Any]: ...

    def ask(self, client: Client, screen: Screen) -> BaseModel:
        """The service's final answer, after any retries."""

    def filed_under(self, reply: Any, *, settled: bool) -> list[tuple[dict[str, Any], Reuse, BaseModel]]:
        """The requests that this reply answers, and who may use it again."""

    def accept(self, reply: Any, screen: Screen, withheld: list[Row]) -> T:
        """What the model may see of a reply. Raises if that is nothing."""


@dataclass(frozen=True)
class Search:
    request: dict[str, Any]
    path: ClassVar[str] = "/search"
    reply_type: ClassVar[type[BaseModel]] = SearchReply

    def ask(self, client: Client, screen: Screen) -> SearchReply:
        return client.search(self.request)

    def filed_under(
        self, reply: SearchReply, *, settled: bool
    ) -> list[tuple[dict[str, Any], Reuse, BaseModel]]:
        return [
            (self.request, "always" if settled and reply.hits and not reply.degraded else "replay", reply)
        ]

    def accept(self, reply: SearchReply, screen: Screen, withheld: list[Row]) -> SearchReply:
        if reply.malformed:
            log.warning("Left out %d hits that have no usable URL", reply.malformed)
        hits = [hit for hit in reply.hits if not _withhold(hit, screen, withheld)]
        if reply.degraded and not hits:
            raise ToolError("unavailable", "Part of the archive did not answer, and the rest gave nothing.")
        if reply.hits and not hits:
            raise _withheld()
        return reply.model_copy(update={"hits": hits})


@dataclass(frozen=True)
class Fetch:
    request: dict[str, Any]
    path: ClassVar[str] = "/fetch"
    reply_type: ClassVar[type[BaseModel]] = Capture

    def ask(self, client: Client, screen: Screen) -> Capture:
        pages: list[Page] = []
        tried: set[str] = set()
        url = self.request["url"]
        while url and url not in tried and not screen.blocks(url) and len(pages) <= MAX_REDIRECTS:
            spare = MAX_RESPELLINGS - (len(tried) - len(pages))
            others = [other for other in respellings(url) if other not in tried and not screen.blocks(other)]
            for spelling in [url, *others[:spare]]:
                tried.add(spelling)
                if page := client.fetch({**self.request, "url": spelling}):
                    break
            if not page:
                break
            pages.append(page)
            # Where a late capture redirects to is itself news from the future.
            url = "" if screen.objection(page) else _target(page)
        return Capture(pages=pages)

    def filed_under(self, reply: Capture, *, settled: bool) -> list[tuple[dict[str, Any], Reuse, BaseModel]]:
        page = self._final_page(reply)
        if not page:
            return [(self.request, "replay", reply)]
        reuse: Reuse = "always" if settled else "conversation"
        filed: list[tuple[dict[str, Any], Reuse, BaseModel]] = [(self.request, reuse, reply)]
        if page.url != self.request["url"]:
            # The result names the archived URL, and the model will read on with that.
            filed.append(({**self.request, "url": page.url}, reuse, Capture(pages=[page])))
        return filed

    def accept(self, reply: Capture, screen: Screen, withheld: list[Row]) -> Page:
        for hop in reply.pages:
            if objection := _withhold(hop, screen, withheld):
                raise blocked() if objection == "blocked_domain" else _withheld()
            if screen.blocks(_target(hop)):
                withheld.append({"url": _target(hop), "crawl_date": None, "why": "blocked_domain"})
                raise blocked()
        if page := self._final_page(reply):
            return page
        if not reply.pages:
            raise ToolError("no_capture", "The archive has no capture of this URL as of that date.")
        if reply.pages[-1].redirect_to:
            raise ToolError("no_capture", "This URL redirects, and the redirects reach no archived page.")
        raise ToolError("no_capture", "The archive's capture of this URL has no text.")

    def _final_page(self, reply: Capture) -> Page | None:
        if not reply.pages or reply.pages[-1].redirect_to:
            return None
        page = reply.pages[-1]
        return page if page.text.strip() or ("summarize" in self.request and page.summary.strip()) else None


class Lookups:
    """The lookups of one tool call, and the tally of them that goes into its ledger row."""

    def __init__(self, recorder: Recorder, client: Client, deadline: Deadline, screen: Screen) -> None:
        self.screen = screen
        self.withheld: list[Row] = []
        self.answered = 0
        self.stored = 0
        self.asked = 0
        self._recorder = recorder
        self._client = client
        self._deadline = deadline

    def one(self, lookup: Lookup[T]) -> T:
        (outcome,) = self.all([lookup])
        if isinstance(outcome, ToolError):
            raise outcome
        return outcome

    def all(self, lookups: Sequence[Lookup[T]]) -> list[T | ToolError]:
        """Each lookup's outcome, in order. They run together as far as the budget is sure to reach."""
        budget = self._recorder.session.conversation.budget
        limit = self._recorder.profile.settings.max_lookups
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
                wave = self._together(waiting[:taken])
                answered = sum(not isinstance(outcome, ToolError) for outcome in wave)
            finally:
                budget.settle(taken, answered)
            self.answered += answered
            outcomes += wave
        return outcomes

    def _together(self, lookups: Sequence[Lookup[T]]) -> list[T | ToolError]:
        stored = [self._recorder.reply(self._key(each, each.request), each.reply_type) for each in lookups]
        missing = [each for each, reply in zip(lookups, stored, strict=True) if reply is None]
        self.stored += len(lookups) - len(missing)
        self.asked += len(missing)
        fresh = iter(
            self._deadline.run_all([partial(self._ask, each) for each in missing]) if missing else ()
        )
        outcomes: list[T | ToolError] = []
        for lookup, found in zip(lookups, stored, strict=True):
            reply = next(fresh) if found is None else found
            try:
                if isinstance(reply, ToolError):
                    raise reply
                outcomes.append(lookup.accept(reply, self.screen, self.withheld))
            except ToolError as error:
                outcomes.append(error)
        return outcomes

    def _ask(self, lookup: Lookup[T]) -> BaseModel:
        if self._recorder.profile.settings.cache == "replay":
            raise ToolError("not_recorded", "This run is a replay, and this request is not in the recording.")
        reply = lookup.ask(self._client, self.screen)
        for request, reuse, filed in lookup.filed_under(
            reply, settled=today() - self.screen.as_of > SETTLING
        ):
            self._recorder.keep_reply(self._key(lookup, request), reuse, filed)
        return reply

    def _key(self, lookup: Lookup[T], request: dict[str, Any]) -> str:
        # Part of the store's format: written any other way, no recorded reply would be found again.
        return json.dumps([self._recorder.profile.base_url + lookup.path, request], sort_keys=True)


def blocked() -> ToolError:
    return ToolError("blocked", "The user has blocked this domain.")


def _withheld() -> ToolError:
    # The same words whatever the reason: that a later record exists is itself news.
    return ToolError(
        "withheld", "The archive's answer did not pass this run's checks, so none of it is shown."
    )


def _withhold(record: Record, screen: Screen, withheld: list[Row]) -> str | None:
    objection = screen.objection(record)
    if objection:
        withheld.append({"url": record.url, "crawl_date": record.crawl_date, "why": objection})
        hint = (
            " A misspelt name in the corpus setting is the likely cause."
            if objection == "other_corpus"
            else ""
        )
        facts = (record.url, objection, record.crawl_date, screen.as_of, hint)
        log.warning("Withheld %r (%s; crawled %r, as_of %s).%s", *facts)
    return objection


def _target(page: Page) -> str:
    """Where a capture redirects to; "" if nowhere that the archive could hold."""
    if not page.redirect_to:
        return ""
    try:
        is_absolute = page.redirect_to.lower().startswith(("http://", "https://"))
        return parse_url(page.redirect_to if is_absolute else urljoin(page.url, page.redirect_to))
    except ValueError:
        return ""
