"""Reads a price history, which has the columns id, time and price."""

from collections import defaultdict
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path
from typing import NamedTuple

from ...archive.base.dates import today
from .cells import FileRow, headings_in, identifier, squashed
from .errors import Fault, RowError, refuse, unusable
from .headings import HEADINGS
from .moments import FIRST_YEAR, Moment, read_moments
from .probabilities import read_probabilities
from .publishers import unwrapped
from .tables import read_table

# The first heading of each role that the file has is read.
_HEADINGS = {
    "id": (*HEADINGS["id"].split(), "ticker"),
    "time": ("time", "timestamp", "datetime", "date"),
    "price": ("price", "probability"),
}


class Price(NamedTuple):
    """A price is the market's probability of Yes at one time."""

    time: datetime
    """The time is in UTC. A price that has only a day stands at the last instant of that day."""
    price: float


class _Quote(NamedTuple):
    place: str
    moment: Moment
    price: float


def read_prices(path: Path, encoding: str | None = None) -> dict[str, list[Price]]:
    """Return each id's prices, oldest first. A row without a price is passed over. Raises StudyError."""
    rows = read_table(path, [name for names in _HEADINGS.values() for name in names], encoding).rows
    if not rows[0].column(_HEADINGS["time"]):  # These are pages of an API's reply.
        rows = [inner for row in rows for inner in unwrapped(row)]
    id_heading, time_heading, price_heading = (_heading(path, rows, role) for role in _HEADINGS)
    rows = [row for row in rows if row.get(price_heading) is not None]
    if not rows:
        raise unusable(path, "none of its rows has a price")
    moments = read_moments([row.get(time_heading) for row in rows], "time")
    prices, _ = read_probabilities([row.get(price_heading) for row in rows])

    quotes: dict[str, list[_Quote]] = defaultdict(list)
    faults = []
    tomorrow = today() + timedelta(days=1)  # It has begun in some time zones.
    for row, moment, price in zip(rows, moments, prices, strict=True):
        name = row.get(id_heading)
        if name is None:
            faults.append(Fault(row.place, "no_id", "has no id"))
        elif isinstance(moment, RowError):
            faults.append(moment.at(row.place))
        elif moment is None or moment.day.year < FIRST_YEAR:
            faults.append(Fault(row.place, "no_time", "has no time, or one that cannot be meant"))
        elif moment.day > tomorrow:
            words = f"has a price for {moment.day}, which is still ahead; write the time as YYYY-MM-DD"
            faults.append(Fault(row.place, "future", words))
        elif isinstance(price, RowError):
            faults.append(price.at(row.place))
        else:
            quotes[identifier(name)].append(_Quote(row.place, moment, price))

    histories = {name: _in_order(each, faults) for name, each in quotes.items()}
    refuse(path, faults)
    return histories


def _heading(path: Path, rows: list[FileRow], role: str) -> str:
    present = headings_in(rows)
    for name in _HEADINGS[role]:
        if squashed(name) in present:
            return present[squashed(name)]
    raise unusable(path, f"it has no column named {role}. A price history needs id, time and price")


def _in_order(quotes: list[_Quote], faults: list[Fault]) -> list[Price]:
    """Sort one id's prices, and add a fault wherever it cannot be told which of two came later."""
    by_time: dict[datetime, _Quote] = {}
    for quote in quotes:
        first = by_time.setdefault(quote.moment.time or _end_of(quote.moment.day), quote)
        if first.price != quote.price:
            words = f"has another price than {first.place} for the same id and time; keep one of them"
            faults.append(Fault(quote.place, "two_prices", words))

    prices = []
    before: _Quote | None = None
    for when, quote in sorted(by_time.items()):
        is_same_day = before and before.moment.day == quote.moment.day
        if before and is_same_day and not quote.moment.time and before.price != quote.price:
            words = f"has no time of day, so it could be before or after {before.place}; give it one"
            faults.append(Fault(quote.place, "no_time_of_day", words))
        prices.append(Price(when, quote.price))
        before = quote
    return prices


def _end_of(day: date) -> datetime:
    return datetime.combine(day, time.max, UTC)
