"""A mean with its 95% interval, where values come in groups that are not independent within."""

import math
import random
from collections import defaultdict
from collections.abc import Iterable
from statistics import NormalDist, fmean
from typing import NamedTuple

RESAMPLES = 2_000
MIN_GROUPS = 5
MAX_RESAMPLED_GROUPS = 1_000
"""With more, the resampled means are as good as normal, and a formula gives their spread."""
_SEED = 0
_Z = NormalDist().inv_cdf(0.975)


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
    if fewest > MAX_RESAMPLED_GROUPS:
        margin = _Z * math.sqrt(sum(map(_variance, strata))) / len(strata)
        return Estimate(mean, (mean - margin, mean + margin))
    chance = random.Random(_SEED)
    means = sorted(
        fmean(_mean(chance.choices(each, k=len(each))) for each in strata) for _ in range(RESAMPLES)
    )
    tail = int(_tail_share(fewest) * RESAMPLES)
    return Estimate(mean, (means[tail], means[-1 - tail]))


def _strata(values: Iterable[Value]) -> list[list[complex]]:
    """Each group as its total plus i times its count, so that one `sum` adds up both.

    The order does not depend on how the values came.
    """
    strata: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for stratum, group, value in sorted(values):
        strata[stratum][group].append(value)
    return [[complex(math.fsum(each), len(each)) for each in groups.values()] for groups in strata.values()]


def _mean(groups: list[complex]) -> float:
    whole = sum(groups)
    return whole.real / whole.imag


def _variance(groups: list[complex]) -> float:
    """Of the mean, as resampling the groups would find it."""
    mean = _mean(groups)
    return math.fsum((each.real - mean * each.imag) ** 2 for each in groups) / sum(groups).imag ** 2


def _tail_share(groups: int) -> float:
    """Plain 2.5% tails are too narrow for few groups, so they are widened as Student's t would be."""
    z, freedom = _Z, groups - 1
    t = z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)
    return NormalDist().cdf(-t * math.sqrt(groups / freedom))
