"""Reads a column of days or times, as spreadsheets and data frames write them."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

from ...archive.base.dates import parse_day, readings, today, utc_moment
from ...archive.host.settings import parse_pin
from .errors import RowError

FIRST_YEAR = 1980
_MAX_YEARS_AHEAD = 200
_CURE = "write it as YYYY-MM-DD"
# Programs and databases write these for no date, as they do the year 1.
_PLACEHOLDERS = {"1601-01-01", "1753-01-01", "1899-12-30", "1900-01-01", "1969-12-31", "1970-01-01"}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?P<clock>[T ]\d\d:\d\d[\d:.]*(?:Z|[+-][\d:]+)?)?")
_CLOCK = re.compile(
    r"(?:,? +(?:at )?|T)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))?"
    r" ?(?P<half>[AP]M)? ?(?:UTC|GMT|Z)? ?(?P<offset>[+-]\d\d(?::?\d\d)?)?$",
    re.IGNORECASE,
)
_SHORT_YEAR = re.compile(r"^(\d\d?[/.]\d\d?[/.]|\d\d?[- ][a-z]{3,9}[- ]|[a-z]{3,9} \d\d?, )(\d\d)$", re.I)
_FIGURES = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.]\d{4}")
_STARTS_WITH_FIGURES = re.compile(r"\d\d?[-/.]")
_DAY_AS_FLOAT = re.compile(r"(\d{8})\.0+")
_DAY_NUMBER = re.compile(r"\d{5}([.,]\d+)?")
# Seconds since 1970, or their thousandths, millionths or billionths.
_COUNT = re.compile(r"(?P<seconds>\d{10})(?P<parts>(?:\d{3}){0,3})(?:\.(?P<fraction>\d+))?")
_FAR_OFF = re.compile(r"\d{14,}(\.\d+)?")


class Moment(NamedTuple):
    """A day in UTC, and the time if the cell gave one."""

    day: date
    time: datetime | None = None

    @property
    def last_whole_day(self) -> date:
        """Return the last day that had ended. The rest of a time's own day would leak."""
        if self.time and self.day > date.min:
            return self.day - timedelta(days=1)
        return self.day

    @property
    def is_placeholder(self) -> bool:
        return self.day.year == 1 or str(self.day) in _PLACEHOLDERS

    @property
    def is_possible(self) -> bool:
        """Tell whether the year can be meant. One in the Thai or the Hijri calendar cannot."""
        return FIRST_YEAR <= self.day.year <= today().year + _MAX_YEARS_AHEAD

    def as_cutoff(self) -> date:
        if self.is_placeholder:
            raise RowError("placeholder", f"the cutoff {self.day} is how programs write that there is none")
        try:
            return parse_pin(self.last_whole_day)
        except ValueError as error:
            raise RowError("cutoff_out_of_range", f"the cutoff {self.day} {error}") from None


def read_moments(
    values: Sequence[object], what: str, *, is_past: bool = False
) -> list[Moment | RowError | None]:
    """Read a column of cells. The values that show the order of day, month and year decide it for all."""
    texts = {str(value): _tidied(value) for value in values if value is not None}
    orders = _orders_shown(texts.values())
    in_doubt = _with_year_in_doubt(texts.values(), is_past)
    moments: dict[str, Moment | RowError] = {}
    for written, text in texts.items():
        try:
            if text in in_doubt:
                raise RowError("short_year", f"could have its year first or last; {_CURE}")
            moments[written] = _moment(text, orders)
        except RowError as error:
            moments[written] = RowError(error.kind, f"the {what} {text[:40]!r} {error}")
    return [None if value is None else moments[str(value)] for value in values]


def read_cutoff(value: object) -> date:
    """Read a cutoff that stands on its own, or raise ValueError."""
    (moment,) = read_moments(["" if value is None else value], "cutoff", is_past=True)
    if not isinstance(moment, Moment):
        raise ValueError(str(moment))
    return moment.as_cutoff()


def _orders_shown(texts: Iterable[str]) -> set[str]:
    orders = set()
    for text in texts:
        if _STARTS_WITH_FIGURES.match(text) and (figures := _FIGURES.fullmatch(_day_in(text))):
            first, second = int(figures[1]), int(figures[2])
            if first > 12 >= second:
                orders.add("day first")
            elif second > 12 >= first:
                orders.add("month first")
    return orders


def _with_year_in_doubt(texts: Iterable[str], is_past: bool) -> set[str]:
    """Return the dates with a year of two digits, if all of them could as well begin with their year."""
    latest = today() + timedelta(days=1) if is_past else date.max
    in_doubt = set()
    for text in texts:
        if not _ISO.match(text) and _SHORT_YEAR.match(day := _CLOCK.sub("", text)):
            year_first = readings(f"20{day}")
            if not year_first or year_first[0] > latest:
                return set()
            if readings(_day_in(text)) != year_first:
                in_doubt.add(text)
    return in_doubt


def _tidied(value: object) -> str:
    text = unicodedata.normalize("NFKC", str(value)[:200]).strip()
    if day := _DAY_AS_FLOAT.fullmatch(text):
        return day[1]
    return text


def _day_in(text: str) -> str:
    """Return the text without its time of day, and with the year in full."""
    return _SHORT_YEAR.sub(r"\g<1>20\2", _CLOCK.sub("", text))


def _moment(text: str, orders: set[str]) -> Moment:
    if moment := _as_machines_write(text):
        return moment
    if _DAY_NUMBER.fullmatch(text):
        raise RowError("day_number", "looks like a spreadsheet's day number; format the column as YYYY-MM-DD")
    day = _day(_day_in(text), orders)
    if clock := _CLOCK.search(text):
        return _at(_time_on(day, clock))
    return Moment(day)


def _as_machines_write(text: str) -> Moment | None:
    if iso := _ISO.fullmatch(text):
        with suppress(ValueError):
            time = datetime.fromisoformat(text)
            return _at(time) if iso["clock"] else Moment(time.date())
    if count := _COUNT.fullmatch(text):
        fraction = float(f"0.{count['parts']}{count['fraction'] or 0}")
        return _at(_EPOCH + timedelta(seconds=int(count["seconds"])) + timedelta(seconds=fraction))
    if not readings(text) and (stamp := utc_moment(text)):
        return _at(stamp)
    if _FAR_OFF.fullmatch(text):
        return _at(datetime.max.replace(tzinfo=UTC))
    return None


def _at(time: datetime) -> Moment:
    """Return the moment in UTC. A time without a zone is taken to be in UTC."""
    if time.tzinfo and date.min < time.date() < date.max:
        time = time.astimezone(UTC)
    else:
        time = time.replace(tzinfo=UTC)
    return Moment(time.date(), time)


def _day(text: str, orders: set[str]) -> date:
    if _FIGURES.fullmatch(text) and len(orders) > 1:
        raise RowError(
            "mixed_order", "is in a column that has the day first in some rows and the month in others"
        )
    days = readings(text)
    if len(days) == 1 or (days and not Moment(days[0]).is_possible):
        return days[0]
    if days and not orders:
        raise RowError("ambiguous", f"is ambiguous, since it could be read either way round; {_CURE}")
    if days:
        month_first, day_first = days
        return day_first if "day first" in orders else month_first
    if re.search(r"\d:\d\d", text):
        raise _unreadable_time()
    try:
        return parse_day(text)
    except ValueError as error:
        raise RowError("not_a_date", str(error)) from None


def _time_on(day: date, clock: re.Match[str]) -> datetime:
    hour = int(clock["hour"])
    if clock["half"] and hour <= 12:
        hour %= 12
        if clock["half"].upper() == "PM":
            hour += 12
    written = f"{day}T{hour:02}:{clock['minute']}:{clock['second'] or '00'}{clock['offset'] or ''}"
    try:
        return datetime.fromisoformat(written)
    except ValueError:
        raise _unreadable_time() from None


def _unreadable_time() -> RowError:
    return RowError("not_a_time", "has a time that cannot be read; write it as 2026-03-01T17:00:00Z")
