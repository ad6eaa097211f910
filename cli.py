"""`hermes backsearch`: status, search, fetch and audit."""

import json
import os
import re
from argparse import ArgumentParser, Namespace
from dataclasses import asdict

from . import tools
from .base.errors import ToolError
from .base.text import encodable
from .host import settings
from .ledger import store
from .ledger.audit import Audit, audit_all, audit_session
from .lookup.results import Result
from .schemas import Arguments, FetchArguments, SearchArguments

HELP = "Search the web archive, check the setup, or audit a backtest"

# Control characters other than tab and newline, and the marks that reorder text.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def setup(parser: ArgumentParser) -> None:
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    status = commands.add_parser("status", help="check the key, settings and store; sends no request")
    status.set_defaults(backsearch_run=_status)
    _add_tool(commands.add_parser("search", help="search the archive as of a date"), SearchArguments)
    _add_tool(commands.add_parser("fetch", help="read a page as archived by a date"), FetchArguments)

    auditor = commands.add_parser("audit", help="say whether a conversation can be trusted")
    which = auditor.add_mutually_exclusive_group()
    which.add_argument("session", nargs="?", metavar="SESSION", help="a session id (default: the latest)")
    which.add_argument("--all", action="store_true", help="one line for each conversation")
    auditor.add_argument("--json", action="store_true", help="everything, ledger rows included")
    auditor.set_defaults(backsearch_run=_audit)


def run(options: Namespace) -> None:
    # Hermes ignores what a command returns.
    raise SystemExit(0 if options.backsearch_run(options) else 1)


def _add_tool(parser: ArgumentParser, model: type[Arguments]) -> None:
    for name, field in model.model_fields.items():
        if name in ("query", "url"):
            parser.add_argument(name, metavar=name.upper(), help=field.description)
        else:
            action = "append" if name.endswith("_domains") else "store"
            parser.add_argument("--" + name.replace("_", "-"), action=action, help=field.description)
    parser.add_argument("--json", action="store_true", help="the result exactly as the model gets it")
    parser.set_defaults(backsearch_run=lambda options: _call(model, options))


def _call(model: type[Arguments], options: Namespace) -> bool:
    given = {name: value for name in model.model_fields if (value := getattr(options, name)) is not None}
    text = tools.HANDLERS[model.tool](given)
    result = json.loads(text)
    _show(text if options.json else _readable(result))
    return bool(result["success"])


def _readable(result: Result) -> str:
    if not result["success"]:
        return f"{result['code']}: {result['error']}"
    parts = [f"As of {result['as_of']}. {result.get('note', '')}".strip()]
    for rank, record in enumerate(result.get("hits", [result]), 1):
        title = " ".join((record.get("title") or "(no title)").split())
        lines = [f"{rank}. {title}" if "hits" in result else title, record["url"]]
        lines.append(f"crawled {record.get('crawl_date') or 'on an unknown date'}")
        lines += [f"also at {url}" for url in record.get("also_at", ())]
        if "unread" in record:
            lines.append(f"not read: {record['unread']}")
        lines.append(record.get("text") or record["snippet"])
        parts.append("\n".join(lines))
    return "\n\n".join(parts)


def _status(options: Namespace) -> bool:
    profile = settings.load()
    faults, warnings = [], []
    try:
        profile.usable_key()
    except ToolError as error:
        faults.append(error.cause)
    size, store_fault = _store_state(profile.store_path)
    if store_fault and (profile.settings.as_of or profile.settings.cache == "replay"):
        faults.append(store_fault)
    elif store_fault:
        warnings.append(f"{store_fault} Calls will go on uncached and unrecorded.")
    elif profile.settings.cache == "replay" and not os.path.exists(profile.store_path):
        faults.append("There is no store to replay from.")
    if profile.sources.get("as_of", "").endswith(".env"):
        warnings.append("BACKSEARCH_AS_OF is set in .env, which overrides the value in your shell.")

    if not profile.offers_tools():
        verdict = "The tools will not be offered to the model."
    else:
        verdict = "The tools will be offered to the model" + (", but cannot work." if faults else ".")
    key = profile.key
    rows = {"key": f"set ({key.source})" if key.value else "not set", "service": profile.base_url}
    for name, value in profile.settings:
        if isinstance(value, tuple):
            value = ", ".join(value) or None
        shown = "unreadable" if value == settings.UNREADABLE_PIN else "none" if value is None else value
        if name == "store":
            shown = f"{profile.store_path}, {size}"
        rows[name] = f"{shown} ({profile.sources.get(name, 'default')})"
    notes = [f"problem: {fault}" for fault in faults] + [f"warning: {warning}" for warning in warnings]
    _show("\n".join([verdict, *notes, "", _table(rows)]))
    return not faults


def _store_state(path: str) -> tuple[str, str | None]:
    """The store's size in words, and what is wrong with it."""
    sizes = [os.path.getsize(part) for part in (path, path + "-wal") if os.path.exists(part)]
    size = f"{sum(sizes):,} bytes" if sizes else "not created yet"
    try:
        with store.reading(path):
            return size, None if store.is_writable(path) else f"The store {path} cannot be written."
    except store.StoreError as error:
        return size, str(error)


def _audit(options: Namespace) -> bool:
    path = settings.load().store_path
    audits = audit_all(path) if options.all else [audit_session(path, options.session)]
    if options.json:
        _show(json.dumps([asdict(each) for each in audits] if options.all else asdict(audits[0]), indent=2))
    elif options.all:
        for each in audits:
            cutoff = ", ".join(each.cutoffs) or "none"
            warnings = [f"warning: {warning}" for warning in each.warnings]
            facts = f"cutoff {cutoff}, calls {each.calls}, billed {each.billed_requests}"
            _show(
                f"{_verdict(each):7}  {each.session or '-'}  {'; '.join([facts, *each.reasons, *warnings])}"
            )
    else:
        _show(_report(audits[0]))
    return all(each.clean for each in audits)


def _report(result: Audit) -> str:
    def counted(counts: dict[str, int]) -> str:
        return ", ".join(f"{name} ({count})" for name, count in counts.items()) or "none"

    lines = [f"{_verdict(result)}  {result.session or ''}".strip(), *(f"- {why}" for why in result.reasons)]
    lines += [f"warning: {warning}" for warning in result.warnings]
    models = (
        f"{use['model']} ({use['provider']}; training cutoff {use['cutoff'] or 'unknown'})"
        for use in result.models
    )
    facts = {
        "cutoff": ", ".join(result.cutoffs) or "none",
        "models": ", ".join(models) or "none",
        "newest crawl date": result.newest_crawl_date or "none",
        "calls": str(result.calls),
        "billed requests": str(result.billed_requests),
        "withheld records": counted(result.withheld),
        "clamped dates": str(result.clamped_dates),
        "blocked tools": counted(result.blocked_tools),
        "admitted tools": counted(result.admitted_tools),
        "failures": counted(result.failures),
    }
    return "\n".join([*lines, "", _table(facts)] if result.rows else lines)


def _verdict(result: Audit) -> str:
    return "CLEAN" if result.clean else "SPOILED"


def _table(rows: dict[str, str]) -> str:
    width = max(map(len, rows)) + 2
    return "\n".join(f"{name:{width}}{value}" for name, value in rows.items())


def _show(text: str) -> None:
    # Written as JSON would write them, so that --json output keeps its meaning.
    print(_UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", encodable(text.replace("\r\n", "\n"))))
