"""Each publisher has a reader here, which turns the publisher's own forms into plain rows."""

from collections.abc import Iterator, Sequence

from ..cells import FileRow, headings_in, nested_cells, objects_in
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
    rows = [inner for row in rows for inner in unwrapped(row)]
    publisher = publisher_of(rows)
    plain = [inner for row in rows for inner in publisher.rows(row)]
    return publisher, [row.with_cells(dict(nested_cells(row.cells))) for row in plain]


def publisher_of(rows: Sequence[FileRow]) -> Publisher:
    headings = headings_in(rows)
    return next((publisher for publisher in PUBLISHERS if publisher.recognises(rows, headings)), Publisher())


def unwrapped(row: FileRow) -> Iterator[FileRow]:
    if row.get("question") is not None:
        yield row
        return
    lists: Sequence[str] = _LISTS
    if row.get("title") is not None:
        lists = ["markets"]
    elif row.get("id") is None and isinstance(single := row.get("market", "event"), dict):
        # Kalshi gives one market or event under its name, and may give the event's markets beside it.
        if markets := row.get("markets"):
            single = single | {"markets": markets}
        yield from unwrapped(FileRow(row.place, single))
        return

    for name in lists:
        if (inner := objects_in(row.get(name))) is not None:
            event = {f"event.{key}": row.get(key) for key in ("id", "title") if row.get(key)}
            for number, cells in enumerate(inner, 1):
                if cells:
                    yield from unwrapped(FileRow(f"{row.place}, {name[:-1]} {number}", cells | event))
            return
    yield row
