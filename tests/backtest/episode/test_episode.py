"""One episode with a model in Hermes's config, through real Hermes."""

import json
from datetime import UTC, datetime
from importlib import import_module

import pytest

from helpers import CUTOFF
from hermes_backsearch import run_episode
from hermes_backsearch.backtest.models import route
from standin import ROOT
from standin.articles import REVISED
from standin.model import Model, Refusal, forecaster, replying, results_in, said_in

pytestmark = [pytest.mark.hermes, pytest.mark.usefixtures("plugin")]

SEARCH = ("backsearch", {"query": "Veldmark rate"})


def ask(**options):
    return run_episode("Will the Veldmark central bank cut its rate?", CUTOFF, **options)


@pytest.fixture
def through(plugin, model, api, monkeypatch):
    reach = {
        "provider": "custom",
        "base_url": f"{model.url}/v1",
        "api_key": "none",
        "api_mode": api["api_mode"],
        "credential_pool": None,
    }
    monkeypatch.setattr(route.Route, "_find", lambda self: reach)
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


def test_prose_is_asked_again_in_the_same_pinned_conversation(model, through):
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
    home.configure(
        model={"api_key": "PLANTED-3", "default_headers": {"X-Key": "PLANTED-4"}, "context_length": 32_768}
    )
    with Model() as policy:
        policy.policy = forecaster
        assert ask(base_url=f"{policy.url}/v1", api_key=key, model="policy")["clean"]
    assert {each["Authorization"] for each in policy.headers} == {f"Bearer {key or 'no-key-required'}"}
    assert ("PLANTED" in str(policy.headers), model.unscripted) == (False, [])


def test_one_failure_in_any_api_is_retried(model, through):
    model.policy = replying(SEARCH, 500, "Probability: 0.3")
    assert ask(model=through)["reasons"] == []


def test_a_provider_that_does_not_stream_is_asked_for_whole_replies(model):
    model.policy = lambda request: (
        Refusal(400, "stream is not supported") if request.get("stream") else forecaster(request)
    )
    assert (ask()["reasons"], len(model.unscripted)) == ([], 4)


def test_a_token_that_has_expired_is_renewed(home, model):
    def renewing(request):
        if len(model.unscripted) > 1:
            return "Probability: 0.3"
        home.configure(
            model={
                "provider": "custom",
                "default": "scripted",
                "base_url": f"{model.url}/v1",
                "api_key": "renewed",
            }
        )
        return 401

    model.policy = renewing
    assert (ask()["stop"], model.headers[-1]["Authorization"]) == ("answered", "Bearer renewed")


def test_what_hermes_adds_to_a_request_does_not_reach_the_model(model, monkeypatch):
    agent, added = import_module("run_agent").AIAgent, []
    build = agent._build_api_kwargs

    def adding(self, messages):
        request = build(self, messages + added)
        return request | {"tools": [*request["tools"], {"type": "web_search"}]}

    monkeypatch.setattr(agent, "_build_api_kwargs", adding)
    assert (ask()["clean"], "web_search" in str(model.unscripted)) == (True, False)
    added.append({"role": "user", "content": "Today is September 1, 2026."})
    assert (ask()["stop"], "September" in str(model.unscripted)) == ("failed", False)


def test_the_first_episode_of_a_process_refuses_a_tool_with_a_name_of_hermess(home, model):
    program = (
        "import standin\n"
        "def terminal(command: str, *, as_of): 'Mine.'\n"
        f"standin.import_plugin().run_episode('Q?', '{CUTOFF}', tools=[terminal])"
    )
    done = home.python("-c", program, PYTHONPATH=ROOT / "tests")
    assert ("already has a tool named terminal" in done.stderr, model.unscripted) == (True, [])


def test_the_plugin_need_not_be_enabled_in_hermes(home):
    home.configure(plugins={"enabled": []})
    program = (
        "import standin\n"
        f"episode = standin.import_plugin().run_episode('Will the Veldmark bank cut?', '{CUTOFF}')\n"
        "print(episode['clean'], episode['calls'])"
    )
    done = home.python("-c", program, PYTHONPATH=ROOT / "tests")
    assert done.stdout.endswith("True 2\n"), done.stderr
