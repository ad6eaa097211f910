"""Decides the cutoffs at which each row of a file is asked, and keeps them within its lifetime."""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import date, timedelta
from typing import NamedTuple

from ...archive.base.dates import today
from ..errors import RowError, StudyError, listing
from .cells import FileRow, headings_in
from .cutoffs import Moment, read_cutoff, read_moments
from .headings import Layout

_NOT_OPEN = "it had not opened by the day after its cutoff"
_RESOLVED = "it had resolved by its cutoff"
_CLOSED = "it had closed by its cutoff"
_NO_CLOSE = "it has no closing time"
_NO_OPENING = "it has no opening time"
_NO_DATE = date(1970, 1, 1)  # how programs write that there is none, as they do with the year 1
_VALUES_SAMPLED = 50

_Time = Moment | RowError | None


class Cutoff(NamedTuple):
    day: date
    distance: dict[str, int]
    """From the opening or the close, as a column, if it was set by that."""
    unchecked: list[str]
    """The roles that the row would need for a flag's cutoff to be checked."""


class Timing:
    def __init__(
        self,
        rows: Sequence[FileRow],
        layout: Layout,
        as_of: str | None,
        days_before: Sequence[int],
        days_after_open: Sequence[int],
        skipped: Counter[str],
    ) -> None:
        try:
            self._default = None if as_of is None else read_cutoff(as_of)
        except ValueError as error:
            raise StudyError(f"--as-of: {error}.") from None
        if days_before and days_after_open:
            raise StudyError("Give --days-before or --days-after-open, and not both.")
        self._days = days_before or days_after_open
        self._flag, role = ("--days-before", "closes") if days_before else ("--days-after-open", "opens")
        if self._days and not (as_of or layout.headings(role) or layout.headings("as_of")):
            raise StudyError(
                f"{self._flag} needs the day on which each question {role}, and no column is known to hold "
                f"it. Name one with --column {role}=HEADING."
            )
        self._rows, self._layout, self._skipped = rows, layout, skipped
        self._own = read_moments([layout.value(each, "as_of") for each in rows], "cutoff")
        self._closes = read_moments([layout.value(each, "closes") for each in rows], "closing time")
        # Where columns differ, the shorter lifetime counts.
        self._opens, self._resolved = self._times("opens", max), self._times("resolved_at", min)
        self._counts: Counter[str] = Counter()
        self._kept = 0

    def cutoffs(self, row: int) -> list[Cutoff]:
        """Those that the file and the flags ask for. Raises ValueError."""
        own, is_from_close = self._own[row], self._flag == "--days-before"
        start = self._closes[row] if is_from_close else self._opens[row]
        times = {"opens": self._opens[row], "resolved_at": self._resolved[row]}
        unchecked = [role for role, time in times.items() if time is None]
        if self._days and start and not (own and self._layout.publisher.keeps_cutoff):
            if isinstance(start, ValueError):
                raise start
            self._counts[f"Rows whose own cutoff gave way to {self._flag}"] += own is not None
            column = self._flag.strip("-").replace("-", "_")
            found = []
            for days in self._days:
                offset = timedelta(-days if is_from_close else days - 1)
                if start.day > today() - offset:
                    self._skipped["its cutoff has not come yet"] += 1
                else:
                    found.append(Cutoff(start.day + offset, {column: days}, unchecked))
            return found
        if isinstance(own, ValueError):
            raise own
        if not (day := own.as_cutoff() if own else self._default):
            if self._days:
                self._skipped[_NO_CLOSE if is_from_close else _NO_OPENING] += 1
                return []
            flags = {"opens": "--days-after-open", "closes": "--days-before"}
            cures = ["--as-of", *(flag for role, flag in flags.items() if self._layout.headings(role))]
            raise ValueError(f"has no cutoff; add as_of, or give {' or '.join(cures)}")
        moved = "Cutoffs with a time of day, moved back to the last whole UTC day that had ended by then"
        self._counts[moved] += bool(own and own.time)
        self._counts[f"Rows to which {self._flag} does not apply"] += bool(self._days)
        return [Cutoff(day, {}, [] if own else unchecked)]

    def objection(self, row: int, cutoff: Cutoff) -> str | None:
        """Why the row was not open at that cutoff."""
        opens, closes, resolved = self._opens[row], self._closes[row], self._resolved[row]
        if isinstance(opens, ValueError):
            return "the time at which it opened cannot be read"
        if isinstance(resolved, ValueError):
            return "the time at which it resolved cannot be read"
        if opens and opens.day > cutoff.day + timedelta(1):
            return _NOT_OPEN
        if resolved and resolved.day <= cutoff.day:
            return _RESOLVED
        if isinstance(closes, Moment) and closes.day <= cutoff.day:
            if cutoff.distance or self._layout.publisher.moves_close(self._rows[row]):
                return _CLOSED
            self._counts["Rows that had closed by their cutoff, so that the outcome may be in the news"] += 1
        self._kept += 1
        return None

    def notes(self) -> Iterator[str]:
        """For the plan, once every row has been read."""
        if self._default and None not in self._own:
            yield "--as-of is not used, since every row has a cutoff of its own."
        yield from (f"{what}: {count}." for what, count in self._counts.items() if count)
        publisher = self._layout.publisher
        if self._flag == "--days-before" and any(map(publisher.moves_close, self._rows)):
            yield (
                f"Be warned that {publisher.name} moves a closing time up when the event happens, so with "
                "--days-before the outcome chooses the cutoff. Use --days-after-open, where it does not."
            )
        lost = (self._skipped[why] for why in (_NOT_OPEN, _RESOLVED, _CLOSED, _NO_CLOSE, _NO_OPENING))
        if sum(lost) > self._kept:
            yield f"Most rows are skipped. {self._cure()}"
        if loose := [shlex.quote(name) for name in self._columns_of_dates()]:
            roles = ["opens", *["closes"] * (not self._layout.headings("closes")), "resolved_at"]
            flags = [" or ".join(f"--column {role}={name}" for role in roles) for name in loose]
            yield listing("These columns hold dates, and have no role. To give them one:", flags)

    def _cure(self) -> str:
        if self._skipped[_NO_OPENING] > self._kept:
            return "--as-of or --days-before would give a cutoff to those that have no opening time."
        if self._layout.headings("opens"):
            return (
                "--days-after-open 0 would keep them, by asking each as it opened. If "
                f"{', '.join(self._layout.headings('opens'))} means something else, give --column opens= ."
            )
        return "An earlier --as-of, or more days in --days-before, would keep them."

    def _times(self, role: str, pick: Callable[[list[Moment]], Moment]) -> list[_Time]:
        columns = [
            read_moments([row.get(name) for row in self._rows], "time")
            for name in self._layout.headings(role)
        ]
        found: list[_Time] = []
        for number in range(len(self._rows)):
            times = [column[number] for column in columns]
            moments = [each for each in times if isinstance(each, Moment) and each.day > _NO_DATE]
            fault = next((each for each in times if isinstance(each, RowError)), None)
            found.append(fault or (pick(moments) if moments else None))
        return found

    def _columns_of_dates(self) -> Iterator[str]:
        used = {
            *self._layout.publisher.also_shown,
            *(n for names in self._layout.roles.values() for n in names),
        }
        for name in headings_in(self._rows).values():
            values = [value for row in self._rows if (value := row.cells.get(name))][:_VALUES_SAMPLED]
            could_be = name not in used and values and all(re.search(r"\d", str(each)) for each in values)
            if could_be and all(
                isinstance(each, Moment) and _NO_DATE < each.day < date.max
                for each in read_moments(values, "time")
            ):
                yield name
