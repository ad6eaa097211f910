"""Each publisher has a reader here, which turns the publisher's own forms into plain rows."""

from collections.abc import Iterator, Sequence
from typing import Any

from ..cells import FileRow, headings_in, objects_in, structured
from .forecastbench import ForecastBench
from .interface import Publisher
from .kalshi import Kalshi
from .manifold import Manifold
from .metaculus import ForecastingTools, Metaculus
from .polymarket import Polymarket
from .research import BenchToTheFuture, OpenForesight, OracleProto, ProphetArena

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


def plain_rows(rows: Sequence[FileRow]) -> tuple[Publisher, list[FileRow]]:
    """Return a file's publisher and its plain rows. A nested field is a column, such as `metadata.topic`."""
    rows = [inner for row in rows for inner in unwrapped(row)]
    publisher = publisher_of(rows)
    plain = [inner for row in rows for inner in publisher.rows(row)]
    return publisher, [row.with_cells(dict(_leaves(row.cells, ""))) for row in plain]


def publisher_of(rows: Sequence[FileRow]) -> Publisher:
    headings = headings_in(rows)
    return next((publisher for publisher in PUBLISHERS if publisher.recognises(rows, headings)), Publisher())


def unwrapped(row: FileRow) -> Iterator[FileRow]:
    """Yield the rows that an API's reply or an event holds, or else the row itself."""
    if row.get("question") is not None:
        yield row
        return
    is_titled = row.get("title") is not None
    single = row.get("market", "event")
    is_a_wrapper = isinstance(single, dict) and not is_titled and row.get("id") is None
    lists = ("markets",) if is_titled else _LISTS
    for name in lists:
        inner = objects_in(row.get(name))
        if inner is not None and (inner or not is_a_wrapper):
            event = FileRow(row.place, single) if is_a_wrapper else row
            of_event = {f"event.{key}": event.get(key) for key in ("id", "title") if event.get(key)}
            for number, cells in enumerate(inner, 1):
                if cells:
                    yield from unwrapped(FileRow(f"{row.place}, {name[:-1]} {number}", cells | of_event))
            return
    if is_a_wrapper:
        yield from unwrapped(FileRow(row.place, single))
    else:
        yield row


def _leaves(cells: dict[str, Any], path: str) -> Iterator[tuple[str, Any]]:
    for name, value in cells.items():
        if isinstance(inner := structured(value), dict):
            yield from _leaves(inner, f"{path}{name}.")
        elif path:
            yield f"{path}{name}", value
