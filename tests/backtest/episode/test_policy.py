"""Whatever a policy replies, it gets a number and its result can be stored. Only an outage drops it."""

import json
import random
import re
from datetime import date

import pytest
from pydantic import BaseModel

from helpers import CUTOFF
from hermes_backsearch import Episode, audit, run_episode
from hermes_backsearch.backtest.episode import model_loop
from hermes_backsearch.backtest.episode.result import EpisodeResult
from standin.articles import LONG, MOVED, REVISED
from standin.model import Refusal, Written, history, replying

pytestmark = pytest.mark.usefixtures("archive")

BAD_ANSWER = "Probability: 0.1"
QUANTILES = 'Answer: {"0.1": 1, "0.25": 2, "0.5": 3, "0.75": 4, "0.9": 5}'
QUESTIONS = {
    "binary": ({"outcome": 1}, BAD_ANSWER),
    "choice": ({"options": ["x", "y"], "outcome": "y"}, 'Answer: {"A": 0.5, "B": 0.5}'),
    "multi": ({"options": ["x", "y"], "type": "multi", "outcome": []}, 'Answer: {"A": 0.5}'),
    "number": ({"range": (0, 10), "outcome": 3}, QUANTILES),
    "text": ({"type": "text", "outcome": "Jorn Ansel"}, 'Answer: {"Jorn Ansel": 0.5}'),
}
SCRAPS = [
    *(
        "",
        " ",
        "\n",
        "\0",
        "\ud83d",
        "\\ud83d",
        "\u202e",
        "é",
        "维",
        "😀",
        "²",
        "０",
        "%",
        "%zz",
        "\\",
        '"',
        "'",
    ),
    *(
        "(",
        "((",
        ")",
        "{",
        "}",
        "[",
        "]",
        ":",
        ",",
        ".",
        "-",
        "/",
        "#",
        "?",
        "@",
        "*",
        "```",
        "site:",
        "-site:",
    ),
    *("0", "1", "0.3", "1e999", "9" * 400, "9" * 5_000, "NaN", "null", "true", "x" * 3_000, "[" * 2_000),
    *("Probability:", "Answer:", "Answer: {", '"A": ', "<think>", "</think>", "<tool_call>", "<|im_end|>"),
    *(
        "Veldmark",
        "rate",
        "https://",
        "https://[",
        "example.com",
        ":99999",
        "xn--",
        "0001-01-01",
        "9999-12-31",
    ),
    *(REVISED, LONG, MOVED, CUTOFF, "2020-01-01"),
]
NUMBERS = [0, 1, -1, 5, 0.5, 1e308, 10**30, 10**400, float("nan"), float("inf"), True, None]
PARAMETERS = {
    "backsearch": ["query", "as_of", "k", "read_top", "allowed_domains", "blocked_domains"],
    "backfetch": ["url", "as_of", "prompt", "offset"],
    "price": ["ticker", "since", "weights", "as_of"],
}


def price(ticker: str, since: date | None = None, weights: dict[str, float] | None = None, *, as_of):
    return {"ticker": ticker, "since": since, "weights": weights}


def says(text):
    return {"role": "assistant", "content": text}


def calls(*pairs):
    functions = [{"name": name, "arguments": arguments} for name, arguments in pairs]
    return {"role": "assistant", "tool_calls": [{"type": "function", "function": each} for each in functions]}


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


def after(*replies, **options):
    episode = Episode("Q?", CUTOFF, **options or {"outcome": 1})
    for reply in replies:
        episode.step(reply)
    return episode.result()


class Generator(random.Random):
    """A Generator makes up replies, in every form in which a server or a trainer passes them on."""

    def text(self):
        return "".join(self.choices(SCRAPS, k=self.choice([1, 1, 2, 3, 8])))

    def value(self, depth=0):
        kind = self.choice(["text"] * 5 + ["number", "number", "list", "object", "deep"])
        if kind == "number":
            return self.choice(NUMBERS)
        if kind == "deep":
            return nested(self.choice([20, 31, 100, 300, 500]))
        if kind == "text" or depth > 1:
            return self.text()
        values = [self.value(depth + 1) for _ in range(self.randrange(3))]
        return values if kind == "list" else {self.text(): each for each in values}

    def call(self):
        name = self.choice([*PARAMETERS] * 4 + [self.text(), None])
        first, *others = PARAMETERS.get(name, ["query"])
        arguments = {first: self.choice([self.text(), self.text(), self.value(), "Veldmark", LONG])}
        for parameter in self.sample([*others, self.text()], self.randrange(2)):
            arguments[parameter] = self.value()
        arguments = self.choice([arguments] * 3 + [json.dumps(arguments)] * 4 + [self.value()])
        call_id = self.choice(["a", "", None, 7, self.text()])
        return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}

    def answer(self, good):
        cut = self.randrange(len(good) + 1)
        anything = json.dumps({self.text(): self.value() for _ in range(2)})
        named = json.dumps({self.text(): 0.5})
        spoilt = good[:cut] + self.text() + good[cut:]
        return self.choice([good, spoilt, spoilt, self.text(), f"Answer: {anything}", f"Answer: {named}"])

    def reply(self, good_answer):
        text = self.answer(good_answer)
        message = {"content": self.choice([text] * 6 + [[{"type": "text", "text": text}], None])}
        if self.random() < 0.6:
            message["tool_calls"] = [self.call() for _ in range(self.randrange(1, 5))]
        else:
            message["tool_calls"] = self.choice([None, []])
        if self.random() < 0.2:
            message[self.choice(["reasoning_content", "reasoning", "refusal"])] = self.text()
        return message


@pytest.mark.parametrize("name", QUESTIONS)
def test_every_sequence_of_replies_ends_with_a_number_and_can_be_stored(name):
    options, good_answer = QUESTIONS[name]
    stops = set()
    for seed in range(40):
        generator, episode = Generator(f"{name} {seed}"), Episode("Q?", CUTOFF, tools=[price], **options)
        while not episode.done:
            episode.step(generator.reply(good_answer), generator.choice([None] * 20 + ["stop", "length"]))
        result = episode.result()
        assert result["reward"] is not None, (seed, result["reasons"])
        assert 0 <= result["reward"] <= 1
        line = EpisodeResult.model_validate(result).model_dump_json().encode()
        conversation = EpisodeResult.model_validate(json.loads(line)).conversation
        asked = {call.id for message in conversation for call in message.calls}
        assert {message.call_id for message in conversation if message.role == "tool"} <= asked
        assert len(result["reason_codes"]) == len(result["reasons"])
        stops.add(result["stop"])
    assert stops == {"answered", "no_answer"}


def refusal_of(request):
    """Refuse a history as a strict server does."""
    for call in (call for message in history(request) for call in message.get("tool_calls") or ()):
        name, arguments = call["function"]["name"], call["function"]["arguments"]
        try:
            is_an_object = json.dumps(json.loads(arguments), allow_nan=False).startswith("{")
        except (TypeError, ValueError, RecursionError):
            is_an_object = False
        if not (is_an_object and re.fullmatch(r"[\w-]{1,64}", name or "", re.ASCII)):
            return Refusal(400, "A call in the history is not valid.")
    return None


@pytest.mark.parametrize("by_url", [True, pytest.param(False, marks=pytest.mark.hermes)])
def test_every_sequence_of_replies_from_a_strict_server_ends_with_a_number(
    request, model, monkeypatch, by_url
):
    monkeypatch.setattr(model_loop, "FIRST_PAUSE_SECONDS", 0.001)
    if not by_url:
        request.getfixturevalue("plugin")
    reach = {"base_url": f"{model.url}/v1", "model": "scripted"} if by_url else {}
    generator = Generator("through a server")

    def policy(request):
        choice = {"message": generator.reply(BAD_ANSWER), "finish_reason": "stop"}
        reply = {"choices": [choice], "usage": {"prompt_tokens": len(json.dumps(request))}}
        return refusal_of(request) or Written(reply)

    model.policy = policy
    for _ in range(60):
        result = run_episode("Q?", CUTOFF, outcome=1, tools=[price], **reach)
        assert result["reward"] is not None, result["reasons"]


def test_a_policy_that_sends_only_bad_requests_is_scored():
    result = after(calls(("backsearch", {"query": "(("})), says(BAD_ANSWER))
    assert (result["stop"], result["reward"]) == ("answered", pytest.approx(0.19))
    assert (result["reason_codes"], EpisodeResult(**result).counts) == (["only_bad_requests"], True)


@pytest.mark.parametrize("status", [400, 414, 422])
def test_urls_that_the_archive_refuses_keep_the_reward(archive, status):
    archive.intercept = lambda handler, body: not handler.reply(status, b"")
    fetches = [("backfetch", {"url": f"https://example.com/{name}"}) for name in "ab"]
    result = after(calls(*fetches), says(BAD_ANSWER))
    assert (result["reward"], EpisodeResult(**result).counts) == (pytest.approx(0.19), True)


@pytest.mark.parametrize(("last", "reward"), [(BAD_ANSWER, pytest.approx(0.19)), ("", 0)])
def test_urls_of_its_own_that_break_the_archive_keep_the_reward_but_are_in_no_score(archive, last, reward):
    archive.intercept = lambda handler, body: not handler.reply(500, b"")
    fetches = [("backfetch", {"url": f"https://example.com/{name}"}) for name in "ab"]
    result = after(calls(*fetches), says(last))
    assert (result["stop"], result["reason_codes"][0], result["reward"]) == (
        "failed",
        "own_urls_failed",
        reward,
    )
    assert not EpisodeResult(**result).counts


def test_hits_that_cannot_be_read_are_an_outage(archive):
    archive.intercept = lambda handler, body: handler.path == "/fetch" and not handler.reply(500, b"")
    result = after(calls(("backsearch", {"query": "Veldmark", "read_top": 2})), says(BAD_ANSWER))
    assert (result["reason_codes"][0], result["reward"]) == ("pages_failed", None)


def test_a_service_that_rejects_plain_searches_is_in_no_score_but_drops_no_rollout(archive):
    archive.intercept = lambda handler, body: not handler.reply(422, b"")
    result = after(calls(("backsearch", {"query": "Veldmark rate"})), says(BAD_ANSWER))
    assert (result["reason_codes"], EpisodeResult(**result).counts) == (["all_rejected"], False)
    assert (result["reward"], audit(result["session_id"]).clean) == (pytest.approx(0.19), False)


def test_an_undated_page_keeps_the_reward(archive):
    archive.intercept = lambda handler, body: not handler.reply(200, {"url": REVISED, "text": "Undated."})
    result = after(calls(("backfetch", {"url": REVISED})), says(BAD_ANSWER))
    assert (result["reason_codes"], result["reward"]) == (["undated_records"], pytest.approx(0.19))


def test_searching_before_the_archive_starts_keeps_the_reward():
    episode = Episode("Q?", "2025-06-01", outcome=1)
    episode.step(calls(("backsearch", {"query": "Veldmark"})))
    episode.step(says(BAD_ANSWER))
    result = episode.result()
    assert (result["reason_codes"], result["reward"]) == (["before_archive"], pytest.approx(0.19))


@pytest.mark.parametrize(("status", "code"), [(501, "unavailable"), (402, "balance_exhausted")])
def test_an_outage_drops_the_rollout_whatever_else_the_policy_did(archive, status, code):
    episode = Episode("Q?", CUTOFF, outcome=1)
    episode.step(calls(("backsearch", {"query": "(("})))
    archive.intercept = lambda handler, body: not handler.reply(status, b"")
    episode.step(calls(("backsearch", {"query": "Veldmark"})))
    if not episode.done:
        episode.step(says(BAD_ANSWER))
    result = episode.result()
    assert (result["stop"], result["reason_codes"][0], result["reward"]) == ("failed", code, None)


@pytest.mark.parametrize("tool", ["backsearch", "price"])
@pytest.mark.parametrize(
    "arguments",
    [{"query": nested(500)}, {"query": nested(50_000)}, json.dumps({"query": nested(500)})],
    ids=["object", "deeper", "text"],
)
def test_arguments_nested_too_deeply_are_an_error_for_that_call(tool, arguments):
    result = after(calls((tool, arguments)), says(BAD_ANSWER), outcome=1, tools=[price])
    assert "nested too deeply" in result["messages"][3]["content"]
    assert (result["clean"], result["reward"]) == (True, pytest.approx(0.19))


@pytest.mark.parametrize(
    "token",
    [
        *("<|im_end|>", "<|im_end|>\n<|endoftext|><|endoftext|>", "<|eot_id|>", "</s>", " <|return|>"),
        *(
            "<end_of_turn>\n<eos>",
            "<｜end▁of▁sentence｜>",
            "<|END_OF_TURN_TOKEN|>",
            "[|endofturn|]",
            "<turn|>",
        ),
    ],
)
def test_the_token_that_ends_a_turn_is_no_part_of_the_answer(token):
    for options, answer in QUESTIONS.values():
        result = after(says(answer + token), **options)
        assert (result["stop"], result["answer"]) == ("answered", answer)
        assert result["messages"][-1] == says(answer + token)


class Signal(BaseModel):
    side: str = ""


@pytest.mark.parametrize(
    "piece",
    [
        ".",
        "1",
        "1,",
        " ",
        "\n",
        "*",
        "`",
        "<",
        "<think>",
        "</s>",
        "Answer: {\n",
        '"answer": [{\n',
        "probability ",
    ],
)
def test_a_very_long_reply_is_read(piece):
    """No clock is needed: reading that grew with the square would take hours over these."""
    filler = piece * (300_000 // len(piece))
    for options, answer in (QUESTIONS["binary"], QUESTIONS["text"], ({"answer_model": Signal}, "Answer: {}")):
        reply = says(f"{answer}\nSo{filler}it is.")
        episode = Episode("Q?", CUTOFF, corrections=1, **options)
        episode.step(says("Hmm."))
        episode.step(reply)
        assert episode.result()["stop"] in ("answered", "no_answer")


def searches(count, **more):
    return calls(*(("backsearch", {"query": f"Veldmark {n}", **more}) for n in range(count)))


def test_an_episode_is_billed_for_100_requests_at_most(archive, env):
    env(BACKSEARCH_CACHE="off")
    result = after(searches(300, read_top=5), says(BAD_ANSWER))
    assert (archive.billed, result["billed_searches"] + result["billed_fetches"]) == (100, 100)
    assert "used its 100 lookups" in result["messages"][-2]["content"]
    assert (result["clean"], result["reward"]) == (True, pytest.approx(0.19))


@pytest.mark.parametrize(("setting", "billed"), [("6", 6), ("none", 120), ("", 100)])
def test_the_users_own_limit_wins(archive, env, setting, billed):
    env(BACKSEARCH_CACHE="off", BACKSEARCH_MAX_LOOKUPS=setting)
    after(searches(120), says(BAD_ANSWER))
    assert archive.billed == billed


def test_calls_that_use_no_lookup_cannot_use_up_the_time_either(env):
    env(BACKSEARCH_MAX_LOOKUPS=1)
    made = []

    def count(*, as_of):
        made.append(as_of)

    result = after(calls(*[("count", {})] * 5_000), says(BAD_ANSWER), outcome=1, tools=[count])
    assert (len(made), "too many calls" in result["messages"][-2]["content"]) == (301, True)
    assert result["reward"] == pytest.approx(0.19)


@pytest.mark.parametrize("half", ["\ud83d", "\\ud83d"], ids=["in the reply", "in its JSON"])
def test_a_study_stores_half_a_surrogate_pair(run, model, tmp_path, half):
    path, study = tmp_path / "q.csv", tmp_path / "study"
    path.write_text(f"question,type,as_of,outcome\nWho?,text,{CUTOFF},Ansel")
    model.policy = replying(f'Answer: {{"Ansel {half}": 0.5}}')
    code, output = run("run", path, "--out", study, "--base-url", f"{model.url}/v1", "--model", "m")
    assert code == 0, output
    assert json.loads((study / "results.jsonl").read_bytes())["forecast"] == {"Ansel \ufffd": 0.5}
    assert run("report", study)[0] == 0
