"""How often what was given a probability came true. The names are those of `score --json`."""

from collections import defaultdict
from statistics import fmean

from pydantic import BaseModel, Field

from .items import Item

_BANDS = 10


class Band(BaseModel):
    low: float
    high: float
    questions: int
    ids: int = Field(exclude=True)
    forecasts: int
    mean: float
    share_of_yes: float | None
    """There is no share while the outcomes are not known."""


def calibration(items: list[Item]) -> list[Band]:
    """Sort the yes/no forecasts into bands. A band that has none is left out."""
    bands = defaultdict(list)
    for item in items:
        for forecast in item.forecasts:
            if (chance := item.answer_type.probability(forecast)) is not None:
                bands[min(int(round(chance * _BANDS, 9)), _BANDS - 1)].append((item.question, chance))
    found = []
    for number, members in sorted(bands.items()):
        outcomes = [question.outcome for question, _ in members]
        found.append(
            Band(
                low=number / _BANDS,
                high=(number + 1) / _BANDS,
                questions=len({question.id for question, _ in members}),
                ids=len({question.group for question, _ in members}),
                forecasts=len(members),
                mean=fmean(chance for _, chance in members),
                share_of_yes=None if None in outcomes else fmean(outcomes),
            )
        )
    return found
