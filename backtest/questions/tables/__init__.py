"""Reads a file of rows. JSON, JSON lines and CSV are read here, and the rest in `binary_formats.py`."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from ....archive.base.text import encodable, safe
from ...answers.lines import is_nested_deeper
from ..cells import HEADER_WITHIN_ROWS, FileRow, Sheet, find_header, from_grid, squashed
from ..errors import Fault, RowError, StudyError, refuse, unusable
from . import binary_formats
from .limits import Allowance, check_width, read_bytes

_MAX_DEPTH = 100
_TOO_DEEP = f"it is nested more than {_MAX_DEPTH} deep"
_MAX_BROKEN_LINES = 1_000
_LISTS_OF_ROWS = ("questions", "resolutions", "data")
_DECODER = json.JSONDecoder(parse_constant=lambda name: None)  # pandas writes NaN.
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")


def load_text(path: Path, encoding: str | None = None) -> str:
    return _decoded(path, read_bytes(path), encoding)


def read_table(
    path: Path, known: Collection[str], encoding: str | None = None, needs: str = "question or id"
) -> Sheet:
    """Return a file's table. The known headings tell a header from a title, and one table from another."""
    raw, names = read_bytes(path), {squashed(name): name for name in known}
    sheet = binary_formats.read(path, raw, set(names))
    if sheet is None:
        text = _decoded(path, raw, encoding)
        if _is_json(path, text):
            sheet = _from_json(path, text, set(names))
        else:
            sheet = _from_csv(path, text, set(names))
    check_width(path, max((len(row.cells) for row in sheet.rows), default=0))
    refuse(path, sheet.faults + _headings_twice(sheet.rows, names))
    if not sheet.headings_known:
        raise unusable(path, f"no header was found. One column must be headed {needs}")
    if not sheet.rows:
        raise unusable(path, "it has no rows")
    return sheet


def _headings_twice(rows: list[FileRow], names: dict[str, str]) -> list[Fault]:
    """Return a fault for the first row of each form that has two spellings of a known heading."""
    firsts: dict[tuple[str, ...], str] = {}
    for row in rows:
        firsts.setdefault(tuple(row.cells), row.place)
    faults = []
    for headings, place in firsts.items():
        counts = Counter(word for word in map(squashed, headings) if word in names)
        if twice := [names[word] for word, count in counts.items() if count > 1]:
            faults.append(Fault(place, "heading_twice", f"has {twice[0]} twice"))
    return faults


def _decoded(path: Path, raw: bytes, encoding: str | None) -> str:
    """Decode a file. One flag serves all the files of a command, so it is for those that are not Unicode."""
    if raw.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise StudyError(f"{path} is packed in a way that cannot be read. Save it as CSV or plain text.")
    try:
        return raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError as error:
        if not encoding:
            cure = "Save it as UTF-8, or name its encoding, as in --encoding cp1252."
            raise StudyError(f"{path} is not Unicode. {cure}\n  {_line_of(error)}") from None
    try:
        return raw.decode(encoding)
    except UnicodeDecodeError as error:
        cure = "Give another --encoding, or save it as UTF-8."
        raise StudyError(f"{path} cannot be read as {encoding}. {cure}\n  {_line_of(error)}") from None
    except (LookupError, ValueError):
        raise StudyError(f"--encoding: {encoding!r} is not an encoding, such as cp1252.") from None


def _line_of(error: UnicodeDecodeError) -> str:
    before = (error.object[: error.start] + b".").splitlines()
    rest = error.object[error.start : error.start + 40].splitlines()[0]
    shown = (before[-1][-41:-1] + rest).replace(b"\0", b"").decode("utf-8", "replace")
    return f"line {len(before)}: {safe(shown)}"


def _is_json(path: Path, text: str) -> bool:
    start, suffix = text.lstrip()[:1], path.suffix.lower()
    if not start or suffix in (".csv", ".tsv"):
        return False
    return suffix in (".json", ".jsonl") or start in "{["


def _from_json(path: Path, text: str, known: set[str]) -> Sheet:
    # Counted before they are parsed, since an empty object takes far more memory than its two characters.
    containers = text.count("{") + text.count("[")
    Allowance(path).check(cells=max(3 * containers, text.count(",") // 2))
    try:
        whole = _parsed(text)
    except ValueError as error:
        first, *next_lines = islice(filter(None, map(str.strip, io.StringIO(text, newline=None))), 3)
        is_one_document = not next_lines or first.startswith("[") or {first, *next_lines} & {"{", "["}
        if is_one_document:
            raise unusable(path, f"it is not JSON: {error}") from None
        return _from_objects(_json_lines(text), {})

    shared = {}
    items = whole if isinstance(whole, list) else [whole]
    if isinstance(whole, dict):
        if "forecast_due_date" in whole:  # ForecastBench gives the cutoff once.
            shared["forecast_due_date"] = whole["forecast_due_date"]
        for name in _LISTS_OF_ROWS:
            is_a_cell = name == "data" and not known.isdisjoint(map(squashed, whole))
            if isinstance(whole.get(name), list) and not is_a_cell:
                items = whole[name]
                break
    return _from_objects(((f"row {number}", item) for number, item in enumerate(items, 1)), shared)


def _json_lines(text: str) -> Iterator[tuple[str, object]]:
    """Yield the place of each line that is not blank, and its value or why it has none."""
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if not line.isspace():
            try:
                yield f"line {number}", _parsed(line)
            except ValueError as error:
                words = f"is not one JSON object ({str(error).partition(':')[0]})"
                yield f"line {number}", RowError("not_json", words)


def _from_objects(items: Iterable[tuple[str, object]], shared: dict[str, Any]) -> Sheet:
    sheet = Sheet(1, [], [])
    for place, item in items:
        if isinstance(item, RowError):
            sheet.faults.append(item.at(place))
        elif not isinstance(item, dict):
            sheet.faults.append(Fault(place, "not_an_object", "is not a JSON object"))
        elif item:
            sheet.rows.append(FileRow(place, shared | item))
        if len(sheet.faults) == _MAX_BROKEN_LINES:
            break
    return sheet


def _parsed(text: str) -> Any:
    try:
        value = _DECODER.decode(text)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    if is_nested_deeper(value, _MAX_DEPTH):
        raise ValueError(_TOO_DEEP)
    if _SURROGATE_ESCAPE.search(text):
        return json.loads(encodable(json.dumps(value, ensure_ascii=False)))
    return value


def _from_csv(path: Path, text: str, known: set[str]) -> Sheet:
    """Read the text with the separator that shows the most known headings, and then the fewest faults."""
    counts = {}
    for separator in ",;\t|":
        Allowance(path).check(cells=text.count(separator) // 2)  # One line could hold them all.
        top: list[list[str]] = []
        with suppress(csv.Error):
            top.extend(islice(_csv_rows(text, separator), HEADER_WITHIN_ROWS))
        check_width(path, max(map(len, top), default=0))
        _, counts[separator] = find_header(top, known)
    if not any(counts.values()):
        return Sheet(0, [], [])
    likeliest = [separator for separator, count in counts.items() if count == max(counts.values())]
    sheets = (_read_with(separator, text, known, Allowance(path)) for separator in likeliest)
    return min(sheets, key=lambda sheet: len(sheet.faults))


def _csv_rows(text: str, separator: str) -> Iterator[list[str]]:
    lines = io.StringIO(text, newline=None)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)


def _read_with(separator: str, text: str, known: set[str], allowance: Allowance) -> Sheet:
    grid: list[tuple[str, ...]] = []
    texts: dict[str, str] = {}  # A million prices repeat a few ids and numbers, which their rows can share.
    faults = []
    width = 2  # Even an empty row takes room.
    try:
        for cells in _csv_rows(text, separator):
            width = max(width, len(cells))
            grid.append(tuple(map(texts.setdefault, cells, cells)))
            allowance.check(cells=width * len(grid))  # A short row is filled up to the header.
    except csv.Error as error:
        words = "has a quotation mark that is not closed, or not doubled"
        if "field limit" in str(error):
            words = (
                f"has a cell of over {csv.field_size_limit():,} characters, or a quotation mark that is "
                "not closed. Longer text needs JSON lines"
            )
        faults.append(Fault(f"row {len(grid) + 1}", "quoting", words))
    texts.clear()
    sheet = from_grid(grid, known)
    return sheet._replace(faults=faults + sheet.faults, is_regional=separator != ",")
