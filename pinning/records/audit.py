"""Reads a conversation's ledger and says whether its result can be trusted."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from ...archive.host import settings
from ...archive.ledger import pins, sessions, store
from ...archive.ledger.database import StoreError, reading
from ...archive.ledger.recorder import LOST_WRITE
from ...archive.ledger.rows import CallRow, Row
from .. import context, lineage
from ..findings import finding
from . import verdict

ORIGINS = {
    "mark": "a mark",
    "pin()": "pin()",
    "setting": "the setting as_of",
    "inherited": "a variable that may be another chat's",
    "episode": "its question",
}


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
    warnings: list[str] = field(default_factory=list)
    models: list[dict[str, Any]] = field(default_factory=list)
    billed_searches: int = 0
    billed_fetches: int = 0
    reason_codes: list[str] = field(default_factory=list)
    """There is a code for each of `reasons`, in the same order."""
    warning_codes: list[str] = field(default_factory=list)
    turns: list[dict[str, Any]] = field(default_factory=list)
    """Each pinned turn of the user's has its `session`, its `cutoff` and that cutoff's `origin`."""
    stores: list[str] = field(default_factory=list)
    cache_modes: list[str] = field(default_factory=list)

    @property
    def verdict(self) -> str:
        if self.clean:
            return "CLEAN"
        if "not_pinned" in self.reason_codes:
            return "NOT PINNED"
        return "SPOILED"


def unreadable_audit(session_id: str | None, error: StoreError) -> Audit:
    code, sentence = finding("no_record", why=error)
    return Audit(session_id, False, [sentence], reason_codes=[code])


def audit_conversation(session_id: str | None) -> Audit:
    """Audit a conversation of the active profile, in whichever store it used."""
    result = audit_session(store_of(session_id), session_id)
    with suppress(OSError, ValueError):
        # An ordinary chat that made no call is known only to Hermes.
        is_a_chat = not result.rows and session_id and context.session_record(session_id)
        if is_a_chat and session_id and not pins.read(settings.load(), session_id):
            result.reasons.insert(0, finding("not_pinned").sentence)
            result.reason_codes.insert(0, "not_pinned")
    return result


def latest_session() -> str | None:
    """Name Hermes's latest chat, or return None if Hermes has had none. Raises OSError."""
    latest = context.latest_chat()
    if not latest:
        return None
    for ancestor in lineage.ancestors(latest):  # /compress gives a chat an id that has had no turn yet
        if not ancestor.is_across_a_branch and pins.read(settings.load(), ancestor.id):
            return ancestor.id
    return latest


def store_of(session_id: str | None) -> str:
    """Return the store that a conversation really used, which a gateway's variables may have chosen."""
    profile = settings.load()
    is_just_named = profile.sources.get("store", "").endswith(" in environment")
    with suppress(OSError, ValueError):
        file = session_id and not is_just_named and pins.read(profile, session_id)
        if file and os.path.exists(file.store):
            return file.store
    return profile.store_path


def audit_session(path: str, session_id: str | None) -> Audit:
    """Audit the conversation that a session is part of; with None, the latest."""
    try:
        return audit_rows(recorded_rows(path, session_id))
    except StoreError as error:
        return unreadable_audit(session_id, error)


def audit_all(path: str) -> Iterator[Audit]:
    """Audit every conversation, one at a time, since a store's rows may not fit in memory."""
    is_empty = True
    try:
        for rows in store.conversations(path):
            is_empty = False
            yield audit_rows(rows)
    except StoreError as error:
        yield unreadable_audit(None, error)
    else:
        if is_empty:
            yield audit_session(path, None)


def recorded_rows(path: str, session_id: str | None) -> list[Row]:
    """Return a conversation's rows. Raises StoreError if there are none."""
    name, rows = session_id, []
    if session_id and (live := sessions.find(session_id)):
        name = live.conversation.id
    with reading(path) as db:
        if db and name is None:
            name = store.latest_conversation(db, preferably_not=sessions.DIRECT_PREFIX)
        if db and name:
            rows = store.rows_of(db, name)
    if not rows:
        raise StoreError(f"nothing is recorded for {session_id or 'any session'} in {path}")
    return rows


def audit_rows(rows: list[Row]) -> Audit:
    calls = [row for row in rows if row.kind == "call"]
    tools = [row for row in rows if row.kind == "tool"]
    reasons, warnings = verdict.judge(rows)
    ends = [row for row in rows if row.kind == "turn_end"]
    used = [use.model_dump(exclude={"released"}) for end in ends for use in end.models]
    starts = [row for row in rows if row.kind == "turn_start" and not row.parent_session]
    live = sessions.find(rows[0].conversation)
    is_a_chat = any(start.origin for start in starts)  # an episode has no flag to look for
    is_flagged = is_a_chat and pins.lost_turn_flag(settings.load(), rows[0].conversation).exists()
    if (is_flagged or (live and live.conversation.lost_a_write)) and LOST_WRITE not in reasons:
        reasons.append(LOST_WRITE)
    modes = [*(start.cache for start in starts), *(call.settings.get("cache") for call in calls)]
    return Audit(
        turns=[{"session": each.session, "cutoff": each.pin, "origin": each.origin} for each in starts],
        stores=list(dict.fromkeys(start.store for start in starts if start.store)),
        cache_modes=[mode for mode in dict.fromkeys(modes) if mode],
        session=rows[0].conversation,
        clean=not reasons,
        reasons=[each.sentence for each in reasons],
        reason_codes=[each.code for each in reasons],
        cutoffs=list(dict.fromkeys(row.pin for row in rows if row.pin)),
        newest_crawl_date=max(map(verdict.newest_crawl_day, calls), default="") or None,
        calls=len(calls),
        billed_requests=sum(call.billed for call in calls),
        withheld=dict(Counter(record.why for call in calls for record in call.withheld)),
        clamped_dates=sum(call.requested_as_of != call.as_of for call in calls),
        blocked_tools=dict(Counter(row.tool for row in tools if not row.allowed)),
        admitted_tools=dict(Counter(row.tool for row in tools if row.allowed)),
        failures=dict(Counter(failure.code for call in calls for failure in call.failures)),
        warnings=[each.sentence for each in warnings],
        warning_codes=[each.code for each in warnings],
        billed_searches=sum(call.billed - _billed_fetches(call) for call in calls),
        billed_fetches=sum(map(_billed_fetches, calls)),
        models=[use for n, use in enumerate(used) if use not in used[:n]],
        rows=[row.model_dump(exclude_unset=True) for row in rows],
    )


def _billed_fetches(call: CallRow) -> int:
    if call.billed_fetches is not None:
        return call.billed_fetches
    if call.tool == "backfetch":
        return call.billed
    # Format 1 has only the total, so a search that read pages is taken to have been billed once itself.
    if isinstance(call.arguments, dict) and call.arguments.get("read_top"):
        return max(0, call.billed - 1)
    return 0
