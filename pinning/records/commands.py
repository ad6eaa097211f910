"""`audit`, `show` and `export`: what the store has recorded."""

import json
import os
import textwrap
from argparse import Namespace
from collections.abc import Iterable
from itertools import groupby
from operator import itemgetter
from typing import Any

from ...archive.base.text import counting
from ...archive.commands import readable
from ...archive.host import settings
from ...archive.host.hermes import our_command
from ...archive.ledger import store
from ...archive.ledger.database import StoreError, reading
from ...archive.ledger.rows import CallRow, Row
from ...archive.terminal import Commands, counted, refuse, show, table
from .audit import (
    ORIGINS,
    Audit,
    audit_all,
    audit_conversation,
    audit_session,
    latest_session,
    recorded_rows,
    store_of,
)
from .export import export, old_replies_seen

_OLD_PART_CHARS = 15_000
_NOT_KEPT = "(this text was not kept)"
_WHICH = "a session id (default: Hermes's latest chat)"


def add_to(commands: Commands) -> None:
    auditor = commands.add_parser("audit", help="say whether a conversation can be trusted")
    which = auditor.add_mutually_exclusive_group()
    which.add_argument("session", nargs="?", metavar="SESSION", help=_WHICH)
    which.add_argument("--all", action="store_true", help="one line for each conversation")
    auditor.add_argument("--json", action="store_true", help="everything, ledger rows included")
    auditor.set_defaults(backsearch_run=_audit)

    shower = commands.add_parser("show", help="print what a conversation asked and was shown")
    shower.add_argument("session", nargs="?", metavar="SESSION", help=_WHICH)
    shower.set_defaults(backsearch_run=_show)

    exporter = commands.add_parser("export", help="back up or hand over the store, or part of it")
    exporter.add_argument("file", metavar="FILE", help="a new store, or one to add to")
    exporter.add_argument("sessions", nargs="*", metavar="SESSION", help="only these (default: everything)")
    exporter.set_defaults(backsearch_run=_export)


def _audit(options: Namespace) -> bool:
    if options.all:
        return print_audit(settings.load().store_path, options)
    try:
        session = options.session or latest_session()
    except (OSError, ValueError) as error:
        return refuse(f"{error}. Give a session id.")
    return _print(audit_conversation(session), options)


def _show(options: Namespace) -> bool:
    try:
        session = options.session or latest_session()
    except (OSError, ValueError) as error:
        return refuse(f"{error}. Give a session id.")
    if not (result := audit_conversation(session)).rows:
        return refuse(_report(result))
    return print_conversation(store_of(session), session)


def print_audit(path: str, options: Namespace) -> bool:
    if options.all:
        return list_audits(audit_all(path), as_json=options.json)
    return _print(audit_session(path, options.session), options)


def _print(result: Audit, options: Namespace) -> bool:
    if options.json:
        show(json.dumps(vars(result), indent=2))
    else:
        show(_report(result))
    return result.clean


def list_audits(audits: Iterable[Audit], *, as_json: bool) -> bool:
    all_clean, separator = True, "["
    for each in audits:
        all_clean &= each.clean
        if as_json:
            show(f"{separator}\n{textwrap.indent(json.dumps(vars(each), indent=2), '  ')}", end="")
            separator = ","
        else:
            cutoff = ", ".join(each.cutoffs) or "none"
            facts = f"cutoff {cutoff}, calls {each.calls}, billed {each.billed_requests}"
            notes = [facts, *each.reasons, *(f"warning: {warning}" for warning in each.warnings)]
            show(f"{each.verdict:7}  {each.session or '-'}  {'; '.join(notes)}")
    if as_json:
        show("\n]")
    return all_clean


def print_conversation(path: str, session: str | None) -> bool:
    try:
        rows = recorded_rows(path, session)
        results = iter(_results_of(path, rows))
    except StoreError as error:
        return refuse(error)
    show(f"Conversation {rows[0].conversation}")
    for row in rows:
        who = ""
        if row.parent_session:
            who = f" (subagent {row.session})"
        if row.kind == "turn_start":
            show(f"\n== A turn{who}, pinned at {row.pin}")
        elif row.kind == "call":
            show(f"\n> {row.tool} {json.dumps(row.arguments, ensure_ascii=False)}{who}")
            show(textwrap.indent(readable(next(results)), "  "))
        elif row.kind == "tool" and row.is_own:
            show(f"\n> {row.tool} {json.dumps(row.arguments, ensure_ascii=False)} (your own tool)")
            show(textwrap.indent(row.result or "", "  "))
        elif row.kind == "tool":
            show(f"\n> {row.tool}{who}: {'allowed' if row.allowed else 'blocked'}")
        elif row.kind == "spoiled":
            show(f"\nSPOILED: {row.reason}")
    return True


def _export(options: Namespace) -> bool:
    target = os.path.abspath(os.path.expanduser(options.file))
    if target.lower().endswith((".csv", ".tsv", ".xlsx")):
        return refuse(
            "export writes a store, which is an SQLite file. For a table of a study's episodes, run "
            f"`{our_command()} score STUDY --csv FILE`."
        )
    try:
        if options.sessions:
            source = store_of(options.sessions[0])
        else:
            source = settings.load().store_path
        added = export(source, target, options.sessions)
    except StoreError as error:
        return refuse(error)
    show(f"Added to {target}: {', '.join(f'{name} {count}' for name, count in added.items())}.")
    return True


def _report(result: Audit) -> str:
    lines = [f"{result.verdict}  {result.session or ''}".strip(), *(f"- {why}" for why in result.reasons)]
    lines += [f"warning: {warning}" for warning in result.warnings]
    if result.rows and not result.cutoffs:
        bill = counting(result.billed_requests, "request")
        lines.append(
            f"That is right for an ordinary chat, and only a backtest needs a pin. It was billed {bill}."
        )
    models = (
        f"{use['model']} ({use['provider']}; training cutoff {use['cutoff'] or 'unknown'})"
        for use in result.models
    )
    facts = {
        "cutoff": ", ".join(result.cutoffs) or "none",
        **_turns_in_words(result),
        "store": ", ".join(result.stores) or "not recorded",
        "cache": ", ".join(result.cache_modes) or "not recorded",
        "models": ", ".join(models) or "none",
        "newest crawl date": result.newest_crawl_date or "none",
        "calls": str(result.calls),
        "billed requests": str(result.billed_requests),
        "  searches": str(result.billed_searches),
        "  fetches": str(result.billed_fetches),
        "withheld records": counted(result.withheld),
        "clamped dates": str(result.clamped_dates),
        "blocked tools": counted(result.blocked_tools),
        "admitted tools": counted(result.admitted_tools),
        "failures": counted(result.failures),
    }
    if result.rows:
        lines += ["", table(facts)]
    return "\n".join(lines)


def _turns_in_words(result: Audit) -> dict[str, str]:
    """Give a line for each run of turns that had the same cutoff."""
    lines, last = {}, 0
    for (cutoff, origin), turns in groupby(result.turns, itemgetter("cutoff", "origin")):
        first, last = last + 1, last + len(list(turns))
        if first == last:
            name = f"  turn {first}"
        else:
            name = f"  turns {first} to {last}"
        lines[name] = cutoff
        if origin:
            lines[name] += f", from {ORIGINS[origin]}"
    return lines


def _results_of(path: str, rows: list[Row]) -> list[dict[str, Any]]:
    """Return each call's result. One that was not kept is pieced together from the call's row."""
    calls = [row for row in rows if row.kind == "call"]
    with reading(path) as db:
        kept = [store.result_text(db, call.result_sha256) if db else None for call in calls]
    replies = [json.loads(reply.reply) for batch in old_replies_seen(path, rows) for reply in batch]
    records = [record for reply in replies for record in reply.get("hits") or reply.get("pages", ())]
    results = []
    for call, text in zip(calls, kept, strict=True):
        if text:
            results.append(json.loads(text))
        else:
            results.append(_pieced(call, records))
    return results


def _pieced(call: CallRow, records: list[dict[str, Any]]) -> dict[str, Any]:
    if call.outcome != "ok":
        return {"success": False, "code": call.outcome, "error": call.failures[-1].cause}
    hits = []
    for each in call.delivered:
        same = [record for record in records if record["url"] == each.url]
        # Only a text with the digest of what was delivered is shown as that.
        texts = {store.digest(text): text for record in same for text in _texts(record)}
        title = same[0].get("title") if same else None
        snippet = texts.get(each.text_sha256, _NOT_KEPT)
        hits.append({"url": each.url, "title": title, "crawl_date": each.crawl_date, "snippet": snippet})
    return {"success": True, "as_of": call.as_of, "hits": hits}


def _texts(record: dict[str, Any]) -> list[str]:
    text = record.get("text", "")
    parts = [text[start : start + _OLD_PART_CHARS] for start in range(0, len(text), _OLD_PART_CHARS)]
    return [record.get("snippet", ""), record.get("summary", ""), *parts]
