"""What the two tools ask of Hermes, and the words that it acts on. All of it works without Hermes too."""

import io
import json
import os
import re
import sys
from collections.abc import Mapping
from functools import cache, lru_cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from dotenv import dotenv_values

from ..base import process
from ..base.text import split_list

_reading_config = process.lock_that_forks_wait_for()
_asking_for_interrupt = process.lock_that_forks_wait_for()

has_one_gateway = False  # as 1.x has, with the variables of the shell that started it

_OUR_LINE = re.compile(r"^[ \t]*(?:export[ \t]+)?((?:BACKSEARCH|OPENREWARD)_\w+)[ \t]*=?(.*)", re.MULTILINE)
_MENTION = re.compile(
    r"^[^#\n]*?(BACKSEARCH_\w+)[\"']?[ \t=:]+[\"']?([^\"'\n]*)", re.MULTILINE | re.IGNORECASE
)
# How Hermes opens the messages that the model is told to obey or to take as the conversation's own past.
_MARK = re.compile(
    r"\[(?=/? *(?:OUT.OF.BAND|CONTEXT (?:COMPACTION|SUMMARY)|PRIOR CONTEXT|ASYNC DELEGATION|SYSTEM\b))"
    r"|(?<=OUT.OF.BAND) (?=USER MESSAGE)|<(?=/?memory-context>)",
    re.IGNORECASE,
)
_LOOKS_FAILED = re.compile(r'"(e(?=rror")|f(?=ailed"))', re.IGNORECASE)


class _Garbled(str):
    pass


class Variable(NamedTuple):
    value: str
    source: str
    is_garbled: bool = False  # it is on a line of .env that sets nothing, such as `set NAME=value`


def note_generation(ctx: Any) -> None:
    global has_one_gateway
    has_one_gateway = hasattr(ctx, "session_surface")


def home() -> Path:
    """Return the active profile's folder. It is a context variable, so ask on the calling thread."""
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
    if path.is_file():
        return _parse_dotenv(path.read_bytes())
    return {}


def variables(profile: Path, in_dotenv: dict[str, str], wanted: re.Pattern[str]) -> dict[str, Variable]:
    """Return those of the profile's variables whose names are wanted. Its .env overrides the environment."""
    found = {
        name: Variable(value, "environment") for name, value in os.environ.items() if wanted.search(name)
    }
    if (started_in := _home_at_start()) != profile:
        # A gateway loaded the .env of the profile that it started in; those values are not this profile's.
        for name in dotenv(started_in):
            found.pop(name, None)
    scopes = optional("agent.secret_scope")
    scope: Mapping[str, str] = getattr(scopes, "current_secret_scope", dict)() or {}
    for values, source in ((scope, "environment"), (in_dotenv, ".env")):
        for name in filter(wanted.search, values):
            found[name] = Variable(values[name], source, isinstance(values[name], _Garbled))
    return found


def secret(in_dotenv: dict[str, str], name: str) -> Variable:
    """Return a secret from the profile's .env, or else from the host, or else an empty one."""
    if scopes := optional("agent.secret_scope"):
        try:
            from_host = scopes.get_secret(name)
        except scopes.UnscopedSecretError:
            # We cannot tell whose call this is, and any key that we found could be another profile's.
            return Variable("", "")
    else:
        from_host = os.environ.get(name)
    from_file = in_dotenv.get(name)
    if from_file:
        return Variable(from_file, ".env")
    return Variable(from_host or "", "environment")


def website_blocklist(loaded: Mapping[str, Any], profile: Path) -> list[str]:
    """Return the entries of Hermes's own block list, if it is on.

    Raises OSError or ValueError if unreadable.
    """
    policy = (loaded.get("security") or {}).get("website_blocklist") or {}
    if not policy.get("enabled"):
        return []
    entries = split_list(policy.get("domains"))
    files = policy.get("shared_files") or []
    if isinstance(files, str):
        files = [files]
    for name in files:
        lines = (profile / Path(name).expanduser()).read_text("utf-8-sig").splitlines()
        entries += [entry for line in lines if (entry := line.partition("#")[0].strip())]
    return entries


def is_interrupted() -> bool:
    ask = getattr(optional("tools.interrupt"), "is_interrupted", bool)
    with _asking_for_interrupt:  # it takes a lock of Hermes's too
        return bool(ask())


def disarmed(text: str) -> str:
    """Respell JSON so that a page which imitates Hermes's markers no longer spells them."""
    return _MARK.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def never_a_failure(result: str) -> str:
    """Respell the quoted words near the start of a result that Hermes takes for a failure."""
    return _LOOKS_FAILED.sub(lambda match: f'"\\u{ord(match[1]):04x}', result[:520]) + result[520:]


def our_command() -> str:
    """Return the name of our command as the user types it, for a message that tells them to run it."""
    program = Path(sys.argv[0]).stem if sys.argv else ""
    if program == "backsearch" or (program != "hermes" and not is_installed()):
        return "backsearch"
    return "hermes backsearch"


@cache
def is_installed() -> bool:
    return find_spec("hermes_cli") is not None


@cache
def optional(name: str) -> Any:
    try:
        # Without Hermes, a name such as `agent` or `tools` could only be a module of the user's own.
        if is_installed():
            return import_module(name)
        return None
    except ImportError:
        return None


def _home_at_start() -> Path:
    """Return the profile whose .env Hermes loaded into the environment."""
    if ask := getattr(optional("hermes_constants"), "get_process_hermes_home", None):
        return Path(ask())
    if given := os.environ.get("HERMES_HOME"):
        return Path(given)
    if sys.platform == "win32" and (local := os.environ.get("LOCALAPPDATA")):
        return Path(local, "hermes")
    return Path.home() / ".hermes"


@lru_cache(maxsize=64)
def _parse_dotenv(raw: bytes) -> dict[str, str]:
    encoding = json.detect_encoding(raw)
    text = io.StringIO(raw.decode(encoding, "replace"), newline=None).read()
    parsed = {name: value or "" for name, value in dotenv_values(stream=io.StringIO(text)).items()}
    # python-dotenv skips a line that it cannot parse. Ours are kept raw, to be refused by name.
    found = dict(_OUR_LINE.findall(text)) | parsed
    mentions = _MENTION.findall(text)
    return found | {
        name: _Garbled(value) for name, value in mentions if not any(name in each for each in found)
    }
