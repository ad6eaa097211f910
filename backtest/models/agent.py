"""Hermes's agent, used only for what it knows of providers. Its conversation loop never runs.

Every private name of the agent's is used here, and is checked before the first request.
"""

import json
from collections.abc import Callable, Collection
from copy import deepcopy
from typing import Any

from . import chat
from .chat_client import ChatClient
from .interface import NO_LIMIT, SettingError
from .internals import accepted, agent_class, as_expected, find, required, unknown_keywords
from .messages import Message
from .route import Route

CHAT_API = "chat_completions"

_NEEDED_FOR_CHAT = ("_create_request_openai_client",)
_NEEDED_FOR_OTHER_APIS = ("_build_assistant_message", "_get_transport", "_interruptible_streaming_api_call")
# These only save work, since nothing that they switch off reaches our requests.
_QUICK_START = {"enabled_toolsets": [], "skip_memory": True, "skip_context_files": True, "quiet_mode": True}
_BROWSING_OPTIONS = ("plugins", "web_search_options", "search_parameters", "enable_search")
# Hermes knows these services, and sets a limit for each in place of the service's own default.
_NEED_HERMES_LIMIT = ("kimi-coding", "kimi-coding-cn", "meta-ai", "nvidia", "qwen-oauth")
_A_QUESTION = [{"role": "user", "content": "?"}]


def check_class(route: Route) -> dict[str, Any]:
    """Return the keywords for this route's agent. Raise UnreachableError if Hermes lacks what it needs."""
    with as_expected():
        options = route.agent_options()
    _require_methods(agent_class(), options.get("api_mode", CHAT_API))
    needed = options.keys() - {"credential_pool"}
    options |= _QUICK_START | {"requested_provider": route.settings.requested_provider}
    return accepted(agent_class(), options, needed)


class Agent:
    """Serves one episode at a time. It and its client are slow to make, so a study's episodes reuse them."""

    def __init__(self, route: Route, tools: list[dict[str, Any]]) -> None:
        """Raise UnreachableError, or ValueError if the model cannot be used with these settings."""
        options = check_class(route)
        self.key = options["api_key"]
        self.warnings: list[str] = []
        self._provider = options.get("provider")
        self._agent: Any = None
        self.client: ChatClient | None = None
        try:
            with as_expected():
                self._agent = agent_class()(**options)
                self.api: str = self._agent.api_mode
                _require_methods(self._agent, self.api)
                self._find_optional_parts(route, options)
                self.begin("plan", tools)
                self._apply_settings(route)
                self.request(_A_QUESTION)  # whatever Hermes lacks shows now, before anything is paid for
        except Exception:
            self.close()
            raise

    @property
    def max_tokens(self) -> int | None:
        limit: int | None = self._agent.max_tokens
        return limit

    @property
    def extra_body(self) -> dict[str, Any]:
        return dict(self._agent.request_overrides.get("extra_body") or {})

    def begin(self, session_id: str, tools: list[dict[str, Any]]) -> None:
        """Take up an episode. Some providers are sent its id, by which they keep a cache."""
        self._agent.session_id = session_id
        self._agent.tools = deepcopy(tools)
        self._agent.suppress_status_output = True
        if self.client:
            self.client.forget_cookies()

    def request(self, messages: list[Message], max_tokens: int | None = None) -> dict[str, Any]:
        """Return what Hermes would send for these messages of the chat API, in the provider's own API."""
        history = [self._as_sent(message) for message in messages]
        if self._mark_for_cache:
            history = self._mark_for_cache(history)
        if self.api == CHAT_API:
            return self._chat_request(history, max_tokens)
        if max_tokens is None:
            request = self._build(history)
        else:
            request = self._build(history, max_tokens=max_tokens or None)
        if self._preflight:
            request = self._preflight(request)
        return request

    def new_client(self) -> ChatClient:
        """Return a client with the provider's key, headers and certificates."""
        create = self._agent._create_request_openai_client
        with as_expected():
            return ChatClient(create(**accepted(create, {"reason": "episode"})))

    def send(self, request: dict[str, Any]) -> Any:
        """Send a request in any API but the chat API, and return the reply."""
        return self._agent._interruptible_streaming_api_call(request)

    def as_message(self, reply: Any) -> Message:
        """Return a reply to `send` as Hermes keeps it, with any signed reasoning that has to be sent back."""
        normalised = self._agent._get_transport().normalize_response(reply)
        message: Message = self._agent._build_assistant_message(normalised, normalised.finish_reason)
        return message

    def take_next_key(self, status: int) -> bool:
        """Switch to another key of the config's pool, and tell whether there was one."""
        if not self._recover:
            return False
        try:
            has_recovered, _ = self._recover(status_code=status, has_retried_429=True)
        except TypeError:  # Hermes 0.22.2 passes any keyword on, so its signature shows nothing
            return False
        return bool(has_recovered)

    def interrupt(self) -> None:
        if interrupt := find(self._agent, "interrupt"):
            interrupt()

    def close(self) -> None:
        if self.client:
            self.client.close()
        if close := find(self._agent, "close"):
            close()

    def _find_optional_parts(self, route: Route, options: dict[str, Any]) -> None:
        agent = self._agent
        self._mark_for_cache = self._cache_marker()
        self._copy_reasoning = self._optional(
            agent, "_copy_reasoning_content_for_api", "reasoning is sent back just as the provider gave it"
        )
        self._preflight = self._recover = None
        if self.api != CHAT_API:
            required(agent._get_transport(), "normalize_response")
        if self.api == "codex_responses":
            self._preflight = self._optional(
                agent._get_transport(), "preflight_kwargs", "requests are sent without its last check"
            )
        if pool := route.reach()["credential_pool"]:
            self._recover = self._key_switcher(pool, is_given="credential_pool" in options)

    def _key_switcher(self, pool: Any, *, is_given: bool) -> Any:
        consequence = "only one key of your pool is used"
        entries = self._optional(pool, "entries", consequence)
        if not entries or len(entries()) < 2:
            return None
        if not is_given:
            return self._do_without("keyword credential_pool", consequence)
        keywords = ("status_code", "has_retried_429")
        return self._optional(self._agent, "_recover_with_credential_pool", consequence, keywords)

    def _cache_marker(self) -> Callable[[list[Message]], list[Message]] | None:
        agent = self._agent
        consequence = "prompts are not marked for caching, which can cost more"
        if not self._optional(agent, "_use_prompt_caching", consequence):
            return None
        keywords = {
            "cache_ttl": self._optional(agent, "_cache_ttl", consequence),
            "native_anthropic": self._optional(agent, "_use_native_cache_layout", consequence),
        }
        mark = self._optional("agent.prompt_caching", "apply_anthropic_cache_control", consequence, keywords)
        if not mark or None in keywords.values():
            return None
        return lambda history: mark(history, **keywords)

    def _optional(self, holder: Any, name: str, consequence: str, keywords: Collection[str] = ()) -> Any:
        """Return what has this name and takes these keywords. If nothing does, warn and return None."""
        found = find(holder, name)
        if found is None:
            return self._do_without(name, consequence)
        if keywords and (unknown := unknown_keywords(found, keywords)):
            return self._do_without(f"keyword {unknown[0]} in {name}", consequence)
        return found

    def _do_without(self, name: str, consequence: str) -> Any:
        self.warnings.append(f"This Hermes has no {name}, so {consequence}.")

    def _as_sent(self, message: Message) -> Message:
        sent = deepcopy(message)
        sent.pop("reasoning", None)
        sent.pop("finish_reason", None)
        if self._copy_reasoning:
            self._copy_reasoning(message, sent)
        if self.api == CHAT_API and message.get("reasoning_content"):
            sent["reasoning_content"] = message["reasoning_content"]  # a provider takes what it gave
        return sent

    def _chat_request(self, history: list[Message], max_tokens: int | None) -> dict[str, Any]:
        request = self._build(history)
        if max_tokens is not None:
            request["extra_body"] = dict(request.get("extra_body") or {})
            chat.set_limit(request["extra_body"], NO_LIMIT)
            chat.set_limit(request, max_tokens)
        elif self.max_tokens is None and self._provider not in _NEED_HERMES_LIMIT:
            # Hermes may reserve more than a server's whole context, or than the user's balance can buy.
            chat.set_limit(request, NO_LIMIT)
        return request

    def _build(self, history: list[Message], **changes: Any) -> dict[str, Any]:
        """Build a request while some of the agent's settings have other values."""
        before = {name: getattr(self._agent, name) for name in changes}
        vars(self._agent).update(changes)
        try:
            request: dict[str, Any] = self._agent._build_api_kwargs(history)
        finally:
            vars(self._agent).update(before)
        return request

    def _apply_settings(self, route: Route) -> None:
        agent, settings, choice = self._agent, route.settings, route.choice
        extra_body = self.extra_body
        if settings.extra_body is not None:
            agent.max_tokens = settings.max_tokens
            extra_body = dict(settings.extra_body)

        # extra_body would be laid over what a flag sets.
        for flag, fields in (
            (choice.temperature, ["temperature"]),
            (choice.max_tokens, [*chat.LIMIT_NAMES, "max_output_tokens"]),
            (choice.reasoning, ["reasoning", "reasoning_effort"]),
        ):
            if flag is not None:
                extra_body = {name: value for name, value in extra_body.items() if name not in fields}
        agent.request_overrides.pop("extra_body", None)
        if extra_body:
            agent.request_overrides["extra_body"] = extra_body
        for name in _BROWSING_OPTIONS:
            if extra_body.get(name) not in (None, False, []):
                raise SettingError(f"extra_body has {name}, with which the provider searches today's web.")
        if flag_name := self._ignored_flag(route):
            raise SettingError(f"{flag_name} cannot be sent to {route.name} through {self.api}.")

    def _ignored_flag(self, route: Route) -> str | None:
        """Name a flag that makes no difference to the request that Hermes would send."""
        choice, usual = route.choice, self._sample()
        if choice.reasoning is not None:
            opposite: dict[str, Any] = {"enabled": False}
            if route.settings.effort == "none":
                opposite = {"enabled": True, "effort": "high"}
            if usual == self._sample(reasoning_config=opposite):
                return "A reasoning effort"
        if choice.max_tokens is not None and usual == self._sample(max_tokens=choice.max_tokens - 1):
            return "This max_tokens"
        if choice.temperature is not None:
            if (usual.get("thinking") or {}).get("type") in ("enabled", "adaptive"):
                return "A temperature, while reasoning is on,"
            if "temperature" in usual or self._provider == "openai-codex":
                return "A temperature"
        return None

    def _sample(self, **changes: Any) -> Any:
        return json.loads(json.dumps(self._build(deepcopy(_A_QUESTION), **changes), default=str))


def _require_methods(agent: Any, api: str) -> None:
    names = _NEEDED_FOR_CHAT if api == CHAT_API else _NEEDED_FOR_OTHER_APIS
    for name in ("_build_api_kwargs", *names):
        required(agent, name)
