"""Measures the time that `score` and `report` take, and how often their intervals hold the truth."""

import json
import random
import resource
import time
from datetime import UTC, datetime, timedelta

from commands import cost

from standin.browser import CHROMIUM, browser
from standin.hermes import Home
from standin.simulation import coverage, coverage_under_a_daily_shock
from standin.studies import exchange, write_study

WORDS = ("the", "harbour", "rate", "grain", "bank", "said", "would", "rise", "invented")


def report(home, count):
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
        return {"forecast": chance.random(), "answer": words(400), "messages": messages}

    rows = [{"id": n, "question": words(20), "outcome": n % 2} for n in range(count)]
    (home.workdir / "large.json").write_text(json.dumps(rows))
    study = write_study(home.workdir / f"large{count}", home.workdir / "large.json", episode)
    yield f"`score` of {count:,} episodes", f"{cost(home, 'score', study).seconds:.1f} s"
    took, page = cost(home, "report", study), study / "report.html"
    figure = f"{took.seconds:.1f} s, a page of {page.stat().st_size / 10**6:.1f} MB"
    if CHROMIUM:
        with browser() as tab:
            start = time.monotonic()
            tab.open(page)
            tab.screenshot()
            figure += f" that Chromium opens in {time.monotonic() - start:.1f} s"
    yield f"`report` of {count:,} episodes", figure


def write_prices(folder, markets=1_000, each=1_000):
    """Write questions, and their prices both with a row for each price and with a column for each market."""
    chance, start = random.Random(0), datetime(2026, 1, 1, tzinfo=UTC)
    names = [f"market-{n}" for n in range(markets)]
    rows = [{"id": name, "question": f"{name}?", "outcome": chance.randrange(2)} for name in names]
    (folder / "markets.json").write_text(json.dumps(rows))
    with (folder / "long.csv").open("w") as long, (folder / "wide.csv").open("w") as wide:
        print("id,time,price", file=long)
        print("time", *names, sep=",", file=wide)
        for step in range(each):
            times = [start + timedelta(seconds=2 * (step * markets + n)) for n in range(markets)]
            prices = [chance.randrange(1, 1000) / 1000 for _ in names]
            long.writelines(
                f"{n},{t.isoformat()},{p}\n" for n, t, p in zip(names, times, prices, strict=True)
            )
            print(times[0].isoformat(), *prices, sep=",", file=wide)


def prices(home):
    write_prices(home.workdir)
    study = write_study(home.workdir / "priced", home.workdir / "markets.json", lambda *_: 0.5)
    for shape in ("long", "wide"):
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        took = cost(home, "score", study, "--crowd", f"{shape}.csv")
        seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        figure = f"{seconds:.1f} s of processor time, {took.megabytes:.0f} MB"
        yield f"`score --crowd` with a million prices in a {shape} file", figure


def intervals():
    shares = ", ".join(f"{coverage(1000, questions):.1%}" for questions in (15, 50, 200))
    yield "Intervals that hold the truth, for 15, 50 and 200 questions", shares
    shares = ", ".join(f"{coverage_under_a_daily_shock(1000, days):.1%}" for days in (5, 20, 60))
    yield "The same for six tickers that move together, over 5, 20 and 60 days", shares


def measure(folder):
    home = Home(folder / "home")
    home.install()
    for count in (1_000, 10_000):
        yield from report(home, count)
    yield from prices(home)
    yield from intervals()
