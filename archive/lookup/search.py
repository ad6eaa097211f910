"""A search: what is asked, what is asked again, and which hits are shown."""

import logging
from typing import Any

from ..base.domains import site
from ..base.errors import ToolError
from ..base.source import Outcome, Request
from ..base.wire import SearchReply
from ..ledger.rows import Withheld
from ..ledger.store import lookup_name
from .call import Call, Lookup
from .evidence_filter import blocked, withheld

log = logging.getLogger(__name__)

DEGRADED_PAUSE_SECONDS = 3.0


def search(call: Call, query: str, k: int) -> Lookup:
    request = Request("/search", _body(call, query, k))
    name, outcomes = lookup_name("search", request.body), tuple(call.source.get([request]))
    reply = outcomes[0].reply
    # A replay's fallback would only be given again.
    if isinstance(reply, SearchReply) and reply.degraded and not outcomes[0].is_fallback:
        outcomes += (_ask_again(call, request),)
        reply = _better(reply, outcomes[1])
    if isinstance(reply, ToolError):
        return Lookup(name, reply, outcomes)
    assert isinstance(reply, SearchReply)

    if reply.malformed:
        log.warning("Left out %d hits that have no usable URL", reply.malformed)
    malformed = [Withheld(url="", crawl_date=None, why="malformed") for _ in range(reply.malformed)]
    notes = [call.evidence_filter.withhold(hit) for hit in reply.hits]
    hits = [hit for hit, note in zip(reply.hits, notes, strict=True) if not note]
    found: SearchReply | ToolError = reply.model_copy(update={"hits": hits})
    if reply.degraded and not hits:
        found = ToolError("unavailable", "Part of the archive did not answer, and the rest gave nothing.")
    elif reply.hits and not hits:
        found = withheld()
    return Lookup(name, found, outcomes, (*malformed, *filter(None, notes)))


def _body(call: Call, query: str, k: int) -> dict[str, Any]:
    evidence_filter = call.evidence_filter
    body: dict[str, Any] = {"query": query, "as_of": evidence_filter.as_of.isoformat(), "k": k}
    # Lists are sorted, so that equal requests have one key.
    # The service is told of the user's blocked domains too, so that they do not use up the k places.
    if evidence_filter.allowed_hits:
        body["allowed_domains"] = sorted(
            name for name in evidence_filter.allowed_hits if not evidence_filter.blocks(name)
        )
        if not body["allowed_domains"]:
            raise blocked()
    elif domains := [*evidence_filter.unwanted_hits, *call.settings.blocked_domains]:
        body["blocked_domains"] = sorted(set(map(site, domains)))
    if evidence_filter.corpus:
        body["corpus"] = sorted(evidence_filter.corpus)
    return body


def _ask_again(call: Call, request: Request) -> Outcome:
    try:
        if call.evidence_filter.pinned and call.settings.cache != "replay":
            call.deadline.pause(DEGRADED_PAUSE_SECONDS)
    except ToolError as interrupt:
        return Outcome(request, interrupt)
    return call.source.get([request])[0]


def _better(first: SearchReply, again: Outcome) -> SearchReply | ToolError:
    second = again.reply
    if isinstance(second, ToolError):
        if first.hits and not second.ends_the_call:
            return first
        return second
    assert isinstance(second, SearchReply)
    if second.degraded and len(first.hits) > len(second.hits):
        return first
    return second
