"""A study's model: its driver, and the record of all that shapes its answers."""

import json
from typing import Any

from ...archive.base.text import HIDDEN
from ...archive.host import hermes
from ...archive.host.settings import Profile
from ..episode.secrets import Secrets
from ..models import driver_for
from ..models.configured import Configured
from ..models.endpoint import Endpoint
from ..models.interface import Driver, ModelSettings, SettingError, public_url
from ..options.sets import ModelChoice
from .definition import Definition


def choose(
    choice: ModelChoice, profile: Profile, tools: list[dict[str, Any]], *, inherited: Definition | None = None
) -> tuple[Driver, ModelSettings]:
    """Return a study's driver, and its settings as they are recorded. Raise ValueError or RuntimeError.

    The model and the settings of the `inherited` study hold wherever the choice is silent.
    """
    extra_body = None
    if inherited:
        recorded = inherited.model_settings
        driver = _inherit(choice, profile, inherited)
        if choice.provider in (None, recorded.requested_provider, inherited.provider):
            extra_body = recorded.extra_body
    else:
        driver = driver_for(choice, profile)
    if isinstance(driver, Configured):
        _fix_settings(driver, tools, extra_body)

    settings, secrets = driver.settings, Secrets(driver.secrets)
    body = json.loads(json.dumps(settings.extra_body, default=str))
    public = {"endpoint": secrets.hide_settings(settings.endpoint), "extra_body": secrets.hide_settings(body)}
    return driver, settings.model_copy(update=public)


def _fix_settings(
    driver: Configured, tools: list[dict[str, Any]], recorded_body: dict[str, Any] | None
) -> None:
    """Find what Hermes adds from its config, and hold every episode to that."""
    driver.is_for_a_study = True
    # Making an agent also shows whether Hermes takes this model at all.
    agent = driver.new_agent(tools)
    max_tokens, extra_body = agent.max_tokens, agent.extra_body
    agent.close()
    if recorded_body is not None:
        max_tokens = driver.settings.max_tokens
        # A secret was not recorded, so it has to come from this user's config.
        secret = {
            name: extra_body.get(name) for name in recorded_body if HIDDEN in json.dumps(recorded_body[name])
        }
        extra_body = recorded_body | secret
    reach = driver.route.reach()
    found = {
        "endpoint": public_url(str(reach["base_url"] or "")),
        "api": reach["api_mode"],
        "max_tokens": max_tokens,
        "extra_body": extra_body,
    }
    driver.route.settings = driver.settings.model_copy(update=found)


def _inherit(choice: ModelChoice, profile: Profile, study: Definition) -> Driver:
    recorded = study.model_settings
    if choice.base_url is None and not choice.provider and _was_asked_by_url(study, recorded):
        if HIDDEN in recorded.endpoint:
            raise SettingError("That study's model was at a URL that holds a secret. Give --base-url.")
        # It is sent no key. A study may be a stranger's, and a key goes only where its owner sends it.
        choice = choice.but(base_url=recorded.endpoint, api_key=None)
    if choice.base_url is None:
        return _inherit_from_config(choice, profile, study)

    then: dict[str, Any] = {
        "model": study.model,
        "temperature": recorded.temperature,
        "max_tokens": recorded.max_tokens,
        "reasoning": recorded.effort,
    }
    unset = {name: value for name, value in then.items() if getattr(choice, name) is None}
    driver = driver_for(choice.but(**unset), profile)
    for name in ("extra_body", "provider_routing", "service_tier"):
        if getattr(recorded, name):
            driver.warnings.append(f"That study's {name} is not sent to a --base-url.")
    return driver


def _was_asked_by_url(study: Definition, recorded: ModelSettings) -> bool:
    if study.provider != Endpoint.provider or recorded.requested_provider or not recorded.endpoint:
        return False
    # A config may also give a URL and no provider. It then has the key for that URL.
    in_config = hermes.config().get("model")
    if isinstance(in_config, dict) and not in_config.get("provider"):
        return public_url(str(in_config.get("base_url") or "")) != recorded.endpoint
    return True


def _inherit_from_config(choice: ModelChoice, profile: Profile, study: Definition) -> Driver:
    settings = study.model_settings.model_copy(update={"extra_body": None})
    provider = settings.requested_provider
    if provider in (None, "auto"):
        # "custom" may stand for any provider that the config has given a name.
        provider = None if study.provider == "custom" else study.provider
    driver = driver_for(choice.but(provider=choice.provider or provider), profile, settings, study.model)
    if not choice.provider and driver.provider != study.provider:
        raise SettingError(
            f"That study used the provider {study.provider}, and not {driver.provider}. "
            "Give --provider or --base-url."
        )
    return driver
