"""Reads a file of records: JSON, JSON lines, or CSV as spreadsheets save it."""

import codecs
import csv
import io
import json
import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import charset_normalizer

from ..base.text import encodable, is_blank

MAX_FILE_BYTES = 100_000_000
_MAX_FAULTS_SHOWN = 20
_HEADER_WITHIN_ROWS = 30
_CODE_PAGES = [f"cp{number}" for number in (*range(1250, 1258), 874, 932, 949, 950)] + ["gb18030"]
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


class StudyError(Exception):
    """Bad input, in words for the user."""


class Record(NamedTuple):
    place: str
    """Such as "row 7", counted as the user's editor or spreadsheet counts."""
    cells: dict[str, Any]

    def column(self, names: Iterable[str]) -> str | None:
        """The heading of the first of these columns that the record has, however it is spelt."""
        headings = {squashed(heading): heading for heading in self.cells}
        return next((headings[squashed(name)] for name in names if squashed(name) in headings), None)

    def get(self, *names: str) -> Any:
        """The first of these columns that has a value; None if there is none."""
        values = (self.cells[heading] for name in names if (heading := self.column([name])) is not None)
        return next((value for value in values if not is_missing(value)), None)


class Table(NamedTuple):
    records: list[Record]
    notes: list[str]


def squashed(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())


def is_missing(value: object) -> bool:
    return is_blank(value) or (
        isinstance(value, str) and value.strip().lower() in ("n/a", "#n/a", "nan", "null")
    )


def refuse(path: Path, faults: list[str]) -> None:
    if faults:
        more = [f"and {len(faults) - _MAX_FAULTS_SHOWN} more"] if len(faults) > _MAX_FAULTS_SHOWN else []
        raise StudyError("\n  ".join([f"{path} cannot be used:", *faults[:_MAX_FAULTS_SHOWN], *more]))


def read_text(path: Path) -> tuple[str, list[str]]:
    """The text, and a note if its encoding had to be guessed."""
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise StudyError(f"{path} cannot be read: {error.strerror}.") from None
    if len(raw) > MAX_FILE_BYTES:
        raise StudyError(f"{path} is over {MAX_FILE_BYTES // 10**6} MB. Split it into several studies.")
    if raw.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b", b"PAR1")):
        raise StudyError(f"{path} is a workbook or some other packed file. Save it as CSV or JSON lines.")
    encoding = next((name for mark, name in _MARKS if raw.startswith(mark)), "utf-8-sig")
    if encoding == "utf-8-sig" and b"\0" in raw[:2]:
        encoding = "utf-16-be" if raw[0] == 0 else "utf-16-le"
    try:
        return raw.decode(encoding), []
    except UnicodeDecodeError:
        if encoding != "utf-8-sig":
            raise StudyError(f"{path} is damaged: it starts as {encoding} but does not go on so.") from None
    # Western text has a few accents among plain letters, which is too little for a detector to go on.
    guess = (
        charset_normalizer.from_bytes(raw, cp_isolation=_CODE_PAGES).best()
        if re.search(rb"[\x80-\xff]{4}", raw)
        else None
    )
    encoding = guess.encoding if guess else "cp1252"
    text = raw.decode(encoding, "replace")
    sample = next(re.finditer(r".{0,20}[^\0-\x7f].{0,20}|$", text))[0]
    return text, [f"{path.name} is not UTF-8, and was read as {encoding}. Check that this is right: {sample}"]


def read_table(path: Path, known: Collection[str]) -> Table:
    """`known` are the headings by which a CSV's header is told from a title above it."""
    text, notes = read_text(path)
    by_name = {".csv": False, ".tsv": False, ".json": True, ".jsonl": True}
    is_json = text.strip() and by_name.get(path.suffix.lower(), text.lstrip()[0] in "{[")
    records, faults = _from_json(text) if is_json else _from_csv(text, set(map(squashed, known)))
    for record in records:
        headings = [squashed(heading) for heading in record.cells]
        if twice := [name for name in known if headings.count(squashed(name)) > 1]:
            faults.append(f"{record.place}: has {twice[0]} twice")
    refuse(path, faults or ([] if records else ["it has no rows"]))
    return Table(records, notes)


def _from_json(text: str) -> tuple[list[Record], list[str]]:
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
    return [Record(place, shared | item) for place, item in items if isinstance(item, dict)], faults


def _parsed(text: str) -> Any:
    try:
        value = json.loads(text, parse_constant=lambda name: None)  # pandas writes NaN
        return json.loads(encodable(json.dumps(value, ensure_ascii=False)))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _from_csv(text: str, known: set[str]) -> tuple[list[Record], list[str]]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_FILE_BYTES))
    readings = [_read_with(separator, text, known) for separator in ",;\t|"]
    headings_known, _, records, faults = max(readings, key=lambda each: each[:2])
    if not headings_known:
        return [], ["no header was found: one column must be headed question, or id for resolutions"]
    return records, faults


def _read_with(separator: str, text: str, known: set[str]) -> tuple[int, int, list[Record], list[str]]:
    """How many headings are known and how few faults there are, which rank it; then what was read."""
    rows: list[list[str]] = []
    faults = []
    try:
        lines = io.StringIO(text, newline=None)
        rows.extend(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        faults.append(f"row {len(rows) + 1}: has a quotation mark that is not closed, or not doubled")
    scores = [len(known.intersection(map(squashed, row))) for row in rows[:_HEADER_WITHIN_ROWS]] or [0]
    top = scores.index(max(scores))
    header = [cell.strip() for cell in rows[top]] if rows else []
    if twice := [name for name in dict.fromkeys(header) if name and header.count(name) > 1]:
        faults.append(f"row {top + 1}: has the heading {twice[0]} twice")
    records = []
    for number, row in enumerate(rows[top + 1 :], top + 2):
        cells = [cell.strip() for cell in row]
        if any(cells[len(header) :]):
            faults.append(
                f"row {number}: has more cells than the header; quote a cell that holds {separator!r}"
            )
        elif any(cells) and cells != header:
            cells += [""] * (len(header) - len(cells))
            records.append(
                Record(
                    f"row {number}", {name: cell for name, cell in zip(header, cells, strict=False) if name}
                )
            )
    return max(scores), -len(faults), records, faults
