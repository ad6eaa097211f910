"""Reads SQLite, Parquet and .xlsx files. The last two need packages that Hermes does not ship."""

import io
import math
import shlex
import sqlite3
import sys
import warnings
from contextlib import closing
from datetime import date, datetime, time
from decimal import Decimal
from importlib import import_module
from pathlib import Path
from typing import Any

from ...ledger.database import uri
from ..errors import StudyError
from .records import Record, Sheet, from_grid, squashed


def read(path: Path, raw: bytes, known: set[str]) -> Sheet | None:
    """The table with the most headings that are known, or None if the file is of no such kind."""
    readers = {b"SQLite format 3\0": _from_sqlite, b"PAR1": _from_parquet, b"PK\x03\x04": _from_workbook}
    if not (reader := next((each for mark, each in readers.items() if raw.startswith(mark)), None)):
        return None
    try:
        sheets = reader(path, raw, known)
    except StudyError:
        raise
    except Exception as error:  # each library has many errors of its own for a damaged file
        raise StudyError(f"{path} cannot be read ({error}). Save it as CSV or JSON lines.") from None
    most = max((sheet.headings_known for sheet in sheets.values()), default=0)
    best = [name for name, sheet in sheets.items() if sheet.headings_known == most]
    if most and len(best) > 1:
        raise StudyError(f"{path} has several tables that could be meant: {', '.join(best)}. Keep only one.")
    return sheets[best[0]] if best else Sheet(0, [], [])


def _from_sqlite(path: Path, raw: bytes, known: set[str]) -> dict[str, Sheet]:
    mode = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
    with closing(sqlite3.connect(f"{uri(str(path.absolute()))}?{mode}", uri=True)) as db:
        db.row_factory = sqlite3.Row
        names = [name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        quoted = {name: name.replace('"', '""') for name in names}
        return {
            name: _sheet([*map(dict, db.execute(f'SELECT * FROM "{quoted[name]}"'))], known) for name in names
        }


def _from_parquet(path: Path, raw: bytes, known: set[str]) -> dict[str, Sheet]:
    table = _package("pyarrow.parquet", path).ParquetFile(io.BytesIO(raw)).read()
    return {path.name: _sheet(table.to_pylist(), known)}


def _from_workbook(path: Path, raw: bytes, known: set[str]) -> dict[str, Sheet]:
    with warnings.catch_warnings(action="ignore"):  # of styles and the like, which are not read
        book = _package("openpyxl", path).load_workbook(io.BytesIO(raw), data_only=True)
    sheets = (sheet for sheet in book.worksheets if sheet.sheet_state == "visible")
    return {each.title: from_grid([[*map(_cell, row)] for row in each.iter_rows()], known) for each in sheets}


def _cell(cell: Any) -> Any:
    value = cell.value
    # A workbook keeps a day as its midnight. Only the cell's format tells the two apart.
    if isinstance(value, datetime) and value.time() == time() and "h" not in cell.number_format.lower():
        value = value.date()
    return "" if value is None else _plain(value)


def _sheet(rows: list[dict[str, Any]], known: set[str]) -> Sheet:
    records = [Record(f"row {number}", _plain(row)) for number, row in enumerate(rows, 1)]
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
