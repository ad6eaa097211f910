"""Reads a column of days or times, as spreadsheets and data frames write them."""

import re
import unicodedata
from collections.abc import Sequence
from datetime import date, timedelta
from typing import NamedTuple

from ...archive.base.dates import parse_day, readings, utc_moment
from ...archive.host.settings import parse_pin

_CLOCK = re.compile(r"(?:,? +|T)\d\d?:\d\d(?::\d\d(?:\.\d+)?)? ?(?:[AP]M)? ?(?:UTC|Z)?$", re.IGNORECASE)
_SHORT_YEAR = re.compile(r"^(\d\d?[/.]\d\d?[/.]|\d\d?[- ][a-z]{3,9}[- ]|[a-z]{3,9} \d\d?, )(\d\d)$", re.I)
_FIGURES = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.]\d{4}")
_FRACTION = re.compile(r"(?<=^\d{8})\.0+$|(?<=^\d{10})\.\d+$|(?<=\d{13})\.\d+$")  # a count saved as a float
_FAR_OFF = re.compile(r"[2-9]\d{9}|[2-9]\d{12}|\d{14,}")  # in seconds or milliseconds since 1970, after 2033


class Moment(NamedTuple):
    day: date
    """In UTC."""
    had_time: bool

    @property
    def last_whole_day(self) -> date:
        """The archive cuts at whole days, so the rest of a moment's own day would leak."""
        return self.day - timedelta(days=1) if self.had_time and self.day > date.min else self.day

    def as_cutoff(self) -> date:
        try:
            return parse_pin(self.last_whole_day)
        except ValueError as error:
            raise ValueError(f"the cutoff {self.day} {error}") from None


def read_moments(values: Sequence[object], what: str) -> list[Moment | ValueError | None]:
    """Whether the day or the month comes first is decided for the column, by the values that show it."""
    texts = [_FRACTION.sub("", unicodedata.normalize("NFKC", str(value)).strip()) for value in values]
    days = [_SHORT_YEAR.sub(r"\g<1>20\2", _CLOCK.sub("", text)) for text in texts]
    figures = [(int(match[1]), int(match[2])) for day in days if (match := _FIGURES.fullmatch(day))]
    orders = {first > 12 for first, second in figures if (first > 12) != (second > 12)}
    moments: list[Moment | ValueError | None] = []
    for value, text, day in zip(values, texts, days, strict=True):
        try:
            moments.append(None if value is None else _moment(text, day, orders))
        except ValueError as error:
            moments.append(ValueError(f"the {what} {text[:40]!r} {error}"))
    return moments


def read_cutoff(value: object) -> date:
    """One value on its own. Raises ValueError."""
    (moment,) = read_moments(["" if value is None else value], "cutoff")
    if not isinstance(moment, Moment):
        raise ValueError(str(moment))
    return moment.as_cutoff()


def _moment(text: str, day: str, day_first: set[bool]) -> Moment:
    if not readings(text) and (moment := utc_moment(text)):
        return Moment(moment.date(), had_time=True)
    if _FAR_OFF.fullmatch(text):
        return Moment(date.max, had_time=True)
    if re.fullmatch(r"\d{5}(\.\d+)?", text):
        raise ValueError("looks like a spreadsheet's day number; format the column as YYYY-MM-DD")
    options = readings(day)
    if _FIGURES.fullmatch(day) and len(day_first) > 1:
        raise ValueError("is in a column that has the day first in some rows and the month in others")
    if len(options) > 1 and not day_first:
        raise ValueError("is ambiguous, since it could be read either way round; write it as YYYY-MM-DD")
    if not options and re.search(r"\d:\d\d", day):
        raise ValueError("has a time that cannot be read; write it as 2026-03-01T17:00:00Z")
    found = options[True in day_first] if len(options) > 1 else parse_day(day)
    return Moment(found, had_time=bool(_CLOCK.search(text)))
