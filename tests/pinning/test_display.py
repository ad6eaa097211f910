"""The line under each reply and /backsearch, on each of Hermes's surfaces."""

import json
import os
import re
import select
import subprocess
import sys
import time

import pytest

from helpers import CUTOFF, LATE_FETCH, filler, wait_until
from hermes_backsearch import audit
from standin.articles import REVISED
from standin.hermes import HERMES

pytestmark = pytest.mark.hermes

MARK, LATE = f"[pin {CUTOFF}]", "2026-01-20"
SEARCH = ("backsearch", {"query": "Veldmark rate"})
LINE = f"📌 Pinned at {CUTOFF} · 1 search, 1 page · clean so far"


def refuse_the_key(archive):
    archive.intercept = lambda handler, body: handler.reply(401, {"detail": "Invalid key"}) or True


@pytest.mark.parametrize("platform", ["telegram", "tui"])
def test_each_reply_has_the_line_and_the_model_never_sees_it(agent, model, session, platform, api):
    script = model.script("Question", SEARCH, LATE_FETCH, "It will hold.", "Still so.")
    hermes = agent(session_id=session, platform=platform, **api)
    first = hermes.run_conversation(f"{MARK} Question")
    second = hermes.run_conversation("Again", conversation_history=first["messages"])
    assert first["final_response"] == f"It will hold.\n\n{LINE}"
    assert second["final_response"] == f"Still so.\n\n{LINE}"
    assert ("📌" in script.everything_sent, audit(session).reasons) == (False, [])


def test_the_line_does_not_spoil_a_compression(agent, model, home, session):
    home.configure(compression={"protect_first_n": 0, "protect_last_n": 2})
    model.policy = lambda request: f"A summary.\n{LINE}"
    hermes, history = agent(session_id=session, platform="telegram", enabled_toolsets=["backsearch"]), None
    for n in range(12):
        model.script("Hello", filler(n))
        history = hermes.run_conversation(f"{MARK} Hello {filler(n)}", conversation_history=history)[
            "messages"
        ]
    history, _ = hermes._compress_context(history, None, force=True)
    script = model.script("Question")
    reply = hermes.run_conversation("Question", conversation_history=history)["final_response"]
    assert ("A summary." in script.everything_sent, "📌" in script.everything_sent) == (True, False)
    assert reply.endswith("clean so far")


def test_a_subagent_gets_no_line_and_does_not_spoil_its_parents_while_it_runs(agent, model, home, session):
    from tools.process_registry import format_process_notification, process_registry

    home.enable(allow_tools="delegate_task")
    model.script("Errand", lambda results: wait_until(lambda: replies) or "Found it.")
    model.script("Question", ("delegate_task", {"goal": "Errand"}), "Sent.")
    replies = []
    replies.append(agent(session_id=session, platform="telegram").run_conversation(f"{MARK} Question"))
    report = format_process_notification(process_registry.completion_queue.get(timeout=60))
    assert ("Found it." in report, "📌" in report) == (True, False)
    assert replies[0]["final_response"].endswith("clean so far")


@pytest.mark.parametrize("command", [["-z"], ["chat", "-Q", "-q"], ["chat", "-q"]], ids=" ".join)
def test_a_program_gets_the_line_only_when_something_is_wrong(home, model, archive, command):
    home.install()
    home.configure(display={"streaming": True})
    model.script("Question", SEARCH, "It will hold.", LATE_FETCH, "It will hold.")
    printed = home.hermes(*command, f"{MARK} Question").stdout
    assert ("It will hold." in printed, "📌" in printed) == (True, False)
    refuse_the_key(archive)
    printed = " ".join(home.hermes(*command, f"{MARK} Question").stdout.split())
    _, line = printed.partition("It will hold.")[2].split("📌")
    assert line.startswith(f" Pinned at {CUTOFF} · 0 searches, 0 pages · spoiled: ")
    assert "OPENREWARD_API_KEY" in line


def test_an_ordinary_chats_reply_never_changes(agent, model, archive):
    refuse_the_key(archive)
    model.script("Question", LATE_FETCH, "It will hold.")
    assert agent(platform="telegram").run_conversation("Question")["final_response"] == "It will hold."


def test_the_tui_is_sent_the_line(home, model):
    if not home.installer_works() and sys.version_info < (3, 14):
        pytest.skip("the TUI of Hermes 0.22.2 needs Python 3.14")
    home.install()
    model.script("Question", SEARCH, LATE_FETCH, "It will hold.")
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, "-m", "tui_gateway.entry"]
    with subprocess.Popen(command, cwd=home.workdir, env=home.environment(), **streams) as process:

        def ask(method, **params):
            request = {"jsonrpc": "2.0", "id": method, "method": method, "params": params}
            print(json.dumps(request), file=process.stdin, flush=True)

        def first(words):
            return json.loads(next(line for line in process.stdout if words in line))

        try:
            ask("session.create")
            ask(
                "prompt.submit", session_id=first('"result"')["result"]["session_id"], text=f"{MARK} Question"
            )
            assert first("message.complete")["params"]["payload"]["text"] == f"It will hold.\n\n{LINE}"
        finally:
            process.kill()


@pytest.mark.skipif(sys.platform == "win32", reason="it needs a pseudo-terminal")
@pytest.mark.parametrize("is_streamed", [True, False], ids=["streamed", "whole"])
def test_a_terminal_chat_shows_the_line_and_follows_an_undo_and_a_branch(home, model, is_streamed):
    home.install()
    home.configure(
        telemetry={"shared_metrics": {"enabled": True, "send": False}},  # or Hermes 0.22.2 asks
        approvals={"destructive_slash_confirm": False},
        display={"streaming": is_streamed},
    )
    model.script("Question", SEARCH, LATE_FETCH, "One line.\nIt will hold.", "Moved.", "Still so.")
    ours, theirs = os.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    environment = home.environment(TERM="xterm", COLUMNS=150, LINES=50, PROMPT_TOOLKIT_NO_CPR=1)

    def see(words):
        shown = bytearray()

        def has_appeared():
            while select.select([ours], [], [], 0)[0]:
                shown.extend(os.read(ours, 65536))
            assert process.poll() is None, shown.decode(errors="replace")
            return words.encode() in shown

        wait_until(has_appeared)
        return re.sub(r"\x1b\[[\d;?]*\w", "", shown.decode(errors="replace"))

    def type_and_see(line, words):
        time.sleep(1)  # for the last turn to end
        os.write(ours, b"\x15" + line.encode())  # /undo leaves the message that it took back in the prompt
        see(line.split()[-1])
        time.sleep(0.3)  # Hermes 0.22.2 takes an Enter that comes at once for part of a paste
        os.write(ours, b"\r")
        return see(words)

    with subprocess.Popen([HERMES, "chat"], cwd=home.workdir, env=environment, **streams) as process:
        try:
            see("❯")
            type_and_see("/backsearch", "Cutoff: none.")
            shown = type_and_see(f"{MARK} Question", LINE)
            assert shown.index("One line.") < shown.index("It will hold.") < shown.index(LINE)
            shown = type_and_see("/backsearch", f" {REVISED}")
            assert ("Verdict so far: CLEAN" in shown, LINE in shown) == (True, False)
            type_and_see(f"[pin {LATE}] Move", LINE.replace(CUTOFF, LATE))
            type_and_see("/undo", "Move")
            type_and_see("Again", LINE)
            type_and_see("/branch", "ranched")  # its first letter differs between hosts
            type_and_see("/backsearch", f"Cutoff: {CUTOFF}, from a mark.")
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)
