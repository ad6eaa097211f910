"""How well a price history covers a study. The field names are those of `score --json`."""

from pydantic import BaseModel

from ...archive.base.text import counting
from .baselines import Crowd, crowd
from .items import STALE_AFTER_DAYS, Study, count_episodes


class PriceCoverage(BaseModel):
    """This says how well a price history covers the scored episodes that could have a market."""

    episodes: int
    missing: int
    """These episodes had no price by the end of their cutoff day, and are not compared with the crowd."""
    stale: int
    """These episodes are compared with a price from more than `stale_after_days` before their cutoff."""
    stale_after_days: int = STALE_AFTER_DAYS
    without_stale: Crowd | None
    """This is the comparison on the fresh prices alone, if some are stale."""

    def in_words(self) -> list[str]:
        """Say how many episodes had no price or a stale one, if any did."""
        of_all = f"of {counting(self.episodes, 'episode')}"
        sentences = []
        if self.missing:
            sentences.append(
                f"{self.missing:,} {of_all} had no price by the cutoff, and could not be compared with "
                "the crowd."
            )
        if self.stale:
            sentences.append(
                f"{self.stale:,} {of_all} had a stale price, more than {self.stale_after_days} days old at "
                "the cutoff, which flatters the model."
            )
        return sentences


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
