"""What only a real key can settle. Run `scripts/test -m live -s`: about 25 billed requests.

A failure here means that the service differs from what the plugin assumes.
"""

import httpx
import pytest

from helpers import audit, fetch, search, turn
from hermes_backsearch.archive.base.dates import utc_day
from hermes_backsearch.archive.base.domains import is_within
from hermes_backsearch.archive.host import settings
from hermes_backsearch.archive.ledger import sessions

pytestmark = pytest.mark.live

AS_OF = "2026-01-15"
QUERY = "central bank interest rate decision"


@pytest.fixture(scope="module", autouse=True)
def needs_a_key():
    if not settings.load().key.value:
        pytest.skip("OPENREWARD_API_KEY is not set")


@pytest.fixture(scope="module")
def post():
    profile = settings.load()
    with httpx.Client(
        base_url=profile.base_url, headers={"x-api-key": profile.usable_key()}, timeout=60
    ) as client:
        yield lambda path, headers=None, **body: client.post(
            path, json={"as_of": AS_OF, **body}, headers=headers
        )


@pytest.fixture(scope="module")
def hits(post):
    return post("/search", query=QUERY, k=20, corpus=["cc_news"]).raise_for_status().json()["hits"]


def test_the_tools_search_and_read_under_a_pin_and_audit_clean(env, tmp_path):
    """With a store of its own, so that every reply is a real one."""
    env(BACKSEARCH_STORE=tmp_path / "live.sqlite")
    sessions.pin("live", AS_OF)
    with turn("live"):
        found = search("live", query=QUERY, as_of="2026-02-01", read_top=2)
        assert found.get("hits"), found
        read = fetch("live", url=found["hits"][-1]["url"])
    assert found["as_of"] == read.get("as_of") == AS_OF, read
    assert all(record["text"] for record in (*found["hits"][:2], read))
    result = audit("live")
    assert (result.reasons, result.withheld, result.failures) == ([], {}, {})
    assert result.billed_requests >= 4
    assert result.newest_crawl_date <= AS_OF


def test_k_reaches_20(post, hits):
    assert len(hits) == 20
    more = post("/search", query=QUERY, k=100)
    print("k=100:", more.status_code, len(more.json().get("hits", ())))


def test_the_day_ends_at_midnight_utc(post, hits):
    """The captures nearest each end of their UTC day are there on that day, and not on the day before."""
    by_time_of_day = sorted(hits, key=lambda hit: hit["crawl_date"][11:19])
    for hit in (by_time_of_day[0], by_time_of_day[-1]):
        day = utc_day(hit["crawl_date"])
        print("checked at", hit["crawl_date"])
        assert post("/fetch", url=hit["url"], as_of=str(day)).status_code == 200
        before = post("/fetch", url=hit["url"], as_of=str(day.fromordinal(day.toordinal() - 1)))
        assert before.status_code == 404 or utc_day(before.json()["crawl_date"]) < day


def test_every_page_has_a_crawl_date(post, hits):
    pages = [post("/fetch", url=hit["url"]).raise_for_status().json() for hit in hits[:5]]
    assert all(utc_day(page.get("crawl_date")) for page in pages)


def test_a_summary_arrives_beside_the_text(post, hits):
    page = post("/fetch", url=hits[0]["url"], summarize=True, prompt="What was decided?").json()
    assert page["text"]
    assert isinstance(page.get("summary"), str), f"the keys are {list(page)}"


def test_domain_filters_cover_subdomains(post, hits):
    domain = next(hit["host"] for hit in hits if hit["host"].startswith("www.")).removeprefix("www.")
    assert post("/search", query=QUERY, allowed_domains=[domain]).json()["hits"]
    others = post("/search", query=QUERY, k=20, blocked_domains=[domain]).json()["hits"]
    assert not any(is_within(hit["url"], [domain]) for hit in others)


@pytest.mark.parametrize("query", ["Fed (FOMC)", "Fed: rates", '"rate cut"'])
def test_punctuation_is_answered_or_refused_in_the_known_words(post, query):
    response = post("/search", query=query)
    print(query, response.status_code)
    assert response.status_code == 200 or (
        response.status_code == 400 and "invalid query" in response.text.lower()
    )


def test_a_wrong_key_and_a_miss_have_the_known_statuses(post):
    """The body of a 402 cannot be seen without emptying an account; the plugin goes by its status alone."""
    refused = post("/search", headers={"x-api-key": "or_wrong"}, query=QUERY)
    missing = post("/fetch", url="https://example.com/never-archived-7f3a")
    print(refused.text, missing.text, sep="\n")
    assert refused.status_code in (401, 403)
    assert missing.status_code == 404
