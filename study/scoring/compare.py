"""Compares studies on the questions that all of them have scored. The names are those of `score --json`."""

from collections.abc import Hashable

from pydantic import BaseModel

from .bootstrap import estimate
from .figures import Interval, Slice, TypeScore, slices, type_score
from .items import Item, Study, by_pool

_NEVER_SHAPES_AN_ANSWER = {"closed_book", "cache", "replays", "model_cutoff"}
_OF_THE_ARCHIVE = {"service", "corpus", "blocked_domains", "website_blocklist", "max_lookups"}
_NOT_IN_FORMAT_1 = {"endpoint", "api"}


class Comparison(BaseModel):
    """The first study against the second."""

    other: str
    questions: int
    type: str | None = None
    difference: float | None = None
    """The first study's loss less the other's. Below zero, the first is better."""
    interval: Interval = None
    brier: float | None = None
    other_brier: float | None = None
    sentence: str


class Placing(BaseModel):
    """Of one study, on the shared questions of one type."""

    rank: int
    score: TypeScore
    difference: float | None = None
    """This study's loss less the first's. Below zero, this one is better."""
    difference_interval: Interval = None
    sentence: str | None = None


class Standing(BaseModel):
    """The figures outside `by_type` are those of its first type."""

    name: str
    model: str
    closed_book: bool
    is_control: bool
    """Whether it differs from the first study in nothing but having no archive."""
    differs_in: list[str]
    questions: int
    dropped: int
    """Its scored questions that some other study lacks."""
    rank: int | None = None
    brier: float | None = None
    interval: Interval = None
    difference: float | None = None
    difference_interval: Interval = None
    by_type: dict[str, Placing]
    by: dict[str, Slice] | None


def shared_items(studies: list[Study]) -> list[list[Item]]:
    """For each study, in the same order."""
    keyed = [{_key(item): item for item in study.scored} for study in studies]
    keys = [key for key in keyed[0] if all(key in each for each in keyed)]
    return [[each[key] for key in keys] for each in keyed]


def count_dropped(studies: list[Study]) -> int:
    return len({_key(item) for study in studies for item in study.scored}) - len(shared_items(studies)[0])


def standings(studies: list[Study], by: str | None) -> list[Standing]:
    shared = shared_items(studies)
    partners = [dict(zip(map(id, shared[0]), items, strict=True)) for items in shared]
    pools = by_pool(shared[0])
    scores = [
        {pool: type_score([of[id(item)] for item in firsts]) for pool, firsts in pools.items()}
        for of in partners
    ]
    found = []
    for number, (study, items) in enumerate(zip(studies, shared, strict=True)):
        differs = _differences(studies[0], study, shared[0], items)
        by_type = {}
        for pool, firsts in pools.items():
            score = scores[number][pool]
            placing = Placing(rank=1 + sum(each[pool].mean < score.mean for each in scores), score=score)
            if number:
                gaps = (item.value(partners[number][id(item)].loss - item.loss) for item in firsts)
                placing.difference, placing.difference_interval = estimate(gaps)
                placing.sentence = _sentence(studies[0], study, placing, differs)
            by_type[pool] = placing
        standing = Standing(
            name=study.name,
            model=study.definition.model,
            closed_book=study.definition.closed_book,
            is_control=differs == ["closed_book"] and study.definition.closed_book,
            differs_in=differs,
            questions=len(items),
            dropped=len(study.scored) - len(items),
            by_type=by_type,
            by=slices(items, by) if by else None,
        )
        if lead := next(iter(by_type.values()), None):
            standing.rank, standing.brier = lead.rank, lead.score.scores.get("brier")
            standing.interval = lead.score.interval
            standing.difference, standing.difference_interval = lead.difference, lead.difference_interval
        found.append(standing)
    return found


def comparison(study: Study, other: Study, both: list[Standing]) -> Comparison:
    ours, theirs = both
    if not ours.by_type:
        sentence = "The two studies have no scored question in common."
        asked = [
            {(item.question.identity[0], item.question.question) for item in each.scored}
            for each in (study, other)
        ]
        if asked[0] & asked[1]:
            sentence += " They ask some of the same questions, but with other cutoffs, options or outcomes."
        return Comparison(other=other.name, questions=0, sentence=sentence)
    pool, placing = next(iter(theirs.by_type.items()))
    interval = placing.difference_interval
    return Comparison(
        other=other.name,
        questions=placing.score.questions,
        type=pool,
        difference=0 - (placing.difference or 0),
        interval=interval and (0 - interval[1], 0 - interval[0]),
        brier=ours.brier,
        other_brier=theirs.brier,
        sentence=placing.sentence or "",
    )


def _key(item: Item) -> Hashable:
    """Files that number their rows give other questions the same ids, so the id is not enough."""
    each = item.question
    options = frozenset(each.options) if item.kind.shown() else None
    outcome = frozenset(each.outcome) if isinstance(each.outcome, list) else each.outcome
    return each.identity, each.question, each.type, options, each.range, each.zero_point, outcome


def _differences(first: Study, other: Study, ours: list[Item], theirs: list[Item]) -> list[str]:
    a, b = first.definition, other.definition
    ignored = _NEVER_SHAPES_AN_ANSWER | (_OF_THE_ARCHIVE if a.closed_book or b.closed_book else set())
    ignored |= set() if a.model_settings and b.model_settings else _NOT_IN_FORMAT_1
    facts = [
        {name: value for name, value in each.facts().items() if value not in ({}, [])} for each in (a, b)
    ]
    names = [
        name
        for name in facts[0] | facts[1]
        if name not in ignored and facts[0].get(name) != facts[1].get(name)
    ]
    if any(x.question.message != y.question.message for x, y in zip(ours, theirs, strict=True)):
        names.append("the wording of the questions")
    return names + ["closed_book"] * (a.closed_book != b.closed_book)


def _sentence(first: Study, other: Study, placing: Placing, differs: list[str]) -> str:
    interval, difference = placing.difference_interval, placing.difference or 0
    is_about_the_archive = differs == ["closed_book"]
    also = f" They differ in {', '.join(differs)}." if differs and not is_about_the_archive else ""
    if not interval:
        return f"There are too few questions in common to tell the two apart.{also}"
    if interval[0] <= 0 <= interval[1]:
        what = "that the archive changed the score" if is_about_the_archive else "that either study is better"
        return f"These questions do not show {what}: the difference could be chance.{also}"
    if is_about_the_archive:
        effect = "helped, lowering" if (difference > 0) == other.definition.closed_book else "hurt, raising"
        return f"The archive {effect} the {placing.score.loss_title} by {abs(difference):.4f}, beyond chance."
    better, worse = (first, other) if difference > 0 else (other, first)
    return f"{better.name} forecasts better than {worse.name}, by {abs(difference):.4f}, beyond chance.{also}"
