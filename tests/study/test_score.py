"""All the questions here are invented."""

import json
import shutil
from pathlib import Path

import pytest

from hermes_backsearch.study import bootstrap
from standin.questions import forecastbench_round
from standin.simulation import coverage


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
    assert (code, output.split()[:3]) == (0, ["Brier", "score", "0.10000"])
    assert "spoiled (1): evidence was missed: unavailable\nwarning (1): W" in output


def test_rollouts_are_scored_each_and_as_their_average_beside_the_crowd(study, scored):
    found = scored(
        study([*rows(1, 1, crowd="75%"), {"question": "R?", "outcome": 1}], lambda _, n: n, rollouts=2)
    )
    assert (found["brier"], found["average_forecast"]["brier"], found["scored"]) == (0.5, 0.25, 6)
    assert found["crowd"] == {"questions": 2, "brier": 0.0625, "interval": None, "model_brier": 0.5}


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
    (path / "study.json").write_text('{"format": 2}')
    assert "newer version" in run("report", path)[1]


def test_a_study_of_format_1_opens(scored, run, tmp_path):
    """The folder was made by a real run, of invented questions, and must never be edited or regenerated."""
    path = shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "old")
    assert (scored(path)["brier"], scored(path)["scored"]) == (pytest.approx(0.29), 2)
    assert run("report", path)[0] == 0


def test_a_small_sample_gets_a_wider_interval_than_its_plain_percentiles(monkeypatch):
    monkeypatch.setattr(bootstrap, "RESAMPLES", 400)
    assert coverage(600, questions=8) >= 0.91


def test_questions_whose_outcomes_conflict_are_not_paired(study, scored):
    ours, other = study(rows(1, 1, 0), lambda *_: 0.8), study(rows(1, 0, 0), lambda *_: 0.8, "other")
    pair = scored(ours, other)["comparison"]
    assert (pair["questions"], pair["difference"]) == (2, 0)
