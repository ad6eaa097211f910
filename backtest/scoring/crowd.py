"""The model against the crowd. docs/scores.md explains each field, as a key of `score --json`."""

from pydantic import BaseModel

from ...archive.base.text import counting
from .figures import Part, means, part
from .intervals import Gap, gap
from .items import STALE_AFTER_DAYS, Item, Study, count_episodes


class Crowd(Gap, Part):
    """The crowd's score. The difference is the model's loss less the crowd's."""

    model_brier: float

    @property
    def sentence(self) -> str:
        return f"On {counting(self.ids, 'yes/no question')}, the forecasts were {self.against('the crowd')}."


class PriceCoverage(BaseModel):
    episodes: int
    missing: int
    stale: int
    stale_after_days: int = STALE_AFTER_DAYS
    without_stale: Crowd | None


def crowd(items: list[Item]) -> Crowd | None:
    """Compare the model with the crowd, on those of the scored items that have one."""
    ours = [item for item in items if item.question.type == "binary" and item.question.crowd is not None]
    theirs = [item.saying(item.question.crowd) for item in ours]
    if not (figures := part(theirs)):
        return None
    return Crowd(**dict(figures), **dict(gap(ours, theirs)), model_brier=means(ours)["brier"])


def price_coverage(study: Study) -> PriceCoverage | None:
    if not study.has_price_history:
        return None
    items = [item for item in study.scored if item.could_have_a_market]
    stale = count_episodes(item for item in items if item.price_is_stale)
    without_stale = None
    if stale:
        without_stale = crowd([item for item in items if not item.price_is_stale])
    return PriceCoverage(
        episodes=count_episodes(items),
        missing=count_episodes(item for item in items if not item.price),
        stale=stale,
        without_stale=without_stale,
    )
