"""The report, in a real browser. All the questions and pages here are invented."""

import base64
import json
import re

import pytest

from helpers import hit, page, wait_until
from hermes_backsearch.backtest.options.sets import QuestionOptions
from hermes_backsearch.backtest.report import question_table
from standin.articles import CUTOFF
from standin.browser import CHROMIUM, browser
from standin.model import results_in, said_in, tools_in
from standin.studies import ended, exchange, warned

HOSTILE = (
    '"><script>document.title="RAN"</script><img src="http://127.0.0.1:9/x">{{ 7 * 7 }}\u202e' + "W" * 200
)
MARKDOWN = "**Bold** ![x](http://127.0.0.1:9/y) [z](javascript:alert(1)) &#x202e;\n\n- one"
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
LISTED = "[...table.tBodies].filter(row => row.offsetHeight).map(row => row.innerText.trim().slice(0, 2))"


def episode(question, rollout):
    return {
        "forecast": 0.9,
        "answer": f"{HOSTILE}\n\n{MARKDOWN}",
        "reasoning": "Hmm.",
        "messages": MESSAGES,
        "reasons": [HOSTILE] if question.id == "2" else [],
    }


@pytest.fixture(scope="module")
def chromium():
    if not CHROMIUM:
        pytest.skip("Chromium is not installed")
    with browser() as tab:
        yield tab


@pytest.fixture
def written(study, run):
    def write(asked, episode, *more, **defining):
        path = study(asked, episode, **{"model": HOSTILE, "prompt": HOSTILE} | defining)
        assert run("report", path, *more) == (0, f"Wrote {path / 'report.html'}\n")
        return path / "report.html"

    return write


def choose(tab, control, value):
    tab.evaluate(
        f"{control}.value = '{value}'; {control}.dispatchEvent(new Event('input', {{bubbles: true}}))"
    )
    return tab.evaluate(LISTED)


def text_of(tab, selector="body"):
    return " ".join(tab.evaluate(f"document.querySelector('{selector}').innerText").split())


@pytest.mark.parametrize(("width", "height"), [(1200, 700), (360, 640), (320, 568)])
def test_the_first_screen_has_the_answer_and_its_limits(chromium, written, study, width, height):
    def unsure(question, rollout):
        if question.id == "9":
            return ...
        return {"forecast": 0.9 if question.outcome else 0.1} | warned("training_unknown", model="m")

    asked = [{"id": n, "question": f"Q{n}?", "outcome": int(n > 2) if n else None} for n in range(10)]
    control = study(asked, lambda *_: 0.6, "folder-7", closed_book=True)
    chromium.open(written(asked, unsure, control, model="scripted", prompt="P"), width, height)
    top = text_of(chromium, "header")
    for shown in (
        "0.010 Brier score, lower is better",
        "On 8 yes/no questions, the forecasts were clearly better than the base rate (always saying 75%)",
        "The archive helped",
        "may already know the outcomes",
        "10 episodes in all 8 scored on an answer 1 unresolved 0 spoiled 1 not run",
    ):
        assert shown in top
    assert chromium.evaluate("document.querySelector('.tiles').getBoundingClientRect().bottom") <= height
    assert "2. Closed-book control" in text_of(chromium)
    assert text_of(chromium, ".bars").startswith("This study 0.010 Closed-book control 0.210 The base rate")


def test_the_worst_miss_comes_first_and_opens_with_its_evidence(chromium, written):
    chromium.open(written(ROWS, episode))
    for shown in (
        "This study 0.410",
        "Guessing 0.250",
        "4 episodes in all 2 scored on an answer 1 unresolved 1 spoiled",
        "4 searches and 8 fetches",
        "counts 2 yes/no",
    ):
        assert shown in text_of(chromium)
    assert chromium.evaluate(LISTED) == ["Q1", "Q0", "Q2", "Q3"]
    assert "Hmm." not in text_of(chromium)

    chromium.evaluate("document.querySelector('#table tbody a').click()")
    opened = text_of(chromium, ".open")
    for shown in (
        "Scored on an answer · passed the audit",
        "Hmm.",
        "Searched",
        "The page's text.",
        "cutoff 2026-01-15",
    ):
        assert shown in opened
    assert ("show episode-1 --study study" in opened, chromium.evaluate("location.hash")) == (True, "#q=1")
    marks = chromium.evaluate("[...document.querySelectorAll('.open circle')].map(c => c.getAttribute('cx'))")
    assert marks == ["0.0%", "83.3%", "100.0%"]
    assert (text_of(chromium, ".open .said strong"), text_of(chromium, ".open .said li")) == ("Bold", "one")


def test_the_table_is_filtered_sorted_and_downloaded(chromium, written, run, tmp_path):
    path = written(ROWS, lambda question, n: None if question.id == "0" else episode(question, n))
    chromium.open(path)

    states = [choose(chromium, "state", state) for state in ("scored", "unresolved", "spoiled", "guess", "")]
    assert states[:4] == [["Q1", "Q0"], ["Q3"], ["Q2"], ["Q0"]]
    assert (choose(chromium, "words", "q3"), text_of(chromium, "#shown")) == (["Q3"], "1 of 4 questions")
    choose(chromium, "words", "")
    for column, order in (
        (0, ["Q0", "Q1", "Q2", "Q3"]),
        (0, ["Q3", "Q2", "Q1", "Q0"]),
        (4, ["Q0", "Q1", "Q2", "Q3"]),
    ):
        chromium.evaluate(f"table.tHead.querySelectorAll('button')[{column}].click()")
        assert chromium.evaluate(LISTED) == order

    run("score", path.parent, "--csv", tmp_path / "t.csv")
    link = chromium.evaluate("document.querySelector('a[download]').href")
    assert base64.b64decode(link.partition(",")[2]) == (tmp_path / "t.csv").read_bytes()


@pytest.mark.parametrize("scripts", [True, False])
def test_a_rows_link_opens_it_and_the_calibration_opens_by_keyboard(chromium, written, scripts):
    chromium.open(written(ROWS, episode), scripts=scripts, fragment="#q=2")
    assert "It redoes what is spoiled" in text_of(chromium, '[id="q=2"]')
    assert chromium.evaluate("document.getElementById('filters').hidden") != scripts
    chromium.evaluate("document.querySelector('#calibration summary').focus()")
    chromium.send("Input.dispatchKeyEvent", type="keyDown", key="Enter", windowsVirtualKeyCode=13, text="\r")
    assert "90–100% 2 2 90% 50%" in text_of(chromium, "#calibration")


def test_a_row_shows_its_rollouts_spread_and_those_that_fell_short(chromium, written):
    given = [0.2, 0.996, None, {"reasons": ["R"]}]
    chromium.open(written(ROWS[:1], lambda _, rollout: given[rollout], rollouts=4))
    assert (
        "60% rollouts: 20% to 99.6% 1 of 4: with no answer, scored as a guess 1 of 4: spoiled "
        "Yes 0.297 1.2 × a guess mean of 3" in text_of(chromium, "#table tbody")
    )


def test_each_type_is_drawn_in_its_own_way(chromium, written):
    asked = [
        {"id": "c", "question": "C?", "options": ["x", "y"], "outcome": "y"},
        {"id": "n", "question": "N?", "range_min": 0, "range_max": 10, "outcome": 8},
    ]
    given = {"c": {"x": 0.75, "y": 0.25}, "n": {"0.1": 1, "0.25": 2, "0.5": 3, "0.75": 4, "0.9": 5}}
    chromium.open(written(asked, lambda question, _: {"forecast": given[question.id]}), fragment="#q=c")
    assert text_of(chromium, ".options") == "x 75% y ✓ came true 25%"
    assert chromium.evaluate("[...document.querySelectorAll('.track i')].map(bar => bar.style.width)") == [
        "75%",
        "25%",
    ]
    assert chromium.evaluate("document.querySelector('.interval .pin').getAttribute('x1')") == "80.0%"


@pytest.mark.parametrize(("width", "scheme"), [(1200, "light"), (360, "dark")])
def test_text_stays_text_and_nothing_is_loaded_or_overflows(chromium, written, width, scheme):
    path = written(ROWS, episode, "--by", "question")
    chromium.open(path, width, scheme=scheme)
    chromium.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    chromium.evaluate("document.querySelectorAll('#table tbody th a').forEach(each => each.click())")
    assert chromium.evaluate("document.querySelectorAll('script, img, iframe, link').length") == 1
    links = chromium.evaluate("[...document.links].map(link => link.getAttribute('href'))")
    assert {each for each in links if not each.startswith(("#", "data:text/csv"))} == {
        "https://example.com/a",
        "http://127.0.0.1:9/y",
    }
    assert chromium.evaluate("document.querySelector('.record a').textContent")[:60] == HOSTILE[:60]
    assert "\u202e" not in chromium.evaluate("document.documentElement.textContent")
    requests = [
        each["params"]["request"]["url"] for each in chromium.events if each["method"].endswith("WillBeSent")
    ]
    assert requests == [path.as_uri()]
    assert chromium.evaluate("document.documentElement.scrollWidth") <= width
    shade = int(re.search(r"\d+", chromium.evaluate("getComputedStyle(document.body).backgroundColor"))[0])
    assert (shade < 128) == (scheme == "dark")


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (episode, "Give --resolutions"),
        (lambda *_: ..., "No episode has been run"),
        (lambda *_: {"reasons": ["R"]}, "Every episode is spoiled"),
    ],
    ids=["unresolved", "not run", "spoiled"],
)
def test_it_says_what_to_do_when_nothing_can_be_scored(written, given, words):
    html = written([row | {"outcome": None} for row in ROWS], given).read_text()
    assert (words in html, "--resolutions" in html) == (True, given is episode)
    assert ("The forecasts" in html, "Hmm." in html) == (given is episode,) * 2


@pytest.mark.parametrize(("share", "searches"), [(8_000, 20), (1_000, 1)])
def test_the_worst_misses_keep_their_evidence_and_the_rest_share_the_room(
    written, monkeypatch, share, searches
):
    monkeypatch.setattr(question_table, "WORST_MISSES_BYTES", 1)
    monkeypatch.setattr(question_table, "OTHER_ROWS_BYTES", 20 * share)
    hits = [hit(str(n), snippet="<é>" * 700) for n in range(20)]
    messages = [
        each for n in range(10) for each in exchange("backsearch", {"query": f"query {n}"}, {"hits": hits})
    ]
    long = {"messages": messages, "answer": "Start " + "&" * 50_000 + " Probability: 0.5"}
    asked = [{"id": n, "question": f"Q{n}?", "outcome": 0} for n in range(20)]
    html = written(asked, lambda question, _: long | {"forecast": int(question.id) / 20}).read_text()
    _, worst, *others = html.split("<tbody id=")
    assert ("Q19?" in worst, worst.count("Title 19")) == (True, 10)
    assert max(len(row.encode()) for row in others[:-1]) <= max(share, 2_500)
    assert [html.count(each) for each in ("query 9", "Probability: 0.5", "backsearch show")] == [
        searches,
        20,
        20,
    ]


def test_a_link_is_made_from_the_id_and_can_be_copied(chromium, written):
    names = ["questions", "q1", "a b&c+é#%20", "q0"]
    path = written([{"id": name, "question": f"Q{n}?"} for n, name in enumerate(names)], lambda *_: 0.3)
    chromium.open(path)
    links = chromium.evaluate("[...document.querySelectorAll('.link a')].map(link => link.hash)")
    for number, link in enumerate(links):
        chromium.evaluate(f"location.hash = '{link}'")
        wait_until(lambda n=number: chromium.evaluate("document.querySelectorAll('.open').length") == n + 1)
    assert links[1] == "#q=q1"
    chromium.evaluate("navigator.clipboard.writeText = async text => { window.copied = text }")
    chromium.evaluate("document.querySelectorAll('.link button')[1].click()")
    assert chromium.evaluate("copied") == f"{path.as_uri()}#q=q1"


def test_the_filter_and_the_sort_are_kept_in_the_address(chromium, written, tmp_path):
    chromium.open(written(ROWS, episode))
    choose(chromium, "state", "scored")
    chromium.evaluate("table.tHead.querySelector('button').click()")
    assert chromium.evaluate("location.hash") == "#state=scored&sort=1"
    (tmp_path / "away.html").write_text("Away")
    chromium.open(tmp_path / "away.html")
    chromium.go_back()
    assert chromium.evaluate("state.value") == "scored"
    assert chromium.evaluate(LISTED) == ["Q0", "Q1"]


def test_types_are_ranked_against_a_guess_and_the_whole_question_is_searched(chromium, written):
    asked = [
        {"id": "Łódź-7", "question": "Q0 " + "long " * 80 + "Malmö?", "outcome": 0},
        {"id": "n", "question": "Q1?", "range_min": 0, "range_max": 10, "outcome": 8, "topic": ["Économie"]},
    ]
    given = {"Łódź-7": 0.8, "n": {"0.1": 1, "0.25": 2, "0.5": 3, "0.75": 4, "0.9": 5}}
    chromium.open(written(asked, lambda question, _: {"forecast": given[question.id]}))
    assert chromium.evaluate(LISTED) == ["Q1", "Q0"]  # a pinball loss of 0.21 before a Brier score of 0.64
    found = [choose(chromium, "words", each) for each in ("malmo", "LODZ-7", "economie", "pinball", "")]
    assert found == [["Q0"], ["Q0"], [], ["Q1"], ["Q1", "Q0"]]
    assert choose(chromium, "type", "binary") == ["Q0"]
    chromium.evaluate("table.tBodies[1].querySelector('a').click()")
    assert "Malmö?" in text_of(chromium, ".open")


def test_a_row_shows_the_other_studies_and_they_sort_by_how_far_they_differ(chromium, written, study):
    def unaided(question, rollout):
        return {"forecast": [0.8, 0.6, 0.9, 0.1][int(question.id)], "answer": "From memory."}

    control = study(ROWS, unaided, "c", closed_book=True)
    chromium.open(written(ROWS, lambda *_: 0.9, control, model="scripted", prompt="P"))
    chromium.evaluate("document.querySelector('.rivals button').click()")
    assert chromium.evaluate(LISTED) == ["Q3", "Q1", "Q0", "Q2"]
    chromium.evaluate("document.querySelector('#table tbody a').click()")
    assert (text_of(chromium, ".open .rivals"), text_of(chromium, ".open .rival .said")) == (
        "80 points Control: 10%",
        "From memory.",
    )


def test_on_a_phone_a_models_table_and_sums_stay_whole(chromium, written):
    table = "\n".join("|".join([cell] * 9) for cell in ("Year", "-", "1234567.89"))
    answer = {"answer": f"2*3*4 is *not* 2**3**4, but **is** p*(1-p)*2.\n\n{table}"}
    chromium.open(written(ROWS[:1], lambda *_: answer), 360, fragment="#q=0")
    assert text_of(chromium, ".said p") == "2*3*4 is not 2**3**4, but is p*(1-p)*2."
    assert chromium.evaluate("document.querySelector('.said td').offsetHeight") < 30
    assert chromium.evaluate("document.documentElement.scrollWidth") <= 360


def test_all_that_went_wrong_has_one_count_one_filter_and_advice(chromium, written):
    given = [0.9, ended("declined"), None, ended("time_limit", seconds=60), ...]
    asked = [{"id": n, "question": f"Q{n}?", "outcome": 1} for n in range(5)]
    chromium.open(written(asked, lambda question, _: given[int(question.id)]))
    assert text_of(chromium, "#went-wrong h2") == "What went wrong in 3 episodes"
    section = text_of(chromium, "#went-wrong")
    assert (section.count("--prompt"), section.count("--model"), section.count("--timeout")) == (2, 2, 1)
    chromium.evaluate("document.querySelector('#went-wrong a').click()")
    wait_until(lambda: chromium.evaluate(LISTED) == ["Q1", "Q2", "Q3"])
    for name, advice in (("1", "--prompt"), ("2", "--prompt"), ("3", "--timeout")):
        chromium.evaluate(f"document.getElementById('q={name}').querySelector('a').click()")
        assert advice in text_of(chromium, f'[id="q={name}"] article')


@pytest.mark.parametrize(
    ("words", "listed"),
    [
        ("sport", ["Q1", "Q2"]),
        ("trans", ["Q0"]),
        ("port", []),
        ("sport fund", ["Q1"]),
        ("planted", []),
        ("invented", []),
        ("unresolved", ["Q2"]),
        ("利率", ["Q3"]),
        ("gdp", ["Q3"]),
    ],
)
def test_a_search_matches_the_starts_of_words_in_what_is_shown(chromium, written, words, listed):
    texts = ["Q0 transport?", "Q1 Sports funding?", "Q2 (e-sport)?", "Q3 央行利率和GDP?"]
    asked = [{"question": text, "outcome": 1, "note": "sport planted"} for text in texts]
    asked[2]["outcome"] = None
    chromium.open(written(asked, lambda *_: 0.3))
    assert choose(chromium, "words", words) == listed


def test_the_column_of_by_is_shown_in_each_row_and_so_can_be_searched(chromium, written):
    asked = [{"id": n, "question": f"Q{n}?", "topic": topic} for n, topic in enumerate(["Économie", "Sport"])]
    chromium.open(written(asked, lambda *_: 0.3, "--by", "topic"))
    assert choose(chromium, "words", "economie") == ["Q0"]


def test_a_row_shows_its_price_and_whatever_it_is_sorted_by(chromium, written, study, tmp_path):
    asked = [{"id": n, "question": f"Q{n}?", "outcome": 1} for n in range(3)]
    control = study(asked, lambda question, _: [0.5, 0.1, 0.7][int(question.id)], "c", closed_book=True)
    (tmp_path / "p.csv").write_text("id,time,price\n0,2026-01-15,0.6\n1,2026-01-02,0.4\n2,2026-01-16,1")
    flags = control, "--crowd", tmp_path / "p.csv"
    chromium.open(written(asked, lambda *_: 0.8, *flags, model="scripted", prompt="P"))
    for column, shown in (
        ("crowd", ["40% stale", "60%", "–"]),
        ("rivals", ["70 points Control: 10%", "30 points Control: 50%", "10 points Control: 70%"]),
        ("loss", ["0.040 0.2 × a guess"] * 3),
    ):
        chromium.evaluate(f"document.querySelector('th.{column} button').click()")
        cells = chromium.evaluate(f"[...document.querySelectorAll('td.{column}')].map(td => td.innerText)")
        assert [" ".join(cell.split()) for cell in cells] == shown
    assert "no win: the crowd's prices were a median of 156 hours" in text_of(chromium, ".headline")
    for shown in ("-0.220", "no price by their cutoff 1 of 3", "old at the cutoff 1 of 3"):
        assert shown in text_of(chromium, "#crowd")


def test_rollouts_that_have_not_run_are_marked(chromium, written):
    chromium.open(written(ROWS[:2], lambda question, n: ... if question.id == "1" and n else 0.5, rollouts=3))
    assert choose(chromium, "state", "not_run") == ["Q1"]
    chromium.evaluate("document.getElementById('q=1').querySelector('a').click()")
    for shown in ("2 of 3: not run", "Not run · rollout 1, 2"):
        assert shown in text_of(chromium, ".open")


@pytest.mark.parametrize(
    ("fragment", "count", "notice"),
    [
        ("#state=unresolved", 1, ""),
        ("#words=zebra", 0, "Nothing matches this filter."),
        ("#q=%3Cb%3E9", 4, "This report has no question with the id “<b>9”."),
        ("#state=lost", 4, "This report has no state “lost”."),
    ],
)
def test_a_link_without_a_known_id_opens_at_the_table_and_says_what_it_found(
    chromium, written, fragment, count, notice
):
    chromium.open(written(ROWS, episode), 360, 640, fragment=fragment)
    assert (text_of(chromium, "#shown"), text_of(chromium, "#notice")) == (f"{count} of 4 questions", notice)
    assert 0 < chromium.evaluate("notice.getBoundingClientRect().bottom") < 640


def test_following_a_rows_link_keeps_the_filter_and_copied_goes_away(chromium, written):
    chromium.open(written(ROWS, episode), fragment="#state=scored")
    chromium.evaluate("document.querySelector('#table tbody a').click()")
    chromium.evaluate("document.querySelector('.open .link a').click()")
    assert (chromium.evaluate(LISTED), chromium.evaluate("location.hash")) == (
        ["Q1", "Q0"],
        "#q=1&state=scored",
    )
    # The test holds the timer, so that it sees both labels however busy the machine is.
    chromium.evaluate(
        "navigator.clipboard.writeText = async () => {}; setTimeout = f => { window.later = f }"
    )
    chromium.evaluate("document.querySelector('.open .link button').click()")
    assert text_of(chromium, ".open .link button") == "Copied"
    chromium.evaluate("later()")
    assert text_of(chromium, ".open .link button") == "Copy link"


@pytest.mark.parametrize("width", [320, 360])
def test_on_a_phone_the_score_and_the_tables_stay_whole(chromium, written, study, width):
    asked = [
        {"id": n, "question": f"Q{n}?", "as_of": CUTOFF, "outcome": n % 2, "crowd": 0.4} for n in range(11)
    ]
    other = study(asked, lambda *_: 0.6, "other")
    chromium.open(written(asked, lambda question, _: int(question.id) / 10, other), width, 568, "dark")
    chromium.evaluate("calibration.open = true")
    lines = """[...document.querySelectorAll('.score b, #calibration tr > *')].map(cell => {
        const range = new Range(); range.selectNodeContents(cell); return range.getClientRects().length })"""
    assert max(chromium.evaluate(lines)) == 1
    assert "Questions" in text_of(chromium, "#calibration")
    spill = "[...document.querySelectorAll('table')].map(t => t.scrollWidth - t.parentNode.clientWidth)"
    assert max(chromium.evaluate(spill)) <= 0


def test_each_dot_gives_its_count_and_no_caption_names_a_colour(chromium, written):
    asked = [{"id": n, "question": f"Q{n}?", "outcome": n % 2} for n in range(7)]
    chromium.open(written(asked, lambda question, _: 0.2 if int(question.id) < 5 else 0.9), scheme="dark")
    assert chromium.evaluate("[...document.querySelectorAll('.count')].map(n => n.textContent)") == ["5", "2"]
    caption = text_of(chromium, ".panels")
    assert ("95% interval" in caption, "black" in caption) == (True, False)


def test_messages_are_read_however_a_server_spelt_them(written):
    call = {"id": "7", "function": {"name": "price", "arguments": {"ticker": "VFER"}}}
    messages = [
        {"role": "user", "content": [{"type": "text", "text": "Q?"}]},
        {"role": "assistant", "content": [{"type": "text", "text": "Let me look."}], "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "7", "content": "42.06"},
        {"role": "assistant", "content": "Probability: 0.5", "tool_calls": None},
    ]
    html = written(ROWS[:1], lambda *_: {"messages": messages}).read_text()
    assert [shown for shown in ("Let me look.", "Called price", "VFER", "42.06") if shown not in html] == []


def press_tab(tab):
    tab.send("Input.dispatchKeyEvent", type="keyDown", key="Tab", windowsVirtualKeyCode=9)


def test_back_undoes_each_filter_and_sort_and_a_whole_search_at_once(chromium, written):
    chromium.open(written(ROWS, episode))
    chromium.send("Page.resetNavigationHistory")  # a full history drops the entries that a script made
    seen = [chromium.evaluate(LISTED), choose(chromium, "state", "scored")]
    chromium.evaluate("table.tHead.querySelector('button').click()")
    seen.append(chromium.evaluate(LISTED))
    assert [choose(chromium, "words", typed) for typed in ("q", "q1")][-1] == ["Q1"]
    assert seen == [["Q1", "Q0", "Q2", "Q3"], ["Q1", "Q0"], ["Q0", "Q1"]]
    for listed in reversed(seen):
        chromium.step_back()
        wait_until(lambda listed=listed: chromium.evaluate(LISTED) == listed)
    assert (chromium.evaluate("state.value"), chromium.evaluate("location.hash")) == ("", "")


def test_a_link_to_a_section_keeps_the_filter(chromium, written):
    chromium.open(written(ROWS, episode), fragment="#state=spoiled")
    chromium.evaluate("document.querySelector('a[href=\"#went-wrong\"]').click()")
    wait_until(lambda: chromium.evaluate("history.state + location.hash") == "state=spoiled#went-wrong")
    assert chromium.evaluate(LISTED) == ["Q2"]


@pytest.mark.parametrize(("fragment", "place"), [("#sort=-1", "#questions"), ("#q=2&sort=-1", '[id="q=2"]')])
def test_after_a_link_with_a_sort_tab_goes_on_from_where_it_led(chromium, written, fragment, place):
    chromium.open(written(ROWS, episode), fragment=fragment)
    press_tab(chromium)
    assert chromium.evaluate(f"document.querySelector('{place}').contains(document.activeElement)")


def test_an_answer_after_only_bad_requests_is_shown_as_scored(chromium, written):
    fields = {"forecast": 0.9, "stop": "answered", "reasons": ["x"], "reason_codes": ["only_bad_requests"]}
    chromium.open(written([{"id": 0, "question": "Q?", "outcome": 0}], lambda *_: fields), fragment="#q=0")
    assert text_of(chromium, ".tiles") == "1 episode in all 1 scored on an answer 0 spoiled"
    row = text_of(chromium, ".open")
    assert ("Scored on an answer · said 90%" in row, "no answer" in row) == (True, False)


def test_a_control_without_a_forecast_says_why(chromium, written, study):
    given = [{"reasons": ["R"]}, None, ..., 0.5]
    control = study(ROWS, lambda question, _: given[int(question.id)], "c", closed_book=True)
    chromium.open(written(ROWS, lambda *_: 0.9, control, model="scripted", prompt="P"))
    for number, words in enumerate(["spoiled", "with no answer, scored as a guess", "not run"]):
        assert f"Control: {words}" in text_of(chromium, f'[id="q={number}"] .rivals')


def test_the_plot_runs_towards_the_close_and_has_only_the_questions_with_a_price(chromium, written, tmp_path):
    asked = [{"id": n, "question": f"Q{n}?", "close_time": "2026-02-01", "outcome": 1} for n in range(3)]
    asked.append({"id": "n", "question": "N?", "close_time": "2026-02-01", "type": "text", "outcome": "x"})

    def forecast(question, rollout):
        return {"0": 0.8, "1": 0.8, "2": 0, "n": {"forecast": {"x": 1}}}[question.group]

    (tmp_path / "p.csv").write_text("id,time,price\n0,2026-01-24,0.5\n1,2026-01-24,0.5")
    flags = "--crowd", tmp_path / "p.csv", "--by", "days_before"
    chromium.open(written(asked, forecast, *flags, options=QuestionOptions(days_before=[1, 7, 30])))
    points = chromium.evaluate(
        "[...breakdown.querySelectorAll('circle')].map(c => [c.textContent, c.cx.baseVal.value])"
    )
    ours, crowd = "This study: 0.040", "The crowd: 0.250"
    assert points == [[ours, 65], [ours, 205], [ours, 345], [crowd, 205], [crowd, 345]]
    assert "the same 2 questions" in text_of(chromium, "figcaption")
    assert "the same 4 questions" in text_of(chromium, "#breakdown p")


def market_study(home):
    """Write 30 invented markets, with a price for each day. Every third resolves Yes."""
    rows = ["id,question,open_time,close_time,resolved_at,outcome"]
    for n in range(30):
        outcome = "No" if n % 3 else "Yes"
        rows.append(f"m{n},Will Veldmark bill {n} pass?,2026-01-06T12:00:00Z,2026-02-20,2026-02-21,{outcome}")
    rows.append("early,Will Veldmark bill 30 pass?,2026-01-06T12:00:00Z,2090-06-01,2026-02-21,Yes")
    rows.append("old,Will Veldmark bill 31 pass?,2020-01-06T12:00:00Z,2026-02-20,2026-02-21,No")
    (home.workdir / "markets.csv").write_text("\n".join(rows))
    prices = ["id,time,price"]
    for n in range(30):
        for day in range(6, 20):
            miss = 0.55 - 0.015 * day + 0.02 * (n % 5)
            prices.append(f"m{n},2026-01-{day:02}T23:00:00Z,{miss if n % 3 else 1 - miss:.2f}")
    (home.workdir / "prices.csv").write_text("\n".join(prices))


def learning_forecaster(request):
    """With the archive, learn more by the day. Be sure and wrong on bill 7, and give no answer on bill 8."""
    number = int(re.search(r"bill (\d+)", said_in(request)[0])[1])
    miss = 0.4 + 0.02 * (number % 4)
    if tools_in(request):
        if not (results := list(results_in(request).values())):
            return "backsearch", {"query": "Veldmark central bank rate"}
        miss -= 0.016 * int(json.loads(results[0])["as_of"][-2:])
        if number == 8:
            return "It is hard to say."
        if number == 7:
            miss = 0.95
    return f"Probability: {miss if number % 3 else 1 - miss:.2f}"


@pytest.mark.hermes
def test_the_report_of_a_real_run(chromium, command, home, model):
    market_study(home)
    model.policy = learning_forecaster
    assert command("run", "markets.csv", "--out", "study", "--days-after-open", "1,7,14")[0] == 0
    assert command("run", "study", "--out", "control", "--closed-book")[0] == 0
    flags = "study", "control", "--crowd", "prices.csv", "--by", "days_after_open"
    assert command("report", *flags)[0] == 0
    found, printed = json.loads(command("score", *flags, "--json")[1]), command("score", *flags)[1]

    for width in (1200, 1000, 360):
        chromium.open(home.workdir / "study/report.html", width)
        assert " ".join(found["verdict"]) in text_of(chromium, "header")
        tiles = chromium.evaluate("[...document.querySelectorAll('.tiles li')].map(li => li.textContent)")
        assert tiles == [
            "96 episodes in all",
            "87 scored on an answer",
            "3 with no answer, scored as a guess",
            "3 settled early",
            "0 spoiled",
            "3 skipped",
        ]
        assert chromium.evaluate("document.querySelector('#table tbody th').offsetWidth") > 200
        assert "96 episodes: " + "; ".join(tiles[1:]) in printed
        assert chromium.evaluate("document.documentElement.scrollWidth") <= width

    points = "[...document.querySelectorAll('#breakdown circle')].map(point => point.textContent)"
    ours, theirs = (study["by"].values() for study in found["studies"])
    assert chromium.evaluate(points) == [
        *(f"This study: {row['brier']:.3f}" for row in ours),
        *(f"Closed-book control: {row['brier']:.3f}" for row in theirs),
        *(f"The crowd: {row['crowd']['brier']:.3f}" for row in ours),
    ]

    chromium.evaluate("document.querySelector('header .needs-script a').click()")
    wait_until(lambda: chromium.evaluate("document.querySelector('th.lost').ariaSort") == "descending")
    cells = chromium.evaluate("[...document.querySelectorAll('td.lost')].map(cell => cell.innerText)")
    lost = [float(cell) for cell in cells[:90]]
    assert (lost, cells[90:]) == (pytest.approx(sorted(lost, reverse=True), abs=2e-3), ["–"] * 6)
    assert sum(lost) / 90 == pytest.approx(found["crowd"]["difference"], abs=1e-3)
    assert "m7@2026-01-19" in text_of(chromium, "#table tbody")
