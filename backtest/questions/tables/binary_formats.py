"""Reads SQLite, Parquet and .xlsx files. The last two need packages that Hermes does not ship."""

import io
import math
import re
import shlex
import sqlite3
import sys
import zipfile
from collections import defaultdict
from contextlib import closing
from datetime import date, datetime, time
from decimal import Decimal
from importlib import import_module
from pathlib import Path
from time import thread_time
from typing import Any

from ....archive.ledger.database import uri
from ..cells import FileRow, Sheet, from_grid, headings_in_words, squashed
from ..errors import StudyError
from .limits import MAX_FILE_BYTES, Allowance

MAX_VIEW_SECONDS = 5.0
"""All of a file's views share this much processor time, since a view may never end."""
_STEPS_BETWEEN_CHECKS = 200
_MERGED_RANGE = re.compile(rb"""<(?:\w+:)?mergeCell\s[^<>]*?ref=["']([A-Z]+\d+:[A-Z]+\d+)""")

_Cells = dict[int, dict[int, Any]]
"""A sheet's values are held by their row and column, each counted from 1."""


def read(path: Path, raw: bytes, known: set[str]) -> Sheet | None:
    """Return the table with the most known headings, or None if the file is of no such kind."""
    try:
        if raw.startswith(b"SQLite format 3\0"):
            return _from_sqlite(path, known)
        if raw.startswith(b"PAR1"):
            return _from_parquet(path, raw, known)
        if raw.startswith(b"PK\x03\x04"):
            return _from_workbook(path, raw, known)
    except StudyError:
        raise
    except Exception as error:  # Each library has many errors of its own for a damaged file.
        raise StudyError(f"{path} cannot be read ({error}). Save it as CSV or JSON lines.") from None
    return None


def _check_one(path: Path, tables: list[str]) -> None:
    if len(tables) > 1:
        names = headings_in_words(tables)
        raise StudyError(f"{path} has several tables that could be meant: {names}. Keep only one.")


def _from_sqlite(path: Path, known: set[str]) -> Sheet:
    mode = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
    deadline = thread_time() + MAX_VIEW_SECONDS
    with closing(sqlite3.connect(f"{uri(str(path.absolute()))}?{mode}", uri=True)) as db:
        db.row_factory = sqlite3.Row
        db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_FILE_BYTES)
        db.set_progress_handler(lambda: thread_time() > deadline, _STEPS_BETWEEN_CHECKS)
        try:
            for is_table, tables in _likeliest_first(db, known):
                if with_rows := [name for name in tables if _select(db, name, limit=1).fetchone()]:
                    _check_one(path, with_rows)
                    if is_table:  # A table always ends.
                        db.set_progress_handler(None, 0)
                    return _sheet(_rows_of(db, with_rows[0], Allowance(path)), known)
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_INTERRUPT:
                raise
            raise StudyError(f"{path} has a view that takes too long. Save its rows as a table.") from None
    return Sheet(0, [], [])


def _likeliest_first(db: sqlite3.Connection, known: set[str]) -> list[tuple[bool, list[str]]]:
    """Group tables, and views, by their known headings. A table comes before a view that adds none to it."""
    groups = defaultdict(list)
    listed = db.execute("SELECT name, type FROM sqlite_master WHERE type IN ('table', 'view')").fetchall()
    for name, kind in listed:
        try:
            columns = _select(db, name, limit=0).description
        except sqlite3.OperationalError as error:
            if kind == "table" or error.sqlite_errorcode == sqlite3.SQLITE_INTERRUPT:
                raise
            continue  # A view may need a function that only its maker's program has.
        if count := len(known & {squashed(column[0]) for column in columns}):
            groups[count, kind == "table"].append(name)
    return [(is_table, groups[count, is_table]) for count, is_table in sorted(groups, reverse=True)]


def _select(db: sqlite3.Connection, table: str, limit: int = -1) -> sqlite3.Cursor:
    quoted = table.replace('"', '""')
    return db.execute(f'SELECT * FROM "{quoted}" LIMIT {limit}')


def _rows_of(db: sqlite3.Connection, table: str, allowance: Allowance) -> list[dict[str, Any]]:
    rows = []
    for row in _select(db, table):
        characters = sum(len(value) for value in row if isinstance(value, str | bytes))
        allowance.spend(max(len(row), 2), characters)
        rows.append(dict(zip(row.keys(), row, strict=True)))
    return rows


def _from_parquet(path: Path, raw: bytes, known: set[str]) -> Sheet:
    parquet, allowance = _package("pyarrow.parquet", path), Allowance(path)
    about = parquet.ParquetFile(io.BytesIO(raw)).metadata
    columns = [about.schema.column(number) for number in range(about.num_columns)]
    groups = [about.row_group(number) for number in range(about.num_row_groups)]
    allowance.check(2 * about.num_rows, sum(group.total_byte_size for group in groups))
    for number, column in enumerate(columns):
        cells = sum(group.column(number).num_values for group in groups)
        allowance.spend(cells, cells * max(0, column.length))
    # Read as dictionaries, a text that many rows repeat can be measured before it is copied for each.
    table = parquet.ParquetFile(io.BytesIO(raw), read_dictionary=[each.path for each in columns]).read()
    allowance.spend(characters=sum(_characters(chunk) for column in table.columns for chunk in column.chunks))
    return _sheet(table.to_pylist(), known)


def _characters(array: Any) -> int:
    """Count the characters in an Arrow array of texts, of lists or of structs."""
    if hasattr(array, "dictionary"):
        lengths = import_module("pyarrow.compute").binary_length(array.dictionary)
        return lengths.take(array.indices).sum().as_py() or 0
    if hasattr(array, "values"):
        return _characters(array.values)
    if hasattr(array, "field"):
        return sum(map(_characters, array.flatten()))
    return 0


def _from_workbook(path: Path, raw: bytes, known: set[str]) -> Sheet:
    excel, allowance = _package("openpyxl", path).reader.excel, Allowance(path)
    allowance.check(characters=sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(raw)).infolist()))
    reader = excel.ExcelReader(io.BytesIO(raw), read_only=True, data_only=True)
    reader.read()
    parts = {sheet.name: link.target for sheet, link in reader.parser.find_sheets()}
    sheets = {}
    for sheet in reader.wb.worksheets:
        if sheet.sheet_state == "visible":
            cells = _values_of(sheet, allowance)
            _fill_merged(cells, reader.archive.read(parts[sheet.title]), allowance)
            sheets[sheet.title] = from_grid(_grid(cells, allowance), known)
    most = max((sheet.headings_known for sheet in sheets.values()), default=0)
    if not most:
        return Sheet(0, [], [])
    best = [name for name, sheet in sheets.items() if sheet.headings_known == most]
    _check_one(path, best)
    return sheets[best[0]]._replace(is_regional=True)


def _values_of(sheet: Any, allowance: Allowance) -> _Cells:
    sheet.reset_dimensions()  # The size that a sheet states counts cells that are only formatted.
    cells = {}
    for number, row in enumerate(sheet.iter_rows(), 1):
        allowance.spend(cells=len(row) or 1)
        values = {column: _value(cell) for column, cell in enumerate(row, 1) if cell.value is not None}
        if values:
            allowance.spend(characters=sum(len(str(value)) for value in values.values()))
            cells[number] = values
    return cells


def _fill_merged(cells: _Cells, xml: bytes, allowance: Allowance) -> None:
    """Give a cell that is merged over several rows to each of them.

    The ranges come from the sheet's XML. openpyxl gives them only by building every cell that they cover.
    """
    boundaries = import_module("openpyxl.utils").range_boundaries
    last_row = max(cells, default=0)
    for merged in _MERGED_RANGE.finditer(xml):
        left, top, right, bottom = boundaries(merged[1].decode())
        value = cells.get(top, {}).get(left)
        if value is None or top == bottom:
            continue
        rows, columns = range(top, min(bottom, last_row) + 1), range(left, right + 1)
        count = len(rows) * len(columns)
        allowance.spend(count, count * len(str(value)))
        for row in rows:
            if row in cells:
                cells[row] |= dict.fromkeys(columns, value)


def _grid(cells: _Cells, allowance: Allowance) -> list[list[Any]]:
    width = max(map(max, cells.values()), default=0)
    allowance.check(cells=width * len(cells))
    grid: list[list[Any]] = [[] for _ in range(max(cells, default=0))]
    for number, values in cells.items():
        grid[number - 1] = [values.get(column, "") for column in range(1, width + 1)]
    return grid


def _value(cell: Any) -> Any:
    value = cell.value
    # A workbook keeps a day as its midnight. Only the cell's format tells the two apart.
    if isinstance(value, datetime) and value.time() == time() and "h" not in cell.number_format.lower():
        value = value.date()
    return _plain(value)


def _sheet(rows: list[dict[str, Any]], known: set[str]) -> Sheet:
    if not rows:
        return Sheet(0, [], [])
    placed = [FileRow(f"row {number}", _plain(row)) for number, row in enumerate(rows, 1)]
    return Sheet(len(known.intersection(map(squashed, rows[0]))), placed, [])


def _plain(value: Any) -> Any:
    """Return the value as JSON can hold it."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, dict):
        return {str(name): _plain(inner) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(inner) for inner in value]
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, date):
        return value.isoformat()
    return str(value)


def _package(module: str, path: Path) -> Any:
    try:
        return import_module(module)
    except ImportError:
        package = module.partition(".")[0]
        command = f"{shlex.quote(sys.executable)} -m pip install {package}"
        raise StudyError(f"Reading {path} needs {package}. Save it as CSV, or run: {command}") from None
