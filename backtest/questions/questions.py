"""Turns files into the questions of a study."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import date
from pathlib import Path
from typing import NamedTuple

from ..answers.deciding import UnaskableError
from ..options.sets import QuestionOptions
from . import outcomes
from .asking import answer_format_in, draft_of
from .cells import FileRow, headings_in, headings_in_words, squashed
from .crowds import read_crowds
from .doubts import Asked, check_unused_columns
from .errors import RowError, StudyError, refuse
from .headings import SHOWN_ROLES, Layout, read_rows
from .lifetimes import read_lifetimes
from .publishers.manifold import without_later_updates
from .question import Draft, Question
from .timing import Cutoff, Timing


class Questions(NamedTuple):
    """These are the questions that were read, and what the plan says about them."""

    questions: list[Question]
    notes: list[str]
    skipped: Counter[str]
    """For each reason, this counts the rows, or the cutoffs of rows, that are not asked."""
    roles: dict[str, list[str]]
    hidden: list[str]
    """These are the headings of the columns that the model never sees."""


_Seen = dict[tuple[str, date], tuple[str, Question]]
"""Each question that has been read is held with its place, by its id and its cutoff."""


def read_questions(options: QuestionOptions, *, has_own_answer: bool = False) -> Questions:
    """Read one file or several, or raise StudyError with the faulty rows."""
    paths = options.questions
    whole, seen = Questions([], [], Counter(), {}, []), _Seen()
    for path in paths:
        file = _FileReader(path, options, has_own_answer).read(seen, is_one_of_several=len(paths) > 1)
        whole.notes.extend(file.notes)
        whole.skipped.update(file.skipped)
        whole.hidden.extend(file.hidden)
        for role, names in file.roles.items():
            whole.roles[role] = list(dict.fromkeys(whole.roles.get(role, []) + names))
    cutoffs_of = Counter(name for name, _ in seen)
    for (name, day), (_, question) in seen.items():
        if cutoffs_of[name] > 1:
            question.id = f"{name}@{day}"
        whole.questions.append(question)
    whole.notes.extend(outcomes.notes_on(whole.questions))
    return whole._replace(hidden=list(dict.fromkeys(whole.hidden)))


class _FileReader:
    """A reader turns the rows of one file into questions."""

    def __init__(self, path: Path, options: QuestionOptions, has_own_answer: bool) -> None:
        self._path, self._options, self._has_own_answer = path, options, has_own_answer
        self._rows, self._layout = read_rows(path, options.encoding, options.column)
        if not self._layout.headings("question"):
            present = headings_in_words(headings_in(self._rows).values())
            raise StudyError(
                f"{path} has no column named question. It has {present}. "
                "Name one with --column question=HEADING."
            )
        self._lifetimes, faults = read_lifetimes(self._rows, self._layout)
        refuse(path, faults)
        self._skipped: Counter[str] = Counter()
        self._timing = Timing(self._rows, self._layout, self._lifetimes, options, self._skipped)
        self._crowds: list[tuple[object, Question]] = []
        self._with_updates_cut: set[str] = set()

    def read(self, seen: _Seen, *, is_one_of_several: bool) -> Questions:
        """Add the file's questions to those that have been seen, and return them with the file's notes."""
        of_file = f" of {self._path}" if is_one_of_several else ""
        asked, faults = [], []
        for number, row in enumerate(self._rows):
            try:
                for question in self._questions_in(number, row):
                    if self._is_new(question, row, row.place + of_file, seen):
                        asked.append(Asked(row, self._lifetimes[number], question))
            except UnaskableError as why:
                self._skipped[str(why)] += 1
            except RowError as error:
                faults.append(error.at(row.place))
        refuse(self._path, faults)
        check_unused_columns(self._path, asked, self._layout, self._options.column)

        notes = list(self._timing.notes())
        notes += read_crowds(self._path, ", ".join(self._layout.headings("crowd")), self._crowds)
        if count := len(self._with_updates_cut):
            notes.append(f"Questions from which updates dated after the cutoff were cut: {count:,}.")
        if is_one_of_several:
            notes = [f"{self._path.name}: {note}" for note in notes]
        roles, hidden = _roles_and_hidden(self._rows, self._layout)
        return Questions([each.question for each in asked], notes, self._skipped, roles, hidden)

    def _questions_in(self, number: int, row: FileRow) -> Iterator[Question]:
        publisher = self._layout.publisher
        if why := publisher.objection(row):
            raise UnaskableError(why)
        if self._layout.value(row, "question") is None:
            if publisher.name:  # The user did not write the row, and could not mend it.
                raise UnaskableError("it has no question text")
            raise RowError("no_question", "has no question")
        answer_format = answer_format_in(row, self._layout, has_own_answer=self._has_own_answer)
        options_changed = publisher.options_changed(row)
        for cutoff in self._timing.cutoffs(number):
            draft = draft_of(row, self._layout, answer_format, cutoff)
            if why := self._timing.objection(number, cutoff):
                self._skipped[why] += 1
            elif options_changed and options_changed > cutoff.day:
                self._skipped["its options were changed after its cutoff"] += 1
            else:
                draft.fields.update(self._lifetimes[number].closing_fields())
                for question in publisher.questions(row, self._as_it_read_then(draft), self._skipped):
                    self._note_crowd(question, row, cutoff)
                    yield question

    def _as_it_read_then(self, draft: Draft) -> Draft:
        """Cut the updates from after the cutoff. Any file may hold them, since sets copy Manifold's text."""
        parts = dict(draft.parts)
        for label in ("Background", "Resolution criteria"):
            parts[label] = without_later_updates(parts[label], draft.as_of)
        if parts != draft.parts:
            self._with_updates_cut.add(draft.id)
        return draft._replace(parts=parts)

    def _note_crowd(self, question: Question, row: FileRow, cutoff: Cutoff) -> None:
        """Keep the row's price for its question. It says nothing of a cutoff that a flag chose."""
        cell = self._layout.value(row, "crowd")
        if cutoff.is_from_a_flag:
            has_a_price = question.crowd is not None or isinstance(cell, str | int | float)
            question.crowd, question.has_undated_price = None, has_a_price and question.type == "binary"
        elif not question.kind:
            self._crowds.append((cell, question))

    def _is_new(self, question: Question, row: FileRow, place: str, seen: _Seen) -> bool:
        """Tell whether no earlier row asks it. A question may have several cutoffs, but one row for each."""
        first_place, first = seen.setdefault((question.id, question.as_of), (place, question))
        if first is question:
            return True
        if (first.message, first.outcome) != (question.message, question.outcome):
            what = "question" if self._layout.value(row, "id") is None else "id"
            raise RowError("repeated", f"has the same {what} and cutoff as {first_place}")
        self._skipped["it repeats an earlier row"] += 1
        return False


def _roles_and_hidden(rows: Sequence[FileRow], layout: Layout) -> tuple[dict[str, list[str]], list[str]]:
    headings, roles = headings_in(rows), dict(layout.roles)
    also_shown = [squashed(name) for name in layout.publisher.also_shown]
    if horizon := [headings[word] for word in also_shown if word in headings]:
        roles["horizon"] = horizon
    shown = {name for role in (*SHOWN_ROLES, "as_of", "horizon") for name in roles.get(role, ())}
    return roles, [name for name in headings.values() if name not in shown]
