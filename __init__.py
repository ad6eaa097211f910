"""BackSearch for Hermes Agent: search and read the web as it was on a date."""

import asyncio
from datetime import date
from typing import Any

from . import cli
from .agents.plugin import loaded_plugin, require_plugin
from .host import settings
from .ledger import sessions
from .records.audit import Audit, audit_session
from .schemas import TOOL_SCHEMAS
from .seal import hooks
from .tools import HANDLERS

__all__ = ["audit", "pin", "register", "run_episode", "run_episode_async"]


def register(ctx: Any) -> None:
    """Called by Hermes. The seal comes first, so that the tools are never there without it."""
    hooks.register(ctx)
    for name, handler in HANDLERS.items():
        ctx.register_tool(
            name=name,
            toolset="backsearch",
            schema=TOOL_SCHEMAS[name],
            handler=handler,
            check_fn=settings.tools_are_offered,
            requires_env=[settings.KEY_VARIABLE],
        )
    ctx.register_cli_command(name="backsearch", help=cli.HELP, setup_fn=cli.setup, handler_fn=cli.run)


def pin(session_id: str, as_of: str | date) -> None:
    """Seal one conversation and its subagents at the end of a day, for as long as the process lives.

    Call it again to move the date. Raises ValueError for a date that is unreadable or in the
    future, and RuntimeError if Hermes has not loaded the plugin, when a pin would do nothing.
    """
    loaded = require_plugin()
    if loaded.pin is pin:
        sessions.pin(session_id, as_of)
    else:
        loaded.pin(session_id, as_of)


def audit(session_id: str) -> Audit:
    """Whether a conversation can be trusted (`.clean`), and if not, why not (`.reasons`)."""
    if not isinstance(session_id, str):
        raise ValueError("session_id must be the conversation's session id, a string")
    loaded = loaded_plugin()
    if loaded and loaded.audit is not audit:
        result: Audit = loaded.audit(session_id)
        return result
    return audit_session(settings.load().store_path, session_id)


def run_episode(question: str, as_of: str | date, **options: Any) -> dict[str, Any]:
    """Ask one question under a pin, as `hermes backsearch run` does, and audit the answer.

    The keywords are model, prompt, closed_book; type, options, range; answer_model, tools; provider,
    temperature, reasoning, max_tokens, timeout; base_url, api_key; and outcome.

    The result has the keys of a line of results.jsonl, but for the study's own, and `tools` and `reward`.
    A failure on the way makes it not `clean`. Raises ValueError for a bad argument, and RuntimeError for
    a bad setup.
    """
    loaded = require_plugin()
    if loaded.run_episode is run_episode:
        from .study.running import single  # which a chat has no need to load

        return single.run(question, as_of, single.Options(**options))
    result: dict[str, Any] = loaded.run_episode(question, as_of, **options)
    return result


async def run_episode_async(question: str, as_of: str | date, **options: Any) -> dict[str, Any]:
    """`run_episode` for asyncio. Cancelling it ends the episode, so that nothing more is paid for."""
    loaded = await asyncio.to_thread(require_plugin)
    if loaded.run_episode_async is run_episode_async:
        from .study.running import single

        return await single.run_async(question, as_of, single.Options(**options))
    result: dict[str, Any] = await loaded.run_episode_async(question, as_of, **options)
    return result
