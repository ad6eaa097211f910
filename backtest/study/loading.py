"""Gives the questions that `run` would ask as keywords for an episode."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from ...archive.host import settings
from ...pinning import models
from ..answers import answer_type
from ..questions.errors import StudyError
from ..questions.outcomes import refuse_unreadable_outcomes
from ..questions.question import Question, count_unchecked, unchecked_in_words
from ..questions.questions import ReadOptions
from ..questions.selection import Selection, draw
from ..questions.skipping import Forecaster
from . import flags
from .definition import Definition
from .gathering import gather
from .request import as_inherited, study_among

log = logging.getLogger(__name__)

T = TypeVar("T")


def load_questions(
    files: Sequence[str | PathLike[str]],
    *,
    as_of: Any = None,
    days_after_open: Any = None,
    days_before: Any = None,
    column: Any = None,
    encoding: str | None = None,
    where: Any = None,
    resolutions: Any = None,
    resolved: bool = False,
    sample: int | None = None,
    seed: int = 0,
    limit: int | None = None,
    model: str | None = None,
    closed_book: bool | None = None,
) -> list[dict[str, Any]]:
    """Read the questions. Each keyword takes its flag's text, or the list or mapping that it stands for."""
    options = ReadOptions(
        None if as_of is None else str(as_of),
        _read("days_before", days_before, lambda text: flags.days(text, 1)) or (),
        _read("days_after_open", days_after_open, lambda text: flags.days(text, 0)) or (),
        flags.by_role(_pairs("column", column, flags.column)),
        encoding,
    )
    selection = Selection(
        _pairs("where", where, flags.condition),
        [Path(name) for name in _listed(resolutions)],
        resolved,
        _read("sample", sample, lambda text: flags.whole_number(text, 1)),
        _read("seed", seed, lambda text: flags.whole_number(text, 0)) or 0,
    )
    limit = _read("limit", limit, lambda text: flags.whole_number(text, 1))
    paths = [Path(name) for each in files for name in _listed(each)]
    try:
        folder = study_among(paths)
        parent = folder.definition() if folder else None
        file = gather(paths, options, selection, parent.carry if parent else None)
        if any(question.outcome is not None for question in file.questions):
            refuse_unreadable_outcomes(file.questions)  # or only some of the outcomes would earn a reward
        forecaster = _forecaster(parent, model, closed_book)
    except StudyError as error:
        raise ValueError(str(error)) from None

    draw(file, selection, forecaster.can_be_drawn(file.questions))
    chosen = file.questions[:limit]
    skipped_days = forecaster.skipped_days(chosen)
    questions = [each for each in chosen if each.as_of not in skipped_days]
    skipped = file.skipped + Counter(
        skipped_days[each.as_of] for each in chosen if each.as_of in skipped_days
    )
    notes = [f"Skipped ({count}), because {why}." for why, count in skipped.items()]
    if not questions:
        raise ValueError("\n".join(["No question can be run.", *notes]))
    for note in (*notes, *file.notes, *unchecked_in_words(count_unchecked(questions))):
        log.warning("%s", note)
    return [_keywords(question) for question in questions]


def _forecaster(parent: Definition | None, model: str | None, closed_book: bool | None) -> Forecaster:
    """Return the model and the settings that `run` would have."""
    profile = settings.load()
    if fault := profile.fault(needs_key=False):
        raise StudyError(fault)
    if not parent:
        usual_model, provider = models.configured()
        return Forecaster(profile, model or usual_model, provider, has_archive=not closed_book)
    if closed_book is None:
        closed_book = parent.closed_book
    profile = as_inherited(profile, parent, model)
    return Forecaster(profile, model or parent.model, parent.provider, has_archive=not closed_book)


def _keywords(question: Question) -> dict[str, Any]:
    names = {"id", "question", "message", "as_of", "type", "options", "range", "zero_point", "outcome"}
    keywords = question.model_dump(mode="json", include=names)
    if answer_type(question).uninformed() is None:  # such a question has no reward
        keywords["outcome"] = None
    return keywords


def _listed(value: Any) -> list[Any]:
    if value is None:
        return []
    if isinstance(value, list | tuple | set | range):
        return list(value)
    return [value]


def _joined(value: Any) -> str:
    return ",".join(map(str, _listed(value)))


def _read(name: str, value: Any, read: Callable[[str], T]) -> T | None:
    if not _listed(value):
        return None
    try:
        return read(_joined(value))
    except ValueError as error:
        raise ValueError(f"{name} {error}") from None


def _pairs(name: str, value: Any, read: Callable[[str], T]) -> list[T]:
    if isinstance(value, Mapping):
        value = [f"{key}={_joined(each)}" for key, each in value.items()]
    return [pair for text in _listed(value) if (pair := _read(name, text, read))]
