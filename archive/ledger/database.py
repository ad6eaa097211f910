"""The store's SQLite file. A file that we cannot use is never changed.

A connection lasts for one piece of work, under a lock that all our processes share. docs/design.md says why.
"""

import logging
import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from urllib.parse import quote

from ..base import process
from ..base.lock import locked

log = logging.getLogger(__name__)

FORMAT_VERSION = 2
APPLICATION_ID = 0x426B5372  # "BkSr"
BUSY_SECONDS = 10.0
IS_FORMAT_1 = """substr(reply, 1, 10) != '{"request"'"""
_POLL_SECONDS = 0.02
_NO_LOCK = (
    "The file system refuses to lock the store {}, so two processes that write to it at once can damage it. "
    "Keep the store on a local disk, or give each process a store of its own."
)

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
_LACKING = [[each for added in _FORMATS[n:] for each in added.split(";")] for n in range(FORMAT_VERSION + 1)]

# It changes no data, so every release that reads format 2 can use a file with it.
_FORMAT_1_INDEX = f"CREATE INDEX IF NOT EXISTS replies_of_format_1 ON replies (id) WHERE {IS_FORMAT_1}"

Write = Callable[[sqlite3.Connection], object]

_one_thread = process.lock_that_forks_wait_for()
_deferred: dict[str, list[Write]] = {}
_warned: set[str] = set()


class StoreError(Exception):
    pass


def defer(path: str, write: Write) -> None:
    """Have the store's next transaction begin with this write. It waits until one succeeds."""
    with _one_thread:
        _deferred.setdefault(path, []).append(write)


def cancel(path: str, writes: list[Write]) -> None:
    with _one_thread:
        _deferred[path] = [write for write in _deferred.get(path, ()) if write not in writes]


def has_deferred(path: str) -> bool:
    return bool(_deferred.get(path))


@contextmanager
def writing(path: str, patience: float | None = None, *, create: bool = True) -> Iterator[sqlite3.Connection]:
    """Open one transaction, in a file of the current format. Afterwards the file is whole without its log."""
    if not (create or os.path.exists(path)):
        raise StoreError(f"There is no store to replay from: {path} does not exist.")
    patience = patience or BUSY_SECONDS
    give_up = time.monotonic() + patience
    while True:
        with _opened(path, patience, writes=True) as (db, version):
            if _begin(db, patience):
                with db:
                    if version < FORMAT_VERSION:
                        _migrate(db)
                    db.execute(_FORMAT_1_INDEX)
                    for write in _deferred.get(path, ()):
                        write(db)
                    yield db
                _deferred.pop(path, None)
                db.execute("PRAGMA busy_timeout = 0")  # what a reader holds back stays safe in the log
                with suppress(sqlite3.OperationalError):
                    db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                return
            if time.monotonic() >= give_up:
                raise ValueError("another program has locked it for writing")
        time.sleep(_POLL_SECONDS)  # without our locks, so that readers can go on


@contextmanager
def reading(path: str, patience: float | None = None) -> Iterator[sqlite3.Connection | None]:
    """Open a connection that changes nothing, even to a read-only file. Yield None if nothing is recorded."""
    if not os.path.exists(path):
        yield None
        return
    with _opened(path, patience or BUSY_SECONDS, writes=False) as (db, version):
        for statement in _LACKING[version]:  # so that an older file reads as a migrated one would
            db.execute(statement.replace("CREATE TABLE", "CREATE TEMP TABLE"))
        yield db if version else None


def lock_warning(path: str) -> str | None:
    """Say so if the file system that holds the store, or is to hold it, has no locks."""
    with suppress(OSError), locked(os.path.join(_nearest_folder(path), ".backsearch-lock"), 1) as is_locked:
        if not is_locked:
            return _NO_LOCK.format(path)
    return None


def warn_once(path: str, message: str) -> None:
    if path not in _warned:
        _warned.add(path)
        log.warning("%s", message)


def is_writable(path: str) -> bool:
    """Tell whether the file and its side files can be written, or could be created."""
    if os.path.exists(path):
        needed = [os.path.dirname(path), path]
    else:
        needed = [_nearest_folder(path)]
    # The mode is checked too, because root may write to anything.
    return os.path.isdir(needed[0]) and all(
        os.access(each, os.W_OK) and os.stat(each).st_mode & 0o222 for each in needed
    )


def uri(path: str) -> str:
    """Make a file URI. Path.as_uri would put a UNC path's server in the authority, which SQLite refuses."""
    if not path.startswith("/"):  # Windows
        path = path.replace("\\", "/")
    if not path.startswith("/"):  # it starts with a drive
        path = "/" + path
    return "file://" + quote(os.fsencode(path), safe="/:")


def _nearest_folder(path: str) -> str:
    folder = os.path.dirname(path)
    if folder == path or os.path.exists(folder):
        return folder
    return _nearest_folder(folder)


@contextmanager
def _opened(path: str, patience: float, *, writes: bool) -> Iterator[tuple[sqlite3.Connection, int]]:
    """Yield a connection under our locks, and the file's format. Any fault in it is a StoreError."""
    try:
        with _one_thread, ExitStack() as stack:
            if writes and not os.path.exists(path):
                os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
                # SQLite would make the file readable by everyone. It gives its side files this one's mode.
                os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600))
            if writes and not os.stat(path).st_mode & 0o222:
                raise ValueError("it is read-only")
            if writes or is_writable(path):
                mode = "mode=rw"
                if not stack.enter_context(locked(os.path.realpath(path) + "-lock", BUSY_SECONDS)):
                    warn_once(path + "-lock", _NO_LOCK.format(path))
            else:
                # Unless there is a log to read, keep SQLite from leaving read-only files beside the store.
                mode = "immutable=1"
                if os.path.exists(path + "-wal"):
                    mode = "mode=ro"
            db, version = _connect(path, mode, patience)
            yield stack.enter_context(closing(db)), version
    except (sqlite3.Error, OSError, ValueError) as error:
        raise StoreError(f"The store {path} cannot be used: {error}.") from error


def _connect(path: str, mode: str, patience: float, *, alone: bool = False) -> tuple[sqlite3.Connection, int]:
    db = sqlite3.connect(f"{uri(path)}?{mode}", uri=True, timeout=patience, isolation_level=None)
    try:
        if alone:
            db.execute("PRAGMA locking_mode = EXCLUSIVE")
        return db, _version(db)
    except BaseException as error:
        db.close()
        if alone or not isinstance(error, sqlite3.OperationalError) or _is_busy(error):
            raise
        # A log needs shared memory, which some file systems lack, unless the connection is the only one.
        return _connect(path, mode, patience, alone=True)


def _begin(db: sqlite3.Connection, patience: float) -> bool:
    """Begin a transaction, or return False if another program is writing."""
    db.execute("PRAGMA busy_timeout = 0")
    with suppress(sqlite3.OperationalError):  # where it is refused, the rollback journal serves
        db.execute("PRAGMA journal_mode = WAL")
    # A killed process loses nothing. A power cut can lose the last rows, but not the file.
    db.execute("PRAGMA synchronous = NORMAL")
    try:
        db.execute("BEGIN IMMEDIATE")
    except sqlite3.OperationalError as error:
        if not _is_busy(error):
            raise
        return False
    db.execute(f"PRAGMA busy_timeout = {patience * 1000:.0f}")  # without a log, a commit waits for readers
    return True


def _is_busy(error: sqlite3.OperationalError) -> bool:
    return error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY


def _version(db: sqlite3.Connection) -> int:
    """Return the file's format, or 0 if it is empty. Raise if it is not a store that we can read."""
    owner, version, tables = db.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if version < 0 or ((owner, version, tables) != (0, 0, 0) and owner != APPLICATION_ID):
        raise ValueError("it is some other program's database")
    if version > FORMAT_VERSION:
        raise ValueError(f"its format ({version}) is from a newer version of the plugin; upgrade the plugin")
    return int(version)


def _migrate(db: sqlite3.Connection) -> None:
    for statement in _LACKING[_version(db)]:  # without a lock, another process may have done it meanwhile
        db.execute(statement)
    db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


@process.forgets
def _forget(forked: bool) -> None:
    _deferred.clear()
    _warned.clear()
