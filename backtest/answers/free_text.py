"""A question whose answer is a few words. The outcome lists the names that the right answer goes by."""

import math
import re
import unicodedata
from collections.abc import Iterable
from difflib import SequenceMatcher
from typing import Annotated, Any

from pydantic import Field, TypeAdapter

from .interface import AnswerType, UnreadableError, percent
from .lines import find_object, validated
from .options import option_text

MAX_NAMES = 5
MAX_NAME_CHARS = 200

_EXAMPLE = 'Answer: {"<your answer>": <probability>, "<another answer>": <probability>}'
_SHARES = TypeAdapter(dict[str, Annotated[float, Field(ge=0, le=1, strict=True)]])
_LATIN = re.compile(r"LATIN SMALL LETTER (?:DOTLESS )?(\w)\b")
_NEAR = 0.8


class FreeText(AnswerType):
    spellings = "text freetext shortanswer"
    task = "The answer to the question is a name or a few words. Estimate the probability of the likeliest."
    title = "free-text"
    figure = "options.html"
    form = (
        "End with one line that gives up to five short answers a probability each. The probabilities must "
        f"sum to 1 or less. Use this form:\n{_EXAMPLE}"
    )
    last_line = f"`{_EXAMPLE}`"

    def shown(self) -> dict[str, str]:
        return {"Kind of answer": self.shape.unit}

    def read(self, reply: str) -> dict[str, float]:
        # Read as pairs, since a name may be there twice.
        pairs = [(name, validated(_SHARES, {name: share})[name]) for name, share in find_object(reply).pairs]
        if not all(_key(name) and len(name) <= MAX_NAME_CHARS and name[0] != "<" for name, _ in pairs):
            raise UnreadableError("Each key of your answer must be your own answer, in a few words")
        forecast = _added_up(pairs)
        if len(forecast) > MAX_NAMES:
            raise UnreadableError("You gave more than five answers")
        if round(total := math.fsum(forecast.values()), 6) > 1:
            raise UnreadableError(f"Your probabilities sum to {total:.3g}, which is more than 1")
        return forecast

    def outcome(self, value: object) -> list[str]:
        given = value if isinstance(value, list) else option_text(value).split("|")
        names = [name for name in map(option_text, given) if _key(name)]
        if not names or names == ["None"]:
            raise ValueError("names nothing")
        return names

    def scores(self, forecast: dict[str, float], outcome: list[str]) -> dict[str, float]:
        truth = math.fsum(share for name, share in forecast.items() if _is_among(name, outcome))
        wrong = [share for name, share in forecast.items() if not _is_among(name, outcome)]
        is_favourite = truth > 0 and truth >= max(wrong, default=0)
        return {
            "brier": ((1 - truth) ** 2 + math.fsum(share**2 for share in wrong)) / 2,
            "accuracy": is_favourite / (1 + wrong.count(truth)),
        }

    def uninformed(self) -> dict[str, float]:
        return {}

    def near_misses(self, forecast: dict[str, float], outcome: list[str]) -> list[str]:
        return [
            name
            for name in forecast
            if not _is_among(name, outcome) and any(_is_near(name, right) for right in outcome)
        ]

    def average(self, forecasts: list[dict[str, float]]) -> dict[str, float]:
        return _added_up((name, share / len(forecasts)) for each in forecasts for name, share in each.items())

    def distance(self, forecast: dict[str, float], other: dict[str, float]) -> float:
        gaps = _added_up([*forecast.items(), *((name, -share) for name, share in other.items())])
        return max(map(abs, gaps.values()), default=0)

    def cells(self, forecast: dict[str, float]) -> dict[str, Any]:
        return {"forecast": forecast}

    def in_words(self, forecast: dict[str, float]) -> str:
        favourite = max(forecast, key=forecast.__getitem__, default=None)
        return "No name" if favourite is None else f"{favourite} ({percent(forecast[favourite])})"

    def outcome_in_words(self, outcome: list[str]) -> str:
        return " or ".join(outcome)

    def drawing(self, forecast: dict[str, float], outcome: Any) -> list[tuple[str, float, str, bool]]:
        return [
            (name, share, percent(share), _is_among(name, outcome or ())) for name, share in forecast.items()
        ]


def _added_up(pairs: Iterable[tuple[str, float]]) -> dict[str, float]:
    """Equal names are kept under their first spelling."""
    spellings: dict[str, str] = {}
    found: dict[str, float] = {}
    for name, share in pairs:
        first = spellings.setdefault(_key(name), name)
        found[first] = round(found.get(first, 0) + share, 12)
    return found


def _is_among(name: str, names: Iterable[str]) -> bool:
    return _key(name) in map(_key, names)


def _key(name: str) -> str:
    return "".join(_words(name))


def _words(name: str) -> list[str]:
    """Without case, accents, punctuation or articles. 3.5, 35 and -35 stay three numbers."""
    text = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name).casefold()).strip()
    text = re.sub(r"^\W*(?:an?|the)\s+(?=\S)|(?<=\s)(?:an?(?=\s)|the\b)", "", text)  # not the A of Serie A
    text = re.sub(r"(?<=\d)[^\w+]+(?=\d)", "\0", re.sub(r"(?<=\d),(?=\d{3}\b)", "", text))
    text = re.sub(r"(?<!\w)-(?=\d)", "\u2212", text)
    words = ("".join(map(_letter, word)) for word in re.split(r"[\s-]+", text))
    return [*filter(None, words)]


def _letter(char: str) -> str:
    if latin := _LATIN.match(unicodedata.name(char, "")):  # such as ø and ł, which do not decompose
        return latin[1].lower()
    is_kept = char in "\0#" or (unicodedata.category(char)[0] in "LMNS" and char not in "`ʻʼ")
    return char if is_kept else ""


def _is_near(name: str, right: str) -> bool:
    """Whether they share a word, one is the other's initials, or they are spelt alike."""
    ours, theirs = _words(name), _words(right)
    initials = {"".join(word[0] for word in words if word not in ("of", "and")) for words in (ours, theirs)}
    return (
        not {*ours}.isdisjoint(theirs)
        or not initials.isdisjoint([_key(name), _key(right)])
        or SequenceMatcher(None, _key(name), _key(right)).ratio() >= _NEAR
    )
