"""The driver for a model in Hermes's config. Hermes knows its provider's API, options and credentials."""

import asyncio
import re
import time
import warnings
from collections import deque
from typing import Any

from ...archive.base.dates import days_in
from ...archive.base.deadline import is_out_of_threads
from ...pinning import bridge, context, replies, shapes
from ..options.sets import ModelChoice
from . import blame, chat
from .agent import CHAT_API, Agent
from .chat_client import ChatClient
from .interface import (
    GOES_ON,
    Completion,
    ModelSettings,
    ProviderError,
    SettingError,
    UnreachableError,
    stalled,
)
from .internals import agent_class, as_expected
from .messages import Message, storable
from .route import Route, configured_attempts
from .threads import in_background, in_thread

_ABOUT_STREAMS = re.compile(r"\bstream", re.IGNORECASE)
# Hermes decides by the status how long a key of its pool rests, and some providers give a misleading one.
_POOLS_STATUSES = {"provider_key_rejected": 401, "provider_balance_empty": 402, "provider_rate_limited": 429}


class Configured:
    def __init__(
        self, choice: ModelChoice, settings: ModelSettings | None = None, recorded_name: str | None = None
    ) -> None:
        """Prefer a study's settings and name to the config's. Raise ValueError or UnreachableError."""
        agent_class()
        with as_expected():
            self.route = Route(choice, settings, recorded_name)
        self.name = self.route.name
        self.provider = str(self.route.reach()["provider"])
        self.attempts = configured_attempts()
        self.warnings: list[str] = []
        self.has_new_limit_name = False
        self.is_for_a_study = False
        """A study shows the warnings itself, and closes the driver, which can therefore keep agents."""
        self._idle: deque[Agent] = deque()

    @property
    def settings(self) -> ModelSettings:
        return self.route.settings

    @property
    def secrets(self) -> dict[str, Any]:
        reach = self.route.reach()
        return {"key": reach["api_key"], "url": reach["base_url"], "body": self.settings.extra_body}

    async def connect(
        self, session_id: str, tools: list[dict[str, Any]], stall_seconds: float
    ) -> "_AgentConnection":
        return await in_thread(_AgentConnection, self, session_id, tools, stall_seconds)

    def close(self) -> None:
        self.is_for_a_study = False
        while self._idle:
            self._idle.pop().close()

    def new_agent(self, tools: list[dict[str, Any]]) -> Agent:
        # Hermes renames some of its own tools for a provider, or swaps them for the provider's.
        taken = {*context.tool_names(), *bridge.TOOLS} - {"backsearch", "backfetch"}
        if names := taken.intersection(tool["function"]["name"] for tool in tools):
            raise SettingError(f"Hermes already has a tool named {min(names)}. Give yours another name.")
        try:
            agent = Agent(self.route, tools)
        except SettingError:
            raise
        except ValueError as error:
            raise ValueError(f"{error} With --base-url, a model is asked without Hermes.") from None
        self.warnings = agent.warnings
        if not self.is_for_a_study:
            for sentence in agent.warnings:
                warnings.warn(sentence, RuntimeWarning, stacklevel=1)
        return agent

    def lend(self, session_id: str, tools: list[dict[str, Any]]) -> Agent:
        try:
            agent = self._idle.pop()
        except IndexError:
            agent = self.new_agent(tools)
        if agent.key != self.route.reach()["api_key"]:  # its token has been renewed
            agent.close()
            agent = self.new_agent(tools)
        agent.begin(session_id, tools)
        return agent

    def take_back(self, agent: Agent) -> None:
        if self.is_for_a_study:
            self._idle.append(agent)
        else:
            in_background(agent.close)


class _AgentConnection:
    def __init__(
        self, driver: Configured, session_id: str, tools: list[dict[str, Any]], stall_seconds: float
    ) -> None:
        self._driver = driver
        self._session_id = session_id
        self._tools = tools
        self._stall_seconds = stall_seconds
        self._agent = driver.lend(session_id, tools)
        self._replies: list[tuple[int, Message, Message]] = []
        """Outside the chat API, a reply must be sent back with more than the episode keeps of it."""
        self._streams = True
        self._sent_max_tokens = False
        self._has_failed = False
        self._has_renewed = False

    async def ask(self, messages: list[Message], max_tokens: int | None = None) -> Completion:
        try:
            if self._agent.api == CHAT_API:
                return await self._ask_in_chat_api(messages, max_tokens)
            return await in_thread(self._ask_in_other_api, messages, max_tokens)
        except asyncio.CancelledError:
            self._has_failed = True
            self._agent.interrupt()
            self._hang_up()
            raise
        except (SettingError, UnreachableError, _AddedDateError):
            raise
        except Exception as error:  # each provider's SDK has errors of its own
            self._has_failed = True
            if is_out_of_threads(error):
                raise
            failure = _as_failure(error)
        if await in_thread(self._find_another_way, failure):
            return await self.ask(messages, max_tokens)
        raise failure

    async def close(self) -> None:
        if self._has_failed:  # Hermes remembers interrupts and failures, which no other episode may inherit
            in_background(self._agent.close)
        else:
            self._driver.take_back(self._agent)

    def _request(self, messages: list[Message], max_tokens: int | None) -> dict[str, Any]:
        history = list(messages)
        for place, message, as_hermes_keeps in reversed(self._replies):
            # A reply that was asked for again, or only as a test, is not in the conversation.
            if messages[place : place + 1] == [message]:
                history[place] = as_hermes_keeps
        request = self._agent.request([chat.with_valid_calls(each) for each in history], max_tokens)
        # A tool without a name is the provider's own, such as a search of today's web.
        kept = [tool for tool in shapes.tools(request) if shapes.tool_name(tool) or "cachePoint" in tool]
        shapes.set_tools(request, kept)
        _refuse_added_dates(request, messages)
        if self._driver.settings.temperature is not None:
            shapes.set_temperature(request, self._driver.settings.temperature)
        return request

    async def _ask_in_chat_api(self, messages: list[Message], max_tokens: int | None) -> Completion:
        client = self._agent.client = self._agent.client or await in_thread(self._agent.new_client)
        client.last_chunk_at = None
        reply = asyncio.ensure_future(in_thread(self._send, client, messages, max_tokens))
        try:
            if self._streams:
                await self._watch_for_a_stall(reply, client)
            completion = await reply
        finally:
            reply.cancel()
        chat.make_sendable(completion.message, len(messages))
        return completion

    def _send(self, client: ChatClient, messages: list[Message], max_tokens: int | None) -> Completion:
        request = self._request(messages, max_tokens)
        if self._driver.has_new_limit_name:
            chat.use_new_limit_name(request)
        self._sent_max_tokens = "max_tokens" in request
        return client.send(request, streamed=self._streams)

    async def _watch_for_a_stall(self, reply: asyncio.Future[Completion], client: ChatClient) -> None:
        """Wait for the reply while chunks come. A router's comments do not count."""
        sent_at = time.monotonic()
        while not reply.done():
            if client.last_chunk_at is None:  # a busy server's queue, or unseen reasoning, comes first
                since, allowed = sent_at, 2 * self._stall_seconds
            else:
                since, allowed = client.last_chunk_at, self._stall_seconds
            left = since + allowed - time.monotonic()
            if left <= 0:
                self._hang_up()
                raise stalled(allowed)
            await asyncio.wait([reply], timeout=min(left, self._stall_seconds))

    def _hang_up(self) -> None:
        if client := self._agent.client:
            self._agent.client = None
            client.hang_up()
            in_background(client.close)

    def _ask_in_other_api(self, messages: list[Message], max_tokens: int | None) -> Completion:
        """Ask through Hermes's own call, which also gives up on a stream that stalls."""
        reply = self._agent.send(self._request(messages, max_tokens))
        if error := shapes.field_of(reply, "error"):
            raise ProviderError({name: shapes.field_of(error, name) for name in ("code", "message")})
        reason = replies.finish_reason(reply)
        if reason is None:  # its stream broke off
            self._has_failed = True
        if reason == "completed" and replies.is_only_a_step(reply):
            reason = GOES_ON
        message: Message = {"role": "assistant", "content": replies.answer_text(reply) or None}
        if refusal := replies.refusal_in(reply):
            message["refusal"] = refusal
        if reason == GOES_ON or (reason and (message["content"] or replies.calls_of(reply))):
            kept = self._agent.as_message(reply)
            kept["content"] = message["content"] or ""
            _copy_calls_and_reasoning(kept, message)
            self._replies.append((len(messages), storable(message), kept))
        return Completion(message, reason, shapes.field_of(reply, "usage"))

    def _find_another_way(self, failure: ProviderError) -> bool:
        """Tell whether the request can now be sent differently: renamed, whole, or with another key."""
        if self._agent.api == CHAT_API and failure.status in (400, 422):
            if self._sent_max_tokens and chat.wants_new_limit_name(failure):
                self._driver.has_new_limit_name = True
                return True
            if self._streams and _ABOUT_STREAMS.search(failure.words):
                self._streams = False
                return True
        code = blame.ending_of(failure)
        if code == "provider_key_rejected" and self._renew_key():
            return True
        if code in _POOLS_STATUSES and self._agent.take_next_key(_POOLS_STATUSES[code]):
            self._hang_up()
            return True
        return False

    def _renew_key(self) -> bool:
        """Take a token that Hermes has renewed. That is tried once, since a pool may rotate for ever."""
        if self._has_renewed or self._driver.route.reach(afresh=True)["api_key"] == self._agent.key:
            return False
        self._has_renewed = True
        self._agent.close()
        self._agent = self._driver.lend(self._session_id, self._tools)
        return True


class _AddedDateError(RuntimeError):
    pass


def _refuse_added_dates(request: dict[str, Any], messages: list[Message]) -> None:
    texts = [text.value for text in shapes.texts({"messages": messages})]
    ours = "\n".join([*texts, *map(replies.reasoning_in, messages)])
    for text in shapes.texts(request):
        if text.value not in ours and days_in(text.value) - days_in(ours):
            raise _AddedDateError("it added a date to the request, so that was not sent")


def _copy_calls_and_reasoning(kept: Message, message: Message) -> None:
    for call in kept.get("tool_calls", ()):
        call["function"]["name"] = call["function"]["name"].removeprefix(shapes.OAUTH_PREFIX)
        plain_call = {"id": call["id"], "type": "function", "function": dict(call["function"])}
        message.setdefault("tool_calls", []).append(plain_call)
    if kept.get("reasoning"):
        message["reasoning_content"] = kept["reasoning"]


def _as_failure(error: Exception) -> ProviderError:
    if isinstance(error, ProviderError):
        return error
    response = getattr(error, "response", None)
    if isinstance(response, dict):  # Bedrock
        return ProviderError(str(error), response.get("ResponseMetadata", {}).get("HTTPStatusCode"))
    said = getattr(error, "body", None)
    if said and isinstance(said, str):  # the SDK has taken it out of the provider's JSON
        said = {"error": said}
    said = said or str(error) or type(error).__name__
    return ProviderError(said, getattr(error, "status_code", None), getattr(response, "headers", None))
