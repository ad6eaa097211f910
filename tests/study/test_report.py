"""All the questions and pages here are invented."""

import re

import pytest

from helpers import hit, page
from hermes_backsearch.study import report
from standin.browser import CHROMIUM, browser
from standin.studies import exchange

HOSTILE = '"><script>document.title="RAN"</script><img src="http://127.0.0.1:9/x">{{ 7 * 7 }}' + "W" * 200
ROWS = [
    {"id": n, "question": f"Q{n} {HOSTILE}", "outcome": outcome} for n, outcome in enumerate([1, 0, 1, None])
]
HITS = [
    hit(title=HOSTILE, snippet=HOSTILE),
    hit(url="javascript://a.com/%0Aalert(1)", crawl_date="2026-01-15"),
]
MESSAGES = [
    *exchange("backsearch", {"query": HOSTILE}, {"hits": HITS}),
    *exchange("backfetch", {"url": "u"}, page("The page's text.", crawl_date="2025-12-16")),
]


def episode(question, rollout):
    reasons = [HOSTILE] if question.id == "2" else []
    return {
        "probability": 0.9,
        "answer": HOSTILE,
        "reasoning": "Hmm.",
        "messages": MESSAGES,
        "reasons": reasons,
    }


@pytest.fixture(scope="module")
def chromium():
    if not CHROMIUM:
        pytest.skip("Chromium is not installed")
    with browser() as tab:
        yield tab


@pytest.fixture
def written(study, run):
    def write(rows, episode, *more):
        path = study(rows, episode, model=HOSTILE, prompt=HOSTILE)
        assert run("report", path, *more) == (0, f"Wrote {path / 'report.html'}\n")
        return path / "report.html"

    return write


def test_it_leads_with_the_answer_and_then_the_worst_miss(chromium, written, study):
    chromium.open(written(ROWS, episode, study(ROWS, lambda *_: 0.5, "control", closed_book=True)))
    text = " ".join(chromium.evaluate("document.body.innerText").split())
    for shown in (
        "0.410",
        "3 of 4",
        "4,400",
        "4 searches, 8 fetches",
        "Always saying 50% 0.250",
        "from control",
    ):
        assert shown in text
    order = chromium.evaluate(
        "[...document.querySelectorAll('.question > summary')].map(s => s.textContent.trim())"
    )
    assert [summary[:2] for summary in order] == ["Q1", "Q0", "Q2", "Q3"]
    assert chromium.evaluate("[...document.querySelectorAll('.count')].map(c => c.textContent)") == ["2"]

    chromium.evaluate("document.querySelector('.question > summary').click()")
    opened = chromium.evaluate("document.querySelector('.question[open]').textContent")
    for shown in (
        "Clean",
        "Hmm.",
        "Searched",
        "The page's text.",
        "pin 2026-01-15",
        "backsearch show episode-1",
    ):
        assert shown in opened
    marks = chromium.evaluate(
        "[...document.querySelectorAll('[open] circle')].map(c => c.getAttribute('cx'))"
    )
    assert marks == ["0.0%", "83.3%", "100.0%"]


@pytest.mark.parametrize(("width", "scheme"), [(1200, "light"), (360, "dark")])
def test_text_stays_text_and_nothing_is_loaded_or_overflows(chromium, written, width, scheme):
    path = written(ROWS, episode)
    chromium.open(path, width, scheme=scheme)
    chromium.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert chromium.evaluate("document.querySelectorAll('script, img, iframe, link').length") == 0
    assert set(chromium.evaluate("[...document.links].map(link => link.href)")) == {"https://example.com/a"}
    assert chromium.evaluate("document.querySelector('.record a').textContent")[:60] == HOSTILE[:60]
    requests = [
        each["params"]["request"]["url"] for each in chromium.events if each["method"].endswith("WillBeSent")
    ]
    assert requests == [path.as_uri()]
    assert chromium.evaluate("document.documentElement.scrollWidth") <= width
    shade = int(re.search(r"\d+", chromium.evaluate("getComputedStyle(document.body).backgroundColor"))[0])
    assert (shade < 128) == (scheme == "dark")


@pytest.mark.parametrize("given", [episode, lambda *_: ...], ids=["unresolved", "not run"])
def test_it_is_useful_before_any_outcome_is_known(written, given):
    html = written([row | {"outcome": None} for row in ROWS], given).read_text()
    assert "Not yet" in html
    assert ("The forecasts" in html, "Hmm." in html) == (given is episode,) * 2


def test_long_evidence_is_clipped_to_the_episodes_share(written, monkeypatch):
    monkeypatch.setattr(report, "MAX_EPISODE_BYTES", 20 * 8_000)  # the share of each of 1,250
    hits = [hit(str(n), snippet="<é>" * 700) for n in range(20)]
    messages = [
        each for n in range(10) for each in exchange("backsearch", {"query": f"query {n}"}, {"hits": hits})
    ]
    long = {"messages": messages, "answer": "Start " + "&" * 50_000 + " Probability: 0.5"}
    html = written([{"question": f"Q{n}?"} for n in range(20)], lambda *_: long).read_text()
    assert len(html.encode()) < 20 * 8_000 + 20_000
    assert [html.count(each) for each in ("query 9", "Probability: 0.5", "backsearch show")] == [20] * 3
