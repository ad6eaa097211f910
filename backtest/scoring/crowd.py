"""The model against the crowd. Every claim that it won is made here, and nowhere else."""

import math
from collections import defaultdict
from statistics import NormalDist, median

from pydantic import BaseModel, Field

from ...archive.base.text import counting
from .figures import Part, means, part
from .intervals import Gap, gap
from .items import STALE_AFTER_HOURS, Item, Study, count_episodes

MOST_WITHOUT_OUTCOME = 0.2
_BEYOND_LUCK = NormalDist().inv_cdf(0.95)


class CrowdScore(Gap, Part):
    """The difference is the model's loss less the crowd's."""

    model_brier: float


class Crowd(CrowdScore):
    median_age_hours: float | None = None
    is_beaten: bool = False
    sentence: str = ""
    without_stale: CrowdScore | None = Field(default=None, exclude=True)


class PriceCoverage(BaseModel):
    episodes: int
    missing: int
    median_age_hours: float | None = None
    stale: int
    stale_after_days: float = STALE_AFTER_HOURS / 24
    without_stale: CrowdScore | None = None


def crowd(scored: list[Item], selection_doubt: str | None) -> Crowd | None:
    """Compare the model with the crowd. `selection_doubt` says why outcomes may have chosen the items."""
    items = [item for item in scored if item.has_a_crowd]
    if not (whole := _crowd_score(items)):
        return None
    found = Crowd(**dict(whole))
    if ages := [item.crowd_age_hours for item in items if item.crowd_age_hours is not None]:
        found.median_age_hours = median(ages)
    fresh = [item for item in items if item.crowd_age_hours is not None and not item.price_is_stale]
    if len(fresh) < len(items):
        found.without_stale = _crowd_score(fresh)

    doubts = [_doubt_about_prices(found)]
    if found.is_lower:
        doubts.append(selection_doubt)
    if found.is_clearly_lower and not any(doubts):
        doubts.append(_doubt_about_luck(items))
    found.doubt = ", and ".join(filter(None, doubts)) or None
    found.is_beaten = found.is_clearly_lower and not found.doubt
    found.sentence = _sentence(found)
    return found


def doubt_about_outcomes(study: Study, asked: list[Item]) -> str | None:
    """Look at the markets alone too, or other questions that have settled would hide what they lack."""
    kinds = {
        "questions": asked,
        "yes/no markets": [item for item in asked if item.could_have_a_market],
        "questions with a price": [item for item in asked if item.has_a_crowd],
    }
    for kind, items in kinds.items():
        if study.share_without_outcome(items) > MOST_WITHOUT_OUTCOME:
            return f"more than a fifth of the {kind} have no outcome"
    return None


def price_coverage(study: Study, compared: Crowd | None) -> PriceCoverage | None:
    if not (compared or study.has_price_history):
        return None
    items = [item for item in study.scored if item.could_have_a_market]
    found = PriceCoverage(
        episodes=count_episodes(items),
        missing=count_episodes(item for item in items if item.question.crowd is None),
        stale=count_episodes(item for item in items if item.price_is_stale),
    )
    if compared:
        found.median_age_hours, found.without_stale = compared.median_age_hours, compared.without_stale
    return found


def age_in_words(hours: float) -> str:
    if hours >= 48:
        return f"{hours:,.0f} hours ({hours / 24:,.0f} days)"
    if round(hours, 1) == 1:
        return "1 hour"
    return f"{round(hours, 1):g} hours"


def _old(median_hours: float) -> str:
    return f"a median of {age_in_words(median_hours)} old at the cutoff"


def _crowd_score(items: list[Item]) -> CrowdScore | None:
    theirs = [item.saying(item.question.crowd) for item in items]
    if not (figures := part(theirs)):
        return None
    return CrowdScore(**dict(figures), **dict(gap(items, theirs)), model_brier=means(items)["brier"])


def _doubt_about_prices(found: Crowd) -> str | None:
    """An old price has missed news that the model could read, so a mere copy of the market would beat it."""
    age, fresh = found.median_age_hours, found.without_stale
    if age is not None and age > STALE_AFTER_HOURS:
        return f"the crowd's prices were {_old(age)}"
    if age is None and found.is_lower:
        return "it is not known how old the crowd's prices were at the cutoff"
    if found.is_clearly_lower and fresh and not fresh.is_clearly_lower:
        questions = counting(fresh.ids, "question")
        return f"the lead does not hold on the {questions} with a price at most {STALE_AFTER_HOURS} hours old"
    return None


def _doubt_about_luck(items: list[Item]) -> str | None:
    """Resampling sees no upset that did not happen, so it favours whoever bets against long shots.

    Here the model bets its distance from each price, and its gain is set against its spread at fair prices.
    """
    gain, spreads = 0.0, defaultdict[str, float](float)
    for item in items:
        price = item.question.crowd or 0
        stake = item.average - price
        gain += stake * (item.question.outcome - price)
        spreads[item.question.group] += stake * math.sqrt(price * (1 - price))  # cutoffs share an outcome
    if gain > _BEYOND_LUCK * math.hypot(*spreads.values()):
        return None
    return "luck could give such a lead over prices that are exactly right"


def _sentence(found: Crowd) -> str:
    start = f"On {counting(found.ids, 'yes/no question')}, the forecasts"
    age = found.median_age_hours or 0
    if found.is_beaten and age >= 1:  # on a short market, even a few hours favour the model
        return f"{start} were {found.against('the crowd')}, whose prices were {_old(age)}."
    if not found.doubt:
        return f"{start} were {found.against('the crowd')}."
    if found.is_lower:
        return f"{start} had a lower Brier score than the crowd, but that is no win: {found.doubt}."
    return f"{start} were {found.against('the crowd')}; {found.doubt}."
