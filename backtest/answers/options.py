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

_BY_LETTER = TypeAdapter(dict[str, Annotated[float, Field(ge=0, le=1, strict=True)]])


class WithOptions(AnswerType, ABC):
    figure = "options.html"

    @property
    def last_line(self) -> str:
        letters = [*map(letter, range(len(self.shape.options)))]
        pairs = [f'"{each}": <probability>' for each in letters]
        shown = pairs if len(pairs) <= 4 else [*pairs[:2], "...", pairs[-1]]
        return f"`Answer: {{{', '.join(shown)}}}`"

    def shown(self) -> dict[str, str]:
        return {"Options": lettered(self.shape.options)}

    def read(self, reply: str) -> dict[str, float]:
        given = read_object(reply, _BY_LETTER)
        options = {letter(number): text for number, text in enumerate(self.shape.options)}
        if not given or given.keys() - options.keys():
            raise UnreadableError(f"The keys of your answer must be the letters from A to {[*options][-1]}")
        return {text: given.get(key, 0.0) for key, text in options.items()}

    def cells(self, forecast: dict[str, float]) -> dict[str, Any]:
        """By letter, since each question has options of its own."""
        return {f"p_{letter(number)}": forecast[text] for number, text in enumerate(self.shape.options)}

    def drawing(self, forecast: dict[str, float], outcome: Any) -> list[tuple[str, float, str, bool]]:
        happened = outcome if isinstance(outcome, list) else [outcome]
        return [(text, share, percent(share), text in happened) for text, share in forecast.items()]


def letter(number: int) -> str:
    """A to Z, then AA."""
    return (letter(number // 26 - 1) if number >= 26 else "") + chr(ord("A") + number % 26)


def lettered(options: list[str]) -> str:
    return "".join(f"\n{letter(number)}. {text}" for number, text in enumerate(options))


def option_text(value: object) -> str:
    """One spelling for 1, 1.0 and "1"."""
    is_whole = isinstance(value, float) and value.is_integer()
    return " ".join((f"{value:.0f}" if is_whole else str(value)).split())


def options_named(value: object, options: list[str], *, or_none: bool = False) -> list[str]:
    """The options that an outcome names, by their text or their letters."""
    letters = {letter(number): text for number, text in enumerate(options)}
    folded = {text.casefold(): text for text in options}
    spellings = [{text: text for text in options}, folded if len(folded) == len(options) else {}]
    if letters.keys().isdisjoint(map(str.upper, options)):  # or a letter could be either
        spellings.append(letters)
    text = option_text(value)
    readings = (
        [value] if isinstance(value, list) else [[text], *(re.split(each, text) for each in ("[;|]", ","))]
    )
    for names in ([option_text(name) for name in names] for names in readings):
        for known in spellings:
            found = [known.get(name) or known.get(name.casefold(), "") for name in names]
            if all(found):
                return [option for option in options if option in found]
    if or_none:
        return []
    raise ValueError(f"is not among the options {json.dumps(options, ensure_ascii=False)[:120]}")
