"""Chooses the driver for a model, and for a study records all that shapes that model's answers."""

import json
from typing import Any

from ...archive.base.text import HIDDEN
from ...archive.host import hermes
from ...archive.host.settings import Profile
from ...pinning import models
from ..episode.secrets import Secrets
from ..study.definition import Definition
from .agent import check_class
from .configured import Configured
from .endpoint import Endpoint
from .interface import Driver
from .provider import ModelChoice, ModelSettings, SettingError, UnreachableError, public_url


def driver_for(choice: ModelChoice, profile: Profile) -> Driver:
    """Return the driver for a choice. Raise ValueError or RuntimeError if there is none."""
    _check(choice)
    if choice.base_url is None:
        return _unless_it_browses(Configured(choice))
    named = choice._replace(model=choice.model or models.configured()[0])
    return _unless_it_browses(Endpoint(named, profile.ca_bundles))


def choose(
    choice: ModelChoice, profile: Profile, tools: list[dict[str, Any]], *, inherited: Definition | None = None
) -> tuple[Driver, ModelSettings]:
    """Return a study's driver, and its settings as they are recorded. Raise ValueError or RuntimeError.

    The model and the settings of the `inherited` study hold wherever the choice is silent.
    """
    extra_body = None
    if inherited:
        recorded = inherited.model_settings
        driver = _inherit(choice, profile, inherited, recorded)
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


def model_status() -> str:
    """Say whether studies can use the model in Hermes's config. The model is sent nothing."""
    if not hermes.is_installed():
        return "Hermes is not installed, so a study needs --base-url and --model."
    try:
        driver = Configured(ModelChoice())
        _unless_it_browses(driver)
        check_class(driver.route)
    except (ValueError, UnreachableError) as error:
        return f"Studies cannot use Hermes's model. {Secrets().hide(str(error))}"
    return f"Studies can use Hermes's model, {driver.name} ({driver.provider})."


def _check(choice: ModelChoice) -> None:
    if choice.api_key and not choice.base_url:
        raise SettingError("api_key is only for base_url.")
    if choice.provider and choice.base_url:
        raise SettingError("Give provider or base_url, and not both.")


def _unless_it_browses(driver: Driver) -> Driver:
    if models.browses(driver.name):
        raise SettingError(f"{driver.name} searches today's web by itself, past any pin.")
    return driver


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


def _inherit(choice: ModelChoice, profile: Profile, study: Definition, recorded: ModelSettings) -> Driver:
    _check(choice)
    if choice.base_url is None and not choice.provider and _was_asked_by_url(study, recorded):
        if HIDDEN in recorded.endpoint:
            raise SettingError("That study's model was at a URL that holds a secret. Give --base-url.")
        # It is sent no key. A study may be a stranger's, and a key goes only where its owner sends it.
        choice = choice._replace(base_url=recorded.endpoint)
    if choice.base_url is None:
        return _inherit_from_config(choice, study, recorded)

    then: dict[str, Any] = {
        "model": study.model,
        "temperature": recorded.temperature,
        "max_tokens": recorded.max_tokens,
        "reasoning": recorded.effort,
    }
    unset = {name: value for name, value in then.items() if getattr(choice, name) is None}
    driver = driver_for(choice._replace(**unset), profile)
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


def _inherit_from_config(choice: ModelChoice, study: Definition, recorded: ModelSettings) -> Driver:
    provider = recorded.requested_provider
    if provider in (None, "auto"):
        # "custom" may stand for any provider that the config has given a name.
        provider = None if study.provider == "custom" else study.provider
    driver = Configured(
        choice._replace(provider=choice.provider or provider),
        recorded.model_copy(update={"extra_body": None}),
        study.model,
    )
    if not choice.provider and driver.provider != study.provider:
        raise SettingError(
            f"That study used the provider {study.provider}, and not {driver.provider}. "
            "Give --provider or --base-url."
        )
    return _unless_it_browses(driver)
