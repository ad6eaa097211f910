"""Compares studies on the questions that all of them have scored. The names are those of `score --json`."""

from collections.abc import Hashable

from pydantic import BaseModel

from ..advice import evidence_in_words
from ..definition import Amendment, Definition
from .baselines import Crowd, crowd
from .bootstrap import Interval
from .calibration import Band, calibration
from .figures import Slice, TypeScore, slices, type_score
from .intervals import Gap, gap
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
    questions_to_tell: int | None = None
    brier: float | None = None
    other_brier: float | None = None
    sentence: str


class Placing(Gap):
    """Of one study, on the shared questions of one type. The difference is its loss less the first's."""

    rank: int | None
    score: TypeScore
    sentence: str | None = None


class Average(BaseModel):
    """Of the forecasts of these studies. It takes no rank from them."""

    of: list[str]
    by_type: dict[str, Placing]


class ComparedStudy(BaseModel):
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
    crowd: Crowd | None
    calibration: list[Band]
    evidence: str | None
    """In how many episodes it got some from the archive, unless that is nearly all."""
    amendments: list[Amendment]
    by_type: dict[str, Placing]
    by: dict[str, Slice] | None


def shared_items(studies: list[Study]) -> list[list[Item]]:
    """For each study, in the same order."""
    keyed = [{_key(item): item for item in study.scored} for study in studies]
    keys = [key for key in keyed[0] if all(key in each for each in keyed)]
    return [[each[key] for key in keys] for each in keyed]


def count_dropped(studies: list[Study]) -> int:
    return len({_key(item) for study in studies for item in study.scored}) - len(shared_items(studies)[0])


def standings(studies: list[Study], by: str | None) -> list[ComparedStudy]:
    shared = shared_items(studies)
    pools = [*map(by_pool, shared)]
    scores = [{pool: type_score(items) for pool, items in each.items()} for each in pools]
    found = []
    for number, (study, items) in enumerate(zip(studies, shared, strict=True)):
        differs = _differences(studies[0].definition, study.definition, shared[0], items)
        by_type = {}
        for pool, score in scores[number].items():
            rank = 1 + sum(each[pool].mean < score.mean for each in scores)
            difference = gap(pools[number][pool], pools[0][pool]) if number else Gap()
            by_type[pool] = placing = Placing(rank=rank, score=score, **dict(difference))
            placing.sentence = _sentence(studies[0], study, placing, differs) if number else None
        standing = ComparedStudy(
            name=study.name,
            model=study.definition.model,
            closed_book=study.definition.closed_book,
            is_control=differs == ["closed_book"] and study.definition.closed_book,
            differs_in=differs,
            questions=len(items),
            dropped=len(study.scored) - len(items),
            crowd=crowd(items),
            calibration=calibration(items),
            evidence=_evidence(study),
            amendments=list(study.definition.amendments),
            by_type=by_type,
            by=slices(items, by) if by else None,
        )
        if lead := next(iter(by_type.values()), None):
            standing.rank, standing.brier = lead.rank, lead.score.scores.get("brier")
            standing.interval = lead.score.interval
            standing.difference, standing.difference_interval = lead.difference, lead.difference_interval
        found.append(standing)
    return found


def average(studies: list[Study]) -> Average | None:
    """None unless several of the studies are not controls."""
    shared = [*zip(studies, shared_items(studies), strict=True)]

    def is_control(study: Study, items: list[Item]) -> bool:
        differences = (_differences(each.definition, study.definition, own, items) for each, own in shared)
        return study.definition.closed_book and ["closed_book"] in differences

    members = {study.name: items for study, items in shared if not is_control(study, items)}
    if len(members) < 2:
        return None
    firsts = shared[0][1]
    pooled = [
        first.saying(first.kind.average([item.average for item in same]))
        for first, *same in zip(firsts, *members.values(), strict=True)
    ]
    by_type = {
        pool: Placing(rank=None, score=type_score(items), **dict(gap(items, by_pool(firsts)[pool])))
        for pool, items in by_pool(pooled).items()
    }
    return Average(of=[*members], by_type=by_type)


def comparison(study: Study, other: Study, both: list[ComparedStudy]) -> Comparison:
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
    flipped = placing.flipped()
    return Comparison(
        other=other.name,
        questions=placing.score.questions,
        type=pool,
        difference=flipped.difference,
        interval=flipped.difference_interval,
        questions_to_tell=flipped.questions_to_tell,
        brier=ours.brier,
        other_brier=theirs.brier,
        sentence=placing.sentence or "",
    )


def _key(item: Item) -> Hashable:
    outcome = item.question.outcome
    return item.asked, frozenset(outcome) if isinstance(outcome, list) else outcome


def _evidence(study: Study) -> str | None:
    return None if study.definition.closed_book else evidence_in_words(study.results)


def _differences(a: Definition, b: Definition, ours: list[Item], theirs: list[Item]) -> list[str]:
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
    # Our own instructions mention the archive only where there is one.
    types = {item.question.type for item in ours} if a.closed_book == b.closed_book else ()
    if "prompt" not in names and any(a.instructions.get(each) != b.instructions.get(each) for each in types):
        names.append("the instructions")
    if any(x.question.message != y.question.message for x, y in zip(ours, theirs, strict=True)):
        names.append("the wording of the questions")
    return names + ["closed_book"] * (a.closed_book != b.closed_book)


def _sentence(first: Study, other: Study, placing: Placing, differs: list[str]) -> str:
    difference, is_about_the_archive = placing.difference or 0, differs == ["closed_book"]
    if not placing.difference_interval:
        finding = "There are too few questions in common to tell the two apart."
    elif placing.could_be_chance:
        what = "that the archive changed the score" if is_about_the_archive else "that either study is better"
        finding = f"These questions do not show {what}: the difference could be chance."
    elif is_about_the_archive:
        effect = "helped, lowering" if (difference > 0) == other.definition.closed_book else "hurt, raising"
        finding = (
            f"The archive {effect} the {placing.score.loss_title} by {abs(difference):.4f}, beyond chance."
        )
    else:
        better, worse = (first, other) if difference > 0 else (other, first)
        finding = (
            f"{better.name} forecasts better than {worse.name}, by {abs(difference):.4f}, beyond chance."
        )
    also = f"They differ in {', '.join(differs)}." if differs and not is_about_the_archive else ""
    evidence = (_evidence(first) or _evidence(other)) if "closed_book" in differs else ""
    return " ".join(filter(None, [finding, placing.what_would_tell(), also, evidence]))
