"""State that belongs to one process, such as a connection, and the one way to forget it."""

import os
import threading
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


def lock_that_forks_wait_for() -> "threading.Lock":
    """Make a lock for work that must not be half done in a child, such as holding a connection."""
    lock = threading.Lock()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=partial(reset, forked=True))
