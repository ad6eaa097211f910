"""The figures of some scored items. docs/scores.md explains each field, as a key of `score --json`."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from statistics import fmean
from typing import Any

from pydantic import BaseModel, Field

from ...archive.base.text import counting
from .bootstrap import Interval, mean_of
from .intervals import Gap, Resampled, gap, measure
from .items import Item, by_pool, count_episodes, count_ids

_BANDS = 10


class Part(BaseModel):
    """The Brier score of some of the yes/no questions."""

    questions: int
    ids: int
    brier: float
    interval: Interval
    resampled: Resampled


class BaseRate(Gap, extra="allow"):
    """The best forecast that is the same for every question. Each of its scores is a further key."""

    forecast: Any
    questions: int


class TypeScore(BaseModel, extra="allow"):
    """Each score of the type, such as `brier`, is a further key. `loss` names the one with the interval."""

    questions: int
    ids: int
    episodes: int
    loss: str
    interval: Interval
    resampled: Resampled
    uninformed: dict[str, float] | None
    base_rate: BaseRate | None = None
    in_own_units: bool
    title: str = Field(exclude=True)
    loss_title: str = Field(exclude=True)

    @property
    def scores(self) -> dict[str, float]:
        return self.model_extra or {}

    @property
    def mean(self) -> float:
        return self.scores[self.loss]

    @property
    def base_loss(self) -> float | None:
        return getattr(self.base_rate, self.loss, None)

    def questions_in_words(self) -> str:
        words = counting(self.ids, f"{self.title} question")
        if self.in_own_units:
            words += " without a range"
        return words


class Band(BaseModel):
    low: float
    high: float
    questions: int
    ids: int = Field(exclude=True)
    forecasts: int
    mean: float
    share_of_yes: float | None


def part(items: list[Item]) -> Part | None:
    if not items:
        return None
    brier, interval, resampled = measure(items, [item.loss for item in items])
    return Part(
        questions=len(items), ids=count_ids(items), brier=brier, interval=interval, resampled=resampled
    )


def type_scores(items: Iterable[Item]) -> dict[str, TypeScore]:
    return {pool: type_score(members) for pool, members in by_pool(items).items()}


def type_score(items: list[Item]) -> TypeScore:
    answer_type = items[0].answer_type
    _, interval, resampled = measure(items, [item.loss for item in items])
    figures: dict[str, Any] = means(items)
    return TypeScore(
        questions=len(items),
        ids=count_ids(items),
        episodes=count_episodes(items),
        loss=answer_type.loss,
        interval=interval,
        resampled=resampled,
        uninformed=means([item.guessing() for item in items]) or None,
        in_own_units=answer_type.uninformed() is None,
        title=answer_type.title,
        loss_title=answer_type.loss_title,
        **figures,
    )


def base_rate(items: list[Item]) -> BaseRate | None:
    sizes = Counter(item.stratum for item in items)
    weights = [1 / sizes[item.stratum] for item in items]  # as the score weighs them
    forecast = items[0].answer_type.base_rate([item.question.outcome for item in items], weights)
    if forecast is None:
        return None
    theirs = [item.saying(forecast) for item in items]
    figures: dict[str, Any] = dict(gap(items, theirs)) | means(theirs)
    return BaseRate(forecast=forecast, questions=len(items), **figures)


def means(items: list[Item]) -> dict[str, float]:
    return {name: mean_of((item.stratum, item.scores[name]) for item in items) for name in items[0].scores}


def calibration(items: list[Item]) -> list[Band]:
    """Sort the yes/no forecasts into bands. A band that has none is left out."""
    bands = defaultdict(list)
    for item in items:
        for forecast in item.forecasts:
            if (chance := item.answer_type.probability(forecast)) is not None:
                bands[min(int(round(chance * _BANDS, 9)), _BANDS - 1)].append((item, chance))
    found = []
    for number, members in sorted(bands.items()):
        outcomes: list[Any] = [item.question.outcome if item.scores else None for item, _ in members]
        found.append(
            Band(
                low=number / _BANDS,
                high=(number + 1) / _BANDS,
                questions=len({item.question.id for item, _ in members}),
                ids=count_ids(item for item, _ in members),
                forecasts=len(members),
                mean=fmean(chance for _, chance in members),
                share_of_yes=None if None in outcomes else fmean(outcomes),
            )
        )
    return found
