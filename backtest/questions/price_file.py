"""A file of prices, in whatever shape it was saved, as one row for each price."""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

from ...archive.base.dates import today
from .cells import FileRow, headings_in, headings_in_words, identifier, is_missing, nested_cells, squashed
from .errors import Fault, RowError, refuse, unusable
from .moments import FIRST_YEAR, Moment, read_moments
from .tables import read_table

Roles = Mapping[str, list[str]]
"""The headings that --column gives to each role."""

HEADING = "the heading"
"""In a file with a column for each market, this column holds the heading over each price."""


class Form(NamedTuple):
    """What the heading of a column of prices says about them."""

    is_of_yes: bool = False
    """The price is that of Yes, whichever side was bought."""
    is_the_markets: bool = False
    """All traders move this one price, so nothing about a trader can change its meaning."""
    may_be_cents: bool = False
    times: tuple[str, ...] = ()
    """Beside another price, such a heading could be for when a market was made or a candle began."""


_FORMS = {
    "yes_price_dollars": Form(is_of_yes=True, is_the_markets=True, times=("created_time",)),
    "yes_price": Form(is_of_yes=True, is_the_markets=True, may_be_cents=True, times=("created_time",)),
    "price.close_dollars": Form(is_of_yes=True, is_the_markets=True),
    "price.close": Form(is_of_yes=True, is_the_markets=True, may_be_cents=True),
    "prob_after": Form(is_of_yes=True, is_the_markets=True, times=("created_time",)),
    "probability_yes": Form(is_of_yes=True, times=("start_time",)),
    "price": Form(),
    "probability": Form(),
    "p": Form(),
}
_TIMES = ("end_period_ts", "time", "timestamp", "timestamp_utc", "t", "ts", "datetime", "date", "date_utc")
_OWN_TIMES = ("created_time", "start_time")
_PLAIN_LISTS = ("history", "prices", "trades", "bets", "markets", "candlesticks", "results")
QUANTITY = re.compile(
    r"^(?!is |.*\bside\b).*"
    r"\b(size|volume|amount|shares|count|fees?|liquidity|interest|bid|ask|price|prob|probability|block)\b"
)
NUMBER = re.compile(r"[-$]?[.,]?\d")


class PriceFile(NamedTuple):
    """Each list has an entry for each price."""

    path: Path
    form: Form
    headings: list[str]
    places: list[str]
    moments: list[Moment]
    prices: list[object]
    labels: dict[str, list[str]]
    """The columns that could say what a price is of, with each cell as `label` spells it."""
    first_label: str
    """The first cell of the first of those columns, as it was written."""

    @property
    def is_wide(self) -> bool:
        return HEADING in self.labels


def label(value: object) -> str:
    if value is None:
        return ""
    return " ".join(unicodedata.normalize("NFKC", identifier(value)).casefold().split())


def words_of(heading: str) -> str:
    """Return `outcomeIndex` or `Outcome_Index` as `outcome index`."""
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", heading).lower()


def named(roles: Roles, role: str, headings: Sequence[str]) -> list[str]:
    chosen = set(map(squashed, roles.get(role, [])))
    return [heading for heading in headings if squashed(heading) in chosen]


def read_price_file(path: Path, encoding: str | None, roles: Roles) -> PriceFile:
    """Read a file, and pass over its cells that hold no price. Raises StudyError."""
    times, prices = [*roles.get("time", []), *_TIMES, *_OWN_TIMES], [*roles.get("price", []), *_FORMS]
    sheet = read_table(path, ("id", "data", *times, *prices), encoding, needs="time")
    rows = [flat for row in sheet.rows for flat in _flat(row, times, prices)]
    headings = list(headings_in(rows).values())
    header = FileRow("", dict.fromkeys(headings))

    price = header.column(prices)
    form = next((form for name, form in _FORMS.items() if squashed(name) == squashed(price or "")), Form())
    time = header.column([*roles.get("time", []), *form.times, *_TIMES])
    if rows and not time:
        cure = "Name one with --column time=HEADING"
        raise unusable(path, f"it has no column named time. It has {headings_in_words(headings)}. {cure}")
    spent = {*map(squashed, [*times, *roles.get("ignore", [])]), squashed(price or "")}
    others = [heading for heading in headings if squashed(heading) not in spent]

    if price:
        cells, labels = [row.get(price) for row in rows], {}
        rows = [row for row, cell in zip(rows, cells, strict=True) if cell is not None]
        cells = [cell for cell in cells if cell is not None]
        chosen = named(roles, "id", others) + named(roles, "side", others)
        others = [heading for heading in others if heading in chosen or not _is_a_quantity(heading, rows)]
    else:
        markets = {heading: label(heading) for heading in others if _has_a_number(heading, rows)}
        others = [heading for heading in others if heading not in markets]
        priced = [(row, name) for row in rows for name in markets if not is_missing(row.cells.get(name))]
        rows, cells = [row for row, _ in priced], [row.cells[name] for row, name in priced]
        labels = {HEADING: [markets[name] for _, name in priced]}
    labels |= {heading: _labels_in(heading, rows) for heading in others}
    moments = _moments(path, time or "", rows)
    first = next((str(row.get(*others) or "") for row in rows), "")
    return PriceFile(path, form, headings, [row.place for row in rows], moments, cells, labels, first)


def _flat(row: FileRow, times: list[str], prices: list[str]) -> Iterator[FileRow]:
    """Yield the rows that an API's reply holds, each with the cells around it, such as its ticker."""
    if {dict, list}.isdisjoint(map(type, row.cells.values())):
        yield row
        return
    every = row.cells | dict(nested_cells(row.cells))
    cells = {name: cell for name, cell in every.items() if not isinstance(cell, dict | list)}
    lists = {name: cell for name, cell in row.cells.items() if isinstance(cell, list)}
    lists = {name: items for name, items in lists.items() if all(isinstance(each, dict) for each in items)}
    if not lists or (row.column(times) and row.column(prices)):
        yield FileRow(row.place, cells)
        return
    its_own = set(map(squashed, times + prices))  # such as when the reply was saved
    around = {name: cell for name, cell in cells.items() if squashed(name) not in its_own}
    for name, items in lists.items():
        if len(lists) > 1 or name not in _PLAIN_LISTS:  # A list may be named after its market, or its side.
            around["list"] = name
        for number, item in enumerate(items, 1):
            yield from _flat(FileRow(f"{row.place}, {name} {number}", around | item), times, prices)


def _has_a_number(heading: str, rows: list[FileRow]) -> bool:
    return any(NUMBER.match(str(row.get(heading))) for row in rows)


def _is_a_quantity(heading: str, rows: list[FileRow]) -> bool:
    return bool(QUANTITY.search(words_of(heading))) and _has_a_number(heading, rows)


def _labels_in(heading: str, rows: list[FileRow]) -> list[str]:
    spelt: dict[object, str] = {}  # The rows share each text, which saves memory as well as time.
    cells = (row.get(heading) for row in rows)
    return [spelt.get(cell) or spelt.setdefault(cell, label(cell)) for cell in cells]


def _moments(path: Path, heading: str, rows: list[FileRow]) -> list[Moment]:
    moments, faults = [], []
    tomorrow = today() + timedelta(days=1)  # It has begun in some time zones.
    read = read_moments([row.get(heading) for row in rows], "time", is_past=True)
    for row, moment in zip(rows, read, strict=True):
        if isinstance(moment, RowError):
            faults.append(moment.at(row.place))
        elif moment is None or moment.day.year < FIRST_YEAR:
            faults.append(Fault(row.place, "no_time", "has no time, or one that cannot be meant"))
        elif moment.day > tomorrow:
            words = f"has a price for {moment.day}, which is still ahead; write the time as YYYY-MM-DD"
            faults.append(Fault(row.place, "future", words))
        else:
            moments.append(moment)
    refuse(path, faults)
    return moments
