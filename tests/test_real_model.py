"""A small study against a real model, on the stand-in archive.

    TEST_MODEL_URL=http://127.0.0.1:8080/v1 scripts/test -m model -s

TEST_MODEL_NAME and TEST_MODEL_KEY are for a server that needs them.
"""

import json
import os

import pytest

from helpers import CUTOFF, lines
from standin.articles import FUTURE_FACT
from standin.hermes import HERMES, LOOPBACK_ONLY

URL = os.environ.get("TEST_MODEL_URL")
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


@pytest.mark.parametrize("flags", [[], ["--closed-book"]], ids=["with tools", "closed book"])
@pytest.mark.parametrize("driver", ["configured", "base_url"])
def test_every_episode_keeps_to_the_pin_and_answers_or_says_that_it_did_not(home, archive, flags, driver):
    model = {"provider": "custom", "base_url": URL, "context_length": 200_000}
    model |= {
        "default": os.environ.get("TEST_MODEL_NAME", "model"),
        "api_key": os.environ.get("TEST_MODEL_KEY", "none"),
    }
    home.configure(model=model)
    home.install(model_cutoff="ignore", max_lookups=3)
    if "://127.0.0.1" not in URL and "://localhost" not in URL:
        home.variables |= NETWORK | {"NO_PROXY": f"127.0.0.1,{NETWORK['NO_PROXY'] or ''}"}
    (home.workdir / "q.json").write_text(json.dumps(QUESTIONS))
    command = [HERMES, "backsearch", "run", "q.json", "--out", "study", "--as-of", CUTOFF, "--workers", "1"]
    if driver == "base_url":
        command += ["--base-url", URL, "--model", model["default"], "--api-key-var", "MODEL_KEY"]
    print(home.run([*command, *flags], timeout=None, MODEL_KEY=model["api_key"]).stdout)

    results = lines(home)
    for each in results:
        print(
            each["type"],
            each["stop"],
            f"asked again {each['asked_again']}",
            f"calls {each['calls']}",
            each["forecast"],
            each["reasons"],
        )
    assert len(results) == len(QUESTIONS)
    assert all(each["stop"] == ("no_answer" if each["forecast"] is None else "answered") for each in results)
    assert any(each["stop"] == "answered" and each["clean"] for each in results)
    assert bool(archive.requests) != bool(flags)
    assert all(body["as_of"] <= CUTOFF for _, body, _ in archive.requests)
    shown = [message for each in results for message in each["messages"] if message["role"] != "assistant"]
    assert FUTURE_FACT not in json.dumps(shown)
