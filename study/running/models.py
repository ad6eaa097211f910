"""Chooses a study's model, and records all that shapes its answers."""

import json
import re
from typing import Any
from urllib.parse import urlsplit

from ...agents.agent import Agent, preload
from ...agents.provider import Choice, Model, ModelSettings
from ...base.text import redact
from ..definition import Definition

_HIDDEN = "[redacted]"
_SECRET_NAME = re.compile(r"key|token|secret|passw|auth|credential|cookie|signature", re.IGNORECASE)


def choose(
    choice: Choice, existing: Definition | None, replayed: Definition | None
) -> tuple[Model, ModelSettings | None]:
    """The model, and its settings as they are recorded. Raises ValueError or RuntimeError."""
    preload()
    is_of_format_1 = existing and not existing.model_settings
    if replayed:
        recorded = replayed.model_settings or ModelSettings()
        is_elsewhere = choice.provider not in (None, recorded.requested_provider, replayed.provider)
        wanted = None if is_elsewhere else recorded.extra_body
        model = _as_replayed(choice, replayed, recorded)
    else:
        model, wanted = Model(choice, ModelSettings() if is_of_format_1 else None), None

    # Making an agent finds what Hermes adds from its config, and whether it takes this model at all.
    agent = Agent("plan", model, [], lambda: None)
    max_tokens, extra_body = agent.max_tokens, agent.extra_body
    agent.close()
    if is_of_format_1:
        has_flags = (choice.temperature, choice.reasoning, choice.max_tokens) != (None, None, None)
        return model, model.settings if has_flags else None
    if wanted is not None:
        max_tokens = model.settings.max_tokens
        extra_body = {
            name: extra_body.get(name) if _HIDDEN in json.dumps(value) else value
            for name, value in wanted.items()
        }

    reach = model.reach()
    key, url = str(reach["api_key"]), urlsplit(str(reach["base_url"] or ""))
    found = {
        "endpoint": redact(f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}", key).rstrip("/"),
        "api": reach["api_mode"],
        "max_tokens": max_tokens,
        "extra_body": extra_body,
    }
    model.settings = model.settings.model_copy(update=found)
    public = _without_secrets(json.loads(json.dumps(extra_body, default=str)), key)
    return model, model.settings.model_copy(update={"extra_body": public})


def _as_replayed(choice: Choice, replayed: Definition, recorded: ModelSettings) -> Model:
    """The recorded endpoint is never used: this user's key must go only where their own config sends it."""
    provider = recorded.requested_provider
    if provider in (None, "auto"):  # "custom" may stand for any that the config has given a name
        provider = None if replayed.provider == "custom" else replayed.provider
    own = choice._replace(model=choice.model or replayed.model, provider=choice.provider or provider)
    model = Model(own, recorded.model_copy(update={"extra_body": None}))
    if not choice.provider and (found := model.reach()["provider"]) != replayed.provider:
        raise ValueError(
            f"That study used the provider {replayed.provider}, and not {found}. Give --provider."
        )
    return model


def _without_secrets(value: Any, key: str, *, is_secret: bool = False) -> Any:
    if isinstance(value, dict):
        return {
            name: _without_secrets(inner, key, is_secret=is_secret or bool(_SECRET_NAME.search(name)))
            for name, inner in value.items()
        }
    if isinstance(value, list):
        return [_without_secrets(inner, key, is_secret=is_secret) for inner in value]
    if isinstance(value, str):
        return _HIDDEN if is_secret else redact(value, key)
    return value
