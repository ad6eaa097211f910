import json
import time

import httpx
import pytest

from helpers import CUTOFF, URL, fetch, hit, page, raw, search, sent, urls
from hermes_backsearch import tools


def answer(*hits, **more):
    return httpx.Response(200, content=raw({"hits": hits, **more}))


def test_a_result_has_exactly_the_known_keys(service):
    service["search"].mock(answer(hit(score=0.8), hit("b", corpus="cc_news"), mode="hybrid"))
    assert search() == {"success": True, "as_of": CUTOFF, "hits": [hit(), hit("b", corpus="cc_news")]}


@pytest.mark.parametrize(("as_of", "before_the_start"), [("2025-11-30", True), ("2025-12-01", False)])
def test_no_hits_is_a_success_with_a_note(service, as_of, before_the_start):
    service["search"].mock(answer())
    result = search(as_of=as_of)
    assert (result["success"], result["hits"]) == (True, [])
    assert ("December 2025" in result["note"]) == before_the_start


@pytest.fixture(params=["UTC", "Pacific/Kiritimati", "Pacific/Pago_Pago"])
def any_time_zone(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", request.param)
        time.tzset()
        yield
    time.tzset()


@pytest.mark.usefixtures("any_time_zone")
@pytest.mark.parametrize(
    ("crawl_date", "kept"),
    [
        ("2026-01-15T23:59:59Z", True),
        ("2026-01-15T23:59:59.9999999", True),
        ("2026-01-15", True),
        ("2026-01-16T03:00:00+09:00", True),
        ("2026-01-16T00:00:00Z", False),
        ("2026-01-16 00:00:00", False),
        ("2026-01-15T22:00:00-05:00", False),
        *((stamp, True) for stamp in ("20260115235959", 1768521599, "Thu, 15 Jan 2026 23:59:59 GMT")),
        *((stamp, False) for stamp in ("20260310080000", 20260310080000, "20260116T000000Z", 1768521600000)),
        *(
            (stamp, False)
            for stamp in ("2026/01/16 00:00:00 UTC", "15 Jan 2026 22:00:00 -0500", "March 10, 2026")
        ),
    ],
)
def test_the_cutoff_is_the_end_of_the_day_in_utc(service, crawl_date, kept):
    service["search"].mock(answer(hit(crawl_date=crawl_date, publish_date="2026-01-01")))
    service["fetch"].respond(json=page(crawl_date=crawl_date, publish_date="2026-01-01"))
    assert [search().get("code"), fetch().get("code")] == [None if kept else "withheld"] * 2


@pytest.mark.parametrize(
    "crawl_date", [None, ..., "", "yesterday", 2026, "2026-W01", "0001-01-01T00:00:00Z", "1970-01-01"]
)
def test_an_undated_record_is_marked_and_under_a_pin_withheld(service, env, crawl_date):
    records = [hit(crawl_date=crawl_date), page(crawl_date=crawl_date)]
    records = [{name: value for name, value in record.items() if value is not ...} for record in records]
    service["search"].mock(answer(records[0]))
    service["fetch"].respond(json=records[1])
    assert search()["hits"][0]["date_verified"] is False
    assert fetch()["date_verified"] is False
    env(BACKSEARCH_AS_OF=CUTOFF)
    assert search()["code"] == fetch()["code"] == "withheld"


def test_an_undated_record_that_was_published_late_is_withheld(service):
    service["search"].mock(answer(hit(crawl_date=None, publish_date="2026-01-16")))
    assert search()["code"] == "withheld"


def test_a_late_hit_is_logged_and_leaves_no_trace_in_the_result(service, env, caplog):
    env(BACKSEARCH_CACHE="off")
    late_copy = hit(url="https://late.example/copy", crawl_date="2026-02-01")
    service["search"].side_effect = [answer(late_copy, hit()), answer(hit())]
    assert search() == search()
    assert "late.example/copy" in caplog.text


def test_one_story_on_five_hosts_is_one_hit(service):
    copies = [hit(url=f"https://paper{n}.example/a") for n in range(5)]
    same_url = hit("other", url=copies[1]["url"])
    untitled = [hit(name, title="", snippet="") for name in "xy"]
    service["search"].mock(answer(*copies, same_url, *untitled))
    result = search()
    assert urls(result) == [copies[0]["url"], untitled[0]["url"], untitled[1]["url"]]
    assert result["hits"][0]["also_at"] == [copy["url"] for copy in copies[1:]]


def test_a_malformed_hit_does_not_lose_the_others(service):
    service["search"].mock(answer(None, 7, {"title": "no URL"}, hit(url=[]), hit("b", title=3, host=None)))
    assert search()["hits"] == [hit("b", title="")]


def test_a_degraded_answer_is_asked_for_once_more(service):
    service["search"].side_effect = [answer(hit(), degraded=True), answer(hit(), hit("b"))]
    result = search()
    assert len(result["hits"]) == 2
    assert "partial" not in result


@pytest.mark.parametrize("second", [answer(hit(), degraded=True), answer(degraded=True), httpx.Response(402)])
def test_an_answer_that_stays_degraded_is_partial(service, second):
    service["search"].side_effect = [answer(hit(), degraded=True), second]
    result = search()
    assert (urls(result), result["partial"], service["search"].call_count) == ([URL], True, 2)
    assert "missing" in result["note"]


def test_degraded_with_no_hits_is_an_error(service):
    service["search"].mock(answer(degraded=True))
    assert search()["code"] == "unavailable"


def test_a_refused_query_is_asked_again_without_punctuation(service):
    refusal = httpx.Response(400, json={"message": "Error: Invalid query"})
    service["search"].side_effect = [refusal, answer(hit())]
    result = search(query='Fed (FOMC): "rate cut" 2.5 भारत')
    assert sent(service["search"])[1]["query"] == "Fed FOMC rate cut 2.5 भारत"
    assert "punctuation" in result["note"]


@pytest.mark.parametrize(("query", "requests"), [("plain words", 1), ("f(x)", 2)])
def test_a_query_is_simplified_at_most_once(service, query, requests):
    service["search"].respond(400, json={"message": "Error: Invalid query"})
    assert search(query=query)["code"] == "request_rejected"
    assert service["search"].call_count == requests


@pytest.mark.parametrize(("url_chars", "all_kept"), [(10, True), (3900, False)])
def test_a_large_result_is_clipped_and_then_loses_trailing_hits(service, url_chars, all_kept):
    hits = [hit(f"{n:0{url_chars}}", title=f"{n}" * 5000, snippet='"' * 9000, host="h") for n in range(20)]
    service["search"].mock(answer(*hits))
    text = tools.backsearch({"query": "rate", "as_of": CUTOFF, "k": 20})
    result = json.loads(text)
    assert len(text) <= 35_000
    assert urls(result) == [each["url"] for each in hits][: len(result["hits"])]
    assert (len(result["hits"]) == 20) == all_kept == ("dropped" not in result["note"])


def test_odd_text_still_encodes(service):
    service["search"].mock(answer(hit(title="a\ud800b\0c")))
    text = tools.backsearch({"query": "rate \udc00", "as_of": CUTOFF})
    assert json.loads(text.encode())["hits"][0]["title"] == "a\ufffdb\0c"


@pytest.mark.parametrize("title", ["error", "Failed", 'He said "error'])
def test_a_success_never_has_the_words_that_hermes_takes_for_failure(service, title):
    service["search"].mock(answer(hit(title=title)))
    text = tools.backsearch({"query": "rate", "as_of": CUTOFF})
    assert '"error"' not in text.lower()
    assert '"failed"' not in text.lower()
    assert json.loads(text)["hits"][0]["title"] == title


@pytest.mark.parametrize("lists", [{}, {"allowed_domains": ["example.com", "bets.example"]}])
def test_blocked_domains_never_appear_whatever_the_model_asks(service, env, lists):
    env(BACKSEARCH_BLOCKED_DOMAINS="bets.example")
    spellings = ["bets.example", "WWW.Bets.Example.:443", "example.com@bets.example", "bets%2Eexample"]
    copies = [hit(url=f"https://{host}/a") for host in spellings]
    service["search"].mock(
        answer(*copies, hit(), hit("b", host="bets.example"), hit("c", host="notbets.example"))
    )
    result = search(**lists)
    assert result["hits"] == [hit(), hit("c", host="notbets.example")]
    request = sent(service["search"])[0]
    told = (request.get("allowed_domains"), request.get("blocked_domains"))
    assert told == ((["example.com"], None) if lists else (None, ["bets.example"]))


def test_a_search_of_blocked_domains_alone_is_not_sent(service, env):
    env(BACKSEARCH_BLOCKED_DOMAINS="bets.example")
    assert search(allowed_domains=["www.bets.example"])["code"] == "blocked"
    assert not service.calls


def test_the_corpus_is_sent_and_checked(service, env, caplog):
    env(BACKSEARCH_CORPUS="cc_news")
    service["search"].mock(answer(hit(corpus="cc_news"), hit("b", corpus="cc_web"), hit("c")))
    assert urls(search()) == [URL, "https://example.com/c"]
    assert sent(service["search"])[0]["corpus"] == ["cc_news"]
    assert "misspelt" in caplog.text


@pytest.mark.parametrize(
    ("asked", "used", "noted"),
    [
        ("2026-01-10", "2026-01-10", False),
        (CUTOFF, CUTOFF, False),
        ("2026-03-01", CUTOFF, True),
        (None, CUTOFF, True),
    ],
)
def test_a_pin_allows_earlier_dates_only(service, env, asked, used, noted):
    env(BACKSEARCH_AS_OF=CUTOFF)
    service["search"].mock(answer(hit()))
    service["fetch"].respond(json=page())
    for result in (search(as_of=asked), fetch(as_of=asked)):
        assert result["as_of"] == used
        assert ("pinned" in result.get("note", "")) == noted
    assert sent(service["search"])[0]["as_of"] == sent(service["fetch"])[0]["as_of"] == used


def test_an_error_names_no_date_after_the_pin(service, env):
    env(BACKSEARCH_AS_OF="2025-12-20")
    service["search"].respond(422, json={"detail": "the index was rebuilt on 2026-06-01"})
    assert "2026" not in search()["error"]
    assert 'as_of="2025-12-20"' in search(as_of="soon")["error"]


@pytest.mark.parametrize("published", ["2026-03-02", "March 2, 2026", "2026-03", "02/03/2026", 1772409600])
def test_under_a_pin_a_late_publish_date_is_withheld_whatever_the_crawl_date(service, env, published):
    service["search"].mock(answer(hit(publish_date=published)))
    assert search()["success"]
    env(BACKSEARCH_AS_OF=CUTOFF)
    assert search()["code"] == "withheld"


@pytest.mark.parametrize(
    "lists", [{"allowed_domains": ["www.example.com"]}, {"blocked_domains": ["other.example"]}]
)
def test_a_hit_outside_the_models_own_lists_is_dropped_and_never_read(service, lists):
    service["search"].mock(answer(hit(url="https://www.other.example/x"), hit("b")))
    service["fetch"].respond(json=page())
    assert urls(search(read_top=2, **lists)) == ["https://example.com/b"]
    assert [request["url"] for request in sent(service["fetch"])] == ["https://example.com/b"]


@pytest.mark.parametrize(
    "more", [{"corpora_missing": ["cc_news"]}, {"error": "index offline"}, {"result": False}]
)
def test_an_empty_answer_that_admits_a_fault_is_an_error(service, more):
    service["search"].mock(answer(**more))
    assert search()["code"] in ("unavailable", "bad_response")


def test_lists_in_another_order_are_the_same_request(archive, env):
    env(BACKSEARCH_BLOCKED_DOMAINS="a.com,b.com", BACKSEARCH_CORPUS="cc_news,cc_web")
    first = search()
    env(
        BACKSEARCH_BLOCKED_DOMAINS="b.com,www.a.com",
        BACKSEARCH_CORPUS="cc_web,cc_news",
        BACKSEARCH_CACHE="replay",
    )
    assert search("again") == first
