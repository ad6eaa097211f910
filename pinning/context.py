"""What Hermes has around a conversation: its tools, its clock, its memory and its sessions."""

import logging
import os
import sys
from contextlib import closing
from datetime import UTC, date, datetime
from importlib import import_module
from typing import NamedTuple

from ..archive.host.hermes import config, home, optional

log = logging.getLogger(__name__)


def is_isolated() -> bool:
    """Tell whether Hermes runs this plugin in a child process, for plugins.isolation: host."""
    return os.environ.get("HERMES_PLUGIN_HOST_PROCESS") == "1"


def tool_names() -> list[str]:
    tools = sys.modules.get("tools.registry")
    if tools:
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


class Link(NamedTuple):
    """A link leads from a session to the one whose history it took up."""

    parent: str
    made_at: float | None
    is_a_branch: bool


def link_to_parent(session_id: str) -> Link | None:
    """Read from Hermes's records what a session was compressed or branched from. Raises OSError."""
    path = home() / "state.db"
    state = optional("hermes_state")
    if not (state and path.exists()):
        return None
    try:
        with closing(state.SessionDB(path, read_only=True)) as records:
            child = records.get_session(session_id) or {}
            parent_id = child.get("parent_session_id")
            # A later gateway also names a parent for the empty session that /new starts.
            if not parent_id or "_reset_from" in str(child.get("model_config")):
                return None
            parent = records.get_session(parent_id) or {}
    except Exception as error:
        raise OSError(f"Hermes's records of session {session_id} cannot be read") from error
    is_compressed = parent.get("end_reason") == "compression"
    is_a_branch = "_branched_from" in str(child.get("model_config")) or not is_compressed
    return Link(parent_id, child.get("started_at"), is_a_branch)
