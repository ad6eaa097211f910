"""Bad input to a study."""

from pathlib import Path

_MAX_FAULTS_SHOWN = 20


class StudyError(Exception):
    """In words for the user."""


def listing(head: str, lines: list[str], limit: int = _MAX_FAULTS_SHOWN) -> str:
    more = [f"and {len(lines) - limit} more"] if len(lines) > limit else []
    return "\n  ".join([head, *lines[:limit], *more])


def refuse(path: Path, faults: list[str]) -> None:
    if faults:
        raise StudyError(listing(f"{path} cannot be used:", faults))
