"""Reads a file of records. JSON, JSON lines and CSV are read here, and the rest in `packed.py`."""

import io
import json
import re
from collections.abc import Collection
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from typing import Any

from ...archive.base.text import encodable, safe
from ..errors import StudyError, refuse
from . import packed
from .cells import FileRow, Sheet, from_grid, squashed

MAX_FILE_BYTES = 100_000_000
_MAX_DEPTH = 100


def load_text(path: Path, encoding: str | None = None) -> str:
    """Return the text of a file that is in Unicode, or else in the given encoding."""
    return _decoded(path, _read_bytes(path), encoding)


def read_text(path: Path) -> tuple[str, list[str]]:
    return load_text(path), []


def read_table(path: Path, known: Collection[str], encoding: str | None = None) -> list[FileRow]:
    """`known` are the headings by which a header is told from a title, and one table from another."""
    raw, words = _read_bytes(path), set(map(squashed, known))
    if not (sheet := packed.read(path, raw, words, MAX_FILE_BYTES)):
        text = _decoded(path, raw, encoding)
        by_name = {".csv": False, ".tsv": False, ".json": True, ".jsonl": True}
        is_json = text.strip() and by_name.get(path.suffix.lower(), text.lstrip()[0] in "{[")
        sheet = Sheet(1, *_from_json(text)) if is_json else _from_csv(text, words)
    headings_known, records, faults = sheet
    if not headings_known:
        refuse(path, ["no header was found: one column must be headed question, or id for resolutions"])
    names = {squashed(name): name for name in known}
    for record in records:
        headings = [squashed(heading) for heading in record.cells]
        if twice := [names[each] for each in headings if each in names and headings.count(each) > 1]:
            faults.append(f"{record.place}: has {twice[0]} twice")
    refuse(path, faults or ([] if records else ["it has no rows"]))
    return records


def _read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise StudyError(f"{path} cannot be read: {error.strerror}.") from None
    if len(raw) > MAX_FILE_BYTES:
        raise StudyError(f"{path} is over {MAX_FILE_BYTES // 10**6} MB. Split it into several studies.")
    return raw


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
    """Return the number of the line that could not be decoded, and its text around the fault."""
    before = (error.object[: error.start] + b".").splitlines()
    rest = error.object[error.start : error.start + 40].splitlines()[0]
    shown = (before[-1][-41:-1] + rest).replace(b"\0", b"").decode("utf-8", "replace")
    return f"line {len(before)}: {safe(shown)}"


def _from_json(text: str) -> tuple[list[FileRow], list[str]]:
    shared: dict[str, Any] = {}
    faults = []
    try:
        whole = _parsed(text)
    except ValueError as error:
        lines = [(n, line) for n, line in enumerate(re.split(r"\r\n?|\n", text), 1) if line.strip()]
        if lines[0][1].strip() in ("[", "{") or len(lines) == 1 or text.lstrip()[0] == "[":
            return [], [f"it is not JSON: {error}"]
        items = []
        for number, line in lines:
            try:
                items.append((f"line {number}", _parsed(line)))
            except ValueError as fault:
                faults.append(f"line {number}: is not one JSON object ({str(fault).partition(':')[0]})")
    else:
        if isinstance(whole, dict):
            # ForecastBench wraps its lists, and gives the cutoff once.
            shared = {name: whole[name] for name in ("forecast_due_date",) if name in whole}
            lists = (whole.get(name) for name in ("questions", "resolutions"))
            whole = next((each for each in lists if isinstance(each, list)), [whole])
        items = [
            (f"row {n}", item) for n, item in enumerate(whole if isinstance(whole, list) else [whole], 1)
        ]
    faults += [f"{place}: is not a JSON object" for place, item in items if not isinstance(item, dict)]
    return [FileRow(place, shared | item) for place, item in items if isinstance(item, dict)], faults


def _parsed(text: str) -> Any:
    try:
        value = json.loads(text, parse_constant=lambda name: None)  # pandas writes NaN
        _check_depth(value, _MAX_DEPTH)
    except RecursionError:
        raise ValueError(f"it is nested more than {_MAX_DEPTH} deep") from None
    return json.loads(encodable(json.dumps(value, ensure_ascii=False)))


def _check_depth(value: object, allowed: int) -> None:
    if isinstance(value, dict | list):
        if not allowed:
            raise RecursionError
        for inner in value.values() if isinstance(value, dict) else value:
            _check_depth(inner, allowed - 1)


def _from_csv(text: str, known: set[str]) -> Sheet:
    csv = _own_csv()
    sheets = [_read_with(csv, separator, text, known) for separator in ",;\t|"]
    return max(sheets, key=lambda sheet: (sheet.headings_known, -len(sheet.faults)))


def _own_csv() -> Any:
    """A copy of csv's parser. Its limit on a cell belongs to the module, which the whole process shares."""
    spec: Any = find_spec("_csv")
    csv = module_from_spec(spec)
    spec.loader.exec_module(csv)
    csv.field_size_limit(MAX_FILE_BYTES)
    return csv


def _read_with(csv: Any, separator: str, text: str, known: set[str]) -> Sheet:
    rows: list[list[str]] = []
    faults = []
    try:
        lines = io.StringIO(text, newline=None)
        rows.extend(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        faults.append(f"row {len(rows) + 1}: has a quotation mark that is not closed, or not doubled")
    sheet = from_grid(rows, known)
    return sheet._replace(faults=faults + sheet.faults)
