"""The settings in which an episode differs from a chat, unless the user has set them."""

from ...archive.host.settings import Profile

DEFAULTS = {
    # This corpus has the strictest dates, and these sites would show the model the crowd's odds.
    "corpus": ["cc_news"],
    "blocked_domains": [
        "kalshi.com",
        "manifold.markets",
        "metaculus.com",
        "polymarket.com",
    ],
    "max_lookups": 100,
}


def with_episode_defaults(profile: Profile) -> Profile:
    unset = {name: value for name, value in DEFAULTS.items() if name not in profile.as_written}
    return profile.with_settings(unset)
