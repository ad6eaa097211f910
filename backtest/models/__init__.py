"""Asks a model, and says whose fault a failure is. Start at `interface.py`.

`endpoint.py` asks a URL, and `configured.py` asks the model in Hermes's config. Neither blames anyone.
"""

from ...archive.host.settings import Profile
from ...pinning import models
from ..options.sets import ModelChoice
from .configured import Configured
from .endpoint import Endpoint
from .interface import Driver, SettingError


def driver_for(choice: ModelChoice, profile: Profile) -> Driver:
    """Return the driver for a choice. Raise ValueError or RuntimeError if there is none."""
    check_choice(choice)
    if choice.base_url is None:
        return unless_it_browses(Configured(choice))
    named = choice.but(model=choice.model or models.configured()[0])
    return unless_it_browses(Endpoint(named, profile.ca_bundles))


def check_choice(choice: ModelChoice) -> None:
    if choice.api_key and not choice.base_url:
        raise SettingError("api_key is only for base_url.")
    if choice.provider and choice.base_url:
        raise SettingError("Give provider or base_url, and not both.")


def unless_it_browses(driver: Driver) -> Driver:
    if models.browses(driver.name):
        raise SettingError(f"{driver.name} searches today's web by itself, past any pin.")
    return driver
