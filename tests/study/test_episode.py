"""One episode, through real Hermes: what is read, what is asked again, and why it ends."""

import asyncio
import json
import ssl
import threading
from datetime import UTC, datetime
from importlib import import_module

import pytest

from helpers import CUTOFF, wait_until
from hermes_backsearch import audit, run_episode, run_episode_async
from standin import ROOT
from standin.articles import REVISED
from standin.model import Ending, Model, Refusal, forecaster, history, replying, results_in, said_in

pytestmark = [pytest.mark.hermes, pytest.mark.usefixtures("plugin")]

SEARCH = ("backsearch", {"query": "Veldmark rate"})


def ask(**options):
    return run_episode("Will the Veldmark central bank cut its rate?", CUTOFF, **options)


def written(episode):
    return [message["content"] for message in episode["messages"] if message["role"] == "assistant"]


@pytest.fixture
def through(plugin, model, api, monkeypatch):
    reach = {
        "provider": "custom",
        "base_url": f"{model.url}/v1",
        "api_key": "none",
        "api_mode": api["api_mode"],
    }
    monkeypatch.setattr(plugin.agents.provider.Model, "_find", lambda self: reach)
    return api["model"]


def test_the_transcript_is_in_chat_form_in_every_api(model, through):
    episode = ask(model=through)
    assert (episode["reasons"], episode["probability"], episode["as_of"]) == ([], 0.3, CUTOFF)
    assert (episode["output_tokens"], episode["input_tokens"] > 0) == (30, True)
    roles = [message["role"] for message in episode["messages"]]
    assert roles == ["system", "user", "assistant", "tool", "assistant", "tool", "assistant"]
    assert json.loads(episode["messages"][4]["tool_calls"][0]["function"]["arguments"]) == {"url": REVISED}
    assert [each["content"] for each in episode["messages"][3:6:2]] == [
        *results_in(model.unscripted[-1]).values()
    ]
    assert "Hermes" not in json.dumps(model.unscripted)


def test_prose_is_asked_again_in_the_same_sealed_conversation(model, through):
    model.policy = replying(SEARCH, "The probability is about 0.01 or 1%.", "Probability: 0.01")
    episode = ask(model=through, temperature=0.25)
    assert (episode["stop"], episode["asked_again"], episode["forecast"]) == ("answered", 1, 0.01)
    assert (episode["reasons"], episode["answer"]) == (
        [],
        "The probability is about 0.01 or 1%.\n\nProbability: 0.01",
    )
    assert episode["messages"][-2] == {"role": "user", "content": said_in(model.unscripted[-1])[-1]}
    assert results_in(model.unscripted[-1]) == results_in(model.unscripted[-2]) != {}
    assert {each.get("inferenceConfig", each)["temperature"] for each in model.unscripted} == {0.25}


@pytest.mark.parametrize(
    ("steps", "stop", "clean", "forecast", "reason"),
    [
        (["I will not say."], "no_answer", True, None, None),
        (["Probability: 0.8</think>Probability: 0.3"], "answered", True, 0.3, None),
        (["Probability: 0.9\n<reasoning>Why.</reasoning>"], "answered", True, 0.9, None),
        ([Ending("Probability: 0.", "length"), "Probability: 0.9"], "answered", True, 0.9, None),
        ([Ending("Probability: 0.", "length")], "no_answer", False, None, "ran out of tokens"),
        ([Ending("No.", "content_filter")], "no_answer", False, None, "declined"),
        *(
            ([Ending("Probability: 0.3", finish)], "failed", False, None, f"{finish or 'no'}")
            for finish in ("error", "insufficient_system_resource", None)
        ),
        (
            [Refusal(400, "This model's maximum context length is 8192 tokens.")],
            "no_answer",
            False,
            None,
            "max_lookups",
        ),
        (
            [
                *[Refusal(429, "You exceeded your quota: check your plan and billing details.")] * 4,
                "Probability: 1",
            ],
            "answered",
            True,
            1,
            None,
        ),
    ],
    ids=range(11),
)
def test_it_says_why_it_ended(model, steps, stop, clean, forecast, reason):
    model.policy = replying(*steps)
    episode = ask(outcome="yes")
    assert (episode["stop"], episode["clean"], episode["forecast"]) == (stop, clean, forecast), episode[
        "reasons"
    ]
    assert reason is None or reason in episode["reasons"][0]
    assert audit(episode["session_id"]).clean == clean
    assert episode["reward"] == {"failed": None, "no_answer": 0}.get(
        stop, pytest.approx(1 - (1 - (forecast or 0)) ** 2)
    )


def test_it_is_asked_again_twice_at_most_and_every_reply_is_counted(model):
    model.policy = replying(Ending("Well", "length"), "Perhaps.")
    episode = ask()
    assert (episode["asked_again"], len(model.unscripted), episode["output_tokens"]) == (2, 4, 40)


@pytest.mark.parametrize("text", ["<think>Probability: 0.3", '<tool_call>{"name": "backsearch"}</tool_call>'])
def test_hermess_notices_never_stand_as_the_models_words(model, text):
    model.policy = replying(SEARCH, text)
    episode = ask(outcome=1)
    assert (episode["clean"], episode["answer"], episode["stop"], episode["reward"]) == (
        False,
        None,
        "no_answer",
        0,
    )
    assert all((each or "") in text for each in written(episode))


def test_a_provider_that_keeps_failing_is_given_up_after_hermess_usual_attempts(home, model):
    home.configure(agent={"api_max_retries": 1})
    model.policy = replying(Refusal(500, "It broke."))
    episode = ask()
    assert (episode["stop"], episode["reasons"][0]) == (
        "failed",
        "the model's provider failed: HTTP 500: It broke.",
    )
    assert len(model.unscripted) <= 3


def test_an_archive_that_fails_makes_the_episode_failed_and_its_reward_null(archive):
    archive.intercept = lambda handler, body: not handler.reply(501, b"")
    episode = ask(outcome=0)
    assert (episode["stop"], episode["probability"], episode["reward"]) == ("failed", 0.3, None)


def test_a_model_that_never_answers_is_stopped(plugin, model, monkeypatch):
    monkeypatch.setattr(plugin.study.running.episode, "MAX_MODEL_REQUESTS", 3)
    model.policy = lambda request: ("backsearch", {"query": f"rate {len(history(request))}"})
    episode = ask(outcome=1)
    assert (episode["reasons"][0], episode["reward"]) == ("the model gave no answer in 3 requests", 0)
    assert len(model.unscripted) == 3


def test_calls_that_share_an_id_lose_no_evidence(model):
    model.numbers_calls = True
    episode = ask()
    assert [message["role"] for message in episode["messages"]].count("tool") == 2
    assert (episode["clean"], "same id" in episode["warnings"][-1]) == (True, True)


@pytest.mark.parametrize(
    ("reply", "asked_again"),
    [("Buy, for 3 reasons.", 0), ('{"probability": 0.3}', 0), ("The probability is 20% to 30%.", 1)],
)
def test_a_reply_to_the_users_prompt_is_corrected_only_if_it_tried_a_probability(model, reply, asked_again):
    model.policy = replying(reply, "Probability: 0.25")
    episode = ask(prompt="Say what you think.")
    assert (episode["stop"], episode["asked_again"]) == ("answered", asked_again)
    assert (episode["answer"] == reply) == (not asked_again)


def test_as_of_is_optional_and_an_early_one_is_pointed_out(model):
    model.policy = replying(("backsearch", {"query": "Veldmark", "as_of": "2020-01-01"}), "Probability: 0")
    episode = ask()
    assert episode["tools"] == model.unscripted[0]["tools"]
    assert [tool["function"]["parameters"]["required"] for tool in episode["tools"]] == [["query"], ["url"]]
    assert "again without as_of" in episode["messages"][3]["content"]


@pytest.mark.parametrize(
    ("options", "forecast", "reward"),
    [
        ({"options": ["x", "y"], "outcome": "y"}, {"x": 0.5, "y": 0.5}, 0.75),
        ({"options": ["x", "y"], "type": "multi", "outcome": []}, {"x": 0.5, "y": 0.5}, 0.75),
        ({"range": (0, 10), "outcome": 3}, {"0.1": 1, "0.25": 2, "0.5": 3, "0.75": 4, "0.9": 5}, 0.982),
        ({}, 0.3, None),
    ],
)
def test_the_reward_is_one_less_the_loss_and_the_outcome_changes_no_request(model, options, forecast, reward):
    episode = ask(**options)
    assert (episode["forecast"], episode["reward"]) == (forecast, pytest.approx(reward))
    ask(**options | {"outcome": None})
    assert model.unscripted[:3] == model.unscripted[3:]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"outcome": "perhaps"}, "neither yes nor no"),
        ({"type": "choice"}, "no options"),
        ({"type": "number", "outcome": 3}, "without a range"),
        ({"options": "xy"}, "must be a list"),
        ({"api_key": "k"}, "only for base_url"),
        ({"timeout": 0}, "timeout must be"),
        ({"reasoning": "hard"}, "must be one of"),
        ({"model": "scripted:online"}, "today's web"),
        ({"tools": [lambda as_of: 1]}, "plain name"),
    ],
)
def test_a_bad_argument_raises_before_anything_is_paid_for(model, options, words):
    with pytest.raises(ValueError, match=words):
        ask(**options)
    assert model.unscripted == []


def test_as_of_is_taken_as_a_files_is():
    assert run_episode("Q?", datetime(2026, 1, 16, 9, tzinfo=UTC), closed_book=True)["as_of"] == CUTOFF
    with pytest.raises(ValueError, match="ambiguous"):
        run_episode("Q?", "01/02/2026")


@pytest.mark.parametrize("key", ["theirs", None])
def test_an_endpoint_of_its_own_gets_nothing_of_the_configs(home, env, model, key):
    env(OPENAI_API_KEY="PLANTED-1", OPENROUTER_API_KEY="PLANTED-2")
    home.configure(model={"api_key": "PLANTED-3", "default_headers": {"X-Key": "PLANTED-4"}})
    with Model() as policy:
        policy.policy = forecaster
        assert ask(base_url=f"{policy.url}/v1", api_key=key, model="policy")["clean"]
    assert {each["Authorization"] for each in policy.headers} == {f"Bearer {key or 'no-key-required'}"}
    assert ("PLANTED" in str(policy.headers), model.unscripted) == (False, [])


def test_a_group_of_rollouts_waits_together_and_shares_what_it_buys(model, archive):
    together = threading.Barrier(40, timeout=120)  # more than asyncio's own pool would run at once
    model.policy = lambda request: "Probability: 1" if results_in(request) else (together.wait(), SEARCH)[1]

    async def group():
        return await asyncio.gather(*(run_episode_async("Q?", CUTOFF, outcome=1) for _ in range(40)))

    assert ([each["reward"] for each in asyncio.run(group())], archive.billed) == ([1] * 40, 1)


def test_cancelling_stops_the_spending(plugin, model, archive):
    asked, released = threading.Event(), threading.Event()
    model.policy = lambda request: (asked.set(), released.wait(), SEARCH)[2]

    async def abandon():
        task = asyncio.create_task(run_episode_async("Q?", CUTOFF))
        await asyncio.to_thread(asked.wait)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(abandon())
    released.set()
    wait_until(lambda: not any(name.startswith("episode-") for name in plugin.ledger.sessions._pins))
    assert (len(model.unscripted), archive.requests) == (1, [])


def test_only_the_first_episode_reads_certificates_and_none_makes_hermess_prompt(env, monkeypatch):
    pytest.importorskip("agent.ssl_guard", reason="this Hermes does not load certificates for each client")
    env(HERMES_SKIP_SSL_GUARD=None)
    assert ask()["clean"]
    work = []
    for holder, name in (
        (ssl.SSLContext, "load_verify_locations"),
        (ssl.SSLContext, "get_ca_certs"),
        (import_module("run_agent").AIAgent, "_build_system_prompt"),
    ):
        monkeypatch.setattr(holder, name, lambda *_, name=name, **__: work.append(name))
    assert (ask()["clean"], work) == (True, [])


def test_the_first_episode_of_a_process_refuses_a_tool_with_a_name_of_hermess(home, model):
    program = (
        "import standin\n"
        "def terminal(command: str, *, as_of): 'Mine.'\n"
        f"standin.import_plugin().run_episode('Q?', '{CUTOFF}', tools=[terminal])"
    )
    done = home.python("-c", program, PYTHONPATH=ROOT / "tests")
    assert ("already has a tool named terminal" in done.stderr, model.unscripted) == (True, [])
