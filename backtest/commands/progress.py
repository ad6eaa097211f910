"""What `run` shows while it runs: a bar on a terminal, and in a log a line for each episode."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from ...archive.base.text import clip, safe
from ..episode.result import Result
from ..scoring.troubles import label_of

_MAX_REASON_CHARS = 140
_QUIET_SECONDS = 5.0
_LONGEST_SILENCE_SECONDS = 300.0


class Terminal:
    def __init__(self, progress: Progress, total: int) -> None:
        self._progress, self._total = progress, total
        self._bar = progress.add_task("", total=total)
        self._is_log = not progress.console.is_terminal
        self._last_end, self._next_line = time.monotonic(), _QUIET_SECONDS
        self._noticed: set[str] = set()

    def ended(self, result: Result) -> None:
        self._progress.update(self._bar, advance=1, description="")
        self._last_end, self._next_line = time.monotonic(), _QUIET_SECONDS
        label = label_of(result)
        if self._is_log or label != "clean":
            if result.reasons:
                label += f": {clip(result.reasons[0], _MAX_REASON_CHARS)}"
            done = self._progress.tasks[0].completed
            question = clip(" ".join(result.question.split()), 60)
            self._print(f"[{done:.0f}/{self._total}] {question} ({label})")

    def notice(self, text: str) -> None:
        # A provider repeats its error with other numbers in it, such as a request's id.
        without_numbers = "".join(filter(str.isalpha, text))[:80]
        if without_numbers not in self._noticed:
            self._noticed.add(without_numbers)
            self._print(clip(text, 2 * _MAX_REASON_CHARS))

    def waiting(self, episodes: Counter[str]) -> None:
        quiet = time.monotonic() - self._last_end
        if quiet < _QUIET_SECONDS or not episodes:
            return
        text = "Waiting for " + "; ".join(f"{what} ({count})" for what, count in episodes.most_common(3))
        self._progress.update(self._bar, description=safe(text))
        if self._is_log and quiet >= self._next_line:
            self._next_line += min(self._next_line * 2, _LONGEST_SILENCE_SECONDS)
            self._print(f"{text}. No episode has ended for {quiet:.0f} seconds.")

    def _print(self, text: str) -> None:
        self._progress.console.print(safe(text))


@contextmanager
def displaying(total: int) -> Iterator[Terminal]:
    console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
    status = TextColumn("{task.description}", markup=False)
    columns = BarColumn(20), MofNCompleteColumn(), TimeRemainingColumn(), status
    with Progress(*columns, console=console, disable=not console.is_terminal, transient=True) as progress:
        yield Terminal(progress, total)
