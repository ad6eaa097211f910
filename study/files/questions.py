"""Turns the rows of a questions file into what a model is asked."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

from ..answers import answer_type
from ..answers.binary import probability_in
from ..answers.interface import Shape
from ..answers.number import number_in
from ..answers.shapes import UnaskableError, custom_shape, shape_of
from ..errors import StudyError, refuse
from ..question import Question, message_of
from . import forecastbench, outcomes
from .headings import KNOWN, SHOWN_ROLES, Layout, headings_in, layout_of
from .records import Record, identifier, squashed, structured
from .tables import read_table
from .timing import Timing


class Reading(NamedTuple):
    """How the user wants a file read."""

    as_of: str | None = None
    days_before: Sequence[int] = ()
    columns: Mapping[str, list[str]] = {}
    encoding: str | None = None
    has_own_answer: bool = False
    as_format_1: bool = False


class Questions(NamedTuple):
    questions: list[Question]
    notes: list[str]
    skipped: Counter[str]
    roles: dict[str, list[str]]
    hidden: list[str]
    """The headings of the columns that the model never sees."""


def read_questions(path: Path, reading: Reading) -> Questions:
    """Raises StudyError with every faulty row."""
    chosen = [name for names in reading.columns.values() for name in names]
    records, notes = read_table(path, (*KNOWN, *chosen), reading.encoding)
    layout, headings = (
        layout_of(records, reading.columns, as_format_1=reading.as_format_1),
        headings_in(records),
    )
    if not layout.headings("question"):
        raise StudyError(
            f"{path} has no column named question. It has {', '.join(headings.values())}. "
            "Name one with --column question=HEADING."
        )
    timing = Timing(records, layout, reading.as_of, reading.days_before)

    found: list[tuple[Record, Question]] = []
    faults: list[str] = []
    skipped: Counter[str] = Counter()
    for number, record in enumerate(records):
        try:
            shape = shape_in(record, layout, has_own_answer=reading.has_own_answer)
            for day, distance in timing.cutoffs(number, skipped).items():
                found += [
                    (record, each) for each in _questions_in(record, layout, shape, day, distance, skipped)
                ]
        except UnaskableError as why:
            skipped[str(why)] += 1
        except ValueError as error:
            faults.append(f"{record.place}: {error}")
    questions = _with_unique_ids(found, layout, skipped, faults)
    refuse(path, faults)

    notes += _read_crowd(path, found, layout) + outcomes.notes_on(questions)
    if timing.ignores_as_of:
        notes.append("--as-of is not used, since every row has a cutoff of its own.")
    notes += [f"{what}: {count}." for what, count in timing.counts.items() if count]
    roles = dict(layout.roles)
    if any(map(forecastbench.is_forecastbench, records)):
        roles["horizon"] = [
            headings[word] for word in map(squashed, forecastbench.PARTLY_SHOWN) if word in headings
        ]
    shown = {name for role in (*SHOWN_ROLES, "as_of", "horizon") for name in roles.get(role, ())}
    return Questions(
        questions, notes, skipped, roles, [name for name in headings.values() if name not in shown]
    )


def shape_in(record: Record, layout: Layout, *, has_own_answer: bool = False) -> Shape:
    if isinstance(layout.value(record, "id"), list):
        raise UnaskableError("it is a combination of questions")
    options = _options(layout.value(record, "options"))
    if has_own_answer:
        return custom_shape(options)
    bounds = layout.value(record, "lower"), layout.value(record, "upper")
    return shape_of(
        layout.values(record, "type"), options, bounds, str(layout.value(record, "unit") or "").strip()
    )


def _options(cell: object) -> list[object]:
    value = structured(cell)
    if isinstance(value, str) and not value.lstrip().startswith("["):
        # A comma is no separator, since so many options hold one.
        is_yes_no = re.fullmatch(r"\s*(yes|no)\s*[,/]\s*(yes|no)\s*", value, re.IGNORECASE)
        separator = next((each for each in "\n|;" if each in value.strip()), None)
        value = (
            list(is_yes_no.groups()) if is_yes_no else value.strip().split(separator) if separator else value
        )
    if value is None:
        return []
    if not isinstance(value, list) or not all(isinstance(each, str | int | float) for each in value):
        raise ValueError('has options that cannot be told apart; write them as ["a", "b"] or as a|b')
    return value


def _questions_in(
    record: Record, layout: Layout, shape: Shape, day: date, distance: int | None, skipped: Counter[str]
) -> Iterator[Question]:
    def text(role: str) -> str:
        values = layout.values(record, role)[: None if role == "criteria" else 1]
        if not all(isinstance(value, str) for value in values):
            raise ValueError(f"{record.column(layout.headings(role))} must be text")
        return "\n\n".join(dict.fromkeys(value.replace("\r\n", "\n").strip() for value in values))

    if not (question := text("question")):
        raise ValueError("has no question")
    parts = {
        "Question": question,
        "Yes means": text("yes_means") if layout.value(record, "yes_means") else "",
        "Background": text("background"),
        "Resolution criteria": text("criteria"),
        **answer_type(shape).shown(),
    }
    used = {
        squashed(name)
        for role in ("question", "as_of", "background", "criteria")
        for name in layout.headings(role)
    }
    columns = {heading: value for heading, value in record.cells.items() if squashed(heading) not in used}
    fields: dict[str, Any] = dict(shape) | outcomes.outcome_fields(record, layout, shape)
    fields["columns"] = columns | ({"days_before": distance} if distance else {})
    name = layout.value(record, "id")
    if forecastbench.is_forecastbench(record):
        yield from forecastbench.questions_in(record, name, day, parts, skipped, **fields)
    else:
        message = message_of(parts)
        name = hashlib.sha256(message.encode()).hexdigest()[:12] if name is None else identifier(name)
        yield Question(id=name, as_of=day, question=question, message=message, group=name, **fields)


def _with_unique_ids(
    found: list[tuple[Record, Question]], layout: Layout, skipped: Counter[str], faults: list[str]
) -> list[Question]:
    """A question may be asked at several cutoffs, but only once at each."""
    first: dict[tuple[str, date], tuple[Record, Question]] = {}
    for record, question in found:
        place, same = first.setdefault((question.id, question.as_of), (record, question))
        if same is not question and (same.message, same.outcome) == (question.message, question.outcome):
            skipped["it repeats an earlier row"] += 1
        elif same is not question:
            what = "question" if layout.value(record, "id") is None else "id"
            faults.append(f"{record.place}: has the same {what} and cutoff as {place.place}")
    uses = Counter(name for name, _ in first)
    for (name, day), (_, question) in first.items():
        question.id = f"{name}@{day}" if uses[name] > 1 else name
    return [question for _, question in first.values()]


def _read_crowd(path: Path, found: list[tuple[Record, Question]], layout: Layout) -> list[str]:
    """Gives each question its crowd's probability. The unit is decided for the column. Returns notes."""
    has_crowd = [(layout.value(record, "crowd"), question) for record, question in found if not question.kind]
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
