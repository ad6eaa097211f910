"""Studies set against each other. docs/scores.md explains each field, as a key of `score --json`."""

from collections.abc import Hashable

from pydantic import BaseModel

from ...archive.base.text import counting
from ..episode.result import evidence_in_words
from ..study.definition import Amendment
from .bootstrap import Interval
from .breakdown import Breakdown, Slice
from .crowd import Crowd, crowd, doubt_about_outcomes
from .figures import Band, TypeScore, calibration, type_scores
from .intervals import Gap, gap, gap_between_studies
from .items import Item, Study, by_pool, count_ids

_NEVER_SHAPES_AN_ANSWER = {"closed_book", "cache", "replays", "model_cutoff", "address"}
_OF_THE_ARCHIVE = {"service", "corpus", "blocked_domains", "website_blocklist", "max_lookups"}
_ONLY_THE_ARCHIVE = ["closed_book"]


class Comparison(BaseModel):
    """The first study against the second. Below zero, the first is better."""

    other: str
    questions: int
    type: str | None = None
    difference: float | None = None
    interval: Interval = None
    questions_to_tell: int | None = None
    doubt: str | None = None
    brier: float | None = None
    other_brier: float | None = None
    sentence: str


class Placing(Gap):
    """How a study did on the shared questions of one type, less how the first study did."""

    rank: int | None
    score: TypeScore
    sentence: str | None = None


class Average(BaseModel):
    of: list[str]
    by_type: dict[str, Placing]


class ComparedStudy(BaseModel):
    """How a study did on the shared questions. Figures outside `by_type` are of its first type."""

    name: str
    model: str
    closed_book: bool
    is_control: bool
    differs_in: list[str]
    questions: int
    ids: int
    dropped: int
    rank: int | None = None
    brier: float | None = None
    interval: Interval = None
    difference: float | None = None
    difference_interval: Interval = None
    crowd: Crowd | None
    calibration: list[Band]
    evidence: str | None
    amendments: list[Amendment]
    by_type: dict[str, Placing]
    by: dict[str, Slice] | None = None


class Overlap:
    """The items that all of some studies have scored, on which they can be compared."""

    def __init__(self, studies: list[Study], by: str | None = None) -> None:
        keyed = [{_key(item): item for item in study.scored} for study in studies]
        keys = [key for key in keyed[0] if all(key in each for each in keyed)]
        self.studies = studies
        self._items = [[each[key] for key in keys] for each in keyed]  # for each study, in one order
        in_any = {key: item for each in keyed for key, item in each.items()}
        self.dropped = [in_any[key] for key in in_any.keys() - keys]
        # Whatever chose one study's questions has chosen those that they share.
        doubts = [doubt_about_outcomes(study, study.items) for study in studies]
        self._selection_doubt = next(filter(None, doubts), None)
        self.breakdown = Breakdown(by, studies, self._items) if by else None

    def in_words(self) -> str:
        shared = self._items[0]
        text = (
            f"The studies are compared on the {counting(count_ids(shared), 'question')} that all have scored."
        )
        if not self.dropped:
            return text
        kept = {item.question.group for item in shared}
        if any(item.question.group in kept for item in self.dropped):
            dropped = counting(count_ids(self.dropped), "question")
            return f"{text} {dropped} had to be dropped for that, wholly or at some cutoffs."
        return f"{text} {counting(count_ids(self.dropped), 'other')} had to be dropped for that."

    def compared_studies(self) -> list[ComparedStudy]:
        scores = [type_scores(items) for items in self._items]
        compared = [self._compared(number, scores) for number in range(len(self.studies))]
        if self.breakdown:
            for each, slices in zip(compared, self.breakdown.slices(self._selection_doubt), strict=True):
                each.by = slices
        return compared

    def average(self) -> Average | None:
        """Score the average forecast of the studies that are not controls, if there are several."""
        members = {
            study.name: self._items[number]
            for number, study in enumerate(self.studies)
            if not self._is_a_control_of_any(number)
        }
        if len(members) < 2:
            return None
        averaged = [
            first.saying(first.answer_type.average([item.average for item in same]))
            for first, *same in zip(self._items[0], *members.values(), strict=True)
        ]
        scores, firsts = type_scores(averaged), by_pool(self._items[0])
        by_type = {
            pool: Placing(rank=None, score=scores[pool], **dict(gap(items, firsts[pool])))
            for pool, items in by_pool(averaged).items()
        }
        return Average(of=list(members), by_type=by_type)

    def _compared(self, number: int, scores: list[dict[str, TypeScore]]) -> ComparedStudy:
        study, items, differs_in = self.studies[number], self._items[number], self._differences(0, number)
        pools, firsts = by_pool(items), by_pool(self._items[0])
        by_type = {}
        for pool, score in scores[number].items():
            rank = 1 + len([each for each in scores if each[pool].mean < score.mean])
            if number == 0:
                placing = Placing(rank=rank, score=score)
            else:
                paired = gap_between_studies(pools[pool], firsts[pool], (study.name, self.studies[0].name))
                placing = Placing(rank=rank, score=score, **dict(paired))
                if differs_in == _ONLY_THE_ARCHIVE and not (placing.could_be_chance or placing.doubt):
                    placing.doubt = _doubt_about_evidence(pools[pool]) or _doubt_about_evidence(firsts[pool])
                placing.sentence = _sentence(self.studies[0], study, placing, differs_in)
            by_type[pool] = placing
        compared = ComparedStudy(
            name=study.name,
            model=study.definition.model,
            closed_book=study.definition.closed_book,
            is_control=study.definition.closed_book and differs_in == _ONLY_THE_ARCHIVE,
            differs_in=differs_in,
            questions=len(items),
            ids=count_ids(items),
            dropped=len(study.scored) - len(items),
            crowd=crowd(items, self._selection_doubt),
            calibration=calibration(items),
            evidence=_evidence(study),
            amendments=list(study.definition.amendments),
            by_type=by_type,
        )
        if lead := next(iter(by_type.values()), None):
            compared.rank, compared.brier = lead.rank, lead.score.scores.get("brier")
            compared.interval = lead.score.interval
            compared.difference, compared.difference_interval = lead.difference, lead.difference_interval
        return compared

    def _is_a_control_of_any(self, number: int) -> bool:
        if not self.studies[number].definition.closed_book:
            return False
        others = range(len(self.studies))
        return any(self._differences(other, number) == _ONLY_THE_ARCHIVE for other in others)

    def _differences(self, first: int, second: int) -> list[str]:
        """Name all in which two of the studies differ that could shape an answer."""
        a, b = self.studies[first].definition, self.studies[second].definition
        ours, theirs = self._items[first], self._items[second]
        ignored = set(_NEVER_SHAPES_AN_ANSWER)
        if a.closed_book or b.closed_book:
            ignored |= _OF_THE_ARCHIVE
        names = [name for name in a.differences(b) if name not in ignored]
        # Our own instructions mention the archive only where there is one.
        if "prompt" not in names and a.closed_book == b.closed_book:
            types = {item.question.type for item in ours}
            if any(a.instructions.get(name) != b.instructions.get(name) for name in types):
                names.append("the instructions")
        if any(x.question.message != y.question.message for x, y in zip(ours, theirs, strict=True)):
            names.append("the wording of the questions")
        if a.closed_book != b.closed_book:
            names.append("closed_book")
        return names


def comparison(studies: list[Study], compared: list[ComparedStudy]) -> Comparison:
    """Compare the first two studies on all that they share, whatever any others lack."""
    study, other, *more = studies
    if more:
        compared = Overlap([study, other]).compared_studies()
    ours, theirs = compared
    if not ours.by_type:
        sentence = "The two studies have no scored question in common."
        if _texts(study) & _texts(other):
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
        doubt=flipped.doubt,
        brier=ours.brier,
        other_brier=theirs.brier,
        sentence=placing.sentence or "",
    )


def _key(item: Item) -> Hashable:
    """Return what two studies must agree on for an item to be paired."""
    outcome = item.question.outcome
    if isinstance(outcome, list):
        outcome = frozenset(outcome)
    return item.asked, outcome


def _texts(study: Study) -> set[tuple[str, str]]:
    return {(item.question.identity[0], item.question.question) for item in study.scored}


def _evidence(study: Study) -> str | None:
    if study.definition.closed_book:
        return None
    return evidence_in_words(study.results)


def _doubt_about_evidence(items: list[Item]) -> str | None:
    answers = [result for item in items for result in item.results if result.counts_as == "forecast"]
    if all("no_evidence" in result.warning_codes for result in answers):
        return "no answer had any evidence from the archive"
    return None


def _sentence(first: Study, other: Study, placing: Placing, differs_in: list[str]) -> str:
    is_about_the_archive = differs_in == _ONLY_THE_ARCHIVE
    finding = _finding(first, other, placing, is_about_the_archive=is_about_the_archive)
    sentences = [finding, placing.what_would_tell()]
    if differs_in and not is_about_the_archive:
        sentences.append(f"They differ in {', '.join(differs_in)}.")
    if "closed_book" in differs_in:
        sentences.append(_evidence(first) or _evidence(other))
    return " ".join(filter(None, sentences))


def _finding(first: Study, other: Study, placing: Placing, *, is_about_the_archive: bool) -> str:
    if not placing.difference_interval:
        return "There are too few questions in common to tell the two apart."
    if placing.could_be_chance or placing.doubt:
        claim = "the archive changed the score" if is_about_the_archive else "either study is better"
        return (
            f"These questions do not show that {claim}: {placing.doubt or 'the difference could be chance'}."
        )
    better, worse = first, other
    if placing.is_lower:
        better, worse = other, first
    amount = f"by {abs(placing.difference or 0):.4f}, beyond chance"
    if not is_about_the_archive:
        return f"{better.name} forecasts better than {worse.name}, {amount}."
    if worse.definition.closed_book:
        return f"The archive helped, lowering the {placing.score.loss_title} {amount}."
    return f"The archive hurt, raising the {placing.score.loss_title} {amount}."
