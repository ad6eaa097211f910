"""A question whose outcome is a number. The forecast maps five levels to their quantiles."""

import math
import re
from fractions import Fraction
from statistics import fmean
from typing import Annotated, Any

from pydantic import Field, TypeAdapter

from .interface import AnswerType, UnreadableError, VoidError
from .lines import read_object
from .numerals import number_in

LEVELS = ("0.1", "0.25", "0.5", "0.75", "0.9")

_QUANTILES = TypeAdapter(dict[str, Annotated[float, Field(strict=True, allow_inf_nan=False)]])
_EXAMPLE = "Answer: {" + ", ".join(f'"{level}": <number>' for level in LEVELS) + "}"
_LARGEST = 1e100
"""Sums and squares of anything larger could overflow."""
_FAR = 10
_SCALE = re.compile(r"\b(?:thousand|million|billion|trillion)", re.IGNORECASE)
_BEYOND = {"below_lower_bound": 0, "above_upper_bound": 1}


class Number(AnswerType):
    spellings = "number num numeric discrete continuous"
    task = "The answer to the question is a number. Estimate five quantiles of it."
    title = "numeric"
    loss, loss_title = "pinball", "pinball loss"
    figure = "interval.html"
    form = (
        "End with one line that gives the values which the number has a 10%, 25%, 50%, 75% and 90% chance of "
        f"staying below. Use this form:\n{_EXAMPLE}"
    )
    last_line = f"`{_EXAMPLE}`"

    def shown(self) -> dict[str, str]:
        span = " to ".join(f"{each:.15g}" for each in self.format.range or ())
        if self.format.zero_point is not None:
            span += ", on a logarithmic scale"
        is_open_below, is_open_above = self.format.open_bounds
        if is_open_below:
            span += ". The lower bound is open, so the number may be below it"
        if is_open_above:
            span += ". The upper bound is open, so the number may be above it"
        return {"Range": span, "Unit": self.format.unit}

    def read(self, reply: str) -> dict[str, float]:
        given = read_object(reply, _QUANTILES)
        quantiles = {key.rstrip("0"): value for key, value in given.items()}
        if len(given) != len(LEVELS) or quantiles.keys() != set(LEVELS):
            raise UnreadableError(f"The keys of your answer must be {', '.join(LEVELS)}")
        values = [quantiles[level] for level in LEVELS]
        if max(map(abs, values)) > _LARGEST:
            raise UnreadableError("Your quantiles are too large to be meant")
        if values != sorted(values):
            raise UnreadableError("Your quantiles must not fall as their levels rise")
        return dict(zip(LEVELS, values, strict=True))

    def doubt(self, forecast: dict[str, float], reply: str) -> str | None:
        if _SCALE.search(reply.rpartition("}")[2]):
            return "Your quantiles must be written out in full, in the question's own unit"
        low, high = self.format.range or (-math.inf, math.inf)
        least, most = forecast[LEVELS[0]], forecast[LEVELS[-1]]
        if most < low:
            nearest, bound = most, low
        elif least > high:
            nearest, bound = least, high
        else:
            return None
        small, large = sorted((abs(nearest), abs(bound)))
        if abs(nearest - bound) > high - low or 0 < _FAR * small < large:
            return (
                f"All your quantiles lie far outside the range of {low:.15g} to {high:.15g}. Check their unit"
            )
        return None

    @property
    def pool(self) -> str:
        return "number" if self.format.range else "number_unscaled"

    def outcome(self, value: object) -> float:
        if (end := _BEYOND.get(str(value).strip().lower())) is not None:
            if not self.format.range:
                raise VoidError
            return self.format.range[end]
        if (number := number_in(value)) is None:
            raise ValueError("is not a plain number")
        return number

    def scores(self, forecast: dict[str, float], outcome: float) -> dict[str, float]:
        actual = self._position(outcome)
        quantiles = {level: self._position(forecast[level]) for level in LEVELS}
        loss = fmean(_pinball(float(level), quantile, actual) for level, quantile in quantiles.items())
        is_covered = quantiles[LEVELS[0]] <= actual <= quantiles[LEVELS[-1]]
        return {"pinball": loss, "coverage": float(is_covered)}

    def uninformed(self) -> dict[str, float] | None:
        if not self.format.range:
            return None
        (low, high), zero = self.format.range, self.format.zero_point
        if zero is None:
            return {level: low + float(level) * (high - low) for level in LEVELS}
        return {
            level: zero + (low - zero) * ((high - zero) / (low - zero)) ** float(level) for level in LEVELS
        }

    def base_rate(self, outcomes: list[float], weights: list[float]) -> dict[str, float] | None:
        if self.format.range:
            return None
        ordered = sorted(outcomes)
        return {level: ordered[math.ceil(Fraction(level) * len(ordered)) - 1] for level in LEVELS}

    def _position(self, value: float) -> float:
        """Place a value from 0 to 1 along the range, on its own scale. Without a range it stays as it is."""
        if not self.format.range:
            return _bounded(value)
        (low, high), zero = self.format.range, self.format.zero_point
        value = min(max(value, low), high)
        if zero is None:
            return (value - low) / (high - low)
        return math.log((value - zero) / (low - zero)) / math.log((high - zero) / (low - zero))

    def average(self, forecasts: list[dict[str, float]]) -> dict[str, float]:
        return {level: fmean(_bounded(each[level]) for each in forecasts) for level in LEVELS}

    def distance(self, forecast: dict[str, float], other: dict[str, float]) -> float:
        """Return the largest shift of a quantile, as a share of the range or of all that the two span."""
        ours, theirs = ([self._position(each[level]) for level in LEVELS] for each in (forecast, other))
        shift = max(abs(a - b) for a, b in zip(ours, theirs, strict=True))
        if self.format.range or not shift:
            return shift
        return shift / (max(*ours, *theirs) - min(*ours, *theirs))

    def cells(self, forecast: dict[str, float]) -> dict[str, Any]:
        return {f"q_{level}": forecast[level] for level in LEVELS}

    def in_words(self, forecast: dict[str, float]) -> str:
        return f"{_short(forecast['0.5'])} ({_short(forecast['0.1'])} to {_short(forecast['0.9'])})"

    def spread(self, forecasts: list[dict[str, float]]) -> str:
        medians = [each["0.5"] for each in forecasts]
        return " to ".join(dict.fromkeys(map(_short, (min(medians), max(medians)))))

    def outcome_in_words(self, outcome: float) -> str:
        return f"{_short(outcome)} {self.format.unit}".strip()

    def drawing(self, forecast: dict[str, float], outcome: float | None) -> dict[str, tuple[float, str]]:
        """Return each point's place on the axis, in percent, and its label."""
        points = self.average([forecast])
        if outcome is not None:
            points["outcome"] = _bounded(outcome)
        values = [*points.values(), *(self.format.range or ())]
        if self.format.range and self.format.zero_point is not None:
            points |= dict(zip(("start", "end"), self.format.range, strict=True))
            return {name: (100 * self._position(value), _short(value)) for name, value in points.items()}
        start, end = min(values), max(values)
        points |= {"start": start, "end": end}
        if start == end:
            return {name: (50, _short(value)) for name, value in points.items()}
        return {
            name: (100 * (value - start) / (end - start), _short(value)) for name, value in points.items()
        }


def _pinball(level: float, quantile: float, actual: float) -> float:
    if actual < quantile:
        return (quantile - actual) * (1 - level)
    return (actual - quantile) * level


def _bounded(value: float) -> float:
    """Keep a value from overflowing a sum. An outcome, or a stored forecast, can be any number."""
    return min(max(value, -_LARGEST), _LARGEST)


def _short(value: float) -> str:
    if 1e5 <= abs(value) < 1e15:
        return f"{value:,.0f}"
    return f"{value:,.6g}"
