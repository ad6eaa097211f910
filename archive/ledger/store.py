"""What is kept in the store's tables, and how it is found again."""

import hashlib
import json
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from sqlite3 import Connection
from typing import Any, Literal, NamedTuple

from .database import IS_FORMAT_1, StoreError, reading
from .rows import ROW, CallRow, Columns, Row

Reuse = Literal["always", "conversation", "replay"]

_COLUMNS = tuple(Columns.model_fields)
_ROWS = f"SELECT {', '.join(_COLUMNS)}, detail FROM ledger"
REPLIES = "SELECT key, time, conversation, reuse, reply FROM replies"
_ROWS_AT_A_TIME = 500
_RECENT_ROWS = 5_000


class Stored(NamedTuple):
    """A row of `replies`."""

    key: bytes
    time: str
    conversation: str
    reuse: Reuse
    reply: str

    @property
    def name(self) -> str:
        """Return the name by which a call's row refers to this reply, in any store or export."""
        return f"{self.key.hex()}:{digest(self.reply)[:16]}"

    @property
    def is_format_1(self) -> bool:
        return not self.reply.startswith('{"request"')


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def key_name(api_key: str) -> str:
    """Return enough of a key's hash to tell that the key has changed, and no more."""
    return digest(api_key)[:8]


def request_text(endpoint: str, request: dict[str, Any]) -> str:
    # Part of the format: written any other way, no recorded reply would be found again.
    return json.dumps([endpoint, request], sort_keys=True)


def lookup_name(kind: str, request: object) -> str:
    return f"{kind}:{digest(json.dumps(request, sort_keys=True))[:16]}"


def key_of(request: str) -> bytes:
    return hashlib.sha256(request.encode()).digest()


def new_reply(request: str, conversation: str, reuse: Reuse, reply: dict[str, Any]) -> Stored:
    text = json.dumps({"request": json.loads(request), **reply}, ensure_ascii=False, separators=(",", ":"))
    return Stored(key_of(request), now(), conversation, reuse, text)


def add_reply(db: Connection, reply: Stored) -> None:
    db.execute("INSERT INTO replies VALUES (NULL, ?, ?, ?, ?, ?)", reply)


def replies(
    db: Connection, request: str, old_request: Callable[[], str], conversation: str, *, replay: bool
) -> Iterator[Stored]:
    """Return the replies to a request that a conversation may use: its own first, and then the latest.

    `old_request` gives the request as format 1 has it. It finds only that format's replies.
    """
    has_old = db.execute(f"SELECT 1 FROM replies WHERE {IS_FORMAT_1} LIMIT 1").fetchone()
    if replay:
        own, usable = "conversation = :conversation", "1"
    else:
        own = "conversation = :conversation AND reuse != 'replay'"
        usable = f"reuse = 'always' OR {own}"
    query = f"{REPLIES} WHERE key IN (:key, :old) AND ({usable}) ORDER BY {own} DESC, id DESC"
    key = key_of(request)
    values = {"key": key, "old": key, "conversation": conversation}
    if has_old:
        values["old"] = key_of(old_request())
    found = map(Stored._make, db.execute(query, values).fetchall())
    return (each for each in found if each.key == key or each.is_format_1)


def reply_named(db: Connection, name: str) -> Stored | None:
    found = db.execute(f"{REPLIES} WHERE key = ? ORDER BY id", [bytes.fromhex(name.partition(":")[0])])
    return next((each for each in map(Stored._make, found.fetchall()) if each.name == name), None)


def add_row(db: Connection, row: Row, result: str | None = None) -> int:
    """Write a ledger row, and the result that the model was given. Returns the row's id."""
    # Only a row that was read from a store has its kind set. It is copied as it was written.
    detail = row.model_dump(exclude_unset="kind" in row.model_fields_set)
    columns = [detail.pop(name) for name in _COLUMNS]
    added = db.execute(
        "INSERT INTO ledger VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", [*columns, json.dumps(detail)]
    )
    if result is not None:
        db.execute("INSERT OR IGNORE INTO results VALUES (?, ?)", [digest(result), result])
    if row.kind == "call" and row.settings.get("cache") == "on":
        for asked in row.asked:
            if not (asked.failure and asked.failure.code == "budget_spent"):
                text = request_text(asked.endpoint, asked.request)
                values = [key_of(text), row.time, row.conversation, row.pin, text]
                db.execute("INSERT INTO requests VALUES (NULL, ?, ?, ?, ?, ?)", values)
    return added.lastrowid or 0


def has_row(db: Connection, row_id: int, time: str) -> bool:
    return bool(db.execute("SELECT 1 FROM ledger WHERE id = ? AND time = ?", [row_id, time]).fetchone())


def has_conversation(db: Connection, name: str) -> bool:
    return bool(db.execute("SELECT 1 FROM ledger WHERE conversation = ?", [name]).fetchone())


def has_shown(db: Connection, url: str, conversation: str) -> bool:
    """Tell whether this conversation, or a recent call of any other, was shown exactly this URL."""
    query = f"""SELECT detail FROM ledger WHERE kind = 'call' AND instr(detail, ?)
        AND (conversation = ? OR id > (SELECT max(id) FROM ledger) - {_RECENT_ROWS})"""
    details = db.execute(query, [json.dumps(url), conversation]).fetchall()
    return any(each["url"] == url for (detail,) in details for each in json.loads(detail)["delivered"])


def last_refusal(db: Connection, api_key: str) -> CallRow | None:
    """Return the latest call in which this key was refused, unless a request has succeeded since."""
    query = f"""{_ROWS} WHERE kind = 'call' AND id > (SELECT max(id) FROM ledger) - {_RECENT_ROWS}
        AND (json_extract(detail, '$.billed') OR json_extract(detail, '$.refused_key') = ?)
        ORDER BY id DESC"""
    row = next(map(_row, db.execute(query, [key_name(api_key)])), None)
    if isinstance(row, CallRow) and row.refused_key == key_name(api_key):
        return row
    return None


def result_text(db: Connection, sha256: str | None) -> str | None:
    found = db.execute("SELECT text FROM results WHERE sha256 = ?", [sha256]).fetchone()
    return found[0] if found else None


def rows_of(db: Connection, session: str) -> list[Row]:
    """Return the ledger of the whole conversation that a session is part of, oldest first."""
    query = f"""{_ROWS} WHERE conversation = coalesce(
        (SELECT conversation FROM ledger WHERE session = :id AND session != conversation), :id
    ) ORDER BY id"""
    return [_row(values) for values in db.execute(query, {"id": session}).fetchall()]


def conversations(path: str) -> Iterator[list[Row]]:
    """Yield each conversation's rows, oldest first. A few are read at a time, so that no writer waits."""
    first_after = """SELECT id, conversation FROM ledger AS this WHERE id > ?
        AND id = (SELECT min(id) FROM ledger WHERE conversation = this.conversation) ORDER BY id LIMIT 1"""
    last = 0
    while True:
        batch, size = [], 0
        with reading(path) as db:
            while db and size < _ROWS_AT_A_TIME and (found := db.execute(first_after, [last]).fetchone()):
                last, name = found
                batch.append(db.execute(f"{_ROWS} WHERE conversation = ? ORDER BY id", [name]).fetchall())
                size += len(batch[-1])
        if not batch:
            return
        yield from ([_row(values) for values in rows] for rows in batch)


def latest_conversation(db: Connection, *, preferably_not: str) -> str | None:
    """Name the last conversation written to, passing over ids with a prefix unless there are no others."""
    query = "SELECT conversation FROM ledger WHERE conversation NOT GLOB ? ORDER BY id DESC LIMIT 1"
    row = db.execute(query, (preferably_not + "*",)).fetchone() or db.execute(query, ("",)).fetchone()
    return row[0] if row else None


def _row(values: tuple[Any, ...]) -> Row:
    try:
        return ROW.validate_python(dict(zip(_COLUMNS, values, strict=False)) | json.loads(values[-1]))
    except (ValueError, TypeError):
        raise StoreError(f"The store holds a damaged ledger row, for {values[1]}.") from None
