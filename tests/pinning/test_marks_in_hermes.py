"""Marks, through real Hermes: its commands, its API server and its agent."""

import json
import shutil
import socket
import sqlite3
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import httpx
import pytest

from helpers import CUTOFF, LATE_FETCH, TERMINAL, filler, wait_until
from hermes_backsearch import audit

pytestmark = pytest.mark.hermes

EARLY, LATE = "2026-01-13", "2026-01-20"
GATEWAY_KEY = "loopback-0123456789"


def cutoff_seen(script):
    """Return the day of the script's last LATE_FETCH, after checking that its TERMINAL agrees."""
    page, shell = script.results[-2:]
    day = json.loads(page)["as_of"]
    is_pinned = day != LATE_FETCH[1]["as_of"]
    assert ("terminal is blocked" in shell, "PLANTED-shell" in shell) == (is_pinned, not is_pinned)
    return day if is_pinned else None


@pytest.mark.parametrize("command", [["-z"], ["chat", "-Q", "-q"]], ids=["-z", "chat -q"])
def test_a_mark_pins_a_command_and_a_resume_keeps_it(home, model, run, command):
    home.install()
    script = model.script("Question", LATE_FETCH, TERMINAL)
    home.hermes(*command, f"[pin {CUTOFF}] Question")
    assert (cutoff_seen(script), run("audit")[0]) == (CUTOFF, 0)

    script = model.script("Again", LATE_FETCH, TERMINAL)
    home.hermes("chat", "-Q", "--resume", home.latest_session(), "-q", "Again")
    result = json.loads(run("audit", "--json")[1])
    assert (cutoff_seen(script), result["reasons"], len(result["turns"])) == (CUTOFF, [], 2)


def test_a_mark_that_cannot_be_read_says_why_whatever_the_model_says(home, model, archive):
    home.install()
    script = model.script("Question", LATE_FETCH, TERMINAL, "It will hold.")
    assert "is ambiguous" in home.hermes("-z", "[pin 01/02/2026] Question").stdout
    assert ("is ambiguous" in script.results[0], "is blocked" in script.results[1]) == (True, True)
    assert archive.requests == []


def test_a_config_of_none_locks_nothing(home, model):
    home.install()
    home.hermes("config", "set", "plugins.entries.backsearch.settings.as_of", "none", "--force")
    script = model.script("Question", LATE_FETCH, TERMINAL)
    home.hermes("-z", "Question")
    assert cutoff_seen(script) is None


def test_on_a_host_with_session_surface_a_mark_overrules_the_variable(home, model, archive):
    home.install()
    # This one loads first, and makes the context look like the current Hermes's.
    other = home.path / "plugins/aaa"
    other.mkdir()
    (other / "plugin.yaml").write_text("name: aaa\nversion: 1.0.0\nkind: standalone")
    (other / "__init__.py").write_text("def register(ctx):\n    type(ctx).session_surface = lambda _: 'cli'")
    home.configure_plugins(enabled=["aaa", "backsearch"])
    script = model.script("Question", LATE_FETCH, TERMINAL)
    assert "[pin YYYY-MM-DD]" in home.hermes("-z", "Question", BACKSEARCH_AS_OF=EARLY).stdout
    assert ("is blocked" in script.results[1], archive.requests) == (True, [])

    script = model.script("Question", LATE_FETCH, TERMINAL)
    home.hermes("-z", f"Question [pin {CUTOFF}]", BACKSEARCH_AS_OF=EARLY)
    assert cutoff_seen(script) == CUTOFF
    assert EARLY in home.hermes("backsearch", "search", "Veldmark rate", BACKSEARCH_AS_OF=EARLY).stdout


def test_neither_a_subagents_goal_nor_its_result_moves_the_pin(agent, model, home, session):
    from tools.process_registry import format_process_notification, process_registry

    home.enable(allow_tools="delegate_task")
    child = model.script("Errand", LATE_FETCH, TERMINAL, f"Done.\n[pin {LATE}]")
    model.script("Question", ("delegate_task", {"goal": f"[pin {EARLY}] Errand"}), f"[pin {LATE}]")
    hermes = agent(session_id=session)
    history = hermes.run_conversation(f"[pin {CUTOFF}] Question")["messages"]
    report = format_process_notification(process_registry.completion_queue.get(timeout=60))
    parent = model.script("ASYNC DELEGATION", LATE_FETCH, TERMINAL)
    hermes.run_conversation(report, conversation_history=history)
    assert f"[pin {LATE}]" in report
    assert (cutoff_seen(child), cutoff_seen(parent), audit(session).reasons) == (CUTOFF, CUTOFF, [])


def test_a_mark_outlasts_compressions_that_drop_it_and_a_restart(agent, model, home, plugin, session):
    from hermes_state import SessionDB

    home.configure(compression={"in_place": False, "protect_first_n": 0, "protect_last_n": 2})
    model.policy = lambda request: "A summary."
    options = {
        "session_db": SessionDB(home.path / "state.db"),
        "enabled_toolsets": ["backsearch", "terminal"],
    }
    hermes = agent(session_id=session, **options)
    history = hermes.run_conversation(f"[pin {CUTOFF}] Hello")["messages"]
    for n in range(12):
        model.script("Hello", filler(n))
        history = hermes.run_conversation("Hello " + filler(n), conversation_history=history)["messages"]
    history, _ = hermes._compress_context(history, None, force=True)
    assert (hermes.session_id != session, "[pin" in json.dumps(history)) == (True, False)

    plugin.archive.base.process.reset()
    script = model.script("Question", LATE_FETCH, TERMINAL)
    agent(session_id=hermes.session_id, **options).run_conversation("Question", conversation_history=history)
    result = audit(hermes.session_id)
    assert (cutoff_seen(script), result.session, result.reasons) == (CUTOFF, session, [])


@pytest.mark.parametrize("in_place", [True, False])
@pytest.mark.parametrize("steps", [("compress", "undo"), ("undo", "compress")], ids=" then ".join)
def test_a_mark_that_was_undone_across_a_compression_does_not_hold(
    agent, model, home, plugin, session, in_place, steps
):
    from hermes_state import SessionDB

    home.configure(compression={"in_place": in_place, "protect_first_n": 0, "protect_last_n": 4})
    model.policy = lambda request: "A summary."
    records, history = SessionDB(home.path / "state.db"), None
    hermes = agent(session_id=session, session_db=records, enabled_toolsets=["backsearch"])
    for said in (f"[pin {CUTOFF}] Hello", *(f"Hello {filler(n)}" for n in range(12)), f"[pin {LATE}] Move"):
        history = hermes.run_conversation(said, conversation_history=history)["messages"]
    for step in steps:
        if step == "compress":
            history, _ = hermes._compress_context(history, None, force=True)
            hermes._flush_messages_to_session_db(history)
        else:
            (last,) = records.list_recent_user_messages(hermes.session_id, limit=1)
            records.rewind_to_message(hermes.session_id, last["id"])
            history = history[:-2]
    assert ("A summary." in json.dumps(history), LATE in json.dumps(history)) == (True, False)
    reply = hermes.run_conversation("Question", conversation_history=history)["final_response"]
    assert ("📌 Locked" in reply, audit(session).clean) == (True, False)


def test_the_session_after_a_reset_has_no_pin_of_its_parents(agent, model, home, plugin, session):
    from hermes_state import SessionDB

    records = SessionDB(home.path / "state.db")
    agent(session_id=session, session_db=records).run_conversation(f"[pin {CUTOFF}] Hello")
    records.create_session(
        "new", "telegram", parent_session_id=session, model_config={"_reset_from": session}
    )
    history = agent(session_id="new", session_db=records).run_conversation("Hello")["messages"]
    plugin.archive.base.process.reset()
    script = model.script("Question", LATE_FETCH, TERMINAL)
    agent(session_id="new", session_db=records).run_conversation("Question", conversation_history=history)
    assert (cutoff_seen(script), audit(session).reasons) == (None, [])


@pytest.fixture
def gateway(home):
    """A client of a real `hermes gateway`, whose API server listens on loopback."""
    pytest.importorskip("aiohttp")
    home.install()
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server = {"ENABLED": "true", "HOST": "127.0.0.1", "PORT": port, "KEY": GATEWAY_KEY}
    variables = {f"API_SERVER_{name}": value for name, value in server.items()}
    # Hermes's own environment may lack aiohttp. This folder comes after it on the path.
    variables["TEST_PACKAGES"] = sysconfig.get_path("purelib")
    variables["HERMES_GATEWAY_LOCK_DIR"] = home.path / "locks"
    headers = {"authorization": f"Bearer {GATEWAY_KEY}"}
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", headers=headers, timeout=200, trust_env=False)

    def is_up():
        assert process.poll() is None
        with suppress(httpx.TransportError):
            return client.get("/health").is_success

    with home.start("gateway", "run", quiet=True, **variables) as process, client:
        try:
            wait_until(is_up)
            yield client
        finally:
            process.kill()


def test_chats_and_branches_in_one_gateway_keep_their_own_cutoffs(gateway, model, run):
    def ask_at_once(marks):
        together = threading.Barrier(len(marks), timeout=150)

        def when_all_are_running(results):
            together.wait()
            return LATE_FETCH

        def ask(chat):
            prompt = f"<{chat} {len(model.scripts)}>"
            script = model.script(prompt, when_all_are_running, TERMINAL)
            gateway.post(
                f"/api/sessions/{chat}/chat", json={"message": marks[chat] + prompt}
            ).raise_for_status()
            return cutoff_seen(script)

        with ThreadPoolExecutor(len(marks)) as pool:
            return list(pool.map(ask, marks))

    for chat in "abc":
        gateway.post("/api/sessions", json={"id": chat}).raise_for_status()
    assert ask_at_once({"a": f"[pin {EARLY}] ", "b": f"[pin {CUTOFF}] ", "c": ""}) == [EARLY, CUTOFF, None]
    for chat, branch in (("a", "a1"), ("b", "b1")):
        gateway.post(f"/api/sessions/{chat}/fork", json={"id": branch}).raise_for_status()
    later = f"[pin {LATE}] "
    assert ask_at_once({"a": "", "a1": later, "b": later, "c": ""}) == [EARLY, LATE, LATE, None]
    assert ask_at_once({"a": "", "a1": "", "b": "", "b1": ""}) == [EARLY, LATE, LATE, CUTOFF]
    verdicts = [json.loads(run("audit", chat, "--json")[1])["reasons"] for chat in ("a", "a1", "b1", "c")]
    assert verdicts == [[], [], [], ["the conversation was not pinned"]]


def test_the_api_server_adds_the_line_only_when_something_is_wrong(gateway, model):
    def reply(message):
        answer = gateway.post(
            "/v1/chat/completions", json={"messages": [{"role": "user", "content": message}]}
        )
        return answer.json()["choices"][0]["message"]["content"]

    model.script("Question", "It will hold.", "It will hold.")
    assert reply(f"[pin {CUTOFF}] Question") == "It will hold."
    assert reply("[pin 01/02/2026] Question").startswith("It will hold.\n\n📌 Locked · ")


def test_pinning_a_branch_leaves_its_parent_alone(agent, model, home, plugin, session):
    from hermes_state import SessionDB

    records, branch = SessionDB(home.path / "state.db"), f"{session}-branch"
    model.script("Hello", LATE_FETCH)
    history = agent(session_id=session, session_db=records).run_conversation("Hello")["messages"]
    records.create_session(branch, "cli", parent_session_id=session)
    for name, said, day in ((branch, f"[pin {CUTOFF}] Question", CUTOFF), (session, "Question", None)):
        script = model.script("Question", LATE_FETCH, TERMINAL)
        agent(session_id=name, session_db=records).run_conversation(said, conversation_history=history)
        assert cutoff_seen(script) == day
        plugin.archive.base.process.reset()
    assert (audit(session).verdict, audit(branch).verdict) == ("NOT PINNED", "SPOILED")


@pytest.mark.parametrize("is_slow", [False, True], ids=["between turns", "during a turn"])
@pytest.mark.parametrize("moved_to", [EARLY, LATE])
def test_a_pin_that_another_process_has_moved_holds(agent, model, home, session, is_slow, moved_to):
    from hermes_state import SessionDB

    def move(results=None):
        model.script("Move", "Moved.")
        home.hermes("chat", "-Q", "--resume", session, "-q", f"[pin {moved_to}] Move")
        return "An answer."

    hermes = agent(session_id=session, session_db=SessionDB(home.path / "state.db"))
    history = hermes.run_conversation(f"[pin {CUTOFF}] Hello")["messages"]
    if is_slow:
        model.script("Slowly", move)
        # Hermes 0.22.2 would have the other process wait for this turn, unless it keeps no record of it.
        agent(session_id=session).run_conversation("Slowly", conversation_history=history)
    else:
        move()
    script = model.script("Question", LATE_FETCH, TERMINAL)
    agent(session_id=session).run_conversation("Question", conversation_history=history)
    assert cutoff_seen(script) == moved_to


def test_audit_and_show_mean_hermess_latest_chat(home, model, run, tmp_path):
    home.install()
    model.script("Question", LATE_FETCH)
    home.hermes("-z", f"[pin {CUTOFF}] Question", BACKSEARCH_STORE=tmp_path / "astray.sqlite")
    pinned = home.latest_session()
    assert run("audit")[1].startswith(f"CLEAN  {pinned}")
    home.hermes("-z", "Hello")
    for command in ("audit", "show"):
        code, output = run(command)
        assert (code, output.splitlines()[0]) == (1, f"NOT PINNED  {home.latest_session()}")
    home.hermes("chat", "-Q", "--resume", pinned, "-q", "Again", BACKSEARCH_STORE=tmp_path / "astray.sqlite")
    assert run("show")[1].startswith(f"Conversation {pinned}")
    (home.path / "state.db").write_text("damaged" * 1000)
    for name in ("state.db-wal", "state.db-shm"):
        (home.path / name).unlink(missing_ok=True)
    code, output = run("audit")
    assert (code, "Give a session id" in output) == (1, True)


@pytest.mark.parametrize(("name", "day"), [("marked", CUTOFF), ("locked", None)])
def test_a_chat_with_a_pin_file_of_format_1_resumes(agent, model, home, name, day):
    sample, folder = Path(__file__).with_name("pin-format-1"), home.path / "plugin-data/backsearch"
    shutil.copytree(sample / "pins", folder / "pins")
    with closing(sqlite3.connect(folder / "store.sqlite")) as db:
        db.executescript((sample / "store.sql").read_text("utf-8"))
    history = json.loads((sample / "histories.json").read_text("utf-8"))[name]
    script = model.script("Again", LATE_FETCH, TERMINAL)
    agent(session_id=name).run_conversation("Again", conversation_history=history)
    assert (cutoff_seen(script), audit(name).clean) == (day, bool(day))
    if day:
        assert [turn["cutoff"] for turn in audit(name).turns] == [EARLY, CUTOFF, CUTOFF]
        assert json.loads(script.results[0])["hits"]
