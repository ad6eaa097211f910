"""Reads an option's value: a flag's text, or the Python value that the text stands for."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pydantic import BeforeValidator

from ..answers.numerals import number_in

ROLES = (
    *("id", "question", "subtitle", "background", "criteria", "as_of", "outcome", "crowd"),
    *("yes_means", "type", "options", "lower", "upper", "open_lower", "open_upper", "zero_point", "unit"),
    *("opens", "closes", "resolved_at"),
)
PRICE_ROLES = ("id", "time", "price", "side", "ignore")

_TOO_LARGE = 10**9


class Shard(NamedTuple):
    number: int = 0
    of: int = 1

    @property
    def suffix(self) -> str:
        return f"-{self.number}-of-{self.of}" if self.of > 1 else ""


def whole_number(lowest: int) -> BeforeValidator:
    def read(value: object) -> int:
        if not re.fullmatch("[0-9]+", str(value)) or int(str(value)) < lowest:
            raise ValueError(f"must be a whole number, {lowest} or more")
        return int(str(value))

    return BeforeValidator(read)


def number(lowest: float) -> BeforeValidator:
    def read(value: object) -> float:
        found = number_in(value)
        if found is None or not lowest <= found < _TOO_LARGE:
            raise ValueError(f"must be a number, {lowest:g} or more")
        return found

    return BeforeValidator(read)


def days_after(value: object) -> list[int]:
    return _days(value, 0, "")


def days_before(value: object) -> list[int]:
    return _days(value, 1, ": a closing day is never a cutoff")[::-1]  # the earliest cutoff comes first


def columns(value: object, roles: Sequence[str] = ROLES) -> dict[str, list[str]]:
    """Gather the headings of each role. A role that is given an empty heading has none."""
    if isinstance(value, Mapping):
        value = [f"{role}={name}" for role, names in value.items() for name in listed(names) or [""]]
    found: dict[str, list[str]] = {}
    for text in listed(value):
        role, is_pair, heading = str(text).partition("=")
        if not is_pair or role not in roles:
            raise ValueError(f"must be ROLE=HEADING, and the roles are {', '.join(roles)}")
        headings = found.setdefault(role, [])
        if heading.strip():
            headings.append(heading.strip())
    return found


def one(value: object) -> object:
    """Refuse a flag that was given twice, of which argparse would keep the last in silence."""
    first, *more = listed(value)
    if more:
        raise ValueError("can be given only once")
    return first


def conditions(value: object) -> list[tuple[str, str]]:
    """Return each condition as a column, and its values with commas between."""
    if isinstance(value, Mapping):
        value = [f"{name}={_joined(values)}" for name, values in value.items()]
    found = []
    for text in listed(value):
        name, is_pair, values = str(text).partition("=")
        if not (is_pair and name.strip()):
            raise ValueError("must be COLUMN=VALUE, or COLUMN=VALUE,VALUE for any of several")
        found.append((name.strip(), values))
    return found


def shard(text: str) -> Shard:
    match = re.fullmatch("([0-9]+)/([1-9][0-9]*)", text)
    if not match or int(match[1]) > int(match[2]):
        raise ValueError("must be I/N, with I from 0 to N-1 or from 1 to N")
    return Shard(int(match[1]) % int(match[2]), int(match[2]))


def some_text(value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ValueError("must be some text")
    return value


def a_list(value: object) -> list[Any]:
    if not isinstance(value, list | tuple):
        raise ValueError("must be a list")
    return list(value)


def bounds(value: object) -> tuple[Any, ...]:
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise ValueError("must be a lower and an upper bound")
    return tuple(value)


def listed(value: object) -> list[Any]:
    if value is None:
        return []
    if isinstance(value, list | tuple | set | range):
        return list(value)
    return [value]


def _joined(value: object) -> str:
    return ",".join(map(str, listed(value)))


def _days(value: object, fewest: int, why: str) -> list[int]:
    if not listed(value):
        return []
    text, counts = _joined(value), []
    if re.fullmatch(r"[0-9]{1,4}(, ?[0-9]{1,4})*", text):
        counts = sorted({int(each) for each in text.split(",")})
    if not counts or counts[0] < fewest:
        raise ValueError(f"must be days such as 30,7,1, each {fewest} or more{why}")
    return counts
