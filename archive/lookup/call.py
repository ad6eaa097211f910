"""What is decided once for a tool call, and what each of its searches and pages comes to."""

from typing import NamedTuple

from ..base.deadline import Deadline
from ..base.errors import ToolError
from ..base.source import Outcome, Source
from ..base.wire import Page, SearchReply
from ..host.settings import Settings
from ..ledger.rows import Withheld
from .evidence_filter import EvidenceFilter


class Call(NamedTuple):
    source: Source
    evidence_filter: EvidenceFilter
    settings: Settings
    deadline: Deadline


class Lookup(NamedTuple):
    name: str
    """By this the audit sees that a lookup which failed was answered later."""
    found: SearchReply | Page | ToolError
    """Only what has passed the filter."""
    outcomes: tuple[Outcome, ...] = ()
    withheld: tuple[Withheld, ...] = ()
