"""One episode on its own, for a trainer or a harness."""

import asyncio
import os
from copy import deepcopy
from datetime import date
from functools import partial
from typing import Any

from ...archive.host import settings
from ..models.choosing import driver_for
from ..models.endings import ending
from ..models.messages import Message
from ..models.threads import in_thread
from ..options.sets import EpisodeOptions, RunEpisodeOptions
from .arguments import EpisodeArguments
from .model_loop import ModelLoop
from .result import EpisodeResult
from .state import EpisodeState

_CANNOT_MOVE = (
    "An Episode that has taken a step cannot be {how}, because its pin and its record belong to the process "
    "that ran it. Make the Episode in the process that steps it, and send its result() back."
)


class Episode:
    """An Episode is one question under a pin. The caller asks the model; it runs the tools and judges.

    The keywords are those of `run_episode`, but for the ones that say how to reach a model.
    It raises ValueError for a bad argument, and RuntimeError for a bad setup.
    Until its first step it may be pickled, copied or carried across a fork, which gives a new episode.
    """

    def __init__(self, question: str, as_of: str | date, **options: Any) -> None:
        self._arguments = EpisodeArguments(question, as_of, EpisodeOptions.of(options))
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
        return _for_the_caller(self._arguments, self._state, result)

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


def run(question: str, as_of: str | date, options: dict[str, Any]) -> dict[str, Any]:
    arguments, state, loop = _prepared(question, as_of, RunEpisodeOptions.of(options))
    return _for_the_caller(arguments, state, loop.run())


async def run_async(question: str, as_of: str | date, options: dict[str, Any]) -> dict[str, Any]:
    arguments, state, loop = await in_thread(_prepared, question, as_of, RunEpisodeOptions.of(options))
    return _for_the_caller(arguments, state, await loop.run_async(asyncio.get_running_loop()))


def _prepared(
    question: str, as_of: str | date, given: RunEpisodeOptions
) -> tuple[EpisodeArguments, EpisodeState, ModelLoop]:
    arguments, profile = EpisodeArguments(question, as_of, given), settings.load()
    driver = driver_for(given, profile)
    state = arguments.new_state(profile, driver)
    return arguments, state, ModelLoop(state, driver)


def _for_the_caller(
    arguments: EpisodeArguments, state: EpisodeState, result: EpisodeResult
) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    if arguments.given.id is not None:
        fields["id"] = arguments.given.id
    fields |= result.model_dump(mode="json")
    fields["question"] = state.setup.secrets.hide(arguments.question)
    fields["tools"] = deepcopy(state.tools)
    fields["reward"] = _reward(arguments, result)
    return fields


def _reward(arguments: EpisodeArguments, result: EpisodeResult) -> float | None:
    if arguments.outcome is None or not result.is_rewarded:
        return None
    if result.forecast is None:
        return 0.0
    kind = arguments.kind
    return 1 - kind.scores(result.forecast, arguments.outcome)[kind.loss]
