"""Runs a plan's episodes on threads, keeps each as it ends, and knows when to stop."""

import queue
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from ...archive.ledger import store
from ...archive.ledger.database import StoreError
from ..advice import REPLAY_STOPPED, advice_on
from ..answers import answer_type
from ..drivers.provider import SettingError, UnreachableError
from ..errors import StudyError
from ..folder import LONG_TEXTS, Key
from ..result import Cost, EpisodeResult, Result
from . import chains, evidence
from .bills import BillLimit
from .episode_state import EpisodeState, time_limit
from .model_loop import ModelLoop
from .plan import Plan, Task

MAX_FAILURES_IN_A_ROW = 5
FIRST_EPISODES = 10
"""A run stops if none of these is answered."""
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
    finished: list[EpisodeResult] = field(default_factory=list)
    """Those that count, without their texts."""
    stops: Counter[str] = field(default_factory=Counter)
    cost: Cost = field(default_factory=Cost)
    stopped: str = ""
    has_left_the_recording: bool = False


class Run:
    def __init__(self, plan: Plan, workers: int, max_billed: int | None, display: Display) -> None:
        self._plan, self._workers, self._display = plan, workers, display
        self._events: queue.SimpleQueue[Result | str] = queue.SimpleQueue()
        self._bill_limit = None if max_billed is None else BillLimit(max_billed)
        self._setup = plan.setup._replace(bill_limit=self._bill_limit)
        self._lock = threading.Lock()
        self._totals = Totals()
        self._under_way: set[ModelLoop] = set()
        self._failures_in_a_row = self._ended = self._answered = 0
        self._waiting: deque[list[Task]] = deque()
        self._remaining: set[Key] = set()

    def run(self, interrupted: Callable[[], bool]) -> Totals:
        """After an interrupt it returns at once, and leaves the cancelled episodes to their threads."""
        plan = self._plan
        with plan.folder.writing(plan.definition, plan.shard, amends=bool(plan.amendment)) as append:
            plan.read_results()  # another run may have ended since the plan was made
            try:
                evidence.prepare(plan)
            except StoreError as error:
                raise StudyError(str(error)) from None
            self._line_up()
            count = 0 if interrupted() else min(self._workers, len(self._waiting))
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
        entries, self._remaining = self._plan.entries, {task.key for task in self._plan.remaining}
        tried = []
        for chain in self._plan.chains:
            if key := next((task.key for task in chain if task.key in self._remaining), None):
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
            if event.counts:
                self._totals.finished.append(event.model_copy(update=LONG_TEXTS))
            self._totals.stops[event.stop] += 1
            self._display.ended(event)
        evidence.keep(self._plan, [event.session_id for event in events if isinstance(event, Result)])
        with self._lock:
            waiting = Counter(play.waiting_for for play in self._under_way)
        self._display.waiting(waiting)

    def _abandon(self, why: str) -> None:
        """What is under way is not kept, but it has been paid for."""
        with self._lock:
            self._totals.stopped = why or self._totals.stopped
            abandoned, self._under_way = self._under_way, set()
        for play in abandoned:
            play.cancel("the run was stopped")
        for play in abandoned:
            self._totals.cost.add(play.attempt.cost())

    def _work(self) -> None:
        try:
            while not self._totals.stopped and (chain := self._next_chain()):
                earlier: list[chains.Earlier] = []
                for task in chain:
                    is_done = task.key not in self._remaining
                    result = self._plan.entries[task.key].whole() if is_done else self._play(task, earlier)
                    if not (result and result.counts):  # the rest of its chain has to wait
                        break
                    earlier.append(
                        chains.Earlier(result.as_of, result.question, result.answer if result.clean else None)
                    )
        except (SettingError, UnreachableError) as error:
            self._totals.stopped = self._setup.secrets.hide(str(error))
        except Exception as error:
            self._totals.stopped = f"The plugin hit a fault of its own ({type(error).__name__}: {error})."

    def _next_chain(self) -> list[Task]:
        with self._lock:
            return self._waiting.popleft() if self._waiting else []

    def _play(self, task: Task, earlier: list[chains.Earlier]) -> Result | None:
        """None if the run has stopped."""
        question, profile = task.question, self._setup.profile
        profile = replace(profile, settings=profile.settings.model_copy(update={"replay_of": task.replay_of}))
        attempt = EpisodeState(
            self._setup._replace(profile=profile),
            chains.message_after(earlier, question),
            question.as_of,
            answer_type(question, self._setup.user_code.answer),
            self._plan.definition.instructions[question.type],
        )
        play, began = ModelLoop(attempt, self._plan.driver, self._events.put), time.monotonic()
        with self._lock:
            if self._bill_limit and self._bill_limit.is_reached:
                self._totals.stopped = self._totals.stopped or self._bill_limit.refusal
            if self._totals.stopped:
                return None
            self._under_way.add(play)
        fields: dict[str, Any] = dict(play.run()) | {
            "question": self._setup.secrets.hide_known(question.question),
            "columns": question.columns,
            "revision": question.revision,
            "seconds": round(time.monotonic() - began, 3),
        }
        result = Result(id=question.id, rollout=task.rollout, finished=store.now(), **fields)
        with self._lock:
            if play not in self._under_way:
                return None
            self._under_way.remove(play)
            self._totals.cost.add(result)
            self._totals.has_left_the_recording |= advice_on(result) == REPLAY_STOPPED
            why = self._why_to_stop(result)
            self._totals.stopped = self._totals.stopped or play.halted or why
            self._events.put(result)
        return result

    def _why_to_stop(self, result: Result) -> str:
        """Counts the result. Going on would only pay for more of the same."""
        self._ended += 1
        self._answered += result.stop == "answered"
        if result.stop == "failed" or time_limit(self._setup.timeout) in result.reasons:
            self._failures_in_a_row += 1
        elif result.stop != "cancelled":
            self._failures_in_a_row = 0
        if self._failures_in_a_row >= MAX_FAILURES_IN_A_ROW:
            what = f"{MAX_FAILURES_IN_A_ROW} episodes in a row failed or timed out"
        elif (
            self._ended == FIRST_EPISODES
            and not self._answered
            and self._ended + len(self._under_way) < len(self._remaining)
        ):
            what = f"None of the first {FIRST_EPISODES} episodes was answered"
        else:
            return ""
        cause = next(iter(result.reasons), "the model's last line could not be read")
        return f"{what}. The last cause: {cause.rstrip('.')}. {advice_on(result)}"
