"""Replies and failures that only Anthropic's API or the Responses API can give."""

import json

import pytest

from helpers import CUTOFF
from hermes_backsearch import run_episode
from hermes_backsearch.backtest.episode import state as episode_state
from standin.model import Broken, Refusal, Written, history, replying, results_in

pytestmark = pytest.mark.hermes

SEARCH = ("backsearch", {"query": "Veldmark rate"})
GOOD = "Probability: 0.9"
REASONING = {"type": "reasoning", "id": "rs_1", "encrypted_content": "SIGNED", "summary": []}


def message(text, phase):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "id": "msg_1", "role": "assistant", "phase": phase, "content": content}


def response(*items, status="completed", **fields):
    done = [
        {"type": "response.output_item.done", "output_index": n, "item": each} for n, each in enumerate(items)
    ]
    whole = {"id": "resp", "object": "response", "status": status, "output": list(items), **fields}
    return Written(whole, [*done, {"type": f"response.{status}", "response": whole}])


@pytest.fixture
def ask(plugin, home, model):
    def through(api, *steps, **options):
        name = "claude-sonnet-4-5" if api == "anthropic_messages" else "scripted"
        entry = {"name": "mine", "base_url": f"{model.url}/v1", "api_key": "none", "api_mode": api}
        home.configure(
            custom_providers=[entry], model={"provider": "mine", "default": name, "context_length": 200_000}
        )
        if steps:
            model.policy = replying(*steps)
        return run_episode("Will the Veldmark central bank cut?", CUTOFF, outcome="yes", **options)

    return through


@pytest.mark.parametrize("has_begun", [False, True])
def test_an_overload_in_the_middle_of_a_stream_is_asked_again(ask, env, has_begun):
    env(HERMES_STREAM_RETRIES=0)
    usage = {"input_tokens": 1, "output_tokens": 1}
    events = [{"type": "message_start", "message": {"role": "assistant", "content": [], "usage": usage}}]
    if has_begun:
        events += [
            {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
            {
                "type": "content_block_delta",
                "index": 0,
                "delta": {"type": "text_delta", "text": "Probability: 0"},
            },
        ]
    error = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    overloaded = Written(error, [*events, error])
    assert ask("anthropic_messages", overloaded, GOOD)["probability"] == 0.9
    assert ask("anthropic_messages", overloaded)["stop"] == "failed"


def test_a_limit_that_anthropic_requires_is_cut_to_the_room_that_is_left(ask, model):
    def policy(request):
        if not results_in(request):
            return SEARCH
        if (limit := request["max_tokens"]) > 2000:
            return Refusal(
                400, f"input length and `max_tokens` exceed context limit: 198000 + {limit} > 200000"
            )
        return GOOD

    model.policy = policy
    assert (ask("anthropic_messages")["stop"], model.unscripted[-1]["max_tokens"]) == ("answered", 1999)


def test_hermes_gives_up_on_a_stream_that_stalls(ask, env):
    env(HERMES_STREAM_STALE_TIMEOUT=2, HERMES_STREAM_READ_TIMEOUT=2, HERMES_STREAM_RETRIES=0)
    assert ask("anthropic_messages", Broken(stalls=True), GOOD, timeout=120)["stop"] == "answered"


@pytest.mark.parametrize(
    ("item", "sent_back"),
    [(REASONING, "SIGNED"), (message("On 2026-01-03 it met. Probability: 0.1", "commentary"), "it met")],
)
def test_a_reply_of_only_reasoning_or_commentary_goes_on(ask, model, item, sent_back):
    episode = ask("codex_responses", response(item), GOOD)
    assert (episode["reasons"], episode["answer"], episode["asked_again"]) == ([], GOOD, 0)
    assert sent_back in json.dumps(history(model.unscripted[1]))


def test_commentary_is_no_part_of_the_answer(ask):
    both = response(message("Probability: 0.1", "commentary"), message(GOOD, "final_answer"))
    assert ask("codex_responses", both)["answer"] == GOOD


def test_it_goes_on_only_within_the_limit_on_requests(ask, model, monkeypatch):
    monkeypatch.setattr(episode_state, "MAX_MODEL_REQUESTS", 3)
    episode = ask("codex_responses", response(REASONING))
    assert (episode["reason_codes"][0], episode["reward"], len(model.unscripted)) == (
        "too_many_requests",
        0,
        3,
    )


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}, "out_of_tokens"),
        (
            {"status": "failed", "error": {"code": "context_length_exceeded", "message": "No."}},
            "context_outgrown",
        ),
        (
            {"status": "failed", "error": {"code": "insufficient_quota", "message": "No."}},
            "provider_balance_empty",
        ),
        (
            {"status": "failed", "error": {"code": "server_error", "message": "context size"}},
            "provider_failed",
        ),
    ],
)
def test_a_response_that_did_not_complete_is_placed_by_its_code(ask, fields, code):
    assert ask("codex_responses", SEARCH, response(REASONING, **fields))["reason_codes"][0] == code


def test_the_test_for_a_cut_prompt_leaves_nothing_in_the_history(ask, model):
    """The test's reply has other ids for its calls, and a provider refuses a result that answers none."""

    def read(as_of) -> str:
        """Read an invented page."""
        return "The harbour's traffic stayed close to its average. " * 300

    def count(request):
        if len(results_in(request)) == 1 and "and and" not in json.dumps(request):
            return 4096
        return len(json.dumps(request)) // 3

    model.count_tokens = count
    episode = ask("anthropic_messages", ("read", {}), ("read", {}), ("read", {}), GOOD, tools=[read])
    calls = [call["id"] for each in episode["messages"] for call in each.get("tool_calls", ())]
    assert (episode["reasons"], len(model.unscripted)) == ([], 4)
    assert list(results_in(model.unscripted[-1])) == calls


def anthropics_empty_reply(tokens_in, stop_reason="end_turn"):
    usage = {"input_tokens": tokens_in, "output_tokens": 0}
    start = {"type": "message", "role": "assistant", "content": [], "usage": usage}
    stop = {"stop_reason": stop_reason}
    events = [
        {"type": "message_start", "message": start},
        {"type": "message_delta", "delta": stop, "usage": usage},
        {"type": "message_stop"},
    ]
    return Written(start | stop, events)


CAP = {"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}}
LIMIT = "You have reached your specified API usage limits."


@pytest.mark.parametrize(
    ("api", "step", "code", "reward"),
    [
        ("anthropic_messages", anthropics_empty_reply(0), "provider_failed", None),
        ("anthropic_messages", anthropics_empty_reply(900, "tool_use"), "provider_failed", None),
        ("anthropic_messages", anthropics_empty_reply(900), "said_nothing", 0),
        ("anthropic_messages", Refusal(429, "No.", CAP), "provider_balance_empty", None),
        ("anthropic_messages", Refusal(400, LIMIT), "provider_balance_empty", None),
        ("anthropic_messages", Refusal(413, "No.", {"type": "request_too_large"}), "context_outgrown", 0),
        ("codex_responses", response(), "provider_failed", None),
        (
            "codex_responses",
            Refusal(403, "It has reached its spending limit."),
            "provider_balance_empty",
            None,
        ),
        ("codex_responses", Refusal(400, "Incorrect API key provided."), "provider_key_rejected", None),
    ],
)
def test_an_outage_is_told_from_the_models_own_doing(ask, env, api, step, code, reward):
    env(HERMES_STREAM_RETRIES=0)
    episode = ask(api, SEARCH, step)
    assert (episode["reason_codes"][0], episode["reward"]) == (code, reward), episode["reasons"]
