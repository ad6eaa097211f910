"""The driver for a model in Hermes's config. Hermes knows its provider's API, options and credentials."""

import asyncio
import re
import socket
from contextlib import suppress
from copy import deepcopy
from functools import partial
from typing import Any

from ...archive.base.dates import days_in
from ...pinning import bridge, context, replies, shapes
from ..threads import in_thread, started
from . import agent
from .agent import Agent
from .chunks import assembled
from .interface import Completion, Message, ProviderError
from .provider import Model, ModelChoice, ModelSettings, SettingError, configured_attempts


class Configured:
    def __init__(self, choice: ModelChoice, settings: ModelSettings | None = None) -> None:
        """`settings` take the place of the config's. Raises ValueError or UnreachableError."""
        agent.load()
        self.model = Model(choice, settings)
        self.name, self.provider = self.model.name, str(self.model.reach()["provider"])
        self.settings, self.attempts = self.model.settings, configured_attempts()

    @property
    def secrets(self) -> dict[str, Any]:
        reach = self.model.reach()
        return {"key": reach["api_key"], "url": reach["base_url"], "body": self.model.settings.extra_body}

    def agent(self, session_id: str, tools: list[dict[str, Any]]) -> Agent:
        # Hermes renames some of its own tools for a provider, or swaps them for the provider's.
        taken = {*context.tool_names(), *bridge.TOOLS} - {"backsearch", "backfetch"}
        if names := taken.intersection(tool["function"]["name"] for tool in tools):
            raise SettingError(f"Hermes already has a tool named {min(names)}. Give yours another name.")
        try:
            return Agent(session_id, self.model, tools)
        except ValueError as error:
            if isinstance(error, SettingError):
                raise
            raise ValueError(f"{error} With --base-url, a model is asked without Hermes.") from None

    async def connect(self, session_id: str, tools: list[dict[str, Any]]) -> "_AgentConnection":
        return await in_thread(_AgentConnection, self, session_id, tools)


class _AgentConnection:
    def __init__(self, driver: Configured, session_id: str, tools: list[dict[str, Any]]) -> None:
        self._model, self._make_agent = driver.model, partial(driver.agent, session_id, tools)
        self._key, self._agent = self._model.reach()["api_key"], self._make_agent()
        self._as_hermes_keeps: dict[int, Message] = {}
        """Replies, by their places among the messages."""
        self._client: Any = None
        self._sockets: list[socket.socket] = []
        self._streams, self._is_cancelled = True, False

    async def ask(self, messages: list[Message]) -> Completion:
        try:
            return await in_thread(self._ask, messages)
        except asyncio.CancelledError:
            self._is_cancelled = True
            self._agent.interrupt()
            self._hang_up()
            raise

    async def close(self) -> None:
        started(self._close)  # it is slow, and nothing waits for it

    def _close(self) -> None:
        if self._client:
            self._client.close()
        self._client = None
        self._agent.close()

    def _ask(self, messages: list[Message]) -> Completion:
        request = self._request(messages)
        try:
            if self._agent.api == "chat_completions":
                return self._chat(request)
            reply = self._agent.send(request)
        except ProviderError:
            raise
        except Exception as error:  # each provider's SDK has errors of its own
            failure = _as_failure(error)
            if not self._is_cancelled and self._mend(failure):
                return self._ask(messages)
            raise failure from None
        return self._completion(reply, len(messages))

    def _request(self, messages: list[Message]) -> dict[str, Any]:
        history = [deepcopy(self._as_hermes_keeps.get(n, each)) for n, each in enumerate(messages)]
        for call in (call for message in history for call in shapes.calls(message)):
            if call.arguments is None:  # a provider would refuse the whole request
                call.rewrite(call.name, {})
        request = self._agent.request(history)
        # A tool without a name is the provider's own, such as a search of today's web.
        kept = [tool for tool in shapes.tools(request) if shapes.tool_name(tool) or "cachePoint" in tool]
        shapes.set_tools(request, kept)
        ours = "\n".join(text.value for text in shapes.texts({"messages": messages}))
        if any(
            days_in(text.value) - days_in(ours) for text in shapes.texts(request) if text.value not in ours
        ):
            raise RuntimeError("it added a date to the request, so that was not sent")
        if (temperature := self._model.settings.temperature) is not None:
            shapes.set_temperature(request, temperature)
        return request

    def _chat(self, request: dict[str, Any]) -> Completion:
        if not self._client:
            self._client = self._agent.chat_client(request)
            with suppress(AttributeError):  # it is not OpenAI's
                self._client._client.event_hooks["request"].append(self._watch)
        if not self._streams:
            return assembled([self._client.chat.completions.create(**request)])
        stream = self._client.chat.completions.create(
            **request | {"stream": True, "stream_options": {"include_usage": True}}
        )
        try:
            return assembled(chunk for chunk in stream if self._goes_on())
        finally:
            stream.close()

    def _goes_on(self) -> bool:
        if self._is_cancelled:
            raise InterruptedError
        return True

    def _watch(self, request: Any) -> None:
        """Notes a request's socket, since shutting that is the only way to end a read from another thread."""

        def trace(event: str, info: dict[str, Any]) -> None:
            if event.endswith(("connect_tcp.complete", "start_tls.complete")):
                self._sockets.append(info["return_value"].get_extra_info("socket"))
                if self._is_cancelled:
                    self._hang_up()

        request.extensions["trace"] = trace

    def _hang_up(self) -> None:
        for each in self._sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def _mend(self, failure: ProviderError) -> bool:
        """Whether it can be sent in another way: whole, with a renewed token, or with another key."""
        if self._streams and failure.status in (400, 422) and re.search(r"\bstream", str(failure), re.I):
            self._streams = False
            return True
        if failure.status == 401 and (key := self._model.reach(afresh=True)["api_key"]) != self._key:
            self._close()
            self._key, self._agent = key, self._make_agent()
            return True
        pool = self._model.reach().get("credential_pool")
        if failure.status in (401, 402, 429) and pool and len(pool.entries()) > 1:
            self._client = None
            return self._agent.take_next_key(failure.status)
        return False

    def _completion(self, reply: Any, place: int) -> Completion:
        message: Message = {"role": "assistant", "content": replies.text_of(reply) or None}
        if refusal := replies.refusal_in(reply):
            message["refusal"] = refusal
        reason = replies.finish_reason(reply)
        if reason and (message["content"] or replies.calls_of(reply)):
            kept = self._as_hermes_keeps[place] = self._agent.as_message(reply)
            kept["content"] = message["content"] or ""
            for call in kept.get("tool_calls", ()):
                call["function"]["name"] = call["function"]["name"].removeprefix(shapes.OAUTH_PREFIX)
                own = {"id": call["id"], "type": "function", "function": dict(call["function"])}
                message.setdefault("tool_calls", []).append(own)
            if kept.get("reasoning"):
                message["reasoning_content"] = kept["reasoning"]
        return Completion(message, reason, shapes.field_of(reply, "usage"))


def _as_failure(error: Exception) -> ProviderError:
    response, said = getattr(error, "response", None), getattr(error, "body", None) or str(error)
    if isinstance(response, dict):  # Bedrock
        return ProviderError(said, response.get("ResponseMetadata", {}).get("HTTPStatusCode"))
    status = getattr(error, "status_code", None)
    return ProviderError(
        said or type(error).__name__,
        status if isinstance(status, int) else None,
        getattr(response, "headers", None),
    )
