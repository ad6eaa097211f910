"""Invented questions about Veldmark, which is fiction."""

from .articles import CUTOFF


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
