"""`run`, `score` and `report`."""

import json
import random
import signal
import time

from commands import cost, run_command, study_home

from standin.archive import Archive
from standin.browser import CHROMIUM, browser
from standin.model import Model, forecaster, results_in
from standin.simulation import coverage
from standin.studies import exchange, write_study

WORDS = ("the", "harbour", "rate", "grain", "bank", "said", "would", "rise", "invented")
MODEL_SECONDS, ARCHIVE_SECONDS = 2.0, 0.3


def throughput(home, model, archive):
    asked_at = []

    def never_stored(request):
        """Two searches and an answer, so that each episode waits for the archive twice."""
        asked_at.append(time.monotonic())
        done = len(results_in(request))
        return (
            ("backsearch", {"query": f"Veldmark rate {len(asked_at)} {asked_at[-1]}"})
            if done < 2
            else "Probability: 0.3"
        )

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
    took = cost(home, *run_command(home, "wide", 128, "--workers", "64"))
    yield "Peak memory on 64 workers", f"{took.megabytes:.0f} MB"
    model.policy, model.latency, archive.latency = forecaster, 0, 0


def memory(home):
    few, many = (cost(home, *run_command(home, f"memory{count}", count)) for count in (100, 1000))
    yield "Peak memory for 100 episodes, and for 1,000", f"{few.megabytes:.0f} MB, {many.megabytes:.0f} MB"


def report(home):
    chance = random.Random(0)

    def words(count):
        return " ".join(chance.choices(WORDS, k=count))

    def record():
        day = f"2025-12-{chance.randrange(1, 32):02}"
        return {
            "url": f"https://example.com/{words(6).replace(' ', '-')}",
            "title": words(10),
            "crawl_date": day,
        }

    def episode(question, rollout):
        searches = [{"hits": [record() | {"snippet": words(60)} for _ in range(5)]} for _ in range(4)]
        messages = [each for found in searches for each in exchange("backsearch", {"query": words(6)}, found)]
        for _ in range(3):
            messages += exchange(
                "backfetch", {"url": "https://example.com/"}, record() | {"text": words(2500)}
            )
        return {"probability": chance.random(), "answer": words(400), "messages": messages}

    rows = [{"id": n, "question": words(20), "outcome": n % 2} for n in range(1250)]
    (home.workdir / "large.json").write_text(json.dumps(rows))
    study = write_study(home.workdir / "large", home.workdir / "large.json", episode)
    yield "`score` of 1,250 episodes", f"{cost(home, 'score', 'large').seconds:.1f} s"
    took, page = cost(home, "report", "large"), study / "report.html"
    figure = f"{took.seconds:.1f} s, a page of {page.stat().st_size / 10**6:.1f} MB"
    if CHROMIUM:
        with browser() as tab:
            start = time.monotonic()
            tab.open(page)
            tab.screenshot()
            figure += f" that Chromium opens in {time.monotonic() - start:.1f} s"
    yield "`report` of 1,250 episodes", figure


def intervals():
    shares = ", ".join(f"{coverage(1000, questions):.1%}" for questions in (15, 50, 200))
    yield "Intervals that hold the truth, for 15, 50 and 200 questions", shares


def measure(folder):
    with Model() as model, Archive() as archive:
        home = study_home(folder, model, archive)
        yield from throughput(home, model, archive)
        yield from memory(home)
    yield from report(home)
    yield from intervals()
