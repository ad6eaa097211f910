"""The line of `status` that says whether studies can use the model in Hermes's config."""

from ...archive.host import hermes
from ..episode.secrets import Secrets
from ..models import unless_it_browses
from ..models.agent import check_class
from ..models.configured import Configured
from ..models.interface import UnreachableError
from ..options.sets import ModelChoice


def model_status() -> str:
    """The model is sent nothing."""
    if not hermes.is_installed():
        return "Hermes is not installed, so a study needs --base-url and --model."
    try:
        driver = Configured(ModelChoice())
        unless_it_browses(driver)
        check_class(driver.route)
    except (ValueError, UnreachableError) as error:
        return f"Studies cannot use Hermes's model. {Secrets().hide(str(error))}"
    return f"Studies can use Hermes's model, {driver.name} ({driver.provider})."
