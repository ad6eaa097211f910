"""The time limit of one tool call, and the worker threads that let it be kept."""

import os
import queue
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from .errors import ToolError

T = TypeVar("T")

CALL_SECONDS = 90.0
POLL_SECONDS = 0.05
MAX_IDLE_WORKERS = 32
# A worker that times out by itself may still have a partial answer to hand over.
_GRACE_SECONDS = 0.2


class Deadline:
    """Shared by all the requests of a call. `interrupted` is only asked on the calling thread."""

    def __init__(self, interrupted: Callable[[], bool]) -> None:
        self._end = time.monotonic() + CALL_SECONDS
        self._interrupted = interrupted
        self._abandoned = threading.Event()

    def remaining(self) -> float:
        """Seconds left. Raises once there are none, or nobody is waiting for the answer."""
        left = self._end - time.monotonic()
        if left <= 0 or self._abandoned.is_set():
            raise _timed_out()
        return left

    def sleep(self, seconds: float) -> None:
        self._abandoned.wait(seconds)

    def check_interrupt(self) -> None:
        if self._interrupted():
            raise ToolError("interrupted", "The user interrupted this call.")

    def run(self, job: Callable[[], T]) -> T:
        (outcome,) = self.run_all([job])
        if isinstance(outcome, ToolError):
            raise outcome
        return outcome

    def run_all(self, jobs: Sequence[Callable[[], T]]) -> list[T | ToolError]:
        """Run the jobs at once and return their outcomes in order; an unfinished one has timed out.

        httpx blocks in reads, so the caller waits here instead, where it can see an interrupt.
        """
        finished: queue.SimpleQueue[tuple[int, T | Exception]] = queue.SimpleQueue()

        def work(index: int) -> None:
            try:
                finished.put((index, jobs[index]()))
            except Exception as error:
                finished.put((index, error))

        outcomes: dict[int, T | ToolError] = {}
        try:
            self.check_interrupt()
            for index in range(len(jobs)):
                _start(partial(work, index))
            while len(outcomes) < len(jobs):
                try:
                    index, outcome = finished.get(timeout=POLL_SECONDS)
                except queue.Empty:
                    self.check_interrupt()
                    if time.monotonic() > self._end + _GRACE_SECONDS:
                        break
                    continue
                if isinstance(outcome, Exception) and not isinstance(outcome, ToolError):
                    raise outcome
                outcomes[index] = outcome
        finally:
            if len(outcomes) < len(jobs):
                self._abandoned.set()
        return [outcomes[index] if index in outcomes else _timed_out() for index in range(len(jobs))]


# Not a ThreadPoolExecutor: Python would wait for its blocked threads at exit, and they would fill it.
_Inbox = queue.SimpleQueue[Callable[[], None]]
_idle_workers: list[_Inbox] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle_workers.clear)


def _start(job: Callable[[], None]) -> None:
    try:
        inbox = _idle_workers.pop()
    except IndexError:
        inbox = _Inbox()
        threading.Thread(target=_serve, args=(inbox,), name="backsearch", daemon=True).start()
    inbox.put(job)


def _serve(inbox: _Inbox) -> None:
    while True:
        inbox.get()()
        if len(_idle_workers) >= MAX_IDLE_WORKERS:
            return
        _idle_workers.append(inbox)


def _timed_out() -> ToolError:
    return ToolError("unavailable", f"The archive did not answer within {CALL_SECONDS:g} seconds.")
