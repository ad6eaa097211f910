import json

import httpx
import pytest

from helpers import CUTOFF, URL, fetch, hit, page, restart, search, sent
from hermes_backsearch.archive.lookup.passages import GAP, best_passages
from standin.articles import ARTICLES, BURIED_FACT, LONG, MOVED, REVISED


def holds(service, *pages):
    by_url = {each["url"]: each for each in pages}

    def answer(request):
        found = by_url.get(json.loads(request.content)["url"])
        return httpx.Response(200, json=found) if found else httpx.Response(404, json={"message": "cc_news"})

    service["fetch"].side_effect = answer


def redirect(url, to, **fields):
    return page("", url=url, redirect={"to": to, "status": 301}, **fields)


def asked(service):
    return [request["url"] for request in sent(service["fetch"])]


def test_a_result_has_the_fields_that_are_known(service):
    holds(service, page(title="T", host="example.com", publish_date=None, extra=1))
    assert fetch() == {
        "success": True,
        "as_of": CUTOFF,
        "text_kind": "page",
        **page(title="T", host="example.com"),
    }


def test_a_fact_at_character_40000_is_reached_by_offset(archive):
    text = next(each["text"] for each in ARTICLES if each["url"] == LONG)
    assert text.index(BURIED_FACT) > 40_000
    parts = [fetch(url=LONG)]
    while "next_offset" in parts[-1]:
        assert f"offset={parts[-1]['next_offset']}" in parts[-1]["note"]
        parts.append(fetch(url=LONG, offset=parts[-1]["next_offset"], prompt="is ignored"))
    assert [len(part["text"]) for part in parts] == [15_000, 15_000, 15_000, len(text) - 45_000]
    assert "".join(part["text"] for part in parts) == text
    assert {(part["truncated"], part["total_chars"], part["text_kind"]) for part in parts} == {
        (True, len(text), "page")
    }
    assert fetch(url=LONG, offset=len(text))["code"] == "invalid_arguments"


def test_a_prompt_asks_for_the_services_summary(service):
    holds(service, page(summary="In short."))
    result = fetch(prompt="What?")
    assert (result["text"], result["text_kind"]) == ("In short.", "summary")
    assert sent(service["fetch"]) == [{"url": URL, "as_of": CUTOFF, "summarize": True, "prompt": "What?"}]


def test_a_short_page_without_a_summary_is_returned_whole(service):
    holds(service, page(summary=None))
    assert fetch(prompt="What?")["text_kind"] == "page"


@pytest.mark.parametrize(("pin", "summary"), [(None, None), (CUTOFF, "Written with hindsight.")])
def test_passages_stand_in_for_a_summary_that_is_missing_or_unsafe(service, env, pin, summary):
    env(BACKSEARCH_AS_OF=pin)
    holds(service, page("Grain was steady. " * 2300 + BURIED_FACT + " Grain again." * 900, summary=summary))
    result = fetch(prompt="How much did the lighthouse levy raise?")
    assert result["text_kind"] == "passages"
    assert BURIED_FACT in result["text"]
    assert ("summarize" in sent(service["fetch"])[0]) == (pin is None)


@pytest.mark.parametrize(
    ("filler", "fact", "question"),
    [
        ("Ships came and went. ", "Inspectors vaccinated the herd.", "Who did the vaccination?"),
        ("港口的粮食运输保持平稳。", "灯塔税筹集了四千万克朗。", "灯塔税筹集了多少钱？"),
        ("港の穀物輸送は安定していた。", "灯台の税金は四千万だった。", "灯台の税金はいくら"),
        ("การขนส่งข้าวยังคงที่", "ภาษีประภาคารเก็บได้สี่สิบล้าน", "ภาษีประภาคาร"),
        ("Порт работал как обычно. ", "Маячный сбор принёс миллион.", "Сколько дал МАЯЧНОГО сбора?"),
        ("बंदरगाह सामान्य रहा। ", "मुद्रास्फीति चार प्रतिशत थी।", "मुद्रास्फीति कितनी"),
        ("Le port est calme. ", "L'été fut très sec.", "ete"),
    ],
)
def test_passages_are_verbatim_and_in_order_in_any_language(filler, fact, question):
    text = "".join(f"{n} {filler}" for n in range(3000)) + fact + filler * 1000
    passages = best_passages(text, question, 3000)
    assert fact in passages
    assert 2000 < len(passages) <= 3000
    assert GAP in passages
    position = 0
    for passage in passages.split(GAP):
        position = text.index(passage, position) + len(passage)


@pytest.mark.parametrize(
    ("given", "archived"),
    [
        ("https://www.example.com/caf%C3%A9/#top", "https://example.com/café"),
        ("https://example.com/café", "https://www.example.com/caf%C3%A9/"),
        ("https://Example.com/a?x=%20", "https://example.com/a/?x=%20"),
        ("https://example.com", "https://example.com/"),
        *(
            (f"{URL}{tail}", URL)
            for tail in ("?utm_source=chat", ".", ").", "[1]", "**", " for details", "。", "?")
        ),
        ("http://www.example.com/a/?utm_source=chat&fbclid=1.", URL),
        ("http://example.com/a", URL),
        (URL, "http://example.com/a"),
        ("http://www.example.com/a", "http://example.com/a"),
        (f"{URL}?id=1&amp;utm_medium=x&amp;p=2", f"{URL}?id=1&p=2"),
        (f"{URL}\\_(b).", f"{URL}_(b)"),
        (f"{URL} b.pdf", f"{URL}%20b.pdf"),
        ("https://example.com:443/a", URL),
        ("http://example.com:80/a", URL),
        ("https://example.com/café", "https://example.com/caf%c3%a9"),
        ("https://example.com/café_(y)", "https://example.com/caf%C3%A9_(y)"),
        ("https://example.com/café_(y)", "https://example.com/caf%C3%A9_%28y%29"),
        ("https://example.com/caf%C3%A9_%28y%29", "https://example.com/caf%C3%A9_(y)"),
        ("https://example.com/caf%c3%a9", "https://example.com/café"),
        (f"{URL}?q=日&r=%26", f"{URL}?q=%E6%97%A5&r=%26"),
        (f"{URL}?q=%E6%97%A5&r=%26", f"{URL}?q=日&r=%26"),
    ],
)
def test_a_miss_is_respelt(service, given, archived):
    holds(service, page(url=archived))
    assert fetch(url=given)["url"] == archived
    assert asked(service)[0] == given


def test_a_miss_takes_at_most_nine_requests_and_hides_the_services_words(service):
    holds(service)
    result = fetch(url="https://www.example.com/caf%C3%A9%2Fx/#top")
    assert result["code"] == "no_capture"
    assert "rather than guess" in result["error"]
    assert "cc_news" not in result["error"]
    assert len(set(asked(service))) == len(asked(service)) == 9
    assert all("%2F" in url for url in asked(service))


def test_an_outage_while_respelling_is_not_a_miss(service):
    service["fetch"].side_effect = [httpx.Response(404), *[httpx.Response(503)] * 4]
    assert fetch()["code"] == "unavailable"


@pytest.mark.parametrize("text", ["", " \n", None])
def test_a_capture_without_text_is_a_miss(service, text):
    holds(service, page(text))
    assert fetch()["code"] == "no_capture"


def test_a_redirect_is_followed_inside_the_archive_at_the_same_date(archive):
    result = fetch(url=MOVED)
    assert (result["url"], result["crawl_date"][:10]) == (REVISED, "2026-01-12")
    assert [body for _, body, _ in archive.requests] == [
        {"url": url, "as_of": CUTOFF} for url in (MOVED, REVISED)
    ]


@pytest.mark.parametrize(("hops", "code"), [(3, None), (4, "no_capture")])
def test_three_redirects_are_followed(service, hops, code):
    holds(service, *(redirect(f"{URL}/{n}", str(n + 1)) for n in range(hops)), page(url=f"{URL}/{hops}"))
    assert fetch(url=f"{URL}/0").get("code") == code
    assert len(asked(service)) == 4


@pytest.mark.parametrize("target", [URL, "ftp://example.com/a", "http://[broken"])
def test_a_redirect_to_nowhere_is_a_miss(service, target):
    holds(service, redirect(URL, target))
    assert fetch()["code"] == "no_capture"
    assert asked(service) == [URL]


def test_a_late_redirect_is_not_followed(service):
    holds(service, redirect(URL, "/winner", crawl_date="2026-02-01"), page(url="https://example.com/winner"))
    assert fetch()["code"] == "withheld"
    assert asked(service) == [URL]


def test_a_blocked_domain_is_never_fetched(service, env):
    env(BACKSEARCH_BLOCKED_DOMAINS="www.bets.example")
    holds(service, redirect(URL, "https://odds.bets.example/x"), page(url="https://odds.bets.example/x"))
    assert fetch(url="bets.example/x")["code"] == fetch()["code"] == "blocked"
    assert asked(service) == [URL]


def test_a_page_that_turns_out_to_be_on_a_blocked_domain_is_refused(service, env):
    env(BACKSEARCH_BLOCKED_DOMAINS="bets.example")
    service["fetch"].respond(json=page(url="https://bets.example/x"))
    assert fetch()["code"] == "blocked"


@pytest.mark.parametrize(
    "wrapped",
    [
        "[Title]({})",
        '[{0}]({0} "T").',
        "({})",
        "**{}**",
        "<{}>.",
        "“{}”",
        "`{}`",
        "URL: {}",
        "- [a](<{}>)[2]",
    ],
)
@pytest.mark.parametrize("url", [URL, f"{URL}_(b)"])
def test_a_url_that_is_decorated_as_in_prose_is_found_at_once(service, wrapped, url):
    holds(service, page(url=url))
    assert (fetch(url=wrapped.format(url))["url"], asked(service)) == (url, [url])


@pytest.mark.parametrize(
    "url",
    [
        f"{URL} b.pdf",
        f"{URL},https://b.com",
        f"{URL}.",
        "https://me@example.com/a",
        "example.com/a",
        "http://intranet/a",
    ],
)
def test_any_url_that_a_hit_showed_is_found(service, url):
    service["search"].respond(json={"hits": [hit(url=url)]})
    holds(service, page(url=url))
    assert fetch(url=search()["hits"][0]["url"])["url"] == url
    assert asked(service) == [url]


@pytest.mark.parametrize(
    ("target", "text"),
    [("/b", "Here."), ("https://www.example.com/b", "Here."), ("https://b.com/", "There.")],
)
def test_a_capture_with_text_and_a_redirect_within_its_site_is_the_page(service, target, text):
    holds(service, page("Here.", redirect={"to": target}), page("There.", url="https://b.com/"))
    assert fetch()["text"] == text


@pytest.mark.parametrize("body", ["<html><h1>404 Not Found</h1></html>", "default backend - 404"])
def test_a_gateways_404_is_no_miss(service, body):
    service["fetch"].respond(404, text=body)
    assert (fetch()["code"], len(service.calls)) == ("unavailable", 1)


@pytest.mark.parametrize("shown", [f"{URL},https://example.org/b", f"{URL};https://example.org/b"])
@pytest.mark.parametrize("between", ["nothing", "a restart", "a broken store"])
def test_a_url_that_a_search_showed_can_be_fetched_as_shown(service, env, tmp_path, shown, between):
    if between == "a broken store":
        (tmp_path / "broken").write_text("not a database" * 100)
        env(BACKSEARCH_STORE=tmp_path / "broken")
    holds(service, page(url=shown))
    service["search"].respond(json={"hits": [hit(url=shown)]})
    assert fetch(url=shown)["code"] == "invalid_arguments"
    search()
    if between == "a restart":
        restart()
    assert fetch("other" if between == "a restart" else "s", url=shown)["url"] == shown


def test_a_replay_finds_a_page_whatever_its_fragment(archive, env):
    recorded = fetch(url=REVISED)
    restart()
    env(BACKSEARCH_CACHE="replay")
    assert fetch("again", url=f"{REVISED}#top") == recorded


@pytest.mark.parametrize("pin", [None, CUTOFF])
def test_a_missing_page_suggests_a_later_date_only_without_a_pin(archive, env, pin):
    env(BACKSEARCH_AS_OF=pin)
    result = fetch()
    assert (result["code"], "later" in result["error"]) == ("no_capture", not pin)
