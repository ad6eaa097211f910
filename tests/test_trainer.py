"""The examples under the real trainers, on loopback and without Hermes. `-m trainer` installs about 2 GB."""

import json
import subprocess

import pytest

from helpers import CUTOFF
from standin import ROOT
from standin.articles import FUTURE_FACT, REVISED
from standin.hermes import copy_plugin
from standin.model import forecaster, results_in

pytestmark = pytest.mark.trainer

TINY_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def environment(name, tmp_path_factory):
    """Of an example, with this checkout installed. It is made before a test shuts the network out."""
    subprocess.run([ROOT / "scripts/setup", f".venv-{name}", f"examples/{name}/requirements.txt"], check=True)
    programs, source = ROOT / f".venv-{name}/bin", copy_plugin(tmp_path_factory.mktemp(name) / "plugin")
    subprocess.run([programs / "python", "-m", "pip", "install", "--quiet", source], check=True)
    return programs


@pytest.fixture(scope="module")
def vf_eval(tmp_path_factory):
    return environment("verifiers", tmp_path_factory) / "vf-eval"


@pytest.fixture(scope="module")
def trl(tmp_path_factory):
    python = environment("trl", tmp_path_factory) / "python"
    files = "['*.json', '*.txt', 'model.safetensors']"
    download = (
        f"import huggingface_hub as hub; print(hub.snapshot_download('{TINY_MODEL}', allow_patterns={files}))"
    )
    return python, subprocess.check_output([python, "-c", download], text=True).strip()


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
    model.policy = peeking
    archive.intercept = lambda handler, body: not archive_is_up and not handler.reply(402, b"")
    flags = (
        "backsearch_forecasts --env.agent.harness.id backsearch_forecasts -m policy -r 2 --no-push --no-rich "
        "--env.agent.runtime.type subprocess --client.api-key-var POLICY_KEY -o out"
    )
    places = ["--client.base-url", f"{model.url}/v1"]
    if not archive_is_up:  # the other case has the example's own file
        (home.workdir / "q.csv").write_text("question,outcome\nInvented: a cut?,yes\nInvented: a rise?,no")
        places += ["--env.taskset.questions", "q.csv", "--env.taskset.flags", json.dumps({"as_of": CUTOFF})]
    variables = {"PYTHONPATH": ROOT / "examples/verifiers", "POLICY_KEY": "none", "HOME": tmp_path}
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


def test_grpo_takes_a_step_on_our_tools_and_reward(trl, home, archive):
    python, weights = trl
    (home.workdir / "q.csv").write_text(f"question,as_of,outcome\nInvented: a rate cut?,{CUTOFF},yes")
    script = ROOT / "tests/standin/trl_step.py"
    done = home.run([python, "-P", script, weights, "q.csv", REVISED], 900, PYTHONPATH=ROOT / "examples/trl")
    assert done.returncode == 0, done.stderr
    step = json.loads(done.stdout.splitlines()[-1])
    assert (step["rewards"], step["has_learnt"]) == (pytest.approx([0.99, 0, 0]), True)
    assert ("expect it to hold" in step["prompts"][-1], FUTURE_FACT in str(step)) == (True, False)
    assert [body["as_of"] for _, body, _ in archive.requests] == [CUTOFF]
