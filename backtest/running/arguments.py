"""Reads what a caller says of one episode."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

from ...archive.host.settings import Profile
from ..answers import answer_type
from ..answers.deciding import UnaskableError, custom_shape, shape_of
from ..answers.interface import AnswerFormat, AnswerType, VoidError
from ..drivers.interface import Driver
from ..files.cutoffs import read_cutoff
from ..files.outcomes import read_outcome
from ..question import labelled
from ..secrets import Secrets
from . import user_code
from .episode_state import DEFAULT_CORRECTIONS, DEFAULT_TIMEOUT_SECONDS, EpisodeState, Setup

_UNNAMED_MODEL = "policy"


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keywords of Episode."""

    id: str | None = None
    message: str | None = None
    type: str | None = None
    options: Sequence[str] | None = None
    range: tuple[float, float] | None = None
    zero_point: float | None = None
    outcome: Any = None
    prompt: str | None = None
    closed_book: bool = False
    answer_model: Any = None
    tools: Sequence[Callable[..., Any]] | None = None
    corrections: int | None = None
    timeout: float | None = None
    model: str | None = None


@dataclass(frozen=True, kw_only=True)
class RunOptions(Options):
    """The keywords of run_episode."""

    provider: str | None = None
    temperature: float | None = None
    reasoning: str | None = None
    max_tokens: int | None = None
    base_url: str | None = None
    api_key: str | None = None


class EpisodeArguments:
    """Raises ValueError."""

    def __init__(self, question: str, as_of: str | date, given: Options) -> None:
        for name, text in (
            ("question", question),
            ("message", question if given.message is None else given.message),
        ):
            if not isinstance(text, str) or not text.strip():
                raise ValueError(f"{name} must be some text")
        _check_numbers(given)
        try:
            self._day = read_cutoff(as_of)
        except ValueError as error:
            raise ValueError(f"as_of {as_of!r} cannot be used: {error}") from None
        self.question, self.given = question, given
        self._own = user_code.checked(given.answer_model, given.tools or ())
        self.kind = answer_type(_shape(given), self._own.answer)
        self.outcome = _outcome(given.outcome, self.kind)

    def attempt(self, profile: Profile, driver: Driver | None) -> EpisodeState:
        """Raises RuntimeError if the tools cannot work."""
        given = self.given
        if fault := profile.fault(needs_key=not given.closed_book):
            raise RuntimeError(fault)
        setup = Setup(
            profile,
            driver.name if driver else given.model or _UNNAMED_MODEL,
            driver.provider if driver else "custom",
            Secrets(driver and driver.secrets, self._own.defaults),
            given.prompt or None,
            given.closed_book,
            self._own,
            given.timeout or DEFAULT_TIMEOUT_SECONDS,
            DEFAULT_CORRECTIONS if given.corrections is None else given.corrections,
        )
        message = given.message or "\n\n".join(filter(None, [self.question, labelled(self.kind.shown())]))
        instructions = self.kind.instructions(setup.own_prompt, has_archive=not given.closed_book)
        return EpisodeState(
            setup, message, min(self._day, profile.settings.as_of or self._day), self.kind, instructions
        )


def _check_numbers(given: Options) -> None:
    for name, lowest in (("temperature", 0), ("max_tokens", 1), ("corrections", 0), ("timeout", 0.001)):
        value, kinds = (
            getattr(given, name, None),
            int if name in ("max_tokens", "corrections") else int | float,
        )
        if value is not None and not (isinstance(value, kinds) and lowest <= value < 10**9):
            raise ValueError(f"{name} must be a {'whole ' * (kinds is int)}number, {lowest} or more")


def _shape(given: Options) -> AnswerFormat:
    if not isinstance(given.options, list | tuple | None):
        raise ValueError("options must be a list")
    if given.range is not None and not (isinstance(given.range, list | tuple) and len(given.range) == 2):
        raise ValueError("range must be a lower and an upper bound")
    options: list[object] = [*(given.options or ())]
    if given.answer_model:
        return custom_shape(options)
    low, high = given.range or (None, None)
    try:
        return shape_of([given.type] if given.type else [], options, (low, high), zero_point=given.zero_point)
    except UnaskableError as why:
        raise ValueError(f"the question cannot be asked, because {why}") from None


def _outcome(value: object, kind: AnswerType) -> Any:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return None
    if kind.uninformed() is None:  # then its loss has no scale either
        raise ValueError(
            "there is no reward for an answer_model, or for a number without a range: omit outcome"
        )
    try:
        return read_outcome([*value] if isinstance(value, tuple | set) else value, kind.shape)
    except VoidError:
        return None
