"""What a caller says of one episode, and the checks on it."""

import math
from datetime import date
from typing import Any

from ...archive.host.settings import Profile
from ..answers import answer_type
from ..answers.deciding import UnaskableError, answer_format_of, custom_format
from ..answers.interface import AnswerFormat, AnswerType, VoidError
from ..models.interface import Driver
from ..options.sets import EpisodeOptions
from ..questions.moments import read_cutoff
from ..questions.outcomes import read_outcome
from ..questions.question import labelled
from . import user_code
from .bills import with_default_lookups
from .secrets import Secrets
from .state import EpisodeState, Setup

_UNNAMED_MODEL = "policy"


class EpisodeArguments:
    """EpisodeArguments are a caller's, once they have been checked. Making them raises ValueError."""

    def __init__(self, question: str, as_of: str | date, given: EpisodeOptions) -> None:
        if not isinstance(question, str) or not question.strip():
            raise ValueError("question must be some text")
        try:
            self.as_of = read_cutoff(as_of)
        except ValueError as error:
            raise ValueError(f"as_of {as_of!r} cannot be used: {error}") from None
        self.question, self.given = question, given
        self._user_code = user_code.checked(given.answer_model, given.tools or ())
        self.kind = answer_type(_answer_format(given), self._user_code.answer)
        self.outcome = _outcome(given.outcome, self.kind)

    def new_state(self, profile: Profile, driver: Driver | None) -> EpisodeState:
        """Make the episode. Raise RuntimeError if its tools cannot work, or a setting pins it earlier."""
        given = self.given
        if fault := profile.fault(needs_key=not given.closed_book):
            raise RuntimeError(fault)
        configured = profile.settings.as_of
        if configured and configured < self.as_of:
            raise RuntimeError(
                f"The setting as_of pins every conversation at {configured}, which is before this episode's "
                f"cutoff of {self.as_of}. Unset it, or set BACKSEARCH_AS_OF=none."
            )
        if driver:
            model, provider, model_secrets = driver.name, driver.provider, driver.secrets
        else:
            model, provider, model_secrets = given.model or _UNNAMED_MODEL, "custom", {}
        setup = Setup(
            profile=with_default_lookups(profile),
            model=model,
            provider=provider,
            secrets=Secrets(model_secrets, self._user_code.defaults),
            user_prompt=given.prompt or None,
            closed_book=given.closed_book,
            user_code=self._user_code,
            timeout=given.timeout,
            corrections=given.corrections,
        )
        instructions = self.kind.instructions(setup.user_prompt, has_archive=not given.closed_book)
        return EpisodeState(setup, self._message(), self.as_of, self.kind, instructions)

    def _message(self) -> str:
        if self.given.message:
            return self.given.message
        if details := labelled(self.kind.shown()):
            return f"{self.question}\n\n{details}"
        return self.question


def _answer_format(given: EpisodeOptions) -> AnswerFormat:
    if given.answer_model:
        return custom_format(given.options)
    type_names: list[object] = []
    if given.type:
        type_names.append(given.type)
    try:
        return answer_format_of(type_names, given.options, given.range, zero_point=given.zero_point)
    except UnaskableError as why:
        raise ValueError(f"the question cannot be asked, because {why}") from None


def _outcome(value: object, kind: AnswerType) -> Any:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return None
    if kind.uninformed() is None:  # then its loss has no scale either
        raise ValueError(
            "there is no reward for an answer_model, or for a number without a range: omit outcome"
        )
    if isinstance(value, tuple | set):
        value = list(value)
    try:
        return read_outcome(value, kind.format)
    except VoidError:
        return None
