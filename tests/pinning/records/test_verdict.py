"""Which shortfalls of evidence spoil a conversation, and which are only warned of."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from helpers import CUTOFF, URL, audit, fetch, hit, is_blocked, page, search, turn
from hermes_backsearch import backsearch_client
from hermes_backsearch.archive.base import deadline
from hermes_backsearch.pinning import hooks

HITS = httpx.Response(200, json={"hits": [hit()]})
PAGE = httpx.Response(200, json=page())
UNDATED = httpx.Response(200, json=page(crawl_date=None))


@pytest.fixture(autouse=True)
def pinned(env, monkeypatch):
    env(BACKSEARCH_AS_OF=CUTOFF, BACKSEARCH_MODEL_CUTOFF="2025-03")
    monkeypatch.setattr(backsearch_client, "ATTEMPTS", 1)


def verdict():
    result = audit()
    return " ".join(result.reasons), " ".join(result.warnings)


def test_a_run_with_evidence_and_a_known_model_has_no_warning(archive):
    with turn():
        search()
        is_blocked("todo")
    assert verdict() == ("", "")


def test_no_evidence_and_admitted_tools_are_warnings(env):
    env(BACKSEARCH_ALLOW_TOOLS="calc")
    with turn():
        is_blocked("calc")
    assert verdict() == ("", "tools that the pin cannot vouch for were used: calc no evidence was delivered")


@pytest.mark.parametrize("ending", [{"interrupted": True}, {"completed": False}, {"failed": True}])
def test_a_turn_that_did_not_reach_its_answer_spoils(ending):
    with turn(**ending):
        pass
    assert "did not run to its answer" in verdict()[0]


def test_a_turn_whose_first_hook_was_skipped_spoils():
    with turn():
        pass
    hooks.on_session_end(session_id="s", completed=False, interrupted=True)  # as Hermes exits
    assert verdict()[0] == ""
    hooks.on_session_end(session_id="s", completed=True)
    assert "start was not recorded" in verdict()[0]


@pytest.mark.parametrize(
    ("call", "response", "why"),
    [
        (search, httpx.Response(200, json={"hits": [hit(crawl_date=None)]}), "undated or malformed"),
        (
            search,
            httpx.Response(200, json={"hits": [{}, hit(crawl_date="2026-02-01")]}),
            "undated or malformed",
        ),
        (search, httpx.Response(200, json={"hits": [{}]}), "bad_response"),
        (fetch, UNDATED, "undated or malformed"),
        (search, httpx.Response(422), "rejected every request"),
        (fetch, httpx.Response(422), "rejected every request"),
    ],
)
def test_a_call_left_without_evidence_spoils(service, call, response, why):
    service[call.__name__].mock(response)
    with turn():
        call()
    assert why in verdict()[0]


@pytest.mark.parametrize(("hits", "spoils"), [([], True), ([hit(crawl_date="2023-01-01")], False)])
def test_searching_in_vain_before_the_archive_starts_spoils(service, env, hits, spoils):
    env(BACKSEARCH_AS_OF="2023-06-01", BACKSEARCH_MODEL_CUTOFF="2022-01")
    service["search"].respond(json={"hits": hits})
    with turn():
        search()
    assert "archive starts" in verdict()[0 if spoils else 1]
    assert audit().clean != spoils


@pytest.mark.parametrize(
    "first",
    [
        [httpx.Response(504)],
        [httpx.Response(200, json={"hits": [hit()], "degraded": True})] * 2,
        [httpx.Response(200, json={"hits": [hit(crawl_date=None)]})],
    ],
    ids=["outage", "partial", "undated"],
)
@pytest.mark.parametrize(("query", "recovers"), [("Veldmark rate", True), ("another", False)])
def test_a_failure_is_only_a_warning_if_the_same_request_recovers(service, env, first, query, recovers):
    env(BACKSEARCH_CACHE="off")
    service["search"].side_effect = [*first, HITS]
    with turn():
        search()
        search(query=query)
    assert (audit().clean, "made again" in verdict()[1]) == (recovers, recovers)


def test_an_answer_before_a_failure_is_no_recovery(service, env):
    env(BACKSEARCH_CACHE="off")
    service["search"].side_effect = [HITS, httpx.Response(504)]
    with turn():
        search()
        search()
    assert "unavailable" in verdict()[0]


@pytest.mark.parametrize(
    ("responses", "is_clean"),
    [
        ([httpx.Response(500)], True),
        ([httpx.ReadTimeout], True),
        ([httpx.Response(500), httpx.Response(504), PAGE], True),
        ([httpx.Response(500), httpx.Response(504)], False),
        ([httpx.ConnectError, PAGE], False),
        ([httpx.Response(503, headers={"retry-after": "999"}), PAGE], False),
    ],
)
def test_a_broken_page_is_a_warning_and_an_outage_is_not(service, responses, is_clean):
    service["fetch"].side_effect = list(responses)
    with turn():
        for n in range(len(responses)):
            fetch(url=f"{URL}/{n}")
    assert (audit().clean, "could not be read" in verdict()[1]) == (is_clean, is_clean)


def test_hits_whose_pages_are_all_undated_are_an_outage(service):
    service["search"].respond(json={"hits": [hit(), hit("b")]})
    service["fetch"].mock(UNDATED)
    with turn():
        search(read_top=2)
    assert "outage" in verdict()[0]


@pytest.mark.parametrize(("as_of", "code"), [(CUTOFF, None), (None, "rate_limited")])
def test_only_a_pinned_call_waits_out_overload(service, env, as_of, code):
    env(BACKSEARCH_AS_OF=as_of)
    service["search"].side_effect = [httpx.Response(429), httpx.Response(503)] * 10 + [HITS]
    assert search().get("code") == code


def test_overload_is_given_up_on_at_the_deadline(service, monkeypatch):
    monkeypatch.setattr(deadline, "CALL_SECONDS", 0.3)
    service["search"].respond(429)
    assert search()["code"] in ("rate_limited", "unavailable")


def test_a_degraded_answer_is_asked_for_again_after_a_pause(service, monkeypatch):
    pauses = []
    monkeypatch.setattr(deadline.Deadline, "sleep", lambda self, seconds: pauses.append(len(service.calls)))
    service["search"].side_effect = [httpx.Response(200, json={"hits": [], "degraded": True}), HITS]
    assert (search()["success"], pauses) == (True, [1])


def test_a_rate_limit_of_8_a_second_spoils_none_of_64_conversations(archive, monkeypatch):
    monkeypatch.setattr(backsearch_client, "FIRST_BACKOFF_SECONDS", 0.1)
    served, lock = [], threading.Lock()

    def limit(handler, body):
        with lock:
            if len(served) < 8 or time.monotonic() - served[-8] > 1:
                return served.append(time.monotonic())
        return not handler.reply(429, b"")

    def converse(name):
        with turn(name):
            search(name, query=f"Veldmark {name}")
        return audit(name).reasons

    archive.intercept = limit
    with ThreadPoolExecutor(64) as pool:
        assert list(pool.map(converse, map(str, range(64)))) == [[]] * 64
    assert len(archive.requests) > 64


@pytest.mark.parametrize(("status", "is_clean"), [(422, True), (410, True), (451, True), (405, False)])
def test_urls_that_are_refused_for_themselves_are_no_outage(service, status, is_clean):
    service["search"].respond(json={"hits": [hit()]})
    service["fetch"].respond(status)
    with turn():
        search()
        for name in "ab":
            fetch(url=f"https://example.com/{name}")
    assert audit().clean == is_clean
