"""Reads a column of cutoffs, as spreadsheets and data frames write them."""

import re
from collections.abc import Sequence
from datetime import date, timedelta
from typing import NamedTuple

from ..base.dates import parse_day, readings, utc_moment
from ..host.settings import parse_pin

_CLOCK = re.compile(r"(?:,? +|T)\d\d?:\d\d(?::\d\d(?:\.\d+)?)? ?(?:[AP]M)? ?(?:UTC|Z)?$", re.IGNORECASE)
_SHORT_YEAR = re.compile(r"^(\d\d?[/.]\d\d?[/.]|\d\d?[- ][a-z]{3,9}[- ]|[a-z]{3,9} \d\d?, )(\d\d)$", re.I)
_FIGURES = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.]\d{4}")


class Cutoff(NamedTuple):
    day: date
    had_time: bool


def read_cutoffs(values: Sequence[object]) -> list[Cutoff | ValueError]:
    """Whether the day or the month comes first is decided for the column, by the values that show it."""
    texts = [str(int(value) if isinstance(value, float) else value).strip() for value in values]
    days = [_SHORT_YEAR.sub(r"\g<1>20\2", _CLOCK.sub("", text)) for text in texts]
    figures = [(int(match[1]), int(match[2])) for day in days if (match := _FIGURES.fullmatch(day))]
    orders = {first > 12 for first, second in figures if (first > 12) != (second > 12)}
    cutoffs: list[Cutoff | ValueError] = []
    for text, day in zip(texts, days, strict=True):
        try:
            cutoffs.append(_cutoff(text, day, orders))
        except ValueError as error:
            cutoffs.append(ValueError(f"the cutoff {text[:40]!r} {error}"))
    return cutoffs


def _cutoff(text: str, day: str, day_first: set[bool]) -> Cutoff:
    if not readings(text) and (moment := utc_moment(text)):
        return _day_before(moment.date())
    if re.fullmatch(r"\d{5}(\.\d+)?", text):
        raise ValueError("looks like a spreadsheet's day number; format the column as YYYY-MM-DD")
    options = readings(day)
    if _FIGURES.fullmatch(day) and len(day_first) > 1:
        raise ValueError("is in a column that has the day first in some rows and the month in others")
    if len(options) > 1 and not day_first:
        raise ValueError(
            "is in a column whose dates could be read either way round; write them as YYYY-MM-DD"
        )
    if not options and re.search(r"\d:\d\d", day):
        raise ValueError("has a time that cannot be read; write it as 2026-03-01T17:00:00Z")
    found = options[True in day_first] if len(options) > 1 else parse_day(day)
    return _day_before(found) if _CLOCK.search(text) else Cutoff(parse_pin(found), had_time=False)


def _day_before(day: date) -> Cutoff:
    """The archive cuts at whole days, so the rest of a moment's own day would leak."""
    return Cutoff(parse_pin(day - timedelta(days=1)), had_time=True)
