"""A search: what is asked, what is asked again, and which hits are shown."""

import logging
import re
import unicodedata
from dataclasses import replace
from typing import Any

from ..backsearch_client import Client
from ..base.domains import site
from ..base.errors import ToolError, or_raise
from ..base.replies import SearchReply
from ..ledger.rows import Withheld
from ..ledger.store import Reuse
from . import formerly
from .call import Call, Lookup
from .screen import Screen, blocked, withheld

log = logging.getLogger(__name__)

DEGRADED_PAUSE_SECONDS = 3.0


class Search(Lookup[SearchReply]):
    path = "/search"
    reply_type = SearchReply

    def ask(self, client: Client) -> SearchReply:
        try:
            return client.post(self.path, self.request, SearchReply.from_wire)
        except ToolError as error:
            query = _without_punctuation(self.request["query"])
            refused = error.status == 400 and "invalid query" in error.cause.lower()
            if not refused or query == self.request["query"] or len(query) < 2:
                raise
        reply = client.post(self.path, {**self.request, "query": query}, SearchReply.from_wire)
        reply.simplified_query = query
        return reply

    def reuse(self, reply: SearchReply, *, settled: bool) -> Reuse:
        return "always" if settled and reply.hits and not reply.degraded else "replay"

    def shows_anything(self, reply: SearchReply) -> bool:
        return not all(map(self.screen.objection, reply.hits))


def search(
    call: Call,
    query: str,
    k: int,
    allowed: tuple[str, ...],
    unwanted: tuple[str, ...],
    as_given: dict[str, Any],
) -> SearchReply:
    """The reply, less the hits that the model must not see. Raises if that is all of them."""
    request = _request(call, query, k, allowed, unwanted)
    former = formerly.search_request(as_given, call.profile.as_written, request["as_of"])
    lookup = Search(request, replace(call.screen, allowed_hits=allowed, unwanted_hits=unwanted), former)
    name = call.name_request("search", request)
    try:
        reply = _screened(call, lookup.screen, _best_reply(call, lookup))
    except ToolError as error:
        error.request = name
        raise
    if not reply.degraded:
        call.row.answered.append(name)
    return reply


def _screened(call: Call, screen: Screen, reply: SearchReply) -> SearchReply:
    if reply.malformed:
        call.row.withheld += [Withheld(url="", crawl_date=None, why="malformed")] * reply.malformed
        log.warning("Left out %d hits that have no usable URL", reply.malformed)
    hits = [hit for hit in reply.hits if not screen.withhold(hit, call.row)]
    if reply.degraded and not hits:
        raise ToolError("unavailable", "Part of the archive did not answer, and the rest gave nothing.")
    if reply.hits and not hits:
        raise withheld()
    return reply.model_copy(update={"hits": hits})


def _request(
    call: Call, query: str, k: int, allowed: tuple[str, ...], unwanted: tuple[str, ...]
) -> dict[str, Any]:
    request: dict[str, Any] = {"query": query, "as_of": call.as_of.isoformat(), "k": k}
    # Lists are sorted, so that equal requests have one key.
    # The service is told of the user's blocked domains too, so that they do not use up the k places.
    if allowed:
        request["allowed_domains"] = sorted(name for name in allowed if not call.screen.blocks(name))
        if not request["allowed_domains"]:
            raise blocked()
    elif domains := [*unwanted, *call.settings.blocked_domains]:
        request["blocked_domains"] = sorted(set(map(site, domains)))
    if call.settings.corpus:
        request["corpus"] = sorted(call.settings.corpus)
    return request


def _best_reply(call: Call, lookup: Search) -> SearchReply:
    """A degraded answer is asked for once more."""
    first = or_raise(call.look_up([lookup])[0])
    # A replay's fallback would only be given again.
    if not first.degraded or call.row.asked[-1].is_fallback:
        return first
    if call.pinned and call.settings.cache != "replay":
        call.deadline.pause(DEGRADED_PAUSE_SECONDS)
    (second,) = call.look_up([lookup])
    if first.hits and (
        isinstance(second, ToolError) or (second.degraded and len(first.hits) > len(second.hits))
    ):
        return first
    return or_raise(second)


def _without_punctuation(query: str) -> str:
    def space(match: re.Match[str]) -> str:
        return match[0] if unicodedata.category(match[0]).startswith("M") else " "

    # Decimal points and the vowel signs of Indic scripts are part of their words.
    return " ".join(re.sub(r"(?!(?<=\d)\.\d)[\W_]", space, query).split())
