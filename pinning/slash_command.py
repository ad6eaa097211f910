"""`/backsearch`, which tells a chat its own cutoff, verdict and bill. It changes nothing."""

from typing import Any

from ..archive.base.text import counting, safe
from ..archive.host import settings
from ..archive.ledger import cutoffs, sessions
from . import carrying
from .records.audit import audit_conversation
from .records.commands import ORIGINS, verdict_of

_UNKNOWN = (
    "Hermes does not tell plugins which conversation this is, so nothing is shown. "
    "In a shell, run `hermes backsearch audit SESSION`."
)


def register(ctx: Any) -> None:
    def handle(raw_args: str = "", session_id: str | None = None) -> str:
        asking = session_id or _session_of_the_terminal(ctx)
        if not asking:
            return _UNKNOWN
        return safe("\n".join([_cutoff_in_words(asking), *_audit_in_words(asking)]))

    ctx.register_command("backsearch", handle, "Show this conversation's cutoff, verdict and bill")


def _session_of_the_terminal(ctx: Any) -> str | None:
    """Return the session of Hermes's classic terminal chat, which has its process to itself.

    HERMES_SESSION_ID is of no use: in a process with several chats, it may be another's.
    """
    terminal = getattr(getattr(ctx, "_manager", None), "_cli_ref", None)
    return getattr(terminal, "session_id", None)


def _cutoff_in_words(session_id: str) -> str:
    profile, session = settings.load(in_chat=True), sessions.find(session_id)
    kept, from_code = carrying.stored_cutoffs(profile, session_id), None
    if session:
        kept, from_code = kept or session.kept, session.pinned_by_code
    cutoff = cutoffs.in_force(kept, from_code, profile)
    if not cutoff:
        return "Cutoff: none. To set one, start a new chat with the mark [pin YYYY-MM-DD]."
    if cutoff.fault:
        return f"Cutoff: unreadable, so the tools are locked. {cutoff.fault}"
    return f"Cutoff: {cutoff.day}, from {ORIGINS[cutoff.origin]}."


def _audit_in_words(session_id: str) -> list[str]:
    audit = audit_conversation(session_id)
    if not audit.rows:
        return [f"Verdict: none, because {audit.reasons[0].rstrip('.')}."]
    lines = [f"Verdict so far: {verdict_of(audit)}"]
    if audit.cutoffs:
        lines += [f"- {reason}" for reason in audit.reasons]
        lines += [f"warning: {warning}" for warning in audit.warnings]
    bill = counting(audit.billed_requests, "request")
    lines.append(f"Billed: {bill} (searches {audit.billed_searches}, fetches {audit.billed_fetches}).")
    return lines
