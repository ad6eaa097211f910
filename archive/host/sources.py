"""Where settings are written: in their proper places, and in the places where they would go unnoticed."""

import re
from collections.abc import Collection, Iterator, Mapping
from difflib import get_close_matches
from typing import Any, NamedTuple

from ..base.dates import looks_like_a_day, readings
from ..base.text import clip, is_blank
from .hermes import Variable

PREFIX = "BACKSEARCH_"
SECTION = ("plugins", "entries", "backsearch", "settings")
OURS = re.compile("(?i:back.?search)")

_WORDS_FOR_A_PIN = ("asof", "asofdate", "cutoff", "cutoffdate", "date", "pin", "until", "before")
_NOBODYS_SECTIONS = {"plugins", "entries", "settings", "config", "env"}


class Given(NamedTuple):
    value: object
    source: str


class Found(NamedTuple):
    settings: dict[str, Given]
    problems: list[str]
    warnings: list[str]
    has_stray_pin: bool


def command_to_set(name: str, value: object) -> str:
    word = str(value) if re.fullmatch(r"[\w./,:-]{1,80}", str(value)) else "VALUE"
    return f"`hermes config set {'.'.join(SECTION)}.{name} {word} --force`"


def find(config: Mapping[str, Any], variables: Mapping[str, Variable], names: Collection[str]) -> Found:
    settings, problems, warnings, meant = {}, [], [], set()

    def stray(what: str, name: str | None, value: object, removal: str) -> None:
        meant.add(name)
        cure = f"run {command_to_set(name, value)}" if name else f"the settings are {', '.join(names)}"
        problems.append(f"{what} is misplaced or misspelt. {removal}; {cure}.")

    for path, value in _leaves(config, ()):
        if path[:-1] == SECTION and path[-1] in names:
            if path[-1] == "as_of" or not is_blank(value):
                settings[path[-1]] = Given(value, "config.yaml")
        elif path != SECTION[: len(path)] or value:
            is_in_ours = any(map(OURS.search, path))
            # Outside our settings, Hermes keeps facts of its own about the plugin, timestamps among them.
            may_be_a_pin = is_in_ours and (path[:-1] == SECTION or _reads_as_a_pin(path[-1], value))
            name = _meant(path[-1], value, names, may_be_a_pin=may_be_a_pin) if is_in_ours else None
            if not is_in_ours and _NOBODYS_SECTIONS.issuperset(path[:-1]) and _squashed(path[-1]) == "asof":
                name = "as_of"
            if path in (SECTION, SECTION[:-1]):  # not a mapping, so it may hold anything
                name, value = "as_of", None
            if name or (path[: len(SECTION)] == SECTION and not is_blank(value)):
                key = clip(".".join(path), 120)
                stray(f"{key} in config.yaml", name, value, f"Remove it with `hermes config unset {key}`")

    for variable, (value, source, is_garbled) in variables.items():
        name, what = variable.removeprefix(PREFIX).lower(), f"{clip(variable, 80)} in {source}"
        if variable.startswith(PREFIX) and name in names and not is_garbled:
            if name == "as_of" or not is_blank(value):
                settings[name] = Given(value, what)
        elif near := _meant(variable, value, names, may_be_a_pin=True):
            if near == "as_of" or not is_blank(value):
                stray(
                    what,
                    near,
                    value,
                    f"Write it as {PREFIX}{near.upper()}=VALUE on a line of its own, or remove it",
                )
        else:
            guess = _closest(variable, names, 0.6)
            hint = f" Did you mean {PREFIX}{guess.upper()}?" if guess else ""
            warnings.append(f"{what} is not one of this plugin's settings, and does nothing here.{hint}")
    return Found(settings, problems, warnings, "as_of" in meant)


def _reads_as_a_pin(key: str, value: object) -> bool:
    return bool(readings(value)) or (_squashed(key) in _WORDS_FOR_A_PIN and looks_like_a_day(value))


def _meant(key: str, value: object, names: Collection[str], *, may_be_a_pin: bool) -> str | None:
    """The setting that a key can only have been meant for. Another program may use our prefix too."""
    word = _squashed(key).rpartition("backsearch")[2]
    # A short name is close to many other words, so there the value has to bear the guess out.
    if (near := _closest(key, names, 0.85)) or (
        (near := _closest(key, names, 0.8)) == "cache" and str(value).lower() in ("on", "off", "replay")
    ):
        return near
    if word.endswith("asof") or (may_be_a_pin and (word in _WORDS_FOR_A_PIN or looks_like_a_day(value))):
        return "as_of"
    return None


def _closest(key: str, names: Collection[str], likeness: float) -> str | None:
    spellings = {_squashed(name): name for name in names}
    near = get_close_matches(_squashed(key).rpartition("backsearch")[2], spellings, 1, likeness)
    return spellings[near[0]] if near else None


def _leaves(value: object, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], object]]:
    """Each value with its path. Our settings are values whatever they hold, and lists are looked into."""
    if isinstance(value, Mapping) and path[:-1] != SECTION:
        for key, inner in value.items():
            yield from _leaves(inner, (*path, str(key)))
    elif path:
        yield path, value
        if isinstance(value, list) and path[:-1] != SECTION:
            for item in value:
                yield from _leaves(item, path) if isinstance(item, Mapping) else ()


def _squashed(name: str) -> str:
    return re.sub("[^a-z]", "", name.lower())
