"""Gives a replay what one recorded conversation was given, in order."""

import json
from collections import defaultdict, deque
from sqlite3 import Connection
from typing import Any

from ..base.text import clip
from . import store
from .rows import Asked, CallRow, Row

_LATEST_COMPARED = 1_000


class Recording:
    """The outcomes of a conversation that are still to be replayed, for each request."""

    def __init__(self, rows: list[Row]) -> None:
        self.name = rows[0].conversation
        self._outcomes: dict[str, deque[Asked]] = defaultdict(deque)
        runs = _runs(rows)
        # A replay may have run under the id of the conversation that it followed.
        paid = [[call for call in run if not call.is_replay] for run in runs]
        for call in next(filter(None, [*reversed(paid), *reversed(runs)]), []):
            for asked in call.asked:
                self._outcomes[store.request_text(asked.endpoint, asked.request)].append(asked)

    def take(self, request: str) -> Asked | None:
        """Take the next outcome of a request. The last one is repeated, if it is asked for more often."""
        outcomes = self._outcomes.get(request)
        if not outcomes:
            return None
        if len(outcomes) > 1:
            return outcomes.popleft()
        return outcomes[0]

    def requests(self) -> list[str]:
        return list(self._outcomes)


def recording_for(
    db: Connection, conversation: str, named: str | None, request: str, pin: str | None
) -> Recording | None:
    """Return the recording that is named, or was being followed, or else the latest to make the request."""
    replayed = [call for call in this_run(store.rows_of(db, conversation)) if call.is_replay]
    name = named or next((call.replay_of for call in replayed if call.replay_of), None)
    if not name:
        query = "SELECT conversation FROM requests WHERE key = ? AND pin IS ? ORDER BY time DESC, id DESC"
        (name,) = db.execute(query + " LIMIT 1", [store.key_of(request), pin]).fetchone() or [None]
    if not (rows := name and store.rows_of(db, name)):
        return None
    recording = Recording(rows)
    for call in replayed:  # a replay that is resumed goes on where it was
        if call.replay_of == recording.name:
            for asked in call.asked:
                recording.take(store.request_text(asked.endpoint, asked.request))
    return recording


def closest(db: Connection, request: str, recording: Recording | None) -> str:
    """Tell the user which recorded request is most like this one, and what differs."""
    wanted = _fields(request)
    subject = _subject(wanted)
    candidates = recording.requests() if recording else []
    for query, values in (
        ("WHERE instr(request, ?)", [json.dumps(subject)]),
        ("", []),
    ):
        query = f"SELECT request FROM requests {query} ORDER BY id DESC LIMIT {_LATEST_COMPARED}"
        candidates += [text for (text,) in db.execute(query, values).fetchall()]
    alike = [each for each in map(_fields, dict.fromkeys(candidates)) if ("url" in each) == ("url" in wanted)]
    missing = f"{clip(subject, 80)!r} is not recorded"
    if not alike:
        return f"{missing}, nor any request like it: check store, corpus, blocked_domains and the service URL"

    def differences(other: dict[str, Any]) -> list[str]:
        return [name for name in sorted(wanted.keys() | other.keys()) if wanted.get(name) != other.get(name)]

    def likeness(other: dict[str, Any]) -> tuple[float, int]:
        ours, theirs = (set(_subject(each).replace("/", " ").lower().split()) for each in (wanted, other))
        return len(ours & theirs) / (len(ours | theirs) or 1), -len(differences(other))

    best = max(alike, key=likeness)
    how = [
        f"{name} was {_shown(best.get(name))} and is {_shown(wanted.get(name))}" for name in differences(best)
    ]
    why = ", ".join(how) or "its reply was not kept"
    return f"{missing}; the closest request is {clip(_subject(best), 80)!r}, where {why}"


def this_run(rows: list[Row]) -> list[CallRow]:
    return _runs(rows)[-1]


def _runs(rows: list[Row]) -> list[list[CallRow]]:
    """Split a conversation's calls wherever its id was used for a new run."""
    runs: list[list[CallRow]] = [[]]
    for row in rows:
        if row.kind == "turn_start" and row.fresh:
            runs.append([])
        elif row.kind == "call":
            runs[-1].append(row)
    return runs


def _fields(request: str) -> dict[str, Any]:
    endpoint, body = json.loads(request)
    return {"the service URL": endpoint.rpartition("/")[0], **body}


def _subject(fields: dict[str, Any]) -> str:
    return str(fields.get("query") or fields.get("url"))


def _shown(value: object) -> str:
    if value is None:
        return "unset"
    return clip(json.dumps(value, ensure_ascii=False), 120)
