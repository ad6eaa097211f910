"""The checks that every record passes on its way to the model, fresh or stored."""

from dataclasses import dataclass
from datetime import date
from typing import Literal

from ..base.dates import utc_day
from ..base.replies import Hit, Record
from ..base.urls import is_within

Objection = Literal["late", "undated", "blocked_domain", "other_corpus"]


@dataclass(frozen=True)
class Screen:
    as_of: date
    pinned: bool
    blocked_domains: tuple[str, ...]
    corpus: tuple[str, ...]

    def blocks(self, url: str) -> bool:
        return bool(self.blocked_domains) and is_within(url, self.blocked_domains)

    def objection(self, record: Record) -> Objection | None:
        """Why the model must not see this record, if it must not."""
        crawled = utc_day(record.crawl_date)
        # A publisher's date can show that an undated record is late, but never that it is early.
        day = crawled or utc_day(record.publish_date)
        if day and day > self.as_of:
            return "late"
        if self.pinned and not crawled:
            return "undated"
        if self.blocks(record.url) or self.blocks(record.host or ""):
            return "blocked_domain"
        if isinstance(record, Hit) and self.corpus and record.corpus and record.corpus not in self.corpus:
            return "other_corpus"
        return None
