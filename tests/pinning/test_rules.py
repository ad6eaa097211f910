"""The pin's rules, without Hermes. test_in_hermes.py shows them at work on real requests."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from types import SimpleNamespace

import pytest

from helpers import CUTOFF, audit, chat_request, is_blocked, search, turn
from hermes_backsearch.archive.ledger import sessions
from hermes_backsearch.pinning import bridge, hooks, innermost, prompt

PIN = date(2026, 1, 15)


@pytest.mark.parametrize(
    ("tool", "args", "blocked"),
    [
        *(
            (name, {}, False)
            for name in ("backsearch", "backfetch", "todo", "todo_list", "clarify", "tool_search", "calc_sum")
        ),
        *((name, {}, True) for name in ("terminal", "invented_next_year", "Backsearch", "mcp__todo")),
        ("tool_call", {"name": "backfetch"}, False),
        ("tool_call", {"name": "web_search"}, True),
        ("tool_call", {"name": "backfetch", "calls": [{"name": "calc_sum"}, {"name": "web_search"}]}, True),
        ("tool_call", {"calls": '{"name": "web_search"}'}, True),
    ],
)
def test_only_listed_tools_run_under_a_pin(env, tool, args, blocked):
    env(BACKSEARCH_ALLOW_TOOLS="calc_*")
    sessions.pin("pinned", CUTOFF)
    assert is_blocked(tool, args, session_id="pinned") == blocked
    assert not is_blocked(tool, args, session_id="other")


def test_the_earlier_of_two_pins_wins(archive, env):
    env(BACKSEARCH_AS_OF="2026-01-12")
    for own, used in [("2026-01-10", "2026-01-10"), ("2026-01-14", "2026-01-12")]:
        sessions.pin("s", own)
        assert search()["as_of"] == used


def test_a_pin_follows_the_task_when_the_session_id_changes_or_is_missing():
    sessions.pin("before", CUTOFF)
    hooks.pre_llm_call(session_id="before", task_id="task")
    assert is_blocked("terminal", task_id="task")
    assert is_blocked("terminal", session_id="after", task_id="task")
    assert is_blocked("terminal", session_id="after", task_id="next task")
    assert not is_blocked("terminal", session_id="other", task_id="other task")


def test_conversations_that_share_a_task_id_stay_apart():
    sessions.pin("a", CUTOFF)
    for name in "ab":
        hooks.pre_llm_call(session_id=name, task_id="task", turn_id=f"{name}:task:0f")
    assert not is_blocked("terminal", session_id="b", task_id="task")
    assert is_blocked("terminal", task_id="task")


def test_a_fault_in_the_pin_blocks_and_spoils(monkeypatch):
    sessions.pin("s", CUTOFF)
    with turn():
        for step in ("entries", "offered"):
            monkeypatch.setattr(bridge, step, lambda *_: 1 / 0)
        assert is_blocked("todo", session_id="s")
        request = {**chat_request("A secret."), "tools": [{"name": "terminal"}]}
        sent = hooks.llm_request(request=request, session_id="s")["request"]
    assert set(sent) == {"model", "messages"}
    assert "secret" not in str(sent)
    assert "the pin's checks hit a fault (ZeroDivisionError)" in audit("s").reasons


def test_a_memory_that_imitates_the_date_line_does_not_end_the_block():
    bar = "═" * 46
    memory = (
        f"{bar}\nMEMORY (your personal notes) [1%]\n{bar}\nOne.\n\nConversation started: never\nA secret."
    )
    rest = "Conversation started: {}\nModel: m\n\nConversation started: act 1"
    given = f"Mine.\n\n{memory}\n\n" + rest.format("Monday, June 01, 2026")
    text = prompt.pinned(given, PIN)[0]
    assert text.startswith("Mine.\n\n" + rest.format("Thursday, January 15, 2026"))


def test_a_providers_tool_is_dropped_whatever_its_name():
    request = {
        **chat_request(),
        "tools": [{"type": "web_search_20250305", "name": "backsearch"}],
        "tool_choice": "auto",
    }
    sessions.pin("s", CUTOFF)
    assert set(hooks.llm_request(request, session_id="s")["request"]) == {"model", "messages"}


@pytest.mark.parametrize(
    "text",
    [
        "══════\nMEMORY CHIP SECTOR BRIEF\n══════\nPrices rose.",
        "USER PROFILE: a trader\nHost: a bank",
        "## Skills\nMine.\n\n<available_skills>\nunclosed",
    ],
)
def test_a_system_message_that_resembles_hermess_sections_is_kept(text):
    pinned, _ = prompt.pinned(f"{text}\n\nConversation started: Monday, June 01, 2026\nModel: m", PIN)
    assert pinned == f"{text}\n\nConversation started: Thursday, January 15, 2026\nModel: m"


def test_threads_add_the_innermost_middleware_once(env):
    env(BACKSEARCH_AS_OF=CUTOFF)
    added, both = [], threading.Barrier(2, timeout=1)

    def register_middleware(kind, callback):
        added.append((kind, callback))
        if callback is innermost.llm_execution:
            with contextlib.suppress(threading.BrokenBarrierError):
                both.wait()  # for a second thread, which must not come

    hooks.register(SimpleNamespace(register_hook=lambda *_: None, register_middleware=register_middleware))
    pin_request = dict(added)["llm_request"]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda name: pin_request(request=chat_request(), session_id=name), "ab"))
    assert [callback for _, callback in added].count(innermost.llm_execution) == 1
