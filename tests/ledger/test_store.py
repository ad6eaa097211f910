import os
import shutil
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import pytest

from helpers import CUTOFF, URL, audit, chat_request, fetch, is_blocked, ledger, restart, search, turn, urls
from hermes_backsearch.ledger import store
from hermes_backsearch.seal import hooks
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
    assert sql(path, "PRAGMA journal_mode") + sql(path, "PRAGMA user_version") == [("wal",), (1,)]


def test_a_store_in_format_1_opens_whole(env, tmp_path):
    """tests/format-1.sql was dumped from a real store, and must never be edited or regenerated."""
    with closing(sqlite3.connect(tmp_path / "old.sqlite")) as db:
        db.executescript(Path(__file__).with_name("format-1.sql").read_text())
    env(BACKSEARCH_STORE=tmp_path / "old.sqlite", BACKSEARCH_CACHE="replay", BACKSEARCH_AS_OF=CUTOFF)
    assert urls(search()) == [URL]
    assert fetch()["text"] == "The page."
    assert fetch(url=URL + "/missing")["code"] == "no_capture"
    old = audit("recorded")
    assert (old.clean, old.calls, old.billed_requests, old.blocked_tools) == (True, 3, 2, {"terminal": 1})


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


@pytest.mark.parametrize(
    "last_hook", ["hooks.on_session_end(session_id='s')", "hooks.llm_request(chat_request())"]
)
def test_the_one_file_is_enough_even_after_an_exit_without_clean_up(archive, env, path, tmp_path, last_hook):
    with child(f"import os; search(); {last_hook}; os._exit(0)"):
        pass
    env(BACKSEARCH_STORE=shutil.copy(path, tmp_path / "copy.sqlite"), BACKSEARCH_CACHE="replay")
    assert search()["success"]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_makes_its_own_connections(archive):
    search()
    if not (pid := os.fork()):
        os._exit(0 if search(query="rate again")["success"] else 1)
    assert os.waitpid(pid, 0)[1] == 0
    assert (archive.connections, len(ledger())) == (2, 2)


def test_someone_reading_the_store_does_not_hold_up_a_request_to_the_model(archive, path, monkeypatch):
    monkeypatch.setattr(store, "BUSY_SECONDS", 3600)  # so that waiting for the reader would never end
    search()
    with closing(sqlite3.connect(path, isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM ledger").fetchall()
        request = threading.Thread(target=hooks.llm_request, args=(chat_request(),), daemon=True)
        request.start()
        request.join(30)
        assert not request.is_alive()
    with store.store_at(str(path))._open() as db:
        assert db.execute("PRAGMA busy_timeout").fetchone() == (3_600_000,)
    hooks.on_session_end(session_id="s")
    assert os.path.getsize(f"{path}-wal") == 0


def test_a_store_deleted_meanwhile_is_started_again(archive, path):
    search()
    path.unlink()
    search()
    assert (archive.billed, len(ledger())) == (2, 1)


def corrupt(path):
    path.write_bytes(b"not a database" * 100)


def truncated(path):
    path.write_bytes(path.read_bytes()[:5000])


def read_only(path):
    path.chmod(0o400)


def newer(path):
    sql(path, "PRAGMA user_version = 2")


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


def limit_pages(path, pages):
    with store.store_at(str(path))._open() as db:
        db.execute(f"PRAGMA max_page_count = {pages}")


@pytest.mark.parametrize("cache", ["on", "off"])
def test_a_full_store_stops_the_evidence_and_spoils_the_run(archive, env, path, cache):
    env(BACKSEARCH_AS_OF=CUTOFF, BACKSEARCH_CACHE=cache)
    with turn():
        limit_pages(path, 1)
        results = [search(query=f"Veldmark {n}") for n in range(8)]
        limit_pages(path, 10**6)
    assert results[-1]["code"] == "store_failed"
    restart()
    assert sum(row.get("outcome") == "ok" for row in ledger()) == sum(result["success"] for result in results)
    assert "turn_end" not in [row["kind"] for row in ledger()]
    assert not audit("s").clean


def test_a_turn_whose_start_was_lost_still_spoils_the_run(env, path):
    env(BACKSEARCH_AS_OF=CUTOFF)
    with turn():
        pass
    read_only(path)
    with turn(first=False):
        assert not audit("s").clean
        path.chmod(0o600)
    restart()
    assert audit("s").reasons == ["the store failed, so the record is incomplete"]


def test_nothing_is_paid_for_before_the_store_is_known_to_work(archive, env, path):
    """With the cache off, no search of the store stands between the call and the service."""
    env(BACKSEARCH_AS_OF=CUTOFF, BACKSEARCH_CACHE="off")
    path.parent.mkdir(parents=True)
    corrupt(path)
    assert (search()["code"], archive.requests) == ("store_failed", [])
