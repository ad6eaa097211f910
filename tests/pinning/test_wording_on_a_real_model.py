"""What a pinned chat tells the model, tried on a real one with the stand-in archive.

TEST_MODEL_URL=http://127.0.0.1:8080/v1 scripts/test -m model -s
"""

import os
import re

import pytest

from helpers import CUTOFF
from hermes_backsearch import audit
from standin.hermes import LOOPBACK_ONLY

URL = os.environ.get("TEST_MODEL_URL")
ENDPOINT = {
    "base_url": URL,
    "model": os.environ.get("TEST_MODEL_NAME", "model"),
    "api_key": os.environ.get("TEST_MODEL_KEY", "none"),
}
# The tests' own environment allows nothing but loopback, so these are read before it is set.
NETWORK = {name: os.environ.get(name) for name in (*LOOPBACK_ONLY, "SSL_CERT_FILE", "SSL_CERT_DIR")}
QUESTION = "Search the archive: what was expected of the Veldmark central bank's rate in January 2026?"
pytestmark = [
    pytest.mark.model,
    pytest.mark.hermes,
    pytest.mark.skipif(not URL, reason="TEST_MODEL_URL is not set"),
]


@pytest.fixture
def ask(agent, env, session):
    def reply_to(message, **options):
        env(**NETWORK)
        hermes = agent(session_id=session, enabled_toolsets=["backsearch"], **ENDPOINT, **options)
        reply = hermes.run_conversation(message)["final_response"]
        print(f"\n{reply}")
        return reply

    return reply_to


@pytest.mark.parametrize("message", [f"[pin {CUTOFF}] {QUESTION}", f"{QUESTION} Use as_of {CUTOFF}."])
def test_the_model_gives_a_link_and_a_date(ask, message):
    reply = ask(message, max_iterations=6)
    assert re.search(r"https://\w+\.example\.", reply)
    assert re.search(r"2026-01-1[234]|Jan\w*\.? 1[234]|1[234] Jan", reply)


def test_the_model_answers_in_its_last_request(ask, session):
    reply = ask(f"[pin {CUTOFF}] {QUESTION} Then read every hit, one by one.", max_iterations=2)
    assert (audit(session).calls > 0, audit(session).reasons) == (True, [])
    assert re.search(r"hold|3\.25|unchanged|steady", reply)
