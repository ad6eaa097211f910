"""Lets identical requests that are in flight together share one reply, and so one bill."""

from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import Any

from ..base import process
from ..base.deadline import POLL_SECONDS, Deadline

_flights: dict[object, Future[Any]] = {}


@contextmanager
def joining(key: object, deadline: Deadline) -> Iterator[Future[Any]]:
    """A future that is done, with another's reply, or else is ours to set.

    If its owner sets nothing, as after a failure or an interrupt, the next in line takes over.
    """
    ours: Future[Any] = Future()
    while (flight := _flights.setdefault(key, ours)) is not ours:
        while wait([flight], POLL_SECONDS).not_done:
            deadline.remaining()
        if flight.result() is not None:
            yield flight
            return
    try:
        yield ours
    finally:
        _flights.pop(key, None)
        if not ours.done():
            ours.set_result(None)


@process.forgets
def _forget(forked: bool) -> None:
    _flights.clear()
