"""Days: reading a cutoff, reading a crawl time, and finding a day in prose."""

import calendar
import re
import unicodedata
from collections.abc import Callable
from datetime import UTC, date, datetime

NEWS_ARCHIVE_START = date(2025, 12, 1)

# Spelled out here because strptime and strftime follow the process's locale.
_MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_MONTH_NUMBERS = {name[:3].lower(): number for number, name in enumerate(_MONTHS, 1)}

_Y = r"(?P<y>\d{4})"
_MONTH = rf"\b(?P<m>{'|'.join([*_MONTHS, 'sept', *_MONTH_NUMBERS])})\.?"
_DAY = r"(?P<d>\d{1,2})(?:st|nd|rd|th)?"
_WEEKDAY = rf"(?:\b(?:{'|'.join([*_WEEKDAYS, *(name[:3] for name in _WEEKDAYS)])}),?\s)?"


def _compile(*patterns: str) -> list[re.Pattern[str]]:
    return [re.compile(rf"(?<!\d){pattern}(?!\d)", re.IGNORECASE | re.ASCII) for pattern in patterns]


_UNAMBIGUOUS = _compile(
    rf"{_Y}[-/.](?P<m>\d\d?)[-/.](?P<d>\d\d?)",
    rf"{_Y}(?P<m>\d\d)(?P<d>\d\d)",
    rf"{_Y}\s?[年년]\s?(?P<m>\d\d?)\s?[月월]\s?(?P<d>\d\d?)[日号일]?",
    rf"{_WEEKDAY}{_MONTH}\s+{_DAY},?\s+{_Y}",
    rf"{_WEEKDAY}{_DAY}[\s-](?:of\s)?{_MONTH},?[\s-]{_Y}",
)
_AMBIGUOUS = _compile(
    rf"(?P<m>\d\d?)[-/.](?P<d>\d\d?)[-/.]{_Y}",
    rf"(?P<d>\d\d?)[-/.](?P<m>\d\d?)[-/.]{_Y}",
)
_WHOLE_MONTH = _compile(rf"{_Y}[-/](?P<m>\d\d?)", rf"{_MONTH},?\s+{_Y}")
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d([T ]\d.*)?")
# Year 1 and 1970 are how programs write "no date"; nothing on the web was crawled before this.
_FIRST_CRAWL_YEAR = 1990


def today() -> date:
    return datetime.now(UTC).date()


def parse_day(value: object) -> date:
    """Read one whole day, or raise ValueError with the reason. Never guesses."""
    text = unicodedata.normalize("NFKC", str(value)).strip() if isinstance(value, str | int | date) else ""
    for pattern in _UNAMBIGUOUS:
        if match := pattern.fullmatch(text):
            if day := _day_of(match):
                return day
            raise ValueError("is not a day in the calendar")
    if re.search(r"\d:\d\d|\dT\d", text):
        raise ValueError("has a time, but the archive cuts at whole days, so the rest of that day would leak")
    if _AMBIGUOUS[0].fullmatch(text):
        raise ValueError("is ambiguous: day and month could be in either order")
    raise ValueError("must be one full date, with year, month and day")


def parse_month_or_day(value: object) -> date:
    """A day, or the last day of a month such as 2025-03."""
    text = str(value).strip()
    if match := next(filter(None, (pattern.fullmatch(text) for pattern in _WHOLE_MONTH)), None):
        first = parse_day(f"{match['y']}-{_MONTH_NUMBERS.get(match['m'][:3].lower(), match['m'])}-1")
        return first.replace(day=calendar.monthrange(first.year, first.month)[1])
    return parse_day(value)


def utc_day(timestamp: str | None) -> date | None:
    """The UTC day of an ISO 8601 timestamp, or None if it cannot be read for certain."""
    text = (timestamp or "").strip().upper()
    if not _TIMESTAMP.fullmatch(text):
        return None
    try:
        moment = datetime.fromisoformat(text)
        day = (moment.astimezone(UTC) if moment.tzinfo else moment).date()
    except (ValueError, OverflowError):
        return None
    return day if day.year >= _FIRST_CRAWL_YEAR else None


def days_in(text: str) -> set[date]:
    """Every day that the text could be naming."""
    matches = (match for pattern in _UNAMBIGUOUS + _AMBIGUOUS for match in pattern.finditer(text))
    return {day for match in matches if (day := _day_of(match))}


def replace_days(text: str, unwanted: Callable[[date], bool], replacement: str) -> str:
    def replace(match: re.Match[str]) -> str:
        day = _day_of(match)
        return replacement if day and unwanted(day) else match[0]

    for pattern in _UNAMBIGUOUS + _AMBIGUOUS:
        text = pattern.sub(replace, text)
    return text


def in_words(day: date) -> str:
    return f"{_WEEKDAYS[day.weekday()]}, {_MONTHS[day.month - 1]} {day.day:02}, {day.year}"


def _day_of(match: re.Match[str]) -> date | None:
    month = _MONTH_NUMBERS.get(match["m"][:3].lower()) or int(match["m"])
    try:
        return date(int(match["y"]), month, int(match["d"]))
    except ValueError:
        return None
