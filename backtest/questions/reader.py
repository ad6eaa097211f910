"""Turns files into the questions of a study."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

from ...archive.base.dates import looks_like_a_day
from ..answers import answer_type
from ..answers.binary import yes_or_no
from ..answers.formats import UnaskableError, answer_format_of, custom_format, type_named
from ..answers.interface import AnswerFormat
from ..options.sets import QuestionOptions
from . import outcomes
from .cells import FileRow, headings_in, headings_in_words, identifier, options_in, squashed, structured
from .cutoffs import CutoffRules, RowCutoff
from .errors import RowError, StudyError, refuse
from .headings import SHOWN_ROLES, Layout, read_rows
from .lifetimes import read_lifetimes
from .outcomes import outcome_fields
from .probabilities import read_crowds
from .publishers.kalshi import is_a_parlay
from .publishers.manifold import without_later_updates
from .question import Draft, Question, labelled
from .unused_columns import AskedRow, check_unused_columns

_ROLES_NOT_KEPT_AS_COLUMNS = ("question", "as_of", "background", "criteria")
_ROW_NUMBER = re.compile(r"index|unnamed\d+")


@dataclass
class Questions:
    questions: list[Question] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    """How many rows, or cutoffs of rows, are not asked for each reason."""
    roles: dict[str, list[str]] = field(default_factory=dict)
    hidden: list[str] = field(default_factory=list)
    """The headings of the columns that the model never sees."""
    dropped_share: float = 0
    """As in a study's definition."""


_Seen = dict[tuple[str, date], tuple[str, Question]]
"""Each question that has been read, with its place, by its id and its cutoff."""


def read_questions(options: QuestionOptions, *, has_own_answer: bool = False) -> Questions:
    whole, seen = Questions(), _Seen()
    for path in options.questions:
        _FileReader(path, options, has_own_answer).add_to(whole, seen)
    cutoffs_of = Counter(name for name, _ in seen)
    for (name, day), (_, question) in seen.items():
        if cutoffs_of[name] > 1:
            question.id = f"{name}@{day}"
        whole.questions.append(question)
    whole.notes.extend(outcomes.notes_on(whole.questions))
    return whole


class _FileReader:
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
        self._rules = CutoffRules(self._rows, self._layout, self._lifetimes, options, self._skipped)
        self._crowds: list[tuple[object, Question]] = []
        self._with_updates_cut: set[str] = set()

    def add_to(self, whole: Questions, seen: _Seen) -> None:
        is_one_of_several = len(self._options.questions) > 1
        of_file = f" of {self._path}" if is_one_of_several else ""
        asked, faults = [], []
        for number, row in enumerate(self._rows):
            try:
                for question in self._questions_in(number, row):
                    if self._is_new(question, row, row.place + of_file, seen):
                        asked.append(AskedRow(row, self._lifetimes[number], question))
            except UnaskableError as why:
                self._skipped[str(why)] += 1
            except RowError as error:
                faults.append(error.at(row.place))
        refuse(self._path, faults)
        check_unused_columns(self._path, asked, self._layout, self._options.column)

        notes = list(self._rules.notes())
        notes += read_crowds(self._path, ", ".join(self._layout.headings("crowd")), self._crowds)
        if count := len(self._with_updates_cut):
            notes.append(f"Questions from which updates dated after the cutoff were cut: {count:,}.")
        if is_one_of_several:
            notes = [f"{self._path.name}: {note}" for note in notes]
        whole.notes += notes
        whole.skipped += self._skipped
        self._add_columns_to(whole)

    def _add_columns_to(self, whole: Questions) -> None:
        headings, roles = headings_in(self._rows), dict(self._layout.roles)
        also_shown = map(squashed, self._layout.publisher.also_shown)
        if horizon := [headings[word] for word in also_shown if word in headings]:
            roles["horizon"] = horizon
        for role, names in roles.items():
            whole.roles[role] = list(dict.fromkeys(whole.roles.get(role, []) + names))
        shown = {name for role in (*SHOWN_ROLES, "as_of", "horizon") for name in roles.get(role, ())}
        whole.hidden += [name for name in headings.values() if name not in shown and name not in whole.hidden]

    def _questions_in(self, number: int, row: FileRow) -> Iterator[Question]:
        publisher = self._layout.publisher
        if why := publisher.objection(row):
            raise UnaskableError(why)
        title = self._layout.value(row, "question")
        if is_a_parlay(row, title) or isinstance(self._layout.value(row, "id"), list):
            raise UnaskableError("it is a combination of questions")
        if title is None:
            if publisher.name:  # The user did not write the row, and could not mend it.
                raise UnaskableError("it has no question text")
            raise RowError("no_question", "has no question")
        answer_format = _answer_format_in(row, self._layout, has_own_answer=self._has_own_answer)
        options_changed = publisher.options_changed(row)
        for cutoff in self._rules.cutoffs(number):
            draft = _draft_of(row, self._layout, answer_format, cutoff)
            if why := self._rules.objection(number, cutoff):
                self._skipped[why] += 1
            elif options_changed and options_changed > cutoff.day:
                self._skipped["its options were changed after its cutoff"] += 1
            else:
                lifetime = self._lifetimes[number]
                draft.fields.update(lifetime.closing_fields(), ended_at=lifetime.ended_at)
                if cutoff.is_from_a_flag:
                    draft.fields["unchecked"] = lifetime.lacking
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

    def _note_crowd(self, question: Question, row: FileRow, cutoff: RowCutoff) -> None:
        """Keep the row's price for its question. It says nothing of a cutoff that a flag chose."""
        cell = self._layout.value(row, "crowd")
        if cutoff.is_from_a_flag:
            has_a_price = question.crowd is not None or isinstance(cell, str | int | float)
            question.crowd = question.crowd_at = None
            question.has_undated_price = has_a_price and question.type == "binary"
        elif not question.kind:
            self._crowds.append((cell, question))

    def _is_new(self, question: Question, row: FileRow, place: str, seen: _Seen) -> bool:
        """Tell whether no earlier row asks it. A question may have several cutoffs, but one row for each."""
        first_place, first = seen.setdefault((question.id, question.as_of), (place, question))
        if first is question:
            return True
        has_id = self._layout.value(row, "id") is not None
        if (first.message, first.outcome) != (question.message, question.outcome):
            what = "id" if has_id else "question"
            raise RowError("repeated", f"has the same {what} and cutoff as {first_place}")
        if not has_id and "subtitle" not in self._options.column and (others := self._differing(first, row)):
            raise RowError(
                "alike",
                f"reads the same as {first_place}, but differs in {headings_in_words(others)}.\n    Give "
                "--column subtitle=HEADING to show the model what tells them apart, or --column subtitle= "
                "if they are repeats",
            )
        self._skipped["it repeats an earlier row"] += 1
        return False

    def _differing(self, first: Question, row: FileRow) -> list[str]:
        """Return the columns that may show a row to be about another thing than an earlier one."""
        closes = self._layout.headings("closes")
        return [
            heading
            for heading, value in row.cells.items()
            if first.columns.get(heading, value) != value
            and (heading in closes or not self._layout.has_a_role(heading))
            and not _ROW_NUMBER.fullmatch(squashed(heading))
        ]


def _answer_format_in(row: FileRow, layout: Layout, *, has_own_answer: bool) -> AnswerFormat:
    """Return the kind of answer that a row takes. Raises UnaskableError, or RowError for a fault in it."""
    cell = structured(layout.value(row, "options"))
    if isinstance(cell, dict) and "max" in cell:  # Autocast gives the answer as a share of this range.
        raise UnaskableError("it gives a range in place of its options")
    options = options_in(cell)
    if has_own_answer:
        return custom_format(options)
    types = layout.values(row, "type")
    lower, upper, zero_point = (
        layout.number(layout.value(row, role), row.column(layout.headings(role)) or role)
        for role in ("lower", "upper", "zero_point")
    )
    if not options and all(type_named(name) == "number" for name in types):
        _check_bound("lower", lower)
        _check_bound("upper", upper)
    is_open_below = bool(yes_or_no(layout.value(row, "open_lower")))
    is_open_above = bool(yes_or_no(layout.value(row, "open_upper")))
    return answer_format_of(
        types,
        options,
        (lower, upper),
        unit=str(layout.value(row, "unit") or "").strip(),
        open_bounds=(is_open_below, is_open_above),
        zero_point=zero_point,
    )


def _draft_of(row: FileRow, layout: Layout, answer_format: AnswerFormat, cutoff: RowCutoff) -> Draft:
    parts = {
        "Question": _title_of(row, layout),
        "Yes means": _text_of(row, layout, "yes_means"),
        "Background": _text_of(row, layout, "background"),
        "Resolution criteria": _text_of(row, layout, "criteria"),
        **answer_type(answer_format).shown(),
    }
    used = {squashed(name) for role in _ROLES_NOT_KEPT_AS_COLUMNS for name in layout.headings(role)}
    columns = {heading: value for heading, value in row.cells.items() if squashed(heading) not in used}
    fields = dict(answer_format) | outcome_fields(row, layout, answer_format)
    fields["columns"] = columns | cutoff.distance
    given_id = layout.value(row, "id")
    if given_id is None:
        name = hashlib.sha256(labelled(parts).encode()).hexdigest()[:12]
    else:
        name = identifier(given_id)
    return Draft(name, given_id is not None, cutoff.day, parts, fields)


def _check_bound(end: str, bound: object) -> None:
    """Raise RowError for a bound such as "20 kg". A row whose bounds are dates is only skipped."""
    if isinstance(bound, str) and re.search(r"\d", bound) and not looks_like_a_day(bound.partition("T")[0]):
        raise RowError("bound", f"the {end} bound {bound[:40]!r} is not a plain number, such as 2000")


def _title_of(row: FileRow, layout: Layout) -> str:
    title = _text_of(row, layout, "question")
    subtitle = ", ".join(map(identifier, layout.values(row, "subtitle")))
    if subtitle in ("", _text_of(row, layout, "yes_means")):
        return title
    return f"{title} ({subtitle})"


def _text_of(row: FileRow, layout: Layout, role: str) -> str:
    values = layout.values(row, role)
    if role != "criteria":
        values = values[:1]
    if not all(isinstance(value, str) for value in values):
        raise RowError("not_text", f"{row.column(layout.headings(role))} must be text")
    return "\n\n".join(dict.fromkeys(value.replace("\r\n", "\n").strip() for value in values))
