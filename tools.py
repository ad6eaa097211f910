"""The two handlers. A call flows one way: arguments, cutoff, store or service, date check, result."""

import hashlib
import json
import logging
import time
from collections.abc import Callable
from datetime import date
from typing import Any, TypeVar

from . import host
from .backsearch_client import Client
from .backtest import sessions
from .backtest.recorder import Recorder
from .backtest.store import Row
from .deadline import Deadline
from .errors import ToolError
from .evidence import results
from .evidence.results import Result, add_note
from .evidence.screen import Screen
from .evidence.text import clip, is_blank, redact
from .lookups import Fetch, Lookups, Search, blocked
from .replies import Page
from .schemas import FetchArguments, SearchArguments

log = logging.getLogger(__name__)

NEWS_ARCHIVE_START = date(2025, 12, 1)
_MAX_RECORDED_ARGUMENTS_CHARS = 40_000

T = TypeVar("T")
A = TypeVar("A", SearchArguments, FetchArguments)


def backsearch(args: object, **ids: Any) -> str:
    return _handle(SearchArguments, _search, args, ids)


def backfetch(args: object, **ids: Any) -> str:
    return _handle(FetchArguments, _fetch, args, ids)


def _search(call: "_Call", lookups: Lookups, args: SearchArguments, result: Result) -> None:
    screen = lookups.screen
    request: dict[str, Any] = {"query": args.query, "as_of": result["as_of"], "k": args.k}
    # The service is told of the user's blocked domains too, so that they do not use up the k places.
    if args.allowed_domains:
        request["allowed_domains"] = [name for name in args.allowed_domains if not screen.blocks(name)]
        if not request["allowed_domains"]:
            raise blocked()
    elif unwanted := [*args.blocked_domains, *screen.blocked_domains]:
        request["blocked_domains"] = list(dict.fromkeys(unwanted))
    if screen.corpus:
        request["corpus"] = list(screen.corpus)

    reply = lookups.one(Search(request))
    hits = results.merged_hits(reply.hits)[: args.k]
    if reply.simplified_query:
        add_note(result, "The archive refused the query's punctuation, so it was searched without it.")
    if reply.degraded:
        result["partial"] = call.row["partial"] = True
        add_note(result, "Part of the archive did not answer, so hits may be missing. Trying again may help.")
    if not hits:
        add_note(result, "The archive answered, and has no hits for this query as of this date.")
        if screen.as_of < NEWS_ARCHIVE_START:
            add_note(result, "The news archive starts in December 2025, so this does not mean no news.")
    result["hits"] = hits

    read = _read(call, lookups, hits[: args.read_top], result["as_of"])
    if read:
        _interruptibly(lambda: results.add_texts(read, args.query))
    results.fit_hits(result)

    # Reversed, so that a URL which came twice has the date of the hit that is shown.
    crawl_dates = {hit.url: hit.crawl_date for hit in reversed(reply.hits)}
    pages = {hit["url"]: page for hit, page in read}
    for hit in result["hits"]:
        for url in (hit["url"], *hit.get("also_at", ())):
            call.delivered(url, crawl_dates[url], hit["snippet"])
        if page := pages.get(hit["url"]):
            call.delivered(page.url, page.crawl_date, hit["text"])


def _read(call: "_Call", lookups: Lookups, hits: list[Result], as_of: str) -> list[tuple[Result, Page]]:
    if not hits:
        return []
    read = []
    pages = lookups.all([Fetch({"url": hit["url"], "as_of": as_of}) for hit in hits])
    for hit, page in zip(hits, pages, strict=True):
        if isinstance(page, ToolError):
            hit["unread"] = page.code
            call.failed(page)
        else:
            read.append((hit, page))
    return read


def _fetch(call: "_Call", lookups: Lookups, args: FetchArguments, result: Result) -> None:
    if lookups.screen.blocks(args.url):
        raise blocked()
    question = "" if args.offset else args.prompt
    # The service's summary is written by a model, which may know what came after a pin.
    summarise = bool(question) and not lookups.screen.pinned
    request: dict[str, Any] = {"url": args.url, "as_of": result["as_of"]}
    if summarise:
        request |= {"summarize": True, "prompt": question}
    page = lookups.one(Fetch(request))
    fields = _interruptibly(lambda: results.page_fields(page, question, args.offset, summarise=summarise))
    if note := fields.pop("note", None):
        add_note(result, note)
    result |= fields
    call.delivered(page.url, page.crawl_date, result["text"])


def _interruptibly(job: Callable[[], T]) -> T:
    """Passages from a huge page take seconds. They get time of their own, since the page is paid for."""
    return Deadline(host.is_interrupted).run(job)


class _Call:
    """One call, from its arguments to its ledger row."""

    def __init__(self, tool: str, ids: dict[str, Any]) -> None:
        self.started = time.monotonic()
        self.recorder = Recorder(sessions.resolve(ids.get("session_id"), ids.get("task_id")))
        self.row: Row = {"tool": tool, "requested_as_of": None, "as_of": None, "partial": False}
        self.row |= {"delivered": [], "failures": []}
        self._client: Client | None = None
        self._lookups: Lookups | None = None
        self._key = ""

    def answer(
        self, model: type[A], work: Callable[["_Call", Lookups, A, Result], None], given: Any
    ) -> Result:
        profile, pin = self.recorder.profile, self.recorder.pin
        self._key = profile.usable_key()
        args = model.parse(given, pin)
        as_of = min(args.as_of, pin or date.max)
        requested = None if is_blank(given.get("as_of")) else args.as_of
        self.row |= {"requested_as_of": requested and requested.isoformat(), "as_of": as_of.isoformat()}
        result: Result = {"success": True, "as_of": as_of.isoformat()}
        if requested != as_of:
            add_note(result, f"as_of was set to {as_of}, the cutoff that this conversation is pinned to.")

        self.recorder.check()
        screen = Screen(as_of, bool(pin), profile.settings.blocked_domains, profile.settings.corpus)
        deadline = Deadline(host.is_interrupted)
        self._client = Client(profile.base_url, self._key, deadline)
        self._lookups = Lookups(self.recorder, self._client, deadline, screen)
        work(self, self._lookups, args, result)
        return result

    def delivered(self, url: str, crawl_date: str | None, text: str) -> None:
        digest = hashlib.sha256(text.encode()).hexdigest()
        self.row["delivered"].append({"url": url, "crawl_date": crawl_date, "text_sha256": digest})

    def failed(self, error: ToolError) -> None:
        self.row["failures"].append({"code": error.code, "status": error.status, "cause": error.cause})

    def record(self, given: object, result: Result) -> None:
        lookups = self._lookups
        self.recorder.add_row(
            "call",
            **self.row,
            arguments=_recordable(given, self._key),
            outcome=result.get("code", "ok"),
            billed=self._client.billed if self._client else 0,
            lookups=lookups.answered if lookups else 0,
            from_store=bool(lookups and lookups.stored and not lookups.asked),
            withheld=lookups.withheld if lookups else [],
            seconds=round(time.monotonic() - self.started, 4),
        )


def _handle(
    model: type[A], work: Callable[[_Call, Lookups, A, Result], None], given: object, ids: dict[str, Any]
) -> str:
    pin = None
    try:
        call = _Call(model.tool, ids)
        pin = call.recorder.pin
        try:
            result = call.answer(model, work, given)
        except Exception as error:
            failure = _as_tool_error(error)
            call.row["delivered"] = []
            call.failed(failure)
            result = results.failure(failure, pin)
        # Recorded first: under a pin, a result that cannot be recorded is not returned.
        call.record(given, result)
    except Exception as error:
        result = results.failure(_as_tool_error(error), pin)
    return results.serialise(result)


def _as_tool_error(error: Exception) -> ToolError:
    if isinstance(error, ToolError):
        return error
    log.error("A backsearch call hit a fault in the plugin", exc_info=error)
    return ToolError("unavailable", f"The plugin hit a fault of its own ({type(error).__name__}).")


def _recordable(given: object, key: str) -> object:
    """The arguments as sent, or the start of their text if they are too large or are not JSON."""
    try:
        text = redact(json.dumps(given, allow_nan=False), key)
        return json.loads(text) if len(text) <= _MAX_RECORDED_ARGUMENTS_CHARS else clip(text, 1_000)
    except (TypeError, ValueError, RecursionError):
        return "(not JSON)"
