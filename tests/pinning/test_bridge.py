"""Calls by name, on a Hermes that hides plugins' tools behind tool_search and on one that does not."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from helpers import CUTOFF
from hermes_backsearch import audit, pin
from hermes_backsearch.pinning import bridge
from hermes_backsearch.schemas import TOOL_SCHEMAS
from standin.articles import REVISED
from standin.model import history

pytestmark = pytest.mark.hermes

SEARCH = ("backsearch", {"query": "Veldmark rate", "as_of": CUTOFF})
FETCH = ("backfetch", {"url": REVISED, "as_of": CUTOFF})


@pytest.fixture(autouse=True)
def hidden(home):
    """The default on Hermes 0.22.2."""
    home.configure(tools={"tool_search": {"enabled": "on"}})


def calls_in(request):
    functions = [call["function"] for each in history(request) for call in each.get("tool_calls", ())]
    return [(function["name"], json.loads(function["arguments"])) for function in functions]


@pytest.mark.parametrize("streamed", [True, False], ids=["streamed", "whole"])
@pytest.mark.parametrize("pinned", [True, False], ids=["pinned", "unpinned"])
def test_a_call_by_name_reaches_our_handler(agent, model, session, api, pinned, streamed):
    if pinned:
        pin(session, CUTOFF)
    script = model.script("Question", SEARCH, FETCH, "It will hold.")
    hermes = agent(session_id=session, **api)
    hermes._disable_streaming = not streamed
    assert hermes.run_conversation("Question")["final_response"] == "It will hold."
    found, read = map(json.loads, script.results)
    assert found["hits"][0]["url"] == read["url"] == REVISED
    if pinned:
        assert script.tools - {"todo"} == {"backsearch", "backfetch", "clarify"}
        assert '"tool_call"' not in script.everything_sent
        assert (
            TOOL_SCHEMAS["backfetch"]["parameters"]["properties"]["offset"]["description"]
            in script.everything_sent
        )
        assert audit(session).reasons == []
    else:
        assert "tool_call" in script.tools
        assert "backsearch" not in script.tools


def test_a_call_under_anthropic_oauths_prefix_goes_there_and_back():
    def request(*messages):
        return {"messages": list(messages), "tools": [{"name": "mcp__tool_call", "input_schema": {}}]}

    block = SimpleNamespace(type="tool_use", id="1", name="mcp__backsearch", input=SEARCH[1])
    bridge.forward(SimpleNamespace(content=[block]), request())
    assert (block.name, block.input) == ("tool_call", {"name": "backsearch", "arguments": SEARCH[1]})
    next_one = request({"role": "assistant", "content": [vars(block) | {"name": "mcp__tool_call"}]})
    bridge.name_back(next_one)
    bridge.offer_by_name(next_one)
    assert next_one["messages"][0]["content"] == [
        vars(block) | {"name": "mcp__backsearch", "input": SEARCH[1]}
    ]
    assert [tool["name"] for tool in next_one["tools"]][:2] == ["mcp__backsearch", "mcp__backfetch"]


def test_lenient_arguments_reach_the_handler_and_the_history_keeps_them(agent, model, archive, session):
    calls = [
        ("backsearch", {"query": "rate one"}),
        ("backsearch", {"query": "rate two", "as_of": None, "k": None, "allowed_domains": None}),
        ("backsearch", {"query": "rate three", "as_of": 20260114, "k": "8"}),
        ("backfetch", {"as_of": CUTOFF, "offset": "many"}),
    ]
    pin(session, CUTOFF)
    script = model.script("Question", *calls)
    agent(session_id=session).run_conversation("Question")
    asked = [(body["as_of"], body["k"]) for _, body, _ in archive.requests]
    assert asked == [(CUTOFF, 5), (CUTOFF, 5), ("2026-01-14", 8)]
    assert json.loads(script.results[-1])["code"] == "invalid_arguments"
    assert calls_in(script.requests[-1]) == calls
    assert audit(session).reasons == []


def test_the_models_own_use_of_the_bridge_is_lenient_too(agent, model):
    arguments = {"query": "Veldmark rate", "as_of": 20260115, "k": None}
    script = model.script("Question", ("tool_call", {"name": "backsearch", "arguments": arguments}))
    agent().run_conversation("Question")
    assert json.loads(script.results[0])["as_of"] == CUTOFF


@pytest.mark.parametrize("name", ["backsearch", "BackSearch", "back_search", "functions.backsearch"])
@pytest.mark.parametrize("toolsets", [["web", "backsearch"], ["web"]], ids=["on", "off"])
def test_a_call_never_lands_on_another_tool(agent, model, name, toolsets):
    script = model.script("Question", (name, SEARCH[1]))
    agent(enabled_toolsets=toolsets).run_conversation("Question")
    assert "web_search" in script.tools
    assert "PLANTED" not in script.results[0]
    assert (REVISED in script.results[0]) == ("backsearch" in toolsets)


@pytest.mark.parametrize(("admitted", "is_offered"), [("terminal", False), ("news*", True)])
def test_the_bridge_is_offered_only_for_a_hidden_tool(
    agent, model, home, session, add_tool, admitted, is_offered
):
    add_tool("newsfeed", "PLANTED-feed")
    home.enable(allow_tools=admitted)
    pin(session, CUTOFF)
    script = model.script("Question", ("tool_call", {"name": "newsfeed", "arguments": {}}))
    agent(session_id=session).run_conversation("Question")
    assert ("tool_call" in script.tools) == ("PLANTED-feed" in script.results[0]) == is_offered
    assert ("newsfeed is blocked" in script.results[0]) != is_offered
    assert "Deferred tool catalog" not in script.everything_sent
    assert audit(session).reasons == []


def test_the_task_list_is_allowed_under_either_name(agent, model, session):
    from tools.registry import registry

    name = "todo_list" if registry.get_entry("todo_list") else "todo"
    pin(session, CUTOFF)
    script = model.script(
        "Question", (name, {"todos": [{"id": "1", "content": "Read", "status": "pending"}]})
    )
    agent(session_id=session).run_conversation("Question")
    assert json.loads(script.results[0])["todos"][0]["content"] == "Read"


def test_each_entry_of_a_batch_is_judged_under_its_real_name(agent, model, session, add_tool):
    pytest.importorskip("agent.tool_call_batches", reason="this Hermes has no batches")
    add_tool("newsfeed", "PLANTED-feed")
    calls = [{"name": "backfetch", "arguments": {"url": REVISED}}, {"name": "newsfeed", "arguments": {}}]
    pin(session, CUTOFF)
    script = model.script("Question", ("tool_call", {"name": "backsearch", "calls": calls}))
    agent(session_id=session).run_conversation("Question")
    assert json.loads(script.results[0])["url"] == REVISED
    assert "newsfeed is blocked" in script.results[1]
    assert (audit(session).reasons, audit(session).blocked_tools) == ([], {"newsfeed": 1})


def test_64_conversations_whose_call_ids_collide_lose_no_call(agent, model, session):
    model.numbers_calls = True
    names = [f"{session}-{n}" for n in range(64)]
    together = threading.Barrier(64, timeout=240)

    def when_all_are_running(results):
        together.wait()
        return [FETCH, SEARCH]

    scripts = [model.script(f"<{name}>", when_all_are_running) for name in names]
    agents = [agent(session_id=name, enabled_toolsets=["backsearch"]) for name in names]
    for name in names:
        pin(name, CUTOFF)
    with ThreadPoolExecutor(64) as pool:
        list(pool.map(lambda hermes: hermes.run_conversation(f"<{hermes.session_id}>"), agents))
    assert [json.loads(text)["success"] for script in scripts for text in script.results] == [True] * 128
    assert [(audit(name).reasons, audit(name).calls) for name in names] == [([], 2)] * 64


def test_hooks_that_time_out_cost_no_call(home, model):
    """In a process of its own, since a hook that has timed out is skipped there for a minute."""
    home.install(as_of=CUTOFF)
    home.configure_plugins(hook_callback_timeout=0.000001)
    script = model.script("Question", SEARCH, ("terminal", {"command": "date"}), FETCH)
    home.hermes("-z", "Question")
    assert [json.loads(text).get("success") for text in script.results] == [True, None, True]
    assert "terminal is blocked" in script.results[1]


@pytest.mark.parametrize("listing", ["on", "off"])
def test_a_run_whose_toolset_is_off_is_not_clean(agent, model, home, session, add_tool, listing):
    add_tool("newsfeed", "PLANTED-feed")
    home.configure(tools={"tool_search": {"enabled": "on", "listing": listing}})
    pin(session, CUTOFF)
    model.script("Question", SEARCH)
    agent(session_id=session, enabled_toolsets=["clarify", "newsfeed"]).run_conversation("Question")
    assert not audit(session).clean
    assert "backsearch" in " ".join(audit(session).reasons)


def test_the_tools_declare_the_key(loaded_hermes):
    from tools.registry import registry

    assert [registry.get_entry(name).requires_env for name in TOOL_SCHEMAS] == [["OPENREWARD_API_KEY"]] * 2
