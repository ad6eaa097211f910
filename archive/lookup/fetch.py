"""A fetch: its redirects, and whether the page is shown."""

from typing import NamedTuple

from ..base.errors import ToolError
from ..base.source import Outcome, Request
from ..base.wire import Capture, Page
from ..ledger.rows import Withheld
from ..ledger.store import lookup_name
from .call import Call, Lookup
from .evidence_filter import EvidenceFilter, blocked, withheld

MAX_REDIRECTS = 3


class _Hop(NamedTuple):
    leads_to: Page | ToolError | str
    """The page, why there is none, or the URL to ask for next."""
    withheld: tuple[Withheld, ...] = ()


def read_pages(call: Call, urls: list[str], summary_prompt: str = "") -> list[Lookup]:
    """Ask for the pages together, one redirect at a time, since each has to pass the filter."""
    as_of = call.evidence_filter.as_of.isoformat()
    if summary_prompt:
        summary = {"summarize": True, "prompt": summary_prompt}
    else:
        summary = {}
    hops = [_first_hop(call.evidence_filter, url) for url in urls]
    trails: list[list[Outcome]] = [[] for _ in urls]
    while waiting := {n: hop.leads_to for n, hop in enumerate(hops) if isinstance(hop.leads_to, str)}:
        requests = [Request("/fetch", {"url": url, "as_of": as_of, **summary}) for url in waiting.values()]
        for n, outcome in zip(waiting, call.source.get(requests), strict=True):
            trails[n].append(outcome)
            hops[n] = _next_hop(call.evidence_filter, trails[n])
    return [
        Lookup(lookup_name("page", [url, as_of]), hop.leads_to, tuple(trail), hop.withheld)
        for url, hop, trail in zip(urls, hops, trails, strict=True)
        if not isinstance(hop.leads_to, str)
    ]


def _first_hop(evidence_filter: EvidenceFilter, url: str) -> _Hop:
    if evidence_filter.blocks(url):
        return _Hop(blocked())
    return _Hop(url)


def _next_hop(evidence_filter: EvidenceFilter, trail: list[Outcome]) -> _Hop:
    request, reply = trail[-1].request, trail[-1].reply
    if isinstance(reply, ToolError):
        return _Hop(reply)
    assert isinstance(reply, Capture)
    dead_end = _Hop(ToolError("no_capture", "This URL redirects, and the redirects reach no archived page."))
    if not reply.pages:
        if len(trail) > 1:
            return dead_end
        return _Hop(ToolError("no_capture", "The archive has no capture of this URL as of that date."))
    for page in reply.pages:
        # Where a late capture redirects to is itself news from the future.
        if note := evidence_filter.withhold(page):
            if note.why == "blocked_domain":
                error = blocked()
            else:
                error = withheld(isolated=note.why == "undated")
            return _Hop(error, (note,))
        if evidence_filter.blocks(page.target):
            return _Hop(blocked(), (Withheld(url=page.target, crawl_date=None, why="blocked_domain"),))
    if page.leads_away:
        is_a_loop = len(trail) > MAX_REDIRECTS or any(
            each.request.body["url"] == page.target for each in trail
        )
        if page.target and reply.leads_on and not is_a_loop:
            return _Hop(page.target)
        return dead_end
    if not page.has_text(or_summary="summarize" in request.body):
        return _Hop(ToolError("no_capture", "The archive's capture of this URL has no text."))
    return _Hop(page)
