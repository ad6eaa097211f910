"""Reads a probability as models and people write it."""

import re

_MARKUP = re.compile(r"\\(?:boxed|text|textbf|mathbf|approx)|\\[()\[\],]|\\(?=%)|[*_`$#{}]|</?[a-z]+>")
_LABEL = (
    r"(?:(?:my|final|overall|estimated|forecast|answer:?) +){0,3}probability"
    r"(?: +(?:estimate|of yes|\(yes\)|\(0.1\)))? *(?:[:：=]|\n(?=\s*[\d.]))"
)
_OWN_LINE = re.compile(rf"^[ \t>•-]*(?:\d\. +)?{_LABEL}", re.IGNORECASE | re.MULTILINE)
_OWN_SENTENCE = re.compile(rf"(?<=[.!?,;:—] ){_LABEL}", re.IGNORECASE)
_NUMBER = r"(?:\d+(?:[.,]\d+)?|\.\d+)(?:e-\d+)?"
_VALUE = re.compile(
    rf"[\s\[(\"'~≈<>≤≥]*(?:(?:about|around|approximately|approx\.|roughly) )?(?P<number>{_NUMBER})"
    rf"(?: *(?P<percent>[%％]|per ?cent)| *(?:/|in|out of) *(?P<whole>{_NUMBER}))?(?P<rest>.*)",
    re.IGNORECASE,
)
_GOES_ON = re.compile(r"[.,]?\w| *(?:[-–—/±x×+]|to|or|and) *[\d.]+(?![\w ]*[a-z])| *(?:[-–]|to) *[\d.]", re.I)


def stated_probability(answer: str) -> float | None:
    """From the answer's last `Probability:` line. No other number in it counts."""
    text = _MARKUP.sub("", answer.replace("\u00a0", " "))
    labels = list(_OWN_LINE.finditer(text)) + list(_OWN_SENTENCE.finditer(text))
    return probability(text[max(label.end() for label in labels) :]) if labels else None


def probability(text: str) -> float | None:
    """The one that the text starts with. A range, or a number above 1 without %, is none."""
    match = _VALUE.match(text)
    if not match or _GOES_ON.match(match["rest"]):
        return None
    whole = 100 if match["percent"] else float((match["whole"] or "1").replace(",", "").replace(" ", ""))
    value = float(match["number"].replace(",", "."))
    return round(value / whole, 12) if whole and value <= whole else None
