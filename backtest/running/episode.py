"""One episode on its own, for a trainer or a harness."""

import asyncio
from copy import deepcopy
from datetime import date
from typing import Any

from ...archive.host import settings
from ..drivers.choosing import driver_for
from ..drivers.provider import ModelChoice
from ..messages import Message
from ..result import EpisodeResult
from ..threads import in_thread
from .arguments import EpisodeArguments, Options, RunOptions
from .endings import End
from .episode_state import EpisodeState
from .model_loop import ModelLoop


class Episode:
    """One question under a pin, for a caller who asks the model. It runs the tools and judges the answer.

    The keywords are those of `run_episode`, but for the ones that say how to reach a model.
    Raises ValueError for a bad argument, and RuntimeError for a bad setup.
    """

    def __init__(self, question: str, as_of: str | date, **options: Any) -> None:
        self._arguments = EpisodeArguments(question, as_of, Options(**options))
        self._attempt = self._arguments.attempt(settings.load(), None)

    @property
    def messages(self) -> list[Message]:
        """A copy of the conversation so far, in the form of the chat API. It only grows."""
        return deepcopy(self._attempt.messages)

    @property
    def tools(self) -> list[dict[str, Any]]:
        return deepcopy(self._attempt.tools)

    @property
    def done(self) -> bool:
        return self._attempt.end is not None

    def step(self, reply: Any, finish_reason: str | None = None) -> list[Message]:
        """Takes an assistant message. Returns what it added: that reply, then any results or correction."""
        return deepcopy(self._attempt.step(self._checked(reply), finish_reason))

    async def step_async(self, reply: Any, finish_reason: str | None = None) -> list[Message]:
        """`step` for asyncio. Cancelling it ends the episode."""
        message, loop = self._checked(reply), asyncio.get_running_loop()
        try:
            return deepcopy(await in_thread(self._attempt.step, message, finish_reason, loop))
        except asyncio.CancelledError:
            self._attempt.stop(End("cancelled", "the caller cancelled it"))
            raise

    def result(self) -> dict[str, Any]:
        """What `run_episode` returns. An episode that is not done is ended by this, and is not clean."""
        return _result(self._arguments, self._attempt, self._attempt.played())

    def _checked(self, reply: Any) -> Any:
        if self.done:
            raise RuntimeError("The episode is done, and takes no more replies.")
        return reply


def run(question: str, as_of: str | date, options: dict[str, Any]) -> dict[str, Any]:
    arguments, play = _prepared(question, as_of, RunOptions(**options))
    return _result(arguments, play.attempt, play.run())


async def run_async(question: str, as_of: str | date, options: dict[str, Any]) -> dict[str, Any]:
    arguments, play = await in_thread(_prepared, question, as_of, RunOptions(**options))
    return _result(arguments, play.attempt, await play.run_async(asyncio.get_running_loop()))


def _prepared(question: str, as_of: str | date, given: RunOptions) -> tuple[EpisodeArguments, ModelLoop]:
    arguments, profile = EpisodeArguments(question, as_of, given), settings.load()
    driver = driver_for(ModelChoice(**{name: getattr(given, name) for name in ModelChoice._fields}), profile)
    return arguments, ModelLoop(arguments.attempt(profile, driver), driver)


def _result(arguments: EpisodeArguments, attempt: EpisodeState, played: EpisodeResult) -> dict[str, Any]:
    kind, outcome, name = arguments.kind, arguments.outcome, arguments.given.id
    reward = None
    if outcome is not None and played.counts:
        reward = 0.0 if played.forecast is None else 1 - kind.scores(played.forecast, outcome)[kind.loss]
    question = attempt.setup.secrets.hide_known(arguments.question)
    own = {"question": question, "tools": deepcopy(attempt.tools), "reward": reward}
    return ({} if name is None else {"id": name}) | played.model_dump(mode="json") | own
