"""BackSearch for Hermes Agent: search and read the web as it was on a date."""

import os
import sys
import warnings
from argparse import ArgumentParser, Namespace
from datetime import date
from os import PathLike
from typing import TYPE_CHECKING, Any

from .archive.host import hermes, settings
from .archive.ledger import sessions
from .pinning import display, hooks, prompt
from .pinning.plugin import loaded_plugin, require_plugin
from .pinning.records.audit import Audit, audit_conversation
from .schemas import TOOL_SCHEMAS
from .tools import HANDLERS

if TYPE_CHECKING:
    from .backtest.episode.episode import Episode

__all__ = ["Episode", "audit", "load_questions", "pin", "register", "run_episode", "run_episode_async"]

_EMOJI = {"backsearch": "🔎", "backfetch": "📰"}
_HELP = "Search the web archive, check the setup, or run, audit and score a backtest"


def register(ctx: Any) -> None:
    """Register the plugin with Hermes. The pin comes first, so that the tools are never there without it."""
    hermes.note_generation(ctx)
    hooks.register(ctx)
    display.register(ctx)
    for name, handler in HANDLERS.items():
        schema = TOOL_SCHEMAS[name]
        ctx.register_tool(
            name=name,
            toolset="backsearch",
            schema=schema | {"description": f"{schema['description']} {prompt.CITE}"},
            handler=handler,
            check_fn=settings.tools_are_offered,
            emoji=_EMOJI[name],
            requires_env=[settings.KEY_VARIABLE],
        )
    ctx.register_cli_command(name="backsearch", help=_HELP, setup_fn=add_commands, handler_fn=run_command)


def pin(session_id: str, as_of: str | date) -> None:
    """Pin one conversation and its subagents at the end of a day. A resume keeps the pin.

    Call it again to move the date. Raises ValueError for a date that is unreadable or in the
    future, and RuntimeError if Hermes has not loaded the plugin, when a pin would do nothing.
    """
    loaded = require_plugin()
    if loaded.pin is pin:
        sessions.pin(session_id, as_of)
    else:
        loaded.pin(session_id, as_of)


def audit(session_id: str) -> Audit:
    """Tell whether a conversation can be trusted (`.clean`), and if not, why not (`.reasons`)."""
    if not isinstance(session_id, str):
        raise ValueError("session_id must be the conversation's session id, a string")
    loaded = loaded_plugin()
    if loaded and loaded.audit is not audit:
        result: Audit = loaded.audit(session_id)
        return result
    return audit_conversation(session_id)


def run_episode(question: str, as_of: str | date, **options: Any) -> dict[str, Any]:
    """Ask a model one question under a pin, as `hermes backsearch run` does, and audit the answer.

    The keywords are id, message, type, options, range, zero_point, outcome; prompt, closed_book,
    answer_model, tools, corrections, timeout; model, provider, temperature, reasoning, max_tokens; and
    base_url, api_key.

    The result has the keys of a line of results.jsonl, but for the study's own, and `tools` and `reward`.
    A failure on the way makes it not `clean`. Raises ValueError for a bad argument, and RuntimeError for
    a bad setup.
    """
    from .backtest.episode import episode  # which a chat has no need to load

    return episode.run(question, as_of, options)


async def run_episode_async(question: str, as_of: str | date, **options: Any) -> dict[str, Any]:
    """Run an episode under asyncio. Cancelling it ends the episode, so that nothing more is paid for."""
    from .backtest.episode import episode

    return await episode.run_async(question, as_of, options)


def load_questions(*files: str | PathLike[str], **flags: Any) -> list[dict[str, Any]]:
    """Read the questions that `hermes backsearch run` would ask, each as keywords for Episode or run_episode.

    The keywords are that command's flags: as_of, days_after_open, days_before, column, encoding, where,
    resolutions, resolved, sample, seed, limit, model and closed_book.
    Raises ValueError if a file cannot be used.
    """
    from .backtest.study import question_set

    return question_set.load_questions(files, flags)


def main() -> None:
    """Run `backsearch`, which is `hermes backsearch` for a machine without Hermes."""
    parser = ArgumentParser(prog="backsearch", description=_HELP)
    add_commands(parser)
    run_command(parser.parse_args())


def add_commands(parser: ArgumentParser) -> None:
    # Imported only now, so that a chat does not wait for the code of studies to load.
    from .archive import commands as lookups
    from .backtest.commands import audit as auditing
    from .backtest.commands import run as running
    from .backtest.commands import score as scoring
    from .backtest.commands.status import model_status
    from .pinning import status
    from .pinning.records import commands as records

    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    status.add_to(commands, model_status)
    for module in (lookups, records, running, scoring):
        module.add_to(commands)
    auditing.extend(commands.choices["audit"], commands.choices["show"])


def run_command(options: Namespace) -> None:
    warnings.filterwarnings("ignore", module="openpyxl")  # of styles and the like, which are not read
    try:
        has_succeeded = options.backsearch_run(options)
        sys.stdout.flush()
    except BrokenPipeError:  # its reader, such as `head`, has left
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit fails too
        has_succeeded = False
    raise SystemExit(0 if has_succeeded else 1)  # Hermes ignores what a command returns


def __getattr__(name: str) -> Any:
    if name != "Episode":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .backtest.episode.episode import Episode

    return Episode
