"""Measures the speed and the memory of `run` and `run_episode_async`."""

import signal
import time
from pathlib import Path

from commands import cost, run_command, study_home

from standin import ROOT
from standin.archive import Archive
from standin.model import Model, forecaster, results_in

MODEL_SECONDS, SLOW_MODEL_SECONDS, ARCHIVE_SECONDS = 2.0, 15.0, 0.3


def throughput(home, model, archive):
    asked_at = []

    def never_stored(request):
        """Search twice and then answer, so that each episode waits for the archive twice."""
        asked_at.append(time.monotonic())
        if len(results_in(request)) < 2:
            return "backsearch", {"query": f"Veldmark rate {len(asked_at)} {asked_at[-1]}"}
        return "Probability: 0.3"

    model.policy, model.latency, archive.latency = never_stored, MODEL_SECONDS, ARCHIVE_SECONDS
    waiting = 128 / 32 * (3 * MODEL_SECONDS + 2 * ARCHIVE_SECONDS)
    ratios = []
    for n in range(3):
        asked_at.clear()
        took = cost(home, *run_command(home, f"timed{n}", 128, "--workers", "32"))
        ratios.append((took.ended - asked_at[0]) / waiting)
    yield (
        "128 episodes on 32 workers",
        f"{', '.join(f'{each:.2f}x' for each in sorted(ratios))} the {waiting:.1f} s of waiting",
    )

    signalled = []

    def interrupt(process):
        if len(asked_at) > 150 and not signalled:
            signalled.append(time.monotonic())
            process.send_signal(signal.SIGINT)

    asked_at.clear()
    took = cost(home, *run_command(home, "stopped", 128, "--workers", "32"), meanwhile=interrupt)
    yield "From Ctrl-C to exit, on 32 workers", f"{took.ended - signalled[0]:.2f} s"
    for model.latency in (MODEL_SECONDS, SLOW_MODEL_SECONDS):
        ratio = float(rollouts(home, model, "together")) / (3 * model.latency + 2 * ARCHIVE_SECONDS)
        yield f"128 `run_episode_async` at once, {model.latency:.0f} s a reply", f"{ratio:.2f}x the waiting"
    model.latency = MODEL_SECONDS
    took = cost(home, *run_command(home, "wide", 128, "--workers", "64"))
    yield "Peak memory on 64 workers", f"{took.megabytes:.0f} MB"
    model.policy, model.latency, archive.latency = forecaster, 0, 0


def memory(home, model):
    few, many = (cost(home, *run_command(home, f"memory{count}", count)) for count in (100, 1000))
    yield "Peak memory for 100 episodes, and for 1,000", f"{few.megabytes:.0f} MB, {many.megabytes:.0f} MB"
    yield "Memory after 500, 1,000, 1,500 and 2,000 `run_episode_async`", rollouts(home, model, "memory")


def rollouts(home, model, what):
    done = home.python(
        Path(__file__).with_name("rollouts.py"),
        what,
        f"{model.url}/v1",
        timeout=None,
        PYTHONPATH=ROOT / "tests",
    )
    if done.returncode:
        raise RuntimeError(done.stderr)
    return done.stdout.strip()


def measure(folder):
    with Model() as model, Archive() as archive:
        home = study_home(folder, model, archive)
        yield from throughput(home, model, archive)
        yield from memory(home, model)
