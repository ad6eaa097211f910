"""Decides the cutoffs at which each row of a file is asked."""

from collections import Counter
from collections.abc import Sequence
from datetime import date, timedelta

from ...base.dates import today
from ..errors import StudyError
from .cutoffs import Moment, read_cutoff, read_moments
from .headings import Layout
from .records import Record, structured


class Timing:
    def __init__(
        self, records: Sequence[Record], layout: Layout, as_of: str | None, days_before: Sequence[int]
    ) -> None:
        try:
            self._default = None if as_of is None else read_cutoff(as_of)
        except ValueError as error:
            raise StudyError(f"--as-of: {error}.") from None
        if days_before and not (as_of or layout.headings("closes") or layout.headings("as_of")):
            raise StudyError(
                "--days-before needs the day on which each question closes, and no column is known to hold "
                "it. Name one with --column closes=HEADING."
            )
        self._days_before = days_before
        self._has_closes = bool(layout.headings("closes"))
        self._own = read_moments([layout.value(each, "as_of") for each in records], "cutoff")
        self._closes = read_moments([layout.value(each, "closes") for each in records], "closing time")
        self._resolved = read_moments([_resolved_at(each, layout) for each in records], "time")
        self.counts: Counter[str] = Counter()
        """What the plan should mention, and for how many rows."""

    @property
    def ignores_as_of(self) -> bool:
        return self._default is not None and None not in self._own

    def cutoffs(self, row: int, skipped: Counter[str]) -> dict[date, int | None]:
        """Each with its distance from the close, if it was set by that. Raises ValueError."""
        resolved, kept = self._resolved[row], {}
        for day, distance in self._wanted(row, skipped).items():
            if distance and day > today():
                skipped["its cutoff has not come yet"] += 1
            elif isinstance(resolved, ValueError):
                skipped["the time at which it resolved cannot be read"] += 1
            elif resolved and resolved.day <= day:
                skipped["it had resolved by its cutoff"] += 1
            else:
                kept[day] = distance
        return kept

    def _wanted(self, row: int, skipped: Counter[str]) -> dict[date, int | None]:
        own, closes = self._own[row], self._closes[row]
        if self._days_before and closes:
            if isinstance(closes, ValueError):
                raise closes
            self.counts["Rows whose own cutoff gave way to --days-before"] += own is not None
            return {closes.day - timedelta(days): days for days in self._days_before}
        if isinstance(own, ValueError):
            raise own
        if not (day := own.as_cutoff() if own else self._default):
            if self._days_before:
                skipped["it has no closing time"] += 1
                return {}
            cure = "--as-of or --days-before" if self._has_closes else "--as-of"
            raise ValueError(f"has no cutoff; add as_of, or give {cure}")
        moved = "Cutoffs with a time of day, moved back to the last whole UTC day that had ended by then"
        self.counts[moved] += bool(own and own.had_time)
        self.counts["Rows with no closing time, to which --days-before does not apply"] += bool(
            self._days_before
        )
        is_late = isinstance(closes, Moment) and closes.day <= day
        self.counts["Rows that had closed by their cutoff, so that the outcome may be in the news"] += is_late
        return {day: None}


def _resolved_at(record: Record, layout: Layout) -> object:
    outcome = structured(layout.value(record, "outcome"))  # Prophet Arena keeps the two together
    return layout.value(record, "resolved_at") or (
        outcome.get("resolved_at") if isinstance(outcome, dict) else None
    )
