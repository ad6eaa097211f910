"""The .sql files here were dumped from real stores, and must never be edited or regenerated."""

import hashlib
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from helpers import CUTOFF, URL, audit, fetch, search, urls
from hermes_backsearch import tools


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
@pytest.mark.parametrize("dump", ["format-1.sql", "format-2.sql"])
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


@pytest.mark.parametrize("cache", ["on", "replay"])
def test_recordings_still_answer_calls_whose_requests_have_changed(restore, service, env, cache):
    """The settings and the calls are those that format-1-requests.sql was recorded with."""
    restore("format-1-requests.sql")
    env(BACKSEARCH_CACHE=cache, BACKSEARCH_AS_OF=None)
    env(BACKSEARCH_BLOCKED_DOMAINS="www.odds.example, bets.example", BACKSEARCH_CORPUS="cc_web,cc_news")
    calls = [row for row in audit("recorded").rows if row["kind"] == "call"]
    assert len(calls) == 7
    for call in calls:
        result = json.loads(tools.HANDLERS[call["tool"]](call["arguments"], session_id="again"))
        shown = [record.get("snippet") or record["text"] for record in result.get("hits", [result])]
        digests = [hashlib.sha256(text.encode()).hexdigest() for text in shown]
        assert digests == [record["text_sha256"] for record in call["delivered"]]
    assert not service.calls


def test_only_an_old_recording_is_found_by_the_old_key(archive):
    assert [len(search(**more)["hits"]) for more in ({"k": 5}, {"max_results": 2})] == [4, 2]
    assert archive.billed == 2


def test_show_finds_the_texts_of_format_1_by_their_digests(restore, run):
    restore("format-1.sql")
    output = run("show", "recorded")[1]
    assert [each in output for each in ("Snippet a", "The page.", "no_capture", "not kept")] == [True] * 3 + [
        False
    ]
