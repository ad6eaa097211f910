"""Times `hermes backsearch` as a child process."""

import time
from contextlib import suppress
from typing import NamedTuple

import psutil

from standin.hermes import Home
from standin.model import forecaster


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    ended: float


def study_home(folder, model, archive):
    model.policy = forecaster
    home = Home(folder / "home", model.url, archive.url)
    home.install(model_cutoff="2025-03")
    return home


def run_command(home, name, count, *flags):
    """The arguments that run a study of this many questions, none of which is in the store."""
    rows = [f"Will the Veldmark central bank cut its rate in {name} {n}?" for n in range(count)]
    (home.workdir / f"{name}.csv").write_text("\n".join(["question", *rows]))
    return "run", f"{name}.csv", "--out", name, "--as-of", "2026-01-15", *flags


def cost(home, *args, meanwhile=lambda process: None, **variables):
    """Its time, and its peak resident memory, sampled every 20 ms."""
    start, peak = time.monotonic(), 0
    with home.start("backsearch", *args, quiet=True, **variables) as process:
        watched = psutil.Process(process.pid)
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, watched.memory_info().rss)
            meanwhile(process)
            time.sleep(0.02)
    if process.returncode not in (0, 130):
        raise RuntimeError(f"hermes backsearch {args[0]} exited with {process.returncode}")
    return Cost(time.monotonic() - start, peak / 10**6, time.monotonic())
