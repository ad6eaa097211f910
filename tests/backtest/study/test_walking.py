"""The user's own answer and tools, and chains of episodes. Everything here is invented."""

import json
import re

import pytest

from helpers import CUTOFF, lines, wait_until, write_questions
from standin.model import replying, results_in, said_in

pytestmark = pytest.mark.hermes

DESK = """
from __future__ import annotations
from datetime import date
from typing import Literal
from pydantic import BaseModel, Field

class Answer(BaseModel):
    side: Literal["long", "flat", "short"]
    conviction: float = Field(ge=0, le=1)

def price(ticker: str, days: int | None = None, *, as_of: date) -> str:
    'The last closes.'
    return f"{ticker} on {as_of:%d %b}: {100 / len(ticker)}"

TOOLS = [price]
"""
PRICE = ("price", {"ticker": "AA", "as_of": "2026-09-01"})
LONG = 'Answer: {"side": "long", "conviction": 0.5}'


@pytest.fixture
def desk(home):
    write_questions(home, 1)
    (home.workdir / "desk.py").write_text(DESK)
    return home.workdir / "desk.py"


def test_own_tools_get_the_pin_and_are_recorded_shown_and_replayed(here, command, home, model, desk):
    steps = [("price", {"days": "x"}), PRICE, LONG.replace("long", "up"), LONG]
    model.policy = replying(*steps)
    assert here("--define", desk)[0] == 0
    (result,) = lines(home)
    assert (result["forecast"], result["asked_again"]) == ({"side": "long", "conviction": 0.5}, 1)
    refused, shown = results_in(model.unscripted[-1]).values()
    assert ("ticker: Field required" in refused, shown) == (True, "AA on 15 Jan: 50.0")
    assert model.unscripted[0]["tools"][-1]["function"]["parameters"] == {
        "type": "object",
        "required": ["ticker"],
        "properties": {"ticker": {"type": "string"}, "days": {"type": "integer"}},
    }
    assert "your own tool price" in command("audit", "--study", "study")[1]
    assert shown in command("show", "--study", "study")[1]
    assert command("report", "study")[0] == command("score", "study", "--csv", "t.csv")[0] == 0
    assert shown in (home.workdir / "study/report.html").read_text()
    assert ",long,0.5," in (home.workdir / "t.csv").read_text()

    assert "Give --define" in command("run", "--replay", "study", "--out", "again")[1]
    desk.write_text(DESK.replace("100 / len(ticker)", "1 / 0"))
    model.policy = replying(*steps)
    assert command("run", "--replay", "study", "--out", "again", "--define", desk)[0] == 0
    assert lines(home, "again")[0]["messages"] == result["messages"]

    for old, new, name in (
        ("ge=0", "ge=-1", "answer_schema was"),
        ("ticker: str", "ticker: int", "tools was"),
    ):
        desk.write_text(DESK.replace(old, new))
        assert name in here("--define", desk)[1]


def test_a_tool_that_raises_fails_the_episode_and_its_message_is_not_shown(here, command, home, model, desk):
    desk.write_text(DESK.replace("return f", "raise KeyError('PLANTED')\n    f"))
    model.policy = replying(PRICE, LONG)
    assert here("--define", desk)[0] == command("audit", "--study", "study")[0] == 1
    assert [(each["stop"], each["reasons"][0]) for each in lines(home)] == [
        ("failed", "your tool price raised KeyError: 'PLANTED'")
    ]
    assert ("price failed" in str(model.unscripted), "PLANTED" in str(model.unscripted)) == (True, False)


def test_a_tool_that_hangs_does_not_outlast_the_time_limit(here, home, model, desk):
    desk.write_text(DESK.replace("return f", "import threading; threading.Event().wait()\n    f"))
    model.policy = replying(PRICE, LONG)
    here("--define", desk, "--timeout", "1", "--closed-book")
    assert lines(home)[0]["stop"] == "cancelled"


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (", *, as_of: date", "", "no parameter as_of"),
        ("ticker: str", "ticker", "needs a type annotation"),
        ("price", "backsearch", "already has a tool"),
        ("[price]", "price", "list of functions"),
        ("(BaseModel)", "", "derived from"),
        ("TOOLS = ", "1 / 0, ", "at line 15 with ZeroDivisionError"),
    ],
)
def test_bad_definitions_are_refused_before_the_run(here, model, desk, old, new, words):
    desk.write_text(DESK.replace(old, new))
    code, output = here("--define", desk)
    assert (code, words in output, model.unscripted) == (1, True, []), output


def write_days(home, days, later=""):
    """The latest day first, so that the file's order is no help."""
    rows = [
        f"{name}{day},{name},Will {name} rise{later * (day > 11)}?,2026-01-{day},PLANTED"
        for day in days
        for name in "AB"
    ]
    (home.workdir / "q.csv").write_text("\n".join(["id,ticker,question,as_of,outcome", *reversed(rows)]))


def signing(request):
    """A policy whose answer names its ticker and its day."""
    day = re.search(r"treat 2026-01-(\d+) as today", str(request))[1]
    return f"<{said_in(request)[0][15]}{day}>\nProbability: 0.5"


def carried(result):
    return re.findall(r"<(\w+)>", result["messages"][1]["content"])


def test_an_episode_sees_only_its_own_chains_latest_earlier_answers(here, home, model):
    write_days(home, range(10, 17))
    with (home.workdir / "q.csv").open("a") as file:
        file.write("\nsame-day,A,Will A fall?,2026-01-16,")
    model.policy = signing
    assert here("--carry", "ticker")[0] == 0
    seen = {each["id"]: carried(each) for each in lines(home)}
    assert (seen["A10"], seen["B12"]) == ([], ["B10", "B11"])
    assert seen["A16"] == seen["same-day"] == ["A11", "A12", "A13", "A14", "A15"]
    assert "PLANTED" not in str(model.unscripted)


def test_whatever_later_rows_hold_earlier_requests_are_byte_identical(command, home, model):
    model.policy, sent = signing, []
    for out, days, later in (("a", range(10, 13), ""), ("b", range(10, 15), " after the crash")):
        write_days(home, days, later)
        model.unscripted.clear()
        assert command("run", "q.csv", "--out", out, "--carry", "ticker")[0] == 0
        sent.append(sorted(json.dumps(each) for each in model.unscripted if signing(each)[2:4] <= "11"))
    assert (sent[0], len(sent[0])) == (sent[1], 4)


def test_a_spoiled_episode_holds_up_its_chain_and_only_later_days_can_be_added(here, command, home, model):
    write_days(home, range(10, 13))
    model.policy = lambda request: 400 if signing(request).startswith("<A11") else signing(request)
    assert "holds up" in here("--carry", "ticker")[1]
    assert sorted(each["id"] for each in lines(home) if each["clean"]) == ["A10", "B10", "B11", "B12"]
    model.policy = signing
    write_days(home, range(10, 14))
    assert here("--carry", "ticker")[0] == 0
    assert {each["id"]: carried(each) for each in lines(home)}["A13"] == ["A10", "A11", "A12"]

    assert command("run", "--replay", "study", "--out", "again")[0] == 0
    before, after = (
        {each["id"]: each["messages"] for each in lines(home, name)} for name in ("study", "again")
    )
    assert before == after
    with (home.workdir / "q.csv").open("a") as file:
        file.write("\nA9,A,Will A rise?,2026-01-09,")
    assert "2026-01-09 cannot be added before it" in here("--carry", "ticker")[1]
    assert "would give it away" in here("--carry", "outcome")[1]


def test_a_shard_has_whole_chains_and_a_rollout_sees_no_other(here, home, model):
    write_days(home, range(10, 12))
    model.policy = lambda request: f"<n{len(model.unscripted)}>\nProbability: 0.5"
    for shard in ("0/3", "1/3", "2/3"):
        assert here("--carry", "ticker", "--rollouts", "2", "--shard", shard, "--workers", "1")[0] == 0
    results = {(each["id"], each["rollout"]): each for each in lines(home)}
    for name, rollout in [("A", 0), ("A", 1), ("B", 0), ("B", 1)]:
        assert carried(results[f"{name}11", rollout]) == re.findall(
            r"n\d+", results[f"{name}10", rollout]["answer"]
        )


def test_a_chain_keeps_its_order_after_a_kill(here, home, model):
    write_days(home, range(10, 13))
    model.policy = lambda request: (
        signing(request) if "10>" in signing(request) else model.stopped.wait() and ""
    )
    with home.start(
        "backsearch",
        "run",
        "q.csv",
        "--out",
        "study",
        "--carry",
        "ticker",
        quiet=True,
        BACKSEARCH_MODEL_CUTOFF="2025-03",
    ) as first:
        wait_until(lambda: len(model.unscripted) == 4)
        first.kill()
    model.policy = signing
    assert here("--carry", "ticker")[0] == 0
    assert {each["id"]: carried(each) for each in lines(home)}["B12"] == ["B10", "B11"]


def test_one_question_is_updated_as_its_close_comes_nearer(here, home, model):
    (home.workdir / "q.csv").write_text("question,options,closes\nWho wins?,x|y,2026-01-16")
    assert here("--carry", "id", "--days-before", "7,1")[0] == 0
    first, second = lines(home)
    assert (second["as_of"], second["columns"]["days_before"]) == (CUTOFF, 1)
    assert f"As of 2026-01-09\n{first['answer']}" in second["messages"][1]["content"]


def test_a_sibling_that_hermes_would_hide_is_named(here, desk):
    desk.with_name("tools.py").write_text("RATE = 1")
    desk.write_text(DESK + "from tools import RATE")
    assert "in place of your tools.py" in here("--define", desk)[1]


def test_an_edit_between_two_runs_is_warned_of_and_kept(here, command, home, model, desk):
    model.policy = replying(LONG)
    for code, warns in ((DESK, False), (DESK + "# A comment.", False), (DESK.replace("100", "200"), True)):
        desk.write_text(code)
        assert ("code was edited" in here("--define", desk)[1]) == warns
    assert "code was edited" in command("score", "study")[1]


def test_a_default_that_format_2_kept_is_dropped_and_the_study_resumes(here, home, model, desk):
    model.policy = replying(LONG)
    desk.write_text(DESK.replace("days: int | None = None", "key: str = 'PLANTED'"))
    assert here("--define", desk)[0] == 0
    path = home.workdir / "study/study.json"
    old = json.loads(path.read_text()) | {"format": 2}
    old["tools"][0]["parameters"]["properties"]["key"]["description"] = "(default PLANTED)"
    path.write_text(json.dumps(old))
    assert (here("--define", desk)[0], "default PLANTED" in path.read_text()) == (0, False)
