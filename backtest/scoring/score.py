"""Scores the first of some studies, and ranks them all. The fields of `Score` are those of `score --json`."""

from collections import Counter
from collections.abc import Iterable
from typing import get_args

from pydantic import BaseModel

from ...archive.base.text import counting
from ...archive.host.hermes import our_command
from ..models.cost import Cost
from ..models.endings import Stop
from ..questions.outcomes import note_on_missing_outcomes
from ..questions.question import count_unchecked
from ..study.definition import Amendment
from . import baselines
from .baselines import BaseRate, Crowd, Part
from .bootstrap import Interval
from .calibration import Band, calibration
from .comparison import Average, ComparedStudy, Comparison, Overlap, comparison
from .crowd import PriceCoverage, price_coverage
from .figures import Slice, TypeScore, slices, type_scores
from .intervals import Resampled
from .items import Item, Study, by_pool, count_episodes
from .troubles import Group, TroubleGroup, group_troubles, group_warnings


class NearMiss(BaseModel, frozen=True):
    id: str
    answer: str
    outcome: str
    """The outcome is written as a file would give it."""


class Score(BaseModel):
    """A score describes the first study. The figures down to `calibration` are of its yes/no questions."""

    model: str
    brier: float | None = None
    interval: Interval = None
    resampled: Resampled | None = None
    always_half: float = 0.25
    base_rate: BaseRate | None = None
    markets: Part | None = None
    datasets: Part | None = None
    crowd: Crowd | None = None
    prices: PriceCoverage | None
    price_not_used: int
    """These scored episodes have no crowd, because their file's one price is not that of their cutoff."""
    average_forecast: Part | None = None
    calibration: list[Band]
    by_type: dict[str, TypeScore]
    by: dict[str, Slice] | None
    episodes: int
    clean: int
    scored: int
    without_probability: int
    """These episodes had no answer, and are scored as a guess."""
    without_forecast: int
    """These episodes had no answer, and there is no guess to score in its place."""
    unresolved: int
    void: int
    """These episodes are among the unresolved ones."""
    spoiled: int
    """These episodes are left out, for a cause that was not the model's doing."""
    went_wrong: int
    """These episodes are spoiled, or have no answer."""
    not_run: int
    redone: int
    """These attempts have been replaced by later ones."""
    cost: Cost
    """The cost is that of every attempt."""
    amendments: list[Amendment]
    stops: dict[str, int]
    spoiled_by_reason: dict[str, int]
    reason_codes: dict[str, int]
    warnings: dict[str, int]
    warning_codes: dict[str, int]
    unchecked: dict[str, int]
    """This counts the questions whose cutoff a flag set, by the role that their rows lack."""
    near_misses: list[NearMiss]
    comparison: Comparison | None = None
    studies: list[ComparedStudy]
    average: Average | None
    dropped: int
    """These questions were scored by some of the studies, but not by all."""

    def crowd_in_words(self) -> list[str]:
        """Say where the comparison with the crowd falls short."""
        if self.prices:
            return self.prices.in_words()
        if self.price_not_used:
            return [
                f"The file's price is not used for {counting(self.price_not_used, 'episode')}, since a flag "
                "chose the cutoff. Give a price history with --crowd FILE."
            ]
        return []


def score(studies: list[Study], by: str | None = None) -> Score:
    study, overlap = studies[0], Overlap(studies)
    results, scored = study.results, study.scored
    final = [(item, result) for item in study.items for result in item.results if result.counts]
    resolved = [(item, result) for item, result in final if item.question.outcome is not None]
    counted = [result for item, result in resolved if item.counted_as(result) is not None]
    episodes = len(study.items) * study.definition.rollouts
    asked = {item.question.id for item in study.items}
    troubles, warnings = group_troubles(study), group_warnings(study)
    compared = overlap.compared_studies(by)
    if compared[0].dropped:
        by_type = type_scores(scored)
    else:  # the same questions need not be resampled twice
        by_type = {pool: placing.score.model_copy() for pool, placing in compared[0].by_type.items()}
    found = Score(
        model=study.definition.model,
        prices=price_coverage(study),
        price_not_used=_count_undated_prices(study),
        calibration=calibration(scored),
        by_type=by_type,
        by=slices(scored, by),
        episodes=episodes,
        clean=len([result for result in results if result.clean]),
        scored=len(counted),
        without_probability=len([result for result in counted if result.counts_as == "guess"]),
        without_forecast=len(resolved) - len(counted),
        unresolved=len(final) - len(resolved),
        void=len([item for item, _ in final if item.question.is_void]),
        spoiled=len(results) - len(final),
        went_wrong=sum(group.episodes for group in troubles),
        not_run=episodes - len(results),
        redone=len([attempt for attempt in study.attempts if attempt.id in asked]) - len(results),
        cost=_cost_of(study),
        amendments=list(study.definition.amendments),
        stops=dict.fromkeys(get_args(Stop), 0) | Counter[str](result.stop for result in results),
        spoiled_by_reason=_by_sentence(group for group in troubles if group.is_spoiled),
        reason_codes=_by_code(troubles),
        warnings=_by_sentence(warnings) | study.warnings,
        warning_codes=_by_code(warnings),
        unchecked=count_unchecked(item.question for item in study.items),
        near_misses=_near_misses(scored),
        studies=compared,
        average=overlap.average(),
        dropped=len(overlap.dropped),
    )
    if len(studies) > 1:
        first_two = found.studies
        if len(studies) > 2:
            first_two = Overlap(studies[:2]).compared_studies(None)
        found.comparison = comparison(study, studies[1], first_two)
    for pool, items in by_pool(scored).items():
        found.by_type[pool].base_rate = baselines.base_rate(items)
        if pool == "binary":
            _add_yes_or_no(found, items, study.definition.rollouts)
    return found


def why_nothing_is_scored(found: Score, study: Study) -> str:
    if found.not_run == found.episodes:
        return "No episode has been run yet."
    if found.spoiled and found.spoiled == found.episodes - found.not_run:
        return "Every episode is spoiled. Mend the cause, and run the study again."
    if study.definition.answer_schema:
        return (
            f"An answer of your own has no score. `{our_command()} score --csv FILE` writes the answers out."
        )
    if found.without_forecast:
        return "The model gave no answer to any question that has an outcome."
    if found.void == found.unresolved:
        return "Every question with a clean episode is void."
    if note := note_on_missing_outcomes(study.definition.questions):
        return note
    return "No clean episode has an outcome yet. Give --resolutions a file that has some."


def _add_yes_or_no(found: Score, items: list[Item], rollouts: int) -> None:
    whole = found.by_type["binary"]
    found.brier, found.interval, found.resampled = whole.mean, whole.interval, whole.resampled
    found.base_rate, found.crowd = whole.base_rate, baselines.crowd(items)
    found.markets = baselines.part([item for item in items if item.stratum == "market"])
    found.datasets = baselines.part([item for item in items if item.stratum == "dataset"])
    if rollouts > 1:
        found.average_forecast = baselines.part([item.saying(item.average) for item in items])


def _count_undated_prices(study: Study) -> int:
    if study.has_price_history:
        return 0
    return count_episodes(item for item in study.scored if item.question.has_undated_price)


def _cost_of(study: Study) -> Cost:
    cost = Cost()
    for attempt in study.attempts:
        cost.add(attempt)
    return cost


def _near_misses(items: list[Item]) -> list[NearMiss]:
    found = [
        NearMiss(id=item.question.id, answer=name, outcome="|".join(item.question.outcome))
        for item in items
        for forecast in item.forecasts
        for name in item.answer_type.near_misses(forecast, item.question.outcome)
    ]
    return list(dict.fromkeys(found))


def _by_sentence(groups: Iterable[Group | TroubleGroup]) -> dict[str, int]:
    counts = Counter[str]()
    for group in groups:
        counts[group.sentence] += group.episodes
    return dict(counts)


def _by_code(groups: Iterable[Group | TroubleGroup]) -> dict[str, int]:
    counts = Counter[str]()
    for group in groups:
        counts[group.code] += group.episodes
    return dict(counts)
