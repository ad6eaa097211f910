"""A question with options, of which one comes true. The outcome is that option's text."""

import math

from .binary import log_loss
from .interface import UnreadableError, VoidError, percent
from .options import EXAMPLE, WithOptions, options_named, squared_errors

_TOLERANCE = 0.02


class Choice(WithOptions):
    spellings = "choice multiplechoice singlechoice mc mcq binarynamed categorical"
    task = "Exactly one of the question's options will come true. Estimate the probability of each."
    title = "single-choice"
    form = f"End with one line that gives each option's letter a probability. They must sum to 1. {EXAMPLE}"

    def read(self, reply: str) -> dict[str, float]:
        given = super().read(reply)
        total = math.fsum(given.values())
        if round(abs(total - 1), 9) > _TOLERANCE:
            raise UnreadableError(f"Your probabilities sum to {total:.3g} and not to 1")
        return {text: round(share / total, 12) for text, share in given.items()}

    def outcome(self, value: object) -> str:
        names = options_named(value, self.format.options)
        if len(names) != 1:  # such as a tie
            raise VoidError
        return names[0]

    def scores(self, forecast: dict[str, float], outcome: str) -> dict[str, float]:
        top = max(forecast.values())
        favourites = [text for text, share in forecast.items() if share == top]
        accuracy = 0.0
        if outcome in favourites:
            accuracy = 1 / len(favourites)
        return {
            "brier": math.fsum(squared_errors(forecast, [outcome])) / 2,
            "log_loss": log_loss(forecast[outcome]),
            "accuracy": accuracy,
        }

    def uninformed(self) -> dict[str, float]:
        return dict.fromkeys(self.format.options, 1 / len(self.format.options))

    def in_words(self, forecast: dict[str, float]) -> str:
        favourite = max(forecast, key=forecast.__getitem__)
        return f"{favourite} ({percent(forecast[favourite])})"
