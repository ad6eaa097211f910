"""Copies conversations from one store to another, while runs may be writing to either."""

import json
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from sqlite3 import Connection

from ...archive.ledger import store
from ...archive.ledger.database import StoreError, reading, writing
from ...archive.ledger.recorder import LOST_WRITE
from ...archive.ledger.rows import Row, Spoiled
from ...archive.ledger.store import Stored
from .audit import has_lost_a_write

_REPLIES_AT_A_TIME = 200
_CONVERSATIONS_AT_A_TIME = 20


def export(source: str, target: str, sessions: Sequence[str] = ()) -> Counter[str]:
    """Add to the target what it lacks: of everything, or of these conversations and what they saw."""
    if os.path.exists(target) and os.path.exists(source) and os.path.samefile(source, target):
        raise StoreError(f"{target} is the store itself. Name another file.")
    with reading(source) as db:
        if not db:
            raise StoreError(f"Nothing is recorded in {source}.")
        chosen = [store.rows_of(db, session) for session in sessions]
    if unknown := [session for session, rows in zip(sessions, chosen, strict=True) if not rows]:
        raise StoreError(f"Nothing is recorded for {', '.join(unknown)} in {source}.")

    # Replies go first, and no conversation spans two transactions, so the target is always consistent.
    if sessions:
        batches = old_replies_seen(source, [row for rows in chosen for row in rows])
    else:
        batches = _replies(source)
    replies = 0
    for batch in batches:
        with writing(target) as db:
            replies += sum(_add_reply(db, reply) for reply in batch)
    added = Counter(conversations=0, rows=0, replies=replies)
    waiting = iter(chosen or store.conversations(source))
    while together := list(islice(waiting, _CONVERSATIONS_AT_A_TIME)):
        added.update(_copy(source, target, together))
    return added


def old_replies_seen(path: str, rows: list[Row]) -> Iterator[list[Stored]]:
    """Calls of format 1 do not name their replies, so these are told by the records that they hold."""
    calls = [row for row in rows if row.kind == "call" and not row.settings]
    if not calls:
        return
    names = {call.conversation for call in calls}
    seen = {(each.url, each.crawl_date) for call in calls for each in call.delivered}
    seen |= {(each.url, each.crawl_date) for call in calls for each in call.withheld}

    def was_seen(reply: Stored) -> bool:
        body = json.loads(reply.reply)
        records = body.get("hits") or body.get("pages", [])[-1:]
        held = {(record["url"], record.get("crawl_date")) for record in records}
        return reply.conversation in names or bool(held and held <= seen)

    for batch in _replies(path):
        yield [reply for reply in batch if reply.is_format_1 and was_seen(reply)]


def _replies(path: str) -> Iterator[list[Stored]]:
    first = 0
    while True:
        with reading(path) as db:
            if not db or not db.execute("SELECT 1 FROM replies WHERE id >= ?", [first]).fetchone():
                return
            query = f"{store.REPLIES} WHERE id >= ? AND id < ? ORDER BY id"
            batch = db.execute(query, [first, first + _REPLIES_AT_A_TIME]).fetchall()
        yield [*map(Stored._make, batch)]
        first += _REPLIES_AT_A_TIME


def _copy(source: str, target: str, conversations: list[list[Row]]) -> Counter[str]:
    for rows in filter(has_lost_a_write, conversations):  # only this profile knows, so the copy needs a row
        columns = rows[0].model_dump(include={"time", "conversation", "session", "pin"})
        rows.append(Spoiled(code=LOST_WRITE.code, reason=LOST_WRITE.sentence, **columns))
    calls = [row for rows in conversations for row in rows if row.kind == "call"]
    with reading(source) as db:
        if not db:
            raise StoreError(f"{source} was removed during the export.")
        names = dict.fromkeys(asked.reply for call in calls for asked in call.asked if asked.reply)
        replies = [reply for name in names if (reply := store.reply_named(db, name))]
        results = {call.result_sha256: store.result_text(db, call.result_sha256) for call in calls}
    with writing(target) as db:
        new_replies = sum(_add_reply(db, reply) for reply in replies)
        new_rows = [_add_rows(db, rows, results) for rows in conversations]
    return Counter(conversations=sum(map(bool, new_rows)), rows=sum(new_rows), replies=new_replies)


def _add_rows(db: Connection, rows: list[Row], results: dict[str | None, str | None]) -> int:
    # Counted, since two rows of one millisecond can be alike.
    there = Counter(repr(row) for row in store.rows_of(db, rows[0].conversation))
    added = 0
    for row in rows:
        there[repr(row)] -= 1
        if there[repr(row)] < 0:
            result = None
            if row.kind == "call":
                result = results[row.result_sha256]
            store.add_row(db, row, result)
            added += 1
    return added


def _add_reply(db: Connection, reply: Stored) -> bool:
    query = "SELECT 1 FROM replies WHERE (key, time, conversation, reuse, reply) = (?, ?, ?, ?, ?)"
    is_new = not db.execute(query, reply).fetchone()
    if is_new:
        store.add_reply(db, reply)
    return is_new
