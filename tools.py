"""The two handlers. A call flows one way: arguments, source, date check, result."""

import json
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from functools import partial
from typing import Any, TypeVar

from .archive.base.dates import is_before_the_archive, today
from .archive.base.deadline import OUT_OF_THREADS, Deadline
from .archive.base.errors import ToolError, or_raise
from .archive.base.source import Outcome, Source
from .archive.base.text import redact
from .archive.base.wire import Page, SearchReply
from .archive.ledger.budget import Budgeted
from .archive.ledger.recorder import Recorder
from .archive.lookup import format1, results
from .archive.lookup.cache import Cache, Joining, Keys
from .archive.lookup.call import Call, Lookup
from .archive.lookup.evidence_filter import EvidenceFilter
from .archive.lookup.fetch import read_pages
from .archive.lookup.replay import Replay
from .archive.lookup.results import ToolResult, add_note
from .archive.lookup.row import HandledCall, call_row
from .archive.lookup.search import search
from .backsearch_client import Client
from .schemas import FetchArguments, SearchArguments

log = logging.getLogger(__name__)

T = TypeVar("T")
ToolArguments = SearchArguments | FetchArguments


def backsearch(args: object, **ids: Any) -> str:
    return _handle(SearchArguments, args, ids)


def backfetch(args: object, **ids: Any) -> str:
    return _handle(FetchArguments, args, ids)


HANDLERS = {"backsearch": backsearch, "backfetch": backfetch}


def _handle(
    model: type[ToolArguments], given: object, ids: dict[str, Any], wasted: Sequence[Outcome] = ()
) -> str:
    started, recorder = time.monotonic(), Recorder(ids)
    answer = _answer(model, given, recorder)
    text = results.serialise(answer.result, recorder.pin)
    ends = [answer.result, *(lookup.found for lookup in answer.lookups)]
    try:
        row = call_row(model.tool, answer, text, recorder.profile, time.monotonic() - started, wasted)
        if recorder.profile.settings.cache == "off":
            kept_text = None
        else:
            kept_text = text
        if not recorder.add(row, kept_text):
            # Another process stored its reply first. Answer from that one, so that all runs see the same.
            if budget := recorder.conversation.budget:
                budget.settle(0, -row.lookups)
            return _handle(model, given, ids, [*wasted, *answer.outcomes])
    except Exception as error:  # under a pin, what cannot be recorded is not shown
        ends.append(failure := _as_tool_error(error))
        text = results.serialise(failure, recorder.pin)
    recorder.note_result(model.tool, text, [each for each in ends if isinstance(each, ToolError)])
    return text


def _answer(model: type[ToolArguments], given: Any, recorder: Recorder) -> HandledCall:
    pin, as_of, requested = recorder.pin, None, None
    lookups: list[Lookup] = []
    try:
        if recorder.lock_reason:
            raise ToolError("not_configured", recorder.lock_reason)
        key = recorder.profile.usable_key()
        given = _without(key, given)
        present, notes = model.by_our_names(given)
        args = model.parse(present, pin, recorder.has_shown)
        as_of = min(args.as_of, pin or date.max)
        if "as_of" in present:
            requested = args.as_of

        result: ToolResult = {"success": True, "as_of": as_of.isoformat()}
        if requested != as_of:
            add_note(result, f"as_of was set to {as_of}, the cutoff that this conversation is pinned to.")
        if not pin and as_of > today():
            notes.append(f"as_of {as_of} is in the future, so nothing is cut off. Check the year.")
        for note in notes:
            add_note(result, note)

        call = _prepare(args, given, as_of, recorder, key)
        if isinstance(args, SearchArguments):
            lookups = _search(call, args)
            _add_hits(result, args, lookups, as_of, recorder)
        else:
            # The service's summary is written by a model, which may know what came after a pin.
            lookups = read_pages(call, [args.url], "" if pin else args.question)
            _add_page(result, args, lookups[0], recorder)
    except Exception as error:
        return HandledCall(given, _as_tool_error(error), lookups, as_of, requested)
    return HandledCall(given, result, lookups, as_of, requested)


def _prepare(args: ToolArguments, given: Any, as_of: date, recorder: Recorder, key: str) -> Call:
    """Settle what may be shown, and what answers: the service, the cache before it, or a replay."""
    profile, settings, pinned = recorder.profile, recorder.profile.settings, bool(recorder.pin)
    blocked = settings.blocked_domains + profile.website_blocklist
    evidence_filter = EvidenceFilter(as_of, pinned, blocked, settings.corpus)
    if isinstance(args, SearchArguments):
        _, allowed, unwanted = args.without_operators
        evidence_filter = replace(evidence_filter, allowed_hits=allowed, unwanted_hits=unwanted)
    deadline = Deadline(recorder.is_interrupted)
    may_summarise = isinstance(args, FetchArguments) and not (args.offset or pinned)
    old = partial(format1.old_request, given=given, settings=profile.as_written, may_summarise=may_summarise)
    keys = Keys(profile.base_url, old)

    source: Source = Client(
        profile.base_url, key, profile.ca_bundles, deadline, pinned, recorder.session.meter
    )
    if settings.cache == "replay":
        source = Replay(recorder, keys, deadline)
    elif settings.cache == "on":
        source = Joining(Cache(source, recorder, keys, evidence_filter), deadline)
    elif pinned:
        recorder.read(lambda db: None, will_pay=True)
    if settings.max_lookups is None:
        recorder.conversation.budget = None  # a limit that is set later starts from the ledger's count
    else:
        source = Budgeted(source, recorder.budget(), settings.max_lookups, deadline)
    return Call(source, evidence_filter, settings, deadline)


def _search(call: Call, args: SearchArguments) -> list[Lookup]:
    """Make the search, and then read each page that read_top asks for."""
    lookup = search(call, args.without_operators[0], args.k)
    if not (args.read_top and isinstance(lookup.found, SearchReply)):
        return [lookup]
    top = results.merged_hits(lookup.found.hits)[: min(args.k, args.read_top)]
    return [lookup, *read_pages(call, [hit["url"] for hit in top])]


def _add_hits(
    result: ToolResult, args: SearchArguments, lookups: list[Lookup], as_of: date, recorder: Recorder
) -> None:
    reply, query = or_raise(lookups[0].found), args.without_operators[0]
    assert isinstance(reply, SearchReply)
    if query != args.query:
        add_note(result, "site: was applied as a domain filter.")
    if reply.simplified_query:
        add_note(result, "The archive refused the query's punctuation, so it was searched without it.")
    if reply.degraded:
        result["partial"] = True
        add_note(result, "Part of the archive did not answer, so hits may be missing. Trying again may help.")
    if not reply.hits:
        add_note(result, "The archive answered, and has no hits for this query as of this date.")
        if is_before_the_archive(as_of):
            add_note(result, "The news archive starts in December 2025, so this does not mean no news.")
        if recorder.pin and is_before_the_archive(as_of) and not is_before_the_archive(recorder.pin):
            add_note(result, "Search again without as_of, to see everything up to the cutoff.")
    result["hits"] = results.merged_hits(reply.hits)[: args.k]

    read = []
    for hit, lookup in zip(result["hits"], lookups[1:], strict=False):
        if isinstance(lookup.found, Page):
            read.append((hit, lookup.found))
        elif isinstance(lookup.found, ToolError):
            if lookup.found.ends_the_call:
                raise lookup.found
            hit["unread"] = lookup.found.code
    if read:
        _interruptibly(recorder, lambda: results.add_texts(read, query))
    results.fit_hits(result)


def _add_page(result: ToolResult, args: FetchArguments, lookup: Lookup, recorder: Recorder) -> None:
    page, summarise = or_raise(lookup.found), bool(args.question) and not recorder.pin
    assert isinstance(page, Page)
    fields = _interruptibly(
        recorder, lambda: results.page_fields(page, args.question, args.offset, summarise=summarise)
    )
    if note := fields.pop("note", None):
        add_note(result, note)
    result |= fields


def _interruptibly(recorder: Recorder, job: Callable[[], T]) -> T:
    """Run a job with a time limit of its own. Passages from a huge page take seconds, and it is paid for."""
    return or_raise(Deadline(recorder.is_interrupted).run_all([job])[0])


def _as_tool_error(error: Exception) -> ToolError:
    if isinstance(error, ToolError):
        return error
    if isinstance(error, MemoryError):
        return ToolError("out_of_threads", OUT_OF_THREADS)
    log.error("A backsearch call hit a fault in the plugin", exc_info=error)
    return ToolError("unavailable", f"The plugin hit a fault of its own ({type(error).__name__}).")


def _without(key: str, given: Any) -> Any:
    """Take the key out of a call's arguments. A model may repeat it, and requests are recorded."""
    with suppress(TypeError, ValueError, RecursionError):
        if (clean := redact(text := json.dumps(given), key)) != text:
            return json.loads(clean)
    return given
