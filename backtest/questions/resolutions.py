"""Joins files of resolutions to a study's questions."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ...archive.base.dates import readings, utc_day
from .cells import FileRow, headings_in, headings_in_words, identifier
from .errors import RowError, refuse, unusable
from .headings import Layout, read_rows
from .lifetimes import Lifetime, read_lifetimes
from .moments import Moment, read_moments
from .outcomes import outcome_fields
from .question import Question

_TIME_UNREAD = (
    "a settling time in the resolutions cannot be read, so a later price may be taken as the crowd; "
    "write it as YYYY-MM-DD"
)


class Contradiction(NamedTuple):
    """A row of resolutions gives a question another outcome than the one that it had."""

    question: Question
    """The question has the new outcome by now."""
    place: str
    old_outcome: Any


def apply_resolutions(
    paths: Sequence[Path], questions: list[Question], encoding: str | None = None
) -> "Resolutions":
    """Give each question that the files settle its outcome. No other question loses the one that it has."""
    applied = Resolutions(questions)
    unmatched = Counter[str]()
    for path in paths:
        if names := applied.add(path, encoding):
            unmatched[f"rows of {path.name} match no question, such as id {names[0][:40]}"] = len(names)
    if not applied.has_a_match:
        raise unusable(paths[0], "none of its rows is about a question of this study")
    # A study of a sample leaves most rows unused. That is a sign of wrong ids only if few were settled.
    if 2 * len(applied.places) <= len(questions):
        applied.warnings = unmatched + applied.warnings
    return applied


class Resolutions:
    """Settles questions from one file after another, and refuses rows that disagree."""

    def __init__(self, questions: list[Question]) -> None:
        self._by_name: dict[str, list[Question]] = defaultdict(list)
        for question in questions:
            for name in question.names:
                self._by_name[name].append(question)
        self.places: dict[str, str] = {}
        """The row that settled each question, by its id."""
        self.contradictions: list[Contradiction] = []
        self.warnings = Counter[str]()
        self.has_a_match = False

    def add(self, path: Path, encoding: str | None) -> list[str]:
        """Apply one file, and return the id of each row that matches no question."""
        rows, layout = read_rows(path, encoding)
        for role in ("id", "outcome"):
            if not layout.headings(role):
                present = headings_in_words(headings_in(rows).values())
                raise unusable(path, f"it has no column named {role}. It has {present}")
        faults, unmatched = [], []
        cutoffs = read_moments([layout.value(row, "as_of") for row in rows], "cutoff", is_past=True)
        lifetimes, _ = read_lifetimes(rows, layout)
        for row, cutoff, lifetime in zip(rows, cutoffs, lifetimes, strict=True):
            name = identifier(layout.value(row, "id"))
            try:
                questions = self._questions_of(row, name, cutoff)
                for question in questions:
                    self._settle(question, row, layout, lifetime, f"{row.place} of {path}")
            except RowError as error:
                faults.append(error.at(row.place))
                continue
            if questions:
                self.has_a_match = True
            else:
                unmatched.append(name)
        refuse(path, faults)
        return unmatched

    def _questions_of(self, row: FileRow, name: str, cutoff: Moment | RowError | None) -> list[Question]:
        """Return the questions that a row is about. A row with a cutoff is about that one alone."""
        found = self._by_name.get(name, [])
        if found and isinstance(cutoff, RowError):
            raise cutoff
        if isinstance(cutoff, Moment):
            found = [each for each in found if each.as_of == cutoff.last_whole_day]
        # ForecastBench's ids recur between sources and horizons.
        found = [each for each in found if each.id == name or not each.kind or _is_its_row(each, row)]
        if len([each for each in found if each.kind]) > 1:
            words = f"{name} stands for several questions; add the columns source and resolution_date"
            raise RowError("several_questions", words)
        return found

    def _settle(
        self, question: Question, row: FileRow, layout: Layout, lifetime: Lifetime, place: str
    ) -> None:
        fields = outcome_fields(row, layout, question)
        if fields["outcome_fault"]:
            raise RowError(f"outcome:{question.type}", fields["outcome_fault"])
        if fields["outcome"] is None and not fields["is_void"]:
            return
        if (fields["outcome"], fields["is_void"]) != (question.outcome, question.is_void):
            if question.id in self.places:
                words = f"gives {question.id} another outcome than {self.places[question.id]} does"
                raise RowError("two_outcomes", words)
            if question.is_settled:
                self.contradictions.append(Contradiction(question, place, question.outcome))
        question.resolve(fields["outcome"], is_void=fields["is_void"])
        question.end_by(lifetime.ended_at)
        if isinstance(lifetime.resolved, RowError):
            self.warnings[_TIME_UNREAD] += 1
        self.places.setdefault(question.id, place)


def _is_its_row(question: Question, row: FileRow) -> bool:
    """Tell whether a row has the source and the horizon of a ForecastBench question, or gives none."""
    if row.get("source") not in (None, question.columns.get("source")):
        return False
    horizon = row.get("resolution_date")
    if question.kind == "market" or horizon is None:
        return True
    days = [*readings(horizon), utc_day(str(horizon))]
    return question.columns["resolution_date"] in map(str, days)
