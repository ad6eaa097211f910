"""A study asks the model that the user set up, and says which."""

import json

import pytest

from helpers import lines, write_questions
from hermes_backsearch.backtest.models.interface import ModelSettings
from hermes_backsearch.backtest.study.definition import Definition

pytestmark = pytest.mark.hermes

TEXTS = ("messages", "input", "system", "instructions", "tools", "toolConfig")
IDS = ("prompt_cache_key", "session_id")


def options_of(request):
    return {name: value for name, value in request.items() if name not in TEXTS + IDS}


def configure(home, model, api="chat_completions", **more):
    name = "claude-sonnet-4-5" if api == "anthropic_messages" else "scripted"
    entry = {"name": "mine", "base_url": f"{model.url}/v1", "api_key": "PLANTED-key", "api_mode": api, **more}
    home.configure(
        custom_providers=[entry], model={"provider": "mine", "default": name, "context_length": 200_000}
    )


@pytest.fixture
def home(home):
    write_questions(home, 1)
    return home


@pytest.mark.parametrize(
    "api", ["chat_completions", "anthropic_messages", "codex_responses", "bedrock", "openrouter"]
)
def test_a_study_sends_what_a_chat_sends(here, home, model, env, api):
    usual = {"provider": api, "default": "scripted", "context_length": 200_000}
    if api == "bedrock":
        variables = {
            "AWS_ENDPOINT_URL": model.url,
            "AWS_ACCESS_KEY_ID": "none",
            "AWS_SECRET_ACCESS_KEY": "none",
        }
        pytest.importorskip("agent.bedrock_adapter").reset_client_cache()
        home.configure(model=usual)
    elif api == "openrouter":
        variables = {"OPENROUTER_BASE_URL": f"{model.url}/v1", "OPENROUTER_API_KEY": "PLANTED-key"}
        home.configure(model=usual)
    else:
        variables = {}
        configure(home, model, api, extra_body={"top_k": 7})
    home.configure(
        agent={"reasoning_effort": "high", "environment_probe": False},
        provider_routing={"data_collection": "deny", "only": ["a"]},
    )
    env(**variables)
    chat = model.script("Question in a chat")
    hermes = ["-c", "from hermes_cli.main import main; main()"]  # this Python has each provider's SDK
    home.python(*hermes, "chat", "-Q", "-q", "Question in a chat", **variables)
    model.unscripted.clear()
    code, output = here()
    assert code == 0, output
    in_a_chat = options_of(chat.requests[0])
    if api == "chat_completions":  # nobody asked for the limit that 0.19.0 adds
        in_a_chat.pop("max_tokens", None)
    assert options_of(model.unscripted[0]) == in_a_chat
    sign = {"openrouter": "deny", "anthropic_messages": "thinking", "bedrock": "{"}.get(api, "high")
    assert sign in json.dumps(options_of(model.unscripted[0]))


def test_flags_are_sent_recorded_without_secrets_and_held_to(here, home, model):
    configure(home, model, extra_body={"top_k": 7, "temperature": 2, "vendor": {"api_key": "PLANTED-inner"}})
    flags = ["--temperature", "0", "--reasoning", "low", "--max-tokens", "99"]
    assert here(*flags)[0] == 0
    sent = model.unscripted[0]
    assert [sent[name] for name in ("temperature", "reasoning_effort", "max_tokens", "top_k")] == [
        0,
        "low",
        99,
        7,
    ]
    text = (home.workdir / "study/study.json").read_text()
    recorded = json.loads(text)["model_settings"]
    assert (recorded["endpoint"], recorded["extra_body"]["top_k"], "PLANTED-" in text) == (
        f"{model.url}/v1",
        7,
        False,
    )

    assert "max_tokens was 99 and is 98" in here(*flags[:-1], "98")[1]
    configure(home, model, extra_body={"top_k": 8})
    assert "extra_body was" in here(*flags)[1]


def test_a_replay_takes_the_recorded_model_and_settings_unless_flags_say_otherwise(
    here, command, home, model
):
    configure(home, model, extra_body={"top_k": 7})
    assert here("--model", "theirs", "--temperature", "0.5", "--reasoning", "low")[0] == 0
    first = options_of(model.unscripted[0])
    configure(home, model, extra_body={"top_p": 0.1})
    home.configure(agent={"reasoning_effort": "high"})
    for out, flags, change in (("a", [], {}), ("b", ["--temperature", "1"], {"temperature": 1})):
        assert command("run", "--replay", "study", "--out", out, *flags)[0] == 0
        assert options_of(model.unscripted[-1]) == first | change
        assert lines(home, out)[0]["model"] == "theirs"


@pytest.mark.parametrize(
    ("api", "more", "flags", "words"),
    [
        ("chat_completions", {}, ["--model", "a", "--model", "b"], "one model"),
        ("chat_completions", {}, ["--model", "scripted:online"], "today's web"),
        ("chat_completions", {"extra_body": {"plugins": [{"id": "web"}]}}, [], "today's web"),
        ("chat_completions", {}, ["--provider", "nobody"], "cannot reach"),
        ("anthropic_messages", {}, ["--reasoning", "high", "--temperature", "0.2"], "while reasoning is on"),
        (
            "anthropic_messages",
            {},
            ["--reasoning", "high", "--max-tokens", "50"],
            "max_tokens cannot be sent",
        ),
        ("bedrock_converse", {}, ["--reasoning", "high"], "reasoning effort cannot be sent"),
    ],
)
def test_what_cannot_be_sent_or_pinned_is_refused_by_a_dry_run(here, home, model, api, more, flags, words):
    configure(home, model, api, **more)
    code, output = here(*flags, "--dry-run")
    assert (code, words in output, model.unscripted) == (1, True, []), output


def test_a_context_that_hermes_refuses_fails_the_dry_run(here, home, model):
    usual = {"provider": "custom", "default": "scripted", "base_url": f"{model.url}/v1"}
    home.configure(model=usual | {"context_length": 8192})
    code, output = here("--dry-run")
    assert (code, "8,192" in output) == (1, True)


def test_a_replay_never_takes_another_provider_in_silence(here, command, home, model, env):
    assert here()[0] == 0
    path = home.workdir / "study/study.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"model_settings": {}}))
    env(OPENROUTER_API_KEY="sk-or-invented")
    home.configure(model={"provider": "openrouter", "default": "another"})
    assert "Give --provider" in command("run", "--replay", "study", "--out", "again", "--dry-run")[1]


def test_a_study_at_an_endpoint_keeps_no_key_and_replays_with_its_settings(here, command, home, model, env):
    env(POLICY="PLANTED-key")
    reach = ["--base-url", f"{model.url}/v1?key=PLANTED-query", "--api-key-var", "POLICY"]
    assert here(*reach, "--model", "small", "--max-tokens", "99", "--reasoning", "low")[0] == 0
    assert command("run", "--replay", "study", "--out", "again", *reach)[0] == 0
    assert {json.dumps(options_of(each)) for each in model.unscripted} == {
        '{"model": "small", "max_tokens": 99, "reasoning_effort": "low"}'
    }
    assert {each["Authorization"] for each in model.headers} == {"Bearer PLANTED-key"}
    assert not any(b"PLANTED-" in path.read_bytes() for path in (home.workdir / "study").iterdir())
    assert "NOTHING is not set" in here(*reach[:3], "NOTHING")[1]


def test_secrets_in_extra_bodys_urls_and_headers_are_not_recorded(here, home, model):
    body = {"hook": "https://me:PLANTED-a@h.example/?token=PLANTED-b", "headers": [["X-Team", "PLANTED-c"]]}
    configure(home, model, extra_body=body)
    code, output = here()
    assert (code, model.unscripted[0]["hook"]) == (0, body["hook"])
    assert "PLANTED-" not in output + (home.workdir / "study/study.json").read_text()


def test_hermess_variable_for_max_tokens_is_a_limit_that_the_user_asked_for(here, model, env):
    env(HERMES_MAX_TOKENS=300)
    assert here()[0] == 0
    assert {request["max_tokens"] for request in model.unscripted} == {300}


def test_a_study_at_a_url_is_inherited_with_no_key(here, command, home, model, env):
    env(POLICY="PLANTED-key")
    reach = ["--base-url", f"{model.url}/v1", "--api-key-var", "POLICY"]
    assert here(*reach, "--model", "small", "--temperature", "0.5")[0] == 0
    configure(home, model, extra_body={"top_k": 7})
    model.headers.clear()
    assert command("run", "--replay", "study", "--out", "again")[0] == 0
    assert options_of(model.unscripted[-1]) == {"model": "small", "temperature": 0.5}
    assert {each["Authorization"] for each in model.headers} == {"Bearer no-key-required"}


def test_the_same_model_may_move_to_another_host_but_not_to_another_path():
    def differences(before, after):
        usual = {"model": "m", "provider": "p", "prompt": "", "closed_book": False, "service": ""}
        study = Definition(**usual, settings={}, rollouts=1, questions=[], model_settings=before)
        return list(study.differences(study.model_copy(update={"model_settings": after})))

    before = ModelSettings(endpoint="http://node1:8000/v1", api="chat_completions", temperature=1)
    moved = before.model_copy(update={"endpoint": "https://node2:9000/v1"})
    assert differences(before, moved) == ["address"]
    other = before.model_copy(update={"endpoint": "http://node1:8000/other/v1", "temperature": 0})
    assert differences(before, other) == ["endpoint", "temperature"]
    assert differences(ModelSettings(), moved) == ["temperature"]
