"""Bad input to a study."""

import re
from collections import defaultdict
from pathlib import Path

_MAX_FAULTS_SHOWN = 20
_MANY = 5
_PARTICULARS = re.compile(r"""'[^']*'|"[^"]*"|\[.*|\S*\d\S*""")


class StudyError(Exception):
    """In words for the user."""


def listing(head: str, lines: list[str], limit: int = _MAX_FAULTS_SHOWN) -> str:
    more = [f"and {len(lines) - limit} more"] if len(lines) > limit else []
    return "\n  ".join([head, *lines[:limit], *more])


def by_kind(faults: list[str]) -> list[str]:
    """Each is `place: fault`. Many that differ only in their places and values become one line."""
    kinds = defaultdict(list)
    for fault in faults:
        kinds[_PARTICULARS.sub("", fault.partition(": ")[2] or fault)].append(fault)
    return [
        line
        for same in kinds.values()
        for line in (same if len(same) < _MANY else [f"{same[0]} ({len(same):,} rows have this fault)"])
    ]


def refuse(path: Path, faults: list[str]) -> None:
    if faults:
        raise StudyError(listing(f"{path} cannot be used:", by_kind(faults)))
