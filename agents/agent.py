"""A Hermes agent that has only the tools that we give it, and does nothing on the side."""

import gc
import json
import os
import ssl
import sys
import threading
from collections.abc import Callable
from copy import deepcopy
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

from ..host import hermes
from .models import browses
from .provider import Model

MAX_ATTEMPTS = 8
"""How often Hermes may try one request. With its pauses, that outlasts a limit by the minute."""

_preloading = threading.Lock()
_BROWSING_OPTIONS = ("plugins", "web_search_options", "search_parameters", "enable_search")


class SettingError(ValueError):
    """What was asked for cannot be sent to this model."""


class Ending(NamedTuple):
    completed: bool
    error: str
    has_overflowed: bool


class Agent:
    """One conversation. Raises SettingError, or ValueError if Hermes refuses the model."""

    def __init__(
        self, session_id: str, model: Model, schemas: list[dict[str, Any]], on_step: Callable[[], None]
    ) -> None:
        self._agent = agent = import_module("run_agent").AIAgent(
            **model.agent_options(),
            session_id=session_id,
            enabled_toolsets=["backsearch"] if schemas else [],
            # At its own limit, Hermes would send one more request, past the seal.
            max_iterations=10**6,
            skip_memory=True,
            skip_context_files=True,
            quiet_mode=True,
            step_callback=lambda *_: on_step(),
        )
        agent.compression_enabled, agent.suppress_status_output, agent.tool_delay = False, True, 0
        # Hermes would hide them behind its bridge, which is slow, or drop them from a replay that has no key.
        agent.tools = [{"type": "function", "function": deepcopy(schema)} for schema in schemas]
        agent.valid_tool_names = {schema["name"] for schema in schemas}
        agent._skip_mcp_refresh = True
        # The seal replaces Hermes's prompt, so making it would be wasted time.
        agent._cached_system_prompt = "The study's prompt goes here."
        self.usual_attempts: int = agent._api_max_retries
        agent._api_max_retries = max(self.usual_attempts, MAX_ATTEMPTS)
        self._history: list[dict[str, Any]] = []
        self._stream: dict[str, Any] = {}
        self._watch_streams()
        try:
            self._apply(model)
        except SettingError:
            self.close()
            raise

    @property
    def max_tokens(self) -> int | None:
        limit: int | None = self._agent.max_tokens
        return limit

    @property
    def extra_body(self) -> dict[str, Any]:
        return dict(self._agent.request_overrides.get("extra_body") or {})

    @property
    def reasoning(self) -> str:
        thoughts = (message.get("reasoning") for message in self._history)
        return "\n\n".join(each for each in thoughts if isinstance(each, str) and each)

    def stream_lacked_finish_reason(self) -> bool:
        """Of the latest request. A later Hermes reports such a stream as finished, if it gave its usage."""
        stream, self._stream = self._stream, {}
        return self._agent.api_mode == "chat_completions" and stream.get("finish_reason_seen") is False

    def ask(self, message: str) -> Ending:
        result = self._agent.run_conversation(message, conversation_history=self._history or None)
        self._history = result.get("messages") or self._history
        return Ending(
            completed=bool(result.get("completed") and not result.get("interrupted")),
            error=str(result.get("error") or ""),
            has_overflowed=bool(result.get("compaction_disabled") or result.get("compression_exhausted")),
        )

    def interrupt(self) -> None:
        self._agent.interrupt()

    def close(self) -> None:
        self._agent.clear_interrupt()  # the flag belongs to the thread, which may run another agent
        self._agent.close()

    def _watch_streams(self) -> None:
        begin = self._agent._stream_diag_init

        def keep() -> Any:
            self._stream = begin()
            return self._stream

        self._agent._stream_diag_init = keep

    def _apply(self, model: Model) -> None:
        agent, settings, choice = self._agent, model.settings, model.choice
        if browses(model.name):
            raise SettingError(f"{model.name} searches today's web by itself, which no pin can seal.")
        extra_body = self.extra_body
        if settings.extra_body is not None:
            agent.max_tokens, extra_body = settings.max_tokens, dict(settings.extra_body)
        if choice.base_url:  # the config's headers may hold a key
            agent._client_kwargs.pop("default_headers", None)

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
            if self._request() == self._request(reasoning_config=opposite):
                return "A reasoning effort"
        if choice.max_tokens is not None and self._request() == self._request(
            max_tokens=choice.max_tokens - 1
        ):
            return "This max_tokens"
        if choice.temperature is not None:
            request = json.loads(self._request())
            is_thinking = (request.get("thinking") or {}).get("type") in ("enabled", "adaptive")
            if is_thinking:
                return "A temperature, while reasoning is on,"
            if "temperature" in request or self._agent.provider == "openai-codex":
                return "A temperature"
        return None

    def _request(self, **changes: Any) -> str:
        before = {name: getattr(self._agent, name) for name in changes}
        vars(self._agent).update(changes)
        try:
            request = self._agent._build_api_kwargs([{"role": "user", "content": "?"}])
        finally:
            vars(self._agent).update(before)
        return json.dumps(request, default=str)


def preload() -> None:
    """Loads Hermes and its tools, ready for many episodes. Call it before making a Model."""
    with _preloading:
        _preload_once()


@cache
def _preload_once() -> None:
    # Left to build their reply types on first use, the SDKs race on threads, and a paid reply is lost.
    os.environ.setdefault("DEFER_PYDANTIC_BUILD", "false")
    import_module("run_agent")
    # Hermes collects garbage as its agents close. This keeps all of its own code out of that search.
    gc.freeze()
    _share_certificates()


def _share_certificates() -> None:
    """Hermes 0.19.0 loads the same file of certificates for each client, and makes several an episode."""
    guard = hermes.optional("agent.ssl_guard")
    if check := getattr(guard, "_validate_bundle_path", None):  # it reads them all for each agent too
        guard._validate_bundle_path = cache(check)
    create = ssl.create_default_context
    create_once, one_thread = cache(create), threading.Lock()

    def shared(*args: Any, **options: Any) -> ssl.SSLContext:
        # Anyone else might change the context that they get, and so change it for all.
        caller = sys._getframe(1)
        names = [frame.f_globals.get("__name__") for frame in (caller, caller.f_back) if frame]
        if {"agent.ssl_verify", "httpx._transports.default"}.isdisjoint(names):
            return create(*args, **options)
        with one_thread:
            return create_once(*args, **options)

    ssl.create_default_context = shared
