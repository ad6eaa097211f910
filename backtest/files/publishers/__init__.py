"""One reader for each publisher, which turns that publisher's shapes into plain rows."""

from collections.abc import Iterator, Sequence
from typing import Any

from ..cells import FileRow, objects_in, structured
from .forecastbench import ForecastBench
from .interface import Publisher
from .kalshi import Kalshi
from .manifold import Manifold
from .metaculus import ForecastingTools, Metaculus
from .openforesight import OpenForesight
from .oracleproto import OracleProto
from .polymarket import Polymarket
from .prophet import ProphetArena


class BenchToTheFuture(Publisher):
    name = "Bench to the Future"
    marks = ("present_date",)
    headings = {"as_of": "* present_date", "unit": "units"}


PUBLISHERS = (
    OracleProto(),
    ForecastingTools(),
    Kalshi(),
    ProphetArena(),
    Polymarket(),
    BenchToTheFuture(),
    ForecastBench(),
    Metaculus(),
    Manifold(),
    OpenForesight(),
)
_LISTS = ("results", "events", "markets")


def plain_rows(records: Sequence[FileRow]) -> tuple[Publisher, list[FileRow]]:
    """Whose file it is, and its rows. A nested field is also a column, such as `metadata.category`."""
    records = [each for record in records for each in _unwrapped(record)]
    publisher = publisher_of(records)
    return publisher, [
        row.with_cells(dict(_leaves(row.cells, ""))) for record in records for row in publisher.rows(record)
    ]


def publisher_of(records: Sequence[FileRow]) -> Publisher:
    return next((each for each in PUBLISHERS if each.recognises(records)), Publisher())


def _unwrapped(record: FileRow) -> Iterator[FileRow]:
    """A page of an API's reply holds its rows in a list, and so does an event."""
    if record.get("question") is None:
        for name in ("markets",) if record.get("title") else _LISTS:
            if (inner := objects_in(record.get(name))) is not None:
                event = {f"event.{key}": record.get(key) for key in ("id", "title") if record.get(key)}
                for number, cells in enumerate(inner, 1):
                    yield from _unwrapped(FileRow(f"{record.place}, {name[:-1]} {number}", cells | event))
                return
    yield record


def _leaves(cells: dict[str, Any], path: str) -> Iterator[tuple[str, Any]]:
    for name, value in cells.items():
        if isinstance(inner := structured(value), dict):
            yield from _leaves(inner, f"{path}{name}.")
        elif path:
            yield f"{path}{name}", value
