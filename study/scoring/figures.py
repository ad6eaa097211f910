"""The scores of some questions, type by type. These names are those of `score --json`."""

import json
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel, Field

from ..answers.number import number_in
from ..errors import StudyError
from ..files.records import identifier, squashed
from .bootstrap import estimate, mean_of
from .items import Item, Study, by_pool

Interval = tuple[float, float] | None

_OF_EVERY_QUESTION = {squashed(name): name for name in ("type", "as_of", "question")}


class TypeScore(BaseModel, extra="allow"):
    """Each score of the type is a further key."""

    questions: int
    episodes: int
    loss: str
    """The score that the interval is for."""
    interval: Interval
    uninformed: dict[str, float] | None
    """The same scores for a forecaster who knows nothing."""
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
        value = _value_in(item, column)
        text = json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else identifier(value)
        groups["" if value is None else text].append(item)
    order = sorted(groups, key=lambda text: (number_in(text) is None, number_in(text) or 0, text))
    return {text: slice_of(groups[text]) for text in order}


def check_column(study: Study, column: str) -> None:
    names = dict.fromkeys([*_OF_EVERY_QUESTION.values(), "id"])
    names |= dict.fromkeys(name for item in study.items for name in item.question.columns)
    if squashed(column) not in map(squashed, names):
        raise StudyError(f"{study.name} has no column {column} for --by. It has {', '.join(names)}.")


def _value_in(item: Item, column: str) -> Any:
    if name := _OF_EVERY_QUESTION.get(squashed(column)):
        return item.pool if name == "type" else getattr(item.question, name)
    return item.question.cell(column)


def type_score(items: list[Item]) -> TypeScore:
    """Of items that are all in one pool."""

    def means(of: list[dict[str, float]]) -> dict[str, float]:
        pairs = list(zip(items, of, strict=True))
        return {name: mean_of(item.value(scores[name]) for item, scores in pairs) for name in of[0]}

    kind = items[0].kind
    return TypeScore(
        questions=len(items),
        episodes=sum(len(item.forecasts) for item in items),
        loss=kind.loss,
        interval=estimate(item.value(item.loss) for item in items).interval,
        uninformed=means([item.scores_of(item.kind.uninformed()) for item in items]) or None,
        in_own_units=kind.uninformed() is None,
        title=kind.title,
        loss_title=kind.loss_title,
        **means([item.scores for item in items]),
    )
