import threading

import pytest

from helpers import CUTOFF, fetch, hit, ledger, search
from hermes_backsearch.archive.base import deadline
from hermes_backsearch.archive.host import hermes
from standin.archive import KEY
from standin.articles import BURIED_FACT, capture

URLS = [f"https://example.com/{n}" for n in range(6)]


@pytest.fixture
def archive(archive):
    archive.articles = [
        capture(url, "2026-01-10", f"Veldmark {n}", f"Page {n}.") for n, url in enumerate(URLS)
    ]
    return archive


def outcomes(result):
    return [each.get("text") or each.get("unread") for each in result["hits"]]


def refuse(archive, statuses):
    def intercept(handler, body):
        status = next(
            (statuses[n] for n in statuses if body.get("url", "").rstrip("/").endswith(f"/{n}")), None
        )
        return status and not handler.reply(status, b"")

    archive.intercept = intercept


def test_pages_are_fetched_together_and_come_back_in_rank_order(archive):
    all_asked = threading.Barrier(5, timeout=30)
    answered = [threading.Event() for _ in range(6)]
    answered[5].set()

    def last_first(handler, body):
        if "url" not in body:
            return False
        rank = URLS.index(body["url"])
        all_asked.wait()
        answered[rank + 1].wait(30)
        handler.reply(200, archive.articles[rank])
        handler.wfile.flush()
        answered[rank].set()
        return True

    archive.intercept = last_first
    assert outcomes(search(k=6, read_top=9)) == [f"Page {n}." for n in range(5)] + [None]
    assert {key for _, _, key in archive.requests} == {KEY}
    (row,) = ledger()
    assert (row["billed"], row["lookups"], len(row["delivered"])) == (6, 6, 11)


def test_long_pages_share_the_allowance_and_are_then_free_to_fetch(archive):
    for article in archive.articles[:2]:
        article["text"] = "Grain was steady. " * 2000 + BURIED_FACT + " Ships came." * 500
    hits = search(query="Veldmark lighthouse levy", read_top=5)["hits"]
    assert [each["text_kind"] for each in hits] == ["passages"] * 2 + ["page"] * 3
    assert all(BURIED_FACT in each["text"] for each in hits[:2])
    assert 14_000 < sum(len(each["text"]) for each in hits) <= 15_000
    assert fetch(url=URLS[0], offset=15_000)["success"]
    assert archive.billed == 6


def test_a_page_that_cannot_be_read_leaves_its_hit(archive, env):
    env(BACKSEARCH_AS_OF=CUTOFF, BACKSEARCH_BLOCKED_DOMAINS="bets.example")
    listing = {"hits": [hit(str(n)) for n in range(5)]}
    archive.intercept = lambda handler, body: "query" in body and not handler.reply(200, listing)
    archive.ignores_as_of = True
    archive.articles[0]["crawl_date"] = "2026-02-01"
    archive.articles[1]["crawl_date"] = ""
    archive.articles[2]["redirect"] = {"to": "https://bets.example/"}
    del archive.articles[3]
    assert outcomes(search(read_top=5)) == ["withheld", "withheld", "blocked", "no_capture", "Page 4."]


def test_the_budget_goes_in_rank_order_and_a_miss_passes_its_share_on(archive, env):
    env(BACKSEARCH_MAX_LOOKUPS=3)
    refuse(archive, {0: 404, 2: 503})
    assert outcomes(search(read_top=5)) == ["no_capture", "Page 1.", "unavailable", "Page 3.", "budget_spent"]
    assert archive.billed == 3


def test_the_deadline_costs_only_the_page_that_is_late(archive, monkeypatch):
    archive.intercept = lambda handler, body: body.get("url") == URLS[0] and archive.stopped.wait()
    monkeypatch.setattr(deadline, "CALL_SECONDS", 2)
    assert outcomes(search(k=2, read_top=2)) == ["unavailable", "Page 1."]


def test_an_interrupt_ends_the_whole_call(archive, monkeypatch):
    archive.intercept = lambda handler, body: "url" in body and archive.stopped.wait()
    monkeypatch.setattr(hermes, "is_interrupted", lambda: len(archive.requests) > 1)
    assert search(read_top=2)["code"] == "interrupted"
