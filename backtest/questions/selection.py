"""Chooses which of the questions that were read a study asks."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from datetime import date
from pathlib import Path
from typing import NamedTuple

from ...archive.base.dates import NEWS_ARCHIVE_START, is_before_the_archive
from ...archive.base.text import counting
from ...archive.host.settings import Profile
from ...pinning import models
from ..options.sets import QuestionOptions
from .cells import identifier
from .errors import StudyError
from .outcomes import note_on_missing_outcomes, refuse_unreadable_outcomes
from .question import Question, check_column, share_without_outcome
from .reader import Questions
from .resolutions import apply_resolutions


class Forecaster(NamedTuple):
    """A model, with the settings that decide which cutoffs it can be asked at."""

    profile: Profile
    model: str
    provider: str
    has_archive: bool

    def skipped(self, questions: list[Question]) -> dict[str, str]:
        """Return, by id, why an episode of a question is sure to be spoiled."""
        corpus = self.profile.settings.corpus
        days = {question.as_of for question in questions}
        reasons = {day: why_skipped(day, self._training(day), corpus, self.has_archive) for day in days}
        return {question.id: why for question in questions if (why := reasons[question.as_of])}

    def doubts(self, questions: Iterable[Question]) -> list[str]:
        """Say why the model may know the outcomes of these questions, although it is not known to."""
        days = sorted({question.as_of for question in questions})
        doubts = [self._training(day).doubt(self.model) for day in days]
        return list(dict.fromkeys(doubt.sentence for doubt in doubts if doubt))

    def can_be_drawn(self, questions: list[Question]) -> Callable[[Question], bool]:
        """Draw for a closed-book control as if it had the archive, so that it gets its study's questions."""
        has_archive = any(not is_before_the_archive(each.as_of) for each in questions)
        skipped = self._replace(has_archive=has_archive).skipped(questions)
        return lambda question: question.id not in skipped

    def _training(self, day: date) -> models.Training:
        return models.training(self.profile, self.model, self.provider, day)


def why_skipped(day: date, training: models.Training, corpus: Iterable[str], has_archive: bool) -> str | None:
    if training.is_past(day):
        trained = f"the model was trained until {training.cutoff}, after the cutoff"
        return f"{trained} (model_cutoff=ignore accepts that)"
    if has_archive and set(corpus) <= {"cc_news"} and is_before_the_archive(day):
        return f"the cutoff is before the news archive starts, on {NEWS_ARCHIVE_START}"
    return None


def narrow(file: Questions, options: QuestionOptions) -> None:
    """Apply every option but the draw, which has to know what can be run. Raises StudyError."""
    if options.resolutions:
        _resolve(file, options.resolutions, options.encoding)
    every = list(file.questions)
    for column, values in options.where:
        check_column(every, column, "--where")
        _keep_where(file, every, column, values)
    if note := note_on_missing_outcomes(file.questions):
        file.notes.append(note)
    if options.resolved:
        _keep_resolved(file)


def draw(file: Questions, options: QuestionOptions, can_run: Callable[[Question], bool]) -> None:
    """Keep a sample. Only a question's id and the seed decide its place in the order that is drawn from."""
    if options.sample is None:
        return
    candidates = {_drawn_as(question) for question in file.questions if can_run(question)}
    if not candidates:  # The plan says why.
        return
    order = sorted(candidates, key=lambda name: hashlib.sha256(f"{options.seed}:{name}".encode()).digest())
    drawn = set(order[: options.sample])
    unit = "chains" if file.questions[0].chain else "questions"
    file.notes.append(f"The sample is {len(drawn):,} of {len(order):,} {unit}, with seed {options.seed}.")
    if too_early := set(map(_drawn_as, file.questions)) - candidates:
        file.notes.append(
            f"The draw left out {len(too_early):,} whose cutoffs are before the archive starts or the "
            "model's training ends.\n  Models that are given the same model_cutoff get the same draw."
        )
    file.questions[:] = [question for question in file.questions if _drawn_as(question) in drawn]


def check_any(file: Questions, sources: Sequence[Path]) -> None:
    if not file.questions:
        reasons = [f"Skipped ({count}), because {why}." for why, count in file.skipped.items()]
        head = f"{', '.join(map(str, sources))} has no question that can be run."
        raise StudyError("\n".join([head, *reasons, *file.notes]))


def _resolve(file: Questions, paths: Sequence[Path], encoding: str | None) -> None:
    applied = apply_resolutions(paths, file.questions, encoding)
    file.notes.extend(f"Warning ({count}): {warning}" for warning, count in applied.warnings.items())
    if changed := {each.question.identity[0]: each.place for each in applied.contradictions}:
        name, place = next(iter(changed.items()))
        count = counting(len(changed), "question")
        file.notes.append(f"The resolutions give {count} another outcome, such as {name} in {place}.")


def _keep_where(file: Questions, every: list[Question], column: str, values: str) -> None:
    present = {text for question in every for text in _texts(question, column)}
    if _plain(values) in present:  # One value may hold a comma.
        wanted = {_plain(values)}
    else:
        wanted = {_plain(value) for value in values.split(",")}
    if absent := wanted - present:
        file.notes.append(f"No row has {column}={min(absent)}. Check its spelling.")
    _skip(file, lambda question: wanted.isdisjoint(_texts(question, column)), f"its {column} is not {values}")


def _keep_resolved(file: Questions) -> None:
    """Keep the questions that have an outcome, and would have had one by now whatever it was."""
    refuse_unreadable_outcomes(file.questions)
    file.dropped_share = share_without_outcome(file.questions, file.dropped_share)
    _skip(file, lambda question: question.outcome is None, "it has no outcome")
    _skip(file, lambda question: question.closes == "unreadable", "its scheduled close cannot be read")
    why = "its scheduled close is still ahead, and those that settle early are mostly Yes"
    _skip(file, lambda question: question.is_ahead, why)
    if moved := {question.identity[0] for question in file.questions if question.close_may_have_moved}:
        file.notes.append(
            f"Warning: the file does not say when {counting(len(moved), 'question')} would have closed.\n"
            "  --resolved keeps any that settled early, and those are mostly Yes."
        )


def _skip(file: Questions, is_skipped: Callable[[Question], bool], why: str) -> None:
    kept = [question for question in file.questions if not is_skipped(question)]
    if len(kept) < len(file.questions):
        file.skipped[why] += len(file.questions) - len(kept)
    file.questions[:] = kept


def _drawn_as(question: Question) -> str:
    return question.chain or question.group


def _texts(question: Question, column: str) -> set[str]:
    value = question.value(column)
    if isinstance(value, list):
        return {_plain(each) for each in value}
    return {_plain(value)}


def _plain(value: object) -> str:
    return "" if value is None else identifier(value).casefold()
