"""What the types with options share. A forecast maps each option's text to its probability."""

import json
import re
from abc import ABC
from typing import Annotated, Any

from pydantic import Field, TypeAdapter

from .interface import AnswerType, UnreadableError, percent
from .lines import read_object

# With no numbers in it, since a small model copies them.
EXAMPLE = 'Use this form:\nAnswer: {"A": <probability>, "B": <probability>, ...}'

SHARES = TypeAdapter(dict[str, Annotated[float, Field(ge=0, le=1, strict=True)]])


class WithOptions(AnswerType, ABC):
    figure = "options.html"

    @property
    def last_line(self) -> str:
        pairs = [f'"{letter(number)}": <probability>' for number in range(len(self.format.options))]
        if len(pairs) > 4:
            pairs = [*pairs[:2], "...", pairs[-1]]
        return f"`Answer: {{{', '.join(pairs)}}}`"

    def shown(self) -> dict[str, str]:
        return {"Options": lettered(self.format.options)}

    def read(self, reply: str) -> dict[str, float]:
        given = read_object(reply, SHARES)
        options = {letter(number): text for number, text in enumerate(self.format.options)}
        if not given or given.keys() - options.keys():
            last = letter(len(options) - 1)
            raise UnreadableError(f"The keys of your answer must be the letters from A to {last}")
        return {text: given.get(key, 0.0) for key, text in options.items()}

    def cells(self, forecast: dict[str, float]) -> dict[str, Any]:
        """Name the columns by letter, since each question has options of its own."""
        return {f"p_{letter(number)}": forecast[text] for number, text in enumerate(self.format.options)}

    def drawing(self, forecast: dict[str, float], outcome: Any) -> list[tuple[str, float, str, bool]]:
        happened = outcome if isinstance(outcome, list) else [outcome]
        return [(text, share, percent(share), text in happened) for text, share in forecast.items()]


def letter(number: int) -> str:
    last = chr(ord("A") + number % 26)
    if number < 26:
        return last
    return letter(number // 26 - 1) + last


def lettered(options: list[str]) -> str:
    return "".join(f"\n{letter(number)}. {text}" for number, text in enumerate(options))


def option_text(value: object) -> str:
    """Spell an option in one way, whether it came as 1, 1.0 or "1"."""
    if isinstance(value, float) and value.is_integer():
        return f"{value:.0f}"
    return " ".join(str(value).split())


def squared_errors(forecast: dict[str, float], happened: list[str]) -> list[float]:
    return [(share - int(text in happened)) ** 2 for text, share in forecast.items()]


def options_named(value: object, options: list[str], *, or_none: bool = False) -> list[str]:
    """Return the options that an outcome names, by their text or their letters."""
    spellings = [{text: text for text in options}]
    folded = {text.casefold(): text for text in options}
    if len(folded) == len(options):
        spellings.append(folded)
    letters = {letter(number): text for number, text in enumerate(options)}
    if letters.keys().isdisjoint(map(str.upper, options)):  # or a letter could be either
        spellings.append(letters)
    for names in _ways_to_split(value):
        for known in spellings:
            found = [known.get(name) or known.get(name.casefold(), "") for name in map(option_text, names)]
            if all(found):
                return [option for option in options if option in found]
    if or_none:
        return []
    raise ValueError(f"is not among the options {json.dumps(options, ensure_ascii=False)[:120]}")


def _ways_to_split(value: object) -> list[list[Any]]:
    if isinstance(value, list):
        return [value]
    text = option_text(value)
    return [[text], re.split("[;|]", text), text.split(",")]
