"""The ids that Hermes passes to a handler or callback, any of which can be missing."""

from collections.abc import Mapping
from typing import NamedTuple

from ..base.text import encodable


class Ids(NamedTuple):
    session: str
    task: str
    turn: str
    began_as: str | None
    """The session's id when the turn began, if Hermes says. Compression may have changed it since."""


def read_ids(given: Mapping[str, object]) -> Ids:
    session, task, turn = (encodable(str(given.get(f"{of}_id") or "")) for of in ("session", "task", "turn"))
    if task == "default":  # Hermes's word for no task
        task = ""
    began_as, is_readable, _ = turn.rpartition(f":{task}:")
    return Ids(session, task, turn, began_as if is_readable else None)
