"""The rules by which a conversation's rows prove it clean."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ...archive.base.dates import NEWS_ARCHIVE_START, utc_day
from ...archive.host.settings import IGNORED
from ...archive.ledger.rows import CallRow, Failure, Row
from ..models import Training, browses

NO_EVIDENCE = "no evidence was delivered"
UNANSWERED = "a turn did not run to its answer: it was interrupted, or the model failed"
PARTLY_UNPINNED = "part of the conversation ran without a pin"

# The model's own doing, or the run working as it was set up. Any other failure cost it evidence.
_HARMLESS = {"invalid_arguments", "no_capture", "budget_spent", "blocked", "withheld", "interrupted"}
# Statuses that fault the model's request. Others, such as a 404 on /search, fault the setup or the service.
_BAD_REQUEST = {400, 413, 414, 422}
_MAX_HINTS = 3


class Warn(NamedTuple):
    """A finding that spoils nothing. Any other is a plain string."""

    text: str


Findings = Iterator[str | Warn]


def judge(rows: list[Row]) -> tuple[list[str], list[str]]:
    """The reasons why the conversation is spoiled, and the warnings."""
    calls = [row for row in rows if row.kind == "call"]
    findings = [*_shortfalls(calls), *_evidence(calls)]
    if any(row.pin for row in rows):
        findings = [*_seal(rows), *_turns(rows), *_models(rows), *findings]
    else:
        findings.insert(0, "the conversation was not pinned")
    unique = dict.fromkeys(findings)
    return [each for each in unique if isinstance(each, str)], [
        each.text for each in unique if isinstance(each, Warn)
    ]


def breakdown(rows: list[Row], *, has_answered: bool) -> str | None:
    """How the archive or the plugin failed, if one did. The archive speaks in its own words.

    Queries that were rejected are no excuse for giving no answer.
    """
    calls = [row for row in rows if row.kind == "call"]
    missed = [each for each in _shortfalls(calls) if isinstance(each, str)]
    failures = [each for call in calls for each in call.failures if each.code not in _HARMLESS]
    if failures and (missed or (has_answered and _rejected_all(calls))):
        return f"{failures[-1].cause} {failures[-1].hint}".strip()
    findings = (*missed, *_seal(rows), *_turns(rows))
    return next((each for each in findings if isinstance(each, str) and each != UNANSWERED), None)


def newest_crawl_day(call: CallRow) -> str:
    days = (utc_day(record.crawl_date) for record in call.delivered)
    return max((day.isoformat() for day in days if day), default="")


def _seal(rows: list[Row]) -> Findings:
    if not all(row.pin for row in rows):
        yield PARTLY_UNPINNED
    yield from (row.reason for row in rows if row.kind == "spoiled")
    used = [row for row in rows if row.kind == "tool" and row.allowed and row.admitted]
    if admitted := dict.fromkeys(row.tool for row in used if not row.is_own):
        yield Warn(f"tools that the seal cannot vouch for were used: {', '.join(admitted)}")
    for name in (row.tool for row in used if row.is_own):
        yield Warn(f"your own tool {name} was used, and the audit cannot check that it keeps to the cutoff")
    for name in (row.tool for row in used if row.is_cut):
        yield Warn(f"a result of your own tool {name} was too long, and was cut")

    # A subagent may be pinned earlier than its parent, and has not seen what the parent has.
    newest: dict[str | None, str] = {}
    for row in rows:
        reader = row.session if row.parent_session else None
        if row.pin and newest.get(reader, "") > row.pin:
            yield f"the pin moved back to {row.pin} after later evidence had been delivered"
        if row.kind == "call":
            for informed in {reader, None}:
                newest[informed] = max(newest.get(informed, ""), newest_crawl_day(row))


def _turns(rows: list[Row]) -> Findings:
    started = {row.turn for row in rows if row.kind == "turn_start"}
    ends = {row.turn: row for row in rows if row.kind == "turn_end"}
    if not started:
        yield "no turn was recorded, so nothing shows that the model's requests were sealed"
    if started - ends.keys():
        yield "a turn began, but its end was not recorded: it is still running, or it was cut short"
    if ends.keys() - started:
        yield "a turn ended, but its start was not recorded, so nothing shows that it was sealed"
    if any(end.answered is False for turn, end in ends.items() if turn in started):
        yield UNANSWERED
    recorded = Counter(row.turn for row in rows if row.kind == "call")
    if missing := sum(max(0, end.calls - recorded[turn]) for turn, end in ends.items()):
        yield f"calls to backsearch or backfetch are not recorded, or their results were lost ({missing})"


def _models(rows: list[Row]) -> Findings:
    ends = [row for row in rows if row.kind == "turn_end" and row.pin != "unreadable"]
    if any(end.answered is None for end in ends):
        yield Warn("the model was not recorded, so its training cutoff is unknown")
    for end in ends:
        for use in end.models:
            if browses(use.model):
                yield f"{use.model} searches today's web by itself, past the seal"
            if end.pin and use.cutoff not in (None, IGNORED) and str(use.cutoff) > end.pin:
                yield f"{use.model} was trained until {use.cutoff}, after the pin, so it may know the outcome"
            elif doubt := Training(use.cutoff, use.released).doubt(use.model):
                yield Warn(doubt)


def _shortfalls(calls: list[CallRow]) -> Findings:
    """Failures cost evidence, unless the same request was answered later or only one page was broken."""
    last_answered = {request: n for n, call in enumerate(calls) for request in call.answered}
    missed: Counter[str] = Counter()
    broken_pages = set()
    for n, call in enumerate(calls):
        for request, what in _faults(call):
            if last_answered.get(request, -1) > n:
                yield Warn("a request failed, and was answered when it was made again")
            elif what == "broken page":
                broken_pages.add(request)
            else:
                missed[what] += 1
    for what, count in missed.items():
        yield f"evidence was missed: {what}" + (f" ({count})" if " " not in what else "")
    failures = [failure for call in calls for failure in call.failures]
    hints = dict.fromkeys(each.hint for each in failures if each.hint and each.code == "not_recorded")
    yield from list(hints)[:_MAX_HINTS]
    if fallbacks := sum(asked.is_fallback for call in calls for asked in call.asked):
        yield Warn(
            f"requests were replayed from their latest recording, not one conversation's ({fallbacks})"
        )
    if len(broken_pages) > 1 and not any(call.pages_read for call in calls):
        yield f"evidence was missed: {len(broken_pages)} pages failed and none was read, which is an outage"
    elif broken_pages:
        yield Warn(f"pages could not be read ({len(broken_pages)})")
    if any(record.why == "other_corpus" for call in calls for record in call.withheld):
        yield "evidence was missed: hits came from another corpus, so the corpus setting is probably misspelt"


def _faults(call: CallRow) -> Iterator[tuple[str, str]]:
    """Each request of a call that came short, and how."""
    if call.partial:
        yield call.request, "a search got a partial answer"
    if call.outcome == "withheld" and any(each.why in ("undated", "malformed") for each in call.withheld):
        yield call.request, "a call was left empty by undated or malformed records"
        return
    for failure in call.failures:
        if _is_broken_page(failure):
            yield failure.request, "broken page"
        elif failure.code not in _HARMLESS and failure.status not in _BAD_REQUEST:
            yield failure.request, failure.code


def _is_broken_page(failure: Failure) -> bool:
    return failure.request.startswith("page:") and (failure.isolated or failure.status in _BAD_REQUEST)


def _rejected_all(calls: list[CallRow]) -> bool:
    outcomes = {call.outcome for call in calls}
    return "request_rejected" in outcomes and outcomes.isdisjoint({"ok", "no_capture", "withheld"})


def _evidence(calls: list[CallRow]) -> Findings:
    if _rejected_all(calls):
        yield "evidence was missed: the service rejected every request"
    searches = [call for call in calls if call.tool == "backsearch" and call.outcome == "ok"]
    early = [call for call in searches if call.pin and call.pin < NEWS_ARCHIVE_START.isoformat()]
    if early and not any(call.delivered for call in early):
        yield "evidence was missed: the pin is before the archive starts, and the searches found nothing"
    elif early:
        yield Warn("the pin is before the news archive starts, so the searches may have missed news")
    if not any(call.delivered for call in calls):
        yield Warn(NO_EVIDENCE)
