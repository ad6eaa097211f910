"""The driver for a URL that speaks OpenAI's chat API. It needs no Hermes, and sends nothing of its config."""

from functools import cache
from typing import Any

import httpx

from ...backsearch_client import CONNECT_SECONDS, trusting
from .interface import Completion, Message, ProviderError
from .provider import ModelChoice, ModelSettings, SettingError, public_url

_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max", "ultra")

_trusting_once = cache(trusting)


class Endpoint:
    provider = "custom"
    attempts = 3

    def __init__(self, choice: ModelChoice, ca_bundles: tuple[str, ...]) -> None:
        """Raises SettingError."""
        try:
            url = httpx.URL(choice.base_url or "")
        except httpx.InvalidURL:
            url = httpx.URL()
        if url.scheme not in ("http", "https") or not url.host:
            raise SettingError("base_url must start with http:// or https://, and name a host.")
        if not choice.model:
            raise SettingError("base_url needs the name of its model too. Give model.")
        if (effort := choice.reasoning and choice.reasoning.strip().lower()) not in (None, *_EFFORTS):
            raise SettingError(f"reasoning must be one of {', '.join(_EFFORTS)}.")
        self._key = (choice.api_key or "no-key-required").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise SettingError("The key for base_url has an invisible or non-ASCII character in it.")
        self.name = choice.model
        thinking = {"enabled": False} if effort == "none" else {"enabled": True, "effort": effort}
        self.settings = ModelSettings(
            endpoint=public_url(str(url)),
            api="chat_completions",
            temperature=choice.temperature,
            reasoning=thinking if effort else None,
            max_tokens=choice.max_tokens,
            extra_body={},
        )
        # OpenAI's newer models take the limit only under this name, which other servers may ignore.
        limit = "max_completion_tokens" if url.host == "api.openai.com" else "max_tokens"
        options = {"temperature": choice.temperature, limit: choice.max_tokens, "reasoning_effort": effort}
        self._options = {name: value for name, value in options.items() if value is not None}
        self._url = url.copy_with(path=url.path.rstrip("/") + "/chat/completions")
        self._trust = _trusting_once(ca_bundles)

    @property
    def secrets(self) -> dict[str, Any]:
        in_query = [value for name, value in self._url.params.multi_items() if "version" not in name]
        return {"keys": [self._key, self._url.password, *in_query]}

    async def connect(self, session_id: str, tools: list[dict[str, Any]]) -> "_HttpConnection":
        client = httpx.AsyncClient(
            headers={"Authorization": f"Bearer {self._key}"},
            timeout=httpx.Timeout(None, connect=CONNECT_SECONDS),  # the episode has a time limit
            verify=self._trust,
        )
        body = {"model": self.name, **self._options} | ({"tools": tools} if tools else {})
        return _HttpConnection(client, self._url, body)


class _HttpConnection:
    def __init__(self, client: httpx.AsyncClient, url: httpx.URL, body: dict[str, Any]) -> None:
        self._client, self._url, self._body = client, url, body

    async def ask(self, messages: list[Message]) -> Completion:
        try:
            response = await self._client.post(self._url, json=self._body | {"messages": messages})
        except httpx.HTTPError as error:
            raise ProviderError(f"{type(error).__name__} {error}") from None
        try:
            body = response.json()
        except ValueError:
            body = response.text
        if not response.is_success:
            raise ProviderError(body, response.status_code, response.headers)
        match body:
            case {"choices": [{"message": dict(message)} as choice, *_]}:
                return Completion(message, choice.get("finish_reason"), body.get("usage"))
        raise ProviderError(body or "Its reply was empty.")

    async def close(self) -> None:
        await self._client.aclose()
