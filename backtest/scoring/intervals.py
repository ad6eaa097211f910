"""What is resampled for an interval, and what a difference shows. The names are those of `score --json`."""

import math
from collections import Counter
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

from pydantic import BaseModel, Field

from ...archive.base.text import counting
from .bootstrap import MIN_GROUPS, Interval, Value, Z, estimate
from .items import Item, count_episodes, count_ids

_POWER = 0.8
_NO_DIFFERENCE = 1e-9
_WITHIN_REACH = 10
"""To need more than so many times the questions means that the difference is too small to judge by."""


class Resampled(BaseModel):
    by: str
    """Either `question`, `as_of`, or the column of --cluster."""
    count: int

    def in_words(self) -> str:
        if self.by == "question":
            return counting(self.count, "question")
        if self.by == "as_of":
            return counting(self.count, "cutoff")
        return f"{counting(self.count, 'value')} of {self.by}"


class Measure(NamedTuple):
    mean: float
    interval: Interval
    resampled: Resampled


class Gap(BaseModel):
    """One forecaster's loss less another's, item by item. Below zero, the first is better."""

    difference: float | None = None
    difference_interval: Interval = None
    difference_resampled: Resampled | None = None
    questions_to_tell: int | None = None
    ids_to_tell: int | None = Field(default=None, exclude=True)
    """The same number in ids, if a study of that size is within reach."""
    doubt: str | None = None
    """A clause that says why the difference may mislead, even if it is beyond chance."""

    @property
    def could_be_chance(self) -> bool:
        if not (self.difference_interval and self.has_a_sign):
            return True
        low, high = self.difference_interval
        return low <= 0 <= high

    @property
    def has_a_sign(self) -> bool:
        return abs(self.difference or 0) >= _NO_DIFFERENCE

    @property
    def is_lower(self) -> bool:
        return (self.difference or 0) <= -_NO_DIFFERENCE

    @property
    def is_clearly_lower(self) -> bool:
        return self.is_lower and not self.could_be_chance

    def flipped(self) -> "Gap":
        """Return the gap as the other forecaster has it."""
        flipped = Gap(**{name: getattr(self, name) for name in Gap.model_fields})
        # Subtracting from 0 never gives -0.0, as a minus sign would.
        flipped.difference = 0 - (self.difference or 0)
        if self.difference_interval:
            low, high = self.difference_interval
            flipped.difference_interval = 0 - high, 0 - low
        return flipped

    def against(self, rival: str) -> str:
        """Return the end of a sentence that starts with "the forecasts were"."""
        if not self.has_a_sign:
            return f"no better and no worse than {rival}"
        way = "better" if self.is_lower else "worse"
        if not self.difference_interval:
            return f"{way} than {rival}, but there are too few to rule out chance"
        if self.could_be_chance:
            return f"{way} than {rival}, but that could be chance"
        return f"clearly {way} than {rival}"

    def what_would_tell(self) -> str | None:
        if self.doubt or not (self.ids_to_tell and self.difference_resampled):
            return None
        start = f"About {self.ids_to_tell:,} questions would tell"
        if self.difference_resampled.by == "question":
            return f"{start}."
        if self.difference_resampled.by == "as_of":
            return f"{start}, if they bring new cutoffs."
        return f"{start}, if they bring new clusters."


def measure(items: list[Item], figures: Sequence[float]) -> Measure:
    """Return the mean of a figure for each item. --cluster can widen its interval, and never narrows it."""
    default = _by_group_or_day(items, figures, [item.question.group for item in items], "question")
    column = items[0].cluster_column
    if not (column and default.interval):
        return default
    clustered = _by_group_or_day(items, figures, [item.cluster for item in items], column)
    if not clustered.interval:
        return clustered
    ends = [*default.interval, *clustered.interval]
    return _wider(clustered, default)._replace(interval=(min(ends), max(ends)))


def gap(ours: list[Item], theirs: list[Item]) -> Gap:
    mean, interval, resampled = measure(ours, [a.loss - b.loss for a, b in zip(ours, theirs, strict=True)])
    found = Gap(difference=mean, difference_interval=interval, difference_resampled=resampled)
    if interval and found.could_be_chance and found.has_a_sign:
        error = _width(interval) / 2 / Z
        growth = (error * (Z + NormalDist().inv_cdf(_POWER)) / mean) ** 2
        found.questions_to_tell = _to_two_figures(len(ours) * growth)
        if growth <= _WITHIN_REACH:
            found.ids_to_tell = _to_two_figures(count_ids(ours) * growth)
    return found


def gap_between_studies(ours: list[Item], theirs: list[Item], names: tuple[str, str]) -> Gap:
    """Return the gap, with a doubt if it rests on guesses, as when a server cut replies short."""
    found = gap(ours, theirs)
    if found.could_be_chance:
        return found
    answered = [[item.without_guesses() for item in items] for items in (ours, theirs)]
    guesses = (
        count_episodes(ours) - count_episodes(answered[0]),
        count_episodes(theirs) - count_episodes(answered[1]),
    )
    if not any(guesses):
        return found
    pairs = [(a, b) for a, b in zip(*answered, strict=True) if a.forecasts and b.forecasts]
    rest = Gap()
    if pairs:
        rest = gap([a for a, _ in pairs], [b for _, b in pairs])
    if rest.could_be_chance or rest.is_lower != found.is_lower:
        counts = " and ".join(
            f"{count:,} in {name}" for count, name in zip(guesses, names, strict=True) if count
        )
        found.doubt = (
            f"the difference does not hold without the episodes that were scored as guesses ({counts})"
        )
    return found


def _by_group_or_day(items: list[Item], figures: Sequence[float], groups: list[str], by: str) -> Measure:
    """Resample the groups, and the cutoffs too if many are shared, since a day's news moves all of them."""
    by_group = _resample(items, figures, groups, by)
    days = [str(item.question.as_of) for item in items]
    groups_on_day = Counter(day for day, _ in set(zip(days, groups, strict=True)))
    shared_days = [day for day, count in groups_on_day.items() if count > 1]
    if not by_group.interval or len(shared_days) < MIN_GROUPS:
        return by_group
    return _wider(by_group, _resample(items, figures, days, "as_of"))


def _resample(items: list[Item], figures: Sequence[float], groups: list[str], by: str) -> Measure:
    values = [
        Value(item.stratum, group, figure) for item, group, figure in zip(items, groups, figures, strict=True)
    ]
    mean, interval = estimate(values)
    return Measure(mean, interval, Resampled(by=by, count=len(set(groups))))


def _wider(first: Measure, second: Measure) -> Measure:
    return max(first, second, key=lambda each: _width(each.interval))


def _width(interval: Interval) -> float:
    if not interval:
        return 0
    return interval[1] - interval[0]


def _to_two_figures(count: float) -> int:
    whole = math.ceil(count)
    return round(whole, 2 - len(str(whole)))
