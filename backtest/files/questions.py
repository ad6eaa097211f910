"""Turns files into the questions of a study."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import NamedTuple

from ..answers import answer_type
from ..answers.binary import probability_in
from ..answers.deciding import UnaskableError
from ..answers.number import number_in
from ..errors import Fault, StudyError, refuse
from ..question import Question
from . import earlier, outcomes
from .asking import draft_of, shape_in
from .cells import FileRow, headings_in, squashed
from .headings import KNOWN, SHOWN_ROLES, Layout, layout_of
from .publishers import plain_rows
from .publishers.manifold import without_later_updates
from .tables import read_table
from .timing import Timing

_OPTIONS_CHANGED = "its options were changed after its cutoff"


class ReadOptions(NamedTuple):
    """How the user wants a file read."""

    as_of: str | None = None
    days_before: Sequence[int] = ()
    days_after_open: Sequence[int] = ()
    columns: Mapping[str, list[str]] = {}
    encoding: str | None = None
    has_own_answer: bool = False


class Begun(NamedTuple):
    """A study that was begun in an earlier format."""

    format: int
    questions: Sequence[Question]


class Questions(NamedTuple):
    questions: list[Question]
    notes: list[str]
    skipped: Counter[str]
    roles: dict[str, list[str]]
    hidden: list[str]
    """The headings of the columns that the model never sees."""


class _Found(NamedTuple):
    row: FileRow
    question: Question
    was_cut: bool


_Firsts = dict[tuple[str, date], tuple[str, Question]]
"""By id and cutoff, each question and its place."""


def read_questions(
    paths: Path | Sequence[Path], reading: ReadOptions, begun: Begun | None = None
) -> Questions:
    """Raises StudyError with every faulty row."""
    paths = [paths] if isinstance(paths, Path) else paths
    whole, first = Questions([], [], Counter(), {}, []), _Firsts()
    for path in paths:
        _add_file(whole, first, path, reading, begun, f" of {path}" if len(paths) > 1 else "")
    uses = Counter(name for name, _ in first)
    for (name, day), (_, question) in first.items():
        question.id = f"{name}@{day}" if uses[name] > 1 else name
        whole.questions.append(question)
    notes = [*dict.fromkeys(whole.notes), *outcomes.notes_on(whole.questions)]
    return whole._replace(notes=notes, hidden=[*dict.fromkeys(whole.hidden)])


def _add_file(
    whole: Questions, first: _Firsts, path: Path, reading: ReadOptions, begun: Begun | None, of_file: str
) -> None:
    chosen = [name for names in reading.columns.values() for name in names]
    records = read_table(path, (*KNOWN, *chosen), reading.encoding)
    notes: list[str] = []
    publisher, rows = plain_rows(records)
    refuse(path, [] if rows else ["it has no rows"])
    layout, headings = layout_of(rows, publisher, reading.columns), headings_in(rows)
    if not layout.headings("question"):
        raise StudyError(
            f"{path} has no column named question. It has {', '.join(headings.values())}. "
            "Name one with --column question=HEADING."
        )
    reader = _Reader(rows, layout, reading)
    found, skipped, faults = reader.read(), reader.skipped, reader.faults
    notes += reader.timing.notes()
    if begun:
        then = _Reader(records, earlier.layout_then(begun.format, records, reading.columns), reading)
        found = _as_begun(begun, then.read(checks_lifetime=False), found, notes)
        layout, skipped = then.layout, then.skipped if len(found) == then.count else skipped
    for row, question, _ in found:  # a question may be asked at several cutoffs, but only once at each
        place, same = first.setdefault((question.id, question.as_of), (row.place + of_file, question))
        if same is not question and (same.message, same.outcome) == (question.message, question.outcome):
            skipped["it repeats an earlier row"] += 1
        elif same is not question:
            what = "question" if layout.value(row, "id") is None else "id"
            faults.append(Fault(row.place, "repeated", f"has the same {what} and cutoff as {place}"))
    refuse(path, faults)

    notes += _read_crowd(path, found, layout)
    if cut := sum(each.was_cut for each in found):
        notes.append(f"Questions from which updates dated after the cutoff were cut: {cut}.")
    roles = dict(layout.roles)
    if also_shown := [headings[word] for word in map(squashed, publisher.also_shown) if word in headings]:
        roles["horizon"] = also_shown
    shown = {name for role in (*SHOWN_ROLES, "as_of", "horizon") for name in roles.get(role, ())}
    whole.hidden.extend(name for name in headings.values() if name not in shown)
    whole.notes.extend(f"{path.name}: {note}" if of_file else note for note in notes)
    whole.skipped.update(skipped)
    for role, names in roles.items():
        whole.roles[role] = [*dict.fromkeys(whole.roles.get(role, []) + names)]


class _Reader:
    def __init__(self, rows: Sequence[FileRow], layout: Layout, reading: ReadOptions) -> None:
        self.layout, self._rows, self._reading = layout, rows, reading
        self.skipped: Counter[str] = Counter()
        self.faults: list[Fault] = []
        self.count = 0
        flags = reading.as_of, reading.days_before, reading.days_after_open
        self.timing = Timing(rows, layout, *flags, self.skipped)

    def read(self, *, checks_lifetime: bool = True) -> list[_Found]:
        found: list[_Found] = []
        for number, row in enumerate(self._rows):
            try:
                found += self._questions_in(number, row, checks_lifetime)
            except UnaskableError as why:
                self.skipped[str(why)] += 1
            except ValueError as error:
                self.faults.append(Fault(row.place, getattr(error, "kind", "other"), str(error)))
        self.count = len(found)
        return found

    def _questions_in(self, number: int, row: FileRow, checks_lifetime: bool) -> Iterator[_Found]:
        publisher = self.layout.publisher
        if checks_lifetime and (why := publisher.objection(row)):
            raise UnaskableError(why)
        shape = shape_in(row, self.layout, has_own_answer=self._reading.has_own_answer)
        for cutoff in self.timing.cutoffs(number):
            draft = whole = draft_of(row, self.layout, shape, cutoff)
            if checks_lifetime:
                has_later_options = (publisher.options_changed(row) or date.min) > cutoff.day
                if (
                    why := self.timing.objection(number, cutoff)
                    or (has_later_options and _OPTIONS_CHANGED)
                    or None
                ):
                    self.skipped[why] += 1
                    continue
                # Other sets copy Manifold's descriptions, so any file may hold its updates.
                texts = ("Background", "Resolution criteria")
                known = {label: without_later_updates(whole.parts[label], cutoff.day) for label in texts}
                draft = whole._replace(parts=whole.parts | known)
            for question in publisher.questions(row, draft, self.skipped):
                yield _Found(row, question, draft.parts != whole.parts)


def _as_begun(begun: Begun, then: list[_Found], now: list[_Found], notes: list[str]) -> list[_Found]:
    """What the study has stays as it was read. Whatever is added has to pass today's checks."""

    def origin(found: _Found) -> tuple[object, ...]:
        question = found.question
        return found.row.place.partition(",")[0], question.as_of, question.kind and question.id

    has = {(each.identity, each.message, each.type) for each in begun.questions}
    todays = defaultdict(list)
    for each in now:
        todays[origin(each)].append(each)
    kept, doubtful = [], 0
    for each in then:
        question, today = each.question, todays[origin(each)]
        is_sound = bool(today) and not any(other.was_cut for other in today)
        if (question.identity, question.message, question.type) in has:
            kept.append(each)
            doubtful += not is_sound
        else:  # format 1 knew only yes/no, and a study does not mix that with other types
            kept += today if begun.format > 1 else [each] * is_sound
    if doubtful:
        notes.append(
            "Questions that this study keeps from an earlier version, although a new study would skip or "
            f"cut them, as it does what comes from after a cutoff: {doubtful}."
        )
    return kept


def _read_crowd(path: Path, found: list[_Found], layout: Layout) -> list[str]:
    """Gives each question its crowd's probability. The unit is decided for the column. Returns notes."""
    has_crowd = [(layout.value(row, "crowd"), question) for row, question, _ in found if not question.kind]
    cells = [
        (str(value).strip(), each) for value, each in has_crowd if value is not None and _is_yes_no(each)
    ]
    numbers = [number for text, _ in cells if (number := number_in(text.replace(",", "."))) is not None]
    heading, in_cents = ", ".join(layout.headings("crowd")), any(number > 1 for number in numbers)
    if in_cents and not all(number == 0 or 1 <= number <= 100 for number in numbers):
        refuse(path, [f"the column {heading} is neither all probabilities nor all cents; write 0.35 or 35%"])
    for text, question in cells:
        question.crowd = probability_in(f"{text}%" if in_cents and not text.endswith("%") else text)
    notes = [f"The column {heading} is read as cents, so that 35 means 0.35."] if in_cents else []
    if unread := sum(question.crowd is None for _, question in cells):
        notes.append(f"Values of {heading} that are no probability, and are left out: {unread}.")
    return notes


def _is_yes_no(question: Question) -> bool:
    return answer_type(question).probability(0.5) is not None
