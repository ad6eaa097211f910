"""Joins a price history to the cutoffs of studies. The field names are those of `score --json`."""

from bisect import bisect_right
from collections import defaultdict
from datetime import date
from pathlib import Path

from pydantic import BaseModel

from ...archive.base.text import clip, counting
from ..questions.errors import unusable
from ..questions.prices import Price
from .baselines import Crowd, crowd
from .items import STALE_AFTER_DAYS, Item, Study, count_episodes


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


def join_prices(studies: list[Study], histories: dict[str, list[Price]], path: Path) -> None:
    """Make each item's crowd the last price by the end of its cutoff day, in place of any that it had."""
    for study in studies:
        study.has_price_history = True
        for item in study.items:
            item.question.crowd = None
        for name, items in _by_name_in(histories, study, path).items():
            for item in items:
                if price := _last_by(histories[name], item.question.as_of):
                    item.price, item.question.crowd = price, price.price


def price_coverage(study: Study) -> PriceCoverage | None:
    if not study.has_price_history:
        return None
    items = [item for item in study.scored if _could_have_a_market(item)]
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


def _could_have_a_market(item: Item) -> bool:
    return item.question.type == "binary" and item.question.kind != "dataset"


def _by_name_in(histories: dict[str, list[Price]], study: Study, path: Path) -> dict[str, list[Item]]:
    """Group a study's items by the id that the history has for them. Raise StudyError if it cannot."""
    candidates = [item for item in study.items if _could_have_a_market(item)]
    if not candidates:
        raise unusable(path, f"a price is the chance of Yes, and {study.name} has no yes/no market")
    found = defaultdict(list)
    for item in candidates:
        for name in item.question.names:
            if name in histories:
                found[name].append(item)
                break
    if not found:
        theirs, ours = clip(next(iter(histories)), 60), clip(candidates[0].question.group, 60)
        raise unusable(path, f"none of its ids, such as {theirs}, is an id of {study.name}, such as {ours}")
    for name, items in found.items():
        # ForecastBench's ids recur between its sources.
        by_source = {item.question.text_in("source"): item for item in items if item.question.kind}
        if len(by_source) > 1:
            whole_ids = " or ".join(item.question.id for item in by_source.values())
            raise unusable(path, f"{name} stands for markets of several sources; write it as {whole_ids}")
    return found


def _last_by(history: list[Price], day: date) -> Price | None:
    known = bisect_right(history, day, key=lambda price: price.time.date())
    return history[known - 1] if known else None
