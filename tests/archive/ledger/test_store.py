import errno
import gc
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
import weakref
from contextlib import closing

import pytest

from helpers import (
    CUTOFF,
    audit,
    fetch,
    hit,
    is_blocked,
    ledger,
    restart,
    search,
    turn,
)
from hermes_backsearch import schemas
from hermes_backsearch.archive.base import lock
from hermes_backsearch.archive.ledger import database, sessions
from hermes_backsearch.archive.lookup import format1
from standin import ROOT


@pytest.fixture
def path(tmp_path):
    return tmp_path / "plugin-data/backsearch/store.sqlite"


def child(code):
    start = "import standin; standin.import_plugin(); from helpers import *\n"
    command = [sys.executable, "-P", "-c", start + code]
    return subprocess.Popen(command, env={**os.environ, "PYTHONPATH": ROOT / "tests"}, stdout=subprocess.PIPE)


def sql(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        return db.execute(statement).fetchall()


def test_the_store_is_made_on_first_use_for_its_owner_alone(archive, path):
    with turn():
        is_blocked("terminal")
    assert not audit(None).rows
    assert not path.parent.exists()
    search()
    assert {file.stat().st_mode & 0o777 for file in path.parent.iterdir()} == {0o600}
    assert sql(path, "PRAGMA journal_mode") + sql(path, "PRAGMA user_version") == [("wal",), (2,)]


def test_eight_processes_lose_no_row(archive, path):
    children = [
        child(f"for n in range(40): assert search(query=f'rate {i} {{n}}')['success']") for i in range(8)
    ]
    assert [(each.communicate()[0], each.returncode) for each in children] == [(b"", 0)] * 8
    assert len(ledger()) == 320
    assert sql(path, "SELECT count(*) FROM replies") == [(320,)]


def test_a_kill_mid_write_leaves_a_file_that_opens(archive, path):
    with child("for n in range(10**5): search(); print(n, flush=True)") as writer:
        for _ in range(300):
            writer.stdout.readline()
        writer.kill()
    assert sql(path, "PRAGMA integrity_check") == [("ok",)]
    assert search()["success"]
    assert len(ledger()) > 300


def corrupt(path):
    path.write_bytes(b"not a database" * 100)


def truncated(path):
    path.write_bytes(path.read_bytes()[:5000])


def read_only(path):
    path.chmod(0o400)


def newer(path):
    sql(path, "PRAGMA user_version = 3")


def foreign(path):
    path.unlink()
    sql(path, "CREATE TABLE theirs (x)")


@pytest.mark.parametrize("damage", [corrupt, truncated, read_only, newer, foreign])
def test_an_unusable_store_is_left_untouched(archive, env, path, caplog, damage):
    search()
    restart()
    damage(path)
    before = path.read_bytes()

    assert search()["success"]
    assert search()["success"]
    assert archive.billed == 3
    assert len([record for record in caplog.records if record.levelname == "WARNING"]) == 1

    env(BACKSEARCH_CACHE="replay")
    assert search()["code"] == "store_failed"
    env(BACKSEARCH_CACHE=None, BACKSEARCH_AS_OF=CUTOFF, BACKSEARCH_ALLOW_TOOLS="terminal")
    assert search()["code"] == fetch()["code"] == "store_failed"
    assert is_blocked("terminal")
    assert archive.billed == 3
    restart()
    assert path.read_bytes() == before


def test_a_read_only_store_can_be_audited(archive, path):
    search()
    restart()
    read_only(path)
    assert audit("s").calls == 1
    assert list(path.parent.iterdir()) == [path]


def test_a_turn_whose_start_was_lost_still_spoils_the_run(env, path):
    env(BACKSEARCH_AS_OF=CUTOFF)
    with turn():
        pass
    read_only(path)
    with turn(first=False):
        assert not audit("s").clean
        path.chmod(0o600)
    restart()
    assert audit("s").reasons[0] == "the store failed, so the record is incomplete"


def test_nothing_is_paid_for_before_the_store_is_known_to_work(archive, env, path):
    """With the cache off, no search of the store stands between the call and the service."""
    env(BACKSEARCH_AS_OF=CUTOFF, BACKSEARCH_CACHE="off")
    path.parent.mkdir(parents=True)
    corrupt(path)
    assert (search()["code"], archive.requests) == ("store_failed", [])


def test_the_one_file_is_whole_after_an_exit_without_clean_up(archive, env, path, tmp_path):
    with child("import os; search(); os._exit(0)"):
        pass
    assert list(path.parent.iterdir()) == [path]
    env(BACKSEARCH_STORE=shutil.copy(path, tmp_path / "copy.sqlite"), BACKSEARCH_CACHE="replay")
    assert search()["success"]


def test_a_half_read_select_stalls_nothing(archive, env, path, monkeypatch):
    monkeypatch.setattr(database, "BUSY_SECONDS", 3600)  # so that waiting for the reader would never end
    env(BACKSEARCH_AS_OF=CUTOFF)

    def converse(name):
        with turn(name):
            search(name, query=f"Veldmark {name}")

    converse("first")
    with closing(sqlite3.connect(path)) as notebook:
        cursor = notebook.execute("SELECT * FROM ledger")
        cursor.fetchone()
        threads = [threading.Thread(target=converse, args=(str(n),), daemon=True) for n in range(8)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join(60)
        assert [audit(str(n)).reasons for n in range(8)] == [[]] * 8


def test_copying_the_store_from_inside_a_run_loses_nothing(archive, path, tmp_path):
    """The copy drops this process's POSIX locks, and the other process then takes itself for the last."""
    for n in range(5):
        search(query=f"rate {n}")
        shutil.copy(path, tmp_path / "backup.sqlite")
        with child(f"assert audit().calls == {2 * n + 1}; search(query='rate again {n}')") as other:
            pass
        assert other.returncode == 0
    restart()
    assert len(ledger()) == 10


@pytest.mark.parametrize("when", ["in a turn", "between turns"])
@pytest.mark.parametrize("mishap", ["deleted", "renamed", "replaced", "overwritten"])
def test_a_conversation_that_lost_rows_is_spoiled_and_no_file_is_harmed(
    service, env, path, tmp_path, mishap, when
):
    env(BACKSEARCH_AS_OF=CUTOFF)
    service["search"].respond(402)
    backup, renamed = tmp_path / "backup.sqlite", tmp_path / "renamed.sqlite"
    happen = {
        "deleted": path.unlink,
        "renamed": lambda: path.rename(renamed),
        "replaced": lambda: os.replace(shutil.copy(backup, tmp_path / "spare"), path),
        "overwritten": lambda: shutil.copy(backup, path),
    }[mishap]
    with turn():
        shutil.copy(path, backup)
        search()
        if when == "in a turn":
            happen()
    if when == "between turns":
        happen()
        with turn():
            pass
    with turn("later"):
        pass
    restart()
    assert "deleted or replaced" in audit("s").reasons[0]
    assert audit("later").clean
    assert {sql(file, "PRAGMA integrity_check")[0] for file in (path, *tmp_path.glob("*.sqlite"))} == {
        ("ok",)
    }


@pytest.mark.parametrize("made", ["there", "elsewhere, with a log"])
def test_the_store_works_where_a_write_ahead_log_is_refused(archive, path, monkeypatch, made):
    if made != "there":
        search("earlier", query="rate earlier")
    connect = sqlite3.connect  # this one of SQLite's file systems has no shared memory
    monkeypatch.setattr(
        sqlite3, "connect", lambda name, **options: connect(f"{name}&vfs=unix-dotfile", **options)
    )
    assert search() == search()
    assert [row["from_store"] for row in ledger()] == [False, True]
    monkeypatch.undo()
    assert sql(path, "PRAGMA journal_mode") == [("delete" if made == "there" else "wal",)]


@pytest.mark.parametrize(("cache", "table"), [("on", "replies"), ("on", "results"), ("off", "ledger")])
def test_once_writes_fail_nothing_more_is_paid_for_or_lost(archive, env, path, cache, table):
    env(BACKSEARCH_AS_OF=CUTOFF, BACKSEARCH_CACHE=cache)
    with turn():
        sql(
            path,
            f"CREATE TRIGGER full BEFORE INSERT ON {table} BEGIN SELECT raise(FAIL, 'disk is full'); END",
        )
        codes = {search(f"other {n}" if n else "s", query=f"Veldmark {n}").get("code") for n in range(20)}
        assert (codes, archive.billed) == ({"store_failed"}, 1)
        sql(path, "DROP TRIGGER full")
    assert search("healed", query="Veldmark 0")["success"]
    assert archive.billed == (1 if cache == "on" else 2)
    restart()
    assert (audit("s").clean, audit("s").billed_requests, audit("s").newest_crawl_date) == (False, 1, None)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_that_is_forked_amid_calls_makes_its_own_connections_and_keeps_its_pins(archive, path):
    sessions.pin("s", "2026-01-13")
    stop = threading.Event()

    def keep_calling(name):
        while not stop.is_set():
            search(name, query="no such words")

    threads = [threading.Thread(target=keep_calling, args=(name,)) for name in ("s", "s", "t", "u")]
    search()
    for thread in threads:
        thread.start()
    statuses = []
    for _ in range(30):
        before = archive.connections
        if not (pid := os.fork()):
            signal.alarm(30)
            files = [os.path.realpath(f"/dev/fd/{number}") for number in os.listdir("/dev/fd")]
            is_well = search(query="no such words")["as_of"] == "2026-01-13"
            os._exit(0 if is_well and not any("store.sqlite" in file for file in files) else 1)
        statuses.append((os.waitpid(pid, 0)[1], archive.connections > before))
    stop.set()
    for thread in threads:
        thread.join()
    assert statuses == [(0, True)] * 30
    assert sql(path, "PRAGMA integrity_check") == [("ok",)]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_that_is_forked_while_a_thread_reads_its_arguments_does_not_hang(archive, monkeypatch):
    inside, forked, parse = threading.Event(), threading.Event(), schemas.parse_domains

    def slowly(hosts):
        if hosts == ["slow.example"]:
            inside.set()
            forked.wait()
        return parse(hosts)

    monkeypatch.setattr(schemas, "parse_domains", slowly)
    thread = threading.Thread(target=search, kwargs={"query": "rate site:slow.example"})
    thread.start()
    inside.wait()
    if not (pid := os.fork()):
        signal.alarm(30)
        os._exit(0 if search()["success"] else 1)
    forked.set()
    thread.join()
    assert os.waitpid(pid, 0)[1] == 0


def test_a_finished_conversation_keeps_only_its_pin_and_its_count(archive, env):
    env(BACKSEARCH_MAX_LOOKUPS=1)
    sessions.pin("s", "2026-01-13")
    with turn():
        search()
    finished = weakref.ref(sessions.find("s"))
    with turn("running"):
        sessions.pin("running", CUTOFF)
    with turn("running"):
        running = weakref.ref(sessions.find("running"))
        for n in range(2 * sessions.IDLE_SESSIONS_KEPT):
            is_blocked("todo", session_id=str(n))
        gc.collect()
        assert (finished(), bool(running())) == (None, True)
    assert is_blocked("terminal")
    assert search()["code"] == "budget_spent"


def test_processes_that_race_all_see_the_reply_that_was_stored_first(archive):
    together = threading.Barrier(3, timeout=60)
    archive.intercept = lambda handler, body: not handler.reply(200, {"hits": [hit(str(together.wait()))]})
    children = [child("print(urls(search()))") for _ in range(3)]
    assert len({each.communicate()[0] for each in children}) == 1
    assert audit().billed_requests == 3


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (r"\\server\share\my study.sqlite", "file:////server/share/my%20study.sqlite"),
        (r"C:\runs\a#1.sqlite", "file:///C:/runs/a%231.sqlite"),
        ("/runs/50%?.sqlite", "file:///runs/50%25%3F.sqlite"),
    ],
)
def test_a_path_becomes_a_uri_without_an_authority(name, expected):
    assert database.uri(name) == expected


def test_a_path_that_starts_like_a_unc_path_works(archive, env, tmp_path):
    env(BACKSEARCH_STORE=f"/{tmp_path}/a b#%.sqlite")
    search()
    assert (audit().calls, (tmp_path / "a b#%.sqlite").exists()) == (1, True)


def test_an_unpinned_search_does_not_wait_out_another_programs_write(archive, path, monkeypatch):
    search(query="rate earlier")
    monkeypatch.setattr(database, "BUSY_SECONDS", 3600)  # so that waiting as a pin does would never end
    with closing(sqlite3.connect(path, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        assert search()["hits"]
    assert len(ledger()) == 1


def test_a_writer_waits_for_the_lock(path, monkeypatch):
    monkeypatch.setattr(database, "BUSY_SECONDS", 0.05)
    path.parent.mkdir(parents=True)
    refused = pytest.raises(database.StoreError, match="another process holds")
    with lock.locked(f"{path}-lock", 0), refused, database.writing(str(path)):
        pass


def test_a_file_system_without_locks_is_warned_of(archive, run, monkeypatch, caplog):
    def refuse(descriptor):
        raise OSError(errno.ENOLCK, "No locks available")

    assert "refuses to lock" not in run("status")[1]
    monkeypatch.setattr(lock, "_lock", refuse)
    assert search() == search()
    assert ["refuses to lock" in record.message for record in caplog.records] == [True]
    assert "refuses to lock" in run("status")[1]


def test_a_search_reads_the_store_once_and_writes_it_once(archive, monkeypatch):
    search(query="rate earlier")
    connect, statements = sqlite3.connect, []

    def traced(*args, **options):
        statements.append([])
        db = connect(*args, **options)
        db.set_trace_callback(statements[-1].append)
        return db

    monkeypatch.setattr(sqlite3, "connect", traced)
    monkeypatch.setattr(
        format1, "old_request", lambda *_, **__: 1 / 0
    )  # not to be called for a store of format 2
    assert search()["success"]
    assert ["BEGIN IMMEDIATE" in each for each in statements] == [False, True]
