"""What a model has to beat: a guess, the base rate and the crowd. The names are those of `score --json`."""

from collections import Counter
from typing import Any

from pydantic import BaseModel

from .bootstrap import Interval, mean_of
from .intervals import Gap, Resampled, gap, measure
from .items import Item, count_ids


class Part(BaseModel):
    """A part is the Brier score of some of the yes/no questions."""

    questions: int
    ids: int
    brier: float
    interval: Interval
    resampled: Resampled


class Crowd(Gap, Part):
    """This is the crowd's score. The difference is the model's loss less the crowd's."""

    model_brier: float
    """This is the model's score on the same questions."""


class BaseRate(Gap, extra="allow"):
    """The base rate is the best forecast that is the same for every question. Its scores are further keys."""

    forecast: Any
    questions: int

    @property
    def scores(self) -> dict[str, float]:
        return self.model_extra or {}


def part(items: list[Item]) -> Part | None:
    if not items:
        return None
    brier, interval, resampled = measure(items, [item.loss for item in items])
    return Part(
        questions=len(items), ids=count_ids(items), brier=brier, interval=interval, resampled=resampled
    )


def crowd(items: list[Item]) -> Crowd | None:
    """Compare the model with the crowd, on those of the scored items that have one."""
    ours = [item for item in items if item.question.type == "binary" and item.question.crowd is not None]
    theirs = [item.saying(item.question.crowd) for item in ours]
    if not (figures := part(theirs)):
        return None
    return Crowd(**dict(figures), **dict(gap(ours, theirs)), model_brier=means(ours)["brier"])


def base_rate(items: list[Item]) -> BaseRate | None:
    """Find the base rate of the scored items of one pool. It knows their outcomes, so it is hard to beat."""
    sizes = Counter(item.stratum for item in items)
    weights = [1 / sizes[item.stratum] for item in items]  # as the score weighs them
    forecast = items[0].answer_type.base_rate([item.question.outcome for item in items], weights)
    if forecast is None:
        return None
    theirs = [item.saying(forecast) for item in items]
    figures: dict[str, Any] = dict(gap(items, theirs)) | means(theirs)
    return BaseRate(forecast=forecast, questions=len(items), **figures)


def guesses(items: list[Item]) -> list[Item]:
    """Return the items as one who knows nothing would answer them. Some types then have no scores."""
    return [item.saying(item.answer_type.uninformed()) for item in items]


def means(items: list[Item]) -> dict[str, float]:
    return {name: mean_of((item.stratum, item.scores[name]) for item in items) for name in items[0].scores}
