"""The active profile's settings and key. Every call sees any change to them."""

import logging
import os
import re
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from pathlib import Path
from typing import Annotated, Any, Final, Literal

from pydantic import BaseModel, BeforeValidator, ValidationError

from ..base import process
from ..base.dates import parse_day, parse_month_or_day, today
from ..base.domains import parse_domains
from ..base.errors import ToolError
from ..base.text import is_blank, is_nothing, split_list, unquoted
from . import hermes, sources

log = logging.getLogger(__name__)

KEY_VARIABLE = "OPENREWARD_API_KEY"
URL_VARIABLE = "OPENREWARD_SEARCH_URL"
DEFAULT_URL = "https://search.openreward.ai"
PIN_VARIABLE = "BACKSEARCH_AS_OF"
_SDK_PIN = "OPENREWARD_WEB_AS_OF"
_CA_VARIABLES = ("HERMES_CA_BUNDLE", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
_OTHERS = (URL_VARIABLE, _SDK_PIN, *_CA_VARIABLES)
# Only these variables count as inputs, since Hermes changes others with every agent that it makes.
_WANTED = re.compile(f"{sources.OURS.pattern}|^(?:{'|'.join(_OTHERS)})$")
_VARIABLE = re.compile(r"\$(?:env:)?([a-z_]\w*)|\$\{(\w+)\}|%([a-z_]\w*)%", re.IGNORECASE)
_BASE_URL = re.compile(r"https?://([a-z0-9._-]+|\[[0-9a-f:]+\])(:\d{1,5})?(/[\w./~%-]*)?", re.I | re.ASCII)
_SWITCH = {"true": "on", "yes": "on", "1": "on", "false": "off", "no": "off", "0": "off"}

IGNORED: Final = "ignored"
"""A training cutoff that the user has chosen not to check."""
UNREADABLE_PIN = date.min
"""A pin that was set but cannot be used. It is earlier than any other, so it always wins."""


def parse_pin(value: object) -> date:
    if is_blank(value):
        raise ValueError("is set but empty")
    day = parse_day(value)
    if day > today() + timedelta(days=1):
        raise ValueError("is in the future")
    return day


def _pin_or_none(value: object) -> date | None:
    if isinstance(value, str) and _word(value) == "none":
        return None
    return parse_pin(value)


def _cache_mode(value: object) -> str:
    mode = _SWITCH.get(_word(value), _word(value))
    if mode not in ("on", "replay", "off"):
        raise ValueError("must be on, replay or off")
    return mode


def _limit(value: object) -> int | None:
    if is_nothing(value) or _word(value) in ("off", "false", "unlimited"):
        return None
    if not re.fullmatch(r"[0-9]{1,18}(\.0)?", _word(value)):
        raise ValueError("must be a whole number, or none")
    return int(_word(value).removesuffix(".0"))


def _model_cutoff(value: object) -> date | str | None:
    if _word(value) in ("ignore", IGNORED):
        return IGNORED
    try:
        if is_nothing(value):
            return None
        return parse_month_or_day(value)
    except ValueError:
        raise ValueError("must be a month such as 2025-03, a day, or ignore") from None


def _session(value: object) -> str | None:
    if is_nothing(value):
        return None
    return str(value).strip()


def _path(value: object) -> str:
    if not isinstance(value, str) or not value.isprintable():
        raise ValueError("must be the path of a file; in .env, write one with backslashes without quotes")
    path = os.path.expanduser(value.strip())
    if os.path.isfile(path):  # whatever it is called, a store that is there stays in use
        return os.path.abspath(path)
    if (
        is_nothing(path)
        or _word(path) in (*_SWITCH, "on", "off", "default", "memory", ":memory:")
        or "://" in path
    ):
        raise ValueError("must be the path of a file. Leave it unset for the default, or set cache to off")

    def expanded(match: re.Match[str]) -> str:
        name = next(filter(None, match.groups()))
        if name.upper() in ("PWD", "CD"):
            return os.getcwd()
        found = os.environ.get(name)
        if not found:
            raise ValueError(f"holds {match[0]}, which is not set")
        return found

    path = os.path.expanduser(_VARIABLE.sub(expanded, unquoted(path)))
    if re.search(r"^~|\$[({]|`", path):
        raise ValueError("holds something that only a shell can expand; write the path out")
    return os.path.abspath(path)


def _names(value: object) -> list[str]:
    names = split_list(value)
    if any(re.search(r"""["'{}$=]""", name) for name in names):
        raise ValueError("must be plain names with commas between")
    return names


def _corpora(value: object) -> list[str]:
    names = _names(value)
    if not all(re.fullmatch(r"[\w-]+", name, re.ASCII) for name in names):
        raise ValueError("must be all, or plain names such as cc_news")
    if "all" not in map(str.lower, names):
        return names
    if len(names) > 1:
        raise ValueError("cannot name a corpus beside all")
    return []  # which leaves the choice to the service


class Settings(BaseModel, frozen=True, extra="forbid"):
    as_of: Annotated[date | None, BeforeValidator(_pin_or_none)] = None
    allow_tools: Annotated[tuple[str, ...], BeforeValidator(_names)] = ()
    blocked_domains: Annotated[tuple[str, ...], BeforeValidator(parse_domains)] = ()
    corpus: Annotated[tuple[str, ...], BeforeValidator(_corpora)] = ()
    store: Annotated[str | None, BeforeValidator(_path)] = None
    cache: Annotated[Literal["on", "replay", "off"], BeforeValidator(_cache_mode)] = "on"
    replay_of: Annotated[str | None, BeforeValidator(_session)] = None
    max_lookups: Annotated[int | None, BeforeValidator(_limit)] = None
    model_cutoff: Annotated[date | Literal["ignored"] | None, BeforeValidator(_model_cutoff)] = None


_NAMES = tuple(Settings.model_fields)


@dataclass(frozen=True)
class Profile:
    """The settings in force. A bad one has its default, and a sentence in `problems`."""

    home: Path
    settings: Settings
    sources: dict[str, str]
    problems: list[str]
    base_url: str = DEFAULT_URL
    key: hermes.Variable = field(default=hermes.Variable("", ""), repr=False)
    warnings: list[str] = field(default_factory=list)
    as_written: dict[str, object] = field(default_factory=dict)
    website_blocklist: tuple[str, ...] = ()
    """Hosts of security.website_blocklist, which are filtered out but not sent to the service."""
    ca_bundles: tuple[str, ...] = ()
    has_inherited_pin: bool = False
    """A cutoff in the environment was left out, because it may be another chat's."""

    @property
    def data_folder(self) -> Path:
        return self.home / "plugin-data" / "backsearch"

    @property
    def store_path(self) -> str:
        return self.settings.store or str(self.data_folder / "store.sqlite")

    def with_settings(self, values: Mapping[str, object]) -> "Profile":
        """Return the profile as if the user had written these settings. Raises ValueError."""
        written = {name: "none" if value is None else value for name, value in values.items()}
        parsed = Settings.model_validate(written)
        settings = self.settings.model_copy(update={name: getattr(parsed, name) for name in written})
        return replace(self, settings=settings, as_written=self.as_written | written)

    def offers_tools(self) -> bool:
        # A malformed key or setting leaves the tools on offer, so that their error can name it.
        return self.settings.cache == "replay" or bool(self.key.value.strip())

    def fault(self, *, needs_key: bool = True) -> str | None:
        if self.problems:
            return " ".join(self.problems[:5])
        fault = _key_fault(self.key.value.strip(" \r\n"))
        if needs_key and self.settings.cache != "replay" and fault:
            place = "the Hermes profile's .env file"
            if hermes.our_command() == "backsearch":
                place = "that environment variable"
            return f"{KEY_VARIABLE} {fault}. Put a key from https://openreward.ai/ in {place}."
        return None

    def usable_key(self) -> str:
        """Return the key to send ("" in a replay). Raises not_configured if the tools cannot work."""
        if fault := self.fault():
            raise ToolError("not_configured", fault)
        if self.settings.cache == "replay":
            return ""
        return self.key.value.strip(" \r\n")


_parsed: dict[Path, tuple[object, str | None, Profile]] = {}
"""What each profile's settings were last parsed from, and what they came to."""


def load(*, in_chat: bool = False) -> Profile:
    """Read the settings. If they cannot be read they may hold a pin, so they count as an unreadable one."""
    home = Path()
    try:
        home = hermes.home()
        return _load(home, in_chat=in_chat)
    except Exception as error:
        log.warning("The settings could not be read, so conversations are locked", exc_info=True)
        problem = (
            f"The backsearch settings could not be read ({type(error).__name__}). "
            "Check the profile's .env file, and run `hermes config edit`."
        )
        return Profile(home, Settings.model_construct(as_of=UNREADABLE_PIN), {}, [problem])


def tools_are_offered() -> bool:
    return load().offers_tools()


def _load(home: Path, *, in_chat: bool) -> Profile:
    config, in_dotenv = hermes.config(), hermes.dotenv(home)
    variables, key = hermes.variables(home, in_dotenv, _WANTED), hermes.secret(in_dotenv, KEY_VARIABLE)
    has_inherited_pin = in_chat and hermes.has_one_gateway and _drop_inherited_pin(variables)
    try:
        blocklist: list[str] | Exception = hermes.website_blocklist(config, home)
    except (OSError, ValueError) as error:
        blocklist = error
    inputs = config, variables, key, blocklist, has_inherited_pin, today()
    known, folder, profile = _parsed.get(home, (None, None, None))
    if profile and known == inputs and (not folder or folder == os.getcwd()):
        return profile
    profile = replace(_parse(home, config, variables, key, blocklist), has_inherited_pin=has_inherited_pin)
    if not profile.problems and not profile.warnings:  # these can be mended with no change to the inputs
        # A store's path may be relative to the working folder.
        _parsed[home] = deepcopy(inputs), profile.settings.store and os.getcwd(), profile
    return profile


def _drop_inherited_pin(variables: dict[str, hermes.Variable]) -> bool:
    """Leave out a cutoff from the environment, even `none`. Tell whether it was meant to pin a chat."""
    variable = variables.get(PIN_VARIABLE)
    if not variable or variable.source == ".env":
        return False
    del variables[PIN_VARIABLE]
    return _word(variable.value) != "none"


def _parse(
    home: Path,
    config: Mapping[str, Any],
    variables: dict[str, hermes.Variable],
    key: hermes.Variable,
    blocklist: list[str] | Exception,
) -> Profile:
    ours = {name: variable for name, variable in variables.items() if name not in _OTHERS}
    other = {name: variables[name].value.strip() for name in _OTHERS if name in variables}
    found = sources.find(config, ours, _NAMES, home)
    origins = found.origins
    settings, faults = _validated(found.values)
    if found.has_stray_pin or "as_of" in faults:
        settings = settings.model_copy(update={"as_of": UNREADABLE_PIN})
    problems = []
    for name, why in faults.items():
        problem = f"The setting {name} ({origins[name]}) {why}."
        if name == "as_of":
            removal = sources.how_to_remove(name, origins[name], home)
            problem += f" Correct it, or remove it with {removal}."
        problems.append(problem)
    problems += found.problems
    warnings = found.warnings
    if other.get(_SDK_PIN) and not settings.as_of:
        warnings.append(f"{_SDK_PIN} is for the vendor's SDK, and pins nothing here. Use a mark.")

    url = other.get(URL_VARIABLE, "").rstrip("/") or DEFAULT_URL
    if not _BASE_URL.fullmatch(url):
        problems.append(f"{URL_VARIABLE} must be a plain URL such as {DEFAULT_URL}.")
    bundles = {name: os.path.expanduser(other[name]) for name in _CA_VARIABLES if other.get(name)}
    warnings += [f"{name} names no file." for name, path in bundles.items() if not os.path.isfile(path)]
    try:
        if isinstance(blocklist, Exception):
            raise blocklist
        website_blocklist = parse_domains(blocklist)
    except (OSError, ValueError) as error:
        website_blocklist = ()
        problems.append(f"Hermes's security.website_blocklist cannot be read: {error}.")
    return Profile(
        home,
        settings,
        origins,
        problems,
        url,
        key,
        warnings=warnings,
        as_written=found.values,
        website_blocklist=website_blocklist,
        ca_bundles=tuple(filter(os.path.isfile, dict.fromkeys(bundles.values()))),
    )


def _validated(values: dict[str, object]) -> tuple[Settings, dict[str, str]]:
    faults = {}
    try:
        settings = Settings.model_validate(values)
    except ValidationError as error:
        faults = {str(each["loc"][0]): each["msg"].removeprefix("Value error, ") for each in error.errors()}
        settings = Settings.model_validate({name: values[name] for name in values.keys() - faults.keys()})
    if settings.replay_of and settings.cache != "replay":  # or what was meant to be free would be billed
        faults["replay_of"] = "is set, but cache is not replay"
    return settings, faults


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
    return unquoted(str(value)).lower()


@process.forgets
def _forget(forked: bool) -> None:
    _parsed.clear()
