"""A row of a file, whatever the file's format."""

import ast
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

from ...archive.base.text import clip, is_blank
from .errors import Fault, RowError

HEADER_WITHIN_ROWS = 30
_MAX_HEADING_CHARS_SHOWN = 300
_MAX_PYTHON_CHARS = 1_000_000
"""Python's parser takes a hundred times a text's size in memory, or more."""


class FileRow:
    __slots__ = ("_headings", "cells", "place")

    def __init__(self, place: str, cells: dict[str, Any]) -> None:
        self.place = place  # such as "row 7", counted as the user's editor or spreadsheet counts
        self.cells = cells
        self._headings = _by_spelling(tuple(cells))

    def column(self, names: Iterable[str]) -> str | None:
        """Return the heading of the first of these columns that the row has."""
        for name in names:
            if (heading := self._headings.get(squashed(name))) is not None:
                return heading
        return None

    def get(self, *names: str) -> Any:
        """Return the value of the first of these columns that has one, or None."""
        for name in names:
            heading = self._headings.get(squashed(name))
            if heading is not None and not is_missing(self.cells[heading]):
                return self.cells[heading]
        return None

    def with_cells(self, cells: dict[str, Any]) -> "FileRow":
        """Return a row in which these cells take the place of any with the same headings."""
        if not cells:
            return self
        changes = {self._headings.get(squashed(name), name): value for name, value in cells.items()}
        return FileRow(self.place, self.cells | changes)


class Sheet(NamedTuple):
    """One way to read a file, or one table in it."""

    headings_known: int
    rows: list[FileRow]
    faults: list[Fault]
    is_regional: bool = False
    """A spreadsheet may have written the numbers in any country's way."""


@lru_cache(maxsize=32_768)
def squashed(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())


@lru_cache(maxsize=256)
def _by_spelling(headings: tuple[str, ...]) -> dict[str, str]:
    # Of two that are spelt alike the first counts, so a nested field hides no column.
    return {squashed(heading): heading for heading in reversed(headings)}


def headings_in(rows: Sequence[FileRow]) -> dict[str, str]:
    """Return every heading that any row has, by its squashed spelling."""
    found: dict[str, str] = {}
    for name in dict.fromkeys(chain.from_iterable(row.cells for row in rows)):
        found.setdefault(squashed(name), name)
    return found


def headings_in_words(headings: Iterable[str]) -> str:
    return clip(", ".join(headings), _MAX_HEADING_CHARS_SHOWN)


def is_missing(value: object) -> bool:
    if isinstance(value, str):
        return value.strip().lower() in ("", "n/a", "#n/a", "nan", "null")
    return value is None


def structured(value: object) -> Any:
    """Return the list or mapping that a cell holds as JSON or as Python prints it, or else the cell."""
    if isinstance(value, str) and (text := value.strip()) and text[0] + text[-1] in ("[]", "{}"):
        with suppress(ValueError, RecursionError):
            return json.loads(text)
        if len(text) <= _MAX_PYTHON_CHARS:
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return json.loads(json.dumps(ast.literal_eval(text)))  # Only JSON's values are kept.
    return value


def nested_cells(cells: dict[str, Any], path: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the fields of the mappings in these cells, each with a heading such as `metadata.topic`."""
    for name, value in cells.items():
        if isinstance(inner := structured(value), dict):
            yield from nested_cells(inner, f"{path}{name}.")
        elif path:
            yield f"{path}{name}", value


def objects_in(cell: object) -> list[dict[str, Any]] | None:
    """Return the cell's list of objects, or None if it holds anything else."""
    value = structured(cell)
    if isinstance(value, list) and all(isinstance(each, dict) for each in value):
        return value
    return None


def options_in(cell: object) -> list[object]:
    value = structured(cell)
    if value is None:
        return []
    if isinstance(value, list) and all(isinstance(each, str | int | float) for each in value):
        return value
    if isinstance(value, str) and not (text := value.strip()).startswith("["):
        if yes_and_no := re.fullmatch(r"(yes|no)\s*[,/]\s*(yes|no)", text, re.IGNORECASE):
            return list(yes_and_no.groups())
        for separator in "\n|;":  # A comma is no separator, since so many options hold one.
            if separator in text:
                return list(text.split(separator))
    raise RowError("options", 'has options that cannot be told apart; write them as ["a", "b"] or as a|b')


def identifier(value: object) -> str:
    """Return one spelling for 7, 7.0 and "7"."""
    text = str(value).strip()
    if text.endswith(".0") and text[:-2].isdecimal():
        return text[:-2]
    return text


def find_header(grid: Sequence[Sequence[Any]], known: set[str]) -> tuple[int, int]:
    """Return the index of the row with the most known headings, and their count. A title may be above it."""
    counts = [len(known & {squashed(str(cell)) for cell in row}) for row in grid[:HEADER_WITHIN_ROWS]]
    return max(enumerate(counts), key=lambda pair: pair[1], default=(0, 0))


def from_grid(grid: Sequence[Sequence[Any]], known: set[str]) -> Sheet:
    """Read rows of cells by their header. Empty rows and repeats of the header are passed over."""
    top, headings_known = find_header(grid, known)
    if not headings_known:
        return Sheet(0, [], [])
    header = [str(cell).strip() for cell in grid[top]]
    rows, faults = [], []
    if twice := [name for name, count in Counter(header).items() if name and count > 1]:
        faults.append(Fault(f"row {top + 1}", "heading_twice", f"has the heading {twice[0]} twice"))
    for number, written in enumerate(grid[top + 1 :], top + 2):
        cells = [cell.strip() if isinstance(cell, str) else cell for cell in written]
        if all(map(is_blank, cells)) or cells == header:
            continue
        if not all(map(is_blank, cells[len(header) :])):
            words = "has more cells than the header; quote a cell that holds a separator"
            faults.append(Fault(f"row {number}", "too_many_cells", words))
            continue
        cells += [""] * (len(header) - len(cells))
        named = {name: cell for name, cell in zip(header, cells, strict=False) if name}
        rows.append(FileRow(f"row {number}", named))
    return Sheet(headings_known, rows, faults)
