"""One table of replies and failures, through both drivers."""

import asyncio
import json
import socket
import threading

import pytest

from helpers import CUTOFF, wait_until
from hermes_backsearch import audit, run_episode, run_episode_async
from hermes_backsearch.backtest.drivers.chunks import assembled
from hermes_backsearch.backtest.running import episode_state as attempt
from hermes_backsearch.backtest.running import model_loop as play
from standin.model import Broken, Ending, Refusal, history, replying, results_in

SEARCH = ("backsearch", {"query": "Veldmark rate"})
GOOD = "Probability: 0.9"
TOO_LONG = Refusal(400, "This model's maximum context length is 8192 tokens.")
PER_MINUTE = Refusal(413, "Request too large for the context limit on tokens per minute (TPM).")
DSML = '<｜DSML｜function_calls>\n<｜DSML｜invoke name="backsearch"/>\n</｜DSML｜function_calls>'


@pytest.fixture(params=["endpoint", pytest.param("hermes", marks=pytest.mark.hermes)])
def route(request, model, archive, monkeypatch):
    monkeypatch.setattr(play, "FIRST_PAUSE_SECONDS", 0.001)
    if request.param == "endpoint":
        return {"base_url": f"{model.url}/v1", "model": "scripted"}
    request.getfixturevalue("plugin")
    return {}


@pytest.fixture
def ask(route):
    return lambda **options: run_episode("Will the Veldmark central bank cut?", CUTOFF, **route | options)


CASES = {
    "prose": (["I will not say."], "no_answer", None),
    "a draft": (["Probability: 0.8</think>" + GOOD], "answered", None),
    "a Gemma draft": (["<|channel>thought\nProbability: 0.1<channel|>" + GOOD], "answered", None),
    "only a Gemma draft": (["<|channel>thought\nProbability: 0.1\n<channel|>"], "no_answer", "said nothing"),
    "thinking for good": ([SEARCH, "<think>Probability: 0.3"], "no_answer", "never stopped"),
    "a call as text": (['<tool_call>{"name": "backsearch"}</tool_call>'], "no_answer", "as text"),
    "a DeepSeek call as text": ([f"{DSML}\n{GOOD}"], "no_answer", "as text"),
    "an unknown tool": ([("web_search", {"query": "x"}), GOOD], "answered", None),
    "garbled arguments": ([("backsearch", '{"query": '), GOOD], "answered", None),
    "garbled, and refused": ([("backsearch", '{"query": '), 400], "no_answer", "not JSON"),
    "a rejected query": ([("backsearch", {"query": "(("}), "No."], "no_answer", "rejected every"),
    "cut": ([Ending("Probability: 0.", "length"), GOOD], "no_answer", "ran out of tokens"),
    "cut in a call": ([Ending(SEARCH, "length"), GOOD], "no_answer", "ran out of tokens"),
    "filtered": ([Ending("No.", "content_filter")], "no_answer", "declined"),
    "a refusal field": ([Ending("", "stop", {"refusal": "I cannot."})], "no_answer", "declined"),
    "repetition": ([Ending("a a a", "repetition")], "no_answer", "repeating"),
    "a full window": ([SEARCH, Ending("a", "model_context_window_exceeded")], "no_answer", "outgrew"),
    "a context that it filled": ([SEARCH, TOO_LONG], "no_answer", "outgrew"),
    "the trainer's limit": ([SEARCH, Refusal(400, "rollout stopped: max_turns")], "no_answer", "max_turns"),
    "a first request that is too long": ([TOO_LONG], "failed", "maximum context length"),
    "max_tokens": ([Refusal(400, "max_tokens is too large")], "failed", "max_tokens is too large"),
    "413": ([413], "failed", "HTTP 413"),
    "tokens per minute": ([SEARCH, PER_MINUTE], "failed", "per minute"),
    **{f"one {status}": ([SEARCH, status, GOOD], "answered", None) for status in (500, 502, 503)},
    "one broken reply": ([SEARCH, Broken(), GOOD], "answered", None),
    "broken for good": ([Broken()], "failed", "provider failed"),
    "500 for good": ([500], "failed", "HTTP 500"),
    "a quota": ([*[Refusal(429, "Check your plan and billing details.")] * 4, GOOD], "answered", None),
    **{
        f"finish {finish}": ([Ending(GOOD, finish)], "failed", finish or "no finish_reason")
        for finish in ("error", "insufficient_system_resource", None)
    },
}


@pytest.mark.parametrize(("steps", "stop", "reason"), CASES.values(), ids=CASES)
def test_the_model_is_blamed_only_for_what_it_did(ask, model, steps, stop, reason):
    model.policy = replying(*steps)
    episode = ask(outcome="yes", max_tokens=512)
    assert (episode["stop"], episode["clean"]) == (stop, reason is None), episode["reasons"]
    assert reason is None or reason in episode["reasons"][0]
    assert audit(episode["session_id"]).clean == episode["clean"]
    assert episode["reward"] == {"failed": None, "no_answer": 0, "answered": pytest.approx(0.99)}[stop]
    assert {request["max_tokens"] for request in model.unscripted} == {512}
    written = [each["content"] for each in episode["messages"] if each["role"] == "assistant"]
    assert all(not text or text in [getattr(step, "text", step) for step in steps] for text in written)


def test_it_is_asked_again_twice_at_most_and_every_reply_is_counted(ask, model):
    model.policy = replying(Ending("Well", "error"), "Perhaps.")
    episode = ask()
    assert (episode["asked_again"], len(model.unscripted), episode["output_tokens"]) == (2, 4, 40)
    assert (ask(corrections=0)["stop"], len(model.unscripted)) == ("no_answer", 5)


def test_reasoning_is_sent_back_kept_and_counted(ask, model):
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 3110}
    usage["prompt_tokens_details"] = {"cached_tokens": 60}
    model.policy = replying(Ending(SEARCH, "tool_calls", {"reasoning_content": "Hmm."}, usage), GOOD)
    episode = ask()
    assert history(model.unscripted[1])[2]["reasoning_content"] == episode["messages"][2]["reasoning_content"]
    assert (episode["reasoning"], episode["output_tokens"], episode["cached_input_tokens"]) == (
        "Hmm.",
        3020,
        60,
    )


def test_a_model_that_never_answers_is_stopped(ask, model, monkeypatch):
    monkeypatch.setattr(attempt, "MAX_MODEL_REQUESTS", 3)
    model.policy = lambda request: ("backsearch", {"query": f"rate {len(history(request))}"})
    episode = ask(outcome=1)
    assert (episode["reasons"][0], episode["reward"]) == ("the model gave no answer in 3 requests", 0)
    assert (len(model.unscripted), episode["calls"]) == (3, 3)


def test_calls_that_share_an_id_lose_no_evidence(ask, model):
    model.numbers_calls, model.policy = True, replying(SEARCH, ("backsearch", {"query": "ferry"}), GOOD)
    assert ask()["clean"]
    assert [message["role"] for message in history(model.unscripted[-1])].count("tool") == 2


def test_a_group_of_rollouts_waits_together_and_shares_what_it_buys(route, model, archive):
    together = threading.Barrier(40, timeout=120)  # more than asyncio's own pool would run at once
    model.policy = lambda request: "Probability: 1" if results_in(request) else (together.wait(), SEARCH)[1]

    async def group():
        return await asyncio.gather(*(run_episode_async("Q?", CUTOFF, outcome=1, **route) for _ in range(40)))

    episodes = asyncio.run(group())
    assert ({(each["reward"], each["calls"]) for each in episodes}, archive.billed) == ({(1, 1)}, 1)


@pytest.mark.parametrize("by", ["the caller", "the time limit"])
def test_cancelling_closes_the_request(route, model, archive, monkeypatch, by):
    asked, closed = threading.Event(), threading.Event()

    def wait_for_the_close(handler, body):
        if "messages" not in body:  # Hermes asks a server what it is
            return handler.reply(404, {})
        asked.set()
        return handler.connection.recv(1, socket.MSG_PEEK) or closed.set()

    monkeypatch.setattr(model, "answer", wait_for_the_close)

    async def abandon():
        task = asyncio.create_task(run_episode_async("Q?", CUTOFF, **route))
        await asyncio.to_thread(asked.wait)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    if by == "the caller":
        asyncio.run(abandon())
    else:
        assert run_episode("Q?", CUTOFF, timeout=3, **route)["stop"] == "cancelled"
    wait_until(lambda: closed.is_set() or not asked.is_set())
    assert archive.requests == []


def test_a_providers_error_gives_no_secret_away(ask, model, env, route, request):
    env(VENDOR_API_KEY="PLANTED-variable")
    options = {"base_url": f"{model.url}/v1?code=PLANTED-query", "api_key": "PLANTED-key"} if route else {}
    if not route:
        entry = {"name": "mine", "base_url": f"{model.url}/v1", "api_key": "PLANTED-key"}
        entry["extra_body"] = {"headers": [{"name": "X-Team", "value": "Bearer PLANTED-query"}]}
        request.getfixturevalue("home").configure(
            custom_providers=[entry], model={"provider": "mine", "default": "scripted"}
        )
    said = "PLANTED-variable PLANTED-query PLANTED-key https://me:PLANTED-a@h.example/?api_key=PLANTED-b"
    model.policy = replying(Refusal(400, said))
    episode = ask(**options)
    assert "PLANTED" not in json.dumps([episode, audit(episode["session_id"]).rows])
    assert "HTTP 400: [redacted] [redacted] [redacted] https://" in episode["reasons"][0]


def test_a_stream_is_put_together_as_it_was_written():
    def call(arguments, **more):
        return {
            "tool_calls": [{"index": 0, "function": {"arguments": arguments} | more.pop("named", {}), **more}]
        }

    deltas = [
        *({"reasoning_details": [{"type": "reasoning.text", "index": 0, "text": text}]} for text in "ab"),
        *({"content": text} for text in ("I ", "look.")),
        call('{"a"', id="1", named={"name": "f"}, extra_content={"signature": "s"}),
        call(": 1"),
        call("{}", id="2", named={"name": "g"}),
    ]
    chunks = [{"choices": [{"delta": each}]} for each in deltas]
    message, finish, usage = assembled(
        [*chunks, {"choices": [{"finish_reason": "stop"}]}, {"usage": {"n": 1}}]
    )
    assert (message["content"], message["reasoning_details"][0]["text"], finish, usage) == (
        "I look.",
        "ab",
        "stop",
        {"n": 1},
    )
    assert [(each["id"], *each["function"].values()) for each in message["tool_calls"]] == [
        ("1", '{"a": 1', "f"),
        ("2", "{}", "g"),
    ]
    assert message["tool_calls"][0]["extra_content"] == {"signature": "s"}
