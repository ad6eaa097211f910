"""What a model has to beat: a guess, the base rate and the crowd. The names are those of `score --json`."""

from collections import Counter
from typing import Any

from pydantic import BaseModel

from .bootstrap import Interval, mean_of
from .intervals import Gap, Resampled, gap, measure
from .items import Item


class Part(BaseModel):
    questions: int
    brier: float
    interval: Interval
    resampled: Resampled


class Crowd(Gap, Part):
    """The difference is the model's loss less the crowd's."""

    model_brier: float
    """The model's, on the same questions."""


class BaseRate(Gap, extra="allow"):
    """The best forecast that is the same for every question. Each of its scores is a further key."""

    forecast: Any
    questions: int

    @property
    def scores(self) -> dict[str, float]:
        return self.model_extra or {}


def part(items: list[Item]) -> Part | None:
    if not items:
        return None
    brier, interval, resampled = measure(items, (item.loss for item in items))
    return Part(questions=len(items), brier=brier, interval=interval, resampled=resampled)


def crowd(items: list[Item]) -> Crowd | None:
    ours = [item for item in items if item.question.type == "binary" and item.question.crowd is not None]
    theirs = [item.saying(item.question.crowd) for item in ours]
    if not (figures := part(theirs)):
        return None
    return Crowd(**dict(figures), **dict(gap(ours, theirs)), model_brier=means(ours)["brier"])


def base_rate(items: list[Item]) -> BaseRate | None:
    """Of scored items in one pool. It knows their outcomes, so it is a little hard to beat."""
    sizes = Counter(item.question.kind for item in items)
    weights = [1 / sizes[item.question.kind] for item in items]  # as the score weighs them
    forecast = items[0].kind.base_rate([item.question.outcome for item in items], weights)
    if forecast is None:
        return None
    theirs = [item.saying(forecast) for item in items]
    figures: dict[str, Any] = dict(gap(items, theirs)) | means(theirs)
    return BaseRate(forecast=forecast, questions=len(items), **figures)


def guesses(items: list[Item]) -> list[Item]:
    """They have no scores where there is no such thing as a guess."""
    return [item.saying(item.kind.uninformed()) for item in items]


def means(items: list[Item]) -> dict[str, float]:
    return {name: mean_of(item.value(item.scores[name]) for item in items) for name in items[0].scores}
