"""Limits what is read from a file, since a small one can stand for any amount."""

from pathlib import Path

from ..errors import StudyError

MAX_FILE_BYTES = 100_000_000
_MAX_COLUMNS = 16_384  # as in a spreadsheet
_BYTES_OF_A_CELL = 20
"""An empty cell counts as much, so a file can have 5,000,000 cells."""


class Allowance:
    """Counts the cells and the characters of one file, and refuses it when either is spent."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._cells = 0
        self._characters = 0

    def check(self, cells: int = 0, characters: int = 0) -> None:
        """Raise StudyError if the file cannot hold this much in all."""
        if cells * _BYTES_OF_A_CELL > MAX_FILE_BYTES:
            excess = f"has over {MAX_FILE_BYTES // _BYTES_OF_A_CELL:,} cells"
        elif characters > MAX_FILE_BYTES:
            excess = f"unpacks to over {MAX_FILE_BYTES // 10**6} MB"
        else:
            return
        raise StudyError(f"{self._path} {excess}. Remove the rows and columns that you do not need.")

    def spend(self, cells: int = 0, characters: int = 0) -> None:
        self._cells += cells
        self._characters += characters
        self.check(self._cells, self._characters)


def check_width(path: Path, columns: int) -> None:
    if columns > _MAX_COLUMNS:
        raise StudyError(f"{path} has over {_MAX_COLUMNS:,} columns. Remove those that you do not need.")


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise StudyError(f"{path} cannot be read: {error.strerror}.") from None
    if len(raw) > MAX_FILE_BYTES:
        raise StudyError(f"{path} is over {MAX_FILE_BYTES // 10**6} MB. Split it into several studies.")
    return raw
