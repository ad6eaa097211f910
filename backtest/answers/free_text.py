"""A question whose answer is a few words. The outcome lists the names that the right answer goes by."""

import json
import math
from collections.abc import Iterable
from typing import Any

from ...archive.base.text import encodable
from .interface import AnswerType, UnreadableError, percent
from .lines import find_object, validated
from .names import is_near, is_same_name, spelling_key
from .options import SHARES, option_text

MAX_NAMES = 5
MAX_NAME_CHARS = 200

_EXAMPLE = 'Answer: {"<your answer>": <probability>, "<another answer>": <probability>}'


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
        return {"Kind of answer": self.format.unit}

    def read(self, reply: str) -> dict[str, float]:
        # Read as pairs, since a name may be there twice.
        pairs: list[tuple[str, float]] = []
        for name, share in find_object(reply).pairs:
            pairs += validated(SHARES, json.dumps({encodable(name): share})).items()
        if not all(_is_a_name(name) for name, _ in pairs):
            raise UnreadableError("Each key of your answer must be your own answer, in a few words")
        forecast = _added_up(pairs)
        if len(forecast) > MAX_NAMES:
            raise UnreadableError("You gave more than five answers")
        if round(total := math.fsum(forecast.values()), 6) > 1:
            raise UnreadableError(f"Your probabilities sum to {total:.3g}, which is more than 1")
        return forecast

    def outcome(self, value: object) -> list[str]:
        given = value if isinstance(value, list) else option_text(value).split("|")
        names = [name for name in map(option_text, given) if spelling_key(name)]
        if not names or names == ["None"]:
            raise ValueError("names nothing")
        return names

    def scores(self, forecast: dict[str, float], outcome: list[str]) -> dict[str, float]:
        truth = math.fsum(share for name, share in forecast.items() if _is_among(name, outcome))
        wrong = [share for name, share in forecast.items() if not _is_among(name, outcome)]
        accuracy = 0.0
        if truth > 0 and truth >= max(wrong, default=0):
            accuracy = 1 / (1 + wrong.count(truth))
        return {
            "brier": ((1 - truth) ** 2 + math.fsum(share**2 for share in wrong)) / 2,
            "accuracy": accuracy,
        }

    def uninformed(self) -> dict[str, float]:
        return {}

    def near_misses(self, forecast: dict[str, float], outcome: list[str]) -> list[str]:
        return [
            name
            for name in forecast
            if not _is_among(name, outcome) and any(is_near(name, right) for right in outcome)
        ]

    def average(self, forecasts: list[dict[str, float]]) -> dict[str, float]:
        return _added_up((name, share / len(forecasts)) for each in forecasts for name, share in each.items())

    def distance(self, forecast: dict[str, float], other: dict[str, float]) -> float:
        gaps = _added_up([*forecast.items(), *((name, -share) for name, share in other.items())])
        return max(map(abs, gaps.values()), default=0)

    def cells(self, forecast: dict[str, float]) -> dict[str, Any]:
        return {"forecast": forecast}

    def in_words(self, forecast: dict[str, float]) -> str:
        if not forecast:
            return "No name"
        favourite = max(forecast, key=forecast.__getitem__)
        return f"{favourite} ({percent(forecast[favourite])})"

    def outcome_in_words(self, outcome: list[str]) -> str:
        return " or ".join(outcome)

    def drawing(self, forecast: dict[str, float], outcome: Any) -> list[tuple[str, float, str, bool]]:
        return [
            (name, share, percent(share), _is_among(name, outcome or ())) for name, share in forecast.items()
        ]


def _is_a_name(text: str) -> bool:
    is_a_placeholder = text.startswith("<") and text.endswith(">")
    return len(text) <= MAX_NAME_CHARS and not is_a_placeholder and bool(spelling_key(text))


def _added_up(pairs: Iterable[tuple[str, float]]) -> dict[str, float]:
    spellings: dict[str, str] = {}
    found: dict[str, float] = {}
    for name, share in pairs:
        first = spellings.setdefault(spelling_key(name), name)
        found[first] = round(found.get(first, 0) + share, 12)
    return found


def _is_among(name: str, names: Iterable[str]) -> bool:
    return any(is_same_name(name, other) for other in names)
