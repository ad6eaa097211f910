"""A row of a file, whatever the file's format."""

import ast
import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from ...archive.base.text import is_blank

_HEADER_WITHIN_ROWS = 30


class FileRow(NamedTuple):
    place: str
    """Such as "row 7", counted as the user's editor or spreadsheet counts."""
    cells: dict[str, Any]

    def column(self, names: Iterable[str]) -> str | None:
        """The heading of the first of these columns that the record has, however it is spelt."""
        headings = _by_spelling(tuple(self.cells))
        return next((headings[squashed(name)] for name in names if squashed(name) in headings), None)

    def get(self, *names: str) -> Any:
        """The first of these columns that has a value; None if there is none."""
        values = (self.cells[heading] for name in names if (heading := self.column([name])) is not None)
        return next((value for value in values if not is_missing(value)), None)

    def with_cells(self, cells: dict[str, Any]) -> "FileRow":
        """Each takes the place of any cell with that heading, however it is spelt."""
        present = headings_in([self])
        return self._replace(cells=self.cells | {present.get(squashed(n), n): v for n, v in cells.items()})


class Sheet(NamedTuple):
    """One way to read a file, or one table in it."""

    headings_known: int
    records: list[FileRow]
    faults: list[str]


@lru_cache(maxsize=4_096)
def squashed(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())


@lru_cache(maxsize=256)
def _by_spelling(headings: tuple[str, ...]) -> dict[str, str]:
    """Of two that are spelt alike the first counts, so a nested field hides no column."""
    return {squashed(heading): heading for heading in reversed(headings)}


def headings_in(records: Sequence[FileRow]) -> dict[str, str]:
    """By their squashed spelling."""
    found: dict[str, str] = {}
    for name in dict.fromkeys(name for each in records for name in each.cells):
        found.setdefault(squashed(name), name)
    return found


def is_missing(value: object) -> bool:
    return is_blank(value) or (
        isinstance(value, str) and value.strip().lower() in ("n/a", "#n/a", "nan", "null")
    )


def structured(value: object) -> Any:
    """A cell's list or mapping, where a CSV holds it as JSON or as Python prints it."""
    if isinstance(value, str) and value.strip()[:1] + value.strip()[-1:] in ("[]", "{}"):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return parse(value.strip())
    return value


def objects_in(cell: object) -> list[dict[str, Any]] | None:
    value = structured(cell)
    return value if isinstance(value, list) and all(isinstance(each, dict) for each in value) else None


def options_in(cell: object) -> list[object]:
    value = structured(cell)
    if isinstance(value, str) and not value.lstrip().startswith("["):
        # A comma is no separator, since so many options hold one.
        is_yes_no = re.fullmatch(r"\s*(yes|no)\s*[,/]\s*(yes|no)\s*", value, re.IGNORECASE)
        separator = next((each for each in "\n|;" if each in value.strip()), None)
        value = (
            list(is_yes_no.groups()) if is_yes_no else value.strip().split(separator) if separator else value
        )
    if value is None:
        return []
    if not isinstance(value, list) or not all(isinstance(each, str | int | float) for each in value):
        raise ValueError('has options that cannot be told apart; write them as ["a", "b"] or as a|b')
    return value


def identifier(value: object) -> str:
    """One spelling for 7, 7.0 and "7"."""
    return re.sub(r"^(\d+)\.0$", r"\1", str(value).strip())


def from_grid(rows: list[list[Any]], known: set[str]) -> Sheet:
    """The header is the row with the most headings that are known, since a title may stand above it."""
    rows = [[cell.strip() if isinstance(cell, str) else cell for cell in row] for row in rows]
    words = ({squashed(str(cell)) for cell in row} for row in rows[:_HEADER_WITHIN_ROWS])
    scores = [len(known & each) for each in words] or [0]
    top = scores.index(max(scores))
    header = [str(cell) for cell in rows[top]] if rows else []
    records, faults = [], []
    if twice := [name for name in dict.fromkeys(header) if name and header.count(name) > 1]:
        faults.append(f"row {top + 1}: has the heading {twice[0]} twice")
    for number, cells in enumerate(rows[top + 1 :], top + 2):
        if not all(map(is_blank, cells[len(header) :])):
            faults.append(
                f"row {number}: has more cells than the header; quote a cell that holds a separator"
            )
        elif not all(map(is_blank, cells)) and cells != header:
            pairs = zip(header, cells + [""] * len(header), strict=False)
            records.append(FileRow(f"row {number}", {name: cell for name, cell in pairs if name}))
    return Sheet(max(scores), records, faults)
