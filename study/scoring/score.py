"""Scores the first of some studies, and ranks them all. The fields of `Score` are those of `score --json`."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import get_args

from pydantic import BaseModel

from ..question import count_unchecked
from ..result import Stop
from . import compare
from .bootstrap import estimate, mean_of
from .compare import Comparison, Standing
from .figures import Interval, Slice, TypeScore, check_column, slices, type_scores
from .items import Item, Study, by_pool


class Part(BaseModel):
    questions: int
    brier: float
    interval: Interval


class Crowd(Part):
    model_brier: float
    """The model's, on the same questions."""


class NearMiss(BaseModel, frozen=True):
    id: str
    answer: str
    outcome: str
    """As a file would give it."""


class Score(BaseModel):
    """The figures down to `average_forecast` are those of the yes/no questions."""

    model: str
    brier: float | None = None
    interval: Interval = None
    always_half: float = 0.25
    markets: Part | None = None
    datasets: Part | None = None
    crowd: Crowd | None = None
    average_forecast: Part | None = None
    by_type: dict[str, TypeScore]
    by: dict[str, Slice] | None
    episodes: int
    scored: int
    without_probability: int
    """Of those that are scored: with no answer, and so counted as uninformed."""
    without_forecast: int
    """With no answer, where there is no uninformed forecast to count in its place."""
    unresolved: int
    void: int
    """Of those that are unresolved."""
    spoiled: int
    not_run: int
    stops: dict[str, int]
    spoiled_by_reason: dict[str, int]
    warnings: dict[str, int]
    unchecked: dict[str, int]
    """Questions whose cutoff a flag set, by the role that their rows lack."""
    near_misses: list[NearMiss]
    comparison: Comparison | None = None
    studies: list[Standing]
    dropped: int
    """Questions that some of the studies have scored, but not all."""


def score(studies: list[Study], by: str | None = None) -> Score:
    study, scored = studies[0], studies[0].scored
    for each in studies if by else ():
        check_column(each, by or "")
    results = [result for item in study.items for result in item.results]
    clean = [(item, result) for item in study.items for result in item.results if result.clean]
    resolved = [(item, result) for item, result in clean if item.question.outcome is not None]
    counted = [result for item, result in resolved if item.counted_as(result) is not None]
    episodes = len(study.items) * study.definition.rollouts
    found = Score(
        model=study.definition.model,
        by_type=type_scores(scored),
        by=slices(scored, by) if by else None,
        episodes=episodes,
        scored=len(counted),
        without_probability=sum(result.forecast is None for result in counted),
        without_forecast=len(resolved) - len(counted),
        unresolved=len(clean) - len(resolved),
        void=sum(item.question.is_void for item, _ in clean),
        spoiled=len(results) - len(clean),
        not_run=episodes - len(results),
        stops=dict.fromkeys(get_args(Stop), 0) | Counter[str](result.stop for result in results),
        spoiled_by_reason=_tally(result.reasons[0] for result in results if not result.clean),
        warnings=_tally(warning for result in results for warning in result.warnings) | study.warnings,
        unchecked=count_unchecked(item.question for item in study.items),
        near_misses=[*dict.fromkeys(_near_misses(scored))],
        studies=compare.standings(studies, by),
        dropped=compare.count_dropped(studies),
    )
    if len(studies) > 1:
        both = found.studies if len(studies) == 2 else compare.standings(studies[:2], None)
        found.comparison = compare.comparison(study, studies[1], both)
    if whole := found.by_type.get("binary"):
        found.brier, found.interval = whole.mean, whole.interval
        _add_baselines(found, by_pool(scored)["binary"], study.definition.rollouts)
    return found


def _near_misses(items: list[Item]) -> Iterator[NearMiss]:
    for item in items:
        for forecast in item.forecasts:
            for name in item.kind.near_misses(forecast, item.question.outcome):
                yield NearMiss(id=item.question.id, answer=name, outcome="|".join(item.question.outcome))


def _add_baselines(found: Score, items: list[Item], rollouts: int) -> None:
    found.markets, found.datasets = (
        _part([item for item in items if item.question.kind == kind], lambda item: item.loss)
        for kind in ("market", "dataset")
    )
    with_crowd = [item for item in items if item.question.crowd is not None]
    if crowd := _part(with_crowd, lambda item: item.scores_of(item.question.crowd)["brier"]):
        found.crowd = Crowd(**dict(crowd), model_brier=mean_of(item.value(item.loss) for item in with_crowd))
    if rollouts > 1:
        found.average_forecast = _part(
            items, lambda item: item.scores_of(item.kind.average(item.forecasts))["brier"]
        )


def _part(items: list[Item], brier_of: Callable[[Item], float]) -> Part | None:
    if not items:
        return None
    brier, interval = estimate(item.value(brier_of(item)) for item in items)
    return Part(questions=len(items), brier=brier, interval=interval)


def _tally(findings: Iterable[str]) -> dict[str, int]:
    """Episodes for each finding, whatever count it ends with."""
    return dict(Counter(re.sub(r" \(\d+\)$", "", finding) for finding in findings).most_common())


def why_nothing_is_scored(found: Score, study: Study) -> str:
    if found.not_run == found.episodes:
        return "No episode has been run yet."
    if found.spoiled and found.spoiled == found.episodes - found.not_run:
        return "Every episode is spoiled. Mend the cause, and run the study again."
    if study.definition.answer_schema:
        return (
            "An answer of your own has no score. `hermes backsearch score --csv FILE` writes the answers out."
        )
    if found.without_forecast:
        return "The model gave no answer to any question that has an outcome."
    if found.void == found.unresolved:
        return "Every question with a clean episode is void."
    return "No clean episode has an outcome yet. Give --resolutions a file that has some."
