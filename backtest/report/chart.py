"""The report's bars, which set a study's score beside those that it has to beat."""

from typing import NamedTuple

from ..scoring.bootstrap import Interval
from ..scoring.score import Score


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
