from concurrent.futures import ThreadPoolExecutor
from datetime import date
from itertools import count

import httpx
import pytest

from helpers import CUTOFF, URL, fetch, hit, ledger, page, restart, search, urls
from hermes_backsearch import tools
from hermes_backsearch.archive.host import hermes, settings
from standin.archive import KEY
from standin.articles import LONG, MOVED, REVISED, capture


@pytest.fixture
def today_is(monkeypatch):
    return lambda day: monkeypatch.setattr(
        "hermes_backsearch.archive.lookup.cache.today", lambda: date(2026, 1, day)
    )


def a_run(session):
    calls = [
        (tools.backsearch, {"query": "Veldmark rate", "read_top": 3}),
        (tools.backsearch, {"query": "rate (Veldmark)"}),
        (tools.backfetch, {"url": MOVED}),
        (tools.backfetch, {"url": "www.example.com/caf%C3%A9/"}),
        (tools.backfetch, {"url": LONG, "offset": 15_000}),
        (tools.backfetch, {"url": LONG, "prompt": "levy"}),
    ]
    return [handler({**args, "as_of": CUTOFF}, session_id=session) for handler, args in calls]


@pytest.mark.parametrize(
    "again", [{"OPENREWARD_API_KEY": KEY + "2"}, {"BACKSEARCH_CACHE": "replay", "OPENREWARD_API_KEY": None}]
)
def test_a_rerun_sends_nothing_and_is_byte_identical(archive, env, again):
    first = a_run("first")
    assert all(text.startswith('{"success": true') for text in first)
    restart()
    archive.requests.clear()
    env(**again)
    assert a_run("second") == first
    assert archive.requests == []
    assert settings.tools_are_offered()
    assert {(row["billed"], row["from_store"]) for row in ledger("second")} == {(0, True)}


@pytest.mark.parametrize("dates", [(CUTOFF, "2026-01-25"), ("2026-01-25", CUTOFF)])
def test_two_dates_are_two_requests_and_two_answers(archive, dates):
    titles = {as_of: search(query="expected hold cuts", as_of=as_of)["hits"][0]["title"] for as_of in dates}
    assert ("hold" in titles[CUTOFF], "cuts" in titles["2026-01-25"], archive.billed) == (True, True, 2)


def test_the_whole_request_is_the_key(archive, env):
    search()
    search(k=6)
    search(blocked_domains=["a.com"])
    env(BACKSEARCH_CORPUS="cc_news")
    search()
    env(OPENREWARD_SEARCH_URL=archive.url.replace("127.0.0.1", "localhost"))
    search()
    assert archive.billed == 5


@pytest.mark.parametrize(("recorded_on", "billed"), [(17, 2), (18, 1)])
def test_a_reply_is_reused_only_if_its_day_had_settled_when_it_was_recorded(
    archive, today_is, recorded_on, billed
):
    today_is(recorded_on)
    search()
    today_is(31)
    search()
    assert archive.billed == billed


@pytest.mark.parametrize(
    ("call", "response"),
    [
        (search, httpx.Response(200, json={"hits": []})),
        (search, httpx.Response(200, json={"hits": [hit()], "degraded": True})),
        (search, httpx.Response(200, json={"hits": [], "degraded": True})),
        (search, httpx.Response(200, json={"hits": [hit(crawl_date="2026-02-01")]})),
        (search, httpx.Response(402)),
        (fetch, httpx.Response(200, json=page(redirect={"to": "https://bets.example/"}))),
        (fetch, httpx.Response(404)),
        (fetch, httpx.Response(200, json=page(""))),
    ],
)
def test_an_incomplete_outcome_is_replayed_but_not_reused(service, env, call, response):
    env(BACKSEARCH_BLOCKED_DOMAINS="bets.example")
    service[call.__name__].mock(response)
    first = call()
    requests = len(service.calls)
    call()
    env(BACKSEARCH_CACHE="replay")
    assert call() == first
    assert len(service.calls) == 2 * requests


def test_with_the_cache_off_only_the_ledger_is_written(archive, env):
    env(BACKSEARCH_CACHE="off")
    search()
    search()
    assert (archive.billed, len(ledger())) == (2, 2)
    env(BACKSEARCH_CACHE="replay")
    assert search()["code"] == "not_recorded"


def test_stored_replies_are_checked_like_fresh_ones(service, env):
    late, undated, blocked = (
        hit("l", crawl_date="2026-02-01"),
        hit("u", crawl_date=None),
        hit("b", host="bets.example"),
    )
    service["search"].respond(json={"hits": [late, undated, blocked, hit()]})
    service["fetch"].respond(json=page(host="bets.example"))
    assert len(search(blocked_domains=["bets.example"])["hits"]) == 3
    assert fetch()["success"]
    env(BACKSEARCH_AS_OF=CUTOFF, BACKSEARCH_BLOCKED_DOMAINS="bets.example", BACKSEARCH_CACHE="replay")
    assert urls(search()) == [URL]
    assert fetch()["code"] == "blocked"


def test_a_conversation_pays_once_for_a_recent_page(archive, env, today_is):
    today_is(15)
    env(BACKSEARCH_AS_OF=CUTOFF)
    first = fetch(url=LONG + "/")
    fetch(url=first["url"], offset=first["next_offset"])
    fetch(url=LONG, prompt="levy")
    fetch(url=LONG, prompt="grain")
    assert archive.billed == 1
    fetch("another", url=LONG)
    assert archive.billed == 2


def test_a_conversation_keeps_reading_its_own_version_of_a_page(service, today_is):
    today_is(15)
    service["fetch"].side_effect = [httpx.Response(200, json=page(letter * 20_000)) for letter in "ab"]
    fetch("first")
    fetch("second")
    assert fetch("first", offset=15_000)["text"] == "a" * 5000


def test_a_summary_is_a_request_of_its_own(archive):
    kinds = [fetch(url=REVISED, prompt=prompt)["text_kind"] for prompt in ("", "What?", "Why?", "What?")]
    assert (kinds, archive.billed) == (["page", "summary", "summary", "summary"], 3)


def test_a_conversation_prefers_its_own_page_to_a_settled_one(service, today_is):
    service["fetch"].side_effect = [httpx.Response(200, json=page(letter * 20_000)) for letter in "ab"]
    today_is(15)
    fetch("first")
    today_is(31)
    fetch("second")
    assert [fetch(name, offset=15_000)["text"][0] for name in ("first", "third")] == ["a", "b"]


def test_what_is_stored_does_not_depend_on_a_setting_that_is_not_in_its_key(archive, env):
    archive.articles.append(capture(URL, "2026-01-11", "", "", redirect={"to": REVISED}))
    assert fetch()["url"] == REVISED
    env(BACKSEARCH_BLOCKED_DOMAINS="news.example.com")
    assert fetch()["code"] == "blocked"
    env(BACKSEARCH_BLOCKED_DOMAINS=None, BACKSEARCH_CACHE="replay")
    assert fetch("other")["url"] == REVISED


@pytest.mark.parametrize("call", [search, fetch])
def test_an_undated_answer_is_asked_for_again_once_the_service_has_healed(service, env, call):
    env(BACKSEARCH_AS_OF=CUTOFF)
    bodies = [{"hits": [hit(crawl_date=day)], **page(crawl_date=day)} for day in (None, CUTOFF)]
    service[call.__name__].side_effect = [httpx.Response(200, json=body) for body in bodies]
    assert [call().get("code") for _ in range(3)] == ["withheld", None, None]


@pytest.mark.parametrize("today", [15, 31], ids=["recent", "settled"])
def test_identical_requests_in_flight_share_one_reply(archive, today_is, today):
    today_is(today)
    numbers = count()

    def drift(handler, body):
        archive.stopped.wait(2)
        return not handler.reply(200, {"hits": [hit(str(next(numbers)))]})

    archive.intercept = drift
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(search, "abcdefgh"))
    assert (len(archive.requests), results) == (1, [results[0]] * 8)
    assert sorted(row["billed"] for name in "abcdefgh" for row in ledger(name)) == [0] * 7 + [1]


def test_a_request_in_flight_that_fails_is_made_again_by_the_next(archive):
    def refuse_the_first(handler, body):
        return len(archive.requests) == 1 and not archive.stopped.wait(0.5) and not handler.reply(402, b"")

    archive.intercept = refuse_the_first
    with ThreadPoolExecutor(4) as pool:
        assert sorted(result["success"] for result in pool.map(search, "abcd")) == [False, True, True, True]
    assert archive.billed == 1


@pytest.mark.parametrize("cache", ["on", "replay", "off"])
def test_an_interrupted_call_is_answered_by_no_source(archive, env, monkeypatch, cache):
    search()
    env(BACKSEARCH_CACHE=cache)
    monkeypatch.setattr(hermes, "is_interrupted", lambda: True)
    assert (search("later")["code"], archive.billed) == ("interrupted", 1)
