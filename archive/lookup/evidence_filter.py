"""The checks that every record passes on its way to the model, fresh or stored."""

import logging
from dataclasses import dataclass
from datetime import date
from typing import Literal

from ..base.dates import is_after, utc_day
from ..base.domains import is_within
from ..base.errors import ToolError
from ..base.source import Reply
from ..base.wire import Hit, Record, SearchReply
from ..ledger.rows import Withheld
from .datelines import own_day

log = logging.getLogger(__name__)

Objection = Literal["late", "undated", "blocked_domain", "other_domain", "other_corpus"]

_DAYS_AHEAD_OF_UTC = 1
"""A page dates itself in its own time zone, and tomorrow's paper is online tonight."""


@dataclass(frozen=True)
class EvidenceFilter:
    as_of: date
    pinned: bool
    blocked_domains: tuple[str, ...]
    corpus: tuple[str, ...]
    allowed_hits: tuple[str, ...] = ()
    unwanted_hits: tuple[str, ...] = ()
    """The service may not have kept to the model's own two lists."""

    def blocks(self, url: str) -> bool:
        return bool(self.blocked_domains) and is_within(url, self.blocked_domains)

    def passes_any_of(self, reply: Reply) -> bool:
        if isinstance(reply, SearchReply):
            return not all(map(self.objection, reply.hits))
        return not any(self.objection(page) or self.blocks(page.target) for page in reply.pages)

    def withhold(self, record: Record) -> Withheld | None:
        """Log a record that must not be shown, and return the ledger's note of it."""
        if not (why := self.objection(record)):
            return None
        message = "Withheld %r (%s; crawled %r, as_of %s)."
        if why == "other_corpus":
            message += " A misspelt name in the corpus setting is the likely cause."
        log.warning(message, record.url, why, record.crawl_date, self.as_of)
        return Withheld(url=record.url, crawl_date=record.crawl_date, why=why)

    def objection(self, record: Record) -> Objection | None:
        """Say why the model must not see this record, if it must not."""
        crawled = utc_day(record.crawl_date)
        stamps = [record.crawl_date]
        if self.pinned or not crawled:
            # A publisher's date can show that a record is late, but never that it is early.
            stamps.append(record.publish_date)
        if any(is_after(stamp, self.as_of) for stamp in stamps if stamp):
            return "late"
        if self.pinned and (own_day(record.url, *record.texts) - self.as_of).days > _DAYS_AHEAD_OF_UTC:
            return "late"
        if self.pinned and not crawled:
            return "undated"
        if self.blocks(record.url) or self.blocks(record.host or ""):
            return "blocked_domain"
        if not isinstance(record, Hit):
            return None
        is_allowed = not self.allowed_hits or is_within(record.url, self.allowed_hits)
        if not is_allowed or (self.unwanted_hits and is_within(record.url, self.unwanted_hits)):
            return "other_domain"
        if self.corpus and record.corpus and record.corpus not in self.corpus:
            return "other_corpus"
        return None


def blocked() -> ToolError:
    return ToolError("blocked", "The user has blocked this domain.")


def withheld(*, isolated: bool = False) -> ToolError:
    # The same words whatever the reason: that a later record exists is itself news.
    cause = "The archive's answer did not pass this run's checks, so none of it is shown."
    return ToolError("withheld", cause, isolated=isolated)
