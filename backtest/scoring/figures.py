"""The scores of some questions, type by type. These names are those of `score --json`."""

from collections import defaultdict
from collections.abc import Iterable

from pydantic import BaseModel, Field

from ..answers.number import number_in
from ..files.cells import squashed
from .baselines import BaseRate, guesses, means
from .bootstrap import Interval
from .intervals import Resampled, measure
from .items import Item, by_pool


class TypeScore(BaseModel, extra="allow"):
    """Each score of the type is a further key."""

    questions: int
    episodes: int
    loss: str
    """The score that the interval is for."""
    interval: Interval
    resampled: Resampled
    uninformed: dict[str, float] | None
    """The same scores for a forecaster who knows nothing."""
    base_rate: BaseRate | None
    """Only for a whole study."""
    in_own_units: bool
    title: str = Field(exclude=True)
    loss_title: str = Field(exclude=True)

    @property
    def scores(self) -> dict[str, float]:
        return self.model_extra or {}

    @property
    def mean(self) -> float:
        return self.scores[self.loss]


class Slice(BaseModel):
    questions: int
    brier: float | None
    interval: Interval
    """Both are of the yes/no questions, or else of the only type that there is."""
    by_type: dict[str, TypeScore]


def type_scores(items: Iterable[Item]) -> dict[str, TypeScore]:
    return {pool: type_score(members) for pool, members in by_pool(items).items()}


def slice_of(items: list[Item]) -> Slice:
    by_type = type_scores(items)
    lead = by_type.get("binary") or (next(iter(by_type.values())) if len(by_type) == 1 else None)
    brier, interval = (lead.scores.get("brier"), lead.interval) if lead else (None, None)
    return Slice(questions=len(items), brier=brier, interval=interval, by_type=by_type)


def slices(items: list[Item], column: str) -> dict[str, Slice]:
    groups = defaultdict(list)
    for item in items:
        groups[item.pool if squashed(column) == "type" else item.question.text_in(column)].append(item)
    order = sorted(groups, key=lambda text: (number_in(text) is None, number_in(text) or 0, text))
    return {text: slice_of(groups[text]) for text in order}


def type_score(items: list[Item]) -> TypeScore:
    """Of items that are all in one pool."""
    kind, (_, interval, resampled) = items[0].kind, measure(items, (item.loss for item in items))
    return TypeScore(
        questions=len(items),
        episodes=sum(len(item.forecasts) for item in items),
        loss=kind.loss,
        interval=interval,
        resampled=resampled,
        uninformed=means(guesses(items)) or None,
        base_rate=None,
        in_own_units=kind.uninformed() is None,
        title=kind.title,
        loss_title=kind.loss_title,
        **means(items),
    )
