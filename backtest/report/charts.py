"""The report's bars and its plot by time, which set a study's score beside those that it has to beat."""

import math
from typing import NamedTuple

from ..questions.cells import squashed
from ..scoring.bootstrap import Interval
from ..scoring.breakdown import Breakdown
from ..scoring.figures import means
from ..scoring.items import Item, count_ids
from ..scoring.score import Score
from ..scoring.verdict import lead_pool


class Bar(NamedTuple):
    label: str
    loss: float
    interval: Interval = None
    is_model: bool = False


class Chart(NamedTuple):
    groups: list[list[Bar]]
    """The scores of a group are on the same questions, and so can be compared."""
    top: float
    """A bar for this loss would fill the chart's width."""


class Curve(NamedTuple):
    label: str
    kind: str
    losses: dict[int, float]
    """The loss at each place on the axis that has one."""


class TimePlot(NamedTuple):
    axis: str
    days: list[str]
    loss_title: str
    questions: int
    curves: list[Curve]
    top: float


def chart(found: Score, pool: str) -> Chart:
    score = found.by_type[pool]
    whole = [Bar("This study", score.mean, score.interval, is_model=True)]
    groups = [whole]
    for study in found.studies:
        if not (study.is_control and pool in study.by_type):
            continue
        ours, theirs = found.studies[0].by_type[pool].score, study.by_type[pool].score
        control = Bar("Closed-book control", theirs.mean, theirs.interval)
        if theirs.questions == score.questions:
            whole.append(control)
        else:
            groups.append([Bar("This study, on what is shared", ours.mean, ours.interval, True), control])
    if pool == "binary" and (crowd := found.crowd):
        bar = Bar("The crowd", crowd.brier, crowd.interval)
        if crowd.questions == score.questions:
            whole.append(bar)
        else:
            groups.append([Bar("This study, where there is a crowd", crowd.model_brier, is_model=True), bar])
    if score.base_loss is not None:
        whole.append(Bar("The base rate", score.base_loss))
    if score.uninformed:
        whole.append(Bar("Guessing", score.uninformed[score.loss]))
    if pool == "binary" and (parts := found.parts()):
        groups.append([Bar(f"Its {name}", part.brier, part.interval, True) for name, part in parts.items()])

    bars = [bar for group in groups for bar in group]
    ends = [bar.loss for bar in bars] + [bar.interval[1] for bar in bars if bar.interval]
    return Chart(groups, 1.05 * max(1e-9, *ends))


def time_plot(found: Score, breakdown: Breakdown | None) -> TimePlot | None:
    """Plot the study, its controls and the crowd, with the same questions behind every point."""
    if not (breakdown and breakdown.is_by_time and found.by and len(found.by) > 1):
        return None
    days, axis = list(breakdown.rows), "Days after the question opened"
    if squashed(breakdown.column) == squashed("days_before"):
        days, axis = days[::-1], "Days before the question closed"
    if breakdown.priced_rows:
        drawn = breakdown.items(0, next(iter(breakdown.priced_rows.values())))
    else:
        pool = lead_pool(found.by[days[0]].by_type)
        drawn = [item for item in breakdown.items(0, breakdown.rows[days[0]]) if item.pool == pool]
    names, answer_type = {item.question.identity[0] for item in drawn}, drawn[0].answer_type

    def items(study: int, day: str) -> list[Item]:
        return [
            item for item in breakdown.items(study, breakdown.rows[day]) if item.question.identity[0] in names
        ]

    def losses(study: int) -> dict[int, float]:
        return {place: means(items(study, day))[answer_type.loss] for place, day in enumerate(days)}

    curves = [Curve("This study", "model", losses(0))]
    for number, study in enumerate(found.studies):
        if study.is_control:
            curves.append(Curve("Closed-book control", "control", losses(number)))
    crowds = {place: crowd.brier for place, day in enumerate(days) if (crowd := found.by[day].crowd)}
    if crowds:
        curves.append(Curve("The crowd", "crowd", crowds))
    top = _round_above(max(loss for curve in curves for loss in curve.losses.values()))
    return TimePlot(axis, days, answer_type.loss_title, count_ids(drawn), curves, top)


def _round_above(highest: float) -> float:
    """Return a top for an axis whose quarters are round numbers."""
    quarter = max(highest, 0.004) / 4
    unit = 10.0 ** math.floor(math.log10(quarter))
    return 4 * math.ceil(quarter / unit) * unit
