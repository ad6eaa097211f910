"""Scores the first of some studies, and ranks them all. docs/scores.md explains each field of `Score`."""

from collections import Counter
from collections.abc import Callable
from typing import get_args

from pydantic import BaseModel

from ..models.cost import Cost
from ..models.endings import Stop
from ..questions.question import count_unchecked
from ..study.definition import Amendment
from .bootstrap import Interval
from .breakdown import Slice
from .comparison import Average, ComparedStudy, Comparison, Overlap, comparison
from .crowd import Crowd, PriceCoverage, crowd, doubt_about_outcomes, price_coverage
from .figures import Band, BaseRate, Part, TypeScore, base_rate, calibration, part, type_scores
from .intervals import Resampled
from .items import Item, Study, by_pool, count_episodes, count_ids
from .troubles import Trouble, count_troubles, count_warnings
from .verdict import caveats, verdict


class NearMiss(BaseModel, frozen=True):
    id: str
    answer: str
    outcome: str


class Score(BaseModel):
    """Describes the first study. The figures down to `calibration` are of its yes/no questions."""

    model: str
    verdict: list[str] = []
    caveats: list[str] = []
    brier: float | None = None
    interval: Interval = None
    resampled: Resampled | None = None
    always_half: float = 0.25
    base_rate: BaseRate | None = None
    markets: Part | None = None
    datasets: Part | None = None
    crowd: Crowd | None = None
    prices: PriceCoverage | None = None
    share_without_outcome: float
    price_not_used: int
    average_forecast: Part | None = None
    calibration: list[Band]
    by_type: dict[str, TypeScore]
    by: dict[str, Slice] | None = None
    by_left_out: int | None = None
    episodes: int
    clean: int
    scored: int
    without_probability: int
    without_forecast: int
    unresolved: int
    void: int
    settled_early: int
    not_due: int
    spoiled: int
    went_wrong: int
    skipped: int
    not_run: int
    redone: int
    cost: Cost
    amendments: list[Amendment]
    stops: dict[str, int]
    spoiled_by_reason: dict[str, int]
    reason_codes: dict[str, int]
    warnings: dict[str, int]
    warning_codes: dict[str, int]
    unchecked: dict[str, int]
    near_misses: list[NearMiss]
    comparison: Comparison | None = None
    studies: list[ComparedStudy]
    average: Average | None
    dropped: int

    def parts(self) -> dict[str, Part]:
        """Name the other Brier scores that are shown beside that of the yes/no questions."""
        parts = {}
        if self.average_forecast:
            parts["average forecast"] = self.average_forecast
        if self.markets and self.datasets:
            parts |= {"markets": self.markets, "datasets": self.datasets}
        return parts


def score(overlap: Overlap) -> Score:
    study = overlap.studies[0]
    results, scored, states = study.results, study.scored, study.states
    asked = {item.question.id for item in study.items}
    troubles, warnings = count_troubles(study), count_warnings(study)
    spoiled = {trouble: count for trouble, count in troubles.items() if trouble.counts_as == "spoiled"}
    compared = overlap.compared_studies()
    if compared[0].dropped:
        by_type = type_scores(scored)
    else:  # the same questions need not be resampled twice
        by_type = {pool: placing.score.model_copy() for pool, placing in compared[0].by_type.items()}
    found = Score(
        model=study.definition.model,
        share_without_outcome=study.share_without_outcome(study.items),
        price_not_used=_count_undated_prices(study),
        crowd=compared[0].crowd,
        calibration=calibration(scored),
        by_type=by_type,
        episodes=states.total(),
        clean=len([result for result in results if result.clean]),
        scored=states["forecast"] + states["guess"],
        without_probability=states["guess"],
        without_forecast=states["without_forecast"],
        unresolved=states["unresolved"] + states["void"],
        void=states["void"],
        settled_early=states["settled_early"],
        not_due=count_ids(item for item in study.items if item.question.is_ahead),
        spoiled=states["spoiled"],
        went_wrong=sum(troubles.values()),
        skipped=states["skipped"],
        not_run=states["not_run"],
        redone=len([attempt for attempt in study.attempts if attempt.id in asked]) - len(results),
        cost=Cost(),
        amendments=list(study.definition.amendments),
        stops=dict.fromkeys(get_args(Stop), 0) | Counter[str](result.stop for result in results),
        spoiled_by_reason=_totals(spoiled, lambda each: each.sentence),
        reason_codes=_totals(troubles, lambda each: each.code),
        warnings=_totals(warnings, lambda each: each.sentence) | study.warnings,
        warning_codes=_totals(warnings, lambda each: each.code),
        unchecked=count_unchecked(item.question for item in study.items),
        near_misses=_near_misses(scored),
        studies=compared,
        average=overlap.average(),
        dropped=len(overlap.dropped),
    )
    for attempt in study.attempts:
        found.cost.add(attempt)
    if len(compared) > 1:
        found.comparison = comparison(overlap.studies, compared)
        found.crowd = crowd(scored, doubt_about_outcomes(study, study.items))
    for pool, items in by_pool(scored).items():
        found.by_type[pool].base_rate = base_rate(items)
        if pool == "binary":
            _add_yes_or_no(found, items, study.definition.rollouts)
    if overlap.breakdown:
        found.by, found.by_left_out = compared[0].by, overlap.breakdown.left_out
    found.prices = price_coverage(study, found.crowd)
    found.verdict = verdict(study, found.by_type, found.crowd, compared)
    found.caveats = caveats(study, found.prices, found.price_not_used)
    return found


def _add_yes_or_no(found: Score, items: list[Item], rollouts: int) -> None:
    whole = found.by_type["binary"]
    found.brier, found.interval, found.resampled = whole.mean, whole.interval, whole.resampled
    found.base_rate = whole.base_rate
    found.markets = part([item for item in items if item.stratum == "market"])
    found.datasets = part([item for item in items if item.stratum == "dataset"])
    if rollouts > 1:
        found.average_forecast = part([item.saying(item.average) for item in items])


def _count_undated_prices(study: Study) -> int:
    if study.has_price_history:
        return 0
    return count_episodes(item for item in study.scored if item.question.has_undated_price)


def _near_misses(items: list[Item]) -> list[NearMiss]:
    found = [
        NearMiss(id=item.question.id, answer=name, outcome="|".join(item.question.outcome))
        for item in items
        for forecast in item.forecasts
        for name in item.answer_type.near_misses(forecast, item.question.outcome)
    ]
    return list(dict.fromkeys(found))


def _totals(troubles: dict[Trouble, int], key: Callable[[Trouble], str]) -> dict[str, int]:
    counts = Counter[str]()
    for trouble, count in troubles.items():
        counts[key(trouble)] += count
    return dict(counts)
