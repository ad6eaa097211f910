"""The .sql files here were dumped from real stores, and must never be edited or regenerated."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from helpers import CUTOFF, URL, audit, fetch, search, urls


@pytest.fixture
def restore(env, tmp_path):
    def from_dump(name):
        path = tmp_path / "old.sqlite"
        with closing(sqlite3.connect(path)) as db:
            db.executescript(Path(__file__).with_name(name).read_text("utf-8"))
        env(BACKSEARCH_STORE=path, BACKSEARCH_CACHE="replay", BACKSEARCH_AS_OF=CUTOFF)
        return path

    return from_dump


@pytest.mark.parametrize("through", ["itself", "a whole export", "the conversation's export"])
@pytest.mark.parametrize("dump", ["format-1.sql"])
def test_a_released_store_opens_whole(restore, env, run, tmp_path, dump, through):
    path = restore(dump)
    before, old = path.read_bytes(), audit("recorded")
    assert (old.clean, old.calls, old.billed_requests, old.blocked_tools) == (True, 3, 2, {"terminal": 1})
    assert (old.billed_searches, old.billed_fetches) == (1, 1)
    if through != "itself":
        assert run("export", tmp_path / "new.sqlite", *["recorded"] * ("conversation" in through))[0] == 0
        env(BACKSEARCH_STORE=tmp_path / "new.sqlite")
    assert path.read_bytes() == before
    assert urls(search()) == [URL]
    assert fetch()["text"] == "The page."
    assert fetch(url=URL + "/missing")["code"] == "no_capture"
    assert audit("recorded") == old


def test_rows_of_format_1_keep_their_keys(restore):
    restore("format-1.sql")
    common = {"time", "conversation", "session", "parent_session", "kind", "pin"}
    assert [set(row) - common for row in audit("recorded").rows[-2:]] == [{"tool", "allowed"}, {"turn"}]
    assert audit("recorded").warnings == ["the model was not recorded, so its training cutoff is unknown"]
