"""Hermes's agent, used only for what it knows of providers. Its conversation loop never runs.

Each private name of the agent's is used only here, and is checked before the first request.
"""

import json
import threading
from copy import deepcopy
from importlib import import_module
from typing import Any

from ...archive.host import hermes
from .provider import Model, SettingError, UnreachableError, unsupported

_PRIVATE_NAMES = (
    "_build_api_kwargs",
    "_build_assistant_message",
    "_cache_ttl",
    "_copy_reasoning_content_for_api",
    "_create_request_openai_client",
    "_get_transport",
    "_interruptible_streaming_api_call",
    "_is_copilot_url",
    "_recover_with_credential_pool",
    "_sanitize_tool_calls_for_strict_api",
    "_should_sanitize_tool_calls",
    "_use_native_cache_layout",
    "_use_prompt_caching",
)
_BROWSING_OPTIONS = ("plugins", "web_search_options", "search_parameters", "enable_search")

_loading = threading.Lock()


def load() -> Any:
    """Hermes's class of agents. Importing it also loads Hermes's .env and its tools."""
    if not hermes.is_installed():
        raise UnreachableError(
            "Hermes is not installed in this Python, so it has no model. Give base_url and model."
        )
    with _loading:
        return import_module("run_agent").AIAgent


class Agent:
    """For one conversation. Raises UnreachableError, or ValueError if the model cannot be used so."""

    def __init__(self, session_id: str, model: Model, tools: list[dict[str, Any]]) -> None:
        self._agent = agent = load()(
            **model.agent_options(),
            session_id=session_id,
            enabled_toolsets=[],
            skip_memory=True,
            skip_context_files=True,
            quiet_mode=True,
        )
        agent.tools, agent.suppress_status_output = deepcopy(tools), True
        try:
            if missing := [name for name in _PRIVATE_NAMES if not hasattr(agent, name)]:
                raise unsupported(missing[0])
            self._apply(model)
        except Exception:
            agent.close()
            raise
        self.api: str = agent.api_mode

    @property
    def max_tokens(self) -> int | None:
        limit: int | None = self._agent.max_tokens
        return limit

    @property
    def extra_body(self) -> dict[str, Any]:
        return dict(self._agent.request_overrides.get("extra_body") or {})

    def request(self, messages: list[dict[str, Any]]) -> dict[str, Any]:
        """What Hermes would send for these messages of the chat API, in the provider's own API."""
        agent, sent = self._agent, []
        for message in messages:
            sent.append(copy := deepcopy(message))
            copy.pop("reasoning", None)
            copy.pop("finish_reason", None)
            agent._copy_reasoning_content_for_api(message, copy)
            if self.api == "chat_completions" and message.get("reasoning_content"):
                copy["reasoning_content"] = message["reasoning_content"]  # a provider takes what it gave
            if agent._should_sanitize_tool_calls():
                agent._sanitize_tool_calls_for_strict_api(copy, model=agent.model)
        if agent._use_prompt_caching:
            sent = import_module("agent.prompt_caching").apply_anthropic_cache_control(
                sent, cache_ttl=agent._cache_ttl, native_anthropic=agent._use_native_cache_layout
            )
        request: dict[str, Any] = agent._build_api_kwargs(sent)
        if self.api == "codex_responses":
            request = agent._get_transport().preflight_kwargs(
                request, allow_stream=False, is_github_responses=agent._is_copilot_url()
            )
        return request

    def chat_client(self, request: dict[str, Any]) -> Any:
        """An OpenAI client, or one like it, with the provider's key, headers and certificates."""
        return self._agent._create_request_openai_client(reason="episode", api_kwargs=request)

    def send(self, request: dict[str, Any]) -> Any:
        """In any API but the chat API."""
        return self._agent._interruptible_streaming_api_call(request)

    def as_message(self, reply: Any) -> dict[str, Any]:
        """A reply to `send` as Hermes keeps it, with any signed reasoning that has to be sent back."""
        normalised = self._agent._get_transport().normalize_response(reply)
        message: dict[str, Any] = self._agent._build_assistant_message(normalised, normalised.finish_reason)
        return message

    def take_next_key(self, status: int) -> bool:
        """From the config's pool of keys. False if there is no other."""
        return bool(self._agent._recover_with_credential_pool(status_code=status, has_retried_429=True)[0])

    def interrupt(self) -> None:
        self._agent.interrupt()

    def close(self) -> None:
        self._agent.close()

    def _apply(self, model: Model) -> None:
        agent, settings, choice = self._agent, model.settings, model.choice
        extra_body = self.extra_body
        if settings.extra_body is not None:
            agent.max_tokens, extra_body = settings.max_tokens, dict(settings.extra_body)

        # extra_body would be laid over what a flag sets.
        for flag, fields in (
            (choice.temperature, ["temperature"]),
            (choice.max_tokens, ["max_tokens", "max_completion_tokens", "max_output_tokens"]),
            (choice.reasoning, ["reasoning", "reasoning_effort"]),
        ):
            extra_body = {k: v for k, v in extra_body.items() if flag is None or k not in fields}
        agent.request_overrides.pop("extra_body", None)
        if extra_body:
            agent.request_overrides["extra_body"] = extra_body
        if browsing := [name for name in _BROWSING_OPTIONS if extra_body.get(name) not in (None, False, [])]:
            raise SettingError(f"extra_body has {browsing[0]}, with which the provider searches today's web.")
        if flag_name := self._dropped(model):
            raise SettingError(f"{flag_name} cannot be sent to {model.name} through {agent.api_mode}.")

    def _dropped(self, model: Model) -> str | None:
        """A flag that makes no difference to the request that Hermes would send."""
        choice = model.choice
        if choice.reasoning is not None:
            is_off = not (model.settings.reasoning or {}).get("enabled")
            opposite = {"enabled": True, "effort": "high"} if is_off else {"enabled": False}
            if self._probe() == self._probe(reasoning_config=opposite):
                return "A reasoning effort"
        if choice.max_tokens is not None and self._probe() == self._probe(max_tokens=choice.max_tokens - 1):
            return "This max_tokens"
        if choice.temperature is not None:
            request = json.loads(self._probe())
            is_thinking = (request.get("thinking") or {}).get("type") in ("enabled", "adaptive")
            if is_thinking:
                return "A temperature, while reasoning is on,"
            if "temperature" in request or self._agent.provider == "openai-codex":
                return "A temperature"
        return None

    def _probe(self, **changes: Any) -> str:
        before = {name: getattr(self._agent, name) for name in changes}
        vars(self._agent).update(changes)
        try:
            request = self._agent._build_api_kwargs([{"role": "user", "content": "?"}])
        finally:
            vars(self._agent).update(before)
        return json.dumps(request, default=str)
