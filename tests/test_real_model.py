"""A small study against a real model, on the stand-in archive.

    TEST_MODEL_URL=http://127.0.0.1:8080/v1 scripts/test -m model -s

TEST_MODEL_NAME and TEST_MODEL_KEY are for a server that needs them. TEST_MODEL_WORKERS adds a test for a
local server whose requests share one small context, such as `llama-server -c 3072 -np 4 --kv-unified`.
"""

import json
import os
from collections import Counter

import httpx
import pytest

from helpers import CUTOFF, lines
from hermes_backsearch import Episode
from standin.articles import FUTURE_FACT
from standin.hermes import HERMES, LOOPBACK_ONLY

URL = os.environ.get("TEST_MODEL_URL")
NAME = os.environ.get("TEST_MODEL_NAME", "model")
KEY = os.environ.get("TEST_MODEL_KEY", "none")
WORKERS = os.environ.get("TEST_MODEL_WORKERS")
pytestmark = [
    pytest.mark.model,
    pytest.mark.hermes,
    pytest.mark.skipif(not URL, reason="TEST_MODEL_URL is not set"),
]

# The tests' own environment allows nothing but loopback, so these are read before it is set.
NETWORK = {name: os.environ.get(name) for name in (*LOOPBACK_ONLY, "SSL_CERT_FILE", "SSL_CERT_DIR")}
QUESTIONS = [
    {"question": "Will the Veldmark central bank cut its rate in January 2026?"},
    {
        "question": "What will the Veldmark central bank do in January 2026?",
        "options": ["Cut", "Hold", "Raise"],
    },
    {
        "question": "Which will fall in Veldmark in January 2026?",
        "options": ["Inflation", "The crown"],
        "type": "multi",
    },
    {
        "question": "What will the Veldmark central bank's rate be on January 31, 2026?",
        "range_min": 0,
        "range_max": 6,
    },
    {"question": "Which country will cut its interest rate in January 2026?", "type": "text"},
]


def run_study(home, questions, driver, *flags):
    """Run or resume a study, print what came of each episode, and return the latest result of each."""
    model = {
        "provider": "custom",
        "base_url": URL,
        "context_length": 200_000,
        "default": NAME,
        "api_key": KEY,
    }
    home.configure(model=model)
    if "://127.0.0.1" not in URL and "://localhost" not in URL:
        home.variables |= NETWORK | {"NO_PROXY": f"127.0.0.1,{NETWORK['NO_PROXY'] or ''}"}
    (home.workdir / "q.json").write_text(json.dumps(questions))
    command = [HERMES, "backsearch", "run", "q.json", "--out", "study", "--as-of", CUTOFF, *flags]
    if driver == "base_url":
        command += ["--base-url", URL, "--model", NAME, "--api-key-var", "MODEL_KEY"]
    done = home.run(command, timeout=None, MODEL_KEY=KEY)
    print(done.stdout, done.stderr)

    results = list({each["id"]: each for each in lines(home)}.values())
    for each in results:
        counts = f"asked again {each['asked_again']}, calls {each['calls']}"
        print(each["type"], each["stop"], counts, each["forecast"], each["reason_codes"], each["reasons"])
    return results


@pytest.mark.parametrize("flags", [[], ["--closed-book"]], ids=["with tools", "closed book"])
@pytest.mark.parametrize("driver", ["configured", "base_url"])
def test_every_episode_keeps_to_the_pin_and_answers_or_says_that_it_did_not(home, archive, flags, driver):
    home.install(model_cutoff="ignore", max_lookups=3)
    results = run_study(home, QUESTIONS, driver, "--workers", "1", *flags)
    assert len(results) == len(QUESTIONS)
    assert all(each["stop"] == ("no_answer" if each["forecast"] is None else "answered") for each in results)
    assert any(each["stop"] == "answered" and each["clean"] for each in results)
    assert bool(archive.requests) != bool(flags)
    assert all(body["as_of"] <= CUTOFF for _, body, _ in archive.requests)
    shown = [message for each in results for message in each["messages"] if message["role"] != "assistant"]
    assert FUTURE_FACT not in json.dumps(shown)


def ending_of(result):
    return (result["stop"], *result["reason_codes"][:1])


def status_when_alone(result):
    """Send an episode's last request again, while the server has nothing else to do."""
    body = {
        "model": NAME,
        "messages": result["messages"],
        "tools": Episode("Q?", CUTOFF).tools,
        "max_tokens": 1,
    }
    headers = {"Authorization": f"Bearer {KEY}"}
    return httpx.post(f"{URL}/chat/completions", json=body, headers=headers, timeout=None).status_code


@pytest.mark.skipif(not WORKERS, reason="TEST_MODEL_WORKERS is not set")
@pytest.mark.parametrize("driver", ["configured", "base_url"])
def test_an_overflow_of_a_shared_context_is_not_charged_to_the_model(home, driver):
    home.install(model_cutoff="ignore", max_lookups=3)
    together = run_study(home, QUESTIONS, driver, "--workers", WORKERS)
    print(f"CHARGED on {WORKERS} workers ({driver}):", dict(Counter(map(ending_of, together))))
    alone = run_study(home, QUESTIONS, driver, "--workers", "1")
    print(f"CHARGED after a resume on 1 worker ({driver}):", dict(Counter(map(ending_of, alone))))

    too_small = ("failed", "context_too_small")
    failures = {ending_of(each) for each in together if each["stop"] == "failed"}
    assert failures <= {("failed", "provider_busy"), too_small}
    assert {ending_of(each) for each in alone if each["stop"] not in ("answered", "no_answer")} <= {too_small}
    overflows = [
        each for each in alone if {"context_outgrown", "context_too_small"} & {*each["reason_codes"]}
    ]
    assert [status_when_alone(each) for each in overflows] == [400] * len(overflows)
