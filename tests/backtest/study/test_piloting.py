"""Choosing, resuming, amending and sharing a study. All the questions are invented."""

import itertools
import json
import re
import shutil

import pytest

from helpers import CUTOFF, lines
from standin.model import Ending, forecaster, results_in, said_in
from standin.questions import forecastbench_round

pytestmark = pytest.mark.hermes

DECLINES = Ending("", "content_filter")


@pytest.fixture
def here(here):
    """With the output's spacing made even."""

    def run(*flags):
        code, output = here(*flags)
        return code, " ".join(output.split())

    return run


def write(home, rows, name="q.csv", head="id,question,as_of,outcome,topic"):
    (home.workdir / name).write_text("\n".join([head, *rows]))


def plain(numbers, outcome=1):
    return [f"q{n},Veldmark rate {n}?,{CUTOFF},{outcome},{'abc'[n % 3]}" for n in numbers]


def days(numbers):
    return [f"{name}{n},Will {name} rise on day {n}?,2026-01-1{n},1,{name}" for name in "xy" for n in numbers]


def asked(home, study="study"):
    return {each["id"] for each in json.loads((home.workdir / study / "study.json").read_text())["questions"]}


def by_number(steps):
    """A policy with a step for the number in each question."""
    return lambda request: steps.get(
        int(re.search(r"\d+", said_in(request)[0].rpartition("Question")[2])[0]), "Probability: 0.9"
    )


def test_the_models_own_failure_is_final_and_its_chain_goes_on(here, command, home, model):
    write(home, days(range(3)))
    model.policy = by_number({1: DECLINES})
    for expected in ("clean 4, spoiled 0, no answer 2", "to run 0"):
        code, output = here("--carry", "topic")
        assert (code, expected in output, len(model.unscripted)) == (0, True, 6), output
    assert json.loads(command("score", "study", "--json")[1])["brier"] == pytest.approx(0.09)


def test_the_summary_says_if_the_model_got_little_evidence(here, home, model):
    write(home, plain(range(2)))
    model.policy = lambda request: forecaster(request) if "rate 0" in str(request) else "Probability: 0.9"
    assert "in only 1 of 2 episodes" in here()[1]


@pytest.mark.parametrize(
    ("steps", "ended", "words"),
    [
        ({n: 400 for n in range(12) if n % 4 != 3}, 12, "again for the 9 missing"),
        (dict.fromkeys(range(12), Ending("Hmm", "length")), 10, "a higher --max-tokens"),
    ],
    ids=["a success resets the count", "none of ten is answered"],
)
def test_a_run_stops_only_when_going_on_is_hopeless(here, home, model, steps, ended, words):
    write(home, plain(range(12)))
    model.policy = by_number(steps)
    code, output = here("--workers", "1")
    assert (code, len(lines(home)), words in output) == (1, ended, True), output


def test_five_episodes_that_time_out_stop_the_run(here, home, model):
    write(home, plain(range(7)))
    model.policy = lambda request: model.stopped.wait() and ""
    output = here("--workers", "1", "--timeout", "0.2")[1]
    assert (len(lines(home)), "Give a longer --timeout" in output) == (5, True)


def test_a_resume_keeps_the_rollouts_and_projects_the_rest(here, home, model, archive):
    write(home, plain(range(10)))
    usage = {"prompt_tokens": 100, "completion_tokens": 7, "prompt_tokens_details": {"cached_tokens": 40}}
    model.policy = lambda request: Ending(forecaster(request), ..., usage=usage)
    assert "projected" not in here("--sample", "1", "--rollouts", "2", "--workers", "1")[1]
    output = here("--dry-run")[1]
    for shown in (
        "to run 18 projected for the rest, from 2 episodes done:",
        "tokens in 5,400, out 378 (cached input 2,160) requests searches 9, fetches 9 time about",
    ):
        assert shown in output


def test_files_are_joined_and_rows_are_chosen_by_column_and_outcome(command, home):
    write(home, plain(range(4)))
    write(home, plain(range(4, 9), outcome=""), "more.csv")
    write(home, ["q4,0", "q5,0", "q6,annulled"], "r.csv", "id,outcome")
    flags = "--where topic=A,b --where id=q1,q2,q3,q4,q5,q6,q7 --resolved --resolutions r.csv"
    assert command("run", "q.csv", "more.csv", "--out", "study", *flags.split())[0] == 0
    assert asked(home) == {"q1", "q3", "q4"}
    assert "no column sport" in command("run", "q.csv", "--out", "s", "--where", "sport=x")[1]


def test_the_outcomes_that_run_was_given_stay_in_the_folder(command, home):
    (home.workdir / "round.json").write_text(json.dumps(forecastbench_round()))
    write(home, ["m1,1"], "r.csv", "id,outcome")
    assert command("run", "round.json", "--out", "study", "--resolutions", "r.csv")[0] == 0
    (home.workdir / "r.csv").unlink()
    assert command("run", "round.json", "--out", "study")[0] == 0
    assert json.loads(command("score", "study", "--json")[1])["brier"] == pytest.approx(0.49)


def test_a_sample_depends_on_the_ids_and_the_seed_and_grows(command, here, home, model):
    model.policy = lambda request: "Probability: 0.3"
    rows = [*plain(range(30)), *(row.replace(CUTOFF, "2026-01-10") for row in plain(range(30)))]
    write(home, [*rows, *(f"old{n},Too early?,2025-06-01,1,a" for n in range(60))])
    write(home, reversed(rows), "other.csv")
    assert here("--sample", "2")[0] == 0
    small = asked(home)
    assert (len(small), len({name.partition("@")[0] for name in small})) == (4, 2)
    for out, flags in (("same", ["--model", "other", "--closed-book"]), ("unlike", ["--seed", "1"])):
        command("run", "other.csv", "--out", out, "--sample", "2", *flags)
        assert (asked(home, out) == small) == (out == "same")
    code, output = here("--sample", "3")
    assert (code, "already done 4 to run 2" in output, small < asked(home)) == (0, True, True)


def test_a_sample_of_chains_is_whole(here, home):
    write(home, days(range(3)))
    assert here("--sample", "1", "--carry", "topic")[0] == 0
    assert asked(home) in ({"x0", "x1", "x2"}, {"y0", "y1", "y2"})


def test_an_amendment_pays_only_for_what_changed_and_is_on_record(here, command, home, model):
    write(home, plain(range(3)))
    here()
    write(home, [*plain([0]), plain([1])[0].replace("rate", "tax")])
    model.policy = lambda request: "Probability: 1"
    assert (here()[0], "--amend" in here()[1]) == (1, True)
    listed = "to be redone (1): q1 to be dropped, though their results are kept (1): q2"
    assert (listed in here("--amend", "--dry-run")[1], asked(home)) == (True, {"q0", "q1", "q2"})
    assert "model was" in here("--amend", "--model", "other")[1]
    assert here("--amend")[0] == here()[0] == command("report", "study")[0] == 0
    assert [each["id"] for each in lines(home)[3:]] == ["q1"]
    found = json.loads(command("score", "study", "--json")[1])
    assert (found["brier"], found["redone"], found["amendments"][0]["dropped"]) == (
        pytest.approx(0.245),
        1,
        ["q2"],
    )
    for text in (command("score", "study")[1], (home.workdir / "study/report.html").read_text()):
        assert "1 question redone and 1 question dropped: q1, q2" in text

    write(home, [*plain([0, 2]), plain([1])[0].replace("rate", "tax")])
    assert "to run 0" in here()[1]  # dropping a question earns it no second try


@pytest.mark.parametrize("how", ["amended", "dropped", "lost"])
def test_the_later_days_of_a_chain_are_redone_with_a_middle_one(here, home, model, how):
    write(home, days(range(3)))
    model.policy = lambda request: "At first.\nProbability: 0.3"
    here("--carry", "topic")
    if how == "lost":
        kept = [json.dumps(each) + "\n" for each in lines(home) if each["id"] != "x1"]
        (home.workdir / "study/results.jsonl").write_text("".join(kept))
    else:
        rows = [row.replace("x rise on day 1", "x fall on day 1") for row in days(range(3))]
        write(home, [row for row in rows if how == "amended" or "fall" not in row])
    before, model.policy = len(lines(home)), lambda request: "Afresh.\nProbability: 0.3"
    assert here("--carry", "topic", "--amend")[0] == 0
    redone = lines(home)[before:]
    assert [each["id"] for each in redone] == ["x1", "x2"][how == "dropped" :]
    assert ("Afresh" in redone[-1]["messages"][1]["content"]) == (how != "dropped")
    assert "to run 0" in here("--carry", "topic")[1]


def test_a_studys_outcomes_cannot_be_what_is_carried(here, command, home):
    write(home, days(range(1)))
    here()
    of_study, of_file = (
        command("run", each, "--out", "b", "--carry", "outcome") for each in ("study", "q.csv")
    )
    assert (of_study[0], of_study) == (1, of_file)


@pytest.mark.parametrize("varies", [False, True], ids=["a model that repeats itself", "one that varies"])
def test_the_three_things_that_a_colleague_can_do(here, command, home, env, model, archive, varies):
    write(home, plain(range(2)))
    here()
    shutil.move(home.workdir / "study", home.workdir / "theirs")
    env(BACKSEARCH_STORE=home.path / "colleague.sqlite")
    paid, count = archive.billed, itertools.count()
    assert command("audit", "--study", "theirs")[0] == command("score", "theirs")[0] == 0

    def policy(request):
        is_reworded = varies and not results_in(request)
        return (
            ("backsearch", {"query": f"Veldmark rate try{next(count)}"})
            if is_reworded
            else forecaster(request)
        )

    model.policy = policy
    code, output = command("run", "--replay", "theirs", "--out", "replayed")
    assert (code, "without --replay" in output, "same command" in output, archive.billed) == (
        varies,
        varies,
        False,
        paid,
    )

    env(BACKSEARCH_STORE=shutil.copy(home.workdir / "theirs/store.sqlite", home.workdir / "copy.sqlite"))
    assert command("run", "theirs", "--out", "afresh")[0] == 0
    bills = [
        sum(each[name] for each in lines(home, "afresh")) for name in ("billed_searches", "billed_fetches")
    ]
    assert (bills, archive.billed - paid) == ([2 * varies, 0], 2 * varies)
