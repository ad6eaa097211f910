"""A file's questions as keywords for an episode."""

import logging
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from ...archive.host import settings
from .. import flags
from ..answers import answer_type
from ..errors import StudyError
from ..files.questions import ReadOptions
from ..files.selection import Selection, draw
from ..question import Question, count_unchecked, unchecked_in_words
from .gathering import gather
from .plan import can_be_drawn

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
) -> list[dict[str, Any]]:
    """Each keyword takes its flag's text, or the list or mapping that the text stands for."""
    reading = ReadOptions(
        None if as_of is None else str(as_of),
        _read("days_before", days_before, lambda text: flags.days(text, 1)) or (),
        _read("days_after_open", days_after_open, lambda text: flags.days(text, 0)) or (),
        flags.by_role(_pairs("column", column, flags.column)),
        encoding,
    )
    selection = Selection(
        _pairs("where", where, flags.condition),
        [*map(Path, _listed(resolutions))],
        resolved,
        _read("sample", sample, lambda text: flags.whole_number(text, 1)),
        _read("seed", seed, lambda text: flags.whole_number(text, 0)) or 0,
    )
    try:
        file = gather([Path(name) for each in files for name in _listed(each)], reading, selection)
    except StudyError as error:
        raise ValueError(str(error)) from None
    if sample:
        draw(file, selection, can_be_drawn(file.questions, settings.load(), "", ""))
    questions = file.questions[: _read("limit", limit, lambda text: flags.whole_number(text, 1))]
    skipped = [f"Skipped ({count}), because {why}." for why, count in file.skipped.items()]
    for note in (*skipped, *file.notes, *unchecked_in_words(count_unchecked(questions))):
        log.warning("%s", note)
    return [*map(_keywords, questions)]


def _keywords(question: Question) -> dict[str, Any]:
    names = {"id", "question", "message", "as_of", "type", "options", "range", "zero_point", "outcome"}
    has_reward = answer_type(question).uninformed() is not None
    return question.model_dump(mode="json", include=names) | ({} if has_reward else {"outcome": None})


def _listed(value: Any) -> list[Any]:
    return [*value] if isinstance(value, list | tuple | set | range) else [] if value is None else [value]


def _joined(value: Any) -> str:
    return ",".join(map(str, _listed(value)))


def _read(name: str, value: Any, read: Callable[[str], T]) -> T | None:
    try:
        return read(_joined(value)) if _listed(value) else None
    except ValueError as error:
        raise ValueError(f"{name} {error}") from None


def _pairs(name: str, value: Any, read: Callable[[str], T]) -> list[T]:
    texts = [f"{key}={_joined(each)}" for key, each in value.items()] if isinstance(value, Mapping) else value
    return [pair for text in _listed(texts) if (pair := _read(name, text, read))]
