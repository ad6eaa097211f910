"""A model that copies a simulated market is never found to have beaten it, however its prices were saved.

Prices of one to six hours are left out. They can favour a copy of so short a market, as docs/market.md says.
"""

import json
import random
from datetime import timedelta

import pytest

from hermes_backsearch.backtest.options.sets import QuestionOptions
from standin.markets import FORMS, polymarket_download, save
from standin.simulation import OPENS, fair_markets
from standin.studies import write_study

MARKETS = fair_markets(200)
END = OPENS + timedelta(days=3)
"""The end of the cutoff day. The model gives the price of this moment."""
WIN = "clearly better than the crowd"


def every(hours, before=0, late=0):
    """Keep a price every so many hours, one of them this long before the end, and stamp each late."""

    def sample(market):
        offset, period = END - timedelta(hours=before), timedelta(hours=hours)
        near = [(t, p) for t, p in market.prices if abs(t - offset) <= 2 * period]
        return [(t + timedelta(seconds=late), p) for t, p in near if not (t - offset) % period]

    return sample


def now_and_then(count):
    return lambda market: sorted(random.Random(market.number).sample(market.prices, count))


def stale_for_a_minority(market):
    return every(96, before=60 * (market.number % 20 < 9))(market)


# Each has the prices' median age in hours, if that is fixed, and whether it clearly favours the model.
SAMPLINGS = {
    "daily, stamped just after midnight": (every(24, late=40), 0, False),
    "hourly": (every(1), 0, False),
    "hourly, on the half hour": (every(1, before=0.5), 0.5, False),
    "daily, at midnight in New York": (every(24, before=19), 19, True),
    "daily, stamped too late": (every(24, late=600), 23 + 5 / 6, True),
    "ending two days early": (every(96, before=48), 48, True),
    "a few trades": (now_and_then(4), None, True),
    "stale for a minority": (stale_for_a_minority, 0, True),
}


def copying_study(folder, form):
    (questions,) = save(folder, FORMS[form](MARKETS))
    prices = {market.question: dict(market.prices)[END] for market in MARKETS}
    options = QuestionOptions(days_after_open=[3])
    return write_study(folder / "study", questions, lambda each, _: prices[each.question], options=options)


def history(folder, form, sample):
    return save(folder, form([market._replace(prices=sample(market)) for market in MARKETS]))


@pytest.mark.parametrize("form", FORMS)
def test_no_form_of_history_and_no_sampling_gives_the_model_a_win(run, tmp_path, form):
    study = copying_study(tmp_path, form)
    for name, (sample, age, favours_the_model) in SAMPLINGS.items():
        code, output = run("score", study, "--json", "--crowd", *history(tmp_path / name, form, sample))
        assert code == 0, output
        found = json.loads(output)
        crowd = found["crowd"]
        assert (crowd["is_beaten"], WIN in " ".join(found["verdict"])) == (False, False), name
        assert (crowd["difference_interval"][1] < 0) == favours_the_model, name
        if age is not None:
            assert crowd["questions"] == len(MARKETS), name
            assert found["prices"]["median_age_hours"] == pytest.approx(age, abs=0.05), name
        if age == 0 and not favours_the_model:
            assert crowd["difference"] == 0, name


@pytest.mark.parametrize("name", SAMPLINGS)
def test_neither_the_terminal_nor_the_report_claims_one(run, tmp_path, name):
    study = copying_study(tmp_path, polymarket_download)
    files = history(tmp_path, polymarket_download, SAMPLINGS[name][0])
    code, printed = run("score", study, "--crowd", *files)
    assert (code, run("report", study, "--crowd", *files)[0]) == (0, 0)
    for text in (printed, (study / "report.html").read_text("utf-8")):
        words = " ".join(text.split())
        assert ("the crowd" in words, WIN in words, "the model is better" in words) == (True, False, False)


def test_a_model_that_knows_more_than_fresh_prices_does_win(run, tmp_path):
    (questions,) = save(tmp_path, FORMS[polymarket_download](MARKETS))
    options = QuestionOptions(days_after_open=[3])
    study = write_study(tmp_path / "study", questions, lambda each, _: float(each.outcome), options=options)
    files = history(tmp_path, polymarket_download, every(24, late=40))
    assert json.loads(run("score", study, "--json", "--crowd", *files)[1])["crowd"]["is_beaten"]
    assert WIN in " ".join(run("score", study, "--crowd", *files)[1].split())
