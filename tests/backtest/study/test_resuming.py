"""What may and may not change between the runs of a study, and between a study and its control.

All the questions and keys are invented.
"""

import json

import pytest

from helpers import CUTOFF, lines
from hermes_backsearch import load_questions
from standin.model import Model, history, said_in

pytestmark = pytest.mark.hermes

KEY = "inv3ntedK3y0123456789abcdef"


@pytest.fixture(autouse=True)
def answers_at_once(plugin, model):
    model.policy = lambda request: "Probability: 0.9"


def write(home, *rows, name="q.csv", head="id,question,as_of,outcome"):
    (home.workdir / name).write_text("\n".join([head, *rows]))


def write_outcomes(home, *outcomes):
    write(home, *(f"q{n},Veldmark rate {n}?,{CUTOFF},{outcome}" for n, outcome in enumerate(outcomes)))


def stored(home, study="study"):
    return json.loads((home.workdir / study / "study.json").read_text())


def outcomes(home):
    return ["void" if each["is_void"] else each["outcome"] for each in stored(home)["questions"]]


@pytest.mark.parametrize("flags", [[], ["--amend"]])
@pytest.mark.parametrize("lacking", ["", "open", "no idea"])
def test_a_known_outcome_is_never_erased_and_a_new_one_needs_no_amendment(here, home, lacking, flags):
    write_outcomes(home, 1, 0, "annulled", "")
    here()
    write_outcomes(home, lacking, lacking, lacking, 1)
    assert here(*flags)[0] == 0
    assert (outcomes(home), stored(home)["amendments"]) == ([1, 0, "void", 1], [])


@pytest.mark.parametrize(("cell", "after"), [(0, 0), ("annulled", "void")])
def test_an_outcome_changes_only_in_an_amendment_which_pays_for_nothing(
    here, command, home, model, cell, after
):
    write_outcomes(home, 1, 1, 1)
    here("--limit", "2")
    write_outcomes(home, cell, 1, 1)
    code, output = here()
    assert (code, "the outcome of q0 was 1" in output, "--amend" in output) == (1, True, True)
    assert (here("--amend", "--dry-run")[0], outcomes(home)) == (0, [1, 1, 1])
    assert (here("--amend")[0], outcomes(home), len(model.unscripted)) == (0, [after, 1, 1], 2)
    (amendment,) = json.loads(command("score", "study", "--json")[1])["amendments"]
    assert (amendment["redone"], amendment["outcomes"]) == ([], [{"id": "q0", "before": 1, "after": after}])
    command("report", "study")
    for text in (command("score", "study")[1], (home.workdir / "study/report.html").read_text()):
        assert "1 outcome changed: q0" in text
    assert (here()[0], len(model.unscripted), len(stored(home)["amendments"])) == (0, 3, 1)


def write_crowds(home, *crowds, as_of=CUTOFF):
    rows = [f"q{n},Veldmark rate {n}?,{as_of},1,{crowd}" for n, crowd in enumerate(crowds)]
    write(home, *rows, head="id,question,as_of,outcome,crowd")


def crowds(home):
    return [each["crowd"] for each in stored(home)["questions"]]


def test_a_crowd_changes_only_in_an_amendment_which_pays_for_nothing(here, command, home, model):
    write_crowds(home, 0.4, 0.5, 0.6)
    here("--limit", "2")
    write_crowds(home, 0.99, 0.5, 0.6)
    code, output = here()
    assert (code, "the crowd of q0 was 0.4 and is 0.99" in output, crowds(home)[0]) == (1, True, 0.4)
    assert (here("--amend")[0], crowds(home)[0], len(model.unscripted)) == (0, 0.99, 2)
    (amendment,) = json.loads(command("score", "study", "--json")[1])["amendments"]
    assert (amendment["redone"], amendment["crowds"]) == ([], [{"id": "q0", "before": 0.4, "after": 0.99}])
    command("report", "study")
    for text in (command("score", "study")[1], (home.workdir / "study/report.html").read_text()):
        assert "1 crowd forecast changed: q0" in " ".join(text.split())


def test_a_known_crowd_is_never_erased_and_a_new_one_needs_no_amendment(here, home):
    write_crowds(home, 0.4, "")
    here()
    write_crowds(home, "", 0.7)
    assert (here()[0], crowds(home), stored(home)["amendments"]) == (0, [0.4, 0.7], [])


def test_a_crowd_follows_neither_a_new_cutoff_nor_a_dropped_question_unnoticed(here, home):
    write_crowds(home, 0.4, 0.5)
    here()
    write_crowds(home, "", as_of="2026-01-10")
    assert (here("--amend")[0], crowds(home)) == (0, [None])
    with (home.workdir / "q.csv").open("a") as file:
        file.write(f"\nq1,Veldmark rate 1?,{CUTOFF},1,0.9")
    assert "the crowd of q1 was 0.5 and is 0.9" in here()[1]


def test_the_share_that_resolved_dropped_outlasts_a_sample_a_resume_and_a_control(here, command, home):
    write_outcomes(home, 1, 1, 1, *[""] * 9)
    assert here("--resolved", "--sample", "2", "--limit", "1")[0] == 0
    shares = [stored(home)["dropped_share"]]
    for line in ("study --out study", "study --out control --resolved", "--replay study --out again"):
        assert command("run", *line.split())[0] == 0
        shares.append(stored(home, line.partition("--out ")[2].split()[0])["dropped_share"])
    write_outcomes(home, 1, 1, 1)
    assert here("--sample", "2")[0] == 0  # a file without the others does not make them count for less
    assert [*shares, stored(home)["dropped_share"]] == [0.75] * 5
    write_outcomes(home, *[1] * 6, *[""] * 6)
    assert (here("--resolved", "--limit", "1")[0], stored(home)["dropped_share"]) == (0, 0.5)
    assert (here("--limit", "1")[0], stored(home)["dropped_share"]) == (0, 0)


def test_resolutions_may_be_several_files_after_one_flag(here, command, home):
    write_outcomes(home, "", "", "")
    for n in range(3):
        write(home, f"q{n},1", name=f"r{n}.csv", head="id,outcome")
    assert here("--resolutions", "r0.csv", "r1.csv", "--resolutions", "r2.csv")[0] == 0
    assert outcomes(home) == [1, 1, 1]
    code, output = command("run", "--resolutions", "r0.csv", "q.csv", "--out", "other")
    assert (code, "QUESTIONS, before any --resolutions" in output) == (1, True)


def test_resolutions_amend_a_folder_without_its_model_or_a_key(here, command, home, env):
    write_outcomes(home, 1, "")
    here()
    write(home, "q0,0", "q1,1", name="r.csv", head="id,outcome")
    line = ("run", "study", "--out", "study", "--resolutions", "r.csv")
    assert (command(*line)[0], outcomes(home)) == (1, [1, None])
    env(OPENREWARD_API_KEY=None)
    home.configure(model={"provider": "nobody"})
    assert (command(*line, "--amend")[0], outcomes(home)) == (0, [0, 1])
    assert stored(home)["amendments"][0]["outcomes"] == [{"id": "q0", "before": 1, "after": 0}]


def test_dropping_a_question_does_not_let_its_outcome_change_unnoticed(here, home):
    write_outcomes(home, 1, 1)
    here()
    write_outcomes(home, 1)
    here("--amend")
    write_outcomes(home, 1, 0)
    assert "the outcome of q1 was 1 and is 0" in here()[1]


def test_the_order_of_the_options_that_came_true_is_no_change(here, home):
    for outcome in ('"x, y"', '"y, x"'):
        write(home, f"q,Which?,{CUTOFF},{outcome},multi,x|y|z", head="id,question,as_of,outcome,type,options")
        assert here("--closed-book")[0] == 0


def test_a_reworded_question_loses_the_resolution_of_its_old_words(here, home):
    write_outcomes(home, "", "")
    write(home, "q0,1", "q1,1", name="r.csv", head="id,outcome")
    here("--resolutions", "r.csv")
    write(home, f"q0,Veldmark rate 0?,{CUTOFF},", f"q1,Will the Veldmark rate NOT change?,{CUTOFF},")
    assert (here("--amend")[0], outcomes(home)) == (0, [1, None])
    assert stored(home)["amendments"][0]["outcomes"] == [{"id": "q1", "before": 1, "after": None}]


def test_an_answer_from_february_does_not_stand_for_a_january_cutoff(here, command, home, model):
    write(home, "q,Veldmark rate?,2026-02-15,1")
    here()
    write(home, f"q,Veldmark rate?,{CUTOFF},1")
    model.policy = lambda request: "Probability: 0.5"
    assert "the cutoff of q was '2026-02-15'" in here()[1]
    assert here("--amend")[0] == 0
    assert [each["as_of"] for each in lines(home)] == ["2026-02-15", CUTOFF]
    assert json.loads(command("score", "study", "--json")[1])["brier"] == 0.25


def test_amending_an_outcome_redoes_nothing_of_its_chain(here, home, model):
    for first in (1, 0):
        write(home, f"q,Veldmark rate?,2026-01-10,{first}", f"q,Veldmark rate?,{CUTOFF},1")
        assert here("--carry", "id", "--amend")[0] == here("--carry", "id")[0] == 0
    assert (outcomes(home), len(model.unscripted)) == ([0, 1], 2)


@pytest.fixture
def particular_study(here, home, env, model):
    """A study in which nothing is as usual. Afterwards the profile is another. Gives its first request."""
    write_outcomes(home, 1)
    (home.workdir / "prompt.txt").write_text("Guess. Probability: p")
    env(BACKSEARCH_MAX_LOOKUPS=7, BACKSEARCH_BLOCKED_DOMAINS="odds.example")
    flags = "--model theirs --temperature 0.5 --prompt prompt.txt --rollouts 2 --carry question"
    assert here(*flags.split())[0] == 0
    env(BACKSEARCH_MAX_LOOKUPS=None, BACKSEARCH_BLOCKED_DOMAINS=None, BACKSEARCH_MODEL_CUTOFF=None)
    home.enable(max_lookups=50, corpus="cc_news")
    home.configure(agent={"reasoning_effort": "high"})
    request = model.unscripted[0]
    model.unscripted.clear()
    return request


@pytest.mark.parametrize(
    ("flags", "variables", "differing", "named"),
    [
        (["--closed-book"], {}, ["closed_book"], "closed_book"),
        (["--temperature", "1"], {}, ["model_settings"], "temperature"),
        (["--rollouts", "1"], {}, ["rollouts"], "rollouts"),
        ([], {"BACKSEARCH_MAX_LOOKUPS": 3}, ["settings"], "max_lookups"),
        ([], {}, [], "nothing"),
    ],
)
def test_a_control_differs_in_one_thing(
    particular_study, command, home, env, flags, variables, differing, named
):
    env(**variables)
    code, output = command("run", "study", "--out", "control", *flags)
    study, control = stored(home), stored(home, "control")
    assert (code, [name for name in study if study[name] != control[name]]) == (0, differing)
    assert f"differs from study in {named}." in output


def test_a_control_sends_the_studys_model_and_prompt(particular_study, command, model):
    output = command("run", "study", "--out", "control", "--closed-book")[1]
    assert "The study's max_lookups applies, and not your own" in output
    first, _ = model.unscripted
    assert (first["model"], first["temperature"]) == ("theirs", 0.5)
    assert first.get("reasoning_effort") == particular_study.get("reasoning_effort") != "high"
    assert history(first)[0]["content"].startswith("Guess.")


def test_a_closed_book_and_a_carry_are_inherited_unless_a_flag_lifts_them(here, command, home):
    write_outcomes(home, 1)
    here("--closed-book", "--carry", "id")
    command("run", "study", "--out", "same")
    command("run", "study", "--out", "lifted", "--no-closed-book", "--carry", "")
    found = [(stored(home, name)["closed_book"], stored(home, name)["carry"]) for name in ("same", "lifted")]
    assert found == [(True, "id"), (False, None)]


def test_a_control_does_not_lose_the_users_tools_in_silence(here, command, home):
    write_outcomes(home, 1)
    (home.workdir / "mine.py").write_text("def price(ticker: str, as_of): 'Mine.'\nTOOLS = [price]")
    here("--define", "mine.py")
    assert "Give --define" in command("run", "study", "--out", "control", "--closed-book")[1]
    assert command("run", "study", "--out", "control", "--closed-book", "--define", "mine.py")[0] == 0


def test_a_study_with_a_skipped_question_finishes(here, home):
    write(home, f"late,Wage?,{CUTOFF},1", "old,Rate?,2025-06-01,1")
    assert [here("--shard", f"{n}/3")[0] for n in range(3)] == [0] * 3
    code, output = here("--rollouts", "2")
    assert (code, "2 of 2 episodes, besides 2 skipped" in output, "again" in output) == (0, True, False)
    assert (here()[0], list(stored(home)["skipped"])) == (0, ["old"])


def test_setting_model_cutoff_as_advised_blocks_no_resume(here, command, home, env):
    write_outcomes(home, 1, 1)
    env(BACKSEARCH_MODEL_CUTOFF=None)
    assert "set model_cutoff" in here("--limit", "1")[1]
    env(BACKSEARCH_MODEL_CUTOFF="2025-03")
    assert (here()[0], len(lines(home))) == (0, 2)
    (change,) = stored(home)["changes"]
    assert (change["name"], change["before"], change["after"]) == ("model_cutoff", None, "2025-03-31")
    assert "model_cutoff" not in command("score", "study")[1]


def test_episodes_from_before_a_model_cutoff_that_is_set_later_stop_counting(here, command, home, env, model):
    write(home, *(f"q{n},Veldmark rate {n}?,2026-01-{10 + n % 2 * 5},1" for n in range(20)))
    env(BACKSEARCH_MODEL_CUTOFF=None)
    here("--sample", "6")
    late = sum(each["as_of"] == CUTOFF for each in lines(home))
    assert 0 < late < 6
    for setting in ("2026-01-12", "2026-01-12", None):  # the study remembers it
        env(BACKSEARCH_MODEL_CUTOFF=setting)
        assert f"skipped {6 - late} episode" in here("--sample", "6")[1]
        found = json.loads(command("score", "study", "--json")[1])
        assert (found["scored"], len(model.unscripted)) == (late, 6)
    assert "model_cutoff was changed to 2026-01-12" in str(found["warnings"])


def test_the_same_model_at_another_port_resumes_and_the_move_is_recorded_once(here, home, model):
    write_outcomes(home, 1, 1, 1, 1)
    with Model() as other:
        other.policy = model.policy
        for limit, server in enumerate((model, other, model, other), 1):
            assert here("--base-url", f"{server.url}/v1", "--model", "small", "--limit", limit)[0] == 0
        assert "model was" in here("--base-url", f"{other.url}/v1", "--model", "large")[1]
    assert (len(model.unscripted), len(other.unscripted)) == (2, 2)
    assert [each["after"] for each in stored(home)["changes"]] == [f"{other.url}/v1", f"{model.url}/v1"]


@pytest.mark.parametrize("flags", [[], ["--carry", "id"]], ids=["alone", "in chains"])
def test_a_shard_follows_from_the_id_wherever_the_row_is(command, home, flags):
    rows = [f"q{n},Veldmark rate {n}?,{day},1" for n in range(8) for day in ("2026-01-10", CUTOFF)]
    write(home, *rows)
    write(home, f"new,Veldmark tax?,{CUTOFF},1", *reversed(rows), name="other.csv")
    for file, out in (("q.csv", "a"), ("other.csv", "b")):
        assert command("run", file, "--out", out, "--shard", "1/3", "--closed-book", *flags)[0] == 0
    first, second = ({each["id"] for each in lines(home, out)} - {"new"} for out in "ab")
    assert first == second
    assert 0 < len(first) < 16
    if flags:
        assert len(first) == 2 * len({name.partition("@")[0] for name in first})


@pytest.fixture(params=[f"https://data.example/?api_key={KEY}&series=1", f"the token {KEY}"])
def text_with_key(request, home, env):
    if "https" not in request.param:
        env(VENDOR_TOKEN=KEY)
    rows = [f"q{n},Veldmark rate {n}?,{CUTOFF},1,See {request.param}" for n in range(2)]
    write(home, *rows, head="id,question,as_of,outcome,background")
    (home.workdir / "prompt.txt").write_text(f"Use {request.param} and end with Probability: p")
    return request.param


def test_a_key_reaches_the_model_but_not_the_folder_and_the_study_resumes(
    text_with_key, here, home, env, model
):
    flags = ("--prompt", "prompt.txt")
    assert here(*flags, "--limit", "1")[0] == here(*flags)[0] == 0
    env(VENDOR_TOKEN=None)
    assert here(*flags)[0] == 0
    texts = [each["content"] for request in model.unscripted for each in history(request)]
    assert [text_with_key in text for text in texts] == [True] * 4
    assert not any(KEY.encode() in path.read_bytes() for path in (home.workdir / "study").iterdir())
    assert stored(home)["warnings"] == []
    questions = home.workdir / "q.csv"
    more = "&other=2" if "https" in text_with_key else " or not"
    questions.write_text(questions.read_text().replace(KEY, KEY + more))
    assert "question q0 was" in here(*flags)[1]


def test_a_question_that_is_asked_without_its_key_is_on_record(text_with_key, here, command, home, model):
    here("--limit", "1")
    code, output = command("run", "study", "--out", "study")
    assert (code, "[redacted]" in said_in(model.unscripted[1])[0]) == (0, True)
    assert "the model saw [redacted]" in " ".join(output.split())
    assert "the model saw [redacted]" in str(json.loads(command("score", "study", "--json")[1])["warnings"])


@pytest.mark.parametrize(
    ("variables", "flags", "keywords", "asked"),
    [
        ({}, [], {}, ["early", "late"]),
        ({}, ["--limit", "2"], {"limit": 2}, ["early"]),
        ({}, ["--closed-book"], {"closed_book": True}, ["early", "late", "old"]),
        ({"BACKSEARCH_MODEL_CUTOFF": "2026-01-12"}, [], {}, ["late"]),
        ({"BACKSEARCH_MODEL_CUTOFF": None}, ["--model", "recent"], {"model": "recent"}, ["late"]),
    ],
)
def test_load_questions_skips_what_run_skips(here, home, env, caplog, variables, flags, keywords, asked):
    write(home, "old,Rate?,2025-06-01,1", "early,Tax?,2026-01-10,1", f"late,Wage?,{CUTOFF},1")
    catalogue = {"custom": {"models": {"recent": {"knowledge": "2026-01-12"}}}}
    (home.path / "models_dev_cache.json").write_text(json.dumps(catalogue))
    env(**variables)
    here(*flags)
    loaded = load_questions("q.csv", **keywords)
    assert sorted(each["id"] for each in loaded) == sorted(each["id"] for each in lines(home)) == asked
    assert ("Skipped" in caplog.text) == ("old" not in asked)


def test_the_encoding_covers_the_resolutions_too(here, home):
    (home.workdir / "q.csv").write_text(f"id,question,as_of\nŁódź,Rate in Łódź?,{CUTOFF}", "cp1250")
    (home.workdir / "r.csv").write_text("id,outcome\nŁódź,1", "cp1250")
    assert (here("--resolutions", "r.csv", "--encoding", "cp1250")[0], outcomes(home)) == (0, [1])
    assert load_questions("q.csv", resolutions="r.csv", encoding="cp1250")[0]["outcome"] == 1


def test_load_questions_does_not_reward_only_the_outcomes_that_it_can_read(home):
    write_outcomes(home, "No", "Affirmative")
    with pytest.raises(ValueError, match="Affirmative"):
        load_questions("q.csv")


def test_the_step_for_a_replay_is_to_replay_again(here, command, home):
    write_outcomes(home, 1, 1)
    here()
    command("run", "--replay", "study", "--out", "again", "--limit", "1")
    step = command("run", "again", "--out", "again")[1].rpartition("backsearch ")[2].split()
    assert (command(*step)[0], len(lines(home, "again"))) == (0, 2)
