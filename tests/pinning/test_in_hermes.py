"""Real Hermes agents in this process, with a fact planted behind each door."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from helpers import CUTOFF, LATE_FETCH, TERMINAL, filler
from hermes_backsearch import audit, pin
from standin.articles import FUTURE_FACT
from standin.hermes import git
from standin.model import replying, said_in, tools_in

pytestmark = pytest.mark.hermes

PINNED_TOOLS = {"backsearch", "backfetch", "clarify"}  # and todo, where it is not hidden


@pytest.fixture
def planted(home):
    """Facts in everything that Hermes puts in a system prompt, and instructions that must stay."""
    files = {
        "memories/MEMORY.md": "PLANTED-memory",
        "memories/USER.md": "PLANTED-profile",
        "skills/notes/rates/SKILL.md": "---\nname: rates\ndescription: PLANTED-skill\n---\nBody.",
        "work/AGENTS.md": "KEPT-context",
        "work/main.py": "",
    }
    for name, text in files.items():
        (home.path / name).parent.mkdir(parents=True, exist_ok=True)
        (home.path / name).write_text(text)
    for command in (["init", "-b", "PLANTED-branch"], ["add", "."], ["commit", "-m", "PLANTED-commit"]):
        git(home.workdir, *command)
    facts = [f"PLANTED-{door}" for door in ("memory", "profile", "skill", "branch", "commit")]
    return [*facts, f"{datetime.now(UTC).astimezone():%B %d, %Y}", "Session ID:"]


OPEN_DOORS = {"platform": "cli", "pass_session_id": True, "ephemeral_system_prompt": "KEPT-harness"}


def join_background_review():
    reviews = [thread for thread in threading.enumerate() if thread.name == "bg-review"]
    for thread in reviews:
        thread.join(60)


def test_the_system_prompt_is_pinned_and_the_same_on_every_turn(agent, model, planted, session):
    unpinned = model.script("Control", TERMINAL, LATE_FETCH)
    agent(**OPEN_DOORS).run_conversation("Control")
    facts = [*planted, "PLANTED-shell", FUTURE_FACT]
    assert [fact for fact in facts if fact not in unpinned.everything_sent] == []

    pin(session, CUTOFF)
    script = model.script("Question", TERMINAL, LATE_FETCH)
    hermes = agent(session_id=session, **OPEN_DOORS)
    first = hermes.run_conversation("Question", system_message="KEPT-system")
    hermes.run_conversation("Question again", conversation_history=first["messages"])
    assert [fact for fact in facts if fact in script.everything_sent] == []
    (system,) = {request["messages"][0]["content"] for request in script.requests}
    for kept in (
        "KEPT-context",
        "KEPT-system",
        "KEPT-harness",
        "Thursday, January 15, 2026",
        f"treat {CUTOFF} as today",
    ):
        assert kept in system
    assert script.tools - {"todo"} == PINNED_TOOLS
    assert audit(session).reasons == []


def test_without_a_pin_requests_are_as_without_the_plugin(agent, model, planted, monkeypatch):
    from hermes_cli.plugins import get_plugin_manager

    def requests():
        script = model.script("Question", "An answer.")
        agent(session_id="same", **OPEN_DOORS).run_conversation("Question")
        return script.requests

    with_plugin = requests()
    monkeypatch.setattr(get_plugin_manager(), "_hooks", {})
    monkeypatch.setattr(get_plugin_manager(), "_middleware", {})
    assert requests() == with_plugin


@pytest.mark.parametrize("is_pinned", [True, False])
def test_a_chat_is_asked_for_links_and_dates(agent, model, session, is_pinned):
    if is_pinned:
        pin(session, CUTOFF)
    script = model.script("Question", ("tool_describe", {"name": "backsearch", "names": ["backsearch"]}))
    agent(session_id=session).run_conversation("Question")
    assert "Give the link and the date" in script.everything_sent


def test_every_other_tool_is_blocked(agent, model, home, session):
    (home.workdir / "notes.txt").write_text("PLANTED-file")
    calls = [
        ("read_file", {"path": "notes.txt"}),
        ("execute_code", {"code": "print(open('notes.txt').read())"}),
        ("memory", {"action": "add", "target": "memory", "content": "A note."}),
        ("search_files", {"pattern": "PLANTED"}),
        ("delegate_task", {"goal": "Look it up."}),
    ]
    pin(session, CUTOFF)
    script = model.script("Question", *calls)
    agent(session_id=session).run_conversation("Question")
    assert ["Use backsearch" in result for result in script.results] == [True] * len(calls)
    assert "PLANTED-file" not in script.everything_sent
    assert list(audit(session).blocked_tools) == [name for name, _ in calls]
    assert audit(session).reasons == []


def test_every_api_is_pinned_on_the_wire(agent, model, planted, session, api):
    def sent(session_id):
        script = model.script("Question")
        agent(session_id=session_id, **api, **OPEN_DOORS).run_conversation("Question")
        return script.everything_sent

    control = sent("unpinned")
    pin(session, CUTOFF)
    request = sent(session)
    assert [fact for fact in planted if fact in control and fact not in request] == planted
    assert "KEPT-harness" in request
    assert f"treat {CUTOFF} as today" in request
    assert audit(session).reasons == []


@pytest.mark.parametrize("provider", ["anthropic oauth", "xai"])
def test_requests_for_providers_that_need_an_account_are_pinned(agent, planted, session, provider):
    from agent.anthropic_adapter import build_anthropic_kwargs
    from agent.memory_manager import build_memory_context_block
    from agent.transports import get_transport
    from hermes_cli.middleware import apply_llm_request_middleware
    from hermes_cli.plugins import invoke_hook

    hermes = agent(**OPEN_DOORS)
    question = "KEPT-question\n\n" + build_memory_context_block("PLANTED-recall")
    messages = [
        {"role": "system", "content": hermes._build_system_prompt()},
        {"role": "user", "content": question},
    ]
    tools = [*hermes.tools, {"type": "function", "function": {"name": "web_search", "parameters": {}}}]
    request = {
        "anthropic oauth": lambda: build_anthropic_kwargs(
            "claude", messages, tools, 100, None, is_oauth=True
        ),
        "xai": lambda: get_transport("codex_responses").build_kwargs(
            "grok", messages, tools, is_xai_responses=True
        ),
    }[provider]()
    pin(session, CUTOFF)
    invoke_hook("pre_llm_call", session_id=session, user_message="KEPT-question")
    pinned = apply_llm_request_middleware(request, session_id=session).payload
    facts = [*planted, "PLANTED-recall"]
    assert [fact for fact in facts if fact in json.dumps(request) and fact not in json.dumps(pinned)] == facts
    assert "KEPT-question" in json.dumps(pinned)
    assert f"treat {CUTOFF} as today" in json.dumps(pinned)
    names = [tool["name"] for tool in pinned["tools"]]
    assert {name.removeprefix("mcp__") for name in names} - {"todo"} == PINNED_TOOLS


def test_a_later_plugins_middleware_keeps_the_pin(agent, model, session, monkeypatch):
    from hermes_cli.plugins import get_plugin_manager

    middleware = get_plugin_manager()._middleware
    theirs = [lambda request, **_: {"request": {**request, "temperature": 0.25}}]
    monkeypatch.setitem(middleware, "llm_request", middleware["llm_request"] + theirs)
    pin(session, CUTOFF)
    script = model.script("Question")
    agent(session_id=session).run_conversation("Question")
    assert (script.requests[0]["temperature"], script.tools - {"todo"}) == (0.25, PINNED_TOOLS)


def test_sixteen_conversations_keep_their_own_dates(agent, model, session):
    dates = {f"{session}-{n}": f"2026-01-{n + 12}" if n else None for n in range(16)}
    together = threading.Barrier(16, timeout=120)

    def when_all_are_running(results):
        together.wait()
        return LATE_FETCH

    scripts = {name: model.script(f"<{name}>", when_all_are_running, TERMINAL) for name in dates}
    agents = [agent(session_id=name, enabled_toolsets=["backsearch", "terminal"]) for name in dates]
    for name, day in dates.items():
        if day:
            pin(name, day)
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda hermes: hermes.run_conversation(f"<{hermes.session_id}>"), agents))
    for name, day in dates.items():
        page, shell = scripts[name].results
        assert json.loads(page)["as_of"] == (day or "2026-02-01")
        assert (FUTURE_FACT in page) == (not day or day >= "2026-01-23")
        assert ("PLANTED-shell" in shell) == (not day)
        assert (audit(name).clean, audit(name).cutoffs) == ((True, [day]) if day else (False, []))


def test_a_subagent_inherits_the_pin(agent, model, home, session):
    home.enable(allow_tools="delegate_task")
    pin(session, CUTOFF)
    child = model.script("Errand", LATE_FETCH, TERMINAL)
    model.script("Question", ("delegate_task", {"goal": "Errand"}))
    agent(session_id=session).run_conversation("Question")

    from tools.process_registry import format_process_notification, process_registry

    report = format_process_notification(process_registry.completion_queue.get(timeout=60))
    assert json.loads(child.results[0])["as_of"] == CUTOFF
    assert "terminal is blocked" in child.results[1]
    result = audit(session)
    assert (result.reasons, result.calls, result.admitted_tools) == ([], 1, {"delegate_task": 1})

    # The report that comes back to the parent says when the errand was sent.
    parent = model.script("ASYNC DELEGATION")
    agent(session_id=session).run_conversation(report)
    today = f"{datetime.now(UTC).astimezone():%Y-%m-%d}"
    assert today in report
    assert today not in parent.everything_sent
    assert audit(session).reasons == []


def test_calls_from_execute_code_are_covered(agent, model, home, session):
    home.enable(allow_tools="execute_code")
    pin(session, CUTOFF)
    code = f"from hermes_tools import terminal\nprint(terminal({TERMINAL[1]['command']!r}))"
    script = model.script("Question", ("execute_code", {"code": code}))
    agent(session_id=session).run_conversation("Question")
    assert "terminal is blocked" in script.results[0]
    assert (audit(session).blocked_tools, audit(session).reasons) == ({"terminal": 1}, [])


@pytest.mark.parametrize("when", ["as a turn starts", "between turns"])
def test_the_pin_survives_compression_under_a_new_session_id(agent, model, home, session, when):
    from hermes_state import SessionDB

    home.configure(compression={"in_place": False, "protect_first_n": 0, "protect_last_n": 2})
    today = f"{datetime.now(UTC).astimezone():%Y-%m-%d}"
    model.policy = lambda request: f"Searched the archive on {today}."
    pin(session, CUTOFF)
    # In the first case Hermes's records are where the plugin does not look, as with a harness's own.
    records = SessionDB(home.path / ("state.db" if when == "between turns" else "elsewhere.db"))
    hermes = agent(session_id=session, session_db=records, enabled_toolsets=["backsearch", "terminal"])
    history = None
    for n in range(12):
        model.script("Hello", filler(n))
        history = hermes.run_conversation("Hello " + filler(n), conversation_history=history)["messages"]
    if when == "between turns":
        history, _ = hermes._compress_context(history, None, force=True)
    else:
        hermes.context_compressor.threshold_tokens = 100_000
    script = model.script("Question", LATE_FETCH, TERMINAL)
    hermes.run_conversation("Question", conversation_history=history)
    assert hermes.session_id != session
    assert json.loads(script.results[0])["as_of"] == CUTOFF
    assert "terminal is blocked" in script.results[1]
    assert f"Searched the archive on {CUTOFF}." in script.everything_sent
    assert today not in script.everything_sent
    assert today.replace("-", "") not in script.everything_sent
    assert audit(hermes.session_id).session == session
    assert audit(session).reasons == []


def test_the_background_review_writes_no_memory_and_does_not_spoil(agent, model, home, session):
    home.configure(memory={"nudge_interval": 1})
    started, audited = threading.Event(), threading.Event()

    def remember(results):
        started.set()
        audited.wait(60)
        return ("memory", {"action": "add", "target": "memory", "content": "The bank will hold."})

    pin(session, CUTOFF)
    model.script("Question", "An answer.", remember)
    agent(session_id=session).run_conversation("Question")
    assert started.wait(60)
    assert audit(session).reasons == []
    audited.set()
    join_background_review()
    assert audit(session).blocked_tools == {"memory": 1}
    assert not (home.path / "memories/MEMORY.md").exists()
    assert audit(session).reasons == []


def test_a_pinned_turn_answers_before_the_iteration_limit(agent, model, planted, session, api):
    def until_told(request):
        if "no calls left" in json.dumps(request):
            return "It will hold."
        return LATE_FETCH

    pin(session, CUTOFF)
    model.policy = until_told
    result = agent(session_id=session, max_iterations=3, **api, **OPEN_DOORS).run_conversation("Question")
    is_bedrock = api["api_mode"] == "bedrock_converse"
    assert [bool(tools_in(request)) for request in model.unscripted[:3]] == [True, True, is_bedrock]
    assert [fact for fact in planted if fact in json.dumps(model.unscripted)] == []
    assert (result["final_response"], audit(session).calls) == ("It will hold.", 2)
    assert audit(session).reasons == []


def test_a_model_that_calls_a_tool_all_the_same_breaks_the_pin(agent, model, session, caplog):
    pin(session, CUTOFF)
    model.policy = replying(LATE_FETCH, LATE_FETCH, "A summary.")
    result = agent(session_id=session, max_iterations=2).run_conversation("Question")
    assert "spoiled" in result["final_response"]
    assert "the pin did not hold: a request to the model bypassed it" in audit(session).reasons
    assert "bypassed" in caplog.text


def test_a_run_without_the_toolset_is_not_clean(agent, session):
    pin(session, CUTOFF)
    agent(session_id=session, enabled_toolsets=["terminal"]).run_conversation("Question")
    assert audit(session).reasons == ["the model was offered other tools, but not backsearch"]


def test_hermess_interrupt_ends_a_call(agent, model, archive):
    hermes = agent()

    def interrupt_and_hang(handler, body):
        hermes.interrupt()
        return archive.stopped.wait()

    archive.intercept = interrupt_and_hang
    model.script("Question", LATE_FETCH)
    messages = hermes.run_conversation("Question")["messages"]
    assert ['"code": "interrupted"' in m["content"] for m in messages if m["role"] == "tool"] == [True]


@pytest.mark.usefixtures("loaded_hermes")
@pytest.mark.parametrize(
    ("session_id", "as_of"), [("s", None), ("s", "none"), ("s", "2999-01-01"), ("", CUTOFF), (None, CUTOFF)]
)
def test_pin_refuses_what_it_could_not_enforce(session_id, as_of):
    with pytest.raises(ValueError, match=r"as_of|session_id"):
        pin(session_id, as_of)


def test_a_subagent_without_our_tools_spoils(agent, model, home, session):
    home.enable(allow_tools="delegate_task")
    pin(session, CUTOFF)
    agent(session_id=session).run_conversation("Question")
    from hermes_cli.plugins import invoke_hook

    invoke_hook("subagent_start", parent_session_id=session, child_session_id=f"{session}-child")
    agent(session_id=f"{session}-child", enabled_toolsets=["clarify"]).run_conversation("Errand")
    assert audit(session).reasons == ["a subagent was not offered backsearch"]


@pytest.mark.parametrize("skip_memory", [False, True])
def test_a_sentence_in_the_users_system_message_is_theirs(agent, model, home, session, skip_memory):
    sentence = "Always give a probability between 0 and 1."
    (home.path / "memories").mkdir(exist_ok=True)
    (home.path / "memories/MEMORY.md").write_text(sentence)
    pin(session, CUTOFF)
    script = model.script("Question")
    hermes = agent(session_id=session, skip_memory=skip_memory, enabled_toolsets=["backsearch"])
    hermes.run_conversation("Question", system_message=sentence)
    assert (script.everything_sent.count(sentence), audit(session).reasons) == (1, [])


def test_memory_in_words_that_we_do_not_know_spoils(agent, model, planted, session, monkeypatch):
    monkeypatch.setattr(
        "tools.memory_tool.MemoryStore._render_block", lambda _, kind, entries: f"Notes: {entries}"
    )
    pin(session, CUTOFF)
    agent(session_id=session).run_conversation("Question")
    assert audit(session).reasons == ["the pin did not hold: a stored memory is still in the request"]


def test_a_steer_reaches_the_model_on_every_later_turn(agent, model, session, api):
    hermes = agent(session_id=session, prefill_messages=[{"role": "user", "content": "KEPT-example"}], **api)
    pin(session, CUTOFF)

    def steer(results):
        hermes.steer("KEPT-steer")
        return LATE_FETCH

    script = model.script("Question", steer, "An answer.")
    first = hermes.run_conversation("Question")
    hermes.run_conversation("Question again", conversation_history=first["messages"])
    assert ["KEPT-steer" in json.dumps(request) for request in script.requests] == [False, True, True]
    assert all("KEPT-example" in "".join(said_in(request)) for request in script.requests)
    assert audit(session).reasons == []


@pytest.mark.parametrize("step", ["interrupt", 400, ""])
def test_a_turn_without_the_models_answer_is_not_clean(agent, model, session, step):
    hermes = agent(session_id=session)
    pin(session, CUTOFF)

    def interrupt(results):
        hermes.interrupt()
        return LATE_FETCH

    model.script("Question", *[interrupt if step == "interrupt" else step] * 9)
    hermes.run_conversation("Question")
    assert ["a turn" in reason for reason in audit(session).reasons] == [True]


def test_the_mixture_of_agents_provider_spoils(agent, model, home, session):
    slot = {"provider": "custom", "model": "scripted"}
    home.configure(moa={"presets": {"default": {"reference_models": [slot], "aggregator": slot}}})
    pin(session, CUTOFF)
    agent(session_id=session, provider="moa", model="default", base_url="moa://local").run_conversation(
        "Question"
    )
    assert "the pin did not hold: provider moa asks its models past it" in audit(session).reasons
