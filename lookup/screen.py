"""The checks that every record passes on its way to the model, fresh or stored."""

import logging
from dataclasses import dataclass
from datetime import date
from typing import Literal

from ..base.dates import is_after, utc_day
from ..base.domains import is_within
from ..base.errors import ToolError
from ..base.replies import Hit, Record
from ..ledger.rows import CallRow, Withheld

log = logging.getLogger(__name__)

Objection = Literal["late", "undated", "blocked_domain", "other_domain", "other_corpus"]


@dataclass(frozen=True)
class Screen:
    as_of: date
    pinned: bool
    blocked_domains: tuple[str, ...]
    corpus: tuple[str, ...]
    allowed_hits: tuple[str, ...] = ()
    unwanted_hits: tuple[str, ...] = ()
    """The model's own two lists, which the service may not have kept to."""

    def blocks(self, url: str) -> bool:
        return is_within(url, self.blocked_domains)

    def withhold(self, record: Record, row: CallRow) -> Objection | None:
        """The objection to a record, if there is one, which is also noted in the call's row and the log."""
        if why := self.objection(record):
            row.withheld.append(Withheld(url=record.url, crawl_date=record.crawl_date, why=why))
            message = "Withheld %r (%s; crawled %r, as_of %s)."
            if why == "other_corpus":
                message += " A misspelt name in the corpus setting is the likely cause."
            log.warning(message, record.url, why, record.crawl_date, self.as_of)
        return why

    def objection(self, record: Record) -> Objection | None:
        """Why the model must not see this record, if it must not."""
        crawled = utc_day(record.crawl_date)
        # A publisher's date can show that a record is late, but never that it is early.
        stamps = [record.crawl_date, record.publish_date if self.pinned or not crawled else None]
        if any(is_after(stamp, self.as_of) for stamp in stamps):
            return "late"
        if self.pinned and not crawled:
            return "undated"
        if self.blocks(record.url) or self.blocks(record.host or ""):
            return "blocked_domain"
        is_allowed = not self.allowed_hits or is_within(record.url, self.allowed_hits)
        if not is_allowed or is_within(record.url, self.unwanted_hits):
            return "other_domain"
        if isinstance(record, Hit) and self.corpus and record.corpus and record.corpus not in self.corpus:
            return "other_corpus"
        return None


def blocked() -> ToolError:
    return ToolError("blocked", "The user has blocked this domain.")


def withheld(*, isolated: bool = False) -> ToolError:
    # The same words whatever the reason: that a later record exists is itself news.
    cause = "The archive's answer did not pass this run's checks, so none of it is shown."
    return ToolError("withheld", cause, isolated=isolated)
