"""A question that resolves Yes or No. The forecast is the probability of Yes, and the outcome 1 or 0."""

import math
import re
import sys
from statistics import fmean
from typing import Any

from .interface import AnswerType, UnreadableError, VoidError, percent
from .lines import plain_lines
from .options import options_named

_WORDS = {"yes": 1, "y": 1, "true": 1, "no": 0, "n": 0, "false": 0}
_LABEL = re.compile(
    r"(?:(?:my|final|overall|estimated|forecast|revised|updated|answer:?) ){0,3}probability"
    r"(?: (?:estimate|of yes|\(yes\)|\(0.1\)))? ?[:=] ?(?P<value>.*)",
    re.IGNORECASE,
)
_NUMBER = r"[0-9]+(?:\.[0-9]+)?(?:e-[0-9]+)?|\.[0-9]+|0,[0-9]+|[0-9]{1,2},[0-9]{1,2}"
_VALUE = re.compile(rf"[~≈]? ?({_NUMBER})(?: ?(%|per ?cent)|/([0-9]+))?\.?", re.IGNORECASE)
# Whatever could be read as a probability, however loosely.
_RIVAL = re.compile(
    r"(?<![\d.,])[\d.,]++ ?(?:%|per ?cent)|(?<![\w.])0?[.,·]\d+|(?<![\w.])1[.,]0+\b|percent"
    r"|(?<![\w/])\d+/\d+(?![\w/])|\b(?:\d+|one) (?:in|out of) (?!20\d\d)|^[01]\.?$",
    re.IGNORECASE,
)
# "0." may have been cut short, and 50/50 or 30/70 are odds. A fraction is taken up to twelfths, or of 100.
_IN_DOUBT = re.compile(r"(?<![\d.,/])[01]\.$|/(?!(?:\d|1[0-2]|10{2,3})\.?$)|\b(\d+)/\1\b")
# A new sentence starts with a capital. These go on with the last one all the same.
_RUNS_ON = re.compile(r"[(,;–—-]|(?!https?:)[a-z]|(?i:that|of|for|against|chance|probability|not?)\b")
_ATTEMPT = re.compile(r"probability(?:[^.\n]{0,20}[:=]|[^.\n]{0,80}[\d.]\d|[^.\n]{0,80}\d)", re.IGNORECASE)


class Binary(AnswerType):
    spellings = "binary yesno boolean tf truefalse"
    task = "Estimate the probability that the question resolves Yes."
    title = "yes/no"
    label = "Probability:"
    form = "End with one line that holds a number from 0 to 1, in this form:\nProbability: 0.37"
    last_line = "`Probability:` and then one number from 0 to 1"

    def instructions(self, user_prompt: str | None, *, has_archive: bool = False) -> str:
        return user_prompt or super().instructions(None, has_archive=has_archive)

    def read(self, reply: str) -> float:
        lines = plain_lines(reply)
        labelled = [(n, label) for n, line in enumerate(lines) if (label := _LABEL.fullmatch(line))]
        if not labelled:
            raise UnreadableError("Your reply has no line that starts with `Probability:`")
        number, label = labelled[-1]
        text, later = label["value"], lines[number + 1 :]
        if not text and later:  # the number is on a line of its own
            text = later.pop(0)
        if (value := probability_in(text)) is None or _IN_DOUBT.search(text):
            raise UnreadableError("`Probability:` is not followed by just one number from 0 to 1")
        if later and not text.endswith(".") and _RUNS_ON.match(later[0]):
            raise UnreadableError("The sentence with your probability goes on in the next line")
        for line in later:
            has_a_rival = any(probability_in(figure) != value for figure in _RIVAL.findall(line))
            if has_a_rival or _ATTEMPT.search(_RIVAL.sub("", line)):
                raise UnreadableError("Your reply gives another figure after its probability")
        return value

    def is_asked_for(self, user_prompt: str) -> bool:
        return "probability:" in user_prompt.lower()

    def is_attempted(self, reply: str) -> bool:
        is_json = '"probability":' in reply.lower()  # some other form of output
        return not is_json and bool(_ATTEMPT.search(" ".join(plain_lines(reply))))

    def outcome(self, value: object) -> int:
        if isinstance(value, list) or (self.format.options and yes_or_no(value) is None):
            names = options_named(value, self.format.options or ["Yes", "No"], or_none=True)
            if len(names) == 1:
                value = names[0]
        if (outcome := yes_or_no(value)) is not None:
            return outcome
        if probability_in(str(value).strip()) is not None:
            raise VoidError
        raise ValueError("is neither yes nor no")

    def scores(self, forecast: float, outcome: int) -> dict[str, float]:
        given = forecast if outcome else 1 - forecast
        if given > 0.5:
            accuracy = 1.0
        elif given == 0.5:
            accuracy = 0.5
        else:
            accuracy = 0.0
        return {"brier": (forecast - outcome) ** 2, "log_loss": log_loss(given), "accuracy": accuracy}

    def uninformed(self) -> float:
        return 0.5

    def base_rate(self, outcomes: list[int], weights: list[float]) -> float:
        return round(fmean(outcomes, weights), 12)

    def probability(self, forecast: float | None) -> float | None:
        return forecast

    def average(self, forecasts: list[float]) -> float:
        return fmean(forecasts)

    def distance(self, forecast: float, other: float) -> float:
        return abs(forecast - other)

    def cells(self, forecast: float) -> dict[str, Any]:
        return {"probability": forecast}

    def in_words(self, forecast: float) -> str:
        return percent(forecast)

    def spread(self, forecasts: list[float]) -> str:
        return " to ".join(dict.fromkeys(map(percent, (min(forecasts), max(forecasts)))))

    def outcome_in_words(self, outcome: int) -> str:
        return "Yes" if outcome else "No"


def probability_in(text: str) -> float | None:
    """Return the probability that the whole text is, as a decimal, a percentage or a fraction."""
    if not (match := _VALUE.fullmatch(text)):
        return None
    number, percent_sign, denominator = match.groups()
    value = float(number.replace(",", "."))
    whole = 100 if percent_sign else float(denominator or 1)
    if not whole or value > whole:
        return None
    return round(value / whole, 12)


def yes_or_no(value: object) -> int | None:
    word = str(value).strip().lower()
    try:
        number = float(word.replace(",", "."))
    except ValueError:
        return _WORDS.get(word)
    return int(number) if number in (0, 1) else None


def log_loss(given: float) -> float:
    """Return the log loss of the probability given to what happened, with scikit-learn's floor."""
    return abs(math.log(max(given, sys.float_info.epsilon)))
