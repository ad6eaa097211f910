"""Which of the questions that were read a study asks."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from ..errors import StudyError
from ..question import Question, check_column
from .cells import identifier
from .questions import Questions
from .resolutions import apply_resolutions


class Selection(NamedTuple):
    where: Sequence[tuple[str, str]] = ()
    """Each is a column, and its values with commas between."""
    resolutions: Sequence[Path] = ()
    resolved: bool = False
    sample: int | None = None
    seed: int = 0


def narrow(file: Questions, selection: Selection, encoding: str | None = None) -> None:
    """All but the draw, which has to know what can be run. Raises StudyError."""
    if selection.resolutions:
        warnings = apply_resolutions(selection.resolutions, file.questions, encoding).warnings
        file.notes.extend(f"Warning ({count}): {warning}" for warning, count in warnings.items())
    every = list(file.questions)
    for column, values in selection.where:
        check_column(every, column, "--where")
        present = {text for each in every for text in _texts(each, column)}
        wanted = {*map(_plain, [values] if _plain(values) in present else values.split(","))}
        if absent := wanted - present:
            file.notes.append(f"No row has {column}={min(absent)}. Check its spelling.")
        matches = [not wanted.isdisjoint(_texts(each, column)) for each in file.questions]
        _keep(file, matches, f"its {column} is not {values}")
    if selection.resolved:
        _keep(file, [each.outcome is not None for each in file.questions], "it has no outcome")


def draw(file: Questions, selection: Selection, can_run: Callable[[Question], bool]) -> None:
    """Each question has a place in an order that only its id and the seed decide, and the first are taken."""
    if selection.sample is None:
        return
    candidates = {each.chain or each.group for each in file.questions if can_run(each)}
    if not candidates:  # the plan says why
        return
    order = sorted(candidates, key=lambda name: hashlib.sha256(f"{selection.seed}:{name}".encode()).digest())
    drawn, unit = set(order[: selection.sample]), "chains" if file.questions[0].chain else "questions"
    file.notes.append(f"The sample is {len(drawn):,} of {len(order):,} {unit}, with seed {selection.seed}.")
    if hopeless := len({each.chain or each.group for each in file.questions} - candidates):
        file.notes.append(
            f"The draw left out {hopeless:,} whose cutoffs are before the archive starts or the model's "
            "training ends. Models that are given the same model_cutoff get the same draw."
        )
    file.questions[:] = [each for each in file.questions if (each.chain or each.group) in drawn]


def check_any(file: Questions, sources: Sequence[Path]) -> None:
    if not file.questions:
        reasons = [f"Skipped ({count}), because {why}." for why, count in file.skipped.items()]
        head = f"{', '.join(map(str, sources))} has no question that can be run."
        raise StudyError("\n".join([head, *reasons, *file.notes]))


def _keep(file: Questions, is_kept: list[bool], why_not: str) -> None:
    if not all(is_kept):
        file.skipped[why_not] += is_kept.count(False)
    file.questions[:] = [each for each, keep in zip(file.questions, is_kept, strict=True) if keep]


def _texts(question: Question, column: str) -> set[str]:
    value = question.value(column)
    return {_plain("" if each is None else each) for each in (value if isinstance(value, list) else [value])}


def _plain(value: object) -> str:
    return identifier(value).casefold()
