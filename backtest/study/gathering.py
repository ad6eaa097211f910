"""Gathers a run's questions, from files or from another study."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ..questions.errors import StudyError
from ..questions.questions import Questions, ReadOptions, read_questions
from ..questions.selection import Selection, check_any, narrow
from . import chains
from .amending import lend_ids, lend_outcomes
from .definition import Definition
from .request import study_among


def gather(
    sources: Sequence[Path],
    options: ReadOptions,
    selection: Selection,
    carry: str | None = None,
    earlier: Sequence[Definition] = (),
) -> Questions:
    """Read and narrow the questions. They keep their ids and outcomes from the `earlier` studies."""
    if not sources:
        raise StudyError("Name a file of QUESTIONS. Only --replay can do without.")
    is_linked = False
    if folder := study_among(sources):
        study = folder.definition()
        file = _questions_of(study, sources, options)
        is_linked = study.carry == carry
    else:
        file = read_questions(sources, options)
    check_any(file, sources)
    for study in earlier:
        lend_ids(study, file.questions)
        lend_outcomes(study, file.questions)
    narrow(file, selection, options.encoding)
    check_any(file, sources)
    for question in file.questions:
        question.revision = 0
        if not is_linked:
            question.chain = None
    if carry and not is_linked:
        return file._replace(questions=chains.link(file.questions, carry, file.roles))
    return file


def _questions_of(study: Definition, sources: Sequence[Path], options: ReadOptions) -> Questions:
    if len(sources) > 1:
        raise StudyError("A study's questions cannot be joined with others. Name their files.")
    if options.as_of or options.days_before or options.days_after_open or options.columns:
        raise StudyError("The flags for cutoffs and columns apply to a file, and not to a study's questions.")
    if any((question.type == "custom") != options.has_own_answer for question in study.questions):
        raise StudyError(f"The questions of {sources[0]} were read for another Answer. Name their file.")
    return Questions(study.questions, [], Counter(), {}, [])
