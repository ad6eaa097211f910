"""Reads a conversation's ledger and says whether its result can be trusted."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ..base.dates import utc_day
from . import sessions, store
from .rows import CallRow, Row

LOST_WRITE = "the store failed, so the record is incomplete"
PARTLY_UNPINNED = "part of the conversation ran without a pin"

# The model's own doing, or the run working as it was set up. Any other failure cost it evidence.
_HARMLESS = frozenset(
    {"invalid_arguments", "no_capture", "budget_spent", "blocked", "withheld", "interrupted"}
)
# Statuses that fault the model's request. Others, such as a 404 on /search, fault the setup or the service.
_BAD_REQUEST = frozenset({400, 413, 414, 422})


@dataclass(frozen=True)
class Audit:
    session: str | None
    clean: bool
    reasons: list[str]
    cutoffs: list[str] = field(default_factory=list)
    newest_crawl_date: str | None = None
    calls: int = 0
    billed_requests: int = 0
    withheld: dict[str, int] = field(default_factory=dict)
    clamped_dates: int = 0
    blocked_tools: dict[str, int] = field(default_factory=dict)
    admitted_tools: dict[str, int] = field(default_factory=dict)
    failures: dict[str, int] = field(default_factory=dict)
    rows: list[dict[str, Any]] = field(default_factory=list, repr=False)


def audit_session(path: str, session_id: str | None) -> Audit:
    """Audit the conversation that a session is part of; with None, the latest."""
    try:
        with store.reading(path) as db:
            if db and session_id is None:
                session_id = store.latest_conversation(db, preferably_not=sessions.DIRECT_PREFIX)
            live = sessions.find(session_id) if session_id else None
            name = live.conversation.id if live else session_id
            rows = store.rows_of(db, name) if db and name else []
    except store.StoreError as error:
        return Audit(session_id, False, [str(error)])
    if not rows:
        return Audit(session_id, False, [f"nothing is recorded for {session_id or 'any session'} in {path}"])
    return _judge(rows)


def audit_all(path: str) -> list[Audit]:
    try:
        with store.reading(path) as db:
            audits = [_judge(rows) for rows in store.conversations(db)] if db else []
    except store.StoreError as error:
        return [Audit(None, False, [str(error)])]
    return sorted(audits, key=lambda each: each.rows[0]["time"]) or [audit_session(path, None)]


def _judge(rows: list[Row]) -> Audit:
    calls = [row for row in rows if row.kind == "call"]
    tools = [row for row in rows if row.kind == "tool"]
    reasons = list(dict.fromkeys([*_seal_reasons(rows), *_evidence_reasons(calls)]))
    return Audit(
        session=rows[0].conversation,
        clean=not reasons,
        reasons=reasons,
        cutoffs=list(dict.fromkeys(row.pin for row in rows if row.pin)),
        newest_crawl_date=max(map(_newest_crawl_day, calls), default="") or None,
        calls=len(calls),
        billed_requests=sum(call.billed for call in calls),
        withheld=dict(Counter(record.why for call in calls for record in call.withheld)),
        clamped_dates=sum(call.requested_as_of != call.as_of for call in calls),
        blocked_tools=dict(Counter(row.tool for row in tools if not row.allowed)),
        admitted_tools=dict(Counter(row.tool for row in tools if row.allowed)),
        failures=dict(Counter(failure.code for call in calls for failure in call.failures)),
        rows=[row.model_dump(exclude_unset=True) for row in rows],
    )


def _seal_reasons(rows: list[Row]) -> Iterator[str]:
    if not any(row.pin for row in rows):
        yield "the conversation was not pinned"
        return
    if not all(row.pin for row in rows):
        yield PARTLY_UNPINNED
    yield from (row.reason for row in rows if row.kind == "spoiled")

    started = {row.turn for row in rows if row.kind == "turn_start"}
    if not started:
        yield "no turn was recorded, so nothing shows that the model's requests were sealed"
    if started - {row.turn for row in rows if row.kind == "turn_end"}:
        yield "a turn has no end row: it is running, was cut short, ran outside the seal, or lost a write"
    live = sessions.find(rows[0].conversation)
    if live and live.conversation.lost_a_write:
        yield LOST_WRITE

    # A subagent may be pinned earlier than its parent, and has not seen what the parent has.
    newest: dict[str | None, str] = {}
    for row in rows:
        reader = row.session if row.parent_session else None
        if row.pin and newest.get(reader, "") > row.pin:
            yield f"the pin moved back to {row.pin} after later evidence had been delivered"
        if row.kind == "call":
            for informed in {reader, None}:
                newest[informed] = max(newest.get(informed, ""), _newest_crawl_day(row))


def _evidence_reasons(calls: list[CallRow]) -> Iterator[str]:
    short = Counter(
        failure.code
        for call in calls
        for failure in call.failures
        if failure.code not in _HARMLESS and failure.status not in _BAD_REQUEST
    )
    for code, count in short.items():
        yield f"evidence was missed: {code} ({count})"
    if any(call.partial for call in calls):
        yield "evidence was missed: a search got a partial answer"
    if any(record.why == "other_corpus" for call in calls for record in call.withheld):
        yield "evidence was missed: hits came from another corpus, so the corpus setting is probably misspelt"


def _newest_crawl_day(call: CallRow) -> str:
    days = (utc_day(record.crawl_date) for record in call.delivered)
    return max((day.isoformat() for day in days if day), default="")
