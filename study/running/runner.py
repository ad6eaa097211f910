"""Runs a plan's episodes on threads, keeps each as it ends, and knows when to stop."""

import queue
import threading
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from ...ledger import store
from ...ledger.database import StoreError
from ..answers import answer_type
from ..errors import StudyError
from ..folder import Entry, Key
from ..result import Cost, Result
from . import chains, evidence
from .bills import BillLimit
from .episode import Episode, Played
from .plan import Plan, Task

MAX_FAILURES_IN_A_ROW = 5
_POLL_SECONDS = 0.05


class Display(Protocol):
    def ended(self, result: Result) -> None: ...

    def notice(self, text: str) -> None: ...

    def waiting(self, episodes: Counter[str]) -> None:
        """Nothing has ended for a moment. These many episodes are waiting for each thing."""


@dataclass
class Totals:
    """Of this run alone."""

    clean: int = 0
    spoiled: int = 0
    stops: Counter[str] = field(default_factory=Counter)
    cost: Cost = field(default_factory=Cost)
    stopped: str = ""


class Run:
    def __init__(self, plan: Plan, workers: int, max_billed: int | None, display: Display) -> None:
        self._plan, self._workers, self._display = plan, workers, display
        self._events: queue.SimpleQueue[Result | str] = queue.SimpleQueue()
        self._bill_limit = None if max_billed is None else BillLimit(max_billed)
        self._setup = plan.setup._replace(bill_limit=self._bill_limit, notify=self._events.put)
        self._slots = threading.Semaphore(workers)
        self._lock = threading.Lock()
        self._totals = Totals()
        self._under_way: set[Episode] = set()
        self._failures_in_a_row = 0
        self._waiting: deque[list[Task]] = deque()
        self._done: dict[Key, Entry] = {}

    def run(self, interrupted: Callable[[], bool]) -> Totals:
        """After an interrupt it returns at once, and leaves the cancelled episodes to their threads."""
        with self._plan.folder.writing(self._plan.definition, self._plan.shard) as append:
            try:
                evidence.prepare(self._plan)
            except StoreError as error:
                raise StudyError(str(error)) from None
            self._line_up()
            # The spare threads get the next agents ready while the others wait for the model.
            count = 0 if interrupted() else min(2 * self._workers, len(self._waiting))
            threads = [threading.Thread(target=self._work, daemon=True) for _ in range(count)]
            for thread in threads:
                thread.start()
            try:
                while not interrupted() and any(thread.is_alive() for thread in threads):
                    self._keep(append, _POLL_SECONDS)
                self._abandon("Interrupted." if interrupted() else "")
                self._keep(append, 0)
            except (OSError, StoreError) as error:
                self._abandon(f"The study's folder cannot be written: {error}")
        return self._totals

    def _line_up(self) -> None:
        """What has never been tried goes first, and then what was tried longest ago."""
        entries = self._plan.folder.entries()
        self._done = {key: entry for key, entry in entries.items() if entry.result.clean}
        tried = []
        for chain in self._plan.chains:
            if key := next((task.key for task in chain if task.key not in self._done), None):
                tried.append((entries[key].result.finished if key in entries else "", chain))
        self._waiting.extend(chain for _, chain in sorted(tried, key=lambda pair: pair[0]))

    def _keep(self, append: Callable[[Result], None], wait: float) -> None:
        events = []
        with suppress(queue.Empty):
            events.append(self._events.get(timeout=wait))
            while True:
                events.append(self._events.get_nowait())
        for event in events:
            if isinstance(event, str):
                self._display.notice(event)
                continue
            append(event)
            self._totals.clean += event.clean
            self._totals.spoiled += not event.clean
            self._totals.stops[event.stop] += 1
            self._display.ended(event)
        evidence.keep(self._plan, [event.session_id for event in events if isinstance(event, Result)])
        with self._lock:
            waiting = Counter(episode.waiting_for for episode in self._under_way)
        self._display.waiting(waiting)

    def _abandon(self, why: str) -> None:
        """What is under way is not kept, but it has been paid for."""
        with self._lock:
            self._totals.stopped = why or self._totals.stopped
            abandoned, self._under_way = self._under_way, set()
        for episode in abandoned:
            episode.cancel("the run was stopped")
        for episode in abandoned:
            self._totals.cost.add(episode.cost())

    def _work(self) -> None:
        try:
            while not self._totals.stopped and (chain := self._next_chain()):
                earlier: list[chains.Earlier] = []
                for task in chain:
                    done = self._done.get(task.key)
                    result = done.whole() if done else self._play(task, earlier)
                    if not (result and result.clean):  # the rest of its chain has to wait
                        break
                    earlier.append(chains.Earlier(result.as_of, result.question, result.answer))
        except Exception as error:
            self._totals.stopped = f"The plugin hit a fault of its own ({type(error).__name__}: {error})."

    def _next_chain(self) -> list[Task]:
        with self._lock:
            return self._waiting.popleft() if self._waiting else []

    def _play(self, task: Task, earlier: list[chains.Earlier]) -> Result | None:
        """None if the run has stopped."""
        question, profile = task.question, self._setup.profile
        profile = replace(profile, settings=profile.settings.model_copy(update={"replay_of": task.replay_of}))
        episode = Episode(
            self._setup._replace(profile=profile),
            chains.message_after(earlier, question),
            question.as_of,
            answer_type(question, self._setup.own.answer),
            self._plan.definition.instructions[question.type],
        )
        with episode.ready(), self._slots:
            with self._lock:
                if self._bill_limit and self._bill_limit.is_reached:
                    self._totals.stopped = self._totals.stopped or self._bill_limit.refusal
                if self._totals.stopped:
                    return None
                self._under_way.add(episode)
            played = episode.play()
            fields: dict[str, Any] = dict(played.answer) | {
                "question": question.question,
                "columns": question.columns,
            }
            result = Result(id=question.id, rollout=task.rollout, finished=store.now(), **fields)
            with self._lock:
                if episode not in self._under_way:
                    return None
                self._under_way.remove(episode)
                self._count(played)
                self._events.put(result)
        return result

    def _count(self, played: Played) -> None:
        answer, totals = played.answer, self._totals
        totals.cost.add(answer)
        if answer.stop != "cancelled":
            self._failures_in_a_row = self._failures_in_a_row + 1 if answer.stop == "failed" else 0
        totals.stopped = totals.stopped or played.halted
        if self._failures_in_a_row >= MAX_FAILURES_IN_A_ROW and not totals.stopped:
            totals.stopped = (
                f"{MAX_FAILURES_IN_A_ROW} episodes in a row failed. The last cause: {answer.reasons[0]}"
            )
