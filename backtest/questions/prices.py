"""Price histories, and the price in them that is a question's crowd.

`price_file.py` reads a file, `price_names.py` finds its questions, and `price_columns.py` makes sure of what
its prices mean.
"""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime, time, timedelta
from itertools import islice
from operator import attrgetter
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from .errors import Fault, RowError, StudyError, refuse
from .lifetimes import last_instant
from .price_columns import check_one_series, of_the_community, sides_of
from .price_file import HEADING, QUANTITY, PriceFile, Roles
from .price_names import FILE_NAME, Match, Names
from .probabilities import read_probabilities
from .question import Question

_GRACE = timedelta(minutes=5)
"""A day's closing price is stamped just after midnight."""
_TIME = attrgetter("time")
_OF_KALSHI = re.compile("kalshi|ticker", re.IGNORECASE)
_CENTS = re.compile(r"[1-9]\d?[.,]\d+")


class Price(NamedTuple):
    """The market's probability of Yes at one time."""

    time: datetime
    """In UTC. A price that has only a day stands at the last instant of that day."""
    price: float


class Histories:
    def __init__(self, questions: Sequence[Question], roles: Roles) -> None:
        self._names, self._roles = Names([each for each in questions if each.kind != "dataset"]), roles
        self._markets = {each.group: each for each in questions if each.type == "binary"}
        self._prices: dict[str, list[Price]] = defaultdict(list)
        self._whole_series: dict[tuple[str, bool], dict[Path, list[Price]]] = defaultdict(dict)

    def add(self, file: PriceFile) -> bool:
        """Take a file's prices, and tell whether it names any of the questions. Raises StudyError."""
        match = self._names.match(file, self._roles)
        if not match:
            return False
        for (group, is_yes), prices in self._series_in(file, match).items():
            prices.sort()
            if match.heading in (HEADING, FILE_NAME):
                self._check_it_agrees(file.path, prices, group, is_yes)
            self._prices[group] += prices
            self._prices[group].sort()
        return True

    def crowd_of(self, question: Question) -> Price | None:
        """Return the last price by the end of the cutoff day, or the mean of those that share its time."""
        last = datetime.combine(question.as_of + timedelta(days=1), time.min, UTC) + _GRACE
        history = self._prices.get(question.group, [])
        end = bisect_right(history, min(last, question.ended_at or last), key=_TIME)
        if not end:
            return None
        when = history[end - 1].time
        together = history[bisect_left(history, when, key=_TIME) : end]
        return Price(when, round(fmean(each.price for each in together), 12))

    def _series_in(self, file: PriceFile, match: Match) -> dict[tuple[str, bool], list[Price]]:
        """Return the prices of Yes, by their question and by the side that was traded."""
        groups = {name: group for name, (group,) in match.groups.items() if group in self._markets}
        rows = [row for row, name in enumerate(match.cells) if name in groups]
        community = of_the_community(file, rows)
        if community is not None:
            rows = community
        sides = sides_of(file, rows, match, self._names, self._roles)
        keys = [(groups[match.cells[row]], is_yes) for row, is_yes in zip(rows, sides, strict=True)]
        if community is None:
            check_one_series(file, rows, keys)

        probabilities = self._probabilities(file, rows, keys)
        if not all(file.moments[row].time for row in rows):
            _check_order_is_known(file, rows, keys, probabilities)
        series = defaultdict(list)
        for row, (group, is_yes), price in zip(rows, keys, probabilities, strict=True):
            of_yes = price if is_yes else round(1 - price, 12)
            series[group, is_yes].append(Price(last_instant(file.moments[row]), of_yes))
        return series

    def _check_it_agrees(self, path: Path, ours: list[Price], group: str, is_yes: bool) -> None:
        """Refuse two series that differ over one stretch of time. One may be of another market, or of No."""
        for other, theirs in self._whole_series[group, is_yes].items():
            start, end = max(ours[0].time, theirs[0].time), min(ours[-1].time, theirs[-1].time)
            first, second = ({each for each in one if start <= each.time <= end} for one in (ours, theirs))
            if not (first <= second or second <= first):
                raise StudyError(
                    f"{other} and {path} have different prices for {group}. Give only one of them."
                )
        self._whole_series[group, is_yes][path] = ours

    def _probabilities(self, file: PriceFile, rows: list[int], keys: list[tuple[str, bool]]) -> list[float]:
        """Read these rows' prices. All of a column shows its unit, and so do Kalshi's other markets."""
        has_its_titles = any(self._markets[group].cell("yes_sub_title") for group, _ in set(keys))
        is_kalshis = has_its_titles or bool(_OF_KALSHI.search(" ".join([file.path.name, *file.labels])))
        may_be_cents = file.form.may_be_cents or (file.is_wide and is_kalshis)
        read: Sequence[int] = range(len(file.prices))
        if file.is_wide:
            read = list(rows)
            if is_kalshis:
                in_cents = (row for row, cell in enumerate(file.prices) if _CENTS.fullmatch(str(cell)))
                read += islice((row for row in in_cents if not QUANTITY.search(file.labels[HEADING][row])), 1)
        cells = [file.prices[row] for row in read]
        prices, _ = read_probabilities(cells, may_be_cents=may_be_cents, is_kalshis=is_kalshis)
        faults, found = [], {}
        for row, price in zip(read, prices, strict=True):
            if isinstance(price, RowError):
                faults.append(price.at(file.places[row]))
            else:
                found[row] = price
        refuse(file.path, faults)
        return [found[row] for row in rows]


def _check_order_is_known(
    file: PriceFile, rows: list[int], keys: list[tuple[str, bool]], prices: list[float]
) -> None:
    """Refuse a price without a time of day, if its series has another price on that day."""
    days = defaultdict(list)
    for row, key, price in zip(rows, keys, prices, strict=True):
        days[key, file.moments[row].day].append((row, price))
    faults = []
    for quotes in days.values():
        for row, price in [quote for quote in quotes if not file.moments[quote[0]].time][:1]:
            if others := [other for other, its_price in quotes if its_price != price]:
                words = f"has no time of day, and {file.places[others[0]]} has another price for that day"
                faults.append(Fault(file.places[row], "no_time_of_day", words))
    refuse(file.path, faults)
