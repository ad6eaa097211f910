"""The two kinds of lookup: how each is asked, when its reply may be reused, and what of it is shown."""

import logging
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Self, TypeVar
from urllib.parse import urljoin

from pydantic import BaseModel

from ..backsearch_client import Client
from ..base.errors import ToolError
from ..base.replies import Capture, Page, Record, SearchReply
from ..base.urls import parse_url, respellings
from ..ledger.store import Reuse, Row
from .screen import Objection, Screen

log = logging.getLogger(__name__)

MAX_RESPELLINGS = 8
MAX_REDIRECTS = 3

BLOCKED = "The user has blocked this domain."
# The same words whatever the reason: that a later record exists is itself news.
_WITHHELD = "The archive's answer did not pass this run's checks, so none of it is shown."

T = TypeVar("T")


@dataclass(frozen=True)
class Lookup(ABC, Generic[T]):
    request: dict[str, Any]
    path: ClassVar[str]
    reply_type: ClassVar[type[BaseModel]]

    @abstractmethod
    def ask(self, client: Client, screen: Screen) -> BaseModel:
        """The service's final answer, after any retries."""

    @abstractmethod
    def reuse(self, reply: Any, *, settled: bool) -> Reuse:
        """Who may use this reply again, given whether its day is still being crawled."""

    def also_answered(self, reply: Any) -> list[tuple[Self, BaseModel]]:
        return []

    @abstractmethod
    def accept(self, reply: Any, screen: Screen, withheld: list[Row]) -> T:
        """What the model may see of a reply; the rest is added to `withheld`. Raises if that is all."""


class Search(Lookup[SearchReply]):
    path = "/search"
    reply_type = SearchReply

    def ask(self, client: Client, screen: Screen) -> SearchReply:
        return client.search(self.request)

    def reuse(self, reply: SearchReply, *, settled: bool) -> Reuse:
        return "always" if settled and reply.hits and not reply.degraded else "replay"

    def accept(self, reply: SearchReply, screen: Screen, withheld: list[Row]) -> SearchReply:
        if reply.malformed:
            log.warning("Left out %d hits that have no usable URL", reply.malformed)
        hits = [hit for hit in reply.hits if not _withhold(hit, screen, withheld)]
        if reply.degraded and not hits:
            raise ToolError("unavailable", "Part of the archive did not answer, and the rest gave nothing.")
        if reply.hits and not hits:
            raise ToolError("withheld", _WITHHELD)
        return reply.model_copy(update={"hits": hits})


class Fetch(Lookup[Page]):
    path = "/fetch"
    reply_type = Capture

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

    def reuse(self, reply: Capture, *, settled: bool) -> Reuse:
        if not self._final_page(reply):
            return "replay"
        return "always" if settled else "conversation"

    def also_answered(self, reply: Capture) -> list[tuple[Self, BaseModel]]:
        """The result names the archived URL, and the model will read on with that."""
        page = self._final_page(reply)
        if not page or page.url == self.request["url"]:
            return []
        return [(type(self)({**self.request, "url": page.url}), Capture(pages=[page]))]

    def accept(self, reply: Capture, screen: Screen, withheld: list[Row]) -> Page:
        for hop in reply.pages:
            objection = _withhold(hop, screen, withheld)
            if not objection and screen.blocks(_target(hop)):
                objection = "blocked_domain"
                withheld.append({"url": _target(hop), "crawl_date": None, "why": objection})
            if objection == "blocked_domain":
                raise ToolError("blocked", BLOCKED)
            if objection:
                raise ToolError("withheld", _WITHHELD)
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


def _withhold(record: Record, screen: Screen, withheld: list[Row]) -> Objection | None:
    if why := screen.objection(record):
        withheld.append({"url": record.url, "crawl_date": record.crawl_date, "why": why})
        message = "Withheld %r (%s; crawled %r, as_of %s)."
        if why == "other_corpus":
            message += " A misspelt name in the corpus setting is the likely cause."
        log.warning(message, record.url, why, record.crawl_date, screen.as_of)
    return why


def _target(page: Page) -> str:
    """Where a capture redirects to; "" if nowhere that the archive could hold."""
    if not page.redirect_to:
        return ""
    try:
        is_absolute = page.redirect_to.lower().startswith(("http://", "https://"))
        return parse_url(page.redirect_to if is_absolute else urljoin(page.url, page.redirect_to))
    except ValueError:
        return ""
