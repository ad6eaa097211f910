"""Finds the model in Hermes's config, its settings and the way to it, as `hermes chat` would."""

import os
import time
from typing import Any
from urllib.parse import urlsplit

from ...archive.host import hermes
from ...pinning import models
from ..options.sets import ModelChoice
from .interface import NO_KEY, ModelSettings, UnreachableError, reasoning_for
from .internals import accepted, find, required

_REACH_SECONDS = 60
_USUAL_ATTEMPTS = 3
_REACH = ("provider", "base_url", "api_mode", "credential_pool")
_AGENTS_NAMES_FOR_ROUTING = {
    "only": "providers_allowed",
    "ignore": "providers_ignored",
    "order": "providers_order",
    "sort": "provider_sort",
    "require_parameters": "provider_require_parameters",
    "data_collection": "provider_data_collection",
}


class Route:
    """The way to a model is slow to find, but may hold a token that expires."""

    def __init__(
        self, choice: ModelChoice, settings: ModelSettings | None, recorded_name: str | None
    ) -> None:
        """Prefer a study's settings and name to the config's. Raise ValueError or UnreachableError."""
        name, provider = models.configured()
        self.choice = choice
        self.name = choice.model or recorded_name or name
        self._wanted: dict[str, Any] = {"requested": choice.provider or provider or None}
        if not self.name:
            raise UnreachableError("Hermes has no model in its config. Name one, or run `hermes model`.")
        is_as_typed = self.name != recorded_name
        if is_as_typed:
            self._follow_alias()
        self._reach, self._found_at = self._find(), time.monotonic()
        if is_as_typed:
            self.name = _as_the_provider_spells(self.name, self._reach["provider"])
        flags = {
            "temperature": choice.temperature,
            "reasoning": reasoning_for(choice.reasoning),
            "max_tokens": choice.max_tokens,
            "requested_provider": self._wanted["requested"],
        }
        given = {name: value for name, value in flags.items() if value is not None}
        self.settings = (settings or _settings_in_config(self.name)).model_copy(update=given)

    def reach(self, *, afresh: bool = False) -> dict[str, Any]:
        """Return the provider's name, address, API and credentials."""
        if afresh or time.monotonic() - self._found_at > _REACH_SECONDS:
            self._reach, self._found_at = self._find(), time.monotonic()
        return self._reach

    def agent_options(self) -> dict[str, Any]:
        """Return those of an agent's keywords that say which model it asks, and how."""
        settings, reach = self.settings, self.reach()
        options = {
            **reach,
            "model": self.name,
            "reasoning_config": settings.reasoning,
            "max_tokens": settings.max_tokens,
            "service_tier": settings.service_tier,
            "request_overrides": _tier_overrides(self.name, settings.service_tier, reach),
            "openrouter_min_coding_score": settings.min_coding_score,
        }
        for name, value in settings.provider_routing.items():
            options[_AGENTS_NAMES_FOR_ROUTING[name]] = value
        return {name: value for name, value in options.items() if value is not None}

    def _follow_alias(self) -> None:
        """Follow a name that stands for a provider and a model, as Hermes 0.22.2 allows."""
        resolve = find("hermes_cli.model_switch", "resolve_startup_model_route")
        if not resolve:
            return
        config = hermes.config()
        keywords = {
            "explicit_provider": self.choice.provider or "",
            "current_provider": self._wanted["requested"] or "",
            "user_providers": config.get("providers"),
            "custom_providers": config.get("custom_providers"),
        }
        alias = resolve(self.name, **accepted(resolve, keywords))
        if alias:
            self.name = alias.model
            self._wanted = {
                "requested": self.choice.provider or alias.provider or self._wanted["requested"],
                "explicit_base_url": alias.base_url or None,
                "explicit_api_key": alias.api_key or None,
            }

    def _find(self) -> dict[str, Any]:
        resolve = required("hermes_cli.runtime_provider", "resolve_runtime_provider")
        needed = [name for name, value in self._wanted.items() if value]
        keywords = accepted(resolve, self._wanted | {"target_model": self.name}, needed)
        try:
            found = resolve(**keywords)
        except Exception as error:
            raise UnreachableError(f"Hermes cannot reach the model: {error}") from error
        base_url = str(found.get("base_url") or "")
        # Each of these is a program that makes requests of its own.
        is_a_program = urlsplit(base_url).scheme not in ("", "http", "https")
        if is_a_program or found.get("api_mode") == "codex_app_server" or found.get("provider") == "moa":
            raise UnreachableError(
                "This provider asks its models past the pin. Choose another with `hermes model`."
            )
        if not found.get("api_key") and "openrouter.ai" in base_url:
            raise UnreachableError("Hermes has no key for the model's provider. Run `hermes model`.")
        return {name: found.get(name) for name in _REACH} | {"api_key": found.get("api_key") or NO_KEY}


def configured_attempts() -> int:
    given = str(_agent_section().get("api_max_retries"))
    if given.isdecimal():
        return max(1, int(given))
    return _USUAL_ATTEMPTS


def _agent_section() -> dict[str, Any]:
    return hermes.config().get("agent") or {}


def _settings_in_config(model: str) -> ModelSettings:
    routing = hermes.config().get("provider_routing") or {}
    limit = os.environ.get("HERMES_MAX_TOKENS", "").strip()
    return ModelSettings(
        reasoning=_reasoning_in_config(model),
        max_tokens=int(limit) if limit.isdecimal() else None,
        service_tier=_tier_in_config(),
        provider_routing={name: routing[name] for name in _AGENTS_NAMES_FOR_ROUTING if routing.get(name)},
        min_coding_score=_coding_score_in_config(model),
    )


def _reasoning_in_config(model: str) -> Any:
    section = _agent_section()
    if section.get("reasoning_effort") in (None, "") and not section.get("reasoning_overrides"):
        return None
    return required("hermes_constants", "resolve_reasoning_config")(hermes.config(), model)


def _coding_score_in_config(model: str) -> float | None:
    if model != "openrouter/pareto-code":  # Hermes sends it for no other
        return None
    try:
        score = float((hermes.config().get("openrouter") or {}).get("min_coding_score", ""))
    except (TypeError, ValueError):
        return None
    return score if 0 <= score <= 1 else None


def _as_the_provider_spells(model: str, provider: str) -> str:
    """Return the name to record. If this Hermes cannot say, its agent still respells what it sends."""
    resellers = find("hermes_cli.model_normalize", "_AGGREGATOR_PROVIDERS")
    respell = find("hermes_cli.model_normalize", "normalize_model_for_provider")
    if resellers is None or not respell or provider in resellers:
        return model
    return str(respell(model, provider) or model)


def _tier_in_config() -> Any:
    word = str(_agent_section().get("service_tier") or "").strip().lower()
    if not word:
        return None
    if parse := find("agent.fast_mode", "parse_service_tier"):
        return parse(word)
    if word in ("fast", "priority", "on"):
        return "priority"
    return None


def _tier_overrides(model: str, tier: str | None, reach: dict[str, Any]) -> Any:
    if not tier or tier not in (find("agent.fast_mode", "STATIC_TIERS") or ("priority",)):
        return None
    resolve = required("hermes_cli.models", "resolve_fast_mode_overrides")
    keywords = {"provider": reach["provider"], "base_url": reach["base_url"], "tier": tier}
    return resolve(model, **accepted(resolve, keywords))
