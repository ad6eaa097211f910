"""The active profile's settings and key, read afresh for every call."""

import logging
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date, timedelta
from pathlib import Path
from typing import Annotated, Any, Final, Literal

from pydantic import BaseModel, BeforeValidator, ValidationError

from ..base.dates import parse_day, parse_month_or_day, today
from ..base.errors import ToolError
from ..base.text import is_blank, split_list
from ..base.urls import parse_domains
from . import hermes

log = logging.getLogger(__name__)

KEY_VARIABLE = "OPENREWARD_API_KEY"
URL_VARIABLE = "OPENREWARD_SEARCH_URL"
DEFAULT_URL = "https://search.openreward.ai"
_PREFIX = "BACKSEARCH_"
_BASE_URL = re.compile(r"https?://([a-z0-9._-]+|\[[0-9a-f:]+\])(:\d{1,5})?(/[\w./~%-]*)?", re.I | re.ASCII)
_SWITCH = {"true": "on", "yes": "on", "1": "on", "false": "off", "no": "off", "0": "off"}

IGNORED: Final = "ignored"
"""Stands for a training cutoff that the user has chosen not to check."""
UNREADABLE_PIN = date.min
"""Stands for a pin that was set but cannot be used. It is earlier than any other, so it always wins."""


def parse_pin(value: object) -> date:
    if is_blank(value):
        raise ValueError("is set but empty")
    day = parse_day(value)
    if day > today() + timedelta(days=1):
        raise ValueError("is in the future")
    return day


def _pin_or_none(value: object) -> date | None:
    return None if isinstance(value, str) and _word(value) == "none" else parse_pin(value)


def _cache_mode(value: object) -> str:
    mode = _SWITCH.get(_word(value), _word(value))
    if mode not in ("on", "replay", "off"):
        raise ValueError("must be on, replay or off")
    return mode


def _limit(value: object) -> int | None:
    if _word(value) in ("none", "off", "false"):
        return None
    if not re.fullmatch(r"[0-9]{1,18}(\.0)?", _word(value)):
        raise ValueError("must be a whole number, or none")
    return int(_word(value).removesuffix(".0"))


def _model_cutoff(value: object) -> date | str | None:
    if _word(value) in ("ignore", IGNORED):
        return IGNORED
    try:
        return None if _word(value) == "none" else parse_month_or_day(value)
    except ValueError:
        raise ValueError("must be a month such as 2025-03, a day, or ignore") from None


def _session(value: object) -> str | None:
    return None if _word(value) == "none" else str(value).strip()


def _path(value: object) -> str:
    if not isinstance(value, str) or "\0" in value:
        raise ValueError("must be the path of a file")
    return os.path.abspath(os.path.expanduser(value.strip()))


def _names(value: object) -> list[str]:
    names = split_list(value)
    if any(re.search(r"""["'{}$=]""", name) for name in names):
        raise ValueError("must be plain names with commas between")
    return names


class Settings(BaseModel, frozen=True, extra="forbid"):
    as_of: Annotated[date | None, BeforeValidator(_pin_or_none)] = None
    allow_tools: Annotated[tuple[str, ...], BeforeValidator(_names)] = ()
    blocked_domains: Annotated[tuple[str, ...], BeforeValidator(parse_domains)] = ()
    corpus: Annotated[tuple[str, ...], BeforeValidator(_names)] = ()
    store: Annotated[str | None, BeforeValidator(_path)] = None
    cache: Annotated[Literal["on", "replay", "off"], BeforeValidator(_cache_mode)] = "on"
    replay_of: Annotated[str | None, BeforeValidator(_session)] = None
    max_lookups: Annotated[int | None, BeforeValidator(_limit)] = None
    model_cutoff: Annotated[date | Literal["ignored"] | None, BeforeValidator(_model_cutoff)] = None


_NAMES = tuple(Settings.model_fields)


@dataclass(frozen=True)
class Profile:
    """A bad setting has its default in `settings` and a sentence in `problems`, so the seal still works."""

    home: Path
    settings: Settings
    sources: dict[str, str]
    problems: list[str]
    base_url: str = DEFAULT_URL
    key: hermes.Variable = field(default=hermes.Variable("", ""), repr=False)

    @property
    def store_path(self) -> str:
        return self.settings.store or os.path.join(self.home, "plugin-data", "backsearch", "store.sqlite")

    def offers_tools(self) -> bool:
        # A malformed key or setting leaves the tools on offer, so that their error can name it.
        return self.settings.cache == "replay" or bool(self.key.value.strip())

    def usable_key(self) -> str:
        """The key to send ("" in a replay). Raises not_configured if the tools cannot work."""
        if self.problems:
            raise ToolError("not_configured", " ".join(self.problems[:5]))
        if self.settings.cache == "replay":
            return ""
        key = self.key.value.strip(" \r\n")
        if fault := _key_fault(key):
            cure = "Put a key from https://openreward.ai/ in the Hermes profile's .env file."
            raise ToolError("not_configured", f"{KEY_VARIABLE} {fault}. {cure}")
        return key


def load() -> Profile:
    """Never raises: settings that cannot be read may hold a pin, so they count as an unreadable one."""
    home = Path()
    try:
        home = hermes.home()
        return _load(home)
    except Exception as error:
        log.warning("The settings could not be read, so conversations are sealed", exc_info=True)
        problem = f"The backsearch settings could not be read ({type(error).__name__})."
        return Profile(home, Settings.model_construct(as_of=UNREADABLE_PIN), {}, [problem])


def tools_are_offered() -> bool:
    return load().offers_tools()


def _load(home: Path) -> Profile:
    given = _from_config()
    in_dotenv = hermes.dotenv(home)
    variables = hermes.variables(home, in_dotenv, (_PREFIX, URL_VARIABLE))
    for variable, (value, source) in variables.items():
        name = variable.removeprefix(_PREFIX).lower()
        if variable.startswith(_PREFIX) and (name == "as_of" or not is_blank(value)):
            given[name] = (value, f"{variable} in {source}")
    values = {name: value for name, (value, _) in given.items()}
    sources = {name: source for name, (_, source) in given.items()}

    faults: dict[str, str] = {}
    try:
        settings = Settings.model_validate(values)
    except ValidationError as error:
        unknown = f"is unknown; plugins.entries.backsearch.settings takes {', '.join(_NAMES)}"
        for fault in error.errors():
            name = str(fault["loc"][0])
            faults[name] = fault["msg"].removeprefix("Value error, ") if name in _NAMES else unknown
        settings = Settings.model_validate({name: values[name] for name in values.keys() - faults.keys()})
    if settings.replay_of and settings.cache != "replay":  # or what was meant to be free would be billed
        faults["replay_of"] = "is set, but cache is not replay"
    # A misspelt or misplaced as_of was meant as a pin, so it fails closed too.
    if any(re.sub("[^a-z]", "", name.lower()).endswith("asof") for name in faults):
        settings = settings.model_copy(update={"as_of": UNREADABLE_PIN})
    problems = [f"The setting {name[:80]} ({sources[name][:120]}) {why}." for name, why in faults.items()]

    url = variables.get(URL_VARIABLE, ("",))[0].strip().rstrip("/") or DEFAULT_URL
    if not _BASE_URL.fullmatch(url):
        problems.append(f"{URL_VARIABLE} must be a plain URL such as {DEFAULT_URL}.")
    return Profile(home, settings, sources, problems, url, hermes.secret(in_dotenv, KEY_VARIABLE))


def _from_config() -> dict[str, tuple[object, str]]:
    entry: Any = hermes.config()
    for name in ("plugins", "entries", "backsearch"):
        entry = entry.get(name) or {}
    section: Mapping[object, object] = entry.get("settings") or {}
    values = {str(name): value for name, value in section.items() if name == "as_of" or not is_blank(value)}
    # Left outside `settings`, one of ours would otherwise be ignored without a word.
    values.update((f"backsearch.{name}", entry[name]) for name in _NAMES if name in entry)
    return {name: (value, "config.yaml") for name, value in values.items()}


def _key_fault(key: str) -> str | None:
    if not key.strip():
        return "is not set"
    if "..." in key or "…" in key or key.startswith("<"):
        return "is still a placeholder"
    if re.search("[\"'‘’“”]", key):
        return "has a quotation mark in it, straight or curly"
    if re.search(r"\s", key):
        return "has a tab, space or line break in it"
    if not (key.isascii() and key.isprintable()):
        return "has an invisible or non-ASCII character in it"
    return None


def _word(value: object) -> str:
    return str(value).strip().lower()
