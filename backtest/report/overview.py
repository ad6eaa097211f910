"""What the top of the report says and draws."""

from collections.abc import Iterator
from typing import NamedTuple

from ...archive.base.text import counting
from ..answers.interface import percent
from ..scoring.baselines import guesses
from ..scoring.bootstrap import Interval
from ..scoring.intervals import Gap, gap
from ..scoring.items import Study, by_pool
from ..scoring.score import Score, why_nothing_is_scored

_CONTROL = "the closed-book control (the same model without the archive)"


class Bar(NamedTuple):
    label: str
    loss: float
    interval: Interval
    is_model: bool


class Headline(NamedTuple):
    findings: list[str]
    small_print: list[str]


def headline(study: Study, found: Score) -> Headline:
    """For the type that has the most questions: against its baselines, and then against any control."""
    own = found.studies[0]
    remarks = [*filter(None, [own.evidence]), *(each.in_words() for each in own.amendments)]
    if not found.by_type:
        return Headline(["Nothing can be scored.", why_nothing_is_scored(found, study)], remarks)
    pool, lead = max(found.by_type.items(), key=lambda pair: pair[1].questions)
    rivals = dict(_rivals(study, found, pool))
    verdicts = [each.against(name) for name, each in rivals.items()]
    joined = ("; and " if "," in verdicts[0] else ", and ").join(verdicts)
    findings = [f"On {counting(lead.questions, f'{lead.title} question')}, the forecasts were {joined}."]
    for standing in found.studies:
        if standing.is_control and (placing := standing.by_type.get(pool)):
            rivals["the control"], shared = placing.flipped(), placing.score.questions
            start = "They" if shared == lead.questions else f"On {shared:,} of those, they"
            findings.append(f"{start} were {rivals['the control'].against(_CONTROL)}.")
    if found.without_forecast:
        episodes = counting(found.without_forecast, "episode")
        remarks.append(
            f"The score leaves out {episodes} with no answer, since a number without a range has no guess."
        )
    for name, each in rivals.items():
        if sentence := each.what_would_tell():
            remarks.append(f"Does it really differ from {name.partition(' (')[0]}? {sentence}")
    return Headline(findings, remarks)


def _rivals(study: Study, found: Score, pool: str) -> Iterator[tuple[str, Gap]]:
    lead = found.by_type[pool]
    if base := lead.base_rate:
        always = (
            f"saying {percent(base.forecast)}" if pool == "binary" else "giving the outcomes' own quantiles"
        )
        yield f"the base rate (always {always})", base
    else:
        items = by_pool(study.scored)[pool]
        yield "guessing", gap(items, guesses(items))
    if pool == "binary" and (crowd := found.crowd):
        yield (
            "the crowd" + f" (on the {crowd.questions:,} that have one)" * (crowd.questions < lead.questions),
            crowd,
        )


def doubts_about_training(found: Score) -> list[str]:
    return [
        warning for warning in found.warnings if "model_cutoff" in warning or "training cutoff" in warning
    ]


def bars(found: Score, pool: str) -> list[list[Bar]]:
    """In groups. The scores of a group are on the same questions, and so can be compared."""
    each = found.by_type[pool]
    whole, apart = [Bar("This study", each.mean, each.interval, True)], []
    for standing in found.studies:
        if standing.is_control and (placing := standing.by_type.get(pool)):
            ours, theirs = found.studies[0].by_type[pool].score, placing.score
            control = Bar("Closed-book control", theirs.mean, theirs.interval, False)
            if theirs.questions == each.questions:
                whole.append(control)
            else:
                label = f"This study, on the {ours.questions:,} that are shared"
                apart.append([Bar(label, ours.mean, ours.interval, True), control])
    whole += [Bar("The base rate", each.base_rate.scores[each.loss], None, False)] if each.base_rate else []
    whole += [Bar("Guessing", each.uninformed[each.loss], None, False)] if each.uninformed else []
    if pool == "binary" and (crowd := found.crowd):
        bar, label = (
            Bar("The crowd", crowd.brier, crowd.interval, False),
            f"on the {crowd.questions:,} that have a crowd",
        )
        if crowd.questions == each.questions:
            whole.insert(-2, bar)
        else:
            apart.append([Bar(f"This study, {label}", crowd.model_brier, None, True), bar])
    return [*filter(None, [whole, *apart, _parts(found) if pool == "binary" else []])]


def _parts(found: Score) -> list[Bar]:
    parts = {"Its rollouts' average forecast": found.average_forecast}
    if found.markets and found.datasets:
        parts |= {"Its markets": found.markets, "Its datasets": found.datasets}
    return [Bar(name, part.brier, part.interval, True) for name, part in parts.items() if part]
