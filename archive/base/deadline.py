"""The time limit of one tool call, and the threads that let it be kept."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from functools import partial
from typing import TypeVar

from .errors import ToolError

T = TypeVar("T")

CALL_SECONDS = 90.0
POLL_SECONDS = 0.05
OUT_OF_THREADS = "The process has run out of threads or of memory."
# A worker that times out by itself may still have a partial answer to hand over.
_GRACE_SECONDS = 0.2


class Deadline:
    """All the requests of a call share one deadline. `interrupted` is only asked on the calling thread."""

    def __init__(self, interrupted: Callable[[], bool], seconds: float | None = None) -> None:
        self._end = time.monotonic() + (seconds or CALL_SECONDS)
        self._interrupted = interrupted
        self._abandoned = threading.Event()

    def remaining(self) -> float:
        """Return the seconds that are left.

        Raise once there are none, or nobody is waiting for the answer.
        """
        left = self._end - time.monotonic()
        if left <= 0 or self._abandoned.is_set():
            raise _timed_out()
        return left

    def sleep(self, seconds: float) -> None:
        self._abandoned.wait(seconds)

    def pause(self, seconds: float) -> None:
        """Sleep for the calling thread, which watches for an interrupt meanwhile."""
        self.run_all([partial(self.sleep, seconds)])

    def check_interrupt(self) -> None:
        if self._interrupted():
            raise ToolError("interrupted", "The user interrupted this call.")

    def run_all(self, jobs: Sequence[Callable[[], T]]) -> list[T | ToolError]:
        """Run the jobs at once and return their outcomes in order; an unfinished one has timed out.

        httpx blocks in reads, so the caller waits here instead, where it can see an interrupt.
        """
        self.check_interrupt()
        futures: list[Future[T | ToolError]] = [Future() for _ in jobs]
        for job, future in zip(jobs, futures, strict=True):
            # A daemon, since Python would wait at exit for a pool's thread that is blocked in a read.
            try:
                threading.Thread(target=_run, args=(job, future), name="backsearch", daemon=True).start()
            except (RuntimeError, MemoryError):
                future.set_result(ToolError("out_of_threads", OUT_OF_THREADS))
        try:
            while wait(futures, POLL_SECONDS).not_done and time.monotonic() < self._end + _GRACE_SECONDS:
                self.check_interrupt()
            return [future.result() if future.done() else _timed_out() for future in futures]
        finally:
            if not all(future.done() for future in futures):
                self._abandoned.set()


def is_out_of_threads(error: BaseException | None) -> bool:
    """Look through what a library has wrapped the error in. Python has no class of error for it."""
    while error:
        if isinstance(error, MemoryError) or error.args == ("can't start new thread",):
            return True
        error = error.__cause__
    return False


def _run(job: Callable[[], T], future: Future[T | ToolError]) -> None:
    try:
        future.set_result(job())
    except ToolError as error:
        future.set_result(error)
    except MemoryError:
        future.set_result(ToolError("out_of_threads", OUT_OF_THREADS))
    except Exception as error:
        future.set_exception(error)


def _timed_out() -> ToolError:
    return ToolError(
        "unavailable", f"The archive did not answer within {CALL_SECONDS:g} seconds.", isolated=True
    )
