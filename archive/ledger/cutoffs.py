"""Which cutoff holds, where a conversation has been given several."""

from datetime import date
from typing import Literal, NamedTuple

from ..host.settings import UNREADABLE_PIN, Profile

Origin = Literal["mark", "pin()", "setting", "inherited", "episode"]

USE_A_MARK = "Start a message with the mark [pin YYYY-MM-DD]."
_INHERITED = (
    "This Hermes runs every chat in one process, so BACKSEARCH_AS_OF may have come from another chat's "
    f"shell, and is not used. {USE_A_MARK}"
)


class Cutoff(NamedTuple):
    day: date
    origin: Origin
    fault: str = ""
    """If the day is UNREADABLE_PIN, this says why the tools are locked, and how to unlock them."""


Cutoffs = dict[Origin, Cutoff]


def to_keep(kept: Cutoffs, from_code: date | None, profile: Profile | None) -> Cutoffs:
    """Return the cutoffs that a conversation goes on with, out of those that it kept and those given now.

    What it kept stands until the user gives something new. Only another mark ever replaces a mark.
    """
    given: Cutoffs = {}
    if from_code:
        given["pin()"] = Cutoff(from_code, "pin()")
    if profile and profile.settings.as_of and profile.settings.as_of != UNREADABLE_PIN:
        given["setting"] = Cutoff(profile.settings.as_of, "setting")
    if all(kept.get(origin) == cutoff for origin, cutoff in given.items()):
        return kept
    if "mark" in kept:
        given["mark"] = kept["mark"]
    return given


def in_force(kept: Cutoffs, from_code: date | None, profile: Profile | None) -> Cutoff | None:
    """Return the earliest cutoff, or one that locks the tools if any is in doubt."""
    if profile and profile.settings.as_of == UNREADABLE_PIN:
        return Cutoff(UNREADABLE_PIN, "setting", profile.fault() or "")
    cutoffs = to_keep(kept, from_code, profile)
    has_its_own = "mark" in cutoffs or "pin()" in cutoffs
    if profile and profile.has_inherited_pin and not has_its_own:
        return Cutoff(UNREADABLE_PIN, "inherited", _INHERITED)
    return min(cutoffs.values(), default=None)


def locked_by_mark(why: str) -> Cutoff:
    """Make a cutoff that locks the tools until the user sends a mark that can be read."""
    return Cutoff(UNREADABLE_PIN, "mark", f"{why} {USE_A_MARK}")
