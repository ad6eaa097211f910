"""Chooses the driver for a model, and for a study records all that shapes that model's answers."""

import json
from typing import Any

from ...archive.base.text import HIDDEN
from ...archive.host.settings import Profile
from ...pinning import models
from ..definition import Definition
from ..secrets import Secrets
from .configured import Configured
from .endpoint import Endpoint
from .interface import Driver
from .provider import ModelChoice, ModelSettings, SettingError, public_url


def driver_for(choice: ModelChoice, profile: Profile, settings: ModelSettings | None = None) -> Driver:
    """Raises ValueError or RuntimeError."""
    if choice.api_key and not choice.base_url:
        raise SettingError("api_key is only for base_url.")
    if choice.provider and choice.base_url:
        raise SettingError("Give provider or base_url, and not both.")
    driver: Driver
    if choice.base_url is None:
        driver = Configured(choice, settings)
    else:
        driver = Endpoint(choice._replace(model=choice.model or models.configured()[0]), profile.ca_bundles)
    if models.browses(driver.name):
        raise SettingError(f"{driver.name} searches today's web by itself, which no pin can seal.")
    return driver


def choose(
    choice: ModelChoice,
    profile: Profile,
    tools: list[dict[str, Any]],
    existing: Definition | None,
    replayed: Definition | None,
) -> tuple[Driver, ModelSettings | None]:
    """A study's driver, and its settings as they are recorded. Raises ValueError or RuntimeError."""
    is_of_format_1 = existing and not existing.model_settings
    wanted = None
    if replayed:
        recorded = replayed.model_settings or ModelSettings()
        is_elsewhere = choice.provider not in (None, recorded.requested_provider, replayed.provider)
        wanted = None if is_elsewhere else recorded.extra_body
        driver = _as_replayed(choice, profile, replayed, recorded)
    else:
        driver = driver_for(choice, profile, ModelSettings() if is_of_format_1 else None)

    settings = driver.settings
    if isinstance(driver, Configured):
        # Making an agent finds what Hermes adds from its config, and whether it takes this model at all.
        agent = driver.agent("plan", tools)
        max_tokens, extra_body = agent.max_tokens, agent.extra_body
        agent.close()
        if wanted is not None:
            max_tokens = settings.max_tokens
            extra_body = {
                name: extra_body.get(name) if HIDDEN in json.dumps(value) else value
                for name, value in wanted.items()
            }
        reach = driver.model.reach()
        found = {"endpoint": public_url(str(reach["base_url"] or "")), "api": reach["api_mode"]}
        if not is_of_format_1:
            settings = driver.model.settings = settings.model_copy(
                update=found | {"max_tokens": max_tokens, "extra_body": extra_body}
            )
    if is_of_format_1 and (choice.temperature, choice.reasoning, choice.max_tokens) == (None, None, None):
        return driver, None
    secrets, body = Secrets(driver.secrets), json.loads(json.dumps(settings.extra_body, default=str))
    public = {"endpoint": secrets.hide(settings.endpoint), "extra_body": secrets.hide_settings(body)}
    return driver, settings.model_copy(update=public)


def _as_replayed(
    choice: ModelChoice, profile: Profile, replayed: Definition, recorded: ModelSettings
) -> Driver:
    """The recorded endpoint is never used: this user's key must go only where they themselves send it."""
    choice = choice._replace(model=choice.model or replayed.model)
    if choice.base_url:
        effort = recorded.reasoning and recorded.reasoning.get("effort", "none")
        then: dict[str, Any] = {
            "temperature": recorded.temperature,
            "max_tokens": recorded.max_tokens,
            "reasoning": effort,
        }
        unset = {name: value for name, value in then.items() if getattr(choice, name) is None}
        return driver_for(choice._replace(**unset), profile)
    provider = recorded.requested_provider
    if provider in (None, "auto"):  # "custom" may stand for any that the config has given a name
        provider = None if replayed.provider == "custom" else replayed.provider
    own = choice._replace(provider=choice.provider or provider)
    driver = driver_for(own, profile, recorded.model_copy(update={"extra_body": None}))
    if not choice.provider and driver.provider != replayed.provider:
        raise ValueError(
            f"That study used the provider {replayed.provider}, and not {driver.provider}. "
            "Give --provider or --base-url."
        )
    return driver
