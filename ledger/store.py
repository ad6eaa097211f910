"""One SQLite file of replies and ledger rows. A file that we cannot use is never changed."""

import atexit
import hashlib
import json
import os
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import groupby
from pathlib import Path
from typing import Any, Literal

from ..base import process
from .rows import ROW, Columns, Row

FORMAT_VERSION = 1
APPLICATION_ID = 0x426B5372  # "BkSr"
BUSY_SECONDS = 10.0
_CHECKPOINT_WAIT_MS = 100

Reuse = Literal["always", "conversation", "replay"]

_SCHEMA = f"""
    CREATE TABLE replies (
        id INTEGER PRIMARY KEY, key BLOB NOT NULL, time TEXT NOT NULL, conversation TEXT NOT NULL,
        reuse TEXT NOT NULL, reply TEXT NOT NULL
    );
    CREATE INDEX replies_by_key ON replies (key);
    CREATE TABLE ledger (
        id INTEGER PRIMARY KEY, time TEXT NOT NULL, conversation TEXT NOT NULL, session TEXT NOT NULL,
        parent_session TEXT, kind TEXT NOT NULL, pin TEXT, detail TEXT NOT NULL
    );
    CREATE INDEX ledger_by_conversation ON ledger (conversation);
    CREATE INDEX ledger_by_session ON ledger (session) WHERE session != conversation;
    PRAGMA application_id = {APPLICATION_ID};
    PRAGMA user_version = {FORMAT_VERSION}
"""
_COLUMNS = tuple(Columns.model_fields)
_ROWS = f"SELECT {', '.join(_COLUMNS)}, detail FROM ledger"


class StoreError(Exception):
    pass


class Store:
    """The process's one connection to a file, opened on first use and shared by its threads."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.warned = False
        self._lock = threading.Lock()
        self._db: sqlite3.Connection | None = None
        self._inode = 0
        self._unflushed = False

    def check(self) -> None:
        with self._open():
            pass

    def reply(self, request: str, conversation: str, *, replay: bool) -> str | None:
        """The latest recorded reply that may be used, a conversation's own pages first."""
        select = "SELECT reply FROM replies WHERE key = :key"
        own = "conversation = :conversation AND reuse != 'replay'"
        if replay:
            query = f"{select} ORDER BY id DESC LIMIT 1"
        else:
            query = f"{select} AND (reuse = 'always' OR {own}) ORDER BY {own} DESC, id DESC LIMIT 1"
        with self._open() as db:
            row = db.execute(query, {"key": _key(request), "conversation": conversation}).fetchone()
        return row[0] if row else None

    def add(self, row: Row, replies: Iterable[tuple[str, Reuse, str]] = ()) -> None:
        """Write a ledger row and the replies behind it, as (request, reuse, reply): all or none."""
        detail = row.model_dump()
        columns = [detail.pop(name) for name in _COLUMNS]
        filed = [(_key(request), *columns[:2], reuse, reply) for request, reuse, reply in replies]
        with self._open() as db, db:
            db.execute("BEGIN IMMEDIATE")
            db.executemany("INSERT INTO replies VALUES (NULL, ?, ?, ?, ?, ?)", filed)
            db.execute(
                "INSERT INTO ledger VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", [*columns, json.dumps(detail)]
            )
            self._unflushed = True

    def flush(self, patience: float = BUSY_SECONDS) -> None:
        """Move what we wrote from the write-ahead log into the file, so that a copy of it is whole."""
        give_up = time.monotonic() + patience
        while self._unflushed:
            try:
                with self._open() as db:
                    self._unflushed = not _checkpoint(db)
            except StoreError:
                return  # nothing is lost: it stays in the log
            if not self._unflushed or time.monotonic() >= give_up:
                return
            time.sleep(0.02)  # another process is using the file

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        with self._lock, _as_store_error(self.path):
            try:
                status = os.stat(self.path)
            except FileNotFoundError:
                status = _create(self.path)
            # Checked here too because root may write to anything, and an open file stays writable.
            if not status.st_mode & 0o222:
                raise ValueError("it is read-only")
            if self._db is None or status.st_ino != self._inode:  # or the user has replaced the file
                self.disconnect()
                self._db, self._inode = _connect(self.path), status.st_ino
            yield self._db

    def disconnect(self) -> None:
        if self._db is not None:
            self._db.close()
            self._db = None


_stores: dict[str, Store] = {}


def store_at(path: str) -> Store:
    return _stores.get(path) or _stores.setdefault(path, Store(path))


def flush_all(patience: float = BUSY_SECONDS) -> None:
    for store in list(_stores.values()):
        store.flush(patience)


@process.forgets
def _forget(forked: bool) -> None:
    if not forked:  # SQLite's locks do not survive a fork, so a child must leave its parent's connections be
        flush_all()
        for store in _stores.values():
            store.disconnect()
    _stores.clear()


atexit.register(_forget, False)


@contextmanager
def reading(path: str) -> Iterator[sqlite3.Connection | None]:
    """A connection that creates nothing and opens a read-only file too; None if nothing is recorded."""
    with _as_store_error(path):
        if not os.path.exists(path):
            yield None
            return
        if is_writable(path):
            mode = "mode=rw"
        else:
            # Unless there is a log to read, keep SQLite from leaving read-only files beside the store.
            mode = "mode=ro" if os.path.exists(path + "-wal") else "immutable=1"
        uri = f"{Path(path).absolute().as_uri()}?{mode}"
        with closing(sqlite3.connect(uri, uri=True, timeout=BUSY_SECONDS)) as db:
            yield None if _is_blank(db) else db


def is_writable(path: str) -> bool:
    """Whether the file can be written, or could be created."""
    existing = next(place for place in (Path(path), *Path(path).parents) if os.path.exists(place))
    in_the_way = existing != Path(path) and not existing.is_dir()
    return not in_the_way and os.access(existing, os.W_OK) and bool(existing.stat().st_mode & 0o222)


def rows_of(db: sqlite3.Connection, session: str) -> list[Row]:
    """The ledger of the whole conversation that a session is part of, oldest first."""
    query = f"""{_ROWS} WHERE conversation = coalesce(
        (SELECT conversation FROM ledger WHERE session = :id AND session != conversation), :id
    ) ORDER BY id"""
    return [_row(values) for values in db.execute(query, {"id": session})]


def conversations(db: sqlite3.Connection) -> Iterator[list[Row]]:
    rows = map(_row, db.execute(f"{_ROWS} ORDER BY conversation, id"))
    return (list(group) for _, group in groupby(rows, lambda row: row.conversation))


def latest_conversation(db: sqlite3.Connection, *, preferably_not: str) -> str | None:
    """The last conversation written to, passing over ids with a prefix unless there are no others."""
    query = "SELECT conversation FROM ledger WHERE conversation NOT GLOB ? ORDER BY id DESC LIMIT 1"
    row = db.execute(query, (preferably_not + "*",)).fetchone() or db.execute(query, ("",)).fetchone()
    return row[0] if row else None


@contextmanager
def _as_store_error(path: str) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError, ValueError) as error:
        raise StoreError(f"The store {path} cannot be used: {error}.") from error


def _create(path: str) -> os.stat_result:
    os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
    # SQLite would make the file readable by everyone. It gives its side files this one's mode.
    os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600))
    return os.stat(path)


def _connect(path: str) -> sqlite3.Connection:
    db = sqlite3.connect(path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False)
    try:
        if _is_blank(db):
            db.execute("BEGIN IMMEDIATE")
            if _is_blank(db):  # another process may have come first
                for statement in _SCHEMA.split(";"):
                    db.execute(statement)
            db.execute("COMMIT")
        _use_write_ahead_log(db)
        # A killed process loses nothing. A power cut can lose the last rows, but not the file.
        db.execute("PRAGMA synchronous = NORMAL")
    except BaseException:
        db.close()
        raise
    return db


def _checkpoint(db: sqlite3.Connection) -> bool:
    """Whether the log was emptied. The wait for readers is short, because it keeps all writers out."""
    db.execute(f"PRAGMA busy_timeout = {_CHECKPOINT_WAIT_MS}")
    try:
        return not db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
    finally:
        db.execute(f"PRAGMA busy_timeout = {int(BUSY_SECONDS * 1000)}")


def _use_write_ahead_log(db: sqlite3.Connection) -> None:
    give_up = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            db.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            # For this one statement, SQLite does not always wait for a lock by itself.
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > give_up:
                raise
            time.sleep(0.01)


def _is_blank(db: sqlite3.Connection) -> bool:
    """Whether the file is still empty. Raises if it holds anything but a store that we can read."""
    owner, version, tables = db.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if (owner, version, tables) == (0, 0, 0):
        return True
    if owner != APPLICATION_ID:
        raise ValueError("it is some other program's database")
    if version > FORMAT_VERSION:
        raise ValueError(f"its format ({version}) is from a newer version of the plugin; upgrade the plugin")
    return False


def _row(values: tuple[Any, ...]) -> Row:
    return ROW.validate_python(dict(zip(_COLUMNS, values, strict=False)) | json.loads(values[-1]))


def _key(request: str) -> bytes:
    return hashlib.sha256(request.encode()).digest()
