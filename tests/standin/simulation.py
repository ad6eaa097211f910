"""Simulated studies whose true Brier score is known."""

import math
import random
from datetime import UTC, datetime, timedelta
from statistics import NormalDist

from hermes_backsearch.archive.base.dates import NEWS_ARCHIVE_START
from hermes_backsearch.backtest.answers import answer_type
from hermes_backsearch.backtest.questions.question import Question
from hermes_backsearch.backtest.scoring.figures import type_score
from hermes_backsearch.backtest.scoring.items import Item

from .markets import Market

OPENS, STEP = datetime(2026, 1, 13, tzinfo=UTC), timedelta(minutes=30)


def coverage(studies, questions, horizons=4, grouped=True):
    """Return the share of 95% intervals that hold the truth. A question's horizons mostly resolve alike."""

    def items(chance):
        for question in range(questions):
            p, fate = chance.random(), chance.random()
            for horizon in range(horizons):
                outcome = (fate if chance.random() < 0.8 else chance.random()) < p
                yield _item(f"{question}" if grouped else f"{question}/{horizon}", 0, p, outcome)

    # The chance is uniform and the forecast is that chance, so the mean of p(1-p) is 1/6.
    return _share_covered(studies, items, 1 / 6)


def coverage_under_a_daily_shock(studies, days, tickers=6):
    """Return that share where tickers rise or fall by even chances, mostly together, and 70% is forecast."""

    def items(chance):
        for day in range(days):
            shock = chance.gauss(0, math.sqrt(0.9))
            for ticker in range(tickers):
                yield _item(f"{ticker}", day, 0.7, chance.gauss(shock, math.sqrt(0.1)) > 0)

    return _share_covered(studies, items, (0.3**2 + 0.7**2) / 2)


def fair_markets(count, days=4, seed=1):
    """Return markets whose price, at every half hour, is the true chance that a random walk ends above 0."""
    chance, steps, markets = random.Random(seed), timedelta(days) // STEP, []
    for number in range(count):
        level, prices = 0, []
        for step in range(steps):
            price = NormalDist(0, math.sqrt(steps - step)).cdf(level)
            prices.append((OPENS + step * STEP, round(price, 4)))
            level += chance.gauss(0, 1)
        closes = OPENS + timedelta(days)
        markets.append(Market(number, f"m{number}", f"Walk {number}?", OPENS, closes, level > 0, prices))
    return markets


def _share_covered(studies, items, truth):
    chance = random.Random(1)
    intervals = (type_score([*items(chance)]).interval for _ in range(studies))
    return sum(low <= truth <= high for low, high in intervals) / studies


def _item(group, day, forecast, outcome):
    as_of = NEWS_ARCHIVE_START + timedelta(days=day)
    question = Question(id=group, group=group, as_of=as_of, question="", message="", outcome=int(outcome))
    return Item(question, answer_type(question), "binary", [], [forecast])
