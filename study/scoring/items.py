"""A study as it is scored: each question with its rollouts and its outcome."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

from ..answers import answer_type
from ..answers.interface import AnswerType
from ..definition import Definition
from ..errors import refuse
from ..files.resolutions import resolve
from ..folder import Entry, Folder
from ..question import Question
from ..result import Result
from .bootstrap import Value


@dataclass
class Item:
    question: Question
    kind: AnswerType
    pool: str
    """Names the questions whose scores may be averaged with this one's."""
    entries: list[Entry]

    @property
    def results(self) -> list[Result]:
        return [entry.result for entry in self.entries]

    def counted_as(self, result: Result) -> Any:
        """The forecast that an episode is scored on, if any. No answer counts as the uninformed one."""
        if not result.clean:
            return None
        return self.kind.uninformed() if result.forecast is None else result.forecast

    def scores_of(self, forecast: Any) -> dict[str, float]:
        outcome = self.question.outcome
        return {} if forecast is None or outcome is None else self.kind.scores(forecast, outcome)

    @cached_property
    def forecasts(self) -> list[Any]:
        return [forecast for forecast in map(self.counted_as, self.results) if forecast is not None]

    @cached_property
    def scores(self) -> dict[str, float]:
        """The mean of its rollouts' scores. Empty if it is not scored."""
        each = [self.scores_of(forecast) for forecast in self.forecasts]
        return {name: fmean(scores[name] for scores in each) for name in each[0]} if each else {}

    @property
    def loss(self) -> float:
        return self.scores[self.kind.loss]

    def value(self, figure: float) -> Value:
        return Value(self.question.kind or "", self.question.group, figure)


@dataclass
class Study:
    folder: Folder
    name: str
    definition: Definition
    items: list[Item]
    warnings: Counter[str]
    """About its resolutions."""

    @property
    def scored(self) -> list[Item]:
        return [item for item in self.items if item.scores]


def open_studies(paths: list[Path], resolutions: Path | None) -> list[Study]:
    names = [path.resolve().name for path in paths]
    return [
        _open(path, name if names.count(name) == 1 else str(path), resolutions)
        for path, name in zip(paths, names, strict=True)
    ]


def by_pool(items: Iterable[Item]) -> dict[str, list[Item]]:
    """Yes/no first."""
    pools = defaultdict(list)
    for item in items:
        pools[item.pool].append(item)
    return dict(sorted(pools.items()))


def _open(path: Path, name: str, resolutions: Path | None) -> Study:
    folder = Folder(path)
    definition, entries = folder.definition(), folder.entries()
    questions = definition.questions
    for question in questions if resolutions else ():
        question.resolve(None)
    warnings = resolve([resolutions], questions) if resolutions else Counter[str]()
    cure = "correct the file and run the study again, or give --resolutions"
    refuse(
        path,
        [f"question {each.id}: {each.outcome_fault}; {cure}" for each in questions if each.outcome_fault],
    )

    kinds = [answer_type(question) for question in questions]
    pools_of = Counter(name for name, _ in {(kind.shape.type, kind.pool) for kind in kinds})
    items = []
    for question, kind in zip(questions, kinds, strict=True):
        found = (entries.get((question.id, rollout)) for rollout in range(definition.rollouts))
        pool = kind.pool if pools_of[question.type] > 1 else question.type
        items.append(Item(question, kind, pool, [entry for entry in found if entry]))
    return Study(folder, name, definition, items, warnings)
