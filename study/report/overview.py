"""What the top of the report says and draws."""

from statistics import fmean
from typing import NamedTuple

from ...base.text import counting
from ..scoring.bootstrap import estimate
from ..scoring.figures import Interval, TypeScore
from ..scoring.items import Item, Study, by_pool
from ..scoring.score import Score, why_nothing_is_scored

_BINS = 10


class Bin(NamedTuple):
    low: float
    size: int
    forecast: float
    happened: float | None


class Bar(NamedTuple):
    label: str
    loss: float
    interval: Interval
    is_model: bool


def headline(study: Study, found: Score) -> list[str]:
    """For the type that has the most questions: against guessing, and then against any control."""
    if not found.by_type:
        return ["Nothing can be scored.", why_nothing_is_scored(found, study)]
    pool, lead = max(found.by_type.items(), key=lambda pair: pair[1].questions)
    start = f"On {counting(lead.questions, f'{lead.title} question')}, the forecasts"
    if lead.uninformed:
        items = by_pool(study.scored)[pool]
        gaps = (item.value(item.loss - item.scores_of(item.kind.uninformed())[lead.loss]) for item in items)
        sentences = [f"{start} were {_verdict(*estimate(gaps), 'guessing')}."]
    else:
        sentences = [f"{start} had a {lead.loss_title} of {lead.mean:.3g}, in the questions' own units."]
    for standing in found.studies:
        if standing.is_control and (placing := standing.by_type.get(pool)):
            interval = placing.difference_interval
            flipped = interval and (-interval[1], -interval[0])
            control = "the closed-book control (the same model without the archive)"
            verdict = _verdict(-(placing.difference or 0), flipped, control)
            shared = placing.score.questions
            start = "They" if shared == lead.questions else f"On {shared:,} of those, they"
            sentences.append(f"{start} were {verdict}.")
    return sentences


def doubts_about_training(found: Score) -> list[str]:
    return [
        warning for warning in found.warnings if "model_cutoff" in warning or "training cutoff" in warning
    ]


def bars(found: Score, pool: str) -> list[list[Bar]]:
    """In groups. The scores of a group are on the same questions, and so can be compared."""
    each = found.by_type[pool]
    whole = [Bar("This study", each.mean, each.interval, True)]
    whole += [Bar("Guessing", each.uninformed[each.loss], None, False)] if each.uninformed else []
    return [whole, *_baselines(found, each)]


def bins(items: list[Item]) -> list[Bin]:
    """Of the yes/no forecasts. Before any outcome is known, they still show how those are spread."""
    pairs = [
        (chance, item.question.outcome)
        for item in items
        for forecast in item.forecasts
        if (chance := item.kind.probability(forecast)) is not None
    ]
    resolved = [pair for pair in pairs if pair[1] is not None]
    members: dict[int, list[tuple[float, int]]] = {}
    for pair in resolved or pairs:
        members.setdefault(min(int(round(pair[0] * _BINS, 9)), _BINS - 1), []).append(pair)
    return [
        Bin(
            number / _BINS, len(own), fmean(p for p, _ in own), fmean(o for _, o in own) if resolved else None
        )
        for number, own in sorted(members.items())
    ]


def _verdict(difference: float, interval: Interval, rival: str) -> str:
    if abs(difference) < 1e-9:
        return f"no better and no worse than {rival}"
    way = f"{'better' if difference < 0 else 'worse'} than {rival}"
    if not interval:
        return f"{way}, but there are too few to rule out chance"
    return f"{way}, but that could be chance" if interval[0] <= 0 <= interval[1] else f"clearly {way}"


def _baselines(found: Score, each: TypeScore) -> list[list[Bar]]:
    if each is not found.by_type.get("binary"):
        return []
    parts = {"Its rollouts' average forecast": found.average_forecast}
    if found.markets and found.datasets:
        parts |= {"Its markets": found.markets, "Its datasets": found.datasets}
    groups = [[Bar(name, part.brier, part.interval, True) for name, part in parts.items() if part]]
    if crowd := found.crowd:
        model = Bar(
            f"This study, on the {crowd.questions:,} that have a crowd", crowd.model_brier, None, True
        )
        groups.append([model, Bar("The crowd", crowd.brier, crowd.interval, False)])
    return [*filter(None, groups)]
