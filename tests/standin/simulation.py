"""Simulated studies whose true Brier score is known."""

import random

from hermes_backsearch.study.scoring.bootstrap import Value, estimate

# The chance is uniform and the forecast is that chance, so the mean of p(1-p) is 1/6.
TRUE_BRIER = 1 / 6


def coverage(studies, questions, horizons=4, grouped=True):
    """The share of 95% intervals that hold the truth. A question's horizons mostly resolve alike."""
    chance, covered = random.Random(1), 0
    for _ in range(studies):
        values = []
        for question in range(questions):
            p, fate = chance.random(), chance.random()
            for horizon in range(horizons):
                outcome = (fate if chance.random() < 0.8 else chance.random()) < p
                values.append(
                    Value("", f"{question}" if grouped else f"{question}/{horizon}", (p - outcome) ** 2)
                )
        low, high = estimate(values).interval
        covered += low <= TRUE_BRIER <= high
    return covered / studies
