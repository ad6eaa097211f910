"""Carries an episode's messages to its model and back, with retries and a time limit."""

import asyncio
import random
from collections.abc import Callable
from contextlib import suppress

from ...archive.base.deadline import is_out_of_threads
from ...archive.base.text import clip
from ...pinning import replies
from ..models import blame, truncation
from ..models.blame import Blame
from ..models.cost import Cost
from ..models.endings import End, ending, raised
from ..models.interface import Completion, Connection, Driver, ProviderError, SettingError, UnreachableError
from ..models.messages import Message, read_message
from ..models.threads import in_background, in_thread, started
from .result import EpisodeResult
from .state import EpisodeState

ATTEMPTS_WHILE_LIMITED = 8
"""This many attempts, with their pauses, outlast a limit by the minute."""
FIRST_PAUSE_SECONDS = 1.0
LONGEST_PAUSE_SECONDS = 120.0
STALL_SHARE = 1 / 6
"""A reply that has begun may be silent for this share of the episode's time limit."""

_MAX_CHANGES_OF_LIMIT = 2
_HALTS = {
    "provider_key_rejected": "The model's provider refused the key",
    "provider_balance_empty": "The model's account has no balance, or has reached a spending limit",
}


class ModelLoop:
    """Runs one episode to its end. Any thread may cancel it."""

    def __init__(
        self, state: EpisodeState, driver: Driver, notify: Callable[[str], None] | None = None
    ) -> None:
        """`notify` hears of the provider's failures, including those that pass."""
        self.state = state
        self._driver = driver
        self._notify = notify
        self._halted = ""
        self._last_failure = ""
        self._is_asking = True
        self._counts = truncation.PromptCounts(state.tools)
        self._wake: Callable[[], object] = lambda: None

    @property
    def halted(self) -> str:
        """Say why no other episode can succeed either, if that is so."""
        return self._halted or self.state.halted

    @property
    def waiting_for(self) -> str:
        if self._last_failure:
            return f"the model's provider, which last failed with {clip(self._last_failure, 100)}"
        if tool := self.state.user_calls.running:
            return f"your tool {tool}"
        if self._is_asking:
            return "the model"
        return "the archive"

    def cancel(self, end: End) -> None:
        self.state.stop(end)
        with suppress(RuntimeError):  # its loop has closed
            self._wake()

    def run(self) -> EpisodeResult:
        """Run the episode on another thread, since this one may have a running loop."""
        try:
            return started(lambda: asyncio.run(self.run_async(None))).result()
        except KeyboardInterrupt:
            self.cancel(ending("interrupted", error="KeyboardInterrupt"))
            raise
        except Exception as error:
            return self._result_without_a_thread(error)

    async def run_async(self, tools_loop: asyncio.AbstractEventLoop | None) -> EpisodeResult:
        """Run the episode. Raise SettingError or UnreachableError if the model cannot be asked at all."""
        loop, seconds = asyncio.get_running_loop(), self.state.setup.timeout
        conversation = asyncio.create_task(self._converse(tools_loop))
        self._wake = lambda: loop.call_soon_threadsafe(conversation.cancel)
        timer = loop.call_later(seconds, self.cancel, ending("time_limit", seconds=seconds))
        try:
            await asyncio.wait([conversation])
        except asyncio.CancelledError:
            self.cancel(ending("caller_cancelled"))
            await asyncio.wait([conversation])  # until its request is closed
            in_background(self.state.result)
            raise
        finally:
            timer.cancel()
        if not conversation.cancelled():
            conversation.result()
        try:
            return self.state.judged or await in_thread(self.state.result)
        except Exception as error:
            return self._result_without_a_thread(error)

    def _result_without_a_thread(self, error: Exception) -> EpisodeResult:
        if not is_out_of_threads(error):
            raise error
        self.cancel(ending("out_of_threads"))
        return self.state.result()

    async def _converse(self, tools_loop: asyncio.AbstractEventLoop | None) -> None:
        state, connection = self.state, None
        try:
            stall_seconds = STALL_SHARE * state.setup.timeout
            connection = await self._driver.connect(state.session_id, state.tools, stall_seconds)
            while not state.end:
                self._is_asking = True
                outcome = await self._ask(connection, state.messages)
                if end := await self._check_the_context(connection, outcome):
                    state.stop(end)
                elif isinstance(outcome, End):
                    state.stop(outcome)
                elif end := await self._check_for_a_cut(connection, outcome):
                    state.stop(end)
                else:
                    self._is_asking = False
                    await in_thread(state.step, outcome.message, outcome.finish_reason, tools_loop)
        except (SettingError, UnreachableError):
            raise
        except Exception as error:  # one failure must not lose the other answers
            state.stop(raised("model_not_asked", error, cause=self._words(error)))
        finally:
            if connection:
                await connection.close()

    async def _ask(self, connection: Connection, messages: list[Message]) -> Completion | End:
        """Return the model's reply, or else how the episode ends for want of one."""
        max_tokens: int | None = None
        refusals_of_limit: list[tuple[Blame, ProviderError]] = []
        failures: list[Blame] = []
        while True:
            try:
                completion = await connection.ask(messages, max_tokens)
                self.state.tokens.add(_used_by(completion))
                blame.check_reply(completion)
                break
            except ProviderError as error:
                reserved = self._driver.settings.max_tokens if max_tokens is None else max_tokens
                found = blame.of_error(error, messages, reserved)
                if self._may_change_limit(found, max_tokens, len(refusals_of_limit)):
                    refusals_of_limit.append((found, error))
                    max_tokens = found.max_tokens
                    continue
                failures.append(found)
                if not (found.may_pass and self._may_try_again(failures)):
                    return self._end_for(found, error)
                self._report(error)
                await asyncio.sleep(_pause_after(error, len(failures)))

        self._last_failure = ""
        if refusals_of_limit and blame.cut_short_by(completion) == "out_of_tokens":
            # It had only the room that was left, in the user's balance or in the context.
            found, refusal = refusals_of_limit[-1]
            if found.code != "provider_balance_empty":
                found = blame.of_full_context(messages)
            return self._end_for(found, refusal)
        return completion

    def _may_change_limit(self, found: Blame, last_sent: int | None, changes: int) -> bool:
        if found.max_tokens in (None, last_sent) or changes >= _MAX_CHANGES_OF_LIMIT:
            return False
        # A balance that cannot buy the replies that the user has asked for is as good as empty.
        return found.code != "provider_balance_empty" or self._driver.settings.max_tokens is None

    def _may_try_again(self, failures: list[Blame]) -> bool:
        attempts = self._driver.attempts
        hard_failures = [each for each in failures if each.code != "provider_rate_limited"]
        return len(hard_failures) < attempts and len(failures) < max(ATTEMPTS_WHILE_LIMITED, attempts)

    async def _check_the_context(self, connection: Connection, outcome: Completion | End) -> End | None:
        """Return the end of an episode that has outgrown its context, if that cannot hold even one result."""
        if not (self.state.setup.can_be_redone and _has_outgrown(outcome)):
            return None
        if not (shortened := blame.with_one_result(self.state.messages)):
            return None
        if shortened != self.state.messages:
            outcome = await self._ask(connection, shortened)
        if _has_outgrown(outcome):
            return ending("context_too_small")
        if isinstance(outcome, End) and outcome.stop == "failed":
            return outcome
        return None

    async def _check_for_a_cut(self, connection: Connection, completion: Completion) -> End | None:
        """Return the end of an episode whose server did not show the model the whole conversation."""
        messages, used = self.state.messages, _used_by(completion)
        if not self._counts.is_in_doubt(messages, used):
            return None
        test = await self._ask(connection, truncation.padded(messages))
        if isinstance(test, End):
            # A server that refuses too long a prompt does not cut one.
            if test.stop == "no_answer" or test.code in ("question_too_long", "request_too_large"):
                return None
            return test
        if not self._counts.proves_a_cut(used, _used_by(test)):
            return None
        characters = sum(len(read_message(message).text) for message in messages)
        return ending("prompt_truncated", tokens=used.input_tokens, characters=characters)

    def _end_for(self, found: Blame, error: ProviderError) -> End:
        cause = self._words(error)
        end = ending(found.code, cause=cause, limit=found.limit)
        if end.stop == "failed":
            self._report(error)
        if found.code in _HALTS:
            self._halted = f"{_HALTS[found.code]}: {cause}"
        return end

    def _report(self, error: ProviderError) -> None:
        self._last_failure = self._words(error)
        if self._notify:
            self._notify(f"The model's provider failed with {self._last_failure}")

    def _words(self, error: Exception) -> str:
        return self.state.setup.secrets.words_of(error, 400)


def _has_outgrown(outcome: Completion | End) -> bool:
    if isinstance(outcome, End):
        return outcome.code == "context_outgrown"
    return blame.cut_short_by(outcome) == "context_outgrown"


def _used_by(completion: Completion) -> Cost:
    return Cost(**replies.tokens(completion.usage))


def _pause_after(error: ProviderError, failures: int) -> float:
    seconds = error.pause
    if seconds <= 0:
        seconds = FIRST_PAUSE_SECONDS * 2 ** (failures - 1) * random.uniform(0.75, 1.25)
    return min(seconds, LONGEST_PAUSE_SECONDS)
