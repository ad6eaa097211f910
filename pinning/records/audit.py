"""The audit of a conversation, and the rules by which its rows prove it clean."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from ...archive.base.dates import is_before_the_archive, utc_day
from ...archive.host import settings
from ...archive.ledger import pins, sessions, store
from ...archive.ledger.database import StoreError, reading
from ...archive.ledger.recorder import LOST_WRITE
from ...archive.ledger.rows import UNREADABLE, CallRow, Failure, Finding, Row
from .. import context, lineage
from ..findings import WARNINGS, failed_requests, finding
from ..models import Training, browses

# The model's own doing, or the run working as it was set up. Any other failure cost it evidence.
_HARMLESS = {"invalid_arguments", "no_capture", "budget_spent", "blocked", "withheld", "interrupted"}
# Statuses that fault the model's request. Others, such as a 404 on /search, fault the setup or the service.
_BAD_REQUEST = {400, 413, 414, 422}
_BAD_URL = {*_BAD_REQUEST, 410, 451}
_MAX_HINTS = 3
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
    reason_codes: list[str] = field(default_factory=list)  # one for each of `reasons`, in order
    warning_codes: list[str] = field(default_factory=list)
    turns: list[dict[str, Any]] = field(default_factory=list)  # `session`, `cutoff` and `origin` of each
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
        chat = not result.rows and context.session_record(session_id or "")
        if chat and not pins.read(settings.load(), chat["id"]):
            result.reasons.insert(0, finding("not_pinned").sentence)
            result.reason_codes.insert(0, "not_pinned")
    return result


def latest_session() -> str | None:
    """Name Hermes's latest chat, or return None if Hermes has had none. Raises OSError or ValueError."""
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
    """Audit the conversation that a session is part of; with None, the store's latest."""
    try:
        return audit_rows(recorded_rows(path, session_id))
    except StoreError as error:
        return unreadable_audit(session_id, error)


def audit_all(path: str) -> Iterator[Audit]:
    """Audit every conversation, one at a time, since a store's rows may not fit in memory."""
    try:
        audits = map(audit_rows, store.conversations(path))
        yield next(audits, None) or audit_session(path, None)  # which says that the store is empty
        yield from audits
    except StoreError as error:
        yield unreadable_audit(None, error)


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
    findings = dict.fromkeys([*_pin(rows), *_shortfalls(calls), *_evidence(calls)])
    reasons = [each for each in findings if each.code not in WARNINGS]
    warnings = [each for each in findings if each.code in WARNINGS]
    ends = [row for row in rows if row.kind == "turn_end"]
    used = [use.model_dump(exclude={"released"}) for end in ends for use in end.models]
    starts = [row for row in rows if row.kind == "turn_start" and not row.parent_session]
    if LOST_WRITE not in reasons and has_lost_a_write(rows):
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
        newest_crawl_date=max(map(_newest_crawl_day, calls), default="") or None,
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


def has_lost_a_write(rows: list[Row]) -> bool:
    """Tell whether the store failed this conversation, which its rows may not show yet."""
    live = sessions.find(rows[0].conversation)
    if live and live.conversation.lost_a_write:
        return True
    if not any(row.kind == "turn_start" and row.origin for row in rows):  # an episode has no flag
        return False
    profile = settings.load()
    # A turn that could not read the store either knew the conversation only by its own session's id.
    names = {rows[0].conversation, *(row.session for row in rows)}
    return any(pins.lost_turn_flag(profile, name).exists() for name in names)


def _billed_fetches(call: CallRow) -> int:
    if call.billed_fetches is not None:
        return call.billed_fetches
    if call.tool == "backfetch":
        return call.billed
    # Format 1 has only the total, so a search that read pages is taken to have been billed once itself.
    if isinstance(call.arguments, dict) and call.arguments.get("read_top"):
        return max(0, call.billed - 1)
    return 0


def _newest_crawl_day(call: CallRow) -> str:
    days = (utc_day(record.crawl_date) for record in call.delivered)
    return max((day.isoformat() for day in days if day), default="")


def _pin(rows: list[Row]) -> Iterator[Finding]:
    if not any(row.pin for row in rows):
        yield finding("not_pinned")
        return
    if not all(row.pin for row in rows):
        yield finding("partly_unpinned")
    yield from (Finding(row.code, row.reason) for row in rows if row.kind == "spoiled")
    for rule in (_moves_back, _user_tools, _turns, _models):
        yield from rule(rows)


def _moves_back(rows: list[Row]) -> Iterator[Finding]:
    """Find each pin that is earlier than evidence which its session had already seen."""
    newest_of_all = ""
    newest_in_chat: dict[str, str] = {}
    newest_in_subagent: dict[str, str] = {}
    for row in rows:
        if row.parent_session:  # it may be pinned earlier than its parent, whose evidence it has not seen
            newest = newest_in_subagent
            newest.setdefault(row.session, "")
        else:  # a new id is a compression or a branch, and may have any of the history so far
            newest = newest_in_chat
            newest.setdefault(row.session, newest_of_all)
        if row.pin and newest[row.session] > row.pin:
            yield finding("pin_moved_back", pin=row.pin)
        if row.kind != "call":
            continue
        day = _newest_crawl_day(row)
        newest_of_all = max(newest_of_all, day)
        newest[row.session] = max(newest[row.session], day)
        if row.parent_session:  # its report may come back to any of the chat's ids
            newest_in_chat = {session: max(seen, day) for session, seen in newest_in_chat.items()}


def _user_tools(rows: list[Row]) -> Iterator[Finding]:
    used = [row for row in rows if row.kind == "tool" and row.allowed and row.admitted]
    if admitted := dict.fromkeys(row.tool for row in used if not row.is_own):
        yield finding("other_tools_used", tools=", ".join(admitted))
    yield from (finding("user_tool_used", tool=row.tool) for row in used if row.is_own)
    yield from (finding("user_result_cut", tool=row.tool) for row in used if row.is_cut)


def _turns(rows: list[Row]) -> Iterator[Finding]:
    started = {row.turn for row in rows if row.kind == "turn_start"}
    ends = {row.turn: row for row in rows if row.kind == "turn_end"}
    if not started:
        yield finding("no_turn")
    if started - ends.keys():
        yield finding("turn_unended")
    if ends.keys() - started:
        yield finding("turn_unstarted")
    if any(end.answered is False for turn, end in ends.items() if turn in started):
        yield finding("unanswered")
    recorded = Counter(row.turn for row in rows if row.kind == "call")
    if missing := sum(max(0, end.calls - recorded[turn]) for turn, end in ends.items()):
        yield finding("calls_lost", count=missing)


def _models(rows: list[Row]) -> Iterator[Finding]:
    ends = [row for row in rows if row.kind == "turn_end" and row.pin != UNREADABLE]
    if any(end.answered is None for end in ends):
        yield finding("model_unrecorded")
    for end in ends:
        for use in end.models:
            if browses(use.model):
                yield finding("model_browses", model=use.model)
            training = Training(use.cutoff, use.released)
            if training.is_past(utc_day(end.pin)):
                yield finding("trained_past_cutoff", model=use.model, trained=use.cutoff)
            elif doubt := training.doubt(use.model):
                yield doubt


def _shortfalls(calls: list[CallRow]) -> Iterator[Finding]:
    """Find the evidence that failures cost. One costs none if the same request was answered later."""
    last_answered = {request: n for n, call in enumerate(calls) for request in call.answered}
    lasting: list[Failure] = []
    for n, call in enumerate(calls):
        gap, failures = _faults(call)
        for failure in failures:
            if last_answered.get(failure.request, -1) > n:
                yield finding("answered_on_retry")
            else:
                lasting.append(failure)
        if gap and last_answered.get(call.request, -1) > n:
            yield finding("answered_on_retry")
        elif gap:
            yield gap

    missed = Counter(failure.code for failure in lasting if not _is_about_one_page(failure))
    yield from (failed_requests(code, count) for code, count in missed.items())
    yield from _replay_shortfalls(calls)
    yield from _unread_pages(calls, list(filter(_is_about_one_page, lasting)))
    if any(record.why == "other_corpus" for call in calls for record in call.withheld):
        yield finding("other_corpus")


def _faults(call: CallRow) -> tuple[Finding | None, list[Failure]]:
    """Return how a call's own answer came short, if it did, and those of its failures that matter."""
    if call.outcome == "withheld" and any(each.why in ("undated", "malformed") for each in call.withheld):
        return finding("undated_records"), []
    failures = [
        failure
        for failure in call.failures
        if _is_about_one_page(failure) or not (failure.code in _HARMLESS or failure.status in _BAD_REQUEST)
    ]
    if call.partial:
        return finding("partial_answer"), failures
    return None, failures


def _replay_shortfalls(calls: list[CallRow]) -> Iterator[Finding]:
    failures = [failure for call in calls for failure in call.failures]
    hints = dict.fromkeys(each.hint for each in failures if each.hint and each.code == "not_recorded")
    yield from (Finding("not_recorded", hint) for hint in list(hints)[:_MAX_HINTS])
    if fallbacks := sum(asked.is_fallback for call in calls for asked in call.asked):
        yield finding("replay_fallback", count=fallbacks)


def _unread_pages(calls: list[CallRow], failures: list[Failure]) -> Iterator[Finding]:
    """Take several broken pages for an outage. A URL that was refused for itself is no sign of one."""
    unread = {failure.request for failure in failures}
    broken = {failure.request for failure in failures if failure.status not in _BAD_URL}
    if len(broken) > 1 and not any(call.pages_read for call in calls):
        yield finding("pages_failed", count=len(broken))
    elif unread:
        yield finding("pages_unread", count=len(unread))


def _is_about_one_page(failure: Failure) -> bool:
    return failure.request.startswith("page:") and (failure.isolated or failure.status in _BAD_URL)


def _evidence(calls: list[CallRow]) -> Iterator[Finding]:
    outcomes = {call.outcome for call in calls}
    if "request_rejected" in outcomes and outcomes.isdisjoint({"ok", "no_capture", "withheld"}):
        yield finding("all_rejected")
    searches = [call for call in calls if call.tool == "backsearch" and call.outcome == "ok"]
    early = [call for call in searches if is_before_the_archive(utc_day(call.pin))]
    if early and not any(call.delivered for call in early):
        yield finding("before_archive")
    elif early:
        yield finding("early_pin")
    if not any(call.delivered for call in calls):
        yield finding("no_evidence")
