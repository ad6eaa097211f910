"""Threads and an event loop that never keep the process from exiting, whatever hangs in them."""

import asyncio
import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from ...archive.base import process
from ...archive.base.deadline import OUT_OF_THREADS

T = TypeVar("T")

_loops: list[asyncio.AbstractEventLoop] = []
_making_a_loop = process.lock_that_forks_wait_for()


def started(job: Callable[..., T], *args: Any) -> Future[T]:
    """Start a job on a thread of its own, since a pool would let only a few jobs wait at once."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result(job(*args))
        except BaseException as error:
            future.set_exception(error)

    try:
        # Context variables name Hermes's profile.
        threading.Thread(target=contextvars.copy_context().run, args=[work], daemon=True).start()
    except RuntimeError as error:
        raise RuntimeError(f"{OUT_OF_THREADS} Run fewer episodes at once.") from error
    return future


def in_background(job: Callable[[], object]) -> None:
    """Start a slow job of tidying up, which nothing waits for, and which can be left undone."""
    with suppress(RuntimeError):
        started(job)


async def in_thread(job: Callable[..., T], *args: Any) -> T:
    return await asyncio.wrap_future(started(job, *args))


def shared_loop() -> asyncio.AbstractEventLoop:
    """Return the one loop for the user's async tools, where the caller has none.

    It is always the same, because what those tools keep, such as a client, may be bound to it.
    """
    with _making_a_loop:
        if not _loops:
            loop = asyncio.new_event_loop()
            loop.set_default_executor(_Daemons())
            contextvars.Context().run(started, loop.run_forever)  # it serves every profile
            _loops.append(loop)
        return _loops[0]


class _Daemons(ThreadPoolExecutor):
    """Serves asyncio.to_thread. Python would wait at exit for the threads of a real pool."""

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        return started(lambda: fn(*args, **kwargs))


@process.forgets
def _forget(forked: bool) -> None:
    if forked:  # its thread is gone
        _loops.clear()
