import json
from datetime import UTC, datetime, timedelta, timezone

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from helpers import CUTOFF, URL, hit, page, raw
from hermes_backsearch import tools

END_OF_CUTOFF = datetime(2026, 1, 16, tzinfo=UTC)

text = st.text(st.characters() | st.sampled_from('\ud800\0"\\\n\x9b%/:@[.'), max_size=30)
anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | text | text.map("https://example.com".__add__),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(text, inner, max_size=3),
    max_leaves=6,
)
moments = st.builds(
    lambda seconds, minutes: (END_OF_CUTOFF + timedelta(seconds=seconds)).astimezone(
        timezone(timedelta(minutes=minutes))
    ),
    st.integers(-100_000, 100_000),
    st.integers(-12 * 60, 14 * 60),
)


def some_of(*names):
    return st.dictionaries(st.sampled_from(names), anything, max_size=3)


@pytest.fixture(autouse=True)
def uncached(env):
    env(BACKSEARCH_CACHE="off")


def well_formed(text):
    result = json.loads(text.encode())
    assert len(text) <= 35_000
    assert "fault of its own" not in result.get("error", "")
    return result


@given(st.lists(moments, min_size=1, max_size=8))
def test_exactly_the_late_records_are_withheld(service, crawled):
    hits = [hit(f"n{n}", crawl_date=moment.isoformat()) for n, moment in enumerate(crawled)]
    service["search"].respond(json={"hits": hits})
    service["fetch"].respond(json=page("The secret.", crawl_date=crawled[0].isoformat()))
    found = tools.backsearch({"query": "rate", "as_of": CUTOFF, "k": 20, "read_top": 1})
    in_time = [moment < END_OF_CUTOFF for moment in crawled]
    assert [f"/n{n}" in found for n in range(len(crawled))] == in_time
    assert ("secret" in found) == ("secret" in tools.backfetch({"url": URL, "as_of": CUTOFF})) == in_time[0]


@given(
    some_of(
        "query", "url", "as_of", "k", "allowed_domains", "blocked_domains", "read_top", "prompt", "offset"
    ),
    anything,
)
def test_no_argument_makes_a_handler_raise(service, odd, session):
    service["search"].respond(json={"hits": [hit()]})
    service["fetch"].respond(json=page())
    for handler in (tools.backsearch, tools.backfetch):
        result = well_formed(
            handler({"query": "rate", "url": URL, "as_of": CUTOFF, **odd}, session_id=session)
        )
        assert result.get("code") in (None, "invalid_arguments")


@given(
    some_of(
        "url",
        "title",
        "snippet",
        "text",
        "host",
        "crawl_date",
        "publish_date",
        "corpus",
        "summary",
        "redirect",
    ),
    some_of("hits", "degraded", "message", "detail"),
    st.sampled_from([200, 200, 200, 204, 301, 400, 404]),
)
def test_no_reply_makes_a_handler_raise(service, record, outer, status):
    service["search"].respond(status, content=raw({"hits": [{**hit(), **record}], **outer}))
    service["fetch"].respond(status, content=raw({**page(), **record, **outer}))
    well_formed(tools.backsearch({"query": "rate", "as_of": CUTOFF, "read_top": 1}))
    well_formed(tools.backfetch({"url": URL, "as_of": CUTOFF, "prompt": "what"}))


@given(st.text(min_size=1, max_size=20), st.integers(1, 40_000))
@example("\0", 40_000)
@example('"', 15_000)
@example("x", 14_999)
def test_paging_rebuilds_the_page(service, pattern, length):
    whole = "A" + (pattern * (length // len(pattern) + 1))[:length]
    service["fetch"].respond(json=page(whole, url=URL + '"' * 3900, title="\0" * 900))
    rebuilt, offset = "", 0
    while offset is not None:
        part = well_formed(tools.backfetch({"url": URL, "as_of": CUTOFF, "offset": offset}))
        assert len(part["text"]) <= 15_000
        rebuilt, offset = rebuilt + part["text"], part.get("next_offset")
    assert rebuilt == whole


@pytest.mark.parametrize("character", ["x", '"', "\0"])
def test_the_largest_fields_together_stay_within_size(service, character):
    labels = dict.fromkeys(["title", "snippet", "host", "publish_date", "corpus"], character * 9000)
    hits = [hit(f"{n}" + '"' * 3900, **labels) for n in range(20)]
    service["search"].respond(json={"hits": hits})
    service["fetch"].respond(json=page("A" + character * 90_000, url=hits[0]["url"], **labels))
    assert well_formed(tools.backsearch({"query": "rate", "as_of": CUTOFF, "k": 20, "read_top": 5}))["hits"][
        0
    ]["text"]
    assert well_formed(tools.backfetch({"url": URL, "as_of": CUTOFF, "prompt": "what"}))["text"]
