"""Carries an episode's messages to its model and back, with retries and a time limit."""

import asyncio
import itertools
import json
import random
from collections.abc import Callable
from contextlib import suppress

from ...archive.base.text import clip, encodable
from ...pinning import replies
from ..drivers.interface import Completion, Connection, Driver, Message, ProviderError
from ..drivers.provider import SettingError, UnreachableError
from ..endings import End, ending
from ..result import Cost, EpisodeResult
from ..threads import in_thread, started
from . import blame
from .episode_state import EpisodeState

ATTEMPTS_WHILE_LIMITED = 8
"""With their pauses, these outlast a limit by the minute."""
FIRST_PAUSE_SECONDS = 1.0
LONGEST_PAUSE_SECONDS = 120.0

_PASSING = frozenset({None, 408, 409, 425, 429, *range(500, 600)})


class ModelLoop:
    """Any thread may cancel it."""

    def __init__(
        self, attempt: EpisodeState, driver: Driver, notify: Callable[[str], None] | None = None
    ) -> None:
        self.attempt, self._driver, self._notify = attempt, driver, notify
        self._halted = self._failure = ""
        self._is_asking = True
        self._wake: Callable[[], object] = lambda: None

    @property
    def halted(self) -> str:
        """Why no other episode can succeed either, if that is so."""
        return self._halted or self.attempt.halted

    @property
    def waiting_for(self) -> str:
        if self._failure:
            return f"the model's provider, which last failed with {clip(self._failure, 100)}"
        if tool := self.attempt.own_calls.running:
            return f"your tool {tool}"
        return "the model" if self._is_asking else "the archive"

    def cancel(self, end: End | str) -> None:
        self.attempt.stop(ending("run_stopped") if isinstance(end, str) else end)
        with suppress(RuntimeError):  # its loop has closed
            self._wake()

    def run(self) -> EpisodeResult:
        """On another thread, since this one may have a running loop."""
        try:
            return started(lambda: asyncio.run(self.run_async(None))).result()
        except KeyboardInterrupt:
            self.cancel(ending("interrupted", error="KeyboardInterrupt"))
            raise

    async def run_async(self, tools_loop: asyncio.AbstractEventLoop | None) -> EpisodeResult:
        """Raises SettingError or UnreachableError if the model cannot be asked at all."""
        loop, seconds = asyncio.get_running_loop(), self.attempt.setup.timeout
        conversation = asyncio.create_task(self._converse(tools_loop))
        self._wake = lambda: loop.call_soon_threadsafe(conversation.cancel)
        timer = loop.call_later(seconds, self.cancel, ending("time_limit", seconds=seconds))
        try:
            await asyncio.wait([conversation])
        except asyncio.CancelledError:
            self.cancel(ending("caller_cancelled"))
            await asyncio.wait([conversation])  # until its request is closed
            started(self.attempt.played)
            raise
        finally:
            timer.cancel()
        if not conversation.cancelled():
            conversation.result()
        return self.attempt.judged or await in_thread(self.attempt.played)

    async def _converse(self, tools_loop: asyncio.AbstractEventLoop | None) -> None:
        attempt, connection = self.attempt, None
        try:
            connection = await self._driver.connect(attempt.session_id, attempt.tools)
            while not attempt.end:
                if completion := await self._ask(connection):
                    self._is_asking = False
                    await in_thread(
                        attempt.step, _as_sendable(completion.message), completion.finish_reason, tools_loop
                    )
        except (SettingError, UnreachableError):
            raise
        except Exception as error:  # one failure must not lose the other answers
            attempt.stop(ending("model_not_asked", error=type(error).__name__, cause=self._words(error)))
        finally:
            if connection:
                await connection.close()

    async def _ask(self, connection: Connection) -> Completion | None:
        """None if the episode has ended."""
        attempt, self._is_asking, hard_failures = self.attempt, True, 0
        for number in itertools.count(1):
            try:
                completion = await connection.ask(attempt.messages)
                attempt.tokens.add(Cost(**replies.tokens(completion.usage)))
                if not blame.is_models_own(completion):
                    raise blame.broken_off(completion.finish_reason)
            except ProviderError as error:
                hard_failures += error.status != 429
                is_last = hard_failures >= self._driver.attempts or number >= max(
                    ATTEMPTS_WHILE_LIMITED, self._driver.attempts
                )
                if end := self._end_after(error, is_last):
                    attempt.stop(end)
                    break
                usual = FIRST_PAUSE_SECONDS * 2 ** (number - 1) * random.uniform(0.75, 1.25)
                await asyncio.sleep(min(error.pause if error.pause > 0 else usual, LONGEST_PAUSE_SECONDS))
            else:
                self._failure = ""
                return completion
        return None

    def _end_after(self, error: ProviderError, is_last: bool) -> End | None:
        if end := blame.of_refusal(error, self.attempt.messages):
            return end
        self._failure = self._words(error)
        if self._notify:
            self._notify(f"The model's provider failed with {self._failure}")
        if error.status in (401, 402):
            self._halted = f"The model's provider refused the key or has no balance: {self._failure}"
        if is_last or error.status not in _PASSING:
            return ending(
                "provider_rate_limited" if error.status == 429 else "provider_failed", cause=self._failure
            )
        return None

    def _words(self, error: Exception) -> str:
        return clip(encodable(self.attempt.setup.secrets.hide(str(error))), 400)


def _as_sendable(message: Message) -> Message:
    """JSON allows a lone surrogate, which could not be sent back."""
    sendable: Message = json.loads(encodable(json.dumps(message, ensure_ascii=False)))
    return {"role": "assistant"} | sendable
