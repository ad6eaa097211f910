"""Episode, which asks no model and needs no Hermes, and the user's own tools in it."""

import asyncio
import copy
import gc
import json
import os
import pickle
import sys
import threading
from datetime import date
from typing import Annotated

import httpx
import pandas
import pytest
from pydantic import AfterValidator, BaseModel

from helpers import CUTOFF
from hermes_backsearch import Episode, audit, load_questions, run_episode
from hermes_backsearch.archive.ledger import sessions
from hermes_backsearch.backtest.models.messages import read_conversation
from standin import ROOT, publishers
from standin.archive import KEY
from standin.articles import FUTURE_FACT, REVISED
from standin.hermes import Home
from standin.model import forecaster

pytestmark = pytest.mark.usefixtures("archive")


def says(text):
    return {"role": "assistant", "content": text}


def calls(name, **arguments):
    return says(None) | {
        "tool_calls": [{"type": "function", "function": {"name": name, "arguments": arguments}}]
    }


def with_tool(tool, arguments=None, **options):
    """Return what one call shows the model, and the episode's result."""
    episode = Episode("Q?", CUTOFF, tools=[tool], outcome=1, **options)
    shown = episode.step(calls(tool.__name__, **arguments or {}))[-1]["content"]
    if not episode.done:
        episode.step(says("Probability: 1"))
    return shown, episode.result()


def test_messages_only_grow_and_hold_each_reply_as_it_was_given():
    episode = Episode("Q?", CUTOFF, outcome="no")
    peek = calls("backfetch", url=REVISED, as_of="2026-02-01") | {"reasoning_content": "Hmm.", "ids": [7]}
    for reply, roles in ((peek, ["tool"]), (says("<think>So</think> Well."), ["user"]), (says("0.3"), [])):
        before = episode.messages
        added = episode.step(reply)
        assert (added[0], [each["role"] for each in added[1:]], episode.messages) == (
            reply,
            roles,
            before + added,
        )
        added[0]["content"] = episode.messages[0]["content"] = "Changed by the caller."
    result = episode.result()
    assert (result["reward"], result["calls"], result["reasoning"]) == (pytest.approx(0.91), 1, "Hmm.\n\nSo")
    assert (result["messages"], result["tools"], result["clean"]) == (episode.messages, episode.tools, True)
    assert (FUTURE_FACT in str(result), "search first" in result["messages"][0]["content"]) == (False, True)
    with pytest.raises(RuntimeError, match="is done"):
        episode.step(says("More."))


@pytest.mark.parametrize(
    "reply", ["Probability: 1", {"role": "user", "content": "x"}, {"choices": []}, says({1})]
)
def test_what_is_not_an_assistants_message_is_refused_and_changes_nothing(reply):
    episode = Episode("Q?", CUTOFF)
    with pytest.raises(ValueError, match="reply must"):
        episode.step(reply)
    assert (len(episode.messages), episode.done) == (2, False)


@pytest.mark.parametrize(
    ("finish", "stop", "reward"), [("length", "no_answer", 0), ("abort", "failed", None)]
)
def test_the_callers_finish_reason_counts(finish, stop, reward):
    episode = Episode("Q?", CUTOFF, outcome=1)
    episode.step(says("Probability: 1"), finish_reason=finish)
    assert (episode.result()["stop"], episode.result()["reward"]) == (stop, reward)


def test_an_episode_that_is_dropped_leaks_nothing_and_is_not_clean():
    episode = Episode("Q?", CUTOFF, outcome=1)
    episode.step(calls("backsearch", query="Veldmark"))
    (name,) = sessions._live
    del episode
    gc.collect()
    assert ([*sessions._live, *sessions._recent, *sessions._pins], audit(name).clean) == ([], False)
    early = Episode("Q?", CUTOFF, outcome=1).result()
    assert (early["stop"], early["clean"], early["reward"]) == ("cancelled", False, None)


def test_quantiles_far_outside_the_range_are_asked_again_once():
    episode = Episode("How many?", CUTOFF, range=(10**6, 10**8))
    small = says('Answer: {"0.1": 1, "0.25": 2, "0.5": 3, "0.75": 4, "0.9": 5}')
    assert "far outside the range" in episode.step(small)[-1]["content"]
    episode.step(small)
    assert (episode.result()["stop"], episode.result()["asked_again"]) == ("answered", 1)


@pytest.mark.parametrize(
    "name", ["metaculus-api.json", "openforesight.parquet", "prophet.jsonl", "bench.parquet"]
)
def test_loaded_questions_are_plain_and_are_asked_as_a_study_asks_them(run, model, tmp_path, name):
    path, model.policy = publishers.write(tmp_path, name), forecaster
    flag = "days_after_open" if "foresight" in name else "days_before"
    reach = ["--base-url", f"{model.url}/v1", "--model", "m", "--workers", "1"]
    assert run("run", path, f"--{flag.replace('_', '-')}", "1", "--out", tmp_path / "s", *reach)[0] == 0
    by_the_study = model.unscripted[:]
    questions = load_questions(path, **{flag: 1})
    assert json.loads(json.dumps(questions)) == questions
    results = [run_episode(**each, base_url=reach[1], model="m") for each in questions]
    assert model.unscripted == by_the_study * 2
    assert [Episode(**each).messages for each in questions] == [each["messages"][:2] for each in results]
    assert results[0]["reward"] is not None


def test_load_questions_takes_the_flags_and_names_a_fault():
    path = ROOT / "examples/questions.csv"
    chosen = load_questions(
        path, where={"type": ["binary"]}, column={"crowd": ""}, resolved=True, sample=4, limit=3
    )
    assert [each["type"] for each in chosen] == ["binary"] * 3
    for flags, words in (({"days_before": 0}, "days_before must be"), ({"where": "x=1"}, "no column x")):
        with pytest.raises(ValueError, match=words):
            load_questions(path, **flags)


def test_async_tools_share_one_loop_which_is_the_callers_if_there_is_one(archive):
    client, loops = httpx.AsyncClient(), []

    async def status(*, as_of):
        loops.append(asyncio.get_running_loop())
        return (await client.get(archive.url)).status_code if len(loops) < 3 else 0

    assert [with_tool(status)[0] for _ in range(2)] == ["404"] * 2

    async def main():
        await Episode("Q?", CUTOFF, tools=[status]).step_async(calls("status"))
        return asyncio.get_running_loop()

    assert asyncio.run(main()) is loops[2] is not loops[1] is loops[0]


def test_cancelling_a_step_cancels_its_tool_and_ends_the_episode():
    async def main():
        began, ended = asyncio.Event(), asyncio.Event()

        async def slow(*, as_of):
            began.set()
            try:
                await asyncio.Event().wait()
            finally:
                ended.set()

        episode = Episode("Q?", CUTOFF, tools=[slow])
        step = asyncio.create_task(episode.step_async(calls("slow")))
        await began.wait()
        step.cancel()
        await ended.wait()
        return episode.result()

    assert asyncio.run(main())["stop"] == "cancelled"


FRAME = pandas.DataFrame({"close": range(100, 190)})


@pytest.mark.parametrize(
    "value",
    [FRAME, FRAME["close"], {"all": FRAME}, FRAME["close"].to_numpy(), iter(range(100, 190))],
    ids=["frame", "series", "nested", "array", "iterator"],
)
def test_all_of_a_table_is_shown(value):
    def prices(*, as_of):
        return value

    shown, result = with_tool(prices)
    assert ([n for n in range(100, 190) if str(n) not in shown], result["clean"]) == ([], True)


@pytest.mark.parametrize(
    ("value", "shown", "finding"),
    [
        ({date(2026, 1, 2): 1.5}, '{"2026-01-02": 1.5}', "was used"),
        ("x" * 40_000, "was cut here. Ask for less.]", "too long, and was cut"),
        (object(), "prices failed", "Return a string, a list or a dict"),
        (asyncio.CancelledError(), "failed with CancelledError", "your tool prices raised CancelledError"),
        (OSError("GET https://h.example/?apiKey=PLANTED"), "failed with OSError", "?apiKey=[redacted]"),
    ],
    ids=["dates", "long", "opaque", "cancelled", "secret"],
)
def test_the_model_and_the_audit_are_told_what_came_of_a_call(value, shown, finding):
    async def prices(*, as_of):
        if isinstance(value, BaseException):
            raise value
        return value

    text, result = with_tool(prices)
    assert (shown in text, finding in str(result["reasons"] + result["warnings"])) == (True, True)
    assert result["reward"] == (None if "failed" in shown else 1)
    assert "PLANTED" not in json.dumps([result, audit(result["session_id"]).rows])


def test_a_validator_that_raises_is_named_as_the_users():
    known = Annotated[str, AfterValidator(lambda name: {}[name])]

    def price(ticker: known, *, as_of): ...

    class Signal(BaseModel):
        ticker: known

    episode = Episode("Q?", CUTOFF, answer_model=Signal)
    episode.step(says('Answer: {"ticker": "A"}'))
    assert episode.result()["reasons"][0] == "your Signal raised KeyError: 'A'"
    assert with_tool(price, {"ticker": "A"})[1]["reasons"][0] == "your tool price raised KeyError: 'A'"


def test_a_default_is_sent_to_no_one_unless_it_is_a_number():
    def price(days: int = 5, token: str = "PLANTED-token", *, as_of):
        return f"Asked with {token}."

    _, result = with_tool(price)
    assert ("PLANTED" in json.dumps(result), "(default 5)" in json.dumps(result["tools"])) == (False, True)


def test_a_tool_that_hangs_is_not_clean():
    def stuck(*, as_of):
        threading.Event().wait()

    _, result = with_tool(stuck, timeout=0.05)
    assert (result["stop"], result["clean"], result["reward"]) == ("cancelled", False, None)


def test_the_process_exits_though_a_tool_waits_in_a_thread_for_good(tmp_path):
    program = f"""
import asyncio, threading, standin
async def stuck(*, as_of):
    await asyncio.to_thread(threading.Event().wait)
episode = standin.import_plugin().Episode("Q?", "{CUTOFF}", tools=[stuck], closed_book=True, timeout=0.5)
episode.step({calls("stuck")})
print(episode.result()["stop"])
"""
    done = Home(tmp_path / "own").run([sys.executable, "-c", program], PYTHONPATH=ROOT / "tests")
    assert (done.returncode, done.stdout) == (0, "cancelled\n"), done.stderr


def search_and_answer(episode):
    episode.step(calls("backsearch", query="Veldmark"))
    episode.step(says("Probability: 1"))
    return episode.result()


def test_a_configured_pin_never_moves_an_episodes_cutoff(env, archive):
    env(BACKSEARCH_AS_OF="2026-01-10")
    with pytest.raises(RuntimeError, match="pins every conversation at 2026-01-10"):
        Episode("Q?", CUTOFF)
    env(BACKSEARCH_AS_OF="2026-02-01")
    episode = Episode("Q?", CUTOFF)
    env(BACKSEARCH_AS_OF="2026-01-10")
    result = search_and_answer(episode)
    assert (result["as_of"], result["clean"], archive.requests[0][1]["as_of"]) == (CUTOFF, True, CUTOFF)


@pytest.mark.parametrize("move", [copy.copy, copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each))])
def test_an_episode_can_be_pickled_or_copied_until_its_first_step(archive, move):
    episode = Episode("Q?", CUTOFF, outcome=1)
    first, second = search_and_answer(move(episode)), search_and_answer(episode)
    assert (first["messages"], first["reward"]) == (second["messages"], 1)
    assert [audit(each["session_id"]).calls for each in (first, second)] == [1, 1]
    with pytest.raises(TypeError, match="has taken a step cannot be pickled"):
        move(episode)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_gets_an_episode_of_its_own_or_is_told_why_not(archive, tmp_path):
    program = f"""
import os, standin
plugin = standin.import_plugin()
fresh, begun = (plugin.Episode("Q?", "{CUTOFF}", outcome=1) for _ in range(2))
begun.step({calls("backsearch", query="Veldmark")})
is_child = not os.fork()
if not is_child:
    os.wait()
for episode in (fresh, begun):
    try:
        episode.step({calls("backsearch", query="Veldmark")})
        episode.step({says("Probability: 1")})
        print(episode.result()["reward"], plugin.audit(episode.result()["session_id"]).calls)
    except RuntimeError as error:
        print(str(error).partition(",")[0])
"""
    done = Home(tmp_path / "own").run(
        [sys.executable, "-c", program],
        PYTHONPATH=ROOT / "tests",
        OPENREWARD_SEARCH_URL=archive.url,
        OPENREWARD_API_KEY=KEY,
    )
    refusal = "An Episode that has taken a step cannot be carried across a fork"
    assert done.stdout.splitlines() == ["1.0 1", refusal, "1.0 1", "1.0 2"], done.stderr
    assert {body["as_of"] for _, body, _ in archive.requests} == {CUTOFF}


def test_a_stored_message_is_read_in_one_form_however_it_was_spelt():
    stored = [
        {"role": "assistant", "content": "Hmm.", "tool_calls": None},
        {"role": "assistant", "tool_calls": [{"function": {"name": "price", "arguments": {"days": 2}}}, {}]},
        {"role": "tool", "tool_call_id": "call_1", "content": "50"},
        {"role": "assistant", "content": [{"type": "thinking"}, {"type": "text", "text": "So."}]},
    ]
    assert read_conversation(stored) == [
        ("assistant", "Hmm.", [], ""),
        ("assistant", "", [("call_1", "price", '{"days": 2}'), ("call_2", "", "{}")], ""),
        ("tool", "50", [], "call_1"),
        ("assistant", "So.", [], ""),
    ]
