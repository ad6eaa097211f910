"""Which questions `run` and `load_questions` leave out, because they could not come out clean."""

from collections.abc import Callable, Iterable
from datetime import date
from typing import NamedTuple

from ...archive.base.dates import NEWS_ARCHIVE_START, is_before_the_archive
from ...archive.host.settings import Profile
from ...pinning import models
from .question import Question


class Forecaster(NamedTuple):
    """A forecaster is a model with the settings that decide which cutoffs it can be asked at."""

    profile: Profile
    model: str
    provider: str
    has_archive: bool

    def skipped_days(self, questions: Iterable[Question]) -> dict[date, str]:
        """Return the cutoffs at which an episode is sure to be spoiled, each with the reason."""
        found = {}
        is_news_only = self.has_archive and set(self.profile.settings.corpus) <= {"cc_news"}
        for day in {question.as_of for question in questions}:
            training = self._training(day)
            if training.is_past(day):
                found[day] = (
                    f"the model was trained until {training.cutoff}, after the cutoff "
                    "(model_cutoff=ignore accepts that)"
                )
            elif is_news_only and is_before_the_archive(day):
                found[day] = f"the cutoff is before the news archive starts, on {NEWS_ARCHIVE_START}"
        return found

    def doubts(self, questions: Iterable[Question]) -> list[str]:
        """Say why the model may know the outcomes of these questions, although it is not known to."""
        days = sorted({question.as_of for question in questions})
        doubts = [self._training(day).doubt(self.model) for day in days]
        return list(dict.fromkeys(doubt.sentence for doubt in doubts if doubt))

    def can_be_drawn(self, questions: list[Question]) -> Callable[[Question], bool]:
        """Draw for a closed-book control as if it had the archive, so that it gets its study's questions."""
        has_archive = any(not is_before_the_archive(each.as_of) for each in questions)
        skipped = self._replace(has_archive=has_archive).skipped_days(questions)
        return lambda question: question.as_of not in skipped

    def _training(self, day: date) -> models.Training:
        return models.training(self.profile, self.model, self.provider, day)
