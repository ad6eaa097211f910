"""A question with options, of which any number come true. The outcome lists their texts."""

from statistics import fmean

from .options import EXAMPLE, WithOptions, options_named, squared_errors


class Multi(WithOptions):
    spellings = "multi multiselect multipleselect multilabel"
    task = "Any number of the question's options may come true. Estimate the probability of each on its own."
    title = "multiple-answer"
    form = (
        f"End with one line that gives each option's letter a probability. They need not sum to 1. {EXAMPLE}"
    )

    def outcome(self, value: object) -> list[str]:
        is_none = str(value).strip().lower() == "none"  # unless an option has that name
        return options_named(value, self.format.options, or_none=is_none)

    def scores(self, forecast: dict[str, float], outcome: list[str]) -> dict[str, float]:
        picked = _picked(forecast)
        f1 = 1.0
        if picked or outcome:
            f1 = 2 * len(set(picked) & set(outcome)) / (len(picked) + len(outcome))
        return {"brier": fmean(squared_errors(forecast, outcome)), "f1": f1}

    def uninformed(self) -> dict[str, float]:
        return dict.fromkeys(self.format.options, 0.5)

    def in_words(self, forecast: dict[str, float]) -> str:
        return self.outcome_in_words(_picked(forecast))

    def outcome_in_words(self, outcome: list[str]) -> str:
        return ", ".join(outcome) or "None of them"


def _picked(forecast: dict[str, float]) -> list[str]:
    return [text for text, share in forecast.items() if share >= 0.5]
