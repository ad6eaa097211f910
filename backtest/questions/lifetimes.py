"""Reads when each row of a file opened, closed and resolved."""

import re
from collections.abc import Sequence
from datetime import UTC, date, datetime
from typing import Any, NamedTuple

from ...archive.base.dates import today
from .cells import FileRow
from .errors import Fault, RowError
from .headings import Layout
from .moments import Moment, read_moments

Time = Moment | RowError | None

_NAMES = {"opens": "opening time", "closes": "closing time", "resolved_at": "settling time"}
_WORDS_FOR_NO_DATE = {"nat", "none", "na", "-", "0", "0000-00-00"}
_ACTUAL_CLOSES = ("actual_close_time", "close_time")
_UNLIKELY_YEARS_AHEAD = 30


class Lifetime(NamedTuple):
    """A row's times. Where columns differ, the shorter lifetime counts."""

    opens: Time
    closes: Time
    resolved: Time
    scheduled_close: Time
    """The close, unless the publisher has a column that keeps the first schedule."""
    close_may_have_moved: bool
    closed: Moment | None
    """The earliest close that any column gives."""

    @property
    def ended_at(self) -> datetime | None:
        times = (self.closed, self.resolved)
        return min((last_instant(time) for time in times if isinstance(time, Moment)), default=None)

    @property
    def lacking(self) -> list[str]:
        """Return the roles that the row would need for a cutoff to be checked."""
        return [
            role for role, time in (("opens", self.opens), ("resolved_at", self.resolved)) if time is None
        ]

    def closing_fields(self) -> dict[str, Any]:
        closes: date | str | None = None
        if isinstance(self.scheduled_close, Moment):
            closes = self.scheduled_close.day
        elif isinstance(self.scheduled_close, RowError):
            closes = "unreadable"
        return {"closes": closes, "close_may_have_moved": self.close_may_have_moved}


def last_instant(moment: Moment) -> datetime:
    return moment.time or datetime.combine(moment.day, datetime.max.time(), UTC)


def read_lifetimes(rows: Sequence[FileRow], layout: Layout) -> tuple[list[Lifetime], list[Fault]]:
    """Return each row's lifetime, and a fault for each column whose dates cannot be meant."""
    columns: dict[str, list[list[Time]]] = {role: [] for role in _NAMES}
    faults = []
    for role in _NAMES:
        for heading in layout.headings(role):
            times = _read_times(rows, heading, role)
            columns[role].append(times)
            if fault := _fault_of_column(rows, heading, role, times):
                faults.append(fault)
    publisher = layout.publisher
    schedules = [_read_times(rows, heading, "closes") for heading in publisher.scheduled_closes]
    actual_closes = [_read_times(rows, name, "closes") for name in _ACTUAL_CLOSES if columns["closes"]]

    lifetimes = []
    for number, row in enumerate(rows):
        opens, closings, settlings = ([times[number] for times in columns[role]] for role in _NAMES)
        closes = next((time for time in closings if time is not None), None)
        scheduled = [times[number] for times in schedules if times[number] is not None]
        scheduled_close = _one_of([closes, *scheduled], latest=True)
        ends = [closes, scheduled_close, *(times[number] for times in actual_closes)]
        lifetimes.append(
            Lifetime(
                opens=_one_of(opens, latest=True),
                closes=closes,
                resolved=_one_of([time for time in settlings if not _is_never(time)], latest=False),
                scheduled_close=scheduled_close,
                close_may_have_moved=publisher.moves_close(row) and not scheduled,
                closed=min((end for end in ends if isinstance(end, Moment)), key=last_instant, default=None),
            )
        )
    return lifetimes, faults


def _read_times(rows: Sequence[FileRow], heading: str, role: str) -> list[Time]:
    """Read a column of times. The ways in which programs write that there is none give None."""
    values = [row.get(heading) for row in rows]
    times = read_moments(values, _NAMES[role], is_past=role == "opens")
    for number, (value, time) in enumerate(zip(values, times, strict=True)):
        is_placeholder = isinstance(time, Moment) and time.is_placeholder
        if is_placeholder or str(value).strip().lower() in _WORDS_FOR_NO_DATE:
            times[number] = None
    return times


def _one_of(times: list[Time], *, latest: bool) -> Time:
    moments = []
    for time in times:
        if isinstance(time, RowError):
            return time
        if time is not None:
            moments.append(time)
    if latest:
        return max(moments, key=last_instant, default=None)
    return min(moments, key=last_instant, default=None)


def _is_never(time: Time) -> bool:
    """Tell whether a time is a far-off round one, such as 2099 or 3000, which stands for no schedule."""
    return isinstance(time, Moment) and time.day.year > today().year and time.day.year % 100 in (0, 99)


def _fault_of_column(rows: Sequence[FileRow], heading: str, role: str, times: list[Time]) -> Fault | None:
    """Return why a column cannot be used. A few odd dates are left to the rows that have them."""
    impossible, unlikely, unreadable = [], [], []
    for row, time in zip(rows, times, strict=True):
        if isinstance(time, RowError):
            if re.search(r"\d", str(row.get(heading))):
                unreadable.append(time.at(row.place))
        elif time is not None and not _is_never(time):
            if not time.is_possible:
                impossible.append(row)
            elif time.day.year > today().year + _UNLIKELY_YEARS_AHEAD:
                unlikely.append(row)
    half = (len(times) - times.count(None)) / 2
    way_out = f"or give --column {role}= to do without it"

    if len(unreadable) > half:
        first = unreadable[0]
        return first._replace(words=f"{first.words}.\n    Correct the column {heading}, {way_out}")
    if role == "closes":  # A market may be made to close in any year.
        is_meant = len(impossible) <= half
    else:
        is_meant = not impossible and len(unlikely) <= half
    if is_meant:
        return None
    odd = impossible or unlikely
    words = f"the {_NAMES[role]} {str(odd[0].get(heading))[:40]!r} is in a year that cannot be meant"
    cure = f"Write the column {heading} as YYYY-MM-DD in the Gregorian calendar, {way_out}"
    return Fault(odd[0].place, f"calendar:{heading}", f"{words}.\n    {cure}")
