"""Invented questions about Veldmark, which is fiction."""

import json
import re

from .articles import CUTOFF, capture
from .model import forecaster, results_in, said_in, tools_in


def forecastbench_round():
    """Return a market, a dataset question and a combination, in the form that ForecastBench publishes."""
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


# What the archive holds on the questions of examples/questions.csv.
_REPORTS = [
    "Unions call a deal on the ferry strike close",
    "Whips say that the sea wall bill is on track",
    "Allies call it unlikely that the harbour master will resign",
    "Frost makes a record for grain exports doubtful",
    "Repairs to the northern railway are on track",
    "Ministers are split over the herring quota",
    "A snap election is unlikely, aides say",
    "Regulators are close to clearing the airport merger",
    "Bids in the wind farm auction look doubtful",
]
_LEANINGS = {"close": 0.85, "on track": 0.75, "split": 0.45, "doubtful": 0.25, "unlikely": 0.08}
_OTHER_ANSWERS = {
    "Exactly one": {"A": 0.65, "B": 0.3, "C": 0.05},
    "Any number": {"A": 0.9, "B": 0.6, "C": 0.2},
    "five quantiles": {"0.1": 2.4, "0.25": 2.7, "0.5": 2.9, "0.75": 3.2, "0.9": 3.5},
}


def demo_articles():
    return [
        capture(
            f"https://news.example.com/veldmark/{n}",
            f"2026-01-{n + 2:02}",
            title,
            f"{title}. An invented report.",
        )
        for n, title in enumerate(_REPORTS)
    ]


def demo_forecaster(request):
    """Search, read the first hit, and go by one word in it."""
    results = list(results_in(request).values())
    if "price" in tools_in(request):
        return _desk(request, results)
    if not results and tools_in(request):
        words = re.findall(r"\w{4,}", said_in(request)[0].partition("\n")[0].split(maxsplit=2)[-1])
        return "backsearch", {"query": " ".join(words), "k": 3}
    if not isinstance(step := forecaster(request), str) or not results:
        return step
    title = json.loads(results[-1]).get("title", "")
    leaning = next((chance for word, chance in _LEANINGS.items() if word in title), 0.5)
    others = (
        f"Answer: {json.dumps(answer)}" for words, answer in _OTHER_ANSWERS.items() if words in str(request)
    )
    line = next(others, f"Probability: {leaning}")
    return f"The latest report reads: **{title}**. A scripted model goes by that alone.\n\n{line}"


def _desk(request, results):
    """Follow the last day's move."""
    if not results:
        return "price", {"ticker": re.search(r"[A-Z]{4}", said_in(request)[0])[0]}
    before, last = (float(line.split()[1]) for line in results[0].splitlines()[-2:])
    answer = {
        "side": "long" if last > before else "short",
        "conviction": 0.5,
        "note": f"It closed at {last}.",
    }
    return f"Answer: {json.dumps(answer)}"
