"""Reads the values of `run`'s flags, from a command line or from `load_questions`. Each raises ValueError."""

import re
from collections.abc import Iterable

from .files.headings import ROLES


def whole_number(text: str, lowest: int) -> int:
    if not re.fullmatch("[0-9]+", text) or int(text) < lowest:
        raise ValueError(f"must be a whole number, {lowest} or more")
    return int(text)


def days(text: str, fewest: int) -> list[int]:
    """With the earliest cutoff first."""
    if not re.fullmatch(r"[0-9]{1,4}(, ?[0-9]{1,4})*", text) or min(map(int, text.split(","))) < fewest:
        why = ": a closing day is never a cutoff" if fewest else ""
        raise ValueError(f"must be days such as 30,7,1, each {fewest} or more{why}")
    return sorted({*map(int, text.split(","))}, reverse=bool(fewest))


def column(text: str) -> tuple[str, str]:
    role, is_pair, heading = text.partition("=")
    if not is_pair or role not in ROLES:
        raise ValueError(f"must be ROLE=HEADING, and the roles are {', '.join(ROLES)}")
    return role, heading.strip()


def by_role(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    columns: dict[str, list[str]] = {}
    for role, heading in pairs:
        columns.setdefault(role, []).extend([heading] if heading else [])
    return columns


def condition(text: str) -> tuple[str, str]:
    name, is_pair, values = text.partition("=")
    if not (is_pair and name.strip()):
        raise ValueError("must be COLUMN=VALUE, or COLUMN=VALUE,VALUE for any of several")
    return name.strip(), values
