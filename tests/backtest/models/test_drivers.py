"""One table of replies and failures goes through both drivers."""

import asyncio
import json
import socket
import threading

import pytest

from helpers import CUTOFF, lines, wait_until, write_questions
from hermes_backsearch import audit, run_episode, run_episode_async
from hermes_backsearch.backtest.episode import model_loop
from hermes_backsearch.backtest.episode import state as episode_state
from hermes_backsearch.backtest.models import blame
from hermes_backsearch.backtest.models.chat import assembled
from hermes_backsearch.backtest.models.endings import ENDINGS, advice_for
from hermes_backsearch.backtest.models.interface import ProviderError
from standin.model import Broken, Ending, Refusal, Written, history, replying, results_in

SEARCH = ("backsearch", {"query": "Veldmark rate"})
GOOD = "Probability: 0.9"
TOO_LONG = Refusal(400, "This model's maximum context length is 8192 tokens.")
PER_MINUTE = Refusal(413, "Request too large for the context limit on tokens per minute (TPM).")
SHARED_CACHE = Refusal(500, "Context size has been exceeded.", {"code": 500, "type": "server_error"})
OVERFLOW_CODE = {"code": "context_length_exceeded"}
FILTERED = Refusal(400, "The response was filtered due to the prompt.", {"code": "content_filter"})
DSML = '<｜DSML｜function_calls>\n<｜DSML｜invoke name="backsearch"/>\n</｜DSML｜function_calls>'


@pytest.fixture(params=["endpoint", pytest.param("hermes", marks=pytest.mark.hermes)])
def route(request, model, archive, monkeypatch):
    monkeypatch.setattr(model_loop, "FIRST_PAUSE_SECONDS", 0.001)
    if request.param == "endpoint":
        return {"base_url": f"{model.url}/v1", "model": "scripted"}
    request.getfixturevalue("plugin")
    return {}


@pytest.fixture
def ask(route):
    return lambda **options: run_episode("Will the Veldmark central bank cut?", CUTOFF, **route | options)


def error_beside_a_choice(status, *, in_the_choice=False):
    """Return OpenRouter's 200 for a failure that came after it had begun to answer."""
    error = {"error": {"code": status, "message": "Provider returned error"}}
    choice = {"index": 0, "message": {"role": "assistant", "content": ""}, "finish_reason": "stop"}
    reply = {"choices": [choice | error]} if in_the_choice else {"choices": [choice]} | error
    return Written(reply, [reply])


# Each case has the steps, and the code of the ending.
REPLIES = {
    "prose": (["I will not say."], "unreadable"),
    "a draft": (["Probability: 0.8</think>" + GOOD], "answered"),
    "a Gemma draft": (["<|channel>thought\nProbability: 0.1<channel|>" + GOOD], "answered"),
    "only a Gemma draft": (["<|channel>thought\nProbability: 0.1\n<channel|>"], "said_nothing"),
    "thinking for good": ([SEARCH, "<think>Probability: 0.3"], "said_nothing"),
    "a call as text": (['<tool_call>{"name": "backsearch"}</tool_call>'], "call_as_text"),
    "a DeepSeek call as text": ([f"{DSML}\n{GOOD}"], "call_as_text"),
    "an unknown tool": ([("web_search", {"query": "x"}), GOOD], "answered"),
    "garbled arguments": ([("backsearch", '{"query": '), GOOD], "answered"),
    "cut": ([Ending("Probability: 0.", "length"), GOOD], "out_of_tokens"),
    "cut in a call": ([Ending(SEARCH, "length"), GOOD], "out_of_tokens"),
    "filtered": ([Ending("No.", "content_filter")], "declined"),
    "Gemini's filter": ([Ending("", "content_filter: PROHIBITED_CONTENT")], "declined"),
    "Gemini's own word": ([Ending("", "RECITATION")], "declined"),
    "Gemini's filter, with no message": (
        [Written({"choices": [{"index": 0, "finish_reason": "content_filter: OTHER"}]})],
        "declined",
    ),
    "Gemini's bad call": ([Ending("", "function_call_filter: MALFORMED_FUNCTION_CALL")], "call_malformed"),
    "a refusal field": ([Ending("", "stop", {"refusal": "I cannot."})], "declined"),
    "repetition": ([Ending("a a a", "repetition")], "repeated_itself"),
    "a full window": ([SEARCH, Ending("a", "model_context_window_exceeded")], "context_outgrown"),
    "finish error": ([Ending(GOOD, "error")], "provider_failed"),
    "finish for want of resources": ([Ending(GOOD, "insufficient_system_resource")], "provider_failed"),
    "no finish": ([Ending(GOOD, None)], "provider_failed"),
}
OVERFLOWS = {
    "no figures": TOO_LONG,
    "SGLang": Refusal(400, "Input length (57719 tokens) exceeds the maximum allowed length (55539 tokens)."),
    "OpenAI": Refusal(400, "Input tokens exceed the configured limit.", {"code": "context_length_exceeded"}),
    "Groq": Refusal(400, "Please reduce the length of the messages or completion."),
    "Z.ai": Refusal(400, "Prompt 超长", {"code": "1261"}),
    "Z.ai's words": Refusal(400, "Prompt exceeds max length"),
    "Together": Refusal(
        422,
        "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 8193. "
        "Given: 9000 `inputs` tokens and 512 `max_new_tokens`",
    ),
    "vLLM": Refusal(
        400,
        "This model's maximum context length is 8192 tokens. However, you requested 9512 tokens "
        "(9000 in the messages, 512 in the completion).",
    ),
    "llama.cpp": Refusal(400, "try increasing it", {"code": 400, "type": "exceed_context_size_error"}),
    "Anthropic": Refusal(400, "prompt is too long: 210532 tokens > 200000 maximum"),
    "Gemini": Refusal(400, "The input token count (1250112) exceeds the maximum number of tokens allowed."),
    "xAI": Refusal(400, "This model's maximum prompt length is 131072 but the request contains 150322."),
}
ERRORS = {
    **{f"{name}, filled": ([SEARCH, error], "context_outgrown") for name, error in OVERFLOWS.items()},
    "a first request that is too long": ([TOO_LONG], "question_too_long"),
    "a shared cache, once": ([SEARCH, SHARED_CACHE, GOOD], "answered"),
    "a shared cache": ([SEARCH, SHARED_CACHE], "provider_busy"),
    "an overflow under a 500": ([SEARCH, Refusal(500, TOO_LONG.message, OVERFLOW_CODE)], "provider_failed"),
    "an overflow under a 404": ([SEARCH, Refusal(404, TOO_LONG.message)], "provider_failed"),
    "the trainer's limit": ([SEARCH, Refusal(400, "rollout stopped: max_turns")], "trainers_limit"),
    "Groq's bad call": ([Refusal(400, "Failed to call.", {"code": "tool_use_failed"})], "call_malformed"),
    "a filter on its own search": ([SEARCH, FILTERED], "declined"),
    "a filter on the question": ([FILTERED], "provider_failed"),
    "garbled, and refused when mended": ([("backsearch", '{"query": '), 400], "provider_failed"),
    "max_tokens": ([Refusal(400, "max_tokens is too large")], "max_tokens_refused"),
    "a redirect": ([301], "provider_failed"),
    "413": ([413], "provider_failed"),
    "tokens per minute": ([PER_MINUTE], "provider_failed"),
    **{f"one {status}": ([SEARCH, status, GOOD], "answered") for status in (500, 502, 503, 529)},
    "500 for good": ([500], "provider_failed"),
    "429 for good": ([429], "provider_rate_limited"),
    "a quota": ([*[Refusal(429, "Check your plan and billing details.")] * 4, GOOD], "answered"),
    "a 502 under a 200": ([error_beside_a_choice(502), GOOD], "answered"),
    "a 502 in a choice": ([error_beside_a_choice(502, in_the_choice=True), GOOD], "answered"),
    "a 502 under a 200 for good": ([error_beside_a_choice(502)], "provider_failed"),
    "a 429 under a 200": ([*[error_beside_a_choice(429)] * 5, GOOD], "answered"),
    "a 402 under a 200 that is no stream": ([Written({"error": {"code": 402}})], "provider_balance_empty"),
    "one broken reply": ([SEARCH, Broken(), GOOD], "answered"),
    "broken for good": ([Broken()], "provider_failed"),
}
CASES = REPLIES | ERRORS


@pytest.mark.parametrize(("steps", "code"), CASES.values(), ids=CASES)
def test_the_model_is_blamed_only_for_what_it_did(ask, model, steps, code):
    model.policy = replying(*steps)
    episode = ask(outcome="yes", max_tokens=512)
    is_clean = code in ("answered", "unreadable")
    assert (episode["stop"], episode["clean"]) == (ENDINGS[code].stop, is_clean), episode["reasons"]
    assert is_clean or episode["reason_codes"][0] == code
    assert audit(episode["session_id"]).clean == episode["clean"]
    assert (
        episode["reward"]
        == {"failed": None, "no_answer": 0, "answered": pytest.approx(0.99)}[episode["stop"]]
    )
    assert {request["max_tokens"] for request in model.unscripted} == {512}
    written = [each["content"] for each in episode["messages"] if each["role"] == "assistant"]
    assert all(not text or text in [getattr(step, "text", step) for step in steps] for text in written)


def test_a_failure_is_told_in_the_providers_words(ask, model):
    model.policy = replying(SHARED_CACHE)
    episode = ask()
    assert episode["reasons"][0] == "the model's provider failed: HTTP 500: Context size has been exceeded."
    assert len(model.unscripted) == 3


def test_the_words_of_a_client_never_blame_the_model():
    error = ProviderError("The stream was stale, at a context size of 12,000 tokens")
    assert blame.of_error(error, [{"role": "assistant"}], None) == blame.Blame(
        "provider_failed", may_pass=True
    )


def test_a_rejected_query_is_no_excuse_for_giving_no_answer(ask, model):
    model.policy = replying(("backsearch", {"query": "(("}), "No.")
    episode = ask(outcome="yes")
    assert (episode["stop"], episode["reward"]) == ("no_answer", 0)


def searching_once(request):
    return GOOD if results_in(request) else SEARCH


def limit_in(request):
    return request.get("max_tokens") or request.get("max_completion_tokens")


# These are the words of vLLM in three of its releases, SGLang, Together, OpenRouter and Groq.
NO_ROOM = [
    "This model's maximum context length is {context} tokens. However, you requested {output} output tokens "
    "and your prompt contains at least {bound} input tokens, for a total of at least {over} tokens.",
    "This model's maximum context length is {context} tokens. However, you requested {total} tokens "
    "({prompt} in the messages, {output} in the completion).",
    "'max_tokens' or 'max_completion_tokens' is too large: {output}. This model's maximum context length is "
    "{context} tokens and your request has {prompt} input tokens ({output} > {context} - {prompt}).",
    "Requested token count exceeds the model's maximum context length of {context} tokens. You requested "
    "a total of {total} tokens: {prompt} tokens from the input messages and {output} tokens for the "
    "completion.",
    "Input validation error: `inputs` tokens + `max_new_tokens` must be <= {context}. "
    "Given: {prompt} `inputs` tokens and {output} `max_new_tokens`",
    "This endpoint's maximum context length is {context} tokens. However, you requested about {total} tokens "
    "({prompt} of text input, {output} in the output).",
    "Please reduce the length of the messages or completion.",
]


def with_a_context(words, tokens_after_search, last_step=GOOD):
    """Return the policy of a server whose context of 8,192 tokens must hold the prompt and the limit."""

    def policy(request):
        prompt = tokens_after_search if results_in(request) else 1000
        output = limit_in(request) or 0
        if prompt + output < 8192:
            return last_step if results_in(request) else SEARCH
        figures = {"prompt": prompt, "output": output, "total": prompt + output, "bound": 8193 - output}
        return Refusal(400, words.format(context=8192, over=8193, **figures))

    return policy


@pytest.mark.parametrize("words", NO_ROOM, ids=range(len(NO_ROOM)))
def test_an_overflow_is_the_models_only_if_the_conversation_alone_is_too_long(ask, model, words):
    model.policy = with_a_context(words, 5000)
    assert ask(max_tokens=4096)["stop"] == "answered"
    assert [limit_in(each) for each in model.unscripted] in ([4096, 4096, 3191], [4096, 4096, None])

    model.policy = with_a_context(words, 9000)
    episode = ask(max_tokens=4096, outcome="yes")
    assert (episode["reason_codes"][0], episode["reward"]) == ("context_outgrown", 0)


def test_a_reply_that_is_cut_by_the_end_of_the_context_is_the_models(ask, model):
    model.policy = with_a_context(NO_ROOM[1], 8100, Ending("Well", "length"))
    assert ask(max_tokens=4096)["reason_codes"][0] == "context_outgrown"


def test_a_server_that_refuses_every_limit_is_not_the_models_fault(ask, model):
    model.policy = replying(SEARCH, with_a_context(NO_ROOM[0], 0)({"max_tokens": 8000}))
    assert ask(max_tokens=8000)["reason_codes"][0] == "max_tokens_refused"


def test_no_output_is_reserved_unless_the_user_asks(ask, model):
    model.policy = with_a_context(NO_ROOM[0], 5000)
    assert ask()["stop"] == "answered"
    assert [limit_in(each) for each in model.unscripted] == [None, None]


@pytest.mark.parametrize(
    ("options", "step", "codes"),
    [
        ({}, GOOD, []),
        ({}, Ending("Well", "length"), ["provider_balance_empty"]),
        ({"max_tokens": 9000}, GOOD, ["provider_balance_empty"]),
    ],
)
def test_a_small_balance_buys_a_reply_that_it_does_not_cut(ask, model, options, step, codes):
    def openrouter(request):
        limit = limit_in(request) or 65536
        if limit <= 3919:
            return step
        return Refusal(402, f"You requested up to {limit} tokens, but can only afford 3919.")

    model.policy = openrouter
    assert ask(**options)["reason_codes"][:1] == codes


def test_a_server_that_wants_max_completion_tokens_gets_it(ask, model):
    words = "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead."
    model.policy = lambda request: Refusal(400, words) if "max_tokens" in request else searching_once(request)
    assert ask(max_tokens=512)["stop"] == "answered"
    assert [each.get("max_completion_tokens") for each in model.unscripted] == [None, 512, 512]


@pytest.mark.parametrize("status", [400, 500])
@pytest.mark.parametrize(
    "call",
    [
        ("backsearch", '{"query": '),
        ("backsearch", '{"k": NaN, "query": []}'),
        ("backsearch", "[1]"),
        ("a b", {}),
    ],
)
def test_a_bad_call_is_explained_in_a_history_that_a_strict_server_takes(ask, model, call, status):
    def strict(request):
        if not results_in(request):
            return call
        sent = history(request)[2]["tool_calls"][0]["function"]
        if sent["arguments"] != "{}" or " " in sent["name"]:
            return Refusal(status, "Failed to parse tool call arguments as JSON")
        return GOOD

    model.policy = strict
    episode = ask()
    assert episode["stop"] == "answered"
    assert '"success": false' in history(model.unscripted[-1])[3]["content"]
    kept = episode["messages"][2]["tool_calls"][0]["function"]
    assert call in [(kept["name"], kept["arguments"]), (kept["name"], {})]


def test_a_history_goes_back_unchanged_to_a_url_that_takes_it(model, archive):
    model.policy = replying(("backsearch", '{"query": '), GOOD)
    episode = run_episode("Q?", CUTOFF, base_url=f"{model.url}/v1", model="scripted")
    assert history(model.unscripted[1]) == episode["messages"][:4]


@pytest.mark.parametrize("given", [{"id": ""}, {}, {"id": "same"}])
def test_two_calls_that_cannot_be_told_apart_get_ids_of_their_own(ask, model, given):
    def part(**function):
        return {"choices": [{"delta": {"tool_calls": [{"index": 0, **given, "function": function}]}}]}

    queries = ['{"query": "rate"}', '{"query": "ferry"}']
    calls = [given | {"function": {"name": "backsearch", "arguments": each}} for each in queries]
    events = [
        part(name="backsearch", arguments=queries[0][:5]),
        part(name="backsearch", arguments=queries[0][5:]),
        part(name="backsearch", arguments=""),
        part(arguments=queries[1]),
        {"choices": [{"delta": {}, "finish_reason": "tool_calls"}]},
    ]
    whole = {"choices": [{"message": {"tool_calls": calls}, "finish_reason": "tool_calls"}]}
    model.policy = replying(Written(whole, events), GOOD)
    assert ask()["clean"]
    sent = model.unscripted[1]
    asked = {call["id"]: call["function"]["arguments"] for call in history(sent)[2]["tool_calls"]}
    assert (list(asked.values()), list(asked)) == (queries, list(results_in(sent)))
    assert all(asked)


def test_a_reply_that_stalls_is_asked_for_again(ask, model, monkeypatch):
    monkeypatch.setattr(model_loop, "STALL_SHARE", 1 / 600)
    model.policy = replying(Broken(stalls=True), GOOD)
    assert (ask()["stop"], len(model.unscripted)) == ("answered", 2)


@pytest.mark.hermes
@pytest.mark.parametrize("by_url", [True, False])
@pytest.mark.parametrize(
    "error",
    [
        Refusal(429, "You exceeded your current quota.", {"code": "insufficient_quota"}),
        Refusal(429, "Please recharge.", {"code": "1113"}),
        Refusal(400, "Your credit balance is too low to access the Anthropic API."),
        Refusal(402, "You requested up to 32000 tokens, but can only afford 0."),
    ],
)
def test_an_empty_balance_halts_the_study_at_once(here, home, model, error, by_url):
    write_questions(home, 4)
    model.policy = replying(error)
    reach = ["--base-url", f"{model.url}/v1"] if by_url else []
    code, output = here("--workers", "1", *reach)
    assert (code, len(model.unscripted), "has no balance" in output) == (1, 1, True), output
    assert [each["reason_codes"][0] for each in lines(home)] == ["provider_balance_empty"]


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
    monkeypatch.setattr(episode_state, "MAX_MODEL_REQUESTS", 3)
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

    def search_together(request):
        if results_in(request):
            return "Probability: 1"
        together.wait()
        return SEARCH

    model.policy = search_together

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


def with_a_long_result(words, count):
    """Return a tool and a policy for a conversation that grows by one long result for each text."""

    def read(page: int, as_of) -> str:
        """Read an invented page."""
        return words[page]

    def policy(request):
        done = len(results_in(request))
        step = ("read", {"page": done}) if done < len(words) else GOOD
        return Ending(step, "stop", None, count(request))

    return {"tools": [read]}, policy


def tokens_in(messages, bytes_in_a_token=4.5):
    return int(len(json.dumps(messages, ensure_ascii=False).encode()) / bytes_in_a_token)


def dropping_old_messages(request):
    system, *rest = history(request)
    while tokens_in([system, *rest]) > 4096:
        rest.pop(0)
    return {"prompt_tokens": tokens_in([system, *rest])}


def only_what_was_not_cached():
    seen = [""]

    def count(request):
        text = json.dumps(history(request)).removesuffix("]")
        cached = max(len(each) for each in seen if text.startswith(each))
        seen.append(text)
        return {"prompt_tokens": (len(text) - cached) // 4}

    return count


PROSE = "Invented: the harbour's traffic stayed close to its seasonal average this week. "
CUTTING = {
    "to its context": (
        [PROSE * 230],
        lambda request: {"prompt_tokens": min(tokens_in(history(request)), 4096)},
    ),
    "to an odd size": (
        [PROSE * 150] * 3,
        lambda request: {"prompt_tokens": min(tokens_in(history(request)), 3333)},
    ),
    "to a small size": (
        [PROSE * 40] * 2,
        lambda request: {"prompt_tokens": min(tokens_in(history(request)), 1026)},
    ),
    "by whole messages": ([PROSE * 150] * 2, dropping_old_messages),
    "in Chinese": (
        ["港口交通接近季节平均水平" * 600],
        lambda request: {"prompt_tokens": min(tokens_in(history(request)), 4096)},
    ),
}


@pytest.mark.parametrize(("pages", "count"), CUTTING.values(), ids=CUTTING)
def test_a_server_that_cuts_the_prompt_spoils_the_episode(ask, model, pages, count):
    options, model.policy = with_a_long_result(pages, count)
    episode = ask(outcome="yes", **options)
    assert (episode["stop"], episode["reason_codes"][0], episode["reward"]) == (
        "failed",
        "prompt_truncated",
        0,
    )
    assert "OLLAMA_CONTEXT_LENGTH" in advice_for("prompt_truncated")


def test_a_server_that_cuts_the_question_itself_drops_the_rollout(ask, model):
    model.policy = replying(Ending(GOOD, "stop", None, {"prompt_tokens": 1024}))
    episode = ask(outcome="yes", message=PROSE * 230)
    assert (episode["reason_codes"][0], episode["reward"]) == ("prompt_truncated", None)


def counting(bytes_in_a_token):
    return lambda request: {"prompt_tokens": tokens_in(history(request), bytes_in_a_token)}


def with_its_cache_apart(request):
    cached = tokens_in(history(request)[:-1])
    return {"input_tokens": tokens_in(history(request)[-1:]), "cache_read_input_tokens": cached}


def with_only_the_last_reasoning(request):
    messages = [each | {"reasoning_content": ""} for each in history(request)]
    thought = 6000 if len(messages) == 4 else 0
    return {"prompt_tokens": tokens_in(messages) + thought, "completion_tokens": 6000}


HONEST = {
    "prose": ([PROSE * 150] * 3, counting(5.5)),
    "Chinese": (["港口交通接近季节平均水平" * 600] * 2, counting(6)),
    "code and rules": ([f"{' ' * 60}x\n{'-' * 200}\n" * 80] * 2, counting(40)),
    "Hindi": (["बंदरगाह का यातायात औसत के करीब रहा " * 300] * 2, counting(12)),
    "no usage": ([PROSE * 150] * 2, lambda request: {"note": "none"}),
    "a made-up usage": ([PROSE * 150] * 2, lambda request: {"prompt_tokens": 100}),
    "a cache that is counted apart": ([PROSE * 150] * 3, with_its_cache_apart),
    "dropped reasoning": ([PROSE * 150] * 3, with_only_the_last_reasoning),
}


@pytest.mark.parametrize(("pages", "count"), HONEST.values(), ids=HONEST)
def test_an_honest_server_is_neither_accused_nor_asked_twice(ask, model, pages, count):
    options, model.policy = with_a_long_result(pages, count)
    assert (ask(**options)["reasons"], len(model.unscripted)) == ([], len(pages) + 1)


def test_a_count_that_only_looks_cut_is_cleared_by_a_longer_request(ask, model):
    def exactly_4096_by_chance(request):
        if not results_in(request):
            return {"prompt_tokens": 400}
        return {"prompt_tokens": 4096 + len(history(request)[1]["content"]) // 100 * 25}

    for pages, count in (
        ([PROSE * 230], exactly_4096_by_chance),
        ([PROSE * 150] * 2, only_what_was_not_cached()),
    ):
        model.unscripted.clear()
        options, model.policy = with_a_long_result(pages, count)
        episode = ask(**options)
        assert (episode["reasons"], len(model.unscripted)) == ([], len(pages) + 2)
        assert "and and" not in json.dumps(episode["messages"])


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
    message, finish, usage, _ = assembled(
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
