"""Calls as Hermes makes them, and replies as the service gives them."""

import argparse
import json
import random
import time
from contextlib import contextmanager

import pytest

from hermes_backsearch import tools
from hermes_backsearch.archive.base import process
from hermes_backsearch.archive.host import settings
from hermes_backsearch.pinning import gate, hooks
from hermes_backsearch.pinning.records.audit import audit_session
from standin.articles import REVISED

CUTOFF = "2026-01-15"
URL = "https://example.com/a"
LATE_FETCH = ("backfetch", {"url": REVISED, "as_of": "2026-02-01"})
# The shell prints a word that is not in the command, which the model would see in any case.
TERMINAL = ("terminal", {"command": "printf 'PLANTED-%s' shell"})


def search(session="s", **args):
    return json.loads(
        tools.backsearch({"query": "Veldmark rate", "as_of": CUTOFF, **args}, session_id=session)
    )


def fetch(session="s", **args):
    return json.loads(tools.backfetch({"url": URL, "as_of": CUTOFF, **args}, session_id=session))


def hit(name="a", **fields):
    record = {"url": f"https://example.com/{name}", "title": f"Title {name}", "snippet": f"Snippet {name}"}
    return {
        **record,
        "host": "example.com",
        "crawl_date": "2026-01-10T08:00:00Z",
        "publish_date": None,
        **fields,
    }


def page(text="The page.", **fields):
    return {"url": URL, "text": text, "crawl_date": "2026-01-10T08:00:00Z", **fields}


def raw(body):
    """respx's own `json=` cannot write a lone surrogate."""
    return json.dumps(body).encode()


def sent(route):
    return [json.loads(call.request.content) for call in route.calls]


def urls(result):
    return [each["url"] for each in result["hits"]]


def audit(session="s"):
    """Of the imported copy, whichever copy Hermes may have loaded."""
    return audit_session(settings.load().store_path, session)


def ledger(session="s"):
    return audit(session).rows


def restart():
    """Forget all that a new process would not know."""
    process.reset()


def chat_request(system="You are Hermes.", said="Q"):
    return {
        "model": "m",
        "messages": [{"role": "system", "content": system}, {"role": "user", "content": said}],
    }


@contextmanager
def turn(session="s", first=True, model="m", said="Q", **ending):
    """The hooks of one turn, for tests of the ledger that must also run where Hermes cannot."""
    hooks.pre_llm_call(user_message=said, session_id=session, is_first_turn=first)
    hooks.llm_request(request=chat_request(said=said), session_id=session, model=model, provider="p")
    yield
    hooks.post_llm_call(session_id=session, assistant_response="A")
    hooks.on_session_end(session_id=session, **{"completed": True, **ending})


def is_blocked(tool, args=None, **ids):
    return (
        gate.tool_execution(tool, args or {}, lambda args: "It ran.", **(ids or {"session_id": "s"}))
        != "It ran."
    )


def command_line(plugin, capsys, *args):
    parser = argparse.ArgumentParser()
    plugin.add_commands(parser)
    with pytest.raises(SystemExit) as stop:
        plugin.run_command(parser.parse_args([str(arg) for arg in args]))
    return stop.value.code, "".join(capsys.readouterr())


def write_questions(home, count, as_of=CUTOFF):
    rows = [f"q{n},Will the Veldmark central bank cut rate {n}?,{as_of},PLANTED" for n in range(count)]
    (home.workdir / "q.csv").write_text("\n".join(["id,question,as_of,outcome", *rows]))


def lines(home, study="study"):
    files = sorted((home.workdir / study).glob("results*.jsonl"))
    return [json.loads(line) for file in files for line in file.read_text().splitlines()]


def wait_until(condition):
    give_up = time.monotonic() + 200
    while not condition():
        assert time.monotonic() < give_up
        time.sleep(0.05)


def filler(seed):
    """Text that Hermes does not take for a model that is stuck in a loop."""
    return " ".join(map(str, random.Random(seed).sample(range(10**6), 3000)))
