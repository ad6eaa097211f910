"""The verifiers example under the real vf-eval, on loopback. `scripts/test -m trainer` installs 600 MB."""

import json
import subprocess
import sys

import pytest

from helpers import CUTOFF
from standin import ROOT
from standin.articles import FUTURE_FACT, REVISED
from standin.model import forecaster, results_in

pytestmark = [pytest.mark.trainer, pytest.mark.hermes]

EXAMPLE = ROOT / "examples/verifiers"


@pytest.fixture(scope="module")
def vf_eval():
    subprocess.run([ROOT / "scripts/setup", ".venv-verifiers", EXAMPLE / "requirements.txt"], check=True)
    return ROOT / ".venv-verifiers/bin/vf-eval"


def peeking(request):
    return (
        forecaster(request) if results_in(request) else ("backfetch", {"url": REVISED, "as_of": "2026-02-01"})
    )


def found(value, key):
    """Every value of this key, however deep."""
    if isinstance(value, dict):
        return [value[key]] if key in value else found([*value.values()], key)
    return [each for inner in value for each in found(inner, key)] if isinstance(value, list) else []


@pytest.mark.parametrize("archive_is_up", [True, False])
def test_vf_eval_gets_our_rewards_under_the_pin(vf_eval, home, model, archive, tmp_path, archive_is_up):
    home.install(model_cutoff="2025-03")
    home.configure(model={})
    (tmp_path / "site").mkdir()
    (tmp_path / "site/hermes_backsearch").symlink_to(home.path / "plugins/backsearch")
    model.policy = peeking
    archive.intercept = lambda handler, body: not archive_is_up and not handler.reply(402, b"")
    flags = (
        "backsearch_forecasts --env.agent.harness.id backsearch_forecasts -m policy -r 2 --no-push --no-rich "
        "--env.agent.runtime.type subprocess --client.api-key-var POLICY_KEY -o out"
    )
    places = ["--client.base-url", f"{model.url}/v1", "--env.agent.harness.python", sys.executable]
    variables = {"PYTHONPATH": f"{EXAMPLE}:{tmp_path / 'site'}", "POLICY_KEY": "none", "HOME": tmp_path}
    done = home.run([vf_eval, *flags.split(), *places], **variables)
    files = list((home.workdir / "out").rglob("traces.jsonl"))
    assert files, done.stdout + done.stderr
    traces = [json.loads(line) for line in files[0].read_text().splitlines()]
    assert len(traces) == 4

    rewards = sorted(found(found(traces, "rewards"), "score"))
    assert rewards == (pytest.approx([0.51, 0.51, 0.75, 0.75]) if archive_is_up else []), done.stderr
    assert ("has no reward" in json.dumps(traces)) != archive_is_up
    assert {body["as_of"] for _, body, _ in archive.requests} == {CUTOFF}
    assert FUTURE_FACT not in json.dumps(model.unscripted)
