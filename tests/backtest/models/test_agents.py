"""A study leans on little of Hermes, and its agents carry nothing from one episode to the next."""

import functools
import inspect
import json
import re
from importlib import import_module

import pytest

from helpers import CUTOFF, lines, write_questions
from hermes_backsearch import run_episode
from hermes_backsearch.archive.host import hermes
from hermes_backsearch.backtest.commands.status import model_status
from standin import ROOT
from standin.model import Refusal, forecaster, replying, said_in

pytestmark = pytest.mark.hermes

CHAT, ANTHROPIC, RESPONSES = "chat_completions", "anthropic_messages", "codex_responses"
WORKS, WARNS, REFUSES = "works", "warns", "refuses"
AGENT = "run_agent.AIAgent"
# Each row has a name, or a function and its keyword, the API that is used, and what a study does without it.
NAMES = [
    (AGENT, CHAT, REFUSES),
    (f"{AGENT}._build_api_kwargs", CHAT, REFUSES),
    (f"{AGENT}._create_request_openai_client", CHAT, REFUSES),
    (f"{AGENT}._copy_reasoning_content_for_api", CHAT, WARNS),
    (f"{AGENT}._build_assistant_message", CHAT, WORKS),
    (f"{AGENT}._build_assistant_message", ANTHROPIC, REFUSES),
    (f"{AGENT}._interruptible_streaming_api_call", CHAT, WORKS),
    (f"{AGENT}._interruptible_streaming_api_call", RESPONSES, REFUSES),
    (f"{AGENT}._get_transport", RESPONSES, REFUSES),
    (f"{AGENT}._is_copilot_url", CHAT, WORKS),
    (f"{AGENT}._is_copilot_url", RESPONSES, WORKS),
    (f"{AGENT}._recover_with_credential_pool", CHAT, WORKS),
    (f"{AGENT}.interrupt", CHAT, WORKS),
    (f"{AGENT}.close", CHAT, WORKS),
    ("agent._use_prompt_caching", ANTHROPIC, WARNS),
    ("agent._cache_ttl", ANTHROPIC, WARNS),
    ("agent._cache_ttl", CHAT, WORKS),
    ("agent._use_native_cache_layout", ANTHROPIC, WARNS),
    ("agent.api_mode", CHAT, REFUSES),
    ("agent.max_tokens", CHAT, REFUSES),
    ("agent.request_overrides", CHAT, REFUSES),
    ("agent.prompt_caching.apply_anthropic_cache_control", ANTHROPIC, WARNS),
    ("agent.prompt_caching.apply_anthropic_cache_control(cache_ttl)", ANTHROPIC, WARNS),
    ("agent.prompt_caching.apply_anthropic_cache_control(native_anthropic)", ANTHROPIC, WARNS),
    ("agent.transports.codex.ResponsesApiTransport.preflight_kwargs", RESPONSES, WARNS),
    ("agent.transports.codex.ResponsesApiTransport.preflight_kwargs(is_github_responses)", RESPONSES, WORKS),
    ("agent.transports.codex.ResponsesApiTransport.normalize_response", RESPONSES, REFUSES),
    ("agent.fast_mode.parse_service_tier", CHAT, WORKS),
    ("agent.fast_mode.STATIC_TIERS", CHAT, WORKS),
    ("hermes_cli.models.resolve_fast_mode_overrides", CHAT, REFUSES),
    ("hermes_cli.model_normalize._AGGREGATOR_PROVIDERS", CHAT, WORKS),
    ("hermes_cli.model_normalize.normalize_model_for_provider", CHAT, WORKS),
    ("hermes_cli.model_switch.resolve_startup_model_route", CHAT, WORKS),
    ("hermes_cli.model_switch.resolve_startup_model_route(custom_providers)", CHAT, WORKS),
    ("hermes_cli.runtime_provider.resolve_runtime_provider", CHAT, REFUSES),
    ("hermes_cli.runtime_provider.resolve_runtime_provider(requested)", CHAT, REFUSES),
    ("hermes_cli.runtime_provider.resolve_runtime_provider(target_model)", CHAT, WORKS),
    ("hermes_constants.resolve_reasoning_config", CHAT, REFUSES),
    (f"{AGENT}._create_request_openai_client(reason)", CHAT, WORKS),
    *((f"{AGENT}.__init__({name})", CHAT, REFUSES) for name in ("model", "base_url", "reasoning_config")),
    *(
        (f"{AGENT}.__init__({name})", CHAT, WORKS)
        for name in ("max_tokens", "credential_pool", "skip_memory", "quiet_mode", "requested_provider")
    ),
]
POOL_NAMES = [
    f"{AGENT}._recover_with_credential_pool",
    f"{AGENT}.__init__(credential_pool)",
    "agent.credential_pool.CredentialPool.entries",
]


def configure(home, model, api):
    name = "claude-sonnet-4-5" if api == ANTHROPIC else "scripted"
    entry = {"name": "mine", "base_url": f"{model.url}/v1", "api_key": "none", "api_mode": api}
    home.configure(
        custom_providers=[entry],
        model={"provider": "mine", "default": name, "context_length": 200_000},
        agent={"environment_probe": False, "reasoning_effort": "high", "service_tier": "fast"},
    )


def holder_of(path):
    """Return the module or class with this dotted name, or None if this Hermes has none."""
    module, _, name = path.rpartition(".")
    if name[0].isupper():
        return getattr(import_module(module), name)
    return hermes.optional(path)


def without_keyword(function, keyword):
    signature = inspect.signature(function)
    kept = [each for each in signature.parameters.values() if each.name != keyword]
    is_required = keyword == "reason"

    @functools.wraps(function)
    def changed(*args, **keywords):
        if keyword in keywords:
            raise TypeError(f"got an unexpected keyword argument {keyword!r}")
        if is_required:
            keywords[keyword] = ""
        return function(*args, **keywords)

    changed.__signature__ = signature.replace(parameters=kept)
    return changed


def remove(path, monkeypatch):
    path, _, keyword = path.removesuffix(")").partition("(")
    owner, _, name = path.rpartition(".")
    if owner == "agent":  # the constructor sets it
        build = holder_of(AGENT).__init__

        @functools.wraps(build)
        def build_without_it(self, **options):
            build(self, **options)
            delattr(self, name)

        monkeypatch.setattr(holder_of(AGENT), "__init__", build_without_it)
    elif not hasattr(holder := holder_of(owner), name):
        return  # this Hermes is without it already
    elif keyword:
        monkeypatch.setattr(holder, name, without_keyword(getattr(holder, name), keyword))
    else:
        for each in getattr(holder, "__mro__", [holder]):
            if name in vars(each):
                monkeypatch.delattr(each, name)


@pytest.mark.parametrize(("path", "api", "outcome"), NAMES)
def test_without_any_one_name_a_study_works_or_offers_base_url(
    here, home, model, monkeypatch, path, api, outcome
):
    write_questions(home, 1)
    configure(home, model, api)
    remove(path, monkeypatch)
    code, output = here()
    if outcome == REFUSES:
        assert (code, model.unscripted) == (1, []), output
        assert re.fullmatch(r"[^\n]*This Hermes is not supported[^\n]*--base-url and --model\.\n", output)
    else:
        assert (code, [each["clean"] for each in lines(home)]) == (0, [True]), output
        assert ("This Hermes has no" in output) == (outcome == WARNS), output


@pytest.fixture
def two_keys(home, model, env):
    write_questions(home, 1)
    keys = [
        {"id": name, "label": name, "auth_type": "api_key", "source": "manual", "priority": n}
        | {"access_token": f"invented-{name}", "base_url": f"{model.url}/v1"}
        for n, name in enumerate(["first", "second"])
    ]
    (home.path / "auth.json").write_text(json.dumps({"version": 1, "credential_pool": {"deepseek": keys}}))
    env(DEEPSEEK_BASE_URL=f"{model.url}/v1")
    home.configure(model={"provider": "deepseek", "default": "deepseek-chat", "context_length": 200_000})


@pytest.mark.parametrize("refusal", [402, Refusal(403, "Budget limit exceeded (monthly limit).")])
def test_the_next_key_of_a_pool_is_taken_when_one_has_no_balance(here, model, two_keys, refusal):
    model.policy = replying(refusal, "Probability: 0.9")
    assert here()[0] == 0
    assert [each["Authorization"] for each in model.headers] == [
        "Bearer invented-first",
        "Bearer invented-second",
    ]


@pytest.mark.parametrize("path", POOL_NAMES)
def test_without_the_pool_a_study_warns_and_goes_on(here, two_keys, monkeypatch, path):
    remove(path, monkeypatch)
    code, output = here()
    assert (code, "only one key of your pool is used" in output) == (0, True), output


def test_a_pool_that_takes_other_keywords_leaves_the_providers_error_as_it_is(
    here, home, model, two_keys, monkeypatch
):
    remove(f"{AGENT}._recover_with_credential_pool(has_retried_429)", monkeypatch)
    model.policy = replying(402)
    here()
    assert lines(home)[0]["reason_codes"][0] == "provider_balance_empty"


def test_every_name_that_the_drivers_ask_hermes_for_is_removed_in_turn():
    source = "".join(path.read_text() for path in (ROOT / "backtest/models").glob("*.py"))
    asked = re.findall(r'\b(?:find|required|_optional)\(\s*[^,]+,\s*"(\w+)"', source)
    private = re.findall(r"agent\.(_[a-z]\w+)", source)
    paths = [*(path for path, _, _ in NAMES), *POOL_NAMES]
    removed = {path.partition("(")[0].rpartition(".")[2] for path in paths}
    assert {*asked, *private} - removed == set()


def test_an_episode_on_its_own_warns_through_python(plugin, home, model, monkeypatch):
    configure(home, model, ANTHROPIC)
    remove("agent._cache_ttl", monkeypatch)
    with pytest.warns(RuntimeWarning, match="not marked for caching"):
        assert run_episode("Will the Veldmark central bank cut?", CUTOFF)["clean"]


def test_status_says_whether_studies_can_use_the_model_and_sends_nothing(plugin, model, monkeypatch):
    assert model_status() == "Studies can use Hermes's model, scripted (custom)."
    remove(f"{AGENT}._build_api_kwargs", monkeypatch)
    assert re.fullmatch("Studies cannot use .* has no _build_api_kwargs.*--base-url.*", model_status())
    assert model.connections == 0


def test_only_a_model_from_the_config_needs_hermes(model, archive, monkeypatch):
    monkeypatch.setattr(hermes, "is_installed", lambda: False)
    assert "--base-url" in model_status()
    with pytest.raises(RuntimeError, match=r"Hermes is not installed.*--base-url"):
        run_episode("Q?", CUTOFF, model="scripted")


@pytest.fixture
def built(plugin, monkeypatch):
    """Collect the agents that are built."""
    agents, build = [], holder_of(AGENT).__init__

    @functools.wraps(build)
    def build_and_keep(self, **options):
        build(self, **options)
        agents.append(self)

    monkeypatch.setattr(holder_of(AGENT), "__init__", build_and_keep)
    return agents


@pytest.mark.parametrize("api", [CHAT, ANTHROPIC, RESPONSES])
def test_a_worker_keeps_its_agent_and_sends_what_a_new_one_would(here, command, home, model, built, api):
    write_questions(home, 3)
    configure(home, model, api)
    assert here("--workers", "1")[0] == 0
    assert len(built) == 2  # the plan's, and the worker's
    third_episode = model.unscripted[-3:]

    rows = (home.workdir / "q.csv").read_text().splitlines()
    (home.workdir / "third.csv").write_text(f"{rows[0]}\n{rows[3]}")
    assert command("run", "third.csv", "--out", "alone")[0] == 0
    for request in (*third_episode, *model.unscripted[-3:]):
        request.pop("prompt_cache_key", None)  # Hermes 0.22.2 makes it from the episode's id
    assert model.unscripted[-3:] == third_episode


def test_each_episode_has_its_own_id_and_no_cookie_of_another(here, home, model, env):
    write_questions(home, 2)
    env(OPENROUTER_BASE_URL=f"{model.url}/v1", OPENROUTER_API_KEY="sk-or-invented")
    home.configure(model={"provider": "openrouter", "default": "scripted", "context_length": 200_000})
    model.reply_headers = {"set-cookie": "seen=1"}
    assert here("--workers", "1")[0] == 0
    ids = [each["session_id"] for each in lines(home) for _ in range(3)]
    assert [request["session_id"] for request in model.unscripted] == ids
    assert ["Cookie" in each for each in model.headers] == [False, True, True, False, True, True]


def test_an_agent_that_met_a_failure_serves_no_other_episode(here, home, model, built):
    write_questions(home, 3)
    model.policy = lambda request: 400 if "rate 0" in said_in(request)[0] else forecaster(request)
    here("--workers", "1")
    assert ([each["stop"] for each in lines(home)], len(built)) == (["failed", "answered", "answered"], 3)


def test_a_study_closes_its_agents(here, home, built):
    write_questions(home, 2)
    assert here("--workers", "2")[0] == 0
    assert [agent.client for agent in built] == [None] * len(built)


def test_a_server_that_refuses_to_stream_is_asked_for_whole_replies(plugin, model):
    model.policy = replying(Refusal(400, "Streaming is not supported."), "Probability: 0.9")
    assert run_episode("Q?", CUTOFF)["probability"] == 0.9
    assert [request.get("stream") for request in model.unscripted] == [True, None]
