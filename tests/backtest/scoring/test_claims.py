"""What the verdict may claim. All the questions and prices here are invented."""

import html
import json
from datetime import timedelta

import pandas
import pytest

from hermes_backsearch.archive.base.dates import today
from hermes_backsearch.backtest.options.sets import QuestionOptions
from standin.questions import forecastbench_round
from standin.studies import ended, warned

WIN = "better than the crowd"
FRESH, STALE = "2026-01-15T23:00:00Z", "2026-01-15T00:00:00Z"


def markets(count, **more):
    return [{"id": f"m{n}", "question": f"Q{n}?", "outcome": n % 2, **more} for n in range(count)]


def knowing(skill):
    return lambda question, rollout: skill if question.outcome else 1 - skill


@pytest.fixture
def history(tmp_path):
    """Write a price history from each question's times and prices, and return the flag that gives it."""

    def write(quotes):
        lines = [f"m{n},{time},{price}" for n, time, price in quotes]
        (tmp_path / "prices.csv").write_text("\n".join(["id,time,price", *lines]))
        return "--crowd", tmp_path / "prices.csv"

    return write


@pytest.fixture
def told(run):
    """Return the JSON, and the three texts that a reader gets: the JSON, the terminal and the report."""

    def tell(path, *args):
        as_json, printed = run("score", path, *args, "--json")[1], run("score", path, *args)[1]
        assert run("report", path, *args)[0] == 0
        return json.loads(as_json), [as_json, printed, html.unescape((path / "report.html").read_text())]

    return tell


def wins(found):
    crowds = [found["crowd"]]
    for study in found["studies"]:
        crowds += [study["crowd"], *(row["crowd"] for row in (study["by"] or {}).values())]
    return {crowd["is_beaten"] for crowd in crowds}


@pytest.mark.parametrize(
    ("time", "hours", "age"),
    [
        ("2026-01-15T23:30:00Z", 0.5, None),
        ("2026-01-15T18:00:00Z", 6, None),
        ("2026-01-15T17:30:00Z", 6.5, "6.5 hours"),
        (STALE, 24, "24 hours"),
        ("2025-01-16T00:00:00Z", 8760, "8,760 hours (365 days)"),
    ],
)
def test_no_win_is_claimed_anywhere_over_prices_more_than_six_hours_old(
    study, history, told, time, hours, age
):
    asked = markets(12, topic="t")
    paths = study(asked, knowing(0.9)), study(asked, knowing(0.8), "other")
    found, texts = told(*paths, *history((n, time, 0.5) for n in range(12)), "--by", "topic")
    assert (found["prices"]["median_age_hours"], wins(found)) == (hours, {not age})
    sentence = found["verdict"][0]
    assert sentence.startswith("On 12 yes/no questions")
    assert not age or f"a median of {age} old" in sentence
    assert ("a median of" in sentence) == (hours >= 1)
    for text in texts:
        assert (sentence in text, WIN in text) == (True, not age)
    for line in texts[1].splitlines():
        if "less the crowd" in line and "interval" in line:
            assert ("a median of" in line) == bool(age)


def test_the_age_is_given_when_the_model_lost_too(study, history, told):
    found, _ = told(study(markets(8), knowing(0.2)), *history((n, STALE, 0.5) for n in range(8)))
    assert "clearly worse than the crowd; the crowd's prices were a median of 24 hours" in found["verdict"][0]


@pytest.mark.parametrize(("skill", "is_a_win"), [(0.8, False), (0.9, True)])
def test_a_win_must_hold_on_the_fresh_prices_alone(study, history, told, skill, is_a_win):
    """The fresh prices give 80% to what happens, and the stale ones 50%."""
    fresh = [(n, FRESH, 0.8 if n % 2 else 0.2) for n in range(11)]
    found, texts = told(
        study(markets(20), knowing(skill)), *history([*fresh, *((n, STALE, 0.5) for n in range(11, 20))])
    )
    assert (found["prices"]["median_age_hours"], found["crowd"]["difference_interval"][1] < 0) == (1, True)
    assert (wins(found), [WIN in text for text in texts]) == ({is_a_win}, [is_a_win] * 3)
    assert ("does not hold on the 11 questions" in found["verdict"][0]) != is_a_win


@pytest.mark.parametrize("is_from_0_5", [False, True])
def test_forecastbenchs_frozen_price_has_its_age(study, told, is_from_0_5):
    listed = forecastbench_round()
    listed["questions"] = [listed["questions"][0] | {"id": f"m{n}", "outcome": 1} for n in range(8)]
    path = study(listed, lambda *_: 0.9)
    if is_from_0_5:
        stored = json.loads((path / "study.json").read_text())
        for question in stored["questions"]:
            del question["crowd_at"], question["ended_at"]
        (path / "study.json").write_text(json.dumps(stored | {"format": 4}))
    found, texts = told(path)
    assert (found["prices"]["median_age_hours"], wins(found)) == (264, {False})
    assert [("264 hours (11 days) old" in text, WIN in text) for text in texts] == [(True, False)] * 3


def test_a_crowd_of_unknown_age_is_not_beaten(study, told):
    found, texts = told(study(markets(8, as_of="2026-01-15", crowd=0.5), knowing(0.9)))
    assert (found["prices"]["median_age_hours"], wins(found)) == (None, {False})
    for text in texts:
        assert (WIN in text, "not known how old" in text, "--crowd FILE" in text) == (False, True, True)


@pytest.mark.parametrize("closes", [today() + timedelta(days=400), today()])
def test_a_question_that_is_not_due_is_not_scored_even_if_it_has_settled(study, told, run, tmp_path, closes):
    early = [{"id": f"e{n}", "question": f"E{n}?", "close_time": str(closes)} for n in range(40)]
    for row in early[:8]:
        row["outcome"] = 1
    path = study([*early, *markets(6, close_time="2026-02-01")], lambda *_: 0.9)
    found, texts = told(path)
    counts = [found[name] for name in ("scored", "settled_early", "unresolved", "not_due", "episodes")]
    assert (counts, found["brier"]) == ([6, 8, 32, 40, 46], pytest.approx(0.41))
    assert sum(band["forecasts"] for band in found["calibration"]) == 6
    for text in texts:
        assert "leaves out 40 questions, because the scheduled close" in text
        assert "That includes 8 questions that settled early" in text
    run("score", path, "--csv", tmp_path / "t.csv")
    rows = pandas.read_csv(tmp_path / "t.csv").query("counted_as == 'settled_early'")
    assert (len(rows), rows["brier"].isna().all()) == (8, True)
    assert rows["left_out_because"].str.contains("scheduled close").all()


def test_a_stored_question_whose_close_cannot_be_read_is_not_scored(study, told):
    path = study(markets(2, close_time="2026-02-01"), lambda *_: 0.9)
    stored = json.loads((path / "study.json").read_text())
    stored["questions"][0]["closes"] = "unreadable"
    (path / "study.json").write_text(json.dumps(stored))
    found, _ = told(path)
    assert (found["scored"], "1 question, because the scheduled close cannot" in found["caveats"][0]) == (
        1,
        True,
    )


def test_with_only_early_outcomes_nothing_is_scored_or_calibrated(study, told):
    found, texts = told(study(markets(6, close_time=str(today() + timedelta(days=9))), lambda *_: 0.9))
    assert found["verdict"] == ["Nothing can be scored.", "No question that has an outcome is due yet."]
    assert "Happened" not in texts[2]


@pytest.mark.parametrize(
    ("others", "dropped_share", "share"),
    [
        ([None] * 2, 0, 0.2),
        ([None] * 2 + ["annulled"] * 5, 0, 0.2),
        ([None] * 32, 0, 0.8),
        ([], 0.25, 0.25),
        ([None] * 2, 0.1, 0.28),
    ],
)
def test_without_over_a_fifth_of_the_outcomes_the_verdict_opens_with_that_and_claims_no_win(
    study, history, told, others, dropped_share, share
):
    asked = markets(8, topic="t") + [{"question": f"X{n}?", "outcome": each} for n, each in enumerate(others)]
    path = study(asked, knowing(0.9), dropped_share=dropped_share)
    found, texts = told(path, *history((n, FRESH, 0.5) for n in range(8)), "--by", "topic")
    is_a_win = share <= 0.2
    assert (found["share_without_outcome"], wins(found)) == (share, {is_a_win})
    assert [WIN in text for text in texts] == [is_a_win] * 3
    assert (f"{share:.0%} have no outcome" in texts[1].splitlines()[0]) != is_a_win
    assert ("--resolved" in found["verdict"][0]) == bool(dropped_share)


def test_outcomes_that_one_row_or_another_study_lacks_forbid_a_win_there(study, history, told):
    asked = markets(8, topic="few") + markets(48, topic="all")[8:]
    asked += [{"question": f"X{n}?", "topic": "few"} for n in range(4)]
    flag, path = history((n, FRESH, 0.5) for n in range(48)), study(asked, knowing(0.9))
    found, _ = told(path, *flag, "--by", "topic")
    assert [row["crowd"]["is_beaten"] for row in (found, *found["by"].values())] == [True, True, False]
    found, _ = told(path, study(markets(8), knowing(0.9), "chosen", dropped_share=0.8), *flag)
    assert [each["crowd"]["is_beaten"] for each in (found, *found["studies"])] == [True, False, False]


@pytest.mark.parametrize(
    ("other", "priced", "kind"),
    [
        ({"outcome": 0}, 40, "questions with a price"),
        ({"outcome": "Ayr", "type": "text"}, 8, "yes/no markets"),
    ],
)
def test_other_questions_do_not_hide_the_outcomes_that_the_markets_lack(
    study, history, told, other, priced, kind
):
    asked = markets(8, outcome=1) + markets(40, outcome=None)[8:]
    asked += [{"question": f"X{n}?", **other} for n in range(140)]
    path = study(asked, lambda question, _: {"forecast": {"Ayr": 1}} if question.type == "text" else 0.9)
    found, texts = told(path, *history((n, FRESH, 0.2) for n in range(priced)))
    assert (found["share_without_outcome"] < 0.2, wins(found)) == (True, {False})
    for text in texts:
        assert (WIN in text, f"a fifth of the {kind} have no outcome" in text) == (False, True)


@pytest.mark.parametrize(("count", "is_a_win"), [(20, False), (150, True)])
def test_a_bet_against_long_shots_wins_only_once_the_lack_of_upsets_is_beyond_luck(
    study, history, told, count, is_a_win
):
    """At fair prices of 3%, none of 20 comes true more than half the time, and none of 150 once in 96."""
    path = study(markets(count, outcome=0), lambda *_: 0.01)
    found, texts = told(path, *history((n, FRESH, 0.03) for n in range(count)))
    assert (found["crowd"]["difference_interval"][1] < 0, wins(found)) == (True, {is_a_win})
    for text in texts:
        assert (WIN in text, "luck could give" in text) == (is_a_win, not is_a_win)


@pytest.mark.parametrize("skill", [0.7, 0.9])
def test_an_archive_that_gave_no_evidence_neither_helped_nor_hurt(study, told, skill):
    def unread(question, rollout):
        return warned("no_evidence") | {"forecast": knowing(skill)(question, rollout)}

    paths = study(markets(12), unread), study(markets(12), knowing(0.8), "control", closed_book=True)
    for order in (paths, paths[::-1]):
        found, texts = told(*order)
        assert "no answer had any evidence" in found["comparison"]["doubt"]
        assert [text for text in texts if "archive helped" in text or "archive hurt" in text] == []


def test_a_skipped_question_is_not_left_to_run(study, told):
    skipped = {"m5": "the cutoff is before the news archive starts"}
    path = study(
        markets(6), lambda question, _: ... if question.id == "m5" else 0.5, skipped=skipped, rollouts=2
    )
    found, texts = told(path)
    assert [found[name] for name in ("episodes", "scored", "skipped", "not_run")] == [12, 10, 2, 0]
    for text in texts[1:]:
        assert (
            "not run" in text.lower(),
            f"skips 2 episodes of 1 question, because {skipped['m5']}" in text,
        ) == (False, True)


@pytest.mark.parametrize("is_the_control_broken", [False, True])
@pytest.mark.parametrize("rollouts", [1, 2])
def test_a_difference_that_rests_on_guesses_is_not_put_down_to_the_archive(
    study, told, is_the_control_broken, rollouts
):
    def broken(question, rollout):
        if rollout == 0 and int(question.id[1:]) < 30:
            return ended("declined")
        return knowing(0.9)(question, rollout)

    ours, theirs = (knowing(0.9), broken) if is_the_control_broken else (broken, knowing(0.9))
    asked = markets(40, topic="t")
    paths = (
        study(asked, ours, rollouts=rollouts),
        study(asked, theirs, "control", closed_book=True, rollouts=rollouts),
    )
    found, texts = told(*paths, "--by", "topic")
    low, high = found["comparison"]["interval"]
    doubt = f"scored as guesses (30 in {'control' if is_the_control_broken else 'study'})"
    assert low * high > 0
    assert doubt in found["comparison"]["sentence"]
    assert doubt in found["verdict"][-1]
    assert doubt in found["by"]["t"]["differences"][0]["doubt"]
    for text in texts:
        assert (doubt in text, "archive helped" in text, "archive hurt" in text) == (True, False, False)


@pytest.mark.parametrize(("guesses", "words"), [(3, "The archive hurt"), (40, "scored as guesses (40 in")])
def test_a_difference_that_holds_without_the_guesses_stands(study, told, guesses, words):
    def ours(question, rollout):
        return None if int(question.id[1:]) < guesses else knowing(0.7)(question, rollout)

    found, _ = told(study(markets(40), ours), study(markets(40), knowing(0.9), "control", closed_book=True))
    assert words in found["comparison"]["sentence"]


def at_two_distances(study, episode, name="study", **defining):
    """Ask 12 markets on their first and their tenth day. The first four have settled as Yes by the tenth."""
    asked = markets(12, open_time="2026-01-06T12:00:00Z", resolved_at="2026-03-01")
    for row in asked[:4]:
        row |= {"outcome": 1, "resolved_at": "2026-01-10"}
    return study(asked, episode, name, options=QuestionOptions(days_after_open=[1, 10]), **defining)


def test_rows_by_time_hold_the_same_questions_and_give_each_difference(study, history, told):
    def ignoring_time(question, rollout):
        return 0.1 if int(question.group[1:]) < 4 else knowing(0.7)(question, rollout)

    def learning(question, rollout):
        return knowing(0.7 if question.as_of.day == 6 else 0.9)(question, rollout)

    paths = (
        at_two_distances(study, learning),
        at_two_distances(study, ignoring_time, "control", closed_book=True),
    )
    first_day = [(n, "2026-01-06T23:00:00Z", 0.5) for n in range(11)]
    flag = history([*first_day, *((n, FRESH, 0.5) for n in range(4, 12))])
    found, texts = told(*paths, *flag, "--by", "days_after_open")
    rows = found["by"].values()
    assert ([*found["by"]], [row["questions"] for row in rows], found["by_left_out"]) == (
        ["1", "10"],
        [8, 8],
        4,
    )
    assert [row["brier"] for row in found["studies"][1]["by"].values()] == pytest.approx([0.09, 0.09])
    assert [row["crowd"]["questions"] for row in rows] == [7, 7]
    assert [row["crowd"]["difference"] for row in rows] == pytest.approx([-0.16, -0.24])
    (last,) = found["by"]["10"]["differences"]
    assert (last["study"], last["difference_interval"]) == ("control", pytest.approx([-0.08, -0.08]))
    assert found["studies"][1]["by"]["10"]["differences"][0]["difference"] == pytest.approx(0.08)
    for text in texts[1:]:
        assert ("the same 8 questions. That leaves out 4" in text, "-0.080" in text) == (True, True)


def test_a_row_claims_no_win_that_comes_from_leaving_out_what_settled_early(study, history, told):
    def episode(question, rollout):
        return 0 if int(question.group[1:]) < 4 else knowing(0.7)(question, rollout)

    flag = history((n, time, 0.5) for n in range(12) for time in ("2026-01-06T23:00:00Z", FRESH))
    found, _ = told(at_two_distances(study, episode), *flag, "--by", "days_after_open")
    first, tenth = (row["crowd"] for row in found["by"].values())
    assert (first["difference_interval"][1] < 0, first["is_beaten"], tenth["is_beaten"]) == (
        True,
        False,
        True,
    )


def test_rows_by_time_that_share_no_question_are_not_shown(study, told):
    asked = [row | {"Days before": 7 * (1 + row["outcome"])} for row in markets(6)]
    found, texts = told(study(asked, lambda *_: 0.9), "--by", "days_before")
    assert (found["by"], found["by_left_out"]) == ({}, 6)
    assert ["No question is scored at every value" in text for text in texts[1:]] == [True, True]
