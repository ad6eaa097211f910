"""Gathers a run's questions, from files or from another study."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ..definition import Definition
from ..errors import StudyError
from ..files.questions import Questions, ReadOptions, read_questions
from ..files.selection import Selection, check_any, narrow
from ..folder import Folder
from . import chains


def gather(
    sources: Sequence[Path],
    reading: ReadOptions,
    selection: Selection,
    carry: str | None = None,
    earlier: Sequence[Definition] = (),
) -> Questions:
    """`earlier` are the studies that the run replays or resumes. Raises StudyError."""
    if not sources:
        raise StudyError("Name a file of QUESTIONS. Only --replay can do without.")
    if any(Folder(source).exists() for source in sources):
        file = _of_a_study(sources, reading)
    else:
        file = read_questions(sources, reading)
    check_any(file, sources)
    for study in earlier:
        study.lend_ids(file.questions)
        kept = {each.id: each for each in study.questions if each.is_resolved_apart}
        for question in file.questions:
            if (old := kept.get(question.id)) and (old.type, old.options) == (
                question.type,
                question.options,
            ):
                question.resolve(old.outcome, is_void=old.is_void)
    narrow(file, selection)
    check_any(file, sources)
    for question in file.questions:
        question.chain, question.revision = None, 0
    return file._replace(questions=chains.link(file.questions, carry, file.roles)) if carry else file


def _of_a_study(sources: Sequence[Path], reading: ReadOptions) -> Questions:
    if len(sources) > 1:
        raise StudyError("A study's questions cannot be joined with others. Name their files.")
    if reading.as_of or reading.days_before or reading.days_after_open or reading.columns:
        raise StudyError("The flags for cutoffs and columns apply to a file, and not to a study's questions.")
    questions = Folder(sources[0]).definition().questions
    if any((question.type == "custom") != reading.has_own_answer for question in questions):
        raise StudyError(f"The questions of {sources[0]} were read for another Answer. Name their file.")
    return Questions(questions, [], Counter(), {}, [])
