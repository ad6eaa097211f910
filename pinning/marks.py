"""Marks, such as [pin 2026-01-15], and which of a message's marks count.

Hermes hands us the user's words among files, quotations and notes, and no list of those frames is ever
complete. So a first message pins wherever its mark stands, and a later one only where none could put it.
"""

import re
import unicodedata
from typing import Any

from ..archive.base.dates import readings
from ..archive.host.settings import parse_pin
from ..archive.ledger.pins import Cutoff, locking
from . import shapes, wording

_MARK = re.compile(
    r"(?!(?<=\w)\[pin:\])"  # a slice, in code
    r"[\[【] *pin(?:[\s:=]+(?:(?:to|at)[\s:])?|(?=\d))(?P<day>[^\[\]【】]{0,80})(?P<bracket>[\]】])?",
    re.IGNORECASE,
)
# A group chat puts the sender's name first, and a user may go on with the bot's.
_SENDER = re.compile(r'(?:\[(?:(?!: )[^\[\]"\n]){1,160}(?:\] +|\|\w+\]\n))?(?:<?@[\w.!>-]{1,80}[,:]? +)?')
_INVISIBLE = re.compile("[\u200b-\u200f\u2060\ufeff]")
_SHORT_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sept?|oct|nov|dec)"
_PART_OF_A_DATE = re.compile(
    "|".join(
        (
            r"^$",  # a shell variable was not set
            r"\b(?:19|20)\d\d(?:\d{4}(?:T\d+Z?)?)?\b|\d[年月년월]|^\d\d?([-/])\d\d?\1\d\d$|^\d\d\.\d\d\.\d\d$",
            r"\b(?:january|february|march|april|june|july|august|september|october|november|december)\b",
            rf"(?:^|\d\W?|(?:\d\w\w|of|last|next) ){_SHORT_MONTH}(?![a-z_])|\b{_SHORT_MONTH}\W*\d",
            r"\b(?:yesterday|today|tomorrow|(?:mon|tues|wednes|thurs|fri|satur|sun)day|ago)\b|^now$",
            r"\b(?:last|next|this) (?:week|month|quarter|year)\b",
        )
    ),
    re.IGNORECASE,
)


def read(message: object, *, is_first: bool) -> tuple[Cutoff | None, list[Cutoff]]:
    """Return the cutoff that a user's message gives, and the marks in it that do not count."""
    text = _INVISIBLE.sub("", unicodedata.normalize("NFKC", shapes.plain_text(message))).strip()
    start = next(_SENDER.finditer(text)).end()
    if wording.BY_HERMES.match(text) or wording.BY_HERMES.match(text, start):
        return None, []
    end = len(text.rstrip(".?!。 "))
    plain, elsewhere = [], []
    for mark in _MARK.finditer(text):
        if not (cutoff := _cutoff_of(mark)):
            continue
        if mark.start() in (0, start) or (mark.end() >= end and "\n" not in text[start:]):
            plain.append(cutoff)
        else:
            elsewhere.append(cutoff)
    if not is_first:
        return min(plain, default=None), elsewhere
    if plain:  # what only looks like a mark, as in a file, does not lock a chat whose own mark is plain
        elsewhere = [each for each in elsewhere if not each.fault]
    return min(plain + elsewhere, default=None), []


def would_have_pinned(history: list[Any]) -> bool:
    spoken = (message for message in history if message.get("role") in ("user", "assistant"))
    for place, message in enumerate(spoken):
        if message["role"] == "user":
            cutoff, _ = read(message.get("content"), is_first=place == 0)
            if cutoff and not cutoff.fault:
                return True
    return False


def _cutoff_of(mark: re.Match[str]) -> Cutoff | None:
    written = " ".join(mark["day"].split()).strip(" :=")  # an email may break a line anywhere
    if not mark["bracket"]:
        if readings(mark["day"].partition("\n")[0].strip()) or readings(written.partition(" ")[0]):
            return locking("The mark has no closing bracket.")
        return None
    try:
        return Cutoff(parse_pin(written), "mark")
    except ValueError as error:
        if readings(written) or _PART_OF_A_DATE.search(written):
            return locking(f"The date in the mark {error}.")
        return None
