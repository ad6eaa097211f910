"""What is resampled for an interval, and what a difference shows. The names are those of `score --json`."""

import math
from collections import Counter
from collections.abc import Iterable
from statistics import NormalDist
from typing import NamedTuple

from pydantic import BaseModel

from ...archive.base.text import counting
from .bootstrap import MIN_GROUPS, Interval, Value, Z, estimate
from .items import Item

_POWER = 0.8
_TOO_MANY = 1_000_000
_NO_DIFFERENCE = 1e-9


class Resampled(BaseModel):
    by: str
    """`question`, `as_of`, or the column of --cluster."""
    count: int

    def in_words(self) -> str:
        if noun := {"question": "question", "as_of": "cutoff"}.get(self.by):
            return counting(self.count, noun)
        return f"{counting(self.count, 'value')} of {self.by}"


class Measure(NamedTuple):
    mean: float
    interval: Interval
    resampled: Resampled


class Gap(BaseModel):
    """One forecaster's loss less another's, question by question. Below zero, the first is better."""

    difference: float | None = None
    difference_interval: Interval = None
    difference_resampled: Resampled | None = None
    questions_to_tell: int | None = None
    """If it could be chance: how many such questions would show a true difference of this size."""

    @property
    def could_be_chance(self) -> bool:
        return not self.difference_interval or self.difference_interval[0] <= 0 <= self.difference_interval[1]

    def flipped(self) -> "Gap":
        interval = self.difference_interval
        return Gap(
            difference=0 - (self.difference or 0),
            difference_interval=interval and (0 - interval[1], 0 - interval[0]),
            difference_resampled=self.difference_resampled,
            questions_to_tell=self.questions_to_tell,
        )

    def against(self, rival: str) -> str:
        """To follow "the forecasts were"."""
        difference = self.difference or 0
        if abs(difference) < _NO_DIFFERENCE:
            return f"no better and no worse than {rival}"
        way = f"{'better' if difference < 0 else 'worse'} than {rival}"
        if not self.difference_interval:
            return f"{way}, but there are too few to rule out chance"
        return f"{way}, but that could be chance" if self.could_be_chance else f"clearly {way}"

    def what_would_tell(self) -> str:
        """A sentence, or nothing."""
        if not (self.questions_to_tell and self.difference_resampled):
            return ""
        if self.questions_to_tell > _TOO_MANY:
            return "It would take more than a million questions to tell."
        by = self.difference_resampled.by
        more = "" if by == "question" else f", if they bring new {'cutoffs' if by == 'as_of' else 'clusters'}"
        return f"About {self.questions_to_tell:,} questions would tell{more}."


def measure(items: list[Item], figures: Iterable[float]) -> Measure:
    """The mean of a figure for each item. One day's news moves all that is asked on that day together."""
    values = [item.value(figure) for item, figure in zip(items, figures, strict=True)]
    found = _measure(values, items[0].cluster_column or "question")
    days = Counter(day for day, _ in {(item.question.as_of, item.cluster) for item in items})
    if not found.interval or sum(count > 1 for count in days.values()) < MIN_GROUPS:
        return found
    by_day = [each._replace(group=str(item.question.as_of)) for item, each in zip(items, values, strict=True)]
    return max(found, _measure(by_day, "as_of"), key=lambda each: _width(each.interval))


def gap(ours: list[Item], theirs: list[Item]) -> Gap:
    mean, interval, resampled = measure(ours, (a.loss - b.loss for a, b in zip(ours, theirs, strict=True)))
    found = Gap(difference=mean, difference_interval=interval, difference_resampled=resampled)
    if interval and found.could_be_chance and abs(mean) >= _NO_DIFFERENCE:
        error = _width(interval) / 2 / Z
        needed = math.ceil(len(ours) * (error * (Z + NormalDist().inv_cdf(_POWER)) / mean) ** 2)
        found.questions_to_tell = round(needed, 2 - len(str(needed)))
    return found


def _measure(values: list[Value], by: str) -> Measure:
    return Measure(*estimate(values), Resampled(by=by, count=len({each.group for each in values})))


def _width(interval: Interval) -> float:
    return interval[1] - interval[0] if interval else 0
