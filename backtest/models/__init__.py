"""Asks a model, and says whose fault a failure is. Start at `interface.py`.

`endpoint.py` asks a URL, and `configured.py` asks the model in Hermes's config. Neither blames anyone.
"""

from ...archive.host.settings import Profile
from ...pinning import models
from ..options.sets import ModelChoice
from .configured import Configured
from .endpoint import Endpoint
from .interface import Driver, ModelSettings, SettingError


def driver_for(
    choice: ModelChoice, profile: Profile, settings: ModelSettings | None = None, name: str | None = None
) -> Driver:
    """Return the driver for a choice. Raise ValueError or RuntimeError if there is none.

    A study's recorded settings and name are preferred to those in Hermes's config.
    """
    if choice.api_key and not choice.base_url:
        raise SettingError("api_key is only for base_url.")
    if choice.provider and choice.base_url:
        raise SettingError("Give provider or base_url, and not both.")
    if choice.base_url is None:
        return unless_it_browses(Configured(choice, settings, name))
    named = choice.but(model=choice.model or models.configured()[0])
    return unless_it_browses(Endpoint(named, profile.ca_bundles))


def unless_it_browses(driver: Driver) -> Driver:
    if models.browses(driver.name):
        raise SettingError(f"{driver.name} searches today's web by itself, past any pin.")
    return driver
