"""Days: reading a cutoff, reading a crawl time, and finding a day in prose."""

import calendar
import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime
from email.utils import parsedate_to_datetime
from functools import lru_cache

from .text import unquoted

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
_RARER = _compile(
    rf"{_MONTH}[-/]{_DAY}[-/]{_Y}",
    rf"{_DAY}/?{_MONTH[2:]}/?{_Y}",
    rf"{_Y}[-/ ]{_MONTH}[-/ ]{_DAY}",
    rf"{_Y}\.? (?P<m>\d\d?)\.? (?P<d>\d\d?)",
)
_WHOLE_DAYS = _UNAMBIGUOUS + _AMBIGUOUS + _RARER
_DASH = re.compile("[\u2010-\u2015\u2212]")
_TIME = re.compile(r"\d:\d\d|\dT\d")
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d([T ]\d.*)?|\d{8}(T\d.*)?")
# Year 1 and 1970 are how programs write "no date"; nothing on the web was crawled before this.
_FIRST_CRAWL_YEAR = 1990


def today() -> date:
    return datetime.now(UTC).date()


def parse_day(value: object) -> date:
    """Read one whole day, or raise ValueError with the reason. Never guesses."""
    text = _tidied(value)
    days = readings(text)
    if len(days) > 1:
        raise ValueError("is ambiguous: day and month could be in either order")
    if days:
        return days[0]
    if any(pattern.fullmatch(text) for pattern in _WHOLE_DAYS):
        raise ValueError("is not a day in the calendar")
    if _TIME.search(text):
        raise ValueError("has a time, but the archive cuts at whole days, so the rest of that day would leak")
    raise ValueError("must be one full date, with year, month and day")


def readings(value: object) -> list[date]:
    """Each day that a value could be. Where there are two, the one with the month first leads."""
    text = _tidied(value)
    matches = filter(None, (pattern.fullmatch(text) for pattern in _WHOLE_DAYS))
    return list(dict.fromkeys(filter(None, map(_day_of, matches))))


def readings_at(text: str, place: int) -> list[date]:
    """Each day that a text could be naming at this place."""
    matches = filter(None, (pattern.match(text, place) for pattern in _WHOLE_DAYS))
    return list(filter(None, map(_day_of, matches)))


def looks_like_a_day(value: object) -> bool:
    """Tell whether a value is a date, however unusable."""
    text = _tidied(value)
    return bool(readings(text) or utc_day(text) or any(each.fullmatch(text) for each in _AMBIGUOUS))


def parse_month_or_day(value: object) -> date:
    """Read a day, or the last day of a month such as 2025-03."""
    text = _tidied(value)
    if match := next(filter(None, (pattern.fullmatch(text) for pattern in _WHOLE_MONTH)), None):
        first = parse_day(f"{match['y']}-{_MONTH_NUMBERS.get(match['m'][:3].lower(), match['m'])}-1")
        return first.replace(day=calendar.monthrange(first.year, first.month)[1])
    return parse_day(value)


@lru_cache(maxsize=1024)  # a call reads each of its records' dates several times
def utc_moment(timestamp: str | None) -> datetime | None:
    """Read a timestamp as machines write them: ISO 8601, RFC 2822, 14 digits, or seconds or ms since 1970."""
    text = re.sub(r" ?(?:UTC|GMT)$", "Z", (timestamp or "").strip().upper())
    text = re.sub(r"^(\d{8})(\d{6})$", r"\1T\2", re.sub(r"^(\d{4})/(\d\d)/(\d\d)", r"\1-\2-\3", text))
    try:
        if re.fullmatch(r"1\d{9}(\d{3})?", text):
            moment = datetime.fromtimestamp(int(text[:10]), UTC)
        elif _TIMESTAMP.fullmatch(text):
            moment = datetime.fromisoformat(re.sub(r" (?=[+-]\d)", "", text))
        elif re.fullmatch(r"(\w{3}, )?\d\d? \w{3} \d{4} [\d:]+(Z| [+-]\d{4})", text):
            moment = parsedate_to_datetime(re.sub("Z$", " +0000", text))
        else:
            return None
        if moment.tzinfo:
            moment = moment.astimezone(UTC)
        else:
            moment = moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return None
    if moment.year >= _FIRST_CRAWL_YEAR:
        return moment
    return None


def utc_day(timestamp: str | None) -> date | None:
    """Return the UTC day of a timestamp, or None if it cannot be read for certain."""
    moment = utc_moment(timestamp)
    return moment.date() if moment else None


def is_after(stamp: str | None, day: date) -> bool:
    """Tell whether a date, written in any way, could be later than the day. A month counts from its start."""
    if exact := utc_day(stamp):
        return exact > day
    text = _tidied(stamp)
    with suppress(ValueError):
        if parse_month_or_day(text).replace(day=1) > day:
            return True
    return any(each > day for each in days_in(text))


def days_in(text: str) -> set[date]:
    """Return every day that the text could be naming."""
    matches = (match for pattern in _WHOLE_DAYS for match in pattern.finditer(text))
    return {day for match in matches if (day := _day_of(match))}


def replace_days(text: str, unwanted: Callable[[date], bool], replacement: str) -> str:
    def replace(match: re.Match[str]) -> str:
        day = _day_of(match)
        if day and unwanted(day):
            return replacement
        return match[0]

    for pattern in _WHOLE_DAYS:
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


def _tidied(value: object) -> str:
    """Make a date's digits, dashes and spaces plain, and drop what a sentence or a shell puts around it."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if not isinstance(value, str | int | date):
        return ""
    text = unicodedata.normalize("NFKC", str(value)[:200])
    text = "".join(
        str(unicodedata.decimal(each, each)) for each in text if unicodedata.category(each) != "Cf"
    )
    text = re.sub(r" ?- ?(?=\w)", "-", " ".join(_DASH.sub("-", text).split()))
    if _TIME.search(text):
        return text
    return re.sub(r"(?<=\d)(?: UTC|Z)$", "", unquoted(text).rstrip(".,;"))


def is_before_the_archive(day: date | None) -> bool:
    """Tell whether a cutoff is so early that the archive has no news for it."""
    return day is not None and day < NEWS_ARCHIVE_START
