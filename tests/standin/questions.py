"""Invented questions about Veldmark, which is fiction."""

import json
import re

from .articles import CUTOFF, capture
from .model import forecaster, results_in, said_in


def forecastbench_round():
    """A market, a dataset question and a combination, in the shape that ForecastBench publishes."""
    common = {"url": "PLANTED", "freeze_datetime": "2026-01-05T00:00:00+00:00", "background": "Invented."}
    market = {
        "id": "m1",
        "source": "bets",
        "question": "Will the Veldmark central bank cut its rate in January?",
        "resolution_criteria": "Resolves as the market does.",
        "market_info_resolution_criteria": "The real rules.",
        "market_info_close_datetime": "2026-01-31T23:59:00+00:00",
        "freeze_datetime_value": "0.18",
        "resolution_dates": "N/A",
    }
    dataset = {
        "id": "d1",
        "source": "series",
        "question": "Will Veldmark unemployment be higher on {resolution_date} than on {forecast_due_date}?",
        "market_info_resolution_criteria": "N/A",
        "market_info_close_datetime": "N/A",
        "freeze_datetime_value": "6.1",
        "freeze_datetime_value_explanation": "The latest rate.",
        "resolution_dates": ["2026-01-22", "2026-02-14", "2126-01-15"],
    }
    rows = [market, dataset, dataset | {"id": ["d1", "d2"]}]
    return {"forecast_due_date": CUTOFF, "questions": [common | row for row in rows]}


# Each is a question, the report that the archive holds on it, what the crowd said, and what happened.
DEMO = [
    ("the ferry strike end by January 31", "Unions call a deal on the ferry strike close", 0.8, 1),
    ("the sea wall bill pass in February", "Whips say that the sea wall bill is on track", 0.85, 1),
    (
        "the harbour master resign this winter",
        "Allies call it unlikely that the harbour master will resign",
        0.1,
        0,
    ),
    ("grain exports set a record in January", "Frost makes a record for grain exports doubtful", 0.3, 0),
    ("the northern railway reopen by March", "Repairs to the northern railway are on track", 0.6, 0),
    ("the herring quota be raised", "Ministers are split over the herring quota", 0.5, 1),
    ("a snap election be called by March", "A snap election is unlikely, aides say", 0.05, 0),
    ("the airport merger be approved", "Regulators are close to clearing the airport merger", 0.9, 1),
    ("house prices fall in January", "Agents are split on house prices", 0.4, 0),
    ("the wind farm auction find a buyer", "Bids in the wind farm auction look doubtful", 0.35, 1),
    ("the teachers accept the pay offer", "Teachers are close to accepting the pay offer", 0.7, 1),
    ("the shipyard be nationalised", "Officials say that a nationalised shipyard is unlikely", 0.15, 0),
]
_LEANINGS = {"close": 0.85, "on track": 0.75, "split": 0.45, "doubtful": 0.25, "unlikely": 0.08}


def demo_rows():
    return [
        {"id": f"v{n}", "question": f"Will {what}?", "as_of": CUTOFF, "crowd": crowd, "outcome": outcome}
        for n, (what, _, crowd, outcome) in enumerate(DEMO, 1)
    ]


def demo_articles():
    return [
        capture(
            f"https://news.example.com/veldmark/{n}",
            f"2026-01-{n + 2:02}",
            title,
            f"{title}. An invented report.",
        )
        for n, (_, title, _, _) in enumerate(DEMO)
    ]


def demo_forecaster(request):
    """A policy that searches, reads the first hit, and goes by one word in it."""
    results = list(results_in(request).values())
    if not results:
        words = re.findall(r"\w{4,}", said_in(request)[0].removeprefix("Question: Will"))
        return "backsearch", {"query": " ".join(words), "k": 3}
    if not isinstance(step := forecaster(request), str):
        return step
    title = json.loads(results[-1]).get("title", "")
    leaning = next((chance for word, chance in _LEANINGS.items() if word in title), 0.5)
    return f"The latest report reads: {title}. A scripted model goes by that alone.\n\nProbability: {leaning}"
