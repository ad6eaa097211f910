"""One episode on its own, for a trainer or a harness."""

import asyncio
import math
import os
from copy import deepcopy
from datetime import date
from functools import partial
from typing import Any

from ...archive.host import settings
from ...archive.host.settings import Profile
from ..answers import answer_type
from ..answers.formats import UnaskableError, answer_format_of, custom_format
from ..answers.interface import AnswerFormat, AnswerType, VoidError
from ..models import driver_for
from ..models.endings import ending
from ..models.interface import Driver
from ..models.messages import Message
from ..models.threads import in_thread
from ..options.sets import EpisodeOptions, RunEpisodeOptions
from ..questions.moments import read_cutoff
from ..questions.outcomes import read_outcome
from ..questions.question import labelled
from . import user_code
from .defaults import with_episode_defaults
from .model_loop import ModelLoop
from .result import EpisodeResult
from .secrets import Secrets
from .state import EpisodeState, Setup

_UNNAMED_MODEL = "policy"
_CANNOT_MOVE = (
    "An Episode that has taken a step cannot be {how}, because its pin and its record belong to the process "
    "that ran it. Make the Episode in the process that steps it, and send its result() back."
)


class Episode:
    """One question under a pin. The caller asks the model; it runs the tools and judges.

    The keywords are those of `run_episode`, but for the ones that say how to reach a model.
    It raises ValueError for a bad argument, and RuntimeError for a bad setup.
    Until its first step it may be pickled, copied or carried across a fork, which gives a new episode.
    """

    def __init__(self, question: str, as_of: str | date, **options: Any) -> None:
        self._arguments = _EpisodeInput(question, as_of, EpisodeOptions.of(options))
        self._options = options
        self._state = self._arguments.new_state(settings.load(), None)
        self._process = os.getpid()

    def __reduce__(self) -> tuple[Any, ...]:
        if self._state.has_started:
            raise TypeError(_CANNOT_MOVE.format(how="pickled or copied"))
        return partial(type(self), **self._options), (self._arguments.question, self._arguments.as_of)

    @property
    def messages(self) -> list[Message]:
        """Return a copy of the conversation so far, in the form of the chat API. It only grows."""
        return deepcopy(self._state.messages)

    @property
    def tools(self) -> list[dict[str, Any]]:
        return deepcopy(self._state.tools)

    @property
    def done(self) -> bool:
        return self._state.end is not None

    def step(self, reply: Any, finish_reason: str | None = None) -> list[Message]:
        """Take an assistant message, and return what was added: it, and then any results or correction."""
        return deepcopy(self._state_to_step().step(reply, finish_reason))

    async def step_async(self, reply: Any, finish_reason: str | None = None) -> list[Message]:
        """Take a step without blocking the event loop. Cancelling it ends the episode."""
        state, loop = self._state_to_step(), asyncio.get_running_loop()
        try:
            return deepcopy(await in_thread(state.step, reply, finish_reason, loop))
        except asyncio.CancelledError:
            state.stop(ending("caller_cancelled"))
            raise

    def result(self) -> dict[str, Any]:
        """Return what `run_episode` returns. An episode that is not done is ended, and is not clean."""
        result = self._state.judged or self._state_in_this_process().result()
        return self._arguments.with_reward(self._state, result)

    def _state_to_step(self) -> EpisodeState:
        if self.done:
            raise RuntimeError("The episode is done, and takes no more replies.")
        return self._state_in_this_process()

    def _state_in_this_process(self) -> EpisodeState:
        """Return the state. A forked child gets its own, or its rows would mix with its parent's."""
        if self._process != os.getpid():
            if self._state.has_started:
                raise RuntimeError(_CANNOT_MOVE.format(how="carried across a fork"))
            self._state = self._arguments.new_state(self._state.setup.profile, None)
            self._process = os.getpid()
        return self._state


class _EpisodeInput:
    """A caller's arguments, once they have been checked. Making them raises ValueError."""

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
            profile=with_episode_defaults(profile),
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

    def with_reward(self, state: EpisodeState, result: EpisodeResult) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        if self.given.id is not None:
            fields["id"] = self.given.id
        fields |= result.model_dump(mode="json")
        fields["question"] = state.setup.secrets.hide(self.question)
        return fields | {"tools": deepcopy(state.tools), "reward": self._reward(result)}

    def _reward(self, result: EpisodeResult) -> float | None:
        if self.outcome is None or not result.is_rewarded:
            return None
        if result.forecast is None:
            return 0.0
        return 1 - self.kind.scores(result.forecast, self.outcome)[self.kind.loss]

    def _message(self) -> str:
        if self.given.message:
            return self.given.message
        if details := labelled(self.kind.shown()):
            return f"{self.question}\n\n{details}"
        return self.question


def run(question: str, as_of: str | date, options: dict[str, Any]) -> dict[str, Any]:
    arguments, loop = _prepared(question, as_of, RunEpisodeOptions.of(options))
    return arguments.with_reward(loop.state, loop.run())


async def run_async(question: str, as_of: str | date, options: dict[str, Any]) -> dict[str, Any]:
    arguments, loop = await in_thread(_prepared, question, as_of, RunEpisodeOptions.of(options))
    return arguments.with_reward(loop.state, await loop.run_async(asyncio.get_running_loop()))


def _prepared(question: str, as_of: str | date, given: RunEpisodeOptions) -> tuple[_EpisodeInput, ModelLoop]:
    arguments, profile = _EpisodeInput(question, as_of, given), settings.load()
    driver = driver_for(given, profile)
    return arguments, ModelLoop(arguments.new_state(profile, driver), driver)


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
