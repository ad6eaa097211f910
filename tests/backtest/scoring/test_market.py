"""`score --crowd`. All the questions and prices here are invented."""

import json

import pandas
import pytest

from hermes_backsearch.backtest.options.sets import QuestionOptions
from standin.questions import forecastbench_round


def markets(count, **more):
    return [{"id": f"m{n}", "question": f"Q{n}?", "outcome": n % 2, **more} for n in range(count)]


@pytest.fixture
def history(tmp_path):
    """Write a price history, and return the flag that gives it."""

    def write(*lines, encoding="utf-8"):
        (tmp_path / "prices.csv").write_text("\n".join(["id,time,price", *lines]), encoding)
        return "--crowd", tmp_path / "prices.csv"

    return write


@pytest.fixture
def table(run, tmp_path):
    def read(*args):
        code, output = run("score", *args, "--csv", tmp_path / "t.csv")
        assert code == 0, output
        return pandas.read_csv(tmp_path / "t.csv")

    return read


@pytest.mark.parametrize(
    ("time", "is_in_time"),
    [
        ("2026-01-15T23:59:59Z", True),
        ("2026-01-15", True),
        ("2026-01-16T08:59:00+09:00", True),
        ("1768521599", True),
        ("2026-01-16T00:00:02Z", True),
        ("2026-01-15T19:05:00-05:00", True),
        ("2026-01-16T00:05:01Z", False),
        ("2026-01-16", False),
        ("2026-01-15T19:06:00-05:00", False),
        ("1768521900001", False),
    ],
)
def test_the_crowd_is_the_last_price_up_to_five_minutes_after_the_cutoff_day(
    study, history, table, time, is_in_time
):
    flag = history("m0,2026-01-20,0.99", f"m0,{time},0.6", "m0,2026-01-02,0.1", "m0,2026-01-14,0.3")
    (price,) = table(study(markets(1), lambda *_: 0.5), *flag)["crowd"]
    assert price == (0.6 if is_in_time else 0.3)


def test_each_cutoff_of_a_question_has_its_own_price_and_never_the_exports(study, history, table, run):
    asked = markets(1, open_time="2026-01-06T12:00:00Z", market_price=0.01)
    path = study(asked, lambda *_: 0.5, options=QuestionOptions(days_after_open=[0, 1, 7]), rollouts=2)
    assert table(path)["crowd"].isna().all()
    assert "price is not used for 6 episodes" in run("score", path)[1]

    flag = history("m0,2026-01-06T13:00:00Z,0.4", "m0,2026-01-12,0.2", "m0,2026-01-13,0.01")
    priced = table(path, *flag).query("rollout == 0").astype(object).fillna("")
    assert priced[["as_of", "crowd", "crowd_day"]].to_numpy().tolist() == [
        ["2026-01-05", "", ""],
        ["2026-01-06", 0.4, "2026-01-06"],
        ["2026-01-12", 0.2, "2026-01-12"],
    ]
    assert "is not used" not in run("score", path, *flag)[1]


def test_the_difference_is_paired_and_missing_and_stale_prices_are_counted(study, history, table, run):
    """The crowd gives 70% to what happens, unless its price is stale. The model gives it 80%."""
    path = study(
        markets(9, as_of="2026-01-15", crowd=0.99),
        lambda question, _: 0.8 if question.outcome else 0.2,
        rollouts=2,
    )
    fresh = [f"m{n},2026-01-15T18:00:00Z,{0.7 if n % 2 else 0.3}" for n in range(6)]
    flag = history(*fresh, "m6,2026-01-15T17:59:00Z,0.5", "m7,2026-01-16,1", "other,2026-01-15,0.5")
    found = json.loads(run("score", path, *flag, "--json")[1])
    crowd, prices = found["crowd"], found["prices"]
    assert (crowd["questions"], prices["episodes"], prices["missing"], prices["stale"]) == (7, 18, 4, 2)
    assert crowd["difference"] == pytest.approx(0.04 - (6 * 0.09 + 0.25) / 7)
    assert crowd["difference_interval"][0] < crowd["difference"] < crowd["difference_interval"][1] < 0
    assert prices["without_stale"]["difference_interval"] == pytest.approx([-0.05, -0.05])

    printed = " ".join(run("score", path, *flag)[1].split())
    for words in (
        "the model less the crowd -0.0729 (95% interval",
        "without stale prices -0.0500",
        "4 of 18 episodes had no price",
        "2 of 18 episodes had a stale price",
    ):
        assert words in printed

    priced = table(path, *flag).dropna(subset="crowd")
    gaps = priced["brier"] - (priced["crowd"] - priced["outcome"]) ** 2
    assert gaps.mean() == pytest.approx(crowd["difference"])
    assert set(priced.query("crowd_is_stale == True")["id"]) == {"m6"}


def test_an_episode_with_no_answer_is_set_against_the_market_as_a_guess(study, history, run):
    path = study(markets(1), lambda *_: None)
    crowd = json.loads(run("score", path, *history("m0,2026-01-15,0.1"), "--json")[1])["crowd"]
    assert crowd["difference"] == pytest.approx(0.24)


def test_a_history_that_starts_after_every_cutoff_gives_no_crowd_and_says_so(study, history, run):
    path, flag = study(markets(2), lambda *_: 0.3), history("m0,2026-01-16,0.1")
    output = run("score", path, *flag)[1]
    assert ("2 of 2 episodes had no price" in output, "less the crowd" in output) == (True, False)
    assert run("report", path, *flag)[0] == 0


def test_every_study_is_set_against_the_same_prices(study, history, run):
    paths = study(markets(2), lambda *_: 0.5), study(markets(2), lambda *_: 1, "other")
    found = json.loads(run("score", *paths, *history("m0,2026-01-15,0", "m1,2026-01-15,1"), "--json")[1])
    assert [each["crowd"]["difference"] for each in found["studies"]] == [0.25, 0.5]


def test_a_history_of_other_ids_or_for_no_market_is_refused(study, history, run):
    flag = history("KX-7,2026-01-15,0.5")
    code, output = run("score", study(markets(1), lambda *_: 0.3), *flag)
    assert (code, "such as KX-7, is an id of study, such as m0" in output) == (1, True)
    numbers = study([{"id": "KX-7", "question": "N?", "type": "number"}], lambda *_: None, "numbers")
    code, output = run("report", numbers, *flag)
    assert (code, "has no yes/no market" in output) == (1, True)


def test_of_forecastbench_only_markets_are_priced_and_an_id_of_two_sources_is_refused(
    study, history, table, run
):
    listed, flag = forecastbench_round(), history("m1,2026-01-15,0.4", "d1,2026-01-15,0.9")
    priced = table(study(listed, lambda *_: 0.3), *flag).dropna(subset="crowd")
    assert priced[["kind", "crowd"]].to_numpy().tolist() == [["market", 0.4]]
    listed["questions"].append(listed["questions"][0] | {"source": "wagers"})
    code, output = run("score", study(listed, lambda *_: 0.3, "two"), *flag)
    assert (code, "m1 stands for markets of several sources" in output) == (1, True)


@pytest.mark.parametrize("name", ["score", "report"])
def test_the_encoding_flag_covers_prices_and_resolutions(study, history, run, tmp_path, name):
    path = study([{"id": "łódź", "question": "Q?"}], lambda *_: 0.3)
    (tmp_path / "r.csv").write_text("id,outcome\nłódź,1", "cp1250")
    flags = ["--resolutions", tmp_path / "r.csv"], history("łódź,2026-01-15,0.4", encoding="cp1250")
    for flag in flags:
        code, output = run(name, path, *flag)
        assert (code, "--encoding" in output) == (1, True)
    assert run(name, path, *flags[0], *flags[1], "--encoding", "cp1250")[0] == 0


@pytest.mark.parametrize("name", ["score", "report"])
def test_a_flag_takes_several_files_before_or_after_the_studies(study, run, tmp_path, name):
    path = study([{"id": each, "question": f"{each}?"} for each in "ab"], lambda *_: 0.5)
    for each in "ab":
        (tmp_path / f"{each}.csv").write_text("time,price\n2026-01-15,0.9")
        (tmp_path / f"settled-{each}.csv").write_text(f"id,outcome\n{each},1")
    files = {"--crowd": [*tmp_path.glob("?.csv")], "--resolutions": [*tmp_path.glob("settled-*")]}
    globbed = [word for flag, paths in files.items() for word in (flag, *paths)]
    repeated = [word for flag, paths in files.items() for each in paths for word in (flag, each)]
    for words in ([path, *globbed], [*globbed, path], [*repeated, path]):
        if name == "score":
            assert json.loads(run(name, "--json", *words)[1])["crowd"]["questions"] == 2
        else:
            assert run(name, *words) == (0, f"Wrote {path / 'report.html'}\n")
    code, output = run(name, *globbed)
    assert (code, "required: STUDY" in output) == (2, True)


@pytest.mark.parametrize("name", ["score", "report"])
@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--by type --by id", "--by: can be given only once"),
        ("--cluster type --cluster id", "--cluster: can be given only once"),
        ("--column id=market", "needs --crowd"),
    ],
)
def test_a_flag_that_would_be_dropped_is_refused(study, run, name, flags, words):
    code, output = run(name, study(markets(1), lambda *_: 0.5), *flags.split())
    assert (code, words in output) == (2, True)


@pytest.mark.parametrize(
    "times",
    [
        {"close_time": "2026-01-15T18:00:00Z", "resolved_at": "2026-01-20"},
        {"close_time": "2026-01-31", "resolved_at": "2026-01-16T00:01:00Z"},
    ],
)
def test_a_price_from_after_the_question_closed_or_settled_is_not_used(study, history, table, times):
    path = study(markets(1, as_of="2026-01-15", **times), lambda *_: 0.5)
    flag = history("m0,2026-01-15T17:00:00Z,0.4", "m0,2026-01-16T00:02:00Z,0")
    assert list(table(path, *flag)["crowd"]) == [0.4]
