"""Scores a study, alone or against another. The fields of `Score` are those of `score --json`."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from pydantic import BaseModel

from .bootstrap import Value, estimate, mean_of
from .folder import Definition, Entry, Folder
from .outcomes import own_outcomes, resolutions
from .questions import Question

NO_FORECAST = 0.5


@dataclass(frozen=True)
class Item:
    """A question with its rollouts."""

    question: Question
    entries: list[Entry]
    outcome: int | None

    @property
    def forecasts(self) -> list[float]:
        clean = (entry.result.probability for entry in self.entries if entry.result.clean)
        return [NO_FORECAST if each is None else each for each in clean]

    @property
    def is_scored(self) -> bool:
        return self.outcome is not None and bool(self.forecasts)

    @property
    def brier(self) -> float:
        return fmean(map(self.miss, self.forecasts))

    def miss(self, forecast: float | None) -> float:
        assert forecast is not None
        assert self.outcome is not None
        return (forecast - self.outcome) ** 2


@dataclass(frozen=True)
class Study:
    folder: Folder
    definition: Definition
    items: list[Item]

    @property
    def name(self) -> str:
        return self.folder.path.resolve().name


class Part(BaseModel):
    questions: int
    brier: float
    interval: tuple[float, float] | None


class Crowd(Part):
    model_brier: float
    """The model's, on the same questions."""


class Comparison(BaseModel):
    other: str
    questions: int
    difference: float | None = None
    """This study's Brier score less the other's. Below zero, this one is better."""
    interval: tuple[float, float] | None = None
    brier: float | None = None
    other_brier: float | None = None
    sentence: str


class Score(BaseModel):
    model: str
    brier: float | None = None
    interval: tuple[float, float] | None = None
    always_half: float = NO_FORECAST**2
    markets: Part | None = None
    datasets: Part | None = None
    crowd: Crowd | None = None
    average_forecast: Part | None = None
    episodes: int
    scored: int
    without_probability: int
    """Of those that are scored."""
    unresolved: int
    spoiled: int
    not_run: int
    spoiled_by_reason: dict[str, int]
    warnings: dict[str, int]
    comparison: Comparison | None = None


def open_study(path: Path, resolutions_file: Path | None) -> Study:
    folder = Folder(path)
    definition, entries = folder.definition(), folder.entries()
    questions = definition.questions
    outcomes = resolutions(resolutions_file, questions) if resolutions_file else own_outcomes(path, questions)
    items = []
    for question in questions:
        found = (entries.get((question.id, rollout)) for rollout in range(definition.rollouts))
        items.append(Item(question, [entry for entry in found if entry], outcomes.get(question.id)))
    return Study(folder, definition, items)


def score(study: Study, other: Study | None = None) -> Score:
    results = [entry.result for item in study.items for entry in item.entries]
    scored = [item for item in study.items if item.is_scored]
    counted = [entry.result for item in scored for entry in item.entries if entry.result.clean]
    spoiled = [result for result in results if not result.clean]
    episodes = len(study.items) * study.definition.rollouts
    found = Score(
        model=study.definition.model,
        episodes=episodes,
        scored=len(counted),
        without_probability=sum(result.probability is None for result in counted),
        unresolved=len(results) - len(spoiled) - len(counted),
        spoiled=len(spoiled),
        not_run=episodes - len(results),
        spoiled_by_reason=_tally(result.reasons[0] for result in spoiled),
        warnings=_tally(warning for result in results for warning in result.warnings),
        comparison=_compare(study, other) if other else None,
    )
    if whole := _part(scored):
        found.brier, found.interval = whole.brier, whole.interval
    found.markets, found.datasets = (
        _part([item for item in scored if item.question.kind == kind]) for kind in ("market", "dataset")
    )
    with_crowd = [item for item in scored if item.question.crowd is not None]
    if crowd := _part(with_crowd, lambda item: item.miss(item.question.crowd)):
        found.crowd = Crowd(**dict(crowd), model_brier=mean_of(_values(with_crowd)))
    if study.definition.rollouts > 1:
        found.average_forecast = _part(scored, lambda item: item.miss(fmean(item.forecasts)))
    return found


def _compare(study: Study, other: Study) -> Comparison:
    # Files that number their rows give other questions the same ids.
    theirs = {(item.question.id, item.question.question): item for item in other.items if item.is_scored}
    keyed = (((item.question.id, item.question.question), item) for item in study.items if item.is_scored)
    shared = {key[0]: (item, theirs[key]) for key, item in keyed if key in theirs}
    pairs = {name: pair for name, pair in shared.items() if pair[0].outcome == pair[1].outcome}
    if not pairs:
        return Comparison(
            other=other.name, questions=0, sentence="The two studies have no scored question in common."
        )
    ours, others = zip(*pairs.values(), strict=True)
    difference, interval = estimate(_values(ours, lambda item: item.brier - pairs[item.question.id][1].brier))
    return Comparison(
        other=other.name,
        questions=len(pairs),
        difference=difference,
        interval=interval,
        brier=mean_of(_values(ours)),
        other_brier=mean_of(_values(others)),
        sentence=_sentence(study, other, difference, interval),
    )


def _sentence(study: Study, other: Study, difference: float, interval: tuple[float, float] | None) -> str:
    ours, theirs = study.definition, other.definition
    is_control = ours.closed_book != theirs.closed_book and (ours.model, ours.prompt) == (
        theirs.model,
        theirs.prompt,
    )
    if not interval:
        return "There are too few questions in common to tell the two apart."
    if interval[0] <= 0 <= interval[1]:
        what = "that the archive changed the score" if is_control else "that either study is better"
        return f"These questions do not show {what}: the difference could be chance."
    if is_control:
        effect = "helped, lowering" if (difference < 0) == theirs.closed_book else "hurt, raising"
        return f"The archive {effect} the Brier score by {abs(difference):.4f}, beyond chance."
    names = (study.name, other.name) if study.name != other.name else (study.folder.path, other.folder.path)
    better, worse = names if difference < 0 else names[::-1]
    return f"{better} forecasts better than {worse}, by {abs(difference):.4f}, beyond chance."


def _values(items: Iterable[Item], of: Callable[[Item], float] = lambda item: item.brier) -> list[Value]:
    return [Value(item.question.kind or "", item.question.group, of(item)) for item in items]


def _part(items: list[Item], of: Callable[[Item], float] = lambda item: item.brier) -> Part | None:
    if not items:
        return None
    brier, interval = estimate(_values(items, of))
    return Part(questions=len(items), brier=brier, interval=interval)


def _tally(findings: Iterable[str]) -> dict[str, int]:
    """Episodes for each finding, whatever count it ends with."""
    return dict(Counter(re.sub(r" \(\d+\)$", "", finding) for finding in findings).most_common())
