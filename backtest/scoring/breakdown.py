"""The rows of --by. docs/scores.md explains each field, as a key of `score --json`."""

from collections import defaultdict
from itertools import combinations

from pydantic import BaseModel

from ...archive.base.text import counting
from ..answers.numerals import number_in
from ..questions.cells import squashed
from .bootstrap import Interval
from .crowd import Crowd, crowd, doubt_about_outcomes
from .figures import TypeScore, type_scores
from .intervals import Gap, gap_between_studies
from .items import Item, Study, by_pool

_TIME_COLUMNS = {squashed("days_before"), squashed("days_after_open")}


class Difference(Gap):
    """A study's loss less that of another, on one type of question in one row."""

    study: str
    type: str
    other_loss: float


class Slice(BaseModel):
    """How one study did in one row."""

    questions: int
    brier: float | None = None
    interval: Interval = None
    by_type: dict[str, TypeScore]
    crowd: Crowd | None
    differences: list[Difference] = []


_Rows = dict[str, list[int]]
"""For each value of the column, the places of its items among those that the studies share."""


class Breakdown:
    """Rows by time hold the same questions, or a change of questions would look like a change of skill."""

    def __init__(self, column: str, studies: list[Study], shared: list[list[Item]]) -> None:
        self.column, self._studies, self._shared = column, studies, shared
        self.is_by_time = squashed(column) in _TIME_COLUMNS
        places = defaultdict(list)
        for place, item in enumerate(shared[0]):
            places[self._value_of(item)].append(place)
        order = sorted(places, key=lambda text: (number_in(text) is None, number_in(text) or 0, text))
        self._whole_rows = {value: places[value] for value in order}
        self.rows = self.priced_rows = self._whole_rows
        if self.is_by_time:
            self.rows = self._in_every_row({value: places[value] for value in order if value})
            self.priced_rows = self._in_every_row(self._with_a_crowd(self.rows))
        self._kept = {shared[0][place].question.group for row in self.rows.values() for place in row}
        self.left_out = len({item.question.group for item in shared[0]} - self._kept)

    def in_words(self) -> str:
        sentences = []
        if len(self._studies) > 1:
            sentences.append("The rows hold only questions that every study has scored.")
        if self.is_by_time and self.rows:
            sentences.append(f"Every row has the same {counting(len(self._kept), 'question')}.")
        elif self.is_by_time:
            sentences.append(f"No question is scored at every value of {self.column}.")
        if self.left_out:
            sentences.append(
                f"That leaves out {counting(self.left_out, 'question')} with no score in some row."
            )
        elif self.is_by_time and self.rows:
            sentences.append("None had to be left out for that.")
        return " ".join(sentences)

    def items(self, study: int, places: list[int]) -> list[Item]:
        return [self._shared[study][place] for place in places]

    def slices(self, selection_doubt: str | None) -> list[dict[str, Slice]]:
        """Return the rows of each study."""
        asked = defaultdict(list)
        for item in self._studies[0].items:
            asked[self._value_of(item)].append(item)
        found: list[dict[str, Slice]] = [{} for _ in self._studies]
        for value in self.rows:
            doubt = selection_doubt or doubt_about_outcomes(self._studies[0], asked[value])
            row = [self._slice(number, value, doubt) for number in range(len(self._studies))]
            self._add_differences(row, self.rows[value])
            for of_a_study, each in zip(found, row, strict=True):
                of_a_study[value] = each
        return found

    def _slice(self, study: int, value: str, doubt: str | None) -> Slice:
        items = self.items(study, self.rows[value])
        found = Slice(
            questions=len(items), by_type=type_scores(items), crowd=self._crowd(study, value, doubt)
        )
        pool, lead = next(iter(found.by_type.items()))
        if pool == "binary" or len(found.by_type) == 1:
            found.brier, found.interval = lead.scores.get("brier"), lead.interval
        return found

    def _crowd(self, study: int, value: str, doubt: str | None) -> Crowd | None:
        items = self.items(study, self.priced_rows.get(value, []))
        found = crowd(items, doubt)
        if found and found.is_beaten and len(items) < len(self._whole_rows[value]):
            # A question that settles early misses the later rows, so those that are kept lean to No.
            whole = crowd(self.items(study, self._whole_rows[value]), doubt)
            if whole and not whole.is_beaten:
                return crowd(items, "the lead does not hold with the questions that other rows lack")
        return found

    def _add_differences(self, row: list[Slice], places: list[int]) -> None:
        pools = [by_pool(self.items(number, places)) for number in range(len(row))]
        for a, b in combinations(range(len(row)), 2):
            for pool in pools[a]:
                names = self._studies[a].name, self._studies[b].name
                paired = gap_between_studies(pools[a][pool], pools[b][pool], names)
                for one, other, each in ((a, b, paired), (b, a, paired.flipped())):
                    name, loss = self._studies[other].name, row[other].by_type[pool].mean
                    row[one].differences.append(
                        Difference(study=name, type=pool, other_loss=loss, **dict(each))
                    )

    def _value_of(self, item: Item) -> str:
        if squashed(self.column) == "type":
            return item.pool
        return item.question.text_in(self.column)

    def _with_a_crowd(self, rows: _Rows) -> _Rows:
        """Keep the items that have a crowd, and the rows that have any such item."""
        priced = defaultdict(list)
        for value, places in rows.items():
            for place in places:
                if self._shared[0][place].has_a_crowd:
                    priced[value].append(place)
        return priced

    def _in_every_row(self, rows: _Rows) -> _Rows:
        names = [item.question.identity[0] for item in self._shared[0]]
        common = set(names)
        for places in rows.values():
            common &= {names[place] for place in places}
        if not common:
            return {}
        return {
            value: [place for place in places if names[place] in common] for value, places in rows.items()
        }
