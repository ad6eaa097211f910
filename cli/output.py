"""Printing, for text that pages and models have written."""

import re
import sys
from argparse import ArgumentParser
from typing import Any, Protocol

from ..base.text import encodable

# Control characters other than tab and newline, and the marks that reorder text.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class Commands(Protocol):
    def add_parser(self, name: str, *, help: str, description: Any = ...) -> ArgumentParser: ...


def safe(text: str) -> str:
    # Written as JSON would write them, so that --json output keeps its meaning.
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", encodable(text.replace("\r\n", "\n")))


def show(text: str, end: str = "\n") -> None:
    encoding = sys.stdout.encoding or "utf-8"  # a pipe on Windows has a code page
    print(safe(text).encode(encoding, "backslashreplace").decode(encoding), end=end)


def refuse(error: object) -> bool:
    """Say why a command cannot go on. Returns False, for it to return."""
    print(safe(str(error)), file=sys.stderr)
    return False


def table(rows: dict[str, str]) -> str:
    width = max(map(len, rows)) + 2
    return "\n".join(f"{name:{width}}{value}" for name, value in rows.items())


def counted(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} ({count})" for name, count in counts.items()) or "none"
