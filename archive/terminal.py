"""Printing, for text that pages and models have written."""

import sys
from argparse import ArgumentParser
from typing import Protocol

from .base.text import safe


class Commands(Protocol):
    def add_parser(self, name: str, *, help: str) -> ArgumentParser: ...


def show(text: str, end: str = "\n") -> None:
    encoding = sys.stdout.encoding or "utf-8"  # a pipe on Windows has a code page
    print(safe(text).encode(encoding, "backslashreplace").decode(encoding), end=end)


def refuse(error: object) -> bool:
    """Say why a command cannot go on. Returns False, for it to return."""
    print(safe(str(error)), file=sys.stderr)
    return False


def grid(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def table(rows: dict[str, str]) -> str:
    return grid([[name, value] for name, value in rows.items()])


def counted(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} ({count})" for name, count in counts.items()) or "none"
