"""A mean with its 95% interval, where values come in groups that are not independent within."""

import math
import random
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import NormalDist, fmean
from typing import NamedTuple

RESAMPLES = 2_000
MIN_GROUPS = 5
MAX_RESAMPLED_GROUPS = 1_000
"""The resampled means of more groups are as good as normal, and a formula gives their spread."""
Z = NormalDist().inv_cdf(0.975)
_SEED = 0

Interval = tuple[float, float] | None


class Value(NamedTuple):
    stratum: str
    group: str
    value: float


class _Stratum(NamedTuple):
    """The sum and the number of a stratum's values in each group."""

    totals: list[float]
    counts: list[int]

    def mean(self, groups: Sequence[int]) -> float | None:
        count = sum(map(self.counts.__getitem__, groups))
        if not count:
            return None
        return sum(map(self.totals.__getitem__, groups)) / count

    def groups_with_values(self) -> int:
        return len(self.counts) - self.counts.count(0)

    def pulls(self) -> list[float]:
        """Return how far each group moves the mean."""
        count = sum(self.counts)
        mean = math.fsum(self.totals) / count
        return [(total - mean * size) / count for total, size in zip(self.totals, self.counts, strict=True)]


def mean_of(values: Iterable[tuple[str, float]]) -> float:
    """Return the mean of the strata's means. Each value comes after the name of its stratum."""
    strata = defaultdict(list)
    for stratum, value in values:
        strata[stratum].append(value)
    return fmean(map(fmean, strata.values()))


def estimate(values: Sequence[Value]) -> tuple[float, Interval]:
    """Return the mean, and an interval from resampling whole groups unless a stratum has too few."""
    mean, urns = mean_of((each.stratum, each.value) for each in values), _urns(values)
    strata = [stratum for urn in urns for stratum in urn]
    fewest = min(stratum.groups_with_values() for stratum in strata)
    if fewest < MIN_GROUPS:
        return mean, None
    if fewest > MAX_RESAMPLED_GROUPS:
        pulls = (sum(each) for urn in urns for each in zip(*map(_Stratum.pulls, urn), strict=True))
        margin = Z * math.hypot(*pulls) / len(strata)
        return mean, (mean - margin, mean + margin)
    chance = random.Random(_SEED)
    means = sorted(_resampled_mean(urns, chance) for _ in range(RESAMPLES))
    tail = int(_tail_share(fewest) * RESAMPLES)
    return mean, (means[tail], means[-1 - tail])


def _urns(values: Sequence[Value]) -> list[list[_Stratum]]:
    """Give each stratum an urn of its own to draw from, unless a group, such as a day, lies in several.

    The order does not depend on how the values came.
    """
    cells = defaultdict(list)
    for stratum, group, value in values:
        cells[stratum, group].append(value)
    strata = sorted({stratum for stratum, _ in cells})
    strata_of_urns = [[stratum] for stratum in strata]
    if len(cells) > len({group for _, group in cells}):
        strata_of_urns = [strata]
    urns = []
    for together in strata_of_urns:
        groups = sorted({group for stratum, group in cells if stratum in together})
        rows = ([cells.get((stratum, group), []) for group in groups] for stratum in together)
        urns.append([_Stratum([*map(math.fsum, row)], [*map(len, row)]) for row in rows])
    return urns


def _resampled_mean(urns: list[list[_Stratum]], chance: random.Random) -> float:
    means = []
    for urn in urns:
        size = len(urn[0].counts)
        drawn = chance.choices(range(size), k=size)
        means += [mean for stratum in urn if (mean := stratum.mean(drawn)) is not None]
    return fmean(means)


def _tail_share(groups: int) -> float:
    """Return the share to cut from each end. For few groups it is under 2.5%, as by Student's t."""
    z, freedom = Z, groups - 1
    t = z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)
    return NormalDist().cdf(-t * math.sqrt(groups / freedom))
