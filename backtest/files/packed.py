"""Reads SQLite, Parquet and .xlsx files. The last two need packages that Hermes does not ship."""

import io
import math
import shlex
import sqlite3
import sys
import zipfile
from collections.abc import Iterator
from contextlib import closing, suppress
from datetime import date, datetime, time
from decimal import Decimal
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import Any

from ...archive.ledger.database import uri
from ..errors import StudyError
from .cells import FileRow, Sheet, from_grid, squashed

_BYTES_OF_A_CELL = 8
"""Even of an empty one."""
_STEPS_BETWEEN_CHECKS = 10_000


class _Allowance:
    """Counts what a file unpacks to, since a small one can stand for any amount."""

    def __init__(self, path: Path, limit: int) -> None:
        self._path, self.limit, self._spent = path, limit, 0

    def check(self, size: int) -> None:
        if size > self.limit:
            raise StudyError(
                f"{self._path} unpacks to over {self.limit // 10**6} MB. Remove the rows and columns "
                "that you do not need, or split it."
            )

    def spend(self, cells: int, characters: int = 0) -> None:
        self._spent += _BYTES_OF_A_CELL * cells + characters
        self.check(self._spent)


def read(path: Path, raw: bytes, known: set[str], limit: int) -> Sheet | None:
    """The table with the most headings that are known, or None if the file is of no such kind."""
    readers = {b"SQLite format 3\0": _from_sqlite, b"PAR1": _from_parquet, b"PK\x03\x04": _from_workbook}
    if not (reader := next((each for mark, each in readers.items() if raw.startswith(mark)), None)):
        return None
    try:
        sheets = reader(path, raw, known, _Allowance(path, limit))
    except StudyError:
        raise
    except Exception as error:  # each library has many errors of its own for a damaged file
        raise StudyError(f"{path} cannot be read ({error}). Save it as CSV or JSON lines.") from None
    most = max((sheet.headings_known for sheet in sheets.values()), default=0)
    best = [name for name, sheet in sheets.items() if sheet.headings_known == most]
    if most and len(best) > 1:
        raise StudyError(f"{path} has several tables that could be meant: {', '.join(best)}. Keep only one.")
    return sheets[best[0]] if best else Sheet(0, [], [])


def _from_sqlite(path: Path, raw: bytes, known: set[str], allowance: _Allowance) -> dict[str, Sheet]:
    """Only the likeliest are read whole. A table comes before a view that adds no heading to it."""
    mode = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
    with closing(sqlite3.connect(f"{uri(str(path.absolute()))}?{mode}", uri=True)) as db:
        db.row_factory = sqlite3.Row
        db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, allowance.limit)

        def rows_of(name: str) -> Iterator[dict[str, Any]]:
            checks = iter(range(1, allowance.limit // _STEPS_BETWEEN_CHECKS))  # a view may never end
            db.set_progress_handler(lambda: not next(checks, 0), _STEPS_BETWEEN_CHECKS)
            for row in db.execute('SELECT * FROM "{}"'.format(name.replace('"', '""'))):
                allowance.spend(len(row), sum(len(each) for each in row if isinstance(each, str | bytes)))
                yield dict(row)

        ranks = {}
        for name, kind in db.execute(
            "SELECT name, type FROM sqlite_master WHERE type IN ('table', 'view')"
        ).fetchall():
            # A view may need a function that only its maker's program has.
            with suppress(*[sqlite3.OperationalError] * (kind == "view")):
                ranks[name] = _sheet([*islice(rows_of(name), 1)], known).headings_known, kind == "table"
        best = [name for name, rank in ranks.items() if rank == max(ranks.values())]
        try:
            return {name: _sheet([*rows_of(name)], known) for name in best}
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_INTERRUPT:
                raise
            raise StudyError(f"{path} has a view that takes too long. Save its rows as a table.") from None


def _from_parquet(path: Path, raw: bytes, known: set[str], allowance: _Allowance) -> dict[str, Sheet]:
    parquet = _package("pyarrow.parquet", path)
    about = parquet.ParquetFile(io.BytesIO(raw)).metadata
    columns = [*map(about.schema.column, range(about.num_columns))]
    groups = [*map(about.row_group, range(about.num_row_groups))]
    allowance.check(sum(group.total_byte_size for group in groups))
    for number, column in enumerate(columns):
        cells = sum(group.column(number).num_values for group in groups)
        allowance.spend(cells, cells * max(0, column.length))
    # Read as dictionaries, a text that many rows repeat can be measured before it is copied for each.
    table = parquet.ParquetFile(io.BytesIO(raw), read_dictionary=[each.path for each in columns]).read()
    allowance.spend(0, sum(_characters(chunk) for column in table.columns for chunk in column.chunks))
    return {path.name: _sheet(table.to_pylist(), known)}


def _characters(array: Any) -> int:
    compute = import_module("pyarrow.compute")
    if hasattr(array, "dictionary"):
        return compute.binary_length(array.dictionary).take(array.indices).sum().as_py() or 0
    if hasattr(array, "values"):  # a list
        return _characters(array.values)
    return sum(map(_characters, array.flatten())) if hasattr(array, "field") else 0


def _from_workbook(path: Path, raw: bytes, known: set[str], allowance: _Allowance) -> dict[str, Sheet]:
    openpyxl = _package("openpyxl", path)
    allowance.check(sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(raw)).infolist()))
    book = openpyxl.load_workbook(io.BytesIO(raw), read_only=True, data_only=True)
    sheets = (sheet for sheet in book.worksheets if sheet.sheet_state == "visible")
    return {each.title: from_grid(_grid(each, allowance), known) for each in sheets}


def _grid(sheet: Any, allowance: _Allowance) -> list[list[Any]]:
    """As far as its values reach. The size that a sheet states counts cells that are only formatted."""
    sheet.reset_dimensions()
    rows: dict[int, dict[int, Any]] = {}
    for number, row in enumerate(sheet.iter_rows()):
        allowance.spend(len(row) or 1)
        if row and (cells := {n: _cell(cell) for n, cell in enumerate(row) if cell.value is not None}):
            allowance.spend(0, sum(len(str(value)) for value in cells.values()))
            rows[number] = cells
    width = max(map(max, rows.values()), default=0) + 1
    allowance.check(_BYTES_OF_A_CELL * width * len(rows))
    return [
        [rows[number].get(n, "") for n in range(width)] if number in rows else []
        for number in range(max(rows, default=-1) + 1)
    ]


def _cell(cell: Any) -> Any:
    value = cell.value
    # A workbook keeps a day as its midnight. Only the cell's format tells the two apart.
    if isinstance(value, datetime) and value.time() == time() and "h" not in cell.number_format.lower():
        value = value.date()
    return "" if value is None else _plain(value)


def _sheet(rows: list[dict[str, Any]], known: set[str]) -> Sheet:
    records = [FileRow(f"row {number}", _plain(row)) for number, row in enumerate(rows, 1)]
    return Sheet(len(known.intersection(map(squashed, rows[0]))) if rows else 0, records, [])


def _plain(value: Any) -> Any:
    """As JSON can hold it."""
    if isinstance(value, dict):
        return {str(name): _plain(inner) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return [*map(_plain, value)]
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, date):
        return value.isoformat()
    return value if isinstance(value, str | int | None) else str(value)


def _package(module: str, path: Path) -> Any:
    try:
        return import_module(module)
    except ImportError:
        package = module.partition(".")[0]
        command = f"{shlex.quote(sys.executable)} -m pip install {package}"
        raise StudyError(f"Reading {path} needs {package}. Save it as CSV, or run: {command}") from None
