"""Where settings are written: in their proper places, and in the places where they would go unnoticed."""

import re
import shlex
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from ..base.dates import looks_like_a_day, readings
from ..base.text import clip, is_blank, is_nothing, unquoted
from .hermes import Variable, our_command

PREFIX = "BACKSEARCH_"
SECTION = ("plugins", "entries", "backsearch", "settings")
OURS = re.compile("(?i:back.?search)")

_WORDS_FOR_A_PIN = ("asof", "asofdate", "cutoff", "cutoffdate", "date", "pin", "until", "before")
_NOBODYS_SECTIONS = {"plugins", "entries", "settings", "config", "env"}


@dataclass
class Found:
    values: dict[str, object] = field(default_factory=dict)
    origins: dict[str, str] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    has_stray_pin: bool = False

    def add(self, name: str, value: object, origin: str) -> None:
        if name == "as_of" or not is_blank(value):
            self.values[name], self.origins[name] = value, origin

    def add_stray(self, what: str, meant: str | None, cure: str) -> None:
        self.problems.append(f"{what} is misplaced or misspelt. {cure}.")
        if meant == "as_of":
            self.has_stray_pin = True


def how_to_set(name: str, value: object, source: str = "", home: Path = Path()) -> str:
    """Say how to set a setting in the place that is in force, since a variable overrides the config."""
    word = str(value)
    if not re.fullmatch(r"[\w./,:-]{1,80}", word):
        word = "VALUE"
    variable = PREFIX + name.upper()
    if source.endswith(" in .env"):
        return f"write {variable}={word} in {home / '.env'}"
    if source.endswith(" in environment") or our_command() == "backsearch":
        return f"`export {variable}={word}`"
    return f"`hermes config set {'.'.join(SECTION)}.{name} {word} --force`"


def how_to_remove(name: str, source: str, home: Path) -> str:
    variable, _, place = source.partition(" in ")
    if place == ".env":
        return f"`sed -i.bak {shlex.quote(f'/{variable}/d')} {shlex.quote(str(home / '.env'))}`"
    if place:
        return f"`unset {shlex.quote(variable)}`"
    return f"`hermes config unset {'.'.join(SECTION)}.{name}`"


def find(
    config: Mapping[str, Any], variables: Mapping[str, Variable], names: Collection[str], home: Path
) -> Found:
    """Collect the settings, and a problem for each that is misplaced or misspelt."""
    found = Found()
    for path, value in _leaves(config, ()):
        _add_from_config(found, path, value, names)
    for name, variable in variables.items():
        _add_variable(found, name, variable, names, home)
    return found


def _add_from_config(found: Found, path: tuple[str, ...], value: object, names: Collection[str]) -> None:
    name = path[-1]
    if path[:-1] == SECTION and name in names:
        if name == "as_of" and _means_no_pin(value):
            value = "none"
        found.add(name, value, "config.yaml")
        return
    if path == SECTION[: len(path)] and not value:  # it is one of our sections, left empty
        return

    if path in (SECTION, SECTION[:-1]):  # it is not a mapping, so it may hold anything
        meant: str | None = "as_of"
        value = None
    else:
        meant = _meant_in_config(path, value, names)
    if meant or (path[: len(SECTION)] == SECTION and not is_blank(value)):
        key = clip(".".join(path), 120)
        cure = f"the settings are {', '.join(names)}"
        if meant:
            cure = f"run {how_to_set(meant, value)}"
        found.add_stray(f"{key} in config.yaml", meant, f"Remove it with `hermes config unset {key}`; {cure}")


def _means_no_pin(value: object) -> bool:
    """Tell a null or a word for nothing from an empty text, which an unset shell variable leaves behind."""
    if value is None or value is False:  # Hermes stores `none` and `false` as these
        return True
    return is_nothing(value) and not is_blank(unquoted(str(value)))


def _meant_in_config(path: tuple[str, ...], value: object, names: Collection[str]) -> str | None:
    if any(map(OURS.search, path)):
        # Outside our settings, Hermes keeps facts of its own about the plugin, timestamps among them.
        may_be_a_pin = path[:-1] == SECTION or _reads_as_a_pin(path[-1], value)
        return _meant(path[-1], value, names, may_be_a_pin=may_be_a_pin)
    if _NOBODYS_SECTIONS.issuperset(path[:-1]) and _squashed(path[-1]) == "asof":
        return "as_of"
    return None


def _add_variable(found: Found, key: str, variable: Variable, names: Collection[str], home: Path) -> None:
    name, value = key.removeprefix(PREFIX).lower(), variable.value
    source = f"{clip(key, 80)} in {variable.source}"
    if key.startswith(PREFIX) and name in names and not variable.is_garbled:
        found.add(name, value, source)
    elif meant := _meant(key, value, names, may_be_a_pin=True):
        if meant == "as_of" or not is_blank(value):
            spelling, removal = f"{PREFIX}{meant.upper()}=VALUE", how_to_remove(meant, source, home)
            found.add_stray(
                source, meant, f"Write it as {spelling} on a line of its own, or remove it with {removal}"
            )
    else:
        warning = f"{source} is not one of this plugin's settings, and does nothing here."
        if guess := _closest(key, names, 0.6):
            warning += f" Did you mean {PREFIX}{guess.upper()}?"
        found.warnings.append(warning)


def _reads_as_a_pin(key: str, value: object) -> bool:
    return bool(readings(value)) or (_squashed(key) in _WORDS_FOR_A_PIN and looks_like_a_day(value))


def _meant(key: str, value: object, names: Collection[str], *, may_be_a_pin: bool) -> str | None:
    """Return the setting that a key can only have been meant for. Another program may use our prefix too."""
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
                if isinstance(item, Mapping):
                    yield from _leaves(item, path)


def _squashed(name: str) -> str:
    return re.sub("[^a-z]", "", name.lower())
