"""The scores of some questions, type by type. These names are those of `score --json`."""

from collections import defaultdict
from collections.abc import Iterable

from pydantic import BaseModel, Field

from ...archive.base.text import counting
from ..answers.numerals import number_in
from ..questions.cells import squashed
from .baselines import BaseRate, guesses, means
from .bootstrap import Interval
from .intervals import Resampled, measure
from .items import Item, by_pool, count_episodes, count_ids


class TypeScore(BaseModel, extra="allow"):
    """This is how the questions of one type were answered. Each score of the type is a further key."""

    questions: int
    """This counts a question once for each of its cutoffs and horizons, where `ids` counts it once."""
    ids: int
    episodes: int
    loss: str
    """The loss names the score that the interval is for."""
    interval: Interval
    resampled: Resampled
    uninformed: dict[str, float] | None
    """These are the same scores for a forecaster who knows nothing."""
    base_rate: BaseRate | None
    """A base rate is given only for a whole study."""
    in_own_units: bool
    title: str = Field(exclude=True)
    loss_title: str = Field(exclude=True)

    @property
    def scores(self) -> dict[str, float]:
        return self.model_extra or {}

    @property
    def mean(self) -> float:
        return self.scores[self.loss]

    def questions_in_words(self) -> str:
        words = counting(self.ids, f"{self.title} question")
        if self.in_own_units:
            words += " without a range"
        return words


class Slice(BaseModel):
    """A slice is the questions that have one value in the column of --by."""

    questions: int
    brier: float | None = None
    """The score and its interval are of the yes/no questions, or else of the only type that there is."""
    interval: Interval = None
    by_type: dict[str, TypeScore]


def type_scores(items: Iterable[Item]) -> dict[str, TypeScore]:
    return {pool: type_score(members) for pool, members in by_pool(items).items()}


def slices(items: list[Item], column: str | None) -> dict[str, Slice] | None:
    """Break the items down by the column of --by, if there is one. Numbers come first, in their order."""
    if not column:
        return None
    groups = defaultdict(list)
    for item in items:
        if squashed(column) == "type":
            groups[item.pool].append(item)
        else:
            groups[item.question.text_in(column)].append(item)
    order = sorted(groups, key=lambda text: (number_in(text) is None, number_in(text) or 0, text))
    return {text: _slice_of(groups[text]) for text in order}


def _slice_of(items: list[Item]) -> Slice:
    found = Slice(questions=len(items), by_type=type_scores(items))
    pool, lead = next(iter(found.by_type.items()))
    if pool == "binary" or len(found.by_type) == 1:
        found.brier, found.interval = lead.scores.get("brier"), lead.interval
    return found


def type_score(items: list[Item]) -> TypeScore:
    """Score items that are all in one pool."""
    answer_type = items[0].answer_type
    _, interval, resampled = measure(items, [item.loss for item in items])
    return TypeScore(
        questions=len(items),
        ids=count_ids(items),
        episodes=count_episodes(items),
        loss=answer_type.loss,
        interval=interval,
        resampled=resampled,
        uninformed=means(guesses(items)) or None,
        base_rate=None,
        in_own_units=answer_type.uninformed() is None,
        title=answer_type.title,
        loss_title=answer_type.loss_title,
        **means(items),
    )
