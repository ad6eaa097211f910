"""A study as it is scored: each question at each of its cutoffs, with its rollouts and its outcome."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime, time, timedelta
from functools import cached_property
from statistics import fmean
from typing import Any

from ..answers.interface import AnswerType
from ..episode.result import Result
from ..episode.secrets import Secrets
from ..questions.question import Question, count_unchecked, share_without_outcome, unchecked_in_words
from ..study.definition import Definition
from ..study.folder import Entry, Folder

STALE_AFTER_HOURS = 6
STATES = {
    "forecast": "scored on an answer",
    "guess": "with no answer, scored as a guess",
    "without_forecast": "with no answer and no guess",
    "unresolved": "unresolved",
    "void": "void",
    "settled_early": "settled early",
    "spoiled": "spoiled",
    "skipped": "skipped",
    "not_run": "not run",
}
"""Every episode is in one of these. The terminal, the report and the glossary all use these words."""


@dataclass
class Item:
    """One question at one cutoff, with the episodes that asked it."""

    question: Question
    answer_type: AnswerType
    pool: str
    """Names the items whose scores may be averaged with this one's."""
    entries: list[Entry]
    forecasts: list[Any]
    """One for each episode that can be scored."""
    cluster_column: str | None = None

    @property
    def results(self) -> list[Result]:
        return [entry.result for entry in self.entries]

    @property
    def asked(self) -> Hashable:
        """Return a key that is the same in any study. Ids will not do, as many files number their rows."""
        question, options = self.question, None
        if self.answer_type.shown():
            options = frozenset(question.options)
        scale = question.range, question.zero_point
        return question.identity, question.question, question.type, options, scale

    @cached_property
    def cluster(self) -> str:
        """Return the item's group under --cluster. A row with nothing there stays with its own question."""
        if self.cluster_column and (value := self.question.text_in(self.cluster_column)):
            return f"={value}"
        return self.question.group

    @property
    def could_have_a_market(self) -> bool:
        return self.question.type == "binary" and self.question.kind != "dataset"

    @property
    def has_a_crowd(self) -> bool:
        return self.question.type == "binary" and self.question.crowd is not None

    @cached_property
    def crowd_age_hours(self) -> float | None:
        """Return how old the crowd was when the cutoff day ended, if that is known."""
        if not self.question.crowd_at:
            return None
        end = datetime.combine(self.question.as_of + timedelta(days=1), time(), UTC)
        return round(max(0, (end - self.question.crowd_at) / timedelta(hours=1)), 3)

    @property
    def price_is_stale(self) -> bool:
        return (self.crowd_age_hours or 0) > STALE_AFTER_HOURS

    def counted_as(self, result: Result) -> Any:
        """Return the forecast that an episode is scored on, if any. No answer counts as a guess."""
        if result.counts_as == "spoiled":
            return None
        if result.counts_as == "guess":
            return self.answer_type.uninformed()
        return result.forecast

    def state_of(self, result: Result) -> str:
        if result.counts_as == "spoiled":
            return "spoiled"
        if self.question.is_void:
            return "void"
        if self.question.outcome is None:
            return "unresolved"
        if self.question.is_ahead:
            return "settled_early"
        if self.counted_as(result) is None:
            return "without_forecast"
        return result.counts_as

    def saying(self, forecast: Any) -> "Item":
        """Return the item as a forecaster who gave this forecast would have it."""
        return replace(self, entries=[], forecasts=[forecast])

    def guessing(self) -> "Item":
        return self.saying(self.answer_type.uninformed())

    def without_guesses(self) -> "Item":
        return replace(
            self, forecasts=[each.forecast for each in self.results if each.counts_as == "forecast"]
        )

    def scores_of(self, forecast: Any) -> dict[str, float]:
        # Questions that settle before they are due are mostly Yes, so the outcome would choose them.
        if forecast is None or self.question.outcome is None or self.question.is_ahead:
            return {}
        return self.answer_type.scores(forecast, self.question.outcome)

    @cached_property
    def scores(self) -> dict[str, float]:
        """Return the means of its rollouts' scores, which are none if it is not scored."""
        if not self.forecasts:
            return {}
        rollouts = [self.scores_of(forecast) for forecast in self.forecasts]
        return {name: fmean([scores[name] for scores in rollouts]) for name in rollouts[0]}

    @property
    def loss(self) -> float:
        return self.scores[self.answer_type.loss]

    @property
    def average(self) -> Any:
        return self.answer_type.average(self.forecasts)

    @property
    def stratum(self) -> str:
        """Name the item's part of the score. ForecastBench's markets and datasets each count for half."""
        return self.question.kind or ""


@dataclass
class Study:
    folder: Folder
    name: str
    definition: Definition
    items: list[Item]
    attempts: list[Result]
    """All that was paid for, including what was redone."""
    warnings: Counter[str]
    secrets: Secrets
    has_price_history: bool = False

    @cached_property
    def scored(self) -> list[Item]:
        return [item for item in self.items if item.scores]

    @cached_property
    def results(self) -> list[Result]:
        return [result for item in self.items for result in item.results]

    @cached_property
    def states(self) -> Counter[str]:
        return Counter(state for item in self.items for _, state in self.episodes_of(item))

    def tally(self) -> dict[str, int]:
        """Count the episodes in each state that has any. That none is spoiled is worth saying too."""
        return {state: self.states[state] for state in STATES if self.states[state] or state == "spoiled"}

    def is_skipped(self, item: Item) -> bool:
        return item.question.id in self.definition.skipped

    def episodes_of(self, item: Item) -> list[tuple[Result | None, str]]:
        """Return the result of each rollout, if it has one, and its state."""
        absent = "skipped" if self.is_skipped(item) else "not_run"
        episodes: list[tuple[Result | None, str]] = [(None, absent)] * self.definition.rollouts
        for result in item.results:
            episodes[result.rollout] = result, item.state_of(result)
        return episodes

    def why_left_out(self, item: Item) -> str | None:
        """Say why a question cannot be scored, whatever its episodes did. The words follow "because"."""
        if self.is_skipped(item) and len(item.entries) < self.definition.rollouts:
            return self.definition.skipped[item.question.id]
        if item.question.closes == "unreadable":
            return "the scheduled close cannot be read"
        if item.question.is_ahead:
            return "the scheduled close is still ahead"
        return None

    def share_without_outcome(self, items: list[Item]) -> float:
        questions = [item.question for item in items if not self.is_skipped(item)]
        return share_without_outcome(questions, self.definition.dropped_share)

    def unchecked_in_words(self) -> list[str]:
        by_id = {item.question.group: item.question for item in self.items if item.question.unchecked}
        return unchecked_in_words(count_unchecked(by_id.values()))


def by_pool(items: Iterable[Item]) -> dict[str, list[Item]]:
    """Sort items into their pools, with that of yes/no questions first."""
    pools = defaultdict(list)
    for item in items:
        pools[item.pool].append(item)
    return dict(sorted(pools.items()))


def count_ids(items: Iterable[Item]) -> int:
    """Count questions as their file has them: one for each id, whatever its cutoffs or horizons."""
    return len({item.question.group for item in items})


def count_episodes(items: Iterable[Item]) -> int:
    """Count the episodes that have a forecast to score."""
    return sum(len(item.forecasts) for item in items)
