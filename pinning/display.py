"""How a chat shows its pin: the line under each reply, and `/backsearch`. Neither changes anything."""

import os
import sys
from collections.abc import Iterator
from typing import Any

from ..archive.base.dates import utc_day
from ..archive.base.text import counting, safe
from ..archive.host import hermes, settings
from ..archive.ledger import sessions
from ..archive.ledger.database import StoreError
from ..archive.ledger.pins import Pin
from ..archive.ledger.recorder import Recorder
from ..archive.ledger.rows import Row
from . import context, lineage, turns
from .records.audit import ORIGINS, audit_conversation, audit_rows, recorded_rows, store_of

_MISSED = "a mark was not taken: send it as a message of its own"
_START_AGAIN = "To be clean, start a new chat that opens with the mark."
_CURES = {
    "trained_past_cutoff": "Choose an older model.",
    "model_browses": "Choose another model.",
    "tools_not_offered": "Turn on the backsearch toolset.",
}
_UNKNOWN = (
    "Hermes does not tell plugins which conversation this is, so nothing is shown. "
    "In a shell, run `hermes backsearch audit SESSION`."
)


def register(ctx: Any) -> None:
    def slash_command(raw_args: str = "", session_id: str | None = None) -> str:
        # HERMES_SESSION_ID is of no use: in a process with several chats, it may be another's.
        asking = session_id or getattr(_terminal(ctx), "session_id", None)
        if not asking:
            return _UNKNOWN
        return safe("\n".join([_cutoff_in_words(asking), *_audit_in_words(asking)]))

    ctx.register_command("backsearch", slash_command, "Show this chat's cutoff, verdict, bill and pages")
    ctx.register_hook("transform_llm_output", lambda **given: with_line(ctx, **given))


def with_line(ctx: Any, response_text: str = "", platform: str = "", **ids: Any) -> str | None:
    """Return the reply with its line, or None if it needs none or the line has been shown another way."""
    recorder = Recorder(ids)
    if recorder.session.parent or platform == "subagent" or context.is_side_task():
        return None
    line, is_well = _line(recorder, response_text)
    if not line or _is_silence(response_text):
        return None
    is_for_a_program = _is_for_a_program(ctx, platform, recorder.session.id)
    if is_well and is_for_a_program:
        return None
    line = safe(" ".join(line.split()))
    is_a_client = hasattr(ctx, "post_message") and platform in ("cli", "tui", "desktop", "acp")
    if is_a_client and not is_for_a_program and ctx.post_message(line).ok:
        return None
    if platform == "cli" and "turn_id" not in ids:  # Hermes 0.19.0 shows no change to a streamed reply
        context.add_to_stream(ids.get("session_id", ""), f"\n\n{line}")
    return f"{response_text}\n\n{line}"


def _line(recorder: Recorder, answer: str) -> tuple[str, bool]:
    """Return the line, which wording.py has to know again, and whether all is well."""
    has_missed = recorder.session.pin.has_missed_a_mark
    if recorder.lock_reason:
        return f"📌 Locked · {recorder.lock_reason}", False
    if not recorder.pin:
        if has_missed:
            return f"📌 Not pinned · {_MISSED}", False
        return "", True
    parts = [f"📌 Pinned at {recorder.pin}"]
    try:
        rows = recorded_rows(recorder.profile.store_path, recorder.session.id)
    except StoreError as error:
        return f"{parts[0]} · spoiled: {str(error).rstrip('.')}. Mend the store. {_START_AGAIN}", False
    audit = audit_rows([*rows, *turns.ends_so_far(rows, recorder.session, answer)])
    calls = [row for row in rows if row.kind == "call"]
    searches = sum(call.tool == "backsearch" and call.outcome == "ok" for call in calls)
    noun = "search" if searches == 1 else "searches"
    parts.append(f"{searches} {noun}, {counting(len(_pages_read(rows)), 'page')}")
    if has_missed:
        parts.append(_MISSED)
    if audit.clean:
        parts.append("clean so far")
    else:
        # The cause of a failed request names its own cure.
        cures = _CURES | {failure.code: failure.cause for call in calls for failure in call.failures}
        cure = cures.get(audit.reason_codes[0], "")
        parts.append(f"spoiled: {audit.reasons[0].rstrip('.')}. {cure} {_START_AGAIN}")
    return " · ".join(parts), audit.clean and not has_missed


def _is_for_a_program(ctx: Any, platform: str, session_id: str) -> bool:
    if platform != "cli":
        return platform in ("", "api_server")
    # `-z` and `chat -q` have this platform too, and each Hermes tells them apart in its own way.
    if hermes.has_one_gateway:
        source = getattr(hermes.optional("hermes_cli.plugin_session"), "session_source", str)()
        return (source or context.session_record(session_id).get("source")) != "cli"
    return not _terminal(ctx) or os.environ.get("HERMES_SINGLE_QUERY_SESSION") == "1"


def _is_silence(reply: str) -> bool:
    """Tell whether the reply asks Hermes to deliver nothing, which a line after it would undo."""
    filters = sys.modules.get("gateway.response_filters")
    return reply.endswith("[SILENT]") or bool(filters and filters.is_intentional_silence_response(reply))


def _terminal(ctx: Any) -> Any:
    """Return Hermes's classic terminal chat, if that is what this process is."""
    return getattr(getattr(ctx, "_manager", None), "_cli_ref", None)


def _pages_read(rows: list[Row]) -> dict[str, str]:
    """Return the day on which each page that was read had been archived, by its URL."""
    pages = {}
    for call in (row for row in rows if row.kind == "call"):
        # A search delivers its hits too. Those that it read are the ones that it fetched.
        fetched = {asked.request.get("url") for asked in call.asked if not asked.failure}
        fetched -= {record.url for record in call.withheld}
        for record in call.delivered:
            if call.tool == "backfetch" or record.url in fetched:
                pages[record.url] = str(utc_day(record.crawl_date) or "undated")
    return pages


def _cutoff_in_words(session_id: str) -> str:
    profile, pin = settings.load(in_chat=True), Pin()
    lineage.recall(pin, profile, session_id)
    if session := sessions.find(session_id):
        pin.add(session.pin.moves)
        pin.from_code, pin.is_lost = session.pin.from_code, session.pin.is_lost
    cutoff = pin.in_force(profile)
    if not cutoff:
        return "Cutoff: none. To set one, start a new chat with the mark [pin YYYY-MM-DD]."
    if cutoff.fault:
        return f"Cutoff: unreadable, so the tools are locked. {cutoff.fault}"
    return f"Cutoff: {cutoff.day}, from {ORIGINS[cutoff.origin]}."


def _audit_in_words(session_id: str) -> Iterator[str]:
    audit = audit_conversation(session_id)
    if not audit.rows:
        yield f"Verdict: none, because {audit.reasons[-1].rstrip('.')}."
        return
    yield f"Verdict so far: {audit.verdict}"
    if audit.cutoffs:
        yield from (f"- {reason}" for reason in audit.reasons)
        yield from (f"warning: {warning}" for warning in audit.warnings)
    bill = counting(audit.billed_requests, "request")
    yield f"Billed: {bill} (searches {audit.billed_searches}, fetches {audit.billed_fetches})."
    if pages := _pages_read(recorded_rows(store_of(session_id), session_id)):
        yield "Pages read, with the day on which each was archived:"
        yield from (f"- {day} {url}" for url, day in pages.items())
