"""Scores the first of some studies, and ranks them all. The fields of `Score` are those of `score --json`."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import get_args

from pydantic import BaseModel

from ..definition import Amendment
from ..question import check_column, count_unchecked
from ..result import Cost, Stop
from . import baselines, compare
from .baselines import BaseRate, Crowd, Part
from .bootstrap import Interval
from .calibration import Band, calibration
from .compare import Average, ComparedStudy, Comparison
from .figures import Slice, TypeScore, slices, type_scores
from .intervals import Resampled
from .items import Item, Study, by_pool


class NearMiss(BaseModel, frozen=True):
    id: str
    answer: str
    outcome: str
    """As a file would give it."""


class Score(BaseModel):
    """The figures down to `calibration` are those of the yes/no questions."""

    model: str
    brier: float | None = None
    interval: Interval = None
    resampled: Resampled | None = None
    always_half: float = 0.25
    base_rate: BaseRate | None = None
    markets: Part | None = None
    datasets: Part | None = None
    crowd: Crowd | None = None
    average_forecast: Part | None = None
    calibration: list[Band]
    by_type: dict[str, TypeScore]
    by: dict[str, Slice] | None
    episodes: int
    clean: int
    scored: int
    without_probability: int
    """Of those that are scored: with no answer, and so counted as uninformed."""
    without_forecast: int
    """With no answer, where there is no uninformed forecast to count in its place."""
    unresolved: int
    void: int
    """Of those that are unresolved."""
    spoiled: int
    """Left out, for a cause that was not the model's doing."""
    not_run: int
    redone: int
    """Attempts that another has taken the place of."""
    cost: Cost
    """Of every attempt."""
    amendments: list[Amendment]
    stops: dict[str, int]
    spoiled_by_reason: dict[str, int]
    warnings: dict[str, int]
    unchecked: dict[str, int]
    """Questions whose cutoff a flag set, by the role that their rows lack."""
    near_misses: list[NearMiss]
    comparison: Comparison | None = None
    studies: list[ComparedStudy]
    average: Average | None
    dropped: int
    """Questions that some of the studies have scored, but not all."""


def score(studies: list[Study], by: str | None = None) -> Score:
    study, scored = studies[0], studies[0].scored
    if by:
        for each in studies:
            check_column(each.definition.questions, by, "--by")
    results, cost = study.results, Cost()
    for attempt in study.attempts:
        cost.add(attempt)
    asked = {item.question.id for item in study.items}
    final = [(item, result) for item in study.items for result in item.results if result.counts]
    resolved = [(item, result) for item, result in final if item.question.outcome is not None]
    counted = [result for item, result in resolved if item.counted_as(result) is not None]
    episodes = len(study.items) * study.definition.rollouts
    found = Score(
        model=study.definition.model,
        calibration=calibration(scored),
        by_type=type_scores(scored),
        by=slices(scored, by) if by else None,
        episodes=episodes,
        clean=sum(result.clean for result in results),
        scored=len(counted),
        without_probability=sum(result.forecast is None for result in counted),
        without_forecast=len(resolved) - len(counted),
        unresolved=len(final) - len(resolved),
        void=sum(item.question.is_void for item, _ in final),
        spoiled=len(results) - len(final),
        not_run=episodes - len(results),
        redone=sum(attempt.id in asked for attempt in study.attempts) - len(results),
        cost=cost,
        amendments=list(study.definition.amendments),
        stops=dict.fromkeys(get_args(Stop), 0) | Counter[str](result.stop for result in results),
        spoiled_by_reason=_tally(result.reasons[0] for result in results if not result.counts),
        warnings=_tally(warning for result in results for warning in result.warnings) | study.warnings,
        unchecked=count_unchecked(item.question for item in study.items),
        near_misses=[*dict.fromkeys(_near_misses(scored))],
        studies=compare.standings(studies, by),
        average=compare.average(studies),
        dropped=compare.count_dropped(studies),
    )
    if len(studies) > 1:
        both = found.studies if len(studies) == 2 else compare.standings(studies[:2], None)
        found.comparison = compare.comparison(study, studies[1], both)
    for pool, items in by_pool(scored).items():
        found.by_type[pool].base_rate = baselines.base_rate(items)
        if pool == "binary":
            _add_yes_or_no(found, items, study.definition.rollouts)
    return found


def _near_misses(items: list[Item]) -> Iterator[NearMiss]:
    for item in items:
        for forecast in item.forecasts:
            for name in item.kind.near_misses(forecast, item.question.outcome):
                yield NearMiss(id=item.question.id, answer=name, outcome="|".join(item.question.outcome))


def _add_yes_or_no(found: Score, items: list[Item], rollouts: int) -> None:
    whole = found.by_type["binary"]
    found.brier, found.interval, found.resampled = whole.mean, whole.interval, whole.resampled
    found.base_rate, found.crowd = whole.base_rate, baselines.crowd(items)
    found.markets, found.datasets = (
        baselines.part([item for item in items if item.question.kind == kind])
        for kind in ("market", "dataset")
    )
    if rollouts > 1:
        found.average_forecast = baselines.part([item.saying(item.average) for item in items])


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
