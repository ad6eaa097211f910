"""Errors in what a user gives to a study."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

_MAX_FAULTS_SHOWN = 20
_MANY = 5


class StudyError(Exception):
    """A study cannot go on. The message is written for the user."""


class Fault(NamedTuple):
    """Something wrong at one place in a file, such as "row 7"."""

    place: str
    kind: str
    """Faults of one kind have one cure, so many of them are shown as one."""
    words: str


class RowError(ValueError):
    def __init__(self, kind: str, words: str) -> None:
        super().__init__(words)
        self.kind = kind

    def at(self, place: str) -> Fault:
        return Fault(place, self.kind, str(self))


def listing(head: str, lines: list[str], limit: int = _MAX_FAULTS_SHOWN) -> str:
    shown = [head, *lines[:limit]]
    if len(lines) > limit:
        shown.append(f"and {len(lines) - limit} more")
    return "\n  ".join(shown)


def by_kind(faults: Iterable[Fault]) -> list[str]:
    """Return a line for each fault, or one line for all of a kind if there are many."""
    kinds = defaultdict(list)
    for fault in faults:
        kinds[fault.kind].append(f"{fault.place}: {fault.words}")
    lines = []
    for same in kinds.values():
        if len(same) < _MANY:
            lines += same
        else:
            lines.append(f"{same[0]} ({len(same):,} rows have this fault)")
    return lines


def unusable(path: Path, why: str) -> StudyError:
    return StudyError(f"{path} cannot be used: {why}.")


def refuse(path: Path, faults: Sequence[Fault]) -> None:
    if faults:
        raise StudyError(listing(f"{path} cannot be used:", by_kind(faults)))
