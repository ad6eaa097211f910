"""A run's questions, from files or from another study."""

import logging
from collections.abc import Sequence
from typing import Any

from ...pinning import models
from ..answers import answer_type
from ..episode.defaults import with_episode_defaults
from ..episode.secrets import Secrets
from ..options.sets import QuestionOptions, RunOptions
from ..options.values import listed
from ..questions.errors import StudyError
from ..questions.outcomes import refuse_unreadable_outcomes
from ..questions.question import Question, count_unchecked, unchecked_in_words
from ..questions.reader import Questions, read_questions
from ..questions.selection import Forecaster, check_any, draw, narrow
from . import chains
from .amendments import lend_ids, lend_what_is_known
from .definition import Amendment, Definition
from .folder import Folder
from .inheritance import as_inherited, own_profile, study_among

log = logging.getLogger(__name__)


def gather(
    options: QuestionOptions,
    carry: str | None,
    earlier: Sequence[Definition] = (),
    *,
    has_own_answer: bool = False,
) -> Questions:
    """Read and narrow the questions. They keep their ids and outcomes from the `earlier` studies."""
    if not options.questions:
        raise StudyError("Name a file of QUESTIONS, before any --resolutions. Only --replay can do without.")
    is_linked = False
    if folder := study_among(options.questions):
        study = folder.definition()
        file = _questions_of(study, options, has_own_answer)
        is_linked = study.carry == carry
    else:
        file = read_questions(options, has_own_answer=has_own_answer)
    check_any(file, options.questions)
    for study in earlier:
        lend_ids(study, file.questions)
        lend_what_is_known(study, file.questions)
    narrow(file, options)
    check_any(file, options.questions)
    for question in file.questions:
        question.revision = 0
        if not is_linked:
            question.chain = None
    if carry and not is_linked:
        file.questions = chains.link(file.questions, carry, file.roles)
    return file


def load_questions(files: Sequence[Any], flags: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the questions that `run` would ask, each as keywords for an episode."""
    paths = [name for each in files for name in listed(each)]
    options = QuestionOptions.of(dict(**flags, questions=paths))
    try:
        folder = study_among(options.questions)
        parent = folder.definition() if folder else None
        file = gather(options, parent.carry if parent else None)
        if any(question.outcome is not None for question in file.questions):
            refuse_unreadable_outcomes(file.questions)  # or only some of the outcomes would earn a reward
        forecaster = _forecaster(parent, options.model, options.closed_book)
    except StudyError as error:
        raise ValueError(str(error)) from None

    draw(file, options, forecaster.can_be_drawn(file.questions))
    chosen = file.questions[: options.limit]
    skipped = forecaster.skipped(chosen)
    questions = [each for each in chosen if each.id not in skipped]
    file.skipped.update(skipped.values())
    notes = [f"Skipped ({count}), because {why}." for why, count in file.skipped.items()]
    if not questions:
        raise ValueError("\n".join(["No question can be run.", *notes]))
    for note in (*notes, *file.notes, *unchecked_in_words(count_unchecked(questions))):
        log.warning("%s", note)
    return [_keywords(question) for question in questions]


def only_amends_outcomes(options: RunOptions) -> bool:
    """Tell whether this is `run STUDY --out STUDY --resolutions FILE --amend`, which needs no model."""
    if [path.resolve() for path in options.questions] != [options.out.resolve()]:
        return False
    given = options.model_dump(exclude_defaults=True, exclude={"encoding", "workers", "max_billed"})
    return given.keys() == {"questions", "out", "resolutions", "amend"}


def amend_outcomes(options: RunOptions) -> tuple[Amendment | None, list[str]]:
    """Put a file's outcomes in a study. Return the amendment, if that makes one, and the file's notes."""
    folder = Folder(options.out)
    study = folder.definition()
    file = gather(options, study.carry, has_own_answer=bool(study.answer_schema))
    study.questions = file.questions
    return folder.define(study, Secrets(), amends=True), file.notes


def _questions_of(study: Definition, options: QuestionOptions, has_own_answer: bool) -> Questions:
    source, *others = options.questions
    if others:
        raise StudyError("A study's questions cannot be joined with others. Name their files.")
    if options.as_of or options.days_before or options.days_after_open or options.column:
        raise StudyError("The flags for cutoffs and columns apply to a file, and not to a study's questions.")
    if any((question.type == "custom") != has_own_answer for question in study.questions):
        raise StudyError(f"The questions of {source} were read for another Answer. Name their file.")
    return Questions(study.questions, dropped_share=study.dropped_share)


def _forecaster(parent: Definition | None, model: str | None, closed_book: bool | None) -> Forecaster:
    profile = own_profile()
    if not parent:
        usual_model, provider = models.configured()
        return Forecaster(
            with_episode_defaults(profile), model or usual_model, provider, has_archive=not closed_book
        )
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
