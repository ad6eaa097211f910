"""State that belongs to one process, such as a connection, and the one way to forget it."""

import os
from collections.abc import Callable
from functools import partial

_forgetters: list[Callable[[bool], None]] = []


def forgets(forget: Callable[[bool], None]) -> Callable[[bool], None]:
    """Have a function called by `reset`. It is told whether this is a forked child."""
    _forgetters.append(forget)
    return forget


def reset(forked: bool = False) -> None:
    for forget in _forgetters:
        forget(forked)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=partial(reset, forked=True))
