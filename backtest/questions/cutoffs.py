"""Decides the cutoffs at which each row of a file is asked, and keeps them within its lifetime."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from typing import NamedTuple

from ...archive.base.dates import today
from ..options.sets import QuestionOptions
from .cells import FileRow, squashed
from .errors import RowError, StudyError
from .headings import HEADINGS, Layout
from .lifetimes import Lifetime
from .moments import read_cutoff, read_moments

_NOT_OPEN = "it had not opened by the day after its cutoff"
_RESOLVED = "it had resolved by its cutoff"
_CLOSED = "it had closed by its cutoff"
_NO_CLOSE = "it has no closing time"
_NO_OPENING = "it has no opening time"
_MOVING_HEADINGS = {"closetime", "closedate", "enddate", *map(squashed, HEADINGS["resolved_at"].split())}


class RowCutoff(NamedTuple):
    day: date
    is_from_a_flag: bool
    distance: dict[str, int]
    """A column that says how far the day was counted from the opening or the close, if it was."""


class CutoffRules:
    def __init__(
        self,
        rows: Sequence[FileRow],
        layout: Layout,
        lifetimes: Sequence[Lifetime],
        flags: QuestionOptions,
        skipped: Counter[str],
    ) -> None:
        self._rows, self._layout, self._lifetimes, self._skipped = rows, layout, lifetimes, skipped
        self._default = _read_as_of(flags.as_of)
        if flags.days_before and flags.days_after_open:
            raise StudyError("Give --days-before or --days-after-open, and not both.")
        self._is_from_close = bool(flags.days_before)
        # Another column that the user names, such as an expiry, does not move.
        has_moving_heading = any(squashed(name) in _MOVING_HEADINGS for name in layout.headings("closes"))
        self._close_moves = has_moving_heading and any(map(layout.publisher.moves_close, rows))
        if self._is_from_close and self._close_moves:
            raise StudyError(
                f"--days-before cannot be used, since {layout.publisher.name} closes a market early when its "
                "event happens.\nThe outcome would choose the cutoff. Use --days-after-open instead."
            )
        if self._is_from_close:
            self._days, self._flag, role = flags.days_before, "--days-before", "closes"
        else:
            self._days, self._flag, role = flags.days_after_open, "--days-after-open", "opens"
        if self._days and not (flags.as_of or layout.headings(role) or layout.headings("as_of")):
            raise StudyError(
                f"{self._flag} needs the day on which each question {role}, and no column is known to hold "
                f"it. Name one with --column {role}=HEADING."
            )
        self._given = read_moments([layout.value(row, "as_of") for row in rows], "cutoff", is_past=True)
        self._counts: Counter[str] = Counter()
        self._kept = 0

    def cutoffs(self, number: int) -> list[RowCutoff]:
        given, lifetime = self._given[number], self._lifetimes[number]
        start = lifetime.closes if self._is_from_close else lifetime.opens
        if self._days and start and not (given and self._layout.publisher.keeps_cutoff):
            if isinstance(start, RowError):
                raise start
            if given:
                self._counts[f"Rows whose own cutoff gave way to {self._flag}"] += 1
            return list(self._counted_from(start.day))
        if isinstance(given, RowError):
            raise given

        if given:
            cutoff = RowCutoff(given.as_cutoff(), is_from_a_flag=False, distance={})
            if given.time:
                self._counts["Cutoffs with a time of day, moved back to the last whole UTC day"] += 1
        elif self._default:
            cutoff = RowCutoff(self._default, is_from_a_flag=True, distance={})
        elif self._days:
            self._skipped[_NO_CLOSE if self._is_from_close else _NO_OPENING] += 1
            return []
        else:
            raise RowError("no_cutoff", f"has no cutoff; add as_of, or give {self._usable_flags()}")
        if self._days:
            self._counts[f"Rows to which {self._flag} does not apply"] += 1
        return [cutoff]

    def objection(self, number: int, cutoff: RowCutoff) -> str | None:
        opens, _, resolved, scheduled_close, _, closed = self._lifetimes[number]
        if isinstance(opens, RowError):
            return "the time at which it opened cannot be read"
        if isinstance(scheduled_close, RowError):
            return "the time at which it closes cannot be read"
        if isinstance(resolved, RowError):
            return "the time at which it resolved cannot be read"
        if opens and opens.day > cutoff.day + timedelta(1):
            return _NOT_OPEN
        if resolved and resolved.day <= cutoff.day:
            return _RESOLVED
        if closed and closed.day <= cutoff.day:
            # A close that moves marks the event itself, however long the settling then takes.
            if not resolved or cutoff.distance or self._layout.publisher.moves_close(self._rows[number]):
                return _CLOSED
            self._counts["Rows that had closed by their cutoff, and settled after it"] += 1
        self._kept += 1
        return None

    def notes(self) -> Iterator[str]:
        """Yield what the plan should say, once every row has been read."""
        if self._default and None not in self._given:
            yield "--as-of is not used, since every row has a cutoff of its own."
        for what, count in self._counts.items():
            yield f"{what}: {count:,}."
        publisher = self._layout.publisher
        if self._is_from_close and publisher.closes_late:
            yield (
                f"Warning: {publisher.name} often closes a task the day after its event.\n"
                "  A cutoff can then fall after the result. Give --days-before more days, or use --as-of."
            )
        lost = sum(self._skipped[why] for why in (_NOT_OPEN, _RESOLVED, _CLOSED, _NO_CLOSE, _NO_OPENING))
        if lost > self._kept:
            yield f"Most rows are skipped. {self._cure()}"

    def _counted_from(self, start: date) -> Iterator[RowCutoff]:
        for days in self._days:
            if self._is_from_close:
                day_number, distance = start.toordinal() - days, {"days_before": days}
            else:
                day_number, distance = start.toordinal() + days - 1, {"days_after_open": days}
            if day_number > today().toordinal():
                self._skipped["its cutoff has not come yet"] += 1
            else:
                day = date.fromordinal(max(day_number, 1))
                yield RowCutoff(day, is_from_a_flag=True, distance=distance)

    def _usable_flags(self) -> str:
        flags = ["--as-of"]
        if self._layout.headings("opens"):
            flags.append("--days-after-open")
        if self._layout.headings("closes") and not self._close_moves:
            flags.append("--days-before")
        return " or ".join(flags)

    def _cure(self) -> str:
        if self._skipped[_NO_OPENING] > self._kept:
            return "--as-of would give a cutoff to those that have no opening time."
        if opens := self._layout.headings("opens"):
            return (
                "--days-after-open 1 would keep them, by asking each on the day that it opened.\n"
                f"  If {', '.join(opens)} means something else, give --column opens= ."
            )
        return "An earlier --as-of, or more days in --days-before, would keep them."


def _read_as_of(text: str | None) -> date | None:
    if text is None:
        return None
    try:
        return read_cutoff(text)
    except ValueError as error:
        raise StudyError(f"--as-of: {error}.") from None
