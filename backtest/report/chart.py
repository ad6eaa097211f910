"""What the top of the report says and draws."""

from typing import NamedTuple

from ...archive.base.text import counting
from ..answers.interface import percent
from ..scoring.baselines import guesses
from ..scoring.bootstrap import Interval
from ..scoring.comparison import Placing
from ..scoring.figures import TypeScore
from ..scoring.intervals import Gap, gap
from ..scoring.items import Study, by_pool
from ..scoring.score import Score, why_nothing_is_scored

_TRAINING_IN_DOUBT = {"model_unrecorded", "training_unknown", "training_ignored", "released_late"}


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


class Headline(NamedTuple):
    score: TypeScore | None
    findings: list[str]
    small_print: list[str]


class _Rival(NamedTuple):
    """A rival is something that the study is measured against."""

    name: str
    gap: Gap
    aside: str = ""

    def verdict(self) -> str:
        return self.gap.against(f"{self.name} ({self.aside})" if self.aside else self.name)


def headline(study: Study, found: Score) -> Headline:
    """Judge the type that has the most questions: against its baselines, and then against any control."""
    if not found.by_type:
        return Headline(
            None, ["Nothing can be scored.", why_nothing_is_scored(found, study)], _caveats(found)
        )
    pool, lead = max(found.by_type.items(), key=lambda pair: pair[1].ids)
    rivals = _baselines(study, found, pool)
    verdicts = [rival.verdict() for rival in rivals]
    joint = "; and " if rivals[0].gap.could_be_chance and rivals[0].gap.has_a_sign else ", and "
    findings = [f"On {lead.questions_in_words()}, the forecasts were {joint.join(verdicts)}."]
    for placing in _controls(found, pool):
        control = _Rival("the closed-book control", placing.flipped(), "the same model without the archive")
        rivals.append(control)
        if placing.score.questions == lead.questions:
            findings.append(f"They were {control.verdict()}.")
        else:
            findings.append(f"On {placing.score.ids:,} of those, they were {control.verdict()}.")
    small_print = _caveats(found)
    for rival in rivals:
        if size := rival.gap.what_would_tell():
            small_print.append(f"Does it really differ from {rival.name}? {size}")
    return Headline(lead, findings, small_print)


def is_training_in_doubt(found: Score) -> bool:
    return not _TRAINING_IN_DOUBT.isdisjoint(found.warning_codes)


def chart(found: Score, pool: str) -> Chart:
    score = found.by_type[pool]
    whole = [Bar("This study", score.mean, score.interval, is_model=True)]
    groups = [whole]
    for placing in _controls(found, pool):
        ours, theirs = found.studies[0].by_type[pool].score, placing.score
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
    if score.base_rate:
        whole.append(Bar("The base rate", score.base_rate.scores[score.loss]))
    if score.uninformed:
        whole.append(Bar("Guessing", score.uninformed[score.loss]))
    if pool == "binary" and (parts := _parts(found)):
        groups.append(parts)

    bars = [bar for group in groups for bar in group]
    ends = [bar.loss for bar in bars] + [bar.interval[1] for bar in bars if bar.interval]
    return Chart(groups, 1.05 * max(1e-9, *ends))


def _caveats(found: Score) -> list[str]:
    first = found.studies[0]
    caveats = [amendment.in_words() for amendment in first.amendments] + found.crowd_in_words()
    if first.evidence:
        caveats.append(first.evidence)
    if found.by_type and found.without_forecast:
        episodes = counting(found.without_forecast, "episode")
        caveats.append(
            f"The score leaves out {episodes} with no answer, since a number without a range has no guess."
        )
    return caveats


def _baselines(study: Study, found: Score, pool: str) -> list[_Rival]:
    score = found.by_type[pool]
    if not score.base_rate:
        items = by_pool(study.scored)[pool]
        return [_Rival("guessing", gap(items, guesses(items)))]
    if pool != "binary":
        return [_Rival("the base rate", score.base_rate, "always giving the outcomes' own quantiles")]
    base_rate = _Rival("the base rate", score.base_rate, f"always saying {percent(score.base_rate.forecast)}")
    if not found.crowd:
        return [base_rate]
    crowd = _Rival("the crowd", found.crowd)
    if found.crowd.questions < score.questions:
        crowd = crowd._replace(aside="where there was one")
    if found.prices:  # whoever gives a price history wants this verdict first
        return [crowd, base_rate]
    return [base_rate, crowd]


def _controls(found: Score, pool: str) -> list[Placing]:
    return [each.by_type[pool] for each in found.studies if each.is_control and pool in each.by_type]


def _parts(found: Score) -> list[Bar]:
    parts = {"Its rollouts' average forecast": found.average_forecast}
    if found.markets and found.datasets:
        parts |= {"Its markets": found.markets, "Its datasets": found.datasets}
    return [Bar(name, part.brier, part.interval, is_model=True) for name, part in parts.items() if part]
