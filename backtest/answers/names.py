"""When two spellings are one name. Nothing is matched by containment, so a name holds one candidate."""

import re
import unicodedata
from difflib import SequenceMatcher
from typing import NamedTuple

_ACCENT = re.compile("[\u0300-\u036f]")
_DASH = re.compile("[\u2010-\u2015\u2212]")
_ARTICLE = re.compile(r"^\W*(?:an?|the)\s+(?=\w)|(?<=\s)(?:an?(?=\s+\w)|the\b)")  # not the A of Serie A
_LATIN = re.compile(r"LATIN SMALL LETTER (?:DOTLESS )?(\w)\b")
_WITH_BRACKETS = re.compile(r"([^()\[\]]+)[(\[]([^()\[\]]+)[)\]]\W*")
_SMALL_WORDS = frozenset("a an the of and for in on to de del des du la et fur y".split())  # noqa: SIM905
_NEAR = 0.8

# Punctuation that carries meaning is kept as one of these, and the rest is dropped.
_MINUS, _POINT, _BETWEEN_NUMBERS, _STAR = "\u2212", "\u2219", "\u2236", "\u2217"
_MEANINGFUL = (
    (re.compile(r"(?<=\d),(?=\d{3}\b)"), ""),  # 1,000 is 1000
    (re.compile(r"(?<![\w.])(?=\.\d)"), "0"),  # .5 is 0.5
    (re.compile(r"(?<=\d)[.,](?=\d)"), _POINT),  # 3.5 is neither 35 nor 3-5
    (re.compile(rf"(?<=\d)[^\w+{_POINT}]+(?=\d)"), _BETWEEN_NUMBERS),  # 2:1 is 2-1, and not 21
    (re.compile(r"(?<!\w)-(?=[$€£¥]?\d)|(?<=\w)-(?![\w-])|(?<=\w )-$"), _MINUS),  # -5, and BBB-
    (re.compile(r"^([^*]*\w)\*(?=[^*]*$)"), rf"\1{_STAR}"),  # A*, but not Markdown's *A*
)


class _Abbreviated(NamedTuple):
    """The keys of the two halves of a name such as `Harbour Defence League (HDL)`."""

    in_full: str
    initials: str


def spelling_key(name: str) -> str:
    """Return what is left of a name without case, accents, articles, spaces and idle punctuation."""
    return "".join(_words(name))


def is_same_name(name: str, other: str) -> bool:
    """Say whether two names are equal but for their spelling, or for the initials that one adds."""
    ours, theirs = _abbreviated(name), _abbreviated(other)
    if ours and theirs:  # two names may have the same initials
        return ours.in_full == theirs.in_full
    if ours and spelling_key(other) in ours:
        return True
    if theirs and spelling_key(name) in theirs:
        return True
    return spelling_key(name) == spelling_key(other)


def is_near(name: str, other: str) -> bool:
    """Say whether two names share a word, one is the other's initials, or they are spelt alike."""
    ours, theirs = spelling_key(name), spelling_key(other)
    return (
        not set(_words(name)).isdisjoint(_words(other))
        or ours in _initials(other)
        or theirs in _initials(name)
        or SequenceMatcher(None, ours, theirs).ratio() >= _NEAR
    )


def _abbreviated(name: str) -> _Abbreviated | None:
    """Split a name at its brackets, but only if one half is exactly the initials of the other."""
    if not (match := _WITH_BRACKETS.fullmatch(_folded(name))):
        return None
    outside, inside = match.groups()
    for in_full, short in ((outside, inside), (inside, outside)):
        initials = spelling_key(short)
        if len(initials) > 1 and initials in _initials(in_full):
            return _Abbreviated(spelling_key(in_full), initials)
    return None


def _initials(name: str) -> set[str]:
    every_word, without_articles = _split(_folded(name)), _words(name)
    main_words = [word for word in every_word if word not in _SMALL_WORDS]
    return {"".join(word[0] for word in words) for words in (every_word, without_articles, main_words)}


def _folded(name: str) -> str:
    text = _ACCENT.sub("", unicodedata.normalize("NFKD", name).casefold())
    return _DASH.sub("-", text).strip()


def _words(name: str) -> list[str]:
    text = _ARTICLE.sub("", _folded(name))
    for pattern, kept in _MEANINGFUL:
        text = pattern.sub(kept, text)
    return _split(text)


def _split(text: str) -> list[str]:
    words = ["".join(map(_letter, word)) for word in re.split(r"[\s-]+", text)]
    return [word for word in words if word]


def _letter(char: str) -> str:
    """Return a letter, digit or symbol in its plain form, and nothing for punctuation."""
    if latin := _LATIN.match(unicodedata.name(char, "")):  # such as ø and ł, which do not decompose
        return latin[1].lower()
    if char == "#" or (unicodedata.category(char)[0] in "LMNS" and char not in "`ʻʼ"):
        return char
    return ""
