"""A mean with its 95% interval, where values come in groups that are not independent within."""

import math
import random
from collections import defaultdict
from collections.abc import Iterable
from statistics import NormalDist, fmean
from typing import NamedTuple

RESAMPLES = 2_000
MIN_GROUPS = 5
_SEED = 0


class Value(NamedTuple):
    stratum: str
    group: str
    value: float


class Estimate(NamedTuple):
    mean: float
    interval: tuple[float, float] | None
    """None if a stratum has too few groups to tell."""


def mean_of(values: Iterable[Value]) -> float:
    """The mean of the strata's means."""
    return fmean(map(_mean, _strata(values)))


def estimate(values: Iterable[Value]) -> Estimate:
    """Whole groups are resampled, within each stratum."""
    strata = _strata(values)
    mean, fewest = fmean(map(_mean, strata)), min(map(len, strata))
    if fewest < MIN_GROUPS:
        return Estimate(mean, None)
    chance = random.Random(_SEED)
    means = sorted(
        fmean(_mean(chance.choices(each, k=len(each))) for each in strata) for _ in range(RESAMPLES)
    )
    tail = int(_tail_share(fewest) * RESAMPLES)
    return Estimate(mean, (means[tail], means[-1 - tail]))


def _strata(values: Iterable[Value]) -> list[list[tuple[float, int]]]:
    """Each group's total and count, in an order that does not depend on how the values came."""
    strata: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for stratum, group, value in sorted(values):
        strata[stratum][group].append(value)
    return [[(math.fsum(each), len(each)) for each in groups.values()] for groups in strata.values()]


def _mean(groups: list[tuple[float, int]]) -> float:
    totals, counts = zip(*groups, strict=True)
    return float(sum(totals) / sum(counts))


def _tail_share(groups: int) -> float:
    """Plain 2.5% tails are too narrow for few groups, so they are widened as Student's t would be."""
    z, freedom = NormalDist().inv_cdf(0.975), groups - 1
    t = z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)
    return NormalDist().cdf(-t * math.sqrt(groups / freedom))
