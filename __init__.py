"""BackSearch for Hermes Agent: search and read the web as it was on a date."""

import json
import threading
from collections.abc import Callable
from datetime import date
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .ledger.audit import Audit

__all__ = ["audit", "pin", "register"]

_HOOKS = ("pre_llm_call", "post_llm_call", "on_session_end", "subagent_start")
_import_lock = threading.RLock()


def register(ctx: Any) -> None:
    """Called by Hermes. The seal comes first, so that the tools are never there without it."""
    for hook in _HOOKS:
        ctx.register_hook(hook, _lazy("seal.hooks", hook))
    ctx.register_middleware("llm_request", _lazy("seal.hooks", "llm_request"))
    if _lazy("host.hermes", "is_isolated")():
        ctx.register_hook("pre_tool_call", _lazy("seal.gate", "pre_tool_call"))
    else:
        ctx.register_middleware("llm_execution", _lazy("seal.hooks", "llm_execution"))
        ctx.register_middleware("tool_execution", _lazy("seal.gate", "tool_execution"))
    offered = _lazy("host.settings", "tools_are_offered")
    for schema in json.loads(Path(__file__).with_name("schemas.json").read_bytes()):
        name = schema["name"]
        ctx.register_tool(
            name=name,
            toolset="backsearch",
            schema=schema,
            handler=_lazy("tools", name),
            check_fn=offered,
            requires_env=["OPENREWARD_API_KEY"],
        )
    ctx.register_cli_command(
        name="backsearch",
        help="Search the web archive, check the setup, or audit a backtest",
        setup_fn=_lazy("cli", "setup"),
        handler_fn=_lazy("cli", "run"),
    )


def pin(session_id: str, as_of: str | date) -> None:
    """Seal one conversation and its subagents at the end of a day, for as long as the process lives.

    Call it again to move the date. Raises ValueError for a date that is unreadable or in the
    future, and RuntimeError if Hermes has not loaded the plugin, when a pin would do nothing.
    """
    loaded = _lazy("host.hermes", "loaded_plugin")(discover=True)
    if loaded is None:
        raise RuntimeError(
            "Hermes has not loaded the backsearch plugin in this process, so nothing would enforce the pin. "
            + _lazy("host.hermes", "why_not_loaded")()
        )
    _lazy("ledger.sessions", "pin", loaded.__name__)(session_id, as_of)


def audit(session_id: str) -> "Audit":
    """Whether a conversation can be trusted (`.clean`), and if not, why not (`.reasons`)."""
    if not isinstance(session_id, str):
        raise ValueError("session_id must be the conversation's session id, a string")
    loaded = _lazy("host.hermes", "loaded_plugin")(discover=False)
    result: Audit = _lazy("ledger.audit", "audit", loaded.__name__ if loaded else __name__)(session_id)
    return result


def _lazy(module: str, name: str, package: str = __name__) -> Callable[..., Any]:
    """A function whose module is imported at its first call, since pydantic is slow to import."""
    target = None

    def call(*args: Any, **kwargs: Any) -> Any:
        nonlocal target
        if target is None:
            with _import_lock:
                target = getattr(import_module(f".{module}", package), name)
        return target(*args, **kwargs)

    call.__name__ = call.__qualname__ = name
    return call
