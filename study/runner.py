"""Runs a plan's episodes on threads, and keeps each as it ends."""

import queue
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ..host import agent
from ..ledger import store
from ..ledger.budget import BillLimit
from ..ledger.database import StoreError, reading, writing
from ..ledger.export import export
from ..ledger.sessions import Episode
from .episode import Setup, play
from .folder import Result, append
from .plan import Plan, Task
from .tables import StudyError

_POLL_SECONDS = 0.05


@dataclass
class Totals:
    """Of this run alone."""

    clean: int = 0
    spoiled: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    billed_searches: int = 0
    billed_fetches: int = 0
    stopped: str = ""

    def add(self, result: Result) -> None:
        self.clean += result.clean
        self.spoiled += not result.clean
        for name in ("input_tokens", "output_tokens", "billed_searches", "billed_fetches"):
            setattr(self, name, getattr(self, name) + getattr(result, name))


def run(
    plan: Plan,
    workers: int,
    max_billed: int | None,
    report: Callable[[Result], None],
    interrupted: Callable[[], bool],
) -> Totals:
    """After an interrupt it returns at once, and leaves the episodes that are under way to their threads."""
    totals = Totals()
    with plan.folder.writing(plan.definition, plan.shard) as file:
        waiting = deque(plan.remaining())
        _prepare_store(plan, waiting)
        if interrupted():
            return totals
        if waiting:
            agent.preload()
        bill_limit = None if max_billed is None else BillLimit(max_billed)
        setup = plan.setup._replace(
            bill_limit=bill_limit, slot=partial(_slot, threading.Semaphore(workers), totals)
        )
        ended: queue.SimpleQueue[Result] = queue.SimpleQueue()
        # The spare threads get the next agents ready while the others wait for the model.
        threads = [
            threading.Thread(target=_work, args=(setup, waiting, ended, totals), daemon=True)
            for _ in range(min(2 * workers, len(waiting)))
        ]
        for thread in threads:
            thread.start()
        try:
            is_last_round = False
            while not is_last_round:
                is_last_round = interrupted() or not any(thread.is_alive() for thread in threads)
                results = _drained(ended, 0 if is_last_round else _POLL_SECONDS)
                for result in results:
                    append(file, result)
                    totals.add(result)
                    report(result)
                _export(plan, [result.session_id for result in results])
        except (OSError, StoreError) as error:
            totals.stopped = f"The study's folder cannot be written: {error}"
        finally:
            waiting.clear()
    return totals


@contextmanager
def _slot(free: threading.Semaphore, totals: Totals, episode: Episode) -> Iterator[None]:
    """Lets so many conversations run at once, and none begin once the run has stopped."""
    with free:
        if episode.bill_limit and episode.bill_limit.is_reached:
            totals.stopped = episode.bill_limit.refusal
        if totals.stopped:
            raise CancelledError
        yield
        totals.stopped = totals.stopped or episode.halted


def _work(setup: Setup, waiting: deque[Task], ended: queue.SimpleQueue[Result], totals: Totals) -> None:
    while not totals.stopped:
        try:
            question, rollout, replay_of = waiting.popleft()
        except IndexError:
            return
        own = replace(
            setup.profile, settings=setup.profile.settings.model_copy(update={"replay_of": replay_of})
        )
        try:
            answer, halted = play(setup._replace(profile=own), question.message, question.as_of)
        except CancelledError:
            return
        totals.stopped = totals.stopped or halted
        fields: dict[str, Any] = dict(answer) | {"question": question.question, "columns": question.columns}
        ended.put(Result(id=question.id, rollout=rollout, finished=store.now(), **fields))


def _drained(ended: queue.SimpleQueue[Result], wait: float) -> list[Result]:
    results = []
    with suppress(queue.Empty):
        results.append(ended.get(timeout=wait))
        while True:
            results.append(ended.get_nowait())
    return results


def _prepare_store(plan: Plan, waiting: deque[Task]) -> None:
    path = plan.setup.profile.store_path
    try:
        with writing(path, create=plan.original is not None or plan.setup.profile.settings.cache != "replay"):
            pass
        if plan.original:
            for source in plan.original.stores():
                _copy(source, path, [task.replay_of for task in waiting if task.replay_of])
        else:  # a run that was killed may have written a result and not yet its evidence
            name = f"results{plan.shard.suffix}.jsonl"
            ours = [
                each.result.session_id for each in plan.folder.entries().values() if each.path.name == name
            ]
            there = _recorded(plan.folder.store(plan.shard), ours)
            _export(plan, [session for session in ours if session not in there])
    except StoreError as error:
        raise StudyError(str(error)) from None


def _export(plan: Plan, sessions: list[str]) -> None:
    source, target = plan.setup.profile.store_path, plan.folder.store(plan.shard)
    if sessions and source != target:
        _copy(source, target, sessions)


def _copy(source: str, target: str, sessions: list[str]) -> None:
    if recorded := _recorded(source, sessions):
        export(source, target, list(recorded))


def _recorded(path: str, sessions: list[str]) -> dict[str, None]:
    with reading(path) as db:
        return dict.fromkeys(session for session in sessions if db and store.has_conversation(db, session))
