"""Studies that earlier releases stored.

The folders format-N were made by real runs of those releases, on invented questions, and must never be
edited or regenerated. format-4-from-3 was begun with --as-of in format 3, and then resumed in format 4.
"""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from helpers import CUTOFF, lines
from hermes_backsearch.backtest.study.folder import Folder
from hermes_backsearch.backtest.study.upgrades import definition_in, result_in
from standin.model import history, said_in

FROZEN = Path(__file__).parent
INVENTED_KEY = "inv3ntedK3y0123456789abcdef"
hermes = pytest.mark.hermes


def thawed(version, path):
    shutil.copytree(FROZEN / f"format-{version}", path)
    for dump in path.glob("store*.sql"):
        with closing(sqlite3.connect(dump.with_suffix(".sqlite"))) as db:
            db.executescript(dump.read_text())
    return path


@pytest.fixture
def stored(home, archive):
    """Puts a frozen study in the working folder, as if the archive that it used were still there."""

    def put(version):
        path = thawed(version, home.workdir / "study") / "study.json"
        definition = json.loads(path.read_text()) | {"service": archive.url}
        path.write_text(json.dumps(definition))
        return definition

    return put


@pytest.mark.parametrize(
    ("version", "scored", "brier", "clean"),
    [(1, 2, 0.29, 0), (2, 2, 0.25, 2), (3, 4, 0.2475, 3), (4, 3, 0.19, 3), ("4-from-3", 2, 0.29, 2)],
)
def test_a_stored_study_is_scored_as_it_was_and_nothing_is_written(
    run, tmp_path, version, scored, brier, clean
):
    path = thawed(version, tmp_path / "study")
    before = {each.name: each.read_bytes() for each in path.iterdir()}
    for each in (*path.iterdir(), path):
        each.chmod(0o555)
    found = json.loads(run("score", path, "--json")[1])
    (by_type,) = found["by_type"].values()
    assert (found["scored"], by_type["brier"]) == (scored, pytest.approx(brier))
    assert run("audit", "--study", path)[1].count("CLEAN") == clean
    assert {each.name: each.read_bytes() for each in path.iterdir()} == before
    path.chmod(0o755)


@hermes
@pytest.mark.parametrize(
    ("version", "missing"), [(1, []), (2, ["c"]), (3, ["cup", "ferry"]), (4, ["cup"]), ("4-from-3", [])]
)
def test_a_stored_study_resumes_from_its_folder_and_pays_for_nothing_twice(
    command, stored, home, model, version, missing
):
    definition = stored(version)
    home.configure(agent={"reasoning_effort": "high"})
    before = lines(home)
    for _ in range(2):
        code, output = command("run", "study", "--out", "study")
        assert code == 0, output
    assert sorted(each["id"] for each in lines(home) if each not in before) == missing
    assert '"high"' not in json.dumps(model.unscripted)
    now = json.loads((home.workdir / "study/study.json").read_text())
    assert (now["format"], now["settings"]) == (5, definition["settings"])


@hermes
def test_a_study_of_format_1_grows_and_replays_with_the_prompt_that_it_began_with(
    command, stored, home, model
):
    definition = stored(1)
    rows = [f"{each['id']},{each['question']},{CUTOFF}," for each in definition["questions"]]
    (home.workdir / "q.csv").write_text(
        "\n".join(["id,question,as_of,outcome", *rows, f"c,Rate?,{CUTOFF},1"])
    )
    assert "temperature was None" in command("run", "q.csv", "--out", "study", "--temperature", "1")[1]
    assert command("run", "q.csv", "--out", "study")[0] == 0
    assert json.loads(command("score", "study", "--json")[1])["scored"] == 3
    command("run", "--replay", "study", "--out", "again")
    assert {each["id"]: each["clean"] for each in lines(home, "again")}["c"]
    assert all(history(each)[0]["content"].startswith(definition["prompt"]) for each in model.unscripted)


@hermes
def test_a_file_that_now_reads_differently_is_refused_with_the_step_to_take(command, stored, home, model):
    before = stored(2)
    code, output = command("run", "study/tasks.jsonl", "--days-before", "1", "--out", "study")
    assert (code, model.unscripted) == (1, [])
    assert "now read differently" in output
    assert output.endswith("hermes backsearch run study --out study\n")
    assert command("run", "study", "--out", "study")[0] == 0
    kept = json.loads((home.workdir / "study/study.json").read_text())["questions"]
    assert [(each["message"], each["type"]) for each in kept] == [
        (each["message"], "choice") for each in before["questions"]
    ]


@hermes
def test_a_study_of_format_2_replays_word_for_word(command, home):
    thawed(2, home.workdir / "study")
    assert command("run", "--replay", "study", "--out", "again", "--limit", "2")[0] == 0
    then, again = (
        {each["id"]: [message["content"] or "" for message in each["messages"]] for each in lines(home, name)}
        for name in ("study", "again")
    )
    assert then == again


@hermes
def test_a_half_done_study_keeps_its_shards_and_loses_its_key(command, stored, home, model):
    """By its id alone, the question `cup` would be in shard 0."""
    stored(3)
    flags = ("run", "study/questions.csv", "--out", "study", "--temperature", "0.5")
    assert (command(*flags, "--shard", "0/2")[0], model.unscripted) == (0, [])
    assert INVENTED_KEY not in (home.workdir / "study/study.json").read_text()
    assert command(*flags, "--shard", "1/2")[0] == 0
    asked = {said_in(request)[0].split()[-1] for request in model.unscripted}
    assert asked == {"cup?", "end?"}
    found = json.loads(command("score", "study", "--json")[1])
    assert (found["scored"], found["amendments"][0]["dropped"]) == (6, ["gone"])


def test_old_results_get_a_code_for_each_reason_and_warning():
    results = {each.result.id: each.result for each in Folder(FROZEN / "format-3").attempts()}
    assert results["ferry"].reason_codes == ["provider_failed", "unanswered"]
    assert results["budget"].reason_codes == ["out_of_tokens", "unanswered"]
    assert (results["crown"].warning_codes, results["rate"].warning_codes) == (["no_evidence"], [])


@pytest.mark.parametrize(
    ("sentence", "code"),
    [
        ("the model's provider failed: HTTP 429: the model declined", "provider_rate_limited"),
        ("your tool prices raised KeyError: the time limit of", "user_tool_raised"),
        ("your Answer raised TypeError: x", "user_answer_raised"),
        ("the time limit of 0.5 seconds was reached", "time_limit"),
        ("evidence was missed: rate_limited (3)", "rate_limited"),
        ("the training cutoff of a/b:free is unknown: set model_cutoff", "training_unknown"),
        ("Down for repairs, says the archive, in its own words.", "unknown"),
    ],
)
def test_a_released_sentence_gets_its_code_by_how_it_starts(sentence, code):
    line = {"stop": "failed", "calls": 0, "reasons": [sentence], "warnings": []}
    assert result_in(line)["reason_codes"] == [code]


def test_the_archives_own_words_get_the_code_of_its_failure():
    reasons = ["The balance is empty.", "evidence was missed: balance_exhausted (1)"]
    line = {"stop": "failed", "calls": 0, "reasons": reasons, "warnings": []}
    assert result_in(line)["reason_codes"] == ["balance_exhausted"] * 2


@hermes
def test_a_study_of_format_4_resumes_from_its_files_with_the_settings_that_it_had(command, stored, archive):
    stored(4)
    code, output = command(
        "run", "study/round.json", "study/questions.csv", "--as-of", CUTOFF, "--out", "study"
    )
    assert (code, "4 of 4 episodes, besides 1 skipped" in output) == (0, True), output
    assert command("run", "study", "--out", "control", "--temperature", "1")[0] == 0
    assert "/search" in [path for path, _, _ in archive.requests]
    assert not any(body.keys() & {"corpus", "blocked_domains"} for _, body, _ in archive.requests)


@hermes
def test_a_study_of_format_4_replays(command, home):
    thawed(4, home.workdir / "study")
    assert command("run", "--replay", "study", "--out", "again")[0] == 0
    assert [each["clean"] for each in lines(home, "again")] == [True] * 3


def test_a_study_of_format_4_keeps_its_crowd_and_gains_what_a_score_needs(run, tmp_path):
    path = thawed(4, tmp_path / "study")
    study = Folder(path).definition()
    market, rate, *_ = study.questions
    assert [each.crowd for each in study.questions] == [0.18, 0.6, None, None, 0.2]
    assert (str(market.crowd_at), str(rate.ended_at)) == (
        "2026-01-05 00:00:00+00:00",
        "2026-01-28 12:00:00+00:00",
    )
    assert study.skipped == {"old": "the cutoff is before the news archive starts, on 2025-12-01"}
    assert json.loads(run("score", path, "--json")[1])["crowd"]["brier"] == pytest.approx(0.0962)


@pytest.mark.parametrize("sign", ["its results", "its max_lookups"])
def test_an_exports_price_that_an_earlier_migration_kept_is_no_crowd(sign):
    path = FROZEN / "format-4-from-3"
    written, results = json.loads((path / "study.json").read_text()), []
    assert [each["crowd"] for each in written["questions"]] == [0.99, 0.01]
    if sign == "its results":
        written["settings"]["max_lookups"], results = 30, [path / "results.jsonl"]
    questions = definition_in(written, results).questions
    assert [(each.crowd, each.has_undated_price) for each in questions] == [(None, True)] * 2


@pytest.mark.parametrize(
    ("study", "question", "crowd"),
    [
        ({}, {}, 0.9),
        ({}, {"columns": {"open_time": "2026-01-02", "close_time": "2026-02-01", "volume": 12345}}, 0.9),
        ({}, {"columns": {"days_after_open": 7}}, None),
        ({}, {"unchecked": ["opens"]}, None),
        ({}, {"columns": {"open_time": "2026-01-02", "resolved_at": "2026-02-01"}}, None),
        ({}, {"columns": {"erstellt": "02.01.2026", "entschieden": 1769904000}}, None),
        ({}, {"columns": {"eröffnet": 20260102, "zu": " 1769904000"}}, None),
        ({}, {"columns": {"seit": "2 Jan 26", "link": "https://example.com/2026-02-01", "p": 0.25}}, 0.9),
        ({"first_format": 2}, {}, None),
        ({"format": 2}, {}, None),
        ({"format": 2}, {"kind": "market"}, 0.9),
    ],
)
def test_a_price_stays_the_crowd_only_if_no_flag_can_have_chosen_the_cutoff(study, question, crowd):
    written = json.loads((FROZEN / "format-3/study.json").read_text()) | study
    for stored in (written["questions"][0], written["amendments"][0]["before"][0]):
        stored |= {"crowd": 0.9} | question
    known = definition_in(written, []).known_questions()
    assert [(known[name].crowd, known[name].has_undated_price) for name in ("rate", "gone")] == [
        (crowd, crowd is None)
    ] * 2
