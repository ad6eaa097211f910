"""The store's SQLite file. A file that we cannot use is never changed.

A connection lasts for one piece of work, under a lock that all our processes share. docs/design.md says why.
"""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

from ..base import process
from ..base.lock import locked

FORMAT_VERSION = 2
APPLICATION_ID = 0x426B5372  # "BkSr"
BUSY_SECONDS = 10.0

# What each format added. Nothing is ever rewritten, so a migration is the statements that a file lacks.
_FORMATS = (
    """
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
    CREATE INDEX ledger_by_session ON ledger (session) WHERE session != conversation
    """,
    """
    CREATE TABLE requests (
        id INTEGER PRIMARY KEY, key BLOB NOT NULL, time TEXT NOT NULL, conversation TEXT NOT NULL,
        pin TEXT, request TEXT NOT NULL
    );
    CREATE INDEX requests_by_key ON requests (key);
    CREATE TABLE results (sha256 TEXT PRIMARY KEY, text TEXT NOT NULL)
    """,
)

_one_thread = process.lock_that_forks_wait_for()


class StoreError(Exception):
    pass


@contextmanager
def writing(path: str, *, create: bool = True) -> Iterator[sqlite3.Connection]:
    """One transaction, in a file of the current format. Afterwards the file is whole without its log."""
    with _as_store_error(path), _one_thread:
        if not os.path.exists(path):
            if not create:
                raise StoreError(f"There is no store to replay from: {path} does not exist.")
            os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
            # SQLite would make the file readable by everyone. It gives its side files this one's mode.
            os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600))
        # Checked here because root may write to anything.
        if not os.stat(path).st_mode & 0o222:
            raise ValueError("it is read-only")
        with _lock(path), closing(_connect(path, "mode=rw")) as db:
            with suppress(sqlite3.OperationalError):  # where it is refused, the rollback journal serves
                db.execute("PRAGMA journal_mode = WAL")
            # A killed process loses nothing. A power cut can lose the last rows, but not the file.
            db.execute("PRAGMA synchronous = NORMAL")
            with db:
                db.execute("BEGIN IMMEDIATE")
                _migrate(db)
                yield db
            if db.total_changes:
                db.execute("PRAGMA busy_timeout = 0")  # what a reader holds back stays safe in the log
                with suppress(sqlite3.OperationalError):
                    db.execute("PRAGMA wal_checkpoint(TRUNCATE)")


@contextmanager
def reading(path: str) -> Iterator[sqlite3.Connection | None]:
    """A connection that changes nothing and opens a read-only file too; None if nothing is recorded."""
    with _as_store_error(path), _one_thread, ExitStack() as stack:
        if not os.path.exists(path):
            yield None
            return
        if is_writable(path):
            stack.enter_context(_lock(path))
            mode = "mode=rw"
        else:
            # Unless there is a log to read, keep SQLite from leaving read-only files beside the store.
            mode = "mode=ro" if os.path.exists(path + "-wal") else "immutable=1"
        db = stack.enter_context(closing(_connect(path, mode)))
        version = _version(db)
        for statement in _lacking(version):  # so that an older file reads as a migrated one would
            db.execute(statement.replace("CREATE TABLE", "CREATE TEMP TABLE"))
        yield db if version else None


def is_writable(path: str) -> bool:
    """Whether the file and its side files can be written, or could be created."""
    folder = next(place for place in Path(path).parents if os.path.exists(place))
    needed = [folder, Path(path)] if os.path.exists(path) else [folder]
    return folder.is_dir() and all(
        os.access(each, os.W_OK) and each.stat().st_mode & 0o222 for each in needed
    )


def uri(path: str) -> str:
    """Unlike Path.as_uri, it keeps a UNC path's server out of the authority, where SQLite refuses it."""
    if not path.startswith("/"):  # Windows
        path = path.replace("\\", "/")
    return "file://" + quote(os.fsencode(path if path.startswith("/") else "/" + path), safe="/:")


@contextmanager
def _as_store_error(path: str) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError, ValueError) as error:
        raise StoreError(f"The store {path} cannot be used: {error}.") from error


def _lock(path: str) -> AbstractContextManager[None]:
    return locked(os.path.realpath(path) + "-lock", BUSY_SECONDS)


def _connect(path: str, mode: str) -> sqlite3.Connection:
    def attempt(*, alone: bool) -> sqlite3.Connection:
        db = sqlite3.connect(f"{uri(path)}?{mode}", uri=True, timeout=BUSY_SECONDS, isolation_level=None)
        try:
            if alone:
                db.execute("PRAGMA locking_mode = EXCLUSIVE")
            _version(db)
        except BaseException:
            db.close()
            raise
        return db

    try:
        return attempt(alone=False)
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY:
            raise
        # A log needs shared memory, which some file systems lack, unless the connection is the only one.
        return attempt(alone=True)


def _version(db: sqlite3.Connection) -> int:
    """0 for a file that is still empty. Raises if it holds anything but a store that we can read."""
    owner, version, tables = db.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if (owner, version, tables) != (0, 0, 0) and owner != APPLICATION_ID:
        raise ValueError("it is some other program's database")
    if version > FORMAT_VERSION:
        raise ValueError(f"its format ({version}) is from a newer version of the plugin; upgrade the plugin")
    return int(version)


def _migrate(db: sqlite3.Connection) -> None:
    if statements := _lacking(_version(db)):
        statements += [f"PRAGMA application_id = {APPLICATION_ID}", f"PRAGMA user_version = {FORMAT_VERSION}"]
        for statement in statements:
            db.execute(statement)


def _lacking(version: int) -> list[str]:
    return [statement for additions in _FORMATS[version:] for statement in additions.split(";")]
