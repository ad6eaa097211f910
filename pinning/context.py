"""What Hermes has around a conversation: its tools, its clock, its memory and its sessions."""

import inspect
import logging
import os
from collections.abc import Callable
from contextlib import closing
from datetime import UTC, date, datetime
from importlib import import_module
from typing import Any

from ..archive.host.hermes import config, home, optional

log = logging.getLogger(__name__)

_MAX_SUBAGENTS = 200


def is_isolated() -> bool:
    """Tell whether Hermes runs this plugin in a child process, for plugins.isolation: host."""
    return os.environ.get("HERMES_PLUGIN_HOST_PROCESS") == "1"


def tool_names() -> list[str]:
    if tools := optional("tools.registry"):
        return list(tools.registry.get_all_tool_names())
    return []


def is_side_task() -> bool:
    """Tell whether this is a background review or a /btw, which only borrow a session's id."""
    origin = getattr(optional("tools.skill_provenance"), "get_current_write_origin", str)()
    return origin in ("background_review", "side_question")


def todays() -> set[date]:
    """Return today in UTC, on this machine, and in the time zone that Hermes was given."""
    now = datetime.now(UTC)
    days = {now.date(), now.astimezone().date()}
    if clock := optional("hermes_time"):
        days.add(clock.now().date())
    return days


def memory_entries() -> list[str]:
    paths = [home() / "memories" / name for name in ("MEMORY.md", "USER.md")]
    texts = [path.read_text("utf-8-sig", "replace") for path in paths if path.is_file()]
    return [entry.strip() for text in texts for entry in text.split("\n§\n")]


def memory_blocks() -> list[str]:
    """Return the stored memory as this Hermes would word it in a prompt, or nothing if we cannot tell."""
    try:
        if (config().get("memory") or {}).get("provider"):  # it has words of its own
            return []
        store = import_module("tools.memory_tool").MemoryStore()
        store.load_from_disk()
        return [block for kind in ("memory", "user") if (block := store.format_for_system_prompt(kind))]
    except Exception:
        log.debug("Could not ask Hermes how it words memory", exc_info=True)
        return []


def session_record(session_id: str) -> dict[str, Any]:
    """Return what Hermes has recorded of a session, which may be nothing. Raises OSError."""
    return _ask_records(lambda records: records.get_session(session_id)) or {}


def latest_chat() -> str | None:
    """Return the session that Hermes last heard from, other than a subagent's. Raises OSError."""
    found = _ask_records(lambda records: records.search_sessions(limit=_MAX_SUBAGENTS)) or []
    chats = (each["id"] for each in found if "_delegate_from" not in str(each.get("model_config")))
    return next(chats, None)


def is_last_request(session_id: str, count: int) -> bool:
    """Tell whether Hermes's max_turns allows no request after the one with this number."""
    limit = getattr(_calling_agent(session_id), "max_iterations", None)
    return isinstance(limit, int) and count >= limit


def add_to_stream(session_id: str, text: str) -> None:
    """Show text at the end of a reply that the terminal has streamed."""
    agent = _calling_agent(session_id)
    if getattr(agent, "_current_streamed_assistant_text", "") and agent.stream_delta_callback:
        agent.stream_delta_callback(text)


def _calling_agent(session_id: str) -> Any:
    """Find the session's agent, which no callback is given. Its limit may come from a flag or a program."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        # Before Python 3.13, reading f_locals copies a frame's variables, so other frames are left alone.
        if "agent" in frame.f_code.co_varnames:
            agent = frame.f_locals.get("agent")
            if getattr(agent, "session_id", None) == session_id:
                return agent
    return None


def _ask_records(question: Callable[[Any], Any]) -> Any:
    path, state = home() / "state.db", optional("hermes_state")
    if not (state and path.exists()):
        return None
    try:
        with closing(state.SessionDB(path, read_only=True)) as records:
            return question(records)
    except Exception as error:
        raise OSError(f"Hermes's record of its sessions, {path}, cannot be read") from error
