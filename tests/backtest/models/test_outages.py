"""An outage is never the model's answer, and a policy cannot escape its reward.

The replies have the form that each provider's docs or users report. Ids and figures are invented.
"""

import json
import re
import threading

import pytest

from helpers import CUTOFF, lines, wait_until
from hermes_backsearch import audit, run_episode
from hermes_backsearch.backtest.episode import model_loop
from hermes_backsearch.backtest.study import runner
from standin.model import Ending, Failure, Refusal, Written, history, replying, results_in, said_in

SEARCH = ("backsearch", {"query": "Veldmark rate"})
GOOD = "Probability: 0.9"
NO_TOKENS = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}
TOKENS = {"prompt_tokens": 900, "completion_tokens": 1, "total_tokens": 901}
TOO_LONG = {"message": "Your input is too large.", "code": "context_length_exceeded"}
PROXYS_413 = Failure(
    413, b"<html><h1>413 Request Entity Too Large</h1></html>", {"content-type": "text/html"}
)
TEXT_CALL = '<tool_call>{"name": "backsearch", "arguments": {"query": "rate"}}</tool_call>'


@pytest.fixture(params=["endpoint", pytest.param("hermes", marks=pytest.mark.hermes)])
def url(request, model, archive, monkeypatch):
    """The model's URL, or None for the model in Hermes's config."""
    monkeypatch.setattr(model_loop, "FIRST_PAUSE_SECONDS", 0.001)
    if request.param == "endpoint":
        return f"{model.url}/v1"
    request.getfixturevalue("plugin")
    return None


@pytest.fixture
def ask(url):
    return lambda **options: run_episode("Q?", CUTOFF, outcome=1, base_url=url, model="scripted", **options)


class Study:
    """Runs, resumes and scores a study whose questions all resolve yes."""

    def __init__(self, run, workdir, url):
        self._run, self.workdir = run, workdir
        self._reach = ["--base-url", url, "--model", "scripted"] if url else []

    def run(self, questions, *flags, workers=1):
        rows = [f"q{n},Question {n}?,{CUTOFF},yes" for n in range(questions)]
        (self.workdir / "q.csv").write_text("\n".join(["id,question,as_of,outcome", *rows]))
        places = (self.workdir / "q.csv", "--out", self.workdir / "study")
        status, output = self._run("run", *places, "--workers", workers, *self._reach, *flags)
        return status, " ".join(output.split())

    @property
    def endings(self):
        return [(each["stop"], *each["reason_codes"][:1]) for each in lines(self)]

    @property
    def brier(self):
        return json.loads(self._run("score", self.workdir / "study", "--json")[1])["brier"]


@pytest.fixture
def study(run, tmp_path, url):
    return Study(run, tmp_path, url)


def choice(usage=TOKENS, **fields):
    """Return a 200 with one choice, in both its forms."""
    streamed = {"delta" if name == "message" else name: value for name, value in fields.items()}
    return Written({"choices": [fields], "usage": usage}, [{"choices": [streamed], "usage": usage}])


def saying(content, finish="stop", usage=TOKENS, **fields):
    return choice(usage, message={"role": "assistant", "content": content}, finish_reason=finish, **fields)


def error(status, **fields):
    return Failure(status, {"error": fields})


def wrapped(status, raw):
    if not isinstance(raw, str):
        raw = json.dumps(raw, indent=2)
    return error(status, message="Provider returned error", code=status, metadata={"raw": raw})


def in_a_stream(body):
    return Written(body, [body])


def number_of(request):
    return int(re.search(r"(\d+)\?", said_in(request)[0])[1])


def searching_once(request):
    return GOOD if results_in(request) else SEARCH


IN_FLIGHT = error(402, message="Too little credit.", metadata={"reason": "in_flight_budget_exhausted"})
OUTAGES = {
    "no prompt tokens": saying("", usage=NO_TOKENS),
    "no prompt tokens, but one written": saying(None, usage=NO_TOKENS | {"completion_tokens": 1}),
    "a line break, and no usage": saying("\n", usage=None),
    "cut before anything was read": saying("", "length", NO_TOKENS),
    "a native error": saying("", native_finish_reason="error"),
    "a native error after some text": saying("Probability: 0.", native_finish_reason="network_error"),
    "no message": choice(finish_reason="stop"),
    "a null message": choice(message=None, finish_reason="stop"),
    "an empty message": choice(message={}, finish_reason="stop"),
    "no calls": saying(None, "tool_calls"),
    "no calls after some text": saying("Let me search.", "tool_calls"),
    "a wrapped outage": wrapped(502, "upstream connect error"),
    "a wrapped outage under a 400": wrapped(400, {"error": {"code": 503, "message": "context size unknown"}}),
}


@pytest.mark.parametrize("outage", OUTAGES.values(), ids=OUTAGES)
def test_a_reply_with_no_sign_of_the_model_is_asked_for_again_and_then_has_failed(ask, model, outage):
    model.policy = replying(SEARCH, outage, GOOD)
    assert ask()["reward"] == pytest.approx(0.99)

    model.unscripted.clear()
    model.policy = replying(outage)
    episode = ask()
    assert (episode["reason_codes"][0], episode["reward"], len(model.unscripted)) == (
        "provider_failed",
        None,
        3,
    )


@pytest.mark.parametrize("outage", ["no prompt tokens", "a native error", "no message", "no calls"])
def test_an_outage_moves_no_score_and_a_resume_redoes_it(study, model, outage):
    model.policy = lambda request: OUTAGES[outage] if number_of(request) else GOOD
    assert (study.run(3)[0], study.brier) == (1, pytest.approx(0.01))
    assert study.endings == [("answered",), *[("failed", "provider_failed")] * 2]
    model.policy = replying("Probability: 0.6")
    assert (study.run(3)[0], study.brier) == (0, pytest.approx((0.01 + 0.16 + 0.16) / 3))


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        (saying(""), "said_nothing"),
        (Ending("", "stop", {"reasoning_content": "Hmm."}, NO_TOKENS), "said_nothing"),
        (saying("", "length", usage=None), "out_of_tokens"),
        (saying("", "content_filter", NO_TOKENS), "declined"),
        (saying(TEXT_CALL, "tool_calls"), "call_as_text"),
    ],
)
def test_a_reply_without_an_answer_is_the_models_if_it_ran(ask, model, reply, code):
    model.policy = replying(reply)
    episode = ask()
    assert (episode["reason_codes"][0], episode["reward"], len(model.unscripted)) == (code, 0, 1)


def test_an_answer_needs_no_usage(ask, model):
    model.policy = replying(saying(GOOD, usage=NO_TOKENS, native_finish_reason="STOP"))
    assert ask()["stop"] == "answered"


@pytest.mark.parametrize(
    "refusal",
    [
        IN_FLIGHT,
        in_a_stream({"error": IN_FLIGHT.body["error"] | {"code": 402}}),
        error(402, message="This would exceed your available credits given your current in-flight requests."),
    ],
)
def test_credit_that_our_own_requests_hold_is_waited_for_as_a_429_is(study, model, refusal):
    model.policy = replying(*[refusal] * 7, GOOD, *[refusal] * 8, GOOD)
    status, output = study.run(3)
    assert study.endings == [("answered",), ("failed", "provider_rate_limited"), ("answered",)]
    assert (status, "fewer --workers" in output, study.brier) == (1, True, pytest.approx(0.01))


def test_the_pause_that_a_402_asks_for_is_kept(ask, model, monkeypatch):
    asked_for = []
    monkeypatch.setattr(model_loop, "_pause_after", lambda error, _: asked_for.append(error.pause) or 0)
    model.policy = replying(Failure(402, IN_FLIGHT.body, {"retry-after": "120"}), GOOD)
    assert (ask()["stop"], asked_for) == ("answered", [120])


WRAPPED = {
    "JSON": (wrapped(400, {"error": TOO_LONG}), "context_outgrown"),
    "under a 502": (wrapped(502, {"error": TOO_LONG}), "context_outgrown"),
    "under a 200": (in_a_stream(wrapped(400, {"error": TOO_LONG}).body), "context_outgrown"),
    "twice": (wrapped(400, wrapped(400, [{"error": TOO_LONG}]).body), "context_outgrown"),
    "as the message": (error(400, message=json.dumps({"error": TOO_LONG})), "context_outgrown"),
    "plain text": (wrapped(400, "prompt is too long: 9000 tokens > 8192 maximum"), "context_outgrown"),
    "as a server's error": (
        error(500, type="server_error", metadata={"raw": "The prompt is too long."}),
        "context_outgrown",
    ),
    "a 429": (wrapped(502, {"error": {"code": 429, "message": "Slow down."}}), "provider_rate_limited"),
    "a 429 about context": (wrapped(429, "Too many long context length requests."), "provider_rate_limited"),
}


@pytest.mark.parametrize(("refusal", "code"), WRAPPED.values(), ids=WRAPPED)
def test_a_wrapped_error_is_placed_by_the_inner_one(ask, model, refusal, code):
    model.policy = replying(SEARCH, refusal)
    episode = ask()
    assert (episode["reason_codes"][0], episode["reward"]) == (
        code,
        0 if code == "context_outgrown" else None,
    )


def test_the_inner_error_is_shown(ask, model):
    model.policy = replying(wrapped(400, {"error": {"message": "Invalid thought signature."}}))
    assert ask()["reasons"][0] == "the model's provider failed: HTTP 400: Invalid thought signature."


XAIS_CREDITS = "Your team has either used all available credits or reached its monthly spending limit."
GEMINIS_KEY = {"code": 400, "message": "Bad.", "details": [{"reason": "API_KEY_INVALID"}]}
SPENT = {
    "Anthropic's cap": error(
        429, type="rate_limit_error", message="No.", details={"error_code": "enforced_spend_limit_reached"}
    ),
    "Anthropic's limit": error(400, message="You have reached your specified workspace API usage limits."),
    "xAI's 429": Failure(429, {"code": "Some resource has been exhausted", "error": XAIS_CREDITS}),
    "xAI's 403": Failure(403, {"code": "permission-denied", "error": "Your team has no credits yet."}),
    "OpenRouter's budget": error(403, code=403, message="Budget limit exceeded (monthly limit)."),
    "OpenRouter's key": error(403, code=403, message="Key limit exceeded (total limit)."),
    "Nous": Failure(404, {"status": 404, "message": "No.", "code": "insufficient_credits_for_paid_model"}),
    **{
        f"LiteLLM's {status}": error(status, message="No.", type="budget_exceeded", code=str(status))
        for status in (400, 422, 429)
    },
}
BAD_KEYS = {
    "Gemini": Failure(400, [{"error": GEMINIS_KEY}]),
    "Gemini's words": error(400, message="API key not valid. Please pass a valid API key."),
    "Gemini, wrapped": wrapped(400, {"error": GEMINIS_KEY}),
    "xAI": Failure(400, {"code": "invalid-argument", "error": "Incorrect API key provided: xa***00."}),
}


@pytest.mark.parametrize("name", SPENT | BAD_KEYS)
def test_a_spending_limit_or_a_bad_key_halts_the_study_and_says_why(study, model, name):
    code, words = "provider_key_rejected", "refused the key"
    if name in SPENT:
        code, words = "provider_balance_empty", "has reached a spending limit"
    model.policy = replying(GOOD, (SPENT | BAD_KEYS)[name])
    status, output = study.run(4)
    assert (study.endings, len(model.unscripted)) == ([("answered",), ("failed", code)], 2)
    assert (status, words in output, study.brier) == (1, True, pytest.approx(0.01))


def test_a_server_without_a_parser_stops_the_study_and_a_resume_redoes_it(study, model):
    model.policy = replying(TEXT_CALL)
    status, output = study.run(8)
    assert (status, study.endings) == (1, [("failed", "no_tool_parser")] * 5)
    assert "Turn on the tool-call parser" in output.partition("Stopped")[2]
    model.policy = searching_once
    assert (study.run(8)[0], study.brier) == (0, pytest.approx(0.01))


@pytest.mark.parametrize(
    "text",
    [
        '{"name": "backsearch", "parameters": {"query": "rate"}}',
        '<|python_tag|>{"type": "function", "name": "backfetch", "parameters": {}}',
        '<function=backsearch>{"query": "rate"}</function>',
        '[backsearch(query="rate")]',
        'backsearch[ARGS]{"query": "rate"}',
        '<minimax:tool_call><invoke name="backsearch"></invoke></minimax:tool_call>',
        "<|channel|>analysis<|message|>Look.<|end|><|channel|>commentary to=functions.backsearch",
    ],
)
def test_a_call_in_any_form_of_text_fails_the_episode_even_if_an_answer_follows(study, model, text):
    model.policy = replying(text, GOOD)
    assert (study.run(1)[0], study.endings) == (1, [("failed", "no_tool_parser")])
    assert not audit(lines(study)[0]["session_id"]).clean


def test_a_model_that_only_speaks_of_a_tool_has_not_called_it(study, model):
    model.policy = replying(
        f'<think>backsearch(query="x")?</think>I need no backsearch (it is clear).\n{GOOD}'
    )
    assert (study.run(1)[0], study.endings) == (0, [("answered",)])


def test_a_call_as_text_is_the_models_own_where_there_is_no_tool(study, model):
    model.policy = replying(TEXT_CALL)
    assert (study.run(1, "--closed-book")[0], study.endings) == (0, [("no_answer", "call_as_text")])


@pytest.mark.parametrize("parsed", ["before it", "after it", "in an earlier run"])
def test_a_call_as_text_is_the_models_own_if_the_study_has_had_a_call_parsed(study, model, parsed):
    as_text = 0 if parsed == "after it" else 1
    model.policy = lambda request: TEXT_CALL if number_of(request) == as_text else searching_once(request)
    if parsed == "in an earlier run":
        study.run(1)
    assert (study.run(2)[0], study.brier) == (0, pytest.approx((0.01 + 0.25) / 2))
    assert sorted(study.endings) == [("answered",), ("no_answer", "call_as_text")]


def test_a_slow_episode_with_a_parsed_call_is_waited_for(study, model, monkeypatch):
    doubts, find = [], runner.has_unparsed_call
    monkeypatch.setattr(runner, "has_unparsed_call", lambda *args: doubts.append(1) or find(*args))

    def policy(request):
        if number_of(request):
            return TEXT_CALL
        wait_until(lambda: len(doubts) >= 5)
        return searching_once(request)

    model.policy = policy
    assert study.run(8, workers=2)[0] == 0
    assert sorted(study.endings) == [("answered",), *[("no_answer", "call_as_text")] * 7]


def holding(results, steps, refusal=None):
    """Return the policy of a server whose context holds so many results."""

    def policy(request):
        if sum('"success": true' in text for text in results_in(request).values()) > results:
            return refusal or Failure(400, {"error": TOO_LONG})
        return [*steps, GOOD][sum(each["role"] == "assistant" for each in history(request))]

    return policy


def test_a_context_too_small_for_one_result_stops_the_study_and_a_resume_redoes_it(study, ask, model):
    model.policy = holding(0, [SEARCH])
    status, output = study.run(8)
    assert (status, study.endings, len(model.unscripted)) == (1, [("failed", "context_too_small")] * 5, 10)
    assert "a larger context" in output.partition("Stopped")[2]
    assert ask()["reward"] == 0
    model.policy = holding(1, [SEARCH])
    assert (study.run(8)[0], study.brier) == (0, pytest.approx(0.01))


TOO_SMALL, OUTGROWN = ("failed", "context_too_small"), ("no_answer", "context_outgrown")
CONTEXTS = {
    "a proxy's limit": (holding(0, [SEARCH], PROXYS_413), TOO_SMALL),
    "a finish reason": (holding(0, [SEARCH], Ending("a", "model_context_window_exceeded")), TOO_SMALL),
    "after a bad call": (holding(0, [("backsearch", {}), SEARCH]), TOO_SMALL),
    "three at once, and none fits": (holding(0, [[SEARCH] * 3]), TOO_SMALL),
    "three at once, and one fits": (holding(1, [[SEARCH] * 3]), OUTGROWN),
    "the second result": (holding(1, [SEARCH, SEARCH]), OUTGROWN),
    "a huge call": (holding(0, [("backsearch", {"query": "Veldmark", "x": "y" * 9_000})]), OUTGROWN),
}


@pytest.mark.parametrize(("policy", "ending"), CONTEXTS.values(), ids=CONTEXTS)
def test_an_overflow_is_the_setups_only_if_not_even_one_result_fits(study, ask, model, policy, ending):
    model.policy = policy
    study.run(1)
    assert (study.endings, ask()["reward"]) == ([ending], 0)


def too_long(field, code):
    return error(400, message=f"Invalid 'messages[2].{field}': too long.", code=f"{code}_above_max_length")


UNPARSED = {
    "Ollama's JSON": 'error parsing tool call: raw=\'{"query": "insufficient balance, rate limit\', err=EOF',
    "Ollama's XML": "XML syntax error on line 8: element <function> closed by </parameter>",
    "llama.cpp's": "Failed to parse input at pos 39: <tool_call>KV cache overloaded",
    "llama.cpp's newer": "The model produced output that does not match the expected peg-native format",
}
UNPARSED = {name: error(500, message=words, type="server_error") for name, words in UNPARSED.items()} | {
    "in a stream": in_a_stream({"error": UNPARSED["Ollama's XML"]}),
    "Gemini's, through a router": saying("", "error", native_finish_reason="MALFORMED_FUNCTION_CALL"),
}
PER_MINUTE = Refusal(413, "Request too large on tokens per minute (TPM): Limit 6000, Requested 9000.")
POLICIES = {
    "130 calls": ([[SEARCH] * 130, too_long("tool_calls", "array")], "calls_refused"),
    "a long call": ([SEARCH, too_long("tool_calls[0].function.arguments", "string")], "calls_refused"),
    "a proxy's limit": ([SEARCH, SEARCH, PROXYS_413], "context_outgrown"),
    **{name: ([refusal], "call_malformed") for name, refusal in UNPARSED.items()},
}


@pytest.mark.parametrize(("steps", "code"), POLICIES.values(), ids=POLICIES)
def test_a_policy_cannot_escape_by_the_size_or_form_of_its_calls(study, ask, model, steps, code):
    model.policy = replying(*steps)
    episode = ask()
    assert (episode["reason_codes"][0], episode["reward"]) == (code, 0)
    model.policy = replying(*steps)
    assert (study.run(1)[0], study.endings, study.brier) == (0, [("no_answer", code)], 0.25)


@pytest.mark.parametrize("refusal", UNPARSED.values(), ids=UNPARSED)
def test_a_call_that_the_server_cannot_parse_is_asked_for_again(ask, model, refusal):
    model.policy = replying(refusal, refusal, GOOD)
    assert ask()["stop"] == "answered"


@pytest.mark.parametrize(
    "steps", [[too_long("tools", "array")], [SEARCH, too_long("tool_calls[0].id", "string")], [PROXYS_413]]
)
def test_a_limit_on_what_the_model_did_not_write_is_not_its_fault(ask, model, steps):
    model.policy = replying(*steps)
    episode = ask()
    assert (episode["reason_codes"][0], episode["reward"]) == ("provider_failed", None)


def test_reading_more_than_a_minutes_tokens_earns_nothing_but_a_study_redoes_it(study, ask, model):
    model.policy = holding(0, [SEARCH], PER_MINUTE)
    study.run(1)
    assert (study.endings, ask()["reward"]) == ([("failed", "request_too_large")], 0)


@pytest.mark.parametrize("number", [float("nan"), float("inf")])
@pytest.mark.parametrize("more", [{}, {"content": [1], "tool_calls": [2]}])
def test_nan_in_arguments_that_are_an_object_is_an_error_for_that_call(study, ask, model, number, more):
    def policy(request):
        json.dumps(request, allow_nan=False)
        if results_in(request):
            return GOOD
        given = [{"query": "Veldmark", "k": number, **more}, {"query": "Veldmark"}]
        calls = [
            {"index": n, "id": str(n), "function": {"name": "backsearch", "arguments": arguments}}
            for n, arguments in enumerate(given)
        ]
        return choice(message={"tool_calls": calls}, finish_reason="tool_calls")

    model.policy = policy
    episode = ask()
    bad, good = (json.loads(each["content"]) for each in episode["messages"][3:5])
    assert ("NaN" in bad["error"], good["success"], episode["reward"]) == (True, True, pytest.approx(0.99))
    assert (study.run(1)[0], study.brier) == (0, pytest.approx(0.01))


@pytest.mark.parametrize("value", ["9" * 5_000, "[" * 200_000 + "]" * 200_000], ids=["long", "deep"])
def test_arguments_that_python_cannot_read_are_the_models_own(model, archive, monkeypatch, value):
    monkeypatch.setattr(model_loop, "FIRST_PAUSE_SECONDS", 0.001)
    call = {"function": {"name": "backsearch", "arguments": {"k": "VALUE"}}}
    body = json.dumps(choice(message={"tool_calls": [call]}, finish_reason="tool_calls").whole)
    model.policy = replying(Failure(200, body.replace('"VALUE"', value).encode()))
    episode = run_episode("Q?", CUTOFF, outcome=1, base_url=f"{model.url}/v1", model="scripted")
    assert (episode["reason_codes"][0], episode["reward"]) == ("call_malformed", 0)


@pytest.fixture
def threads_left(monkeypatch):
    """Lets the plugin start so many more threads. The stand-ins start theirs as usual."""
    left, start = [10**6], threading.Thread.start

    def start_or_refuse(thread):
        if "process_request" not in thread.name:
            left[0] -= 1
            if left[0] < 0:
                raise RuntimeError("can't start new thread")
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", start_or_refuse)
    return lambda count: left.__setitem__(0, count)


def test_wherever_a_thread_cannot_start_the_run_stops_and_asks_for_fewer_workers(
    study, model, env, tmp_path, threads_left
):
    define = tmp_path / "desk.py"
    define.write_text("async def price(as_of): return 1\nTOOLS = [price]")
    env(BACKSEARCH_CACHE="off")
    allowed, stopped = 0, 0

    def policy(request):
        if results_in(request):
            return GOOD
        if number_of(request) == 0:
            threads_left(allowed)
        return [("backsearch", {"query": "Veldmark rate", "read_top": 2}), ("price", {})]

    model.policy = policy
    for allowed in range(12):
        study.workdir = tmp_path / str(allowed)
        study.workdir.mkdir()
        threads_left(10**6)
        status, output = study.run(4, "--define", define, "--timeout", "60")
        assert (status, "out of threads" in output, "fewer --workers" in output) == (1, True, True), output
        assert set(study.endings) <= {("answered",), ("failed", "out_of_threads")}
        assert study.endings.count(("failed", "out_of_threads")) == 1
        stopped += study.endings[0][0] == "failed"
    assert 0 < stopped < 12  # so every thread of a whole episode was refused in turn


def test_nothing_is_paid_for_if_the_workers_cannot_all_start(study, model, monkeypatch):
    start, count = runner.started, iter(range(99))

    def started(*job):
        if next(count) > 3:
            raise RuntimeError("can't start new thread")
        return start(*job)

    monkeypatch.setattr(runner, "started", started)
    status, output = study.run(8, workers=8)
    assert (status, "fewer --workers" in output, model.unscripted) == (1, True, [])


def test_a_run_does_not_wait_for_an_episode_that_is_stuck(study, model, monkeypatch):
    monkeypatch.setattr(runner, "GRACE_SECONDS", 0.1)
    monkeypatch.setattr(model_loop.ModelLoop, "run", lambda self: model.stopped.wait())
    status, output = study.run(2, "--timeout", "0.1")
    assert (status, "stuck past its time limit" in output, "fewer --workers" in output) == (1, True, True)


def test_a_rollout_without_a_thread_is_dropped(ask, model, threads_left):
    model.policy = lambda request: threads_left(0) or SEARCH
    episode = ask()
    assert (episode["reason_codes"][0], episode["reward"]) == ("out_of_threads", None)


@pytest.mark.hermes
@pytest.mark.parametrize("api", ["anthropic_messages", "codex_responses"])
def test_a_thread_that_hermes_cannot_start_is_not_the_providers_fault(plugin, home, model, threads_left, api):
    entry = {"name": "mine", "base_url": f"{model.url}/v1", "api_key": "none", "api_mode": api}
    home.configure(custom_providers=[entry], model={"provider": "mine", "default": "scripted"})

    def last_thread(as_of):
        threads_left(1)  # which the plugin takes, to call Hermes on

    model.policy = replying(("last_thread", {}), GOOD)
    assert run_episode("Q?", CUTOFF, tools=[last_thread])["reason_codes"][0] == "out_of_threads"
