import json
import random
import uuid

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import CUTOFF, URL, audit, hit, page, restart, search, turn, urls
from hermes_backsearch import tools


@pytest.fixture(autouse=True)
def pinned(env):
    env(BACKSEARCH_AS_OF=CUTOFF)


def hits(*names):
    return httpx.Response(200, json={"hits": [hit(name) for name in names]})


def outcome(result):
    return result.get("code") or [url[-1] for url in urls(result)]


def converse(session, count, **options):
    with turn(session, **options):
        return [outcome(search(session)) for _ in range(count)]


@pytest.fixture
def recorded(service, env):
    service["search"].side_effect = [hits(), httpx.Response(402), hits(), hits("b")]
    runs = {"first": converse("first", 2), "second": converse("second", 2)}
    assert runs == {"first": [[], "balance_exhausted"], "second": [[], ["b"]]}
    env(BACKSEARCH_CACHE="replay", OPENREWARD_API_KEY=None)
    return runs


@pytest.mark.parametrize(("named", "followed"), [(None, "second"), ("first", "first")])
def test_a_replay_follows_one_conversation_in_order_with_its_failures(recorded, env, named, followed):
    env(BACKSEARCH_REPLAY_OF=named)
    assert converse("replay", 3) == [*recorded[followed], recorded[followed][-1]]
    assert audit("replay").clean == audit(followed).clean
    assert {row["replay_of"] for row in audit("replay").rows if row["kind"] == "call"} == {followed}


def test_a_replay_is_never_the_default_for_the_next_one(recorded, env):
    env(BACKSEARCH_REPLAY_OF="first")
    converse("replay", 2)
    env(BACKSEARCH_REPLAY_OF=None)
    assert converse("another", 2) == recorded["second"]


def test_a_resumed_replay_goes_on_and_a_rerun_starts_again(recorded):
    assert converse("second", 1) == [[]]
    restart()
    assert converse("second", 1, first=False) == [["b"]]
    assert converse("second", 2) == recorded["second"]


def test_the_default_is_a_conversation_under_the_same_pin(service, env):
    service["search"].side_effect = [hits(), hits("b")]
    converse("ours", 1)
    env(BACKSEARCH_AS_OF="2026-01-20")
    converse("later", 1)
    env(BACKSEARCH_AS_OF=CUTOFF, BACKSEARCH_CACHE="replay")
    assert converse("replay", 1) == [[]]


def test_a_request_that_it_never_made_falls_back_with_a_warning(archive, env):
    search("first")
    other = search("second", query="inflation")
    env(BACKSEARCH_CACHE="replay")
    with turn():
        search()
        assert search(query="inflation") == other
    assert audit().clean
    assert "latest recording" in " ".join(audit().warnings)


@pytest.mark.parametrize(
    ("variables", "query", "hint"),
    [
        ({"BACKSEARCH_CORPUS": None}, "Veldmark rate", 'corpus was ["cc_news"] and is unset'),
        ({}, "Veldmark rate cut", 'query was "Veldmark rate" and is "Veldmark rate cut"'),
        ({"OPENREWARD_SEARCH_URL": "https://other.example"}, "Veldmark rate", "the service URL was"),
    ],
)
def test_a_miss_tells_the_operator_and_not_the_model_what_differs(archive, env, variables, query, hint):
    env(BACKSEARCH_CORPUS="cc_news")
    search("first")
    search("first", query="inflation")
    env(BACKSEARCH_CACHE="replay", **variables)
    with turn():
        result = search(query=query)
    assert (result["code"], "closest" in result["error"]) == ("not_recorded", False)
    assert audit().reasons[0] == "evidence was missed: not_recorded (1)"
    assert hint in audit().reasons[1]


def test_a_replay_of_a_missing_store_says_so_and_creates_nothing(env, tmp_path):
    env(BACKSEARCH_CACHE="replay", BACKSEARCH_STORE=tmp_path / "new/typo.sqlite")
    with turn():
        assert "no store to replay from" in search()["error"]
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    ("cache", "cause"), [("replay", "names no conversation"), ("on", "cache is not replay")]
)
def test_a_replay_of_that_cannot_be_followed_is_refused(archive, env, cache, cause):
    search("first")
    env(BACKSEARCH_CACHE=cache, BACKSEARCH_REPLAY_OF="frist")
    assert cause in search()["error"]


def test_an_export_holds_just_what_was_seen_and_grows_by_what_is_new(archive, env, run, tmp_path):
    target = tmp_path / "out/part.sqlite"
    search("other")
    search("other", query="PLANTED inflation")
    first = search()
    assert run("export", target, "s") == (0, f"Added to {target}: conversations 1, rows 1, replies 1.\n")
    search(query="unemployment")
    assert run("export", target, "s")[1].endswith("conversations 1, rows 1, replies 1.\n")
    assert run("export", target, "s")[1].endswith("conversations 0, rows 0, replies 0.\n")
    assert b"PLANTED" not in target.read_bytes()
    assert list(target.parent.iterdir()) == [target]
    assert run("export", target)[1].endswith("conversations 1, rows 2, replies 1.\n")

    whole = run("audit", "s", "--json")
    env(BACKSEARCH_STORE=target, BACKSEARCH_CACHE="replay")
    assert run("audit", "s", "--json") == whole
    assert search("replay") == first


def test_an_export_that_cannot_be_made_says_why_and_harms_nothing(archive, run, tmp_path):
    assert "Nothing is recorded" in run("export", tmp_path / "a.sqlite")[1]
    search()
    (tmp_path / "notes.txt").write_text("Mine." * 200)
    for args, why in [
        ([tmp_path / "a.sqlite", "s", "typo"], "Nothing is recorded for typo"),
        ([tmp_path / "plugin-data/backsearch/store.sqlite"], "the store itself"),
        ([tmp_path / "notes.txt"], "not a database"),
    ]:
        code, output = run("export", *args)
        assert (code, why in output) == (1, True)
    assert (tmp_path / "notes.txt").read_text() == "Mine." * 200
    assert not (tmp_path / "a.sqlite").exists()


CALLS = [
    *((tools.backsearch, {"query": query, "read_top": top}) for query in ("one", "two") for top in (0, 2)),
    *((tools.backfetch, {"url": f"{URL}{n}"}) for n in range(2)),
]


def drifting(seed):
    """An archive that fails, empties, degrades, loses its dates and changes its text, at random."""
    chance = random.Random(seed)

    def answer(request):
        url, version = json.loads(request.content).get("url"), str(chance.random())
        day = chance.choice([CUTOFF] * 4 + [None, "2026-02-01"])
        found = [hit(f"a{n}", snippet=version, crawl_date=day) for n in range(chance.randrange(3))]
        moved = {"redirect": {"to": "https://example.org/moved"}} if chance.random() < 0.2 else {}
        body = page(version, url=url, crawl_date=day, **moved) if url else {"hits": found}
        body["degraded"] = chance.random() < 0.2
        return httpx.Response(chance.choice([200] * 6 + [402, 404, 422, 501]), json=body)

    return answer


@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from(CALLS)), min_size=4, max_size=16),
    st.integers(),
    st.sampled_from([None, 4]),
)
def test_any_interleaving_replays_byte_for_byte(service, env, run, tmp_path, calls, seed, limit):
    folder = tmp_path / uuid.uuid4().hex
    service["search"].side_effect = service["fetch"].side_effect = drifting(seed)
    restart()
    env(BACKSEARCH_STORE=folder / "all", BACKSEARCH_CACHE=None, BACKSEARCH_REPLAY_OF=None)
    env(BACKSEARCH_MAX_LOOKUPS=limit)
    seen = [(name, handler(args, session_id=name)) for name, (handler, args) in calls]
    names = dict(calls)
    for name in names:
        assert run("export", folder / name, name)[0] == 0
    for name in names:
        for store in ("all", name):
            restart()
            env(BACKSEARCH_STORE=folder / store, BACKSEARCH_CACHE="replay", BACKSEARCH_REPLAY_OF=name)
            again = [
                handler(args, session_id=f"again {name}") for who, (handler, args) in calls if who == name
            ]
            assert again == [result for who, result in seen if who == name]
