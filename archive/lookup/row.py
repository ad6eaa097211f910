"""Makes the ledger's row for a call."""

import json
from collections.abc import Iterator, Sequence
from datetime import date
from typing import NamedTuple

from ..base.errors import ToolError
from ..base.source import Outcome
from ..base.text import clip
from ..base.wire import Page, SearchReply
from ..host.settings import Profile
from ..ledger import store
from ..ledger.rows import REFUSALS, Asked, CallRow, Delivery, Failure
from .call import Lookup
from .results import ToolResult

_MAX_RECORDED_ARGUMENTS_CHARS = 40_000
_SHAPING_SETTINGS = {"cache", "corpus", "blocked_domains", "max_lookups"}


class HandledCall(NamedTuple):
    given: object
    result: ToolResult | ToolError
    lookups: Sequence[Lookup]
    as_of: date | None
    requested_as_of: date | None

    @property
    def outcomes(self) -> list[Outcome]:
        return [outcome for lookup in self.lookups for outcome in lookup.outcomes]


def call_row(
    tool: str, answer: HandledCall, text: str, profile: Profile, seconds: float, wasted: Sequence[Outcome]
) -> CallRow:
    """Make a call's row. `text` is what the model gets. `wasted` outcomes were paid for, but not used."""
    result, lookups, outcomes = answer.result, answer.lookups, answer.outcomes
    paid = [*wasted, *outcomes]
    sent = [each for each in outcomes if getattr(each.reply, "code", None) != "budget_spent"]
    failures = [*_failures(result, lookups)]
    is_refused = profile.settings.cache != "replay" and any(each.code in REFUSALS for each in failures)
    row = CallRow(
        tool=tool,
        arguments=_recordable(answer.given),
        requested_as_of=_written(answer.requested_as_of),
        as_of=_written(answer.as_of),
        partial=isinstance(result, dict) and "partial" in result,
        billed=sum(each.billed for each in paid),
        lookups=sum(each.cost for each in outcomes),
        from_store=bool(sent) and all(each.from_store for each in sent),
        seconds=round(seconds, 4),
        withheld=[note for lookup in lookups for note in lookup.withheld],
        failures=failures,
        answered=[lookup.name for lookup in lookups if _is_answered(lookup)],
        pages_read=sum(isinstance(lookup.found, Page) for lookup in lookups),
        asked=[_asked(each, profile.base_url) for each in outcomes],
        settings=profile.settings.model_dump(mode="json", include=_SHAPING_SETTINGS),
        result_sha256=store.digest(text),
    )
    if isinstance(result, ToolError):
        row.outcome = result.code
    else:
        row.delivered = list(_deliveries(result, lookups))
    if lookups:
        row.request = lookups[0].name
    if paid:
        row.billed_fetches = sum(each.billed for each in paid if each.request.path == "/fetch")
    if is_refused:
        row.refused_key = store.key_name(profile.usable_key())
    return row


def _written(day: date | None) -> str | None:
    return day.isoformat() if day else None


def _deliveries(result: ToolResult, lookups: Sequence[Lookup]) -> Iterator[Delivery]:
    first = lookups[0].found
    if isinstance(first, Page):
        yield Delivery(url=first.url, crawl_date=first.crawl_date, text_sha256=store.digest(result["text"]))
    elif isinstance(first, SearchReply):
        # Reversed, so that a URL which came twice has the date of the hit that is shown.
        crawl_dates = {hit.url: hit.crawl_date for hit in reversed(first.hits)}
        for rank, hit in enumerate(result["hits"], 1):
            for url in (hit["url"], *hit.get("also_at", ())):
                yield Delivery(url=url, crawl_date=crawl_dates[url], text_sha256=store.digest(hit["snippet"]))
            if "text" in hit:
                yield from _deliveries(hit, lookups[rank:])


def _failures(result: ToolResult | ToolError, lookups: Sequence[Lookup]) -> Iterator[Failure]:
    """Yield the failures of the pages that a search went without, and last the call's own."""
    own = result if isinstance(result, ToolError) else None
    for lookup in lookups:
        if isinstance(lookup.found, ToolError) and not (own and own.code == lookup.found.code):
            yield _failure(lookup.found, lookup.name)
    if own:
        yield _failure(own, next((lookup.name for lookup in lookups if lookup.found is own), ""))


def _is_answered(lookup: Lookup) -> bool:
    if isinstance(lookup.found, ToolError):
        return lookup.found.code == "no_capture"
    return isinstance(lookup.found, Page) or not lookup.found.degraded


def _asked(outcome: Outcome, base_url: str) -> Asked:
    return Asked(
        endpoint=base_url + outcome.request.path,
        request=outcome.request.body,
        reply=outcome.stored_as,
        failure=_failure(outcome.reply) if isinstance(outcome.reply, ToolError) else None,
        cost=outcome.cost,
        is_fallback=outcome.is_fallback,
    )


def _failure(error: ToolError, request: str = "") -> Failure:
    return Failure(
        code=error.code,
        status=error.status,
        cause=error.cause,
        request=request,
        isolated=error.isolated,
        hint=error.hint,
    )


def _recordable(given: object) -> object:
    """Return the arguments as sent, or the start of their text if they are too large or are not JSON."""
    try:
        text = json.dumps(given, allow_nan=False)
        if len(text) <= _MAX_RECORDED_ARGUMENTS_CHARS:
            return json.loads(text)
        return clip(text, 1_000)
    except (TypeError, ValueError, RecursionError):
        return "(not JSON)"
