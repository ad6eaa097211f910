"""Turns the rows of a questions file into what a model is asked."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator
from datetime import date
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel

from ..base.dates import parse_day, today
from ..base.text import split_list
from .cutoffs import Cutoff, read_cutoffs
from .probability import probability
from .tables import Record, StudyError, read_table, refuse

ID = ("id", "question_id", "qid")
QUESTION = ("question", "question_title", "question_text", "title")
CUTOFF = ("as_of", "as_of_date", "cutoff", "cutoff_date", "forecast_due_date", "forecast_date")
BACKGROUND = ("background", "description")
CRITERIA = ("resolution_criteria", "market_info_resolution_criteria", "fine_print")
OUTCOME = ("outcome", "resolution", "resolved_to", "ground_truth", "answer")
CROWD = ("crowd", "crowd_probability", "community_prediction", "market_probability", "market_price")
HEADINGS = (*ID, *QUESTION, *CUTOFF, *BACKGROUND, *CRITERIA, *OUTCOME)

_PLACEHOLDER = re.compile(r"\{(?:resolution_date|forecast_due_date)\}")


class Question(BaseModel):
    """These names are part of a study's format."""

    id: str
    as_of: date
    question: str
    message: str
    """All that the model is shown."""
    group: str
    """Shared by the horizons, or the cutoffs, of one question in the file."""
    kind: Literal["market", "dataset"] | None = None
    crowd: float | None = None
    columns: dict[str, Any] = {}


class Questions(NamedTuple):
    questions: list[Question]
    notes: list[str]


def read_questions(path: Path, as_of: str | None) -> Questions:
    """Raises StudyError with every faulty row."""
    records, notes = read_table(path, HEADINGS)
    if not any(record.column(QUESTION) for record in records):
        raise StudyError(f"{path} has no column named question. It has {', '.join(records[0].cells)}.")
    default = (
        read_cutoffs([as_of])[0]
        if as_of is not None
        else ValueError("has no cutoff; add as_of, or give --as-of")
    )
    if as_of is not None and isinstance(default, ValueError):
        raise StudyError(f"--as-of: {default}.")
    given = [record.get(*CUTOFF) for record in records]
    own = iter(read_cutoffs([value for value in given if value is not None]))

    found: list[tuple[Record, Question]] = []
    faults: list[str] = []
    counts: Counter[str] = Counter()
    for record, value in zip(records, given, strict=True):
        cutoff = default if value is None else next(own)
        try:
            if isinstance(cutoff, ValueError):
                raise cutoff
            found += [(record, question) for question in _questions_in(record, cutoff, counts)]
        except ValueError as error:
            faults.append(f"{record.place}: {error}")
    refuse(path, faults + _make_ids_unique(found))
    if as_of is not None and None not in given:
        notes.append("--as-of is not used, since every row has a cutoff of its own.")
    return Questions(
        [question for _, question in found], notes + [f"{what}: {n}." for what, n in counts.items()]
    )


def identifier(value: object) -> str:
    """One spelling for 7, 7.0 and "7"."""
    return re.sub(r"^(\d+)\.0$", r"\1", str(value).strip())


def _questions_in(record: Record, cutoff: Cutoff, counts: Counter[str]) -> Iterator[Question]:
    if isinstance(record.get(*ID), list):
        counts["Combination questions, which are skipped"] += 1
        return
    if cutoff.had_time:
        counts["Cutoffs with a time of day, moved back to the last whole UTC day that had ended by then"] += 1
    text = _text(record, *QUESTION)
    if not text:
        raise ValueError("has no question")
    criteria = "\n\n".join(dict.fromkeys(filter(None, (_text(record, name) for name in CRITERIA))))
    parts = {"Question": text, "Background": _text(record, *BACKGROUND), "Resolution criteria": criteria}
    used = {record.column(names) for names in (QUESTION, CUTOFF, BACKGROUND, *([name] for name in CRITERIA))}
    columns = {heading: value for heading, value in record.cells.items() if heading not in used}
    if record.column(["resolution_dates"]) and record.get("source"):
        yield from _forecastbench(record, cutoff.day, parts, columns, counts)
        return
    message = _message(parts)
    given = record.get(*ID)
    group = hashlib.sha256(message.encode()).hexdigest()[:12] if given is None else identifier(given)
    yield Question(
        id=group,
        as_of=cutoff.day,
        question=text,
        message=message,
        group=group,
        crowd=probability(str(record.get(*CROWD))),
        columns=columns,
    )


def _forecastbench(
    record: Record, due: date, parts: dict[str, str], columns: dict[str, Any], counts: Counter[str]
) -> Iterator[Question]:
    if record.get(*ID) is None:
        raise ValueError("has no id")
    group = f"{record.get('source')}/{identifier(record.get(*ID))}"
    frozen = record.get("freeze_datetime_value")
    try:
        horizons = [parse_day(each) for each in split_list(record.get("resolution_dates"))]
    except ValueError as error:
        raise ValueError(f"resolution_dates {error}") from None

    def asking(resolves: str, more: dict[str, str], **fields: Any) -> Question:
        def filled(text: str) -> str:
            text = text.replace("{forecast_due_date}", str(due))
            return text.replace("{resolution_date}", resolves) if resolves else text

        shown = {name: filled(text) for name, text in (parts | {"Resolution date": resolves} | more).items()}
        return Question(as_of=due, question=shown["Question"], message=_message(shown), group=group, **fields)

    if not horizons:  # its frozen value is the crowd's forecast, which the model must not see
        closes = str(record.get("market_info_close_datetime") or "")[:10]
        crowd = probability(str(frozen))
        yield asking(closes, {}, id=f"{due}/{group}", kind="market", crowd=crowd, columns=columns)
    label = f"Value on {str(record.get('freeze_datetime') or 'an earlier day')[:10]}"
    value = (
        "" if frozen is None else f"{frozen}\n{_text(record, 'freeze_datetime_value_explanation')}".strip()
    )
    for horizon in horizons:
        if horizon < today():
            own = columns | {"resolution_date": str(horizon)}
            yield asking(
                str(horizon), {label: value}, id=f"{due}/{group}/{horizon}", kind="dataset", columns=own
            )
        else:
            counts["Horizons that have not passed yet, which are skipped"] += 1


def _text(record: Record, *names: str) -> str:
    value = record.get(*names)
    if value is not None and not isinstance(value, str):
        raise ValueError(f"{record.column(names)} must be text")
    return (value or "").replace("\r\n", "\n").strip()


def _message(parts: dict[str, str]) -> str:
    message = "\n\n".join(f"{label}: {text}" for label, text in parts.items() if text)
    if unfilled := _PLACEHOLDER.search(message):
        raise ValueError(f"holds {unfilled[0]}, but nothing to fill it with")
    return message


def _make_ids_unique(found: list[tuple[Record, Question]]) -> list[str]:
    """A question may be asked at several cutoffs. Returns a fault for each that is there twice at one."""
    uses = Counter(question.id for _, question in found)
    places: dict[str, str] = {}
    faults = []
    for record, question in found:
        if uses[question.id] > 1:
            question.id += f"@{question.as_of}"
        if question.id in places:
            what = "id" if record.get(*ID) is not None else "question"
            faults.append(f"{record.place}: has the same {what} and cutoff as {places[question.id]}")
        places.setdefault(question.id, record.place)
    return faults
