"""The days that a page gives itself, in its URL or in a "Published" or "Updated" line.

A day in running text is none of these, since news announces meetings.
"""

import re
from collections.abc import Iterator
from datetime import date

from ..base.dates import readings, readings_at

# In /2026/01/25-things-to-know, the number after the month belongs to the title.
_DAY_IN_A_PATH = re.compile(
    r"(?<!\d)(20\d\d)(?:[-_./]?(\d\d)[-_.]?(\d\d)(?:\d{6})?(?!\d)|[-/]?(\d\d?|[a-z]{3,9})/(\d\d?)(?![\w-])"
    r"|[-_.](\d\d?)[-_.](\d\d?)(?!\d))",
    re.IGNORECASE,
)
_LABEL = re.compile("(?:ublish|pdat)ed|(?:UBLISH|PDAT)ED")
_OPENS_A_DATELINE = re.compile(
    r"(?:(?<!\b[Bb][Ee]\s)[PU]|(?i:(?:\A|[\n|·•(]|\b(?:last|first|originally|was))[ *_]*[pu]))\Z"
)
_BEFORE_THE_DAY = re.compile(
    r"[\s:,|·•*_/–—-]+|(?:on|at|date|online)\b|\d\d?[:.]\d\d(?::\d\d)?|[ap]\.?m\b\.?|(?-i:[A-Z]{1,3}T|UTC)\b"
    r"|(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?",
    re.IGNORECASE,
)


def own_day(url: str, *texts: str) -> date:
    """Return the latest day that a record is sure to give itself, or date.min if it gives none."""
    found = list(_in_path(url))
    for text in texts:
        found += _in_datelines(text)
    return max((min(days) for days in found if days), default=date.min)


def _in_path(url: str) -> Iterator[list[date]]:
    path = re.split("[?#]", url)[0].partition("//")[2].partition("/")[2]
    for match in _DAY_IN_A_PATH.finditer(path):
        yield readings("-".join(filter(None, match.groups())))
    for segment in path.split("/"):
        if "20" in segment:
            yield readings(segment)


def _in_datelines(text: str) -> Iterator[list[date]]:
    for label in _LABEL.finditer(text):
        if not _OPENS_A_DATELINE.search(text, max(0, label.start() - 20), label.start()):
            continue
        rest, place = text[label.end() : label.end() + 80].replace("\xa0", " "), 0
        while not (days := readings_at(rest, place)) and (filler := _BEFORE_THE_DAY.match(rest, place)):
            place = filler.end()
        yield days
