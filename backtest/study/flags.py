"""Reads the values of `run`'s flags, from a command line or from `load_questions`. Each raises ValueError."""

import re
from collections.abc import Iterable

from ..questions.headings import ROLES


def whole_number(text: str, lowest: int) -> int:
    if not re.fullmatch("[0-9]+", text) or int(text) < lowest:
        raise ValueError(f"must be a whole number, {lowest} or more")
    return int(text)


def days(text: str, fewest: int) -> list[int]:
    """Read counts of days, with the earliest cutoff first. Only those before a close start at 1."""
    counts = []
    if re.fullmatch(r"[0-9]{1,4}(, ?[0-9]{1,4})*", text):
        counts = sorted({int(each) for each in text.split(",")})
    is_before_the_close = fewest > 0
    if not counts or counts[0] < fewest:
        rule = f"must be days such as 30,7,1, each {fewest} or more"
        if is_before_the_close:
            rule += ": a closing day is never a cutoff"
        raise ValueError(rule)
    if is_before_the_close:
        counts.reverse()
    return counts


def column(text: str) -> tuple[str, str]:
    role, is_pair, heading = text.partition("=")
    if not is_pair or role not in ROLES:
        raise ValueError(f"must be ROLE=HEADING, and the roles are {', '.join(ROLES)}")
    return role, heading.strip()


def by_role(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    """Gather the headings of each role. A role that is given an empty heading has none."""
    columns: dict[str, list[str]] = {}
    for role, heading in pairs:
        columns.setdefault(role, [])
        if heading:
            columns[role].append(heading)
    return columns


def condition(text: str) -> tuple[str, str]:
    name, is_pair, values = text.partition("=")
    if not (is_pair and name.strip()):
        raise ValueError("must be COLUMN=VALUE, or COLUMN=VALUE,VALUE for any of several")
    return name.strip(), values
