"""The driver for a URL that speaks OpenAI's chat API. It needs no Hermes, and sends nothing of its config."""

import asyncio
import json
from functools import cache
from typing import Any

import httpx

from ...backsearch_client import CONNECT_SECONDS, trusting
from ..options.sets import ModelChoice
from . import chat
from .interface import (
    NO_KEY,
    Completion,
    ModelSettings,
    ProviderError,
    SettingError,
    public_url,
    reasoning_for,
    stalled,
)
from .messages import Message

# llama.cpp answers 500 to a history that it cannot parse.
_MAY_REFUSE_A_HISTORY = (400, 422, 500)

_trusting_once = cache(trusting)


class Endpoint:
    provider = "custom"
    attempts = 3

    def __init__(self, choice: ModelChoice, ca_bundles: tuple[str, ...]) -> None:
        """Check the choice, and raise SettingError if it cannot be used."""
        url = _checked_url(choice.base_url or "")
        if not choice.model:
            raise SettingError("base_url needs the name of its model too. Give model.")
        self.key = (choice.api_key or NO_KEY).strip()
        if not (self.key.isascii() and self.key.isprintable()):
            raise SettingError("The key for base_url has an invisible or non-ASCII character in it.")
        self.name = choice.model
        self.warnings: list[str] = []
        self.settings = ModelSettings(
            endpoint=public_url(str(url)),
            api="chat_completions",
            temperature=choice.temperature,
            reasoning=reasoning_for(choice.reasoning),
            max_tokens=choice.max_tokens,
            extra_body={},
        )
        self.url = url.copy_with(path=url.path.rstrip("/") + "/chat/completions")
        # Other servers may ignore the new name, so they get it only once they have asked for it.
        self.has_new_limit_name = url.host == "api.openai.com"
        self.trust = _trusting_once(ca_bundles)

    @property
    def secrets(self) -> dict[str, Any]:
        in_query = [value for name, value in self.url.params.multi_items() if "version" not in name]
        return {"keys": [self.key, self.url.password, *in_query]}

    async def connect(
        self, session_id: str, tools: list[dict[str, Any]], stall_seconds: float
    ) -> "_HttpConnection":
        return _HttpConnection(self, tools, stall_seconds)

    def close(self) -> None:
        """Do nothing, since each episode has a client of its own."""


class _HttpConnection:
    def __init__(self, endpoint: Endpoint, tools: list[dict[str, Any]], stall_seconds: float) -> None:
        self._endpoint = endpoint
        self._client = httpx.AsyncClient(
            headers={"Authorization": f"Bearer {endpoint.key}"},
            # A reply that is not streamed is silent until it is whole, and the episode has a time limit.
            timeout=httpx.Timeout(None, connect=CONNECT_SECONDS),
            verify=endpoint.trust,
        )
        self._tools = tools
        self._stall_seconds = stall_seconds
        # A trainer's server knows a rollout by its messages, so they go back unchanged unless it refuses.
        self._needs_valid_calls = False

    async def ask(self, messages: list[Message], max_tokens: int | None = None) -> Completion:
        body = self._body(messages, max_tokens)
        try:
            completion = await self._post(body)
        except ProviderError as error:
            self._learn_from(error, messages)
            if self._body(messages, max_tokens) == body:
                raise
            return await self.ask(messages, max_tokens)
        chat.make_sendable(completion.message, len(messages))
        return completion

    async def close(self) -> None:
        await self._client.aclose()

    def _body(self, messages: list[Message], max_tokens: int | None) -> dict[str, Any]:
        settings = self._endpoint.settings
        options = {
            "model": self._endpoint.name,
            "temperature": settings.temperature,
            "max_tokens": settings.max_tokens,
            "reasoning_effort": settings.effort,
            "tools": self._tools or None,
            "messages": messages,
        }
        body = {name: value for name, value in options.items() if value is not None}
        if self._needs_valid_calls:
            body["messages"] = [chat.with_valid_calls(message) for message in messages]
        if max_tokens is not None:
            chat.set_limit(body, max_tokens)
        if self._endpoint.has_new_limit_name:
            chat.use_new_limit_name(body)
        return body

    def _learn_from(self, error: ProviderError, messages: list[Message]) -> None:
        if chat.wants_new_limit_name(error):
            self._endpoint.has_new_limit_name = True
        elif error.status in _MAY_REFUSE_A_HISTORY:
            self._needs_valid_calls = any(chat.with_valid_calls(each) != each for each in messages)

    async def _post(self, body: dict[str, Any]) -> Completion:
        try:
            async with self._client.stream("POST", self._endpoint.url, json=body) as response:
                text = await self._text_of(response)
        except httpx.HTTPError as error:
            raise ProviderError(f"{type(error).__name__} {error}") from None
        try:
            reply = json.loads(text)
        except json.JSONDecodeError:
            reply = text
        except (ValueError, RecursionError) as error:
            # Only a call's arguments can be so deep, or so long a number.
            reply = {"error": f"Failed to parse tool call: {error}"}
        if not response.is_success:
            raise ProviderError(reply, response.status_code, response.headers)
        return chat.whole(reply)

    async def _text_of(self, response: httpx.Response) -> str:
        parts = []
        now = asyncio.get_running_loop().time
        try:
            async with asyncio.timeout(self._stall_seconds) as limit:
                async for part in response.aiter_text():
                    parts.append(part)
                    limit.reschedule(now() + self._stall_seconds)
        except TimeoutError:
            raise stalled(self._stall_seconds) from None
        return "".join(parts)


def _checked_url(text: str) -> httpx.URL:
    try:
        url = httpx.URL(text)
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise SettingError("base_url must start with http:// or https://, and name a host.")
    return url
