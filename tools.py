"""The two handlers. A call flows one way: arguments, cutoff, store or service, date check, result."""

import json
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import date
from typing import Any, TypeVar

from .base.dates import NEWS_ARCHIVE_START, today
from .base.deadline import Deadline
from .base.errors import NEEDS_THE_USER, ToolError, or_raise
from .base.replies import Page
from .base.text import clip, redact
from .host import hermes
from .ledger import store
from .ledger.recorder import Recorder
from .ledger.rows import CallRow
from .lookup import formerly, results
from .lookup.call import Call, failure_of
from .lookup.fetch import read_pages
from .lookup.results import Result, add_note
from .lookup.search import search
from .schemas import FetchArguments, SearchArguments

log = logging.getLogger(__name__)

_MAX_RECORDED_ARGUMENTS_CHARS = 40_000

T = TypeVar("T")
A = TypeVar("A", SearchArguments, FetchArguments)


def backsearch(args: object, **ids: Any) -> str:
    return _handle(SearchArguments, _search, args, ids)


def backfetch(args: object, **ids: Any) -> str:
    return _handle(FetchArguments, _fetch, args, ids)


HANDLERS = {"backsearch": backsearch, "backfetch": backfetch}


def _handle(
    model: type[A], fill: Callable[[Call, A, Any, Result], None], given: Any, ids: dict[str, Any]
) -> str:
    started = time.monotonic()
    recorder = Recorder(ids)
    row, pin, key = CallRow(tool=model.tool), recorder.pin, ""
    try:
        key = recorder.profile.usable_key()
        given = _without(key, given)
        present, notes = model.by_our_names(given)
        args = model.parse(present, pin, recorder.has_delivered)
        as_of = min(args.as_of, pin or date.max)
        row.as_of = as_of.isoformat()
        row.requested_as_of = args.as_of.isoformat() if "as_of" in present else None
        result: Result = {"success": True, "as_of": row.as_of}
        if row.requested_as_of != row.as_of:
            add_note(result, f"as_of was set to {as_of}, the cutoff that this conversation is pinned to.")
        if not pin and as_of > today():
            notes.append(f"as_of {as_of} is in the future, so nothing is cut off. Check the year.")
        for note in notes:
            add_note(result, note)
        fill(Call(recorder, row, as_of, key), args, given, result)
    except Exception as error:
        failure = _as_tool_error(error)
        row.outcome = failure.code
        row.failures.append(failure_of(failure))
        result = results.failure(failure, pin)

    if turn := recorder.session.turn:
        row.turn = turn.id
        turn.calls.append(model.tool)
    row.arguments, row.seconds = _recordable(given), round(time.monotonic() - started, 4)
    shaping = {"cache", "corpus", "blocked_domains", "max_lookups"}
    row.settings = recorder.profile.settings.model_dump(mode="json", include=shaping)
    text = results.serialise(result)
    row.result_sha256 = store.digest(text)
    try:
        recorder.add(row, None if recorder.profile.settings.cache == "off" else text)
    except Exception as error:  # under a pin, what cannot be recorded is not shown
        row.failures.append(failure_of(failure := _as_tool_error(error)))
        text = results.serialise(results.failure(failure, pin))
    if (episode := recorder.session.episode) and not recorder.is_replay:
        lasting = (each.cause for each in row.failures if each.code in NEEDS_THE_USER)
        episode.halted = episode.halted or next(lasting, "")
    if turn:
        turn.receipts.add("tool", text)
    return text


def _search(call: Call, args: SearchArguments, given: Any, result: Result) -> None:
    query, allowed, unwanted = args.without_operators()
    if query != args.query:
        add_note(result, "site: was applied as a domain filter.")
    reply = search(call, query, args.k, allowed, unwanted, given)
    if reply.simplified_query:
        add_note(result, "The archive refused the query's punctuation, so it was searched without it.")
    if reply.degraded:
        result["partial"] = call.row.partial = True
        add_note(result, "Part of the archive did not answer, so hits may be missing. Trying again may help.")
    if not reply.hits:
        add_note(result, "The archive answered, and has no hits for this query as of this date.")
        if call.as_of < NEWS_ARCHIVE_START:
            add_note(result, "The news archive starts in December 2025, so this does not mean no news.")
    result["hits"] = results.merged_hits(reply.hits)[: args.k]
    pages = _read(call, result["hits"][: args.read_top], query) if args.read_top else {}
    results.fit_hits(result)

    # Reversed, so that a URL which came twice has the date of the hit that is shown.
    crawl_dates = {hit.url: hit.crawl_date for hit in reversed(reply.hits)}
    for hit in result["hits"]:
        for url in (hit["url"], *hit.get("also_at", ())):
            call.note_delivery(url, crawl_dates[url], hit["snippet"])
        if page := pages.get(hit["url"]):
            call.note_delivery(page.url, page.crawl_date, hit["text"])


def _read(call: Call, hits: list[Result], query: str) -> dict[str, Page]:
    """Add `text` or `unread` to each hit. Returns the pages that were read, by their hit's URL."""
    read = []
    for hit, page in zip(hits, read_pages(call, [hit["url"] for hit in hits]), strict=True):
        if isinstance(page, ToolError):
            hit["unread"] = page.code
            call.row.failures.append(failure_of(page))
        else:
            read.append((hit, page))
    _interruptibly(lambda: results.add_texts(read, query))
    return {hit["url"]: page for hit, page in read}


def _fetch(call: Call, args: FetchArguments, given: Any, result: Result) -> None:
    question = "" if args.offset else args.prompt
    # The service's summary is written by a model, which may know what came after a pin.
    summarise = bool(question) and not call.pinned
    former = "" if args.offset or call.pinned else formerly.summary_prompt(given)
    page = or_raise(read_pages(call, [args.url], question if summarise else "", former)[0])
    fields = _interruptibly(lambda: results.page_fields(page, question, args.offset, summarise=summarise))
    if note := fields.pop("note", None):
        add_note(result, note)
    result |= fields
    call.note_delivery(page.url, page.crawl_date, result["text"])


def _interruptibly(job: Callable[[], T]) -> T:
    """Passages from a huge page take seconds. They get time of their own, since the page is paid for."""
    return or_raise(Deadline(hermes.is_interrupted).run_all([job])[0])


def _as_tool_error(error: Exception) -> ToolError:
    if isinstance(error, ToolError):
        return error
    log.error("A backsearch call hit a fault in the plugin", exc_info=error)
    return ToolError("unavailable", f"The plugin hit a fault of its own ({type(error).__name__}).")


def _without(key: str, given: Any) -> Any:
    """A model that has read the key may repeat it, and requests are recorded."""
    with suppress(TypeError, ValueError, RecursionError):
        if (clean := redact(text := json.dumps(given), key)) != text:
            return json.loads(clean)
    return given


def _recordable(given: object) -> object:
    """The arguments as sent, or the start of their text if they are too large or are not JSON."""
    try:
        text = json.dumps(given, allow_nan=False)
        return json.loads(text) if len(text) <= _MAX_RECORDED_ARGUMENTS_CHARS else clip(text, 1_000)
    except (TypeError, ValueError, RecursionError):
        return "(not JSON)"
