"""Everything that we ask of Hermes. The only module that imports it, and it works without it."""

import io
import logging
import os
import re
import sys
import threading
from collections.abc import Mapping
from datetime import UTC, date, datetime
from functools import cache, lru_cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from dotenv import dotenv_values

from ..base import process
from ..base.text import split_list

log = logging.getLogger(__name__)
_reading_config = process.lock_that_forks_wait_for()
_discovering = threading.RLock()

_OUR_LINE = re.compile(r"^[ \t]*(?:export[ \t]+)?((?:BACKSEARCH|OPENREWARD)_\w+)[ \t]*=?(.*)", re.MULTILINE)
_MENTION = re.compile(
    r"^[^#\n]*?(BACKSEARCH_\w+)[\"']?[ \t=:]+[\"']?([^\"'\n]*)", re.MULTILINE | re.IGNORECASE
)


class _Garbled(str):
    pass


class Variable(NamedTuple):
    value: str
    source: str
    is_garbled: bool = False
    """Whether it is on a line of .env that sets nothing, such as `set NAME=value`."""


def home() -> Path:
    """The active profile's folder. It is a context variable, so ask on the calling thread."""
    if hermes := optional("hermes_constants"):
        folder: Path = hermes.get_hermes_home()
        return folder
    return _home_at_start()


def config() -> Mapping[str, Any]:
    if not optional("hermes_cli"):
        return {}
    # A child forked while we hold Hermes's lock would hang. The time limit rules out a deadlock with it.
    is_held = _reading_config.acquire(timeout=1)
    try:
        # Not optional once Hermes is there: a config that we cannot read may hold a pin.
        loaded: Mapping[str, Any] = import_module("hermes_cli.config").load_config_readonly()
        return loaded
    finally:
        if is_held:
            _reading_config.release()


def dotenv(profile: Path | str) -> dict[str, str]:
    path = Path(profile, ".env")
    # Cached by content: a new key is as long as the old one, and may be written in the same clock tick.
    return _parse_dotenv(path.read_bytes()) if path.is_file() else {}


def variables(profile: Path, in_dotenv: dict[str, str]) -> dict[str, Variable]:
    """The profile's variables: its .env over the environment."""
    found = {name: Variable(value, "environment") for name, value in os.environ.items()}
    if (started_in := _home_at_start()) != profile:
        # A gateway loaded the .env of the profile that it started in; those values are not this profile's.
        for name in dotenv(started_in):
            found.pop(name, None)
    scopes = optional("agent.secret_scope")
    scope: Mapping[str, str] = getattr(scopes, "current_secret_scope", dict)() or {}
    for values, source in ((scope, "environment"), (in_dotenv, ".env")):
        found |= {
            name: Variable(value, source, isinstance(value, _Garbled)) for name, value in values.items()
        }
    return found


def secret(in_dotenv: dict[str, str], name: str) -> Variable:
    """The profile's value from its .env, or else the host's, or else an empty one."""
    if scopes := optional("agent.secret_scope"):
        try:
            from_host = scopes.get_secret(name)
        except scopes.UnscopedSecretError:
            # We cannot tell whose call this is, and any key that we found could be another profile's.
            return Variable("", "")
    else:
        from_host = os.environ.get(name)
    from_file = in_dotenv.get(name)
    return Variable(from_file, ".env") if from_file else Variable(from_host or "", "environment")


def configured_model() -> tuple[str, str]:
    """The model's name and provider in Hermes's config, either of which may be empty."""
    model = config().get("model") or ""
    if not isinstance(model, Mapping):
        return str(model), ""
    name, provider = model.get("default") or model.get("model"), model.get("provider")
    if isinstance(name, Mapping):  # a later Hermes lets the default name its own provider
        provider = name.get("provider") or provider
        name = name.get("model") or name.get("default")
    return str(name or ""), str(provider or "")


def website_blocklist(loaded: Mapping[str, Any], profile: Path) -> list[str]:
    """The entries of Hermes's own block list, if it is on. Raises OSError or ValueError if unreadable."""
    policy = (loaded.get("security") or {}).get("website_blocklist") or {}
    if not policy.get("enabled"):
        return []
    entries = split_list(policy.get("domains"))
    files = policy.get("shared_files") or []
    for name in [files] if isinstance(files, str) else files:
        lines = (profile / Path(name).expanduser()).read_text("utf-8-sig").splitlines()
        entries += [entry for line in lines if (entry := line.partition("#")[0].strip())]
    return entries


def is_isolated() -> bool:
    """Whether Hermes runs this plugin in a child process, for plugins.isolation: host."""
    return os.environ.get("HERMES_PLUGIN_HOST_PROCESS") == "1"


def tool_names() -> list[str]:
    tools = sys.modules.get("tools.registry")
    return list(tools.registry.get_all_tool_names()) if tools else []


def is_interrupted() -> bool:
    return bool(getattr(optional("tools.interrupt"), "is_interrupted", bool)())


def is_side_task() -> bool:
    """Whether this is a background review or a /btw, which borrow a session's id but add nothing to it."""
    origin = getattr(optional("tools.skill_provenance"), "get_current_write_origin", str)()
    return origin in ("background_review", "side_question")


def todays() -> set[date]:
    """Today in UTC, on this machine, and in the time zone that Hermes was given."""
    now = datetime.now(UTC)
    clock = optional("hermes_time")
    return {now.date(), now.astimezone().date(), (clock.now() if clock else now).date()}


def memory_entries() -> list[str]:
    paths = [home() / "memories" / name for name in ("MEMORY.md", "USER.md")]
    texts = [path.read_text("utf-8-sig", "replace") for path in paths if path.is_file()]
    return [entry.strip() for text in texts for entry in text.split("\n§\n")]


def memory_blocks() -> list[str]:
    """The stored memory as this Hermes would word it in a prompt; none if we cannot tell."""
    try:
        if (config().get("memory") or {}).get("provider"):  # it has words of its own
            return []
        store = import_module("tools.memory_tool").MemoryStore()
        store.load_from_disk()
        return [block for kind in ("memory", "user") if (block := store.format_for_system_prompt(kind))]
    except Exception:
        log.debug("Could not ask Hermes how it words memory", exc_info=True)
        return []


def parent_session(session_id: str) -> str | None:
    """The session that this one continues, as Hermes noted when it compressed or branched it."""
    path = home() / "state.db"
    state = optional("hermes_state") if path.exists() else None
    if not state:
        return None
    try:
        sessions = state.SessionDB(path, read_only=True)
        try:
            parent: str | None = (sessions.get_session(session_id) or {}).get("parent_session_id")
        finally:
            sessions.close()
    except Exception:
        log.warning("Could not read the parent of session %s", session_id, exc_info=True)
        return None
    return parent


def loaded_plugin() -> ModuleType | None:
    """The copy of this package that Hermes loaded, which for a folder install is not the imported one."""
    tools = sys.modules.get("tools.registry")
    entry = tools.registry.get_entry("backsearch") if tools else None
    package = sys.modules.get(entry.handler.__module__.removesuffix(".tools")) if entry else None
    # Another plugin has tools of the same names.
    return package if hasattr(package, "pin") else None


def require_plugin() -> ModuleType:
    if plugins := optional("hermes_cli.plugins"):
        with _discovering:  # Hermes tells a second thread that it has finished as soon as it has begun
            plugins.discover_plugins()
    if loaded := loaded_plugin():
        return loaded
    raise RuntimeError(
        "Hermes has not loaded the backsearch plugin in this process, so nothing would enforce the pin. "
        + _why_not_loaded()
    )


def _why_not_loaded() -> str:
    if not optional("hermes_cli"):
        return "Hermes is not installed in this Python. Use the one that Hermes is installed in."
    if "backsearch" not in tool_names():
        return "Run `hermes plugins enable backsearch`."
    if str((config().get("plugins") or {}).get("isolation")).strip().lower() == "host":
        return (
            "plugins.isolation is host, so the plugin runs in another process. "
            "Run `hermes config set plugins.isolation in_process`, or pin with BACKSEARCH_AS_OF."
        )
    return "Another plugin has registered a tool named backsearch. Disable that one."


@cache
def optional(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        return None


def _home_at_start() -> Path:
    """The profile whose .env Hermes loaded into the environment."""
    if ask := getattr(optional("hermes_constants"), "get_process_hermes_home", None):
        return Path(ask())
    local = os.environ.get("LOCALAPPDATA") if sys.platform == "win32" else None
    return Path(
        os.environ.get("HERMES_HOME") or (Path(local, "hermes") if local else Path.home() / ".hermes")
    )


@lru_cache(maxsize=64)
def _parse_dotenv(raw: bytes) -> dict[str, str]:
    utf16 = raw.startswith((b"\xff\xfe", b"\xfe\xff"))
    text = io.StringIO(raw.decode("utf-16" if utf16 else "utf-8-sig", "replace"), newline=None).read()
    parsed = {name: value or "" for name, value in dotenv_values(stream=io.StringIO(text)).items()}
    # python-dotenv skips a line that it cannot parse. Ours are kept raw, to be refused by name.
    found = dict(_OUR_LINE.findall(text)) | parsed
    mentions = _MENTION.findall(text)
    return found | {
        name: _Garbled(value) for name, value in mentions if not any(name in each for each in found)
    }
