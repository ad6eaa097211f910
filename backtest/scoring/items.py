"""A study as it is scored: each question with its rollouts and its outcome."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

from ..answers import answer_type
from ..answers.interface import AnswerType
from ..definition import Definition
from ..errors import refuse
from ..files.resolutions import resolve
from ..folder import Entry, Folder, standing
from ..question import Question, check_column
from ..result import Result
from ..secrets import Secrets
from .bootstrap import Value

_TRIED_AGAIN = "an earlier version gave the model another try after no answer, and only its first try counts"


@dataclass
class Item:
    question: Question
    kind: AnswerType
    pool: str
    """Names the questions whose scores may be averaged with this one's."""
    entries: list[Entry]
    forecasts: list[Any]
    """Those that are scored."""
    cluster_column: str | None = None

    @property
    def results(self) -> list[Result]:
        return [entry.result for entry in self.entries]

    @property
    def asked(self) -> Hashable:
        """The same in any study. Files that number their rows give other questions the same ids."""
        each = self.question
        options = frozenset(each.options) if self.kind.shown() else None
        return each.identity, each.question, each.type, options, each.range, each.zero_point

    @cached_property
    def cluster(self) -> str:
        """A row with nothing in the column stays with its own question."""
        value = self.cluster_column and self.question.text_in(self.cluster_column)
        return f"={value}" if value else self.question.group

    def counted_as(self, result: Result) -> Any:
        """The forecast that an episode is scored on, if any. No answer counts as the uninformed one."""
        if not result.counts:
            return None
        return self.kind.uninformed() if result.forecast is None or not result.clean else result.forecast

    def saying(self, forecast: Any) -> "Item":
        """The question as another forecaster answered it."""
        return replace(self, entries=[], forecasts=[forecast])

    def scores_of(self, forecast: Any) -> dict[str, float]:
        outcome = self.question.outcome
        return {} if forecast is None or outcome is None else self.kind.scores(forecast, outcome)

    @cached_property
    def scores(self) -> dict[str, float]:
        """The mean of its rollouts' scores. Empty if it is not scored."""
        each = [self.scores_of(forecast) for forecast in self.forecasts]
        return {name: fmean(scores[name] for scores in each) for name in each[0]} if each else {}

    @property
    def loss(self) -> float:
        return self.scores[self.kind.loss]

    @property
    def average(self) -> Any:
        return self.kind.average(self.forecasts)

    def value(self, figure: float) -> Value:
        return Value(self.question.kind or "", self.cluster, figure)


@dataclass
class Study:
    folder: Folder
    name: str
    definition: Definition
    items: list[Item]
    attempts: list[Result]
    """All that was paid for, whether or not it stands."""
    warnings: Counter[str]
    """About the study as a whole."""
    secrets: Secrets
    """An earlier version may have stored one."""

    @property
    def scored(self) -> list[Item]:
        return [item for item in self.items if item.scores]

    @property
    def results(self) -> list[Result]:
        return [result for item in self.items for result in item.results]


def open_studies(
    paths: list[Path], resolutions: Sequence[Path] = (), cluster: str | None = None
) -> list[Study]:
    names, secrets = [path.resolve().name for path in paths], Secrets()
    studies = [
        _open(path, name if names.count(name) == 1 else str(path), resolutions, secrets)
        for path, name in zip(paths, names, strict=True)
    ]
    if cluster:
        for study in studies:
            check_column(study.definition.questions, cluster, "--cluster")
            for item in study.items:
                item.cluster_column = cluster
    return studies


def by_pool(items: Iterable[Item]) -> dict[str, list[Item]]:
    """Yes/no first."""
    pools = defaultdict(list)
    for item in items:
        pools[item.pool].append(item)
    return dict(sorted(pools.items()))


def _open(path: Path, name: str, resolutions: Sequence[Path], secrets: Secrets) -> Study:
    folder = Folder(path)
    definition, attempts = folder.definition(), folder.attempts()
    questions, entries = definition.questions, standing(definition, attempts)
    warnings = Counter(definition.warnings)
    if resolutions:
        for question in questions:
            question.resolve(None)
        warnings += resolve(resolutions, questions)
    cure = "correct the file and run the study again, or give --resolutions"
    refuse(
        path,
        [f"question {each.id}: {each.outcome_fault}; {cure}" for each in questions if each.outcome_fault],
    )
    for result, _, _ in attempts:
        result.reasons, result.warnings = secrets.hide([result.reasons, result.warnings])
        first = entries.get((result.id, result.rollout))
        if first and first.result.stop == "no_answer" and first.result.revision == result.revision:
            warnings.update([_TRIED_AGAIN] * (result.finished > first.result.finished))

    kinds = [answer_type(question) for question in questions]
    pools_of = Counter(name for name, _ in {(kind.shape.type, kind.pool) for kind in kinds})
    items = []
    for question, kind in zip(questions, kinds, strict=True):
        found = (entries.get((question.id, rollout)) for rollout in range(definition.rollouts))
        pool = kind.pool if pools_of[question.type] > 1 else question.type
        item = Item(question, kind, pool, [entry for entry in found if entry], [])
        item.forecasts = [each for each in map(item.counted_as, item.results) if each is not None]
        items.append(item)
    return Study(folder, name, definition, items, [entry.result for entry in attempts], warnings, secrets)
