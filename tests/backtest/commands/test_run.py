"""`hermes backsearch run`, through real Hermes with a folder install."""

import json
import os
import re
import shutil
import signal
import sys
import threading

import pytest

from helpers import CUTOFF, lines, wait_until, write_questions
from standin import ROOT, publishers
from standin.archive import KEY
from standin.articles import FUTURE_FACT
from standin.hermes import Home
from standin.model import Model, Refusal, forecaster, history, results_in, said_in, tools_in
from standin.questions import forecastbench_round

pytestmark = pytest.mark.hermes

RUN = ("backsearch", "run", "q.csv", "--out", "study")


def words(process):
    return " ".join((process.stdout + process.stderr).split())


@pytest.fixture
def home(home, model):
    model.policy = forecaster
    write_questions(home, 4)
    return home


@pytest.fixture
def installed(home):
    home.install(model_cutoff="2025-03")
    return home


def test_a_round_runs_is_kept_and_replays_for_a_colleague_without_a_key(installed, model, archive, tmp_path):
    home = installed
    home.enable(model_cutoff="2025-03", corpus="cc_news")
    (home.workdir / "round.json").write_text(json.dumps(forecastbench_round()))
    done = home.hermes("backsearch", "run", "round.json", "--out", "study", "--rollouts", "2")
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "Next: hermes backsearch score study")
    assert "episodes 6 (rollouts 2) already done 0" in words(done)
    results = lines(home)
    assert {(each["clean"], each["probability"], each["output_tokens"]) for each in results} == {
        (True, 0.3, 30)
    }
    assert sum(each["billed_searches"] + each["billed_fetches"] for each in results) == archive.billed
    assert len(model.unscripted) == 18
    assert {frozenset(tools_in(request)) for request in model.unscripted} == {
        frozenset({"backsearch", "backfetch"})
    }
    assert len(results[0]["messages"][0]["content"]) < 1500
    seen = [[each.get("content") for each in history(request)] for request in model.unscripted]
    assert all([each["content"] for each in result["messages"][:-1]] in seen for result in results)
    assert not any(
        word in json.dumps(model.unscripted) for word in ("PLANTED", FUTURE_FACT, "{resolution_date}")
    )
    archive.stop()

    colleague = Home(tmp_path / "colleague", model.url)
    colleague.install(blocked_domains="example.com")
    original = shutil.copytree(home.workdir / "study", colleague.workdir / "theirs")
    before = {path.name: path.read_bytes() for path in original.iterdir()}
    assert set(before) == {"study.json", "results.jsonl", "store.sqlite"}
    assert not any(KEY.encode() in content for content in before.values())
    again = colleague.hermes("backsearch", "run", "--replay", "theirs", "--out", "study")
    assert again.returncode == 0, words(again)
    by_key = [
        {(each["id"], each["rollout"]): each["messages"] for each in lines(one)} for one in (home, colleague)
    ]
    assert by_key[0] == by_key[1]
    assert {path.name: path.read_bytes() for path in original.iterdir()} == before


def test_requests_are_the_same_in_any_profile_and_a_second_study_is_free(installed, model, archive, tmp_path):
    other = Home(tmp_path / "other", model.url, archive.url)
    other.install(store=str(installed.path / "plugin-data/backsearch/store.sqlite"), allow_tools="*")
    other.configure(tools={"tool_search": {"enabled": "off"}})
    installed.configure(tools={"tool_search": {"enabled": "on"}})
    (other.path / "SOUL.md").write_text("PLANTED")
    (other.workdir / "AGENTS.md").write_text("PLANTED")
    write_questions(other, 4)
    sent = []
    for home, zone in ((installed, "Pacific/Kiritimati"), (other, "Etc/GMT+12")):
        model.unscripted.clear()
        assert home.hermes(*RUN, "--limit", "1", TZ=zone).returncode == 0
        sent.append(json.dumps(model.unscripted))
    assert (sent[0], archive.billed) == (sent[1], 2)


def test_the_sdks_reply_types_are_built_before_threads_can_race_to_build_them(installed):
    program = (
        "import contextlib, hermes_cli.main\n"
        "with contextlib.suppress(SystemExit): hermes_cli.main.main()\n"
        "from openai.types import Batch\n"  # a type that no episode uses
        "print('built:', Batch.__pydantic_complete__)"
    )
    printed = words(installed.python("-c", program, *RUN, "--limit", "1"))
    assert "clean 1, spoiled 0" in printed
    assert "built: True" in printed


def test_a_killed_run_resumes_and_a_second_writer_is_refused(here, command, home, env, model):
    released = threading.Event()
    model.policy = lambda request: (
        forecaster(request) if "rate 2" not in str(request) or released.wait() else ""
    )
    results = home.workdir / "study/results.jsonl"
    with home.start(*RUN, BACKSEARCH_MODEL_CUTOFF="2025-03") as first:
        try:
            wait_until(lambda: results.exists() and results.read_bytes().count(b"\n") == 3)
            second = home.hermes(*RUN, "--shard", "0/2", BACKSEARCH_MODEL_CUTOFF="2025-03")
            assert "Another run is writing" in second.stderr
        finally:
            first.kill()
            released.set()
    with results.open("a") as file:
        file.write('{"id": "q2", "rollout": 0, "clean": tr')
    (home.workdir / "study/store.sqlite").unlink()
    code, output = here()
    assert (code, "already done 3 to run 1" in " ".join(output.split())) == (0, True)
    assert sorted(each["id"] for each in lines(home)) == ["q0", "q1", "q2", "q3"]
    env(BACKSEARCH_STORE="study/store.sqlite")
    assert command("audit", "--all")[1].count("CLEAN") == 4


def test_ctrl_c_keeps_what_has_finished_and_waits_for_nothing(installed, model, archive):
    model.policy = lambda request: (
        forecaster(request)
        if "rate 0" in str(request) or not results_in(request)
        else model.stopped.wait() and ""
    )
    results = installed.workdir / "study/results.jsonl"
    with installed.start(*RUN) as process:
        wait_until(lambda: results.exists() and results.read_bytes().endswith(b"\n"))
        wait_until(lambda: len(model.unscripted) == 9)
        process.send_signal(signal.SIGINT)
        output = process.communicate(timeout=60)[0]
    assert (process.returncode, [each["id"] for each in lines(installed)]) == (130, ["q0"])
    assert "again for the 3 missing or spoiled" in output
    assert f"searches 4, fetches {archive.billed - 4}" in output


def test_shards_fill_one_study(here, home):
    shards = [home.start(*RUN, "--shard", f"{n}/2", BACKSEARCH_MODEL_CUTOFF="2025-03") for n in (1, 2)]
    assert [(bool(each.communicate()[0]), each.returncode) for each in shards] == [(True, 0)] * 2
    assert sorted(each["id"] for each in lines(home)) == ["q0", "q1", "q2", "q3"]
    assert len(list((home.workdir / "study").glob("*-of-2.*"))) == 4
    assert "already done 4" in " ".join(here("--dry-run")[1].split())


@pytest.mark.parametrize("where", ["archive", "model"])
@pytest.mark.parametrize("status", [401, 402])
def test_a_refused_key_or_an_empty_balance_stops_the_run(here, home, model, archive, where, status):
    if where == "archive":
        archive.intercept = lambda handler, body: not handler.reply(status, b"")
    else:
        model.policy = lambda request: status
    code, output = here("--workers", "1")
    assert (code, "Stopped: " in output, len(model.unscripted)) == (1, True, 1)
    assert [(each["clean"], each["answer"]) for each in lines(home)] == [(False, None)]

    archive.intercept, model.policy = lambda handler, body: False, forecaster
    assert here()[0] == 0
    assert [each["clean"] for each in lines(home)] == [False] + [True] * 4


def test_max_billed_is_never_passed(here, home, archive):
    write_questions(home, 12)
    code, output = here("--max-billed", "5", "--workers", "6")
    assert (code, archive.billed, "limit of 5 billed" in output) == (1, 5, True)
    assert all(each["probability"] == 0.3 for each in lines(home) if each["clean"])


def test_a_retry_that_may_be_billed_counts_against_max_billed(here, home, archive):
    def cut_short(handler, body):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-length: 999\r\n\r\n{")
        handler.close_connection = True
        return True

    archive.intercept = cut_short
    code, output = here("--max-billed", "1")
    assert (code, len(archive.requests), "searches 1," in output) == (1, 1, True)


@pytest.fixture
def without_hermes(home, tmp_path):
    """Runs a command line on a machine that has `backsearch`, and on which Hermes cannot be imported."""
    program = tmp_path / "bin/backsearch"
    program.parent.mkdir()
    program.write_text(
        f"#!{sys.executable}\n"
        "import sys\n"
        "sys.modules.update(dict.fromkeys(['hermes_cli', 'hermes_constants', 'run_agent', 'agent']))\n"
        f"sys.path.append({str(ROOT / 'tests')!r})\n"
        "import standin\n"
        "standin.import_plugin().main()\n"
    )
    program.chmod(0o755)
    path = f"{program.parent}{os.pathsep}{os.environ['PATH']}"
    return lambda *line, **variables: home.run(line, PATH=path, **variables)


def test_a_slurm_array_needs_no_hermes_and_each_shard_has_its_own_store_and_server(without_hermes, home):
    for task in (1, 2):
        with Model() as server:
            server.policy = forecaster
            flags = ["--base-url", f"{server.url}/v1", "--model", "small"]
            array = {"SLURM_ARRAY_TASK_ID": task, "SLURM_ARRAY_TASK_COUNT": 2}
            done = without_hermes(ROOT / "examples/slurm.sh", "q.csv", "study", *flags, **array)
        assert done.returncode == 0, words(done)
    assert sorted(each["id"] for each in lines(home)) == ["q0", "q1", "q2", "q3"]
    assert len(list((home.workdir / "study-stores").iterdir())) == 2
    assert not (home.path / "plugin-data/backsearch").exists()


def test_without_hermes_a_study_and_its_control_run_and_messages_name_our_command(without_hermes, model):
    at_the_server = ("--base-url", f"{model.url}/v1", "--model", "small")
    done = without_hermes(*RUN, *at_the_server, "--limit", "1")
    assert done.stdout.splitlines()[-1] == "Next: backsearch score study", words(done)
    control = without_hermes("backsearch", "run", "study", "--out", "control", "--closed-book")
    assert control.returncode == 0, words(control)
    changed = without_hermes(*RUN, *at_the_server, "--temperature", "1")
    assert changed.stderr.endswith(": backsearch run study --out study\n")
    needs_hermes = without_hermes(*RUN)
    assert (needs_hermes.returncode, "--base-url" in needs_hermes.stderr) == (1, True)
    assert not any("hermes " in words(each) for each in (done, control, changed, needs_hermes))


def test_a_change_to_what_defines_the_study_is_refused_by_name(here, home, env, model):
    assert here("--limit", "1")[0] == 0
    model.unscripted.clear()
    (home.workdir / "prompt.txt").write_text("Guess.")
    for flags, change in [
        (["--model", "other"], "model was 'scripted' and is 'other'"),
        (["--prompt", "prompt.txt"], "prompt was"),
        (["--closed-book"], "closed_book was False"),
    ]:
        code, output = here(*flags)
        assert (code, change in output) == (1, True)
    env(BACKSEARCH_CORPUS="all")
    assert "corpus was ['cc_news'] and is []" in here()[1]
    env(BACKSEARCH_CORPUS=None)
    questions = home.workdir / "q.csv"
    questions.write_text(questions.read_text().replace("cut rate 3", "raise rate 3"))
    assert "question q3 was" in here()[1]
    assert model.unscripted == []


@pytest.mark.parametrize(
    ("as_of", "variables", "why"),
    [
        ("2025-06-01", {}, "before the news archive starts"),
        (CUTOFF, {"BACKSEARCH_MODEL_CUTOFF": "2026-06"}, "trained until 2026-06-30"),
        (CUTOFF, {"BACKSEARCH_AS_OF": "2026-01-01"}, "pins every conversation"),
        (CUTOFF, {"OPENREWARD_API_KEY": None}, "OPENREWARD_API_KEY is not set"),
        ("soon", {}, "row 5: the cutoff 'soon'"),
    ],
)
def test_nothing_is_paid_for_or_made_that_is_sure_to_fail(here, home, env, model, as_of, variables, why):
    write_questions(home, 4, as_of)
    env(**variables)
    code, output = here()
    assert (code, why in output, model.unscripted) == (1, True, [])
    assert not (home.workdir / "study").exists()


def test_a_dry_run_prints_the_plan_and_stops(here, home, model):
    code, output = here("--dry-run", "--rollouts", "3", "--limit", "2")
    assert (code, "to run 6" in " ".join(output.split()), model.unscripted) == (0, True, [])
    assert not (home.workdir / "study").exists()


def test_a_closed_book_study_has_no_tools_and_needs_no_key(here, home, env, model):
    env(OPENREWARD_API_KEY=None)
    (home.workdir / "prompt.txt").write_text("Host: a\nUser home directory: b\nGuess. Probability: p")
    assert here("--closed-book", "--prompt", "prompt.txt", "--model", "other")[0] == 0
    assert {(request["model"], "tools" in request) for request in model.unscripted} == {("other", False)}
    assert lines(home)[0]["messages"][0]["content"] == (
        f"Host: a\nUser home directory: b\nGuess. Probability: p\n\n"
        f"This conversation has a cutoff: treat {CUTOFF} "
        "as today. Do not use anything that you may know of later events."
    )


@pytest.mark.parametrize(
    ("name", "types", "scored", "skipped"),
    [
        ("oracleproto.db", {"binary": 0, "choice": "B", "multi": ["x", "z"]}, 3, 0),
        ("metaculus.json", {"binary": 1, "choice": "1", "number": 1}, 3, 3),
        ("metaculus.csv", {"binary": None, "choice": "y", "number": 2}, 2, 1),
        ("prophet.jsonl", {"multi": ["x", "y"]}, 1, 1),
        ("metaculus-api.json", {"binary": 1, "number": 100, "choice": "y"}, 5, 3),
        ("metaculus-download.csv", {"choice": "x", "number": 4}, 2, 2),
        ("kalshi-api.json", {"binary": 0}, 1, 2),
        ("polymarket-events.json", {"binary": 1}, 1, 3),
        ("manifold-api.json", {"choice": "y", "multi": ["x", "y"]}, 2, 2),
        ("openforesight.parquet", {"text": ["Jørn Ansel"]}, 1, 1),
        ("kalshi.csv", {"binary": 1}, 1, 0),
        ("manifold.json", {"binary": 0}, 1, 5),
        ("polymarket.csv", {"binary": 0, "choice": "Up"}, 2, 0),
        ("bench.parquet", {"binary": 1, "number": 1}, 2, 0),
    ],
)
def test_each_publishers_file_runs_and_is_scored_as_it_is(command, home, model, name, types, scored, skipped):
    publishers.write(home.workdir, name)
    if name.startswith(("kalshi", "manifold")):
        flags = ["--as-of", CUTOFF]
    elif "foresight" in name:
        flags = ["--days-after-open", "6"]
    else:
        flags = ["--days-before", "1"]
    code, output = command("run", name, *flags, "--out", "study")
    assert (code, sum(map(int, re.findall(r"skipped in the file \((\d+)", output)))) == (0, skipped)
    questions = json.loads((home.workdir / "study/study.json").read_text())["questions"]
    assert {each["type"]: each["outcome"] for each in reversed(questions)} == types
    assert {(each["as_of"], each["stop"], each["asked_again"]) for each in lines(home)} == {
        (CUTOFF, "answered", 0)
    }
    assert "PLANTED" not in json.dumps(model.unscripted)
    assert all(("SHOWN" in str(request)) == (name != "oracleproto.db") for request in model.unscripted)
    assert json.loads(command("score", "study", "--json")[1])["scored"] == scored
    assert command("report", "study")[0] == 0


def test_a_dry_run_shows_the_roles_and_the_first_message_of_each_type(command, home):
    publishers.write(home.workdir, "metaculus.json")
    output = " ".join(
        command("run", "metaculus.json", "--days-before", "7,1", "--out", "s", "--dry-run")[1].split()
    )
    for shown in (
        "questions 4 types binary (2), choice (1), number (1)",
        "background=background_info",
        "resolution_string, page_url, actual_resolution_time (the model never sees these)",
        "Options: A. 0 B. 1",
        "Range: 0 to 10 Unit: banks",
        "because it had resolved by its cutoff",
    ):
        assert shown in output


def test_an_outcome_that_cannot_be_read_is_reported_before_the_run(here):
    assert "q0: the outcome 'PLANTED' is neither yes nor no" in here("--dry-run")[1]


def test_a_second_cutoff_for_an_id_resumes(here, home, model):
    write_questions(home, 1)
    assert here()[0] == 0
    with (home.workdir / "q.csv").open("a") as file:
        file.write("\nq0,Will the Veldmark central bank cut rate 0?,2026-01-10,1")
    assert here()[0] == 0
    assert [(each["id"], each["as_of"]) for each in lines(home)] == [
        ("q0", CUTOFF),
        ("q0@2026-01-10", "2026-01-10"),
    ]


@pytest.mark.parametrize(
    ("where", "step", "words"),
    [
        ("model", Refusal(400, "Unknown parameter."), "HTTP 400: Unknown parameter."),
        ("model", Refusal(404, "The model does not exist."), "The model does not exist."),
        ("archive", {"message": "Down for repairs."}, "(HTTP 501). It said: Down for repairs."),
    ],
)
def test_five_failures_in_a_row_stop_the_run_and_a_resume_goes_on_with_the_untried(
    here, home, model, archive, where, step, words
):
    write_questions(home, 7)
    is_bad = re.compile(r"rate [0-4]\b").search
    if where == "model":
        model.policy = lambda request: step if is_bad(said_in(request)[0]) else forecaster(request)
    else:
        archive.intercept = lambda handler, body: is_bad(str(body)) and not handler.reply(501, step)
    code, output = here("--workers", "1")
    assert (code, words in output.partition("5 episodes in a row failed")[2]) == (1, True)
    assert [each["stop"] for each in lines(home)] == ["failed"] * 5
    here("--workers", "1")
    assert [each["clean"] for each in lines(home)[5:7]] == [True, True]


def test_the_time_limit_ends_an_episode_and_the_wait_is_shown(here, plugin, home, model, monkeypatch):
    monkeypatch.setattr(plugin.backtest.commands.progress, "_QUIET_SECONDS", 0.1)
    model.policy = lambda request: model.stopped.wait() and ""
    code, output = here("--timeout", "1", "--limit", "1")
    assert (code, "Waiting for the model (1)" in output) == (1, True)
    assert [(each["stop"], each["clean"], each["answer"]) for each in lines(home)] == [
        ("cancelled", False, None)
    ]


def test_a_full_disk_gives_a_message_and_the_summary(here, plugin, monkeypatch):
    append = plugin.backtest.study.folder._append
    with open("/dev/full", "wb", buffering=0) as full:
        monkeypatch.setattr(
            plugin.backtest.study.folder, "_append", lambda file, result: append(full, result)
        )
        code, output = here("--limit", "1")
    assert (code, "No space left" in output, "searches 1, fetches 1" in output) == (1, True, True)


def test_a_colleague_can_read_the_studys_store_and_audit_it(here, command, home, env):
    assert here("--limit", "2", "--shard", "0/2")[0] == here("--limit", "2", "--shard", "1/2")[0] == 0
    assert len({path.stat().st_mode for path in (home.workdir / "study").iterdir()}) == 1
    env(BACKSEARCH_STORE=home.path / "another.sqlite")
    for result in lines(home):
        assert "> backsearch" in command("show", result["session_id"], "--study", "study")[1]
        assert command("audit", result["session_id"], "--study", "study")[0] == 0
    assert command("audit", "--study", "study")[1].count("CLEAN") == 2
    assert "Nothing is recorded for other" in command("show", "other", "--study", "study")[1]


def test_a_defined_tool_with_a_name_of_hermess_is_refused(installed):
    (installed.workdir / "own.py").write_text(
        "def terminal(command: str, *, as_of): 'Mine.'\nTOOLS = [terminal]"
    )
    done = installed.hermes(*RUN, "--define", "own.py", "--dry-run")
    assert (done.returncode, "already has a tool named terminal" in done.stderr) == (1, True)


def test_a_later_pin_in_the_environment_moves_no_cutoff(here, home, env, archive):
    env(BACKSEARCH_AS_OF="2026-03-01")
    assert here("--limit", "1")[0] == 0
    assert CUTOFF in str(archive.requests)
    assert "2026-03-01" not in str(archive.requests) + json.dumps(lines(home)[0]["messages"])


def test_a_quota_that_is_used_up_stops_the_run_at_once(here, home, model):
    def no_quota(handler, body):
        model.unscripted.append(body)
        error = {"message": "You exceeded your current quota.", "code": "insufficient_quota"}
        handler.reply(429, {"error": error})

    model.answer = no_quota
    code, output = here("--workers", "1", "--base-url", f"{model.url}/v1", "--model", "small")
    assert (code, "Stopped: " in output, len(model.unscripted)) == (1, True, 1)


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


@pytest.mark.parametrize(
    "value", ["half a pair \ud83d", {"\ud83d": 1}, nested(400), nested(5000)], ids=range(4)
)
def test_a_result_that_json_cannot_hold_is_still_kept(here, command, plugin, home, monkeypatch, value):
    loop = plugin.backtest.episode.model_loop.ModelLoop
    run, odd = loop.run, {"messages": [{"role": "assistant", "content": "?", "more": value}]}
    monkeypatch.setattr(loop, "run", lambda self: run(self).model_copy(update=odd))
    assert here("--limit", "2", "--column", "outcome=")[0] == command("report", "study")[0] == 0
    assert [each["probability"] for each in lines(home)] == [0.3, 0.3]


def test_a_fault_of_ours_in_one_episode_stops_no_other(here, plugin, home, monkeypatch):
    loop = plugin.backtest.episode.model_loop.ModelLoop
    run = loop.run
    monkeypatch.setattr(
        loop, "run", lambda self: 1 / 0 if "rate 0" in str(self.state.messages) else run(self)
    )
    code, output = here("--workers", "1")
    assert (code, "ZeroDivisionError" in output, "again for the 1 missing" in output) == (1, True, True)
    assert [each["id"] for each in lines(home)] == ["q1", "q2", "q3"]


def test_the_output_counts_questions_and_episodes_apart_and_says_only_what_is_so(here, home):
    more = [f"an_unused_heading_{n}" for n in range(200)]
    rows = [f"q{n},Veldmark rate {n}?,{day}" + ",x" * 200 for n in (1, 2) for day in (CUTOFF, "2026-01-10")]
    (home.workdir / "q.csv").write_text("\n".join([",".join(["id", "question", "as_of", *more]), *rows]))
    flags = ("--closed-book", "--rollouts", "2", "--where", f"id=q1,q2,{','.join(more)}")
    for output in (here(*flags, "--dry-run")[1].partition("\n==")[0], here(*flags)[1]):
        assert re.search(r"questions +2\n.*episodes +8 ", output, re.DOTALL)
        assert max(map(len, output.splitlines())) <= 200
        assert not re.search("skipped|got evidence|billed", output)
    assert re.search(r"\n\nthis run +clean 8, spoiled 0\ndone so far +8 of 8 episodes", output)


def test_a_run_and_its_score_call_an_episode_that_went_wrong_the_same(here, command, model):
    def policy(request):
        if "rate 0" in str(request):
            return 429
        return "I cannot say." if "rate 1" in str(request) else forecaster(request)

    model.policy = policy
    ran, scored = here("--limit", "3", "--column", "outcome=")[1], command("score", "study")[1]
    assert "clean 1, spoiled 1, no answer 1" in ran
    for label in ("spoiled", "no answer"):
        assert (f"? ({label}" in ran, f"{label} (1):" in scored) == (True, True), ran + scored


def test_spoiled_episodes_get_the_advice_for_their_commonest_cause(here, home, model):
    model.policy = lambda request: 429 if "rate 0" in str(request) else forecaster(request)
    assert re.search("1 episode had this fault: .*HTTP 429.*\nGive fewer --workers", here()[1])
