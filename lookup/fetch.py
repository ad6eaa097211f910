"""A fetch: the spellings of a URL, its redirects, and whether the page is shown."""

from functools import partial
from typing import Any
from urllib.parse import urljoin

from ..backsearch_client import Client
from ..base.domains import host_of, site
from ..base.errors import ToolError
from ..base.replies import Capture, Page, page_from_wire
from ..base.urls import parse_url, respellings
from ..ledger.rows import CallRow, Withheld
from ..ledger.store import Reuse
from .call import Call, Lookup
from .screen import blocked, withheld

MAX_REDIRECTS = 3


class Fetch(Lookup[Capture]):
    """One URL's capture. A redirect is followed by another lookup, once it has passed the screen."""

    path = "/fetch"
    reply_type = Capture

    def ask(self, client: Client) -> Capture:
        for url in (self.request["url"], *respellings(self.request["url"])):
            try:
                page = client.post(
                    self.path, {**self.request, "url": url}, partial(page_from_wire, asked=url)
                )
            except ToolError as error:
                if error.status != 404:
                    raise
            else:
                return Capture(pages=[page], leads_on=_leads_away(page))
        return Capture(pages=[])

    def reuse(self, reply: Capture, *, settled: bool) -> Reuse:
        if not reply.pages or not (reply.leads_on or self._has_text(reply.pages[-1])):
            return "replay"
        return "always" if settled else "conversation"

    def shows_anything(self, reply: Capture) -> bool:
        return not any(
            self.screen.objection(page) or self.screen.blocks(_target(page)) for page in reply.pages
        )

    def cost(self, reply: Capture) -> int:
        return int(bool(reply.pages))

    def also_answered(self, reply: Capture) -> list[dict[str, Any]]:
        """The result names the archived URL, and the model will read on with that."""
        return [{**self.request, "url": page.url} for page in reply.pages if page.url != self.request["url"]]

    def screened(self, reply: Capture, row: CallRow) -> Page | str:
        """The page, or the URL to go on to. Raises if there is neither."""
        if not reply.pages:
            raise ToolError("no_capture", "The archive has no capture of this URL as of that date.")
        for page in reply.pages:
            # Where a late capture redirects to is itself news from the future.
            if objection := self.screen.withhold(page, row):
                raise (
                    blocked() if objection == "blocked_domain" else withheld(isolated=objection == "undated")
                )
            if self.screen.blocks(target := _target(page)):
                row.withheld.append(Withheld(url=target, crawl_date=None, why="blocked_domain"))
                raise blocked()
        if _leads_away(page):
            if not (target and reply.leads_on):
                raise _dead_end()
            return target
        if not self._has_text(page):
            raise ToolError("no_capture", "The archive's capture of this URL has no text.")
        return page

    def _has_text(self, page: Page) -> bool:
        return bool(page.text.strip() or ("summarize" in self.request and page.summary.strip()))


def read_pages(
    call: Call, urls: list[str], summary_prompt: str = "", former_prompt: str = ""
) -> list[Page | ToolError]:
    """Each URL's page, or why there is none. The pages are asked for together, one hop at a time."""
    as_of = call.as_of.isoformat()

    def request(url: str, prompt: str) -> dict[str, Any]:
        return {"url": url, "as_of": as_of} | ({"summarize": True, "prompt": prompt} if prompt else {})

    ends: dict[int, Page | ToolError] = {
        n: blocked() for n, url in enumerate(urls) if call.screen.blocks(url)
    }
    names = [call.name_request("page", [url, as_of]) for url in urls]
    trails = [[url] for url in urls]
    while waiting := [n for n in range(len(urls)) if n not in ends]:
        hops = [trails[n][-1] for n in waiting]
        lookups = [
            Fetch(request(url, summary_prompt), call.screen, request(url, former_prompt)) for url in hops
        ]
        for n, lookup, reply in zip(waiting, lookups, call.look_up(lookups), strict=True):
            step = _step(call, lookup, reply, trails[n])
            if isinstance(step, str):
                trails[n].append(step)
            else:
                ends[n] = step
    return [_noted(call.row, name, ends[n]) for n, name in enumerate(names)]


def _noted(row: CallRow, name: str, end: Page | ToolError) -> Page | ToolError:
    if isinstance(end, Page):
        row.pages_read += 1
    else:
        end.request = name
    if isinstance(end, Page) or end.code == "no_capture":
        row.answered.append(name)
    return end


def _step(call: Call, lookup: Fetch, reply: Capture | ToolError, trail: list[str]) -> Page | ToolError | str:
    if isinstance(reply, ToolError):
        return reply
    if len(trail) > 1 and not reply.pages:
        return _dead_end()
    try:
        step = lookup.screened(reply, call.row)
    except ToolError as error:
        return error
    return _dead_end() if isinstance(step, str) and (step in trail or len(trail) > MAX_REDIRECTS) else step


def _dead_end() -> ToolError:
    return ToolError("no_capture", "This URL redirects, and the redirects reach no archived page.")


def _leads_away(page: Page) -> bool:
    """A capture that has text, and redirects within its site, is the page."""
    is_the_page = page.text.strip() and site(host_of(_target(page))) == site(host_of(page.url))
    return bool(page.redirect_to) and not is_the_page


def _target(page: Page) -> str:
    """Where a capture redirects to; "" if nowhere that the archive could hold."""
    if not page.redirect_to:
        return ""
    try:
        is_absolute = page.redirect_to.lower().startswith(("http://", "https://"))
        return parse_url(page.redirect_to if is_absolute else urljoin(page.url, page.redirect_to))
    except ValueError:
        return ""
