"""Which model an episode asks, and how: as `hermes chat` would, unless the user says otherwise."""

import inspect
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from pydantic import BaseModel

from ...archive.host import hermes
from ...pinning import models

_RUNTIME_SECONDS = 60
_USUAL_ATTEMPTS = 3
_RUNTIME = ("provider", "base_url", "api_key", "api_mode", "credential_pool")
_NO_KEY = "no-key-required"
_ROUTING = {
    "only": "providers_allowed",
    "ignore": "providers_ignored",
    "order": "providers_order",
    "sort": "provider_sort",
    "require_parameters": "provider_require_parameters",
    "data_collection": "provider_data_collection",
}


class UnreachableError(RuntimeError):
    pass


class SettingError(ValueError):
    """What was asked for cannot be sent to this model."""


class ModelChoice(NamedTuple):
    """What the user has asked for. Whatever is None is left to Hermes's config."""

    model: str | None = None
    provider: str | None = None
    temperature: float | None = None
    reasoning: str | None = None
    max_tokens: int | None = None
    base_url: str | None = None
    api_key: str | None = None


class ModelSettings(BaseModel, frozen=True):
    """All that shapes a model's answers, beside its name. These names are part of a study's format."""

    endpoint: str = ""
    api: str = ""
    requested_provider: str | None = None
    temperature: float | None = None
    reasoning: dict[str, Any] | None = None
    max_tokens: int | None = None
    service_tier: str | None = None
    provider_routing: dict[str, Any] = {}
    min_coding_score: float | None = None
    extra_body: dict[str, Any] | None = None
    """None leaves this, and a max_tokens of None, to what a new agent finds in Hermes's config."""


class Model:
    """A model and the way to it. That is slow to find, but may hold a token that expires."""

    def __init__(self, choice: ModelChoice, settings: ModelSettings | None = None) -> None:
        """`settings` take the place of the config's. Raises ValueError or UnreachableError."""
        name, provider = models.configured()
        self.choice, self.name = choice, choice.model or name
        self._route: dict[str, Any] = {"requested": choice.provider or provider or None}
        if not self.name:
            raise UnreachableError("Hermes has no model in its config. Name one, or run `hermes model`.")
        if not settings:
            self._follow_alias()
        self._runtime, self._found_at = self._find(), time.monotonic()
        if not settings:
            self.name = _as_the_provider_spells(self.name, self._runtime["provider"])
            settings = _configured(self.name)
        flags = {
            "temperature": choice.temperature,
            "reasoning": None if choice.reasoning is None else _effort(choice.reasoning),
            "max_tokens": choice.max_tokens,
            "requested_provider": self._route["requested"],
        }
        self.settings = settings.model_copy(update={k: v for k, v in flags.items() if v is not None})

    def reach(self, *, afresh: bool = False) -> dict[str, Any]:
        if afresh or time.monotonic() - self._found_at > _RUNTIME_SECONDS:
            self._runtime, self._found_at = self._find(), time.monotonic()
        return self._runtime

    def agent_options(self) -> dict[str, Any]:
        settings, reach = self.settings, self.reach()
        options = {_ROUTING[name]: value for name, value in settings.provider_routing.items()}
        if "requested_provider" in inspect.signature(import_module("run_agent").AIAgent).parameters:
            options["requested_provider"] = settings.requested_provider
        return options | {
            **reach,
            "model": self.name,
            "reasoning_config": settings.reasoning,
            "max_tokens": settings.max_tokens,
            "service_tier": settings.service_tier,
            "request_overrides": _tier_overrides(self.name, settings.service_tier, reach),
            "openrouter_min_coding_score": settings.min_coding_score,
        }

    def _follow_alias(self) -> None:
        """A later Hermes lets a model's name stand for a provider and a model."""
        resolve = getattr(import_module("hermes_cli.model_switch"), "resolve_startup_model_route", None)
        config = hermes.config()
        if route := resolve and resolve(
            self.name,
            explicit_provider=self.choice.provider or "",
            current_provider=self._route["requested"] or "",
            user_providers=config.get("providers"),
            custom_providers=config.get("custom_providers"),
        ):
            self.name = route.model
            self._route = {
                "requested": self.choice.provider or route.provider or self._route["requested"],
                "explicit_base_url": route.base_url or None,
                "explicit_api_key": route.api_key or None,
            }

    def _find(self) -> dict[str, Any]:
        try:
            providers = import_module("hermes_cli.runtime_provider")
            found = providers.resolve_runtime_provider(**self._route, target_model=self.name)
        except Exception as error:
            raise UnreachableError(f"Hermes cannot reach the model: {error}") from error
        # Each of these is a program that makes requests of its own.
        is_a_program = urlsplit(str(found.get("base_url") or "")).scheme not in ("", "http", "https")
        if is_a_program or found.get("api_mode") == "codex_app_server" or found.get("provider") == "moa":
            raise UnreachableError(
                "This provider asks its models past the seal. Choose another with `hermes model`."
            )
        if not found.get("api_key") and "openrouter.ai" in str(found.get("base_url")):
            raise UnreachableError("Hermes has no key for the model's provider. Run `hermes model`.")
        return {name: found.get(name) for name in _RUNTIME} | {"api_key": found.get("api_key") or _NO_KEY}


def unsupported(private_name: str) -> UnreachableError:
    return UnreachableError(
        f"This Hermes is not supported, because it has no {private_name}. Upgrade the plugin, or reach the "
        "model with --base-url."
    )


def configured_attempts() -> int:
    given = str((hermes.config().get("agent") or {}).get("api_max_retries"))
    return max(1, int(given)) if given.isdecimal() else _USUAL_ATTEMPTS


def public_url(url: str) -> str:
    """Without its query or its user's name and password."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}".rstrip("/")


def _configured(model: str) -> ModelSettings:
    config = hermes.config()
    routing = config.get("provider_routing") or {}
    score = None
    with suppress(TypeError, ValueError):
        if model == "openrouter/pareto-code":  # Hermes sends it for no other
            score = float((config.get("openrouter") or {}).get("min_coding_score", ""))
    limit = os.environ.get("HERMES_MAX_TOKENS", "").strip() if _chat_reads_max_tokens() else ""
    return ModelSettings(
        reasoning=import_module("hermes_constants").resolve_reasoning_config(config, model),
        max_tokens=int(limit) if limit.isdecimal() else None,
        service_tier=_tier(str((config.get("agent") or {}).get("service_tier") or "")),
        provider_routing={name: routing[name] for name in _ROUTING if routing.get(name)},
        min_coding_score=score if score is not None and 0 <= score <= 1 else None,
    )


@cache
def _chat_reads_max_tokens() -> bool:
    """Later releases dropped the variable, and only their source shows it."""
    chat = Path(inspect.getfile(import_module("hermes_constants"))).with_name("cli.py")
    return b"HERMES_MAX_TOKENS" in chat.read_bytes()


def _as_the_provider_spells(model: str, provider: str) -> str:
    names = import_module("hermes_cli.model_normalize")
    if not hasattr(names, "_AGGREGATOR_PROVIDERS"):
        raise unsupported("_AGGREGATOR_PROVIDERS")
    is_reseller = provider in names._AGGREGATOR_PROVIDERS
    return model if is_reseller else names.normalize_model_for_provider(model, provider) or model


def _effort(word: str) -> dict[str, Any]:
    constants = import_module("hermes_constants")
    effort: dict[str, Any] | None = constants.parse_reasoning_effort(word)
    if effort is None:
        raise ValueError(f"reasoning must be one of none, {', '.join(constants.VALID_REASONING_EFFORTS)}.")
    return effort


def _tier(word: str) -> str | None:
    if tiers := hermes.optional("agent.fast_mode"):
        tier: str | None = tiers.parse_service_tier(word)
        return tier
    return "priority" if word.strip().lower() in ("fast", "priority", "on") else None


def _tier_overrides(model: str, tier: str | None, reach: Mapping[str, Any]) -> Any:
    tiers = hermes.optional("agent.fast_mode")
    if tier not in (tiers.STATIC_TIERS if tiers else ("priority",)):
        return None
    more = {"provider": reach["provider"], "base_url": reach["base_url"], "tier": tier} if tiers else {}
    return import_module("hermes_cli.models").resolve_fast_mode_overrides(model, **more)
