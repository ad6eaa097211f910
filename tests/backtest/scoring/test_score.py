"""All the questions here are invented."""

import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pandas
import pytest

from hermes_backsearch.backtest.models.endings import advice_for
from hermes_backsearch.backtest.questions.outcomes import note_on_missing_outcomes
from hermes_backsearch.backtest.scoring import bootstrap
from hermes_backsearch.backtest.study.folder import Folder
from standin import ROOT
from standin.articles import CUTOFF
from standin.questions import forecastbench_round
from standin.simulation import coverage, coverage_under_a_daily_shock
from standin.studies import ended, exchange, warned


def rows(*outcomes, **more):
    return [{"id": n, "question": f"Q{n}?", "outcome": outcome, **more} for n, outcome in enumerate(outcomes)]


def knowing(skill):
    return lambda question, rollout: skill if question.columns["outcome"] else 1 - skill


@pytest.fixture
def scored(run):
    return lambda *args: json.loads(run("score", *args, "--json")[1])


def test_every_episode_is_accounted_for(study, run, scored):
    episodes = [
        0.9,
        0.2,
        None,
        0.4,
        {"reasons": ["evidence was missed: unavailable (2)"]},
        ...,
        {"warnings": ["W"]},
    ]
    path = study(
        rows("Yes", 0, True, "", 1, 1, "annulled"), lambda question, _: episodes[int(question.id)], shards=3
    )
    found = scored(path)
    assert found["brier"] == pytest.approx((0.01 + 0.04 + 0.25) / 3)
    counts = [
        found[name]
        for name in ("episodes", "scored", "without_probability", "unresolved", "spoiled", "not_run")
    ]
    assert (counts, found["interval"]) == ([7, 3, 1, 2, 1, 1], None)
    code, output = run("score", path)
    assert (code, "Brier score 0.10000" in " ".join(output.split())) == (0, True)
    for line in ("spoiled (1): evidence was missed: unavailable", "warning (1): W"):
        assert line in output.splitlines()


def test_rollouts_are_scored_each_and_as_their_average_beside_the_crowd(study, scored):
    found = scored(
        study(
            [*rows(1, 1, crowd="75%", as_of=CUTOFF), {"question": "R?", "outcome": 1}],
            lambda _, n: n,
            rollouts=2,
        )
    )
    assert (found["brier"], found["average_forecast"]["brier"], found["scored"]) == (0.5, 0.25, 6)
    crowd = [found["crowd"][name] for name in ("questions", "brier", "interval", "model_brier", "difference")]
    assert crowd == [2, 0.0625, None, 0.5, 0.4375]


def test_forecastbench_is_the_mean_of_markets_and_datasets(study, scored, tmp_path):
    def resolved(source, id, day, to, is_resolved=True):
        return {
            "source": source,
            "id": id,
            "resolution_date": day,
            "resolved_to": to,
            "resolved": is_resolved,
        }

    listed = [
        resolved("bets", "m1", "2026-01-20", 0.6, is_resolved=False),
        resolved("bets", "m1", "2026-01-22", 1.0),
        resolved("series", "d1", "2026-01-22", 0.0),
        resolved("series", "d1", "2026-02-14", 1.0),
        resolved("other", "d1", "2026-02-14", 0.0),
        resolved("series", ["d1", "d2"], "2026-02-14", 0.0),
    ]
    (tmp_path / "r.json").write_text(json.dumps({"forecast_due_date": "2026-01-15", "resolutions": listed}))
    found = scored(study(forecastbench_round(), lambda *_: 0.3), "--resolutions", tmp_path / "r.json")
    figures = [found["brier"], *(found[name]["brier"] for name in ("markets", "datasets", "crowd"))]
    assert (figures, found["scored"]) == (pytest.approx([0.39, 0.49, 0.29, 0.82**2]), 3)
    assert (found["base_rate"]["forecast"], found["base_rate"]["brier"]) == (0.75, 0.1875)

    scored(tmp_path / "study", "--resolutions", tmp_path / "r.json", "--csv", tmp_path / "t.csv")
    table = pandas.read_csv(tmp_path / "t.csv")
    assert table.groupby("kind")["brier"].mean().mean() == pytest.approx(found["brier"])
    assert ((table["crowd"] - table["outcome"]) ** 2).mean() == pytest.approx(found["crowd"]["brier"])


@pytest.mark.parametrize(
    ("table", "code", "words"),
    [
        ("Results\nID;Resolution\n0.0;YES\n1;false\n9;maybe", 0, "0.29000"),
        ("id,outcome\n0,1E+00\n1,0.00", 0, "0.29000"),
        ("id,outcome\n0,maybe", 1, "row 2: the outcome 'maybe' is neither"),
        ("id,outcome\n0,1\n0,0", 1, "row 3: gives 0 another outcome than row 2"),
        ("id,outcome\n7,1", 1, "none of its rows"),
        ("id,result\n0,1", 1, "no column named outcome"),
        ("id,outcome\n0,", 1, "Nothing can be scored"),
    ],
)
def test_resolutions_are_any_table_joined_on_id(study, run, tmp_path, table, code, words):
    (tmp_path / "r.csv").write_text(table)
    result = run("score", study(rows(None, None), lambda *_: 0.3), "--resolutions", tmp_path / "r.csv")
    assert (result[0], words in result[1]) == (code, True)


@pytest.mark.parametrize(
    ("theirs", "closed_book", "sentence"),
    [
        (knowing(0.6), False, "study forecasts better than other, by 0.1200"),
        (knowing(0.9), False, "other forecasts better than study, by 0.0300"),
        (knowing(0.6), True, "The archive helped, lowering the Brier score by 0.1200"),
        (knowing(0.9), True, "The archive hurt, raising the Brier score by 0.0300"),
        (
            lambda question, _: knowing(0.7 if int(question.id) % 2 else 1)(question, _),
            False,
            "could be chance",
        ),
    ],
)
def test_two_studies_are_compared_on_the_questions_that_both_have(
    study, scored, theirs, closed_book, sentence
):
    ours = study(rows(*[0, 1] * 10), knowing(0.8))
    other = study(rows(*[0, 1] * 6), theirs, "other", closed_book=closed_book)
    pair = scored(ours, other)["comparison"]
    assert (pair["questions"], sentence in pair["sentence"]) == (12, True)
    assert pair["difference"] == pytest.approx(pair["brier"] - pair["other_brier"])
    assert pair["interval"][0] - 1e-9 <= pair["difference"] <= pair["interval"][1] + 1e-9


def test_more_rollouts_of_the_same_forecasts_do_not_narrow_the_interval(study, scored):
    def forecast(question, rollout):
        return int(question.id) / 20

    once, often = (scored(study(rows(*[0, 1] * 10), forecast, f"s{n}", rollouts=n, shards=n)) for n in (1, 4))
    assert once["interval"] == pytest.approx(often["interval"])
    assert once["interval"][0] < once["brier"] < once["interval"][1]


def test_intervals_cover_about_95_percent_because_whole_questions_are_resampled(monkeypatch):
    monkeypatch.setattr(bootstrap, "RESAMPLES", 400)
    assert 0.92 <= coverage(400, questions=60) <= 0.98
    assert coverage(100, questions=60, grouped=False) < 0.85


def test_what_is_not_a_whole_study_is_refused_with_the_cause(study, run, tmp_path):
    assert "is not a study" in run("score", tmp_path)[1]
    path = study(rows(1), lambda *_: 0.3)
    (path / "results.jsonl").write_text("{}\n")
    assert "line 1 is damaged" in run("score", path)[1]
    (path / "study.json").write_text('{"format": 99}')
    assert "newer version" in run("report", path)[1]


def test_a_study_of_format_1_opens(scored, run, tmp_path):
    """The folder was made by a real run, of invented questions, and must never be edited or regenerated."""
    path = shutil.copytree(ROOT / "tests/backtest/study/format-1", tmp_path / "old")
    assert (scored(path)["brier"], scored(path)["scored"]) == (pytest.approx(0.29), 2)
    assert run("report", path)[0] == 0


def test_a_small_sample_gets_a_wider_interval_than_its_plain_percentiles(monkeypatch):
    monkeypatch.setattr(bootstrap, "RESAMPLES", 400)
    assert coverage(600, questions=8) >= 0.91


def test_questions_whose_outcomes_conflict_are_not_paired(study, scored):
    ours, other = study(rows(1, 1, 0), lambda *_: 0.8), study(rows(1, 0, 0), lambda *_: 0.8, "other")
    pair = scored(ours, other)["comparison"]
    assert (pair["questions"], pair["difference"]) == (2, 0)


TYPES = [
    {"id": "b", "question": "B?", "outcome": 1},
    {"id": "c", "question": "C?", "options": ["x", "y", "z", "w"], "outcome": "x"},
    {"id": "m", "question": "M?", "options": ["x", "y"], "type": "multi", "outcome": ["x"]},
    {"id": "r", "question": "R?", "range_min": 0, "range_max": 10, "outcome": 5},
    {"id": "u", "question": "U?", "type": "number", "outcome": 500},
    {"id": "v", "question": "V?", "outcome": "MKT"},
]


def test_types_are_scored_apart_and_no_answer_counts_as_a_guess(study, scored, run):
    far = {"forecast": dict.fromkeys(["0.1", "0.25", "0.5", "0.75", "0.9"], 300)}
    path = study(
        TYPES, lambda question, rollout: far if (question.id, rollout) == ("u", 0) else None, rollouts=2
    )
    found = scored(path)
    losses = {name: each[each["loss"]] for name, each in found["by_type"].items()}
    assert losses == pytest.approx(
        {"binary": 0.25, "choice": 0.375, "multi": 0.25, "number": 0.041, "number_unscaled": 100}
    )
    assert found["by_type"]["choice"]["uninformed"]["brier"] == 0.375
    assert found["by_type"]["number_unscaled"]["uninformed"] is None
    counts = [
        found[name]
        for name in ("brier", "scored", "without_probability", "without_forecast", "unresolved", "void")
    ]
    assert counts == [0.25, 9, 8, 1, 2, 2]
    assert found["stops"] == {"answered": 1, "no_answer": 11, "failed": 0, "cancelled": 0}
    assert "that of each question" in run("score", path)[1]
    assert scored(path, "--by", "type")["by"]["choice"]["brier"] == 0.375


def test_each_cutoff_has_its_own_resolution_and_rows_that_match_nothing_are_counted(study, scored, tmp_path):
    asked = [{"id": "008", "question": "Q?", "as_of": day} for day in ("2026-01-10", "2026-01-15")]
    (tmp_path / "r.csv").write_text("id,as_of,outcome\n008,2026-01-10,1\n008,2026-01-15,\n8,2026-01-15,0")
    found = scored(study(asked, lambda *_: 1), "--resolutions", tmp_path / "r.csv")
    assert (found["brier"], found["scored"], found["unresolved"]) == (0, 1, 1)
    assert found["warnings"] == {"rows of r.csv match no question, such as id 8": 1}


def test_any_number_of_studies_are_ranked_on_what_all_have_scored(study, scored, run):
    paths = [
        study(rows(*[0, 1] * count), knowing(skill), f"s{skill}")
        for count, skill in ((6, 0.8), (5, 0.6), (7, 0.9))
    ]
    found = scored(*paths)
    assert [
        (each["name"], each["rank"], each["questions"], each["dropped"]) for each in found["studies"]
    ] == [
        ("s0.8", 2, 10, 2),
        ("s0.6", 3, 10, 0),
        ("s0.9", 1, 10, 4),
    ]
    assert [each["difference"] for each in found["studies"]] == [
        None,
        pytest.approx(0.12),
        pytest.approx(-0.03),
    ]
    assert found["studies"][2]["difference_interval"] == pytest.approx([-0.03, -0.03])
    assert (found["dropped"], found["comparison"]["other"]) == (4, "s0.6")
    assert "4 others had to be dropped" in run("score", *paths)[1]


@pytest.mark.parametrize(
    ("more", "defining", "words"),
    [
        ({"as_of": "2026-01-30"}, {}, "with other cutoffs"),
        ({}, {"model": "another"}, "They differ in model, closed_book."),
        ({"background": "More."}, {}, "the wording of the questions"),
    ],
)
def test_the_archives_effect_is_spoken_of_only_where_nothing_else_differs(
    study, scored, more, defining, words
):
    control = study(rows(*[0, 1] * 6, **more), knowing(0.9), "control", closed_book=True, **defining)
    sentence = scored(study(rows(*[0, 1] * 6), knowing(0.8)), control)["comparison"]["sentence"]
    assert (words in sentence, "archive" in sentence) == (True, False)


def test_the_score_is_broken_down_by_any_column(study, scored, run):
    path = study([row | {"Days left": 30 if row["outcome"] else 7} for row in rows(1, 0, 1)], lambda *_: 0.9)
    by = scored(path, "--by", "days_left")["by"]
    assert [(name, each["questions"], round(each["brier"], 9)) for name, each in by.items()] == [
        ("7", 1, 0.81),
        ("30", 2, 0.01),
    ]
    assert "no column topic" in run("score", path, "--by", "topic")[1]


def test_a_large_study_has_the_interval_that_resampling_would_give(monkeypatch):
    values = [bootstrap.Value(str(n % 2), str(n // 6), (n * n % 17) / 17) for n in range(1800)]
    _, resampled = bootstrap.estimate(values)
    monkeypatch.setattr(bootstrap, "MAX_RESAMPLED_GROUPS", 100)
    assert bootstrap.estimate(values)[1] == pytest.approx(resampled, abs=(resampled[1] - resampled[0]) / 15)


def test_the_csv_has_every_episode_and_text_stays_text(study, run, tmp_path):
    asked = [
        {"id": "a", "question": '=HYPERLINK("x")', "outcome": 1, "@note": "-2+3", "move": "-0.5"},
        {"id": "b", "question": "Złoty,\n\u202e?", "options": ["x", "y"], "outcome": "y", "stop": "theirs"},
        {"id": "c", "question": "C?", "outcome": 1},
        {"id": "d", "question": "D?"},
    ]
    given = {"a": 0.9, "b": {"forecast": {"x": 0.25, "y": 0.75}}, "c": {"reasons": ["R1", "R2"]}, "d": ...}
    path, table = study(asked, lambda question, _: given[question.id]), tmp_path / "t.csv"
    assert run("score", path, "--csv", table)[0] == run("score", path, "--csv", table)[0] == 0
    assert table.read_bytes().startswith(b"\xef\xbb\xbfstudy,")
    a, b, c, d = pandas.read_csv(table).astype(object).fillna("").to_dict("records")
    assert (a["question"], a["'@note"], a["move"]) == ('\'=HYPERLINK("x")', "'-2+3", -0.5)
    assert (a["probability"], a["outcome"], a["brier"], a["billed_fetches"]) == (
        0.9,
        "1",
        pytest.approx(0.01),
        2,
    )
    assert (b["question"], b["p_B"], b["brier"], b["file_stop"]) == (
        "Złoty,\n\\u202e?",
        0.75,
        0.0625,
        "theirs",
    )
    assert (c["stop"], c["clean"], c["reasons"], c["brier"], d["stop"]) == ("failed", False, "R1; R2", "", "")
    assert "would be lost" in run("score", path, "--csv", tmp_path / "study.json")[1]
    assert "score STUDY --csv" in run("export", tmp_path / "x.csv")[1]


def test_what_format_1_misread_or_misasked_is_not_passed_off_as_right(scored, tmp_path):
    path = shutil.copytree(ROOT / "tests/backtest/study/format-1", tmp_path / "old")
    for name, old, new in (
        (
            "results.jsonl",
            'Probability: 0.3", "probability": 0.3',
            'Probability: 0.35 in 2026", "probability": 0.0002',
        ),
        ("study.json", '"outcome": "1"', '"outcome": "1", "type": "numeric"'),
    ):
        (path / name).write_text((path / name).read_text().replace(old, new))
    found = scored(path)
    assert (found["scored"], found["void"], "does not give for certain" in str(found["warnings"])) == (
        1,
        1,
        True,
    )


def test_near_misses_are_listed_and_count_once_the_user_adds_them(study, run, scored, tmp_path):
    asked = [{"id": "a", "question": "Who?", "type": "text", "outcome": "United Arab Emirates"}]
    path = study(asked, lambda *_: {"forecast": {"UAE": 0.6, "Oman": 0.2}})
    assert scored(path)["near_misses"] == [{"id": "a", "answer": "UAE", "outcome": "United Arab Emirates"}]
    assert "a: 'UAE' for 'United Arab Emirates'" in run("score", path)[1]
    assert (run("report", path)[0], ">UAE</td>" in (path / "report.html").read_text()) == (0, True)
    (tmp_path / "r.csv").write_text("id,outcome\na,United Arab Emirates|UAE")
    found = scored(path, "--resolutions", tmp_path / "r.csv")
    text = found["by_type"]["text"]
    assert (text["brier"], text["uninformed"]["brier"], found["near_misses"]) == (pytest.approx(0.1), 0.5, [])
    assert found["warnings"] == {"--resolutions added other names to an outcome that the study holds": 1}


def test_questions_whose_lifetime_could_not_be_checked_are_counted(study, run, scored):
    opened, own = {"id": "o", "open_time": "2026-01-01"}, {"id": "d", "as_of": "2026-01-15"}
    path = study([*rows(1, 0), *({"question": "Q?"} | each for each in (opened, own))], lambda *_: 0.3)
    assert scored(path)["unchecked"] == {"opens": 2, "resolved_at": 3}
    run("report", path)
    for text in (run("score", path)[1], (path / "report.html").read_text()):
        assert "could not be checked (2): they have no opening time" in text


def test_the_models_own_failures_are_scored_as_guesses_and_only_its_first_try_counts(study, scored, run):
    cut_off = {"forecast": None, "stop": "no_answer", "reasons": ["the model ran out of tokens"]}
    firsts = [0.9, cut_off, cut_off, {"reasons": ["R"]}]
    found = scored(study(rows(1, 1, 1, 1), lambda question, _: firsts[int(question.id)]))
    assert (found["brier"], found["clean"], found["spoiled"], found["redone"]) == (
        pytest.approx(0.17),
        1,
        1,
        0,
    )

    again = {"forecast": 1, "finished": "2026-06-02T00:00:00"}  # as an earlier release would resume
    path = study(rows(1, 1, 1, 1), lambda question, _: again if question.id in "13" else ...)
    found = scored(path)
    assert (found["brier"], found["stops"]["no_answer"]) == (pytest.approx(0.51 / 4), 2)
    assert (found["redone"], found["cost"]["input_tokens"], found["cost"]["billed_fetches"]) == (2, 6000, 12)
    assert "only its first try counts" in run("score", path)[1]


def test_saying_10_percent_to_everything_does_not_beat_the_base_rate(study, scored, run):
    path = study(rows(1, *[0] * 9, crowd=0.2, as_of=CUTOFF), lambda *_: 0.1)
    found = scored(path)
    assert [found["base_rate"][name] for name in ("forecast", "brier", "difference")] == pytest.approx(
        [0.1, 0.09, 0]
    )
    assert "the base rate 0.09000, by always saying 0.1" in " ".join(run("score", path)[1].split())
    run("report", path)
    sentence = "The forecasts were no better and no worse than the base rate (always saying 10%)."
    for verdict in (found["verdict"], run("score", path)[1], (path / "report.html").read_text()):
        assert sentence in verdict


def test_numbers_without_a_range_have_their_outcomes_quantiles_as_a_base_rate(study, scored, run):
    huge = {"forecast": dict.fromkeys(["0.1", "0.25", "0.5", "0.75", "0.9"], 1e308)}  # as was once stored
    path = study(rows(*range(10, 0, -1), type="number"), lambda *_: huge, rollouts=2)
    base = scored(path)["by_type"]["number"]["base_rate"]
    assert ([*base["forecast"].values()], base["pinball"]) == ([1, 3, 5, 8, 9], pytest.approx(0.8))
    assert run("report", path, path)[0] == 0


def test_each_study_is_set_against_the_crowd_and_has_its_calibration(study, scored):
    asked = rows(*[0, 1, 1] * 2, crowd=0.5, as_of=CUTOFF)
    paths = [study(asked, knowing(0.9), rollouts=2), study(asked, lambda *_: 0.65, "other")]
    ours, theirs = scored(*paths)["studies"]
    assert ours["crowd"]["difference_interval"] == pytest.approx([-0.24, -0.24])
    assert theirs["crowd"]["difference"] == pytest.approx((0.65**2 + 2 * 0.35**2) / 3 - 0.25)
    assert [[*band.values()] for band in ours["calibration"] + theirs["calibration"]] == [
        pytest.approx(band)
        for band in ([0.1, 0.2, 2, 4, 0.1, 0], [0.9, 1, 4, 8, 0.9, 1], [0.6, 0.7, 6, 6, 0.65, 2 / 3])
    ]


def test_the_studies_that_are_not_controls_are_averaged(study, scored, run):
    asked = rows(*[0, 1] * 3)
    first, other = study(asked, knowing(0.9)), study(asked, knowing(0.5), "other", model="m")
    control = study(asked, knowing(0), "control", model="m", closed_book=True)
    average = scored(first, control, other)["average"]
    placing = average["by_type"]["binary"]
    assert average["of"] == ["study", "other"]
    assert (placing["score"]["brier"], placing["difference"]) == pytest.approx((0.09, 0.08))
    assert scored(other, control)["average"] is None
    assert "the average of study, other  0.09000" in run("score", first, other)[1]


def test_a_model_that_seldom_searched_shows_little_about_the_archive(study, scored, run):
    def episode(question, rollout):
        if question.id == "0":
            return 0.9
        return {"forecast": 0.9} | warned("no_evidence")

    paths = study(rows(*[1] * 6), episode), study(rows(*[1] * 6), episode, "control", closed_book=True)
    for order in (paths, paths[::-1]):
        assert "in only 1 of 6 episodes" in scored(*order)["comparison"]["sentence"]
    run("report", *paths)
    assert "in only 1 of 6 episodes" in (paths[0] / "report.html").read_text().partition("</header>")[0]


def test_a_question_is_resampled_with_all_its_cutoffs(study, scored):
    once = rows(*[0, 1] * 5)
    often = [row | {"as_of": f"2026-01-1{day}"} for row in once for day in range(4)]
    a, b = (scored(study(asked, lambda *_: 0.8, name)) for name, asked in (("a", once), ("b", often)))
    assert (b["interval"], b["resampled"]) == (pytest.approx(a["interval"]), {"by": "question", "count": 10})


def test_cutoffs_are_resampled_too_where_that_is_wider_and_so_is_any_column(study, scored, run):
    asked = [
        {"id": name, "question": "Up?", "as_of": f"2026-01-{day}", "outcome": day % 2, "week": day // 2}
        for name in "ABCDEF"
        for day in range(10, 22)
    ]
    path = study(asked, lambda *_: 0.8)
    found = scored(path)
    assert found["resampled"] == {"by": "as_of", "count": 12}
    assert found["interval"][1] - found["interval"][0] > 0.3
    assert "from resampling 12 cutoffs" in run("score", path)[1]

    events = study(
        [row | {"Event": row["id"] // 8} for row in rows(*([0] * 8 + [1] * 8) * 3)], lambda *_: 0.8, "e"
    )
    plain, clustered = scored(events), scored(events, "--cluster", "event")
    assert clustered["resampled"] == {"by": "event", "count": 6}
    assert clustered["interval"][0] < plain["interval"][0] - 0.1
    assert "no column topic for --cluster" in run("score", events, "--cluster", "topic")[1]


@pytest.mark.parametrize("days", [5, 20])
def test_intervals_hold_the_truth_under_a_shared_daily_shock(monkeypatch, days):
    monkeypatch.setattr(bootstrap, "RESAMPLES", 400)
    assert coverage_under_a_daily_shock(300, days) >= 0.9


def test_a_day_that_has_markets_and_datasets_is_drawn_whole():
    days = [bootstrap.Value("market", str(day), day % 2) for day in range(20)]
    both = [*days, *(each._replace(stratum="dataset") for each in days)]
    assert bootstrap.estimate(both) == bootstrap.estimate(days)


def test_a_difference_that_could_be_chance_says_how_many_questions_would_tell(study, scored):
    def compared(count):
        asked = rows(*[1, 1, 1, 0, 0] * (count // 5))
        pair = (study(asked, lambda *_, p=p: p, f"{count}-{p}") for p in (0.6, 0.5))
        return scored(*pair)["comparison"]

    few = compared(100)
    needed = few["questions_to_tell"]  # the gaps are -0.09 and 0.11, so (2.8 * 0.098 / 0.01) ** 2 is 753
    assert (650 < needed < 900, f"About {needed} questions would tell" in few["sentence"]) == (True, True)
    assert "beyond chance" in compared(needed)["sentence"]


def test_files_of_resolutions_are_merged_and_a_conflict_is_refused(study, run, scored, tmp_path):
    flags = []
    for name, table in (("a", "0,1\n77,1"), ("b", "1,0\n0,yes"), ("c", "2,0"), ("d", "1,1")):
        (tmp_path / f"{name}.csv").write_text(f"id,outcome\n{table}")
        flags += ["--resolutions", tmp_path / f"{name}.csv"]
    path = study(rows(None, None, None), lambda *_: 0.3)
    found = scored(path, *flags[:6])
    assert (found["scored"], found["warnings"]) == (3, {})
    code, output = run("score", path, *flags)
    assert (code, "gives 1 another outcome than row 2 of" in output, "b.csv" in output) == (1, True, True)


@pytest.mark.parametrize(
    ("row", "forecast", "log_loss", "accuracy"),
    [
        ({"outcome": 0}, 0.2, 0.223144, 1),
        ({"outcome": 1}, 0.2, 1.609438, 0),
        ({"outcome": 1}, 0.5, 0.693147, 0.5),
        ({"outcome": 1}, 0, 36.043653, 0),
        ({"outcome": "x", "options": [*"xyz"]}, {"x": 0.4, "y": 0.4, "z": 0.2}, 0.916291, 0.5),
        ({"outcome": "z", "options": [*"xyz"]}, {"x": 0.4, "y": 0.4, "z": 0.2}, 1.609438, 0),
        ({"outcome": "x", "type": "text"}, {"x": 0.4, "y": 0.4}, None, 0.5),
    ],
)
def test_log_loss_and_accuracy_in_which_tied_favourites_share_the_credit(
    study, scored, row, forecast, log_loss, accuracy
):
    (found,) = scored(study([{"question": "Q?"} | row], lambda *_: {"forecast": forecast}))[
        "by_type"
    ].values()
    assert (found.get("log_loss"), found["accuracy"]) == (pytest.approx(log_loss, abs=1e-6), accuracy)


def test_a_secret_that_an_earlier_release_stored_is_in_no_score_report_or_csv(study, run, env, tmp_path):
    env(PRICES_API_KEY="PLANTED-1234")
    fault = "failed at https://me:PLANTED@prices.example/ with PLANTED-1234"
    given = {"reasons": [fault], "answer": fault, "messages": exchange("price", {}, {"text": fault})}
    path = study([{"question": "x" * 290 + "PLANTED-1234", "source": fault}], lambda *_: given, prompt=fault)
    printed = run("score", path, "--csv", tmp_path / "t.csv")[1] + run("report", path)[1]
    for text in (printed, (tmp_path / "t.csv").read_text(), (path / "report.html").read_text()):
        assert ("PLANT" in text, "prices.example" in text) == (False, True)


def test_resolutions_fill_in_outcomes_and_erase_none(study, scored, tmp_path):
    path = study(rows(1, 1, None, "annulled"), lambda *_: 0.3)
    stored = (path / "study.json").read_bytes()
    (tmp_path / "r.csv").write_text("id,outcome\n1,\n2,0\n3,open")
    found = scored(path, "--resolutions", tmp_path / "r.csv")
    assert (found["brier"], found["scored"], found["void"]) == (pytest.approx(1.07 / 3), 3, 1)
    assert (path / "study.json").read_bytes() == stored


@pytest.mark.parametrize("name", ["score", "report"])
@pytest.mark.parametrize(
    ("row", "given", "change"),
    [
        ({"outcome": 1}, "No", "a is Yes in the study, and No in row 2"),
        ({"outcome": 0}, "annulled", "a is No in the study, and void in row 2"),
        ({"outcome": "annulled"}, "Yes", "a is void in the study, and Yes in row 2"),
        ({"outcome": "Ansel", "type": "text"}, "Brook", "a is Ansel in the study, and Brook in row 2"),
        ({"outcome": "x", "type": "multi", "options": ["x", "y"]}, "x|y", "a is x in the study, and x, y in"),
    ],
)
def test_resolutions_that_contradict_the_study_are_refused_with_the_step_to_amend_it(
    study, run, tmp_path, monkeypatch, name, row, given, change
):
    monkeypatch.chdir(tmp_path)
    study([{"id": "a", "question": "Q?"} | row], lambda *_: None)
    Path("late news.csv").write_text(f"id,outcome\na,{given}")
    code, output = run(name, "study", "--resolutions", "late news.csv")
    assert (code, change in output) == (1, True)
    assert output.endswith("backsearch run study --out study --resolutions 'late news.csv' --amend\n")


@pytest.mark.parametrize("column", ["id", "as_of", "across", "week", "half"])
def test_a_cluster_never_gives_a_narrower_interval_than_the_default(study, scored, column):
    """Outcomes go together within a day, and even out within every cluster but the day itself."""
    asked = [
        {"id": n, "question": "Up?", "as_of": f"2026-01-{day}", "outcome": day % 2, "crowd": 0.4}
        | {"across": (n + day // 2) % 6, "week": day // 2, "half": n // 3}
        for n in range(6)
        for day in range(10, 22)
    ]
    path = study(asked, lambda *_: 0.8)
    plain, clustered = scored(path), scored(path, "--cluster", column)
    pairs = [
        (plain["interval"], clustered["interval"]),
        (plain["crowd"]["difference_interval"], clustered["crowd"]["difference_interval"]),
    ]
    for (low, high), interval in pairs:
        if column == "half":  # two clusters are too few for any interval
            assert interval is None
        else:
            assert interval[0] <= low < high <= interval[1]


def test_a_cluster_that_splits_questions_makes_no_more_of_them(study, scored):
    def at_six_cutoffs(count):
        asked = [row | {"as_of": f"2026-01-1{day}"} for row in rows(*[0, 1] * count) for day in range(6)]
        return study(asked, lambda *_: 0.8, f"s{count}")

    path = at_six_cutoffs(5)
    assert scored(path, "--cluster", "as_of")["interval"] == scored(path)["interval"]
    assert scored(at_six_cutoffs(1), "--cluster", "as_of")["interval"] is None


def test_what_went_wrong_is_grouped_and_advised_on_by_code_whatever_its_words(study, run, scored):
    episodes = [
        ended("provider_failed", cause="HTTP 429 from your tool"),
        ended("provider_failed", cause="HTTP 500"),
        ended("provider_failed", cause="HTTP 500"),
        ended("user_tool_raised", tool="price", error="KeyError", cause="the model"),
        ended("declined"),
        None,
        warned("pages_unread", count=2),
        warned("pages_unread", count=5),
    ]
    path = study(rows(*[1] * 8), lambda question, _: episodes[int(question.id)])
    found = scored(path)
    assert found["reason_codes"] == {
        "provider_failed": 3,
        "user_tool_raised": 1,
        "declined": 1,
        "unreadable": 1,
    }
    assert found["spoiled_by_reason"]["the model's provider failed: HTTP 500"] == 3
    assert (found["warnings"], found["warning_codes"]) == (
        {"pages could not be read": 2},
        {"pages_unread": 2},
    )
    assert found["went_wrong"] == 6
    output = run("score", path)[1]
    assert [code for code in found["reason_codes"] if advice_for(code) not in output] == []
    assert advice_for("provider_rate_limited") not in output


def test_a_study_with_nothing_to_decide_prints_only_its_result(study, run):
    asked = [row | {"as_of": f"2026-01-1{day}"} for row in rows(*[0, 1] * 3) for day in range(2)]
    path = study(asked, lambda *_: warned("no_evidence"), closed_book=True, rollouts=2)
    verdict, _, first, *rest = run("score", path)[1].splitlines()
    assert verdict.startswith("On 6 yes/no questions, the forecasts were")
    assert first.endswith("on 6 yes/no questions in 24 episodes")
    labels = [line.strip().partition("  ")[0] for line in rest]
    assert labels == ["average forecast", "the base rate", "the model less that", "guessing"]
    run("report", path)
    assert "no evidence was" not in (path / "report.html").read_text()


def test_the_printed_score_stays_short_however_much_went_wrong(study, run, scored):
    def episode(question, rollout):
        if rollout:
            return {"reasons": [f"fault {question.id}\n" + "and so on " * 300]}
        return {"forecast": {"UAE": 0.6}, "warnings": [f"doubt {question.id}"]}

    path = study(rows(*["United Arab Emirates"] * 60, type="text", as_of="2026-01-15"), episode, rollouts=2)
    lines = run("score", path)[1].splitlines()
    assert (len(lines) < 20, max(map(len, lines)) < 200) == (True, True)
    assert ("60 wrong answers" in lines[-1], len(scored(path)["near_misses"])) == (True, 60)


def test_a_pilot_is_not_told_of_a_study_beyond_its_reach(study, run, scored):
    asked = rows(*[0, 1] * 5)
    paths = study(asked, lambda *_: 0.502), study(asked, lambda *_: 0.5, "other")
    assert scored(*paths)["comparison"]["questions_to_tell"] > 100_000
    run("report", *paths)
    for text in (run("score", *paths)[1], (paths[0] / "report.html").read_text()):
        assert ("could be chance" in text, "would tell" in text) == (True, False)


def test_a_question_that_one_study_lacks_at_one_cutoff_is_not_called_another_question(study, run):
    asked = [row | {"as_of": f"2026-01-1{day}"} for row in rows(0, 1) for day in range(3)]
    output = run("score", study(asked, lambda *_: 0.3), study(asked[2:], lambda *_: 0.4, "other"))[1]
    assert "the 2 questions that all have scored. 1 question had to be dropped for that, wholly or" in output


@pytest.mark.parametrize(
    ("program", "typed"), [("backsearch", "backsearch"), ("hermes", "hermes backsearch")]
)
def test_score_and_report_name_the_command_as_it_was_typed(study, run, monkeypatch, program, typed):
    monkeypatch.setattr(sys, "argv", [program])
    path = study(rows(1), lambda *_: ended("run_stopped"))
    assert f"`{typed} run`" in run("score", path)[1]
    run("report", path)
    assert f"<code>{typed} show " in (path / "report.html").read_text()


def test_closed_questions_without_outcomes_are_named_as_why_nothing_is_scored(study, run):
    path = study(rows(None, None, close_time="2026-02-01T00:00:00Z"), lambda *_: 0.3)
    note = note_on_missing_outcomes(Folder(path).definition().questions)
    assert run("score", path)[1].startswith(f"Nothing can be scored.\n{note}")


def test_the_step_that_a_refusal_gives_puts_the_new_outcome_on_record(study, run, scored, tmp_path):
    path = study(rows(1, 1), lambda *_: 0.3)
    (tmp_path / "r.csv").write_text("id,outcome\n1,No")
    step = run("score", path, "--resolutions", tmp_path / "r.csv")[1].splitlines()[-1]
    assert run(*shlex.split(step.partition("backsearch ")[2]))[0] == 0
    found = scored(path, "--resolutions", tmp_path / "r.csv")
    assert found["brier"] == pytest.approx(0.29)
    assert found["amendments"][0]["outcomes"] == [{"id": "1", "before": 1, "after": 0}]
    assert "1 outcome changed: 1." in run("score", path)[1]
    run("report", path)
    html = (path / "report.html").read_text()
    assert ("1 outcome changed: 1." in html, "the outcome of 1 was 1 and is 0" in html) == (True, True)


@pytest.mark.parametrize(
    ("settings", "differs_in"),
    [
        ({"endpoint": "http://node-2:9000/v1", "api": "chat"}, []),
        ({}, []),
        ({"endpoint": "http://node-1:8000/other/v1", "api": "chat"}, ["endpoint"]),
        ({"endpoint": "http://node-1:8000/v1", "api": "chat", "temperature": 1}, ["temperature"]),
    ],
)
def test_a_control_may_ask_the_same_model_at_another_host(study, scored, settings, differs_in):
    ours = study(rows(1), lambda *_: 0.3, model_settings={"endpoint": "http://node-1:8000/v1", "api": "chat"})
    control = study(rows(1), lambda *_: 0.5, "control", closed_book=True, model_settings=settings)
    assert scored(ours, control)["studies"][1]["differs_in"] == [*differs_in, "closed_book"]


def test_score_and_report_work_where_there_is_no_hermes(study):
    path = study(rows(1), lambda *_: 0.3)
    hermes = ("hermes_cli", "hermes_constants", "agent", "run_agent", "tools")
    program = (
        f"import standin, sys; sys.modules.update(dict.fromkeys({hermes})); standin.import_plugin().main()"
    )
    for name, printed in (("score", "On 1 yes/no question"), ("report", "Wrote")):
        command = [sys.executable, "-c", program, name, path]
        done = subprocess.run(command, cwd=ROOT / "tests", capture_output=True, text=True)
        assert done.stdout.startswith(printed), done.stderr
    assert "<code>backsearch show" in (path / "report.html").read_text()


def test_bad_requests_do_not_turn_a_bad_forecast_into_a_guess(study, run, scored):
    fields = {"forecast": 0.9, "stop": "answered", "reasons": ["x"], "reason_codes": ["only_bad_requests"]}
    path = study(rows(0), lambda question, rollout: fields)
    found = scored(path)
    assert "answered, with a fault (1): x" in run("score", path)[1]
    assert (found["brier"], found["without_probability"]) == (pytest.approx(0.81), 0)
