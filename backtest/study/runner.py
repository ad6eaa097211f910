"""Runs a plan's episodes on threads, and keeps each as it ends."""

import queue
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import wait
from contextlib import suppress
from dataclasses import replace
from typing import Any, Protocol

from ...archive.base.deadline import OUT_OF_THREADS, is_out_of_threads
from ...archive.ledger import store
from ...archive.ledger.database import StoreError
from ..answers import answer_type
from ..episode.model_loop import ModelLoop
from ..episode.result import Result, advice_on
from ..episode.state import EpisodeState
from ..models.blame import has_unparsed_call
from ..models.cost import Cost
from ..models.endings import advice_for, ending
from ..models.interface import SettingError, UnreachableError
from ..models.threads import started
from ..questions.errors import StudyError
from . import chains, evidence
from .folder import LONG_TEXTS, Key
from .plan import Plan, Task
from .totals import MAX_FAILURES_IN_A_ROW, BillLimit, Totals

GRACE_SECONDS = 15.0
"""An episode has this long to end in, once it is past its time limit."""
_POLL_SECONDS = 0.05


class Display(Protocol):
    def ended(self, result: Result) -> None: ...

    def notice(self, text: str) -> None:
        """Show a passing failure, unless one like it has been shown."""

    def waiting(self, episodes: Counter[str]) -> None:
        """Show how many episodes are waiting for each thing."""


class Run:
    def __init__(self, plan: Plan, workers: int, max_billed: int | None, display: Display) -> None:
        self._plan, self._workers, self._display = plan, workers, display
        self._events: queue.SimpleQueue[Result | str] = queue.SimpleQueue()
        self._bill_limit = None if max_billed is None else BillLimit(max_billed)
        self._setup = plan.setup._replace(meter=self._bill_limit, can_be_redone=True)
        self._lock = threading.Condition()
        self._totals = Totals()
        self._under_way: set[ModelLoop] = set()
        self._waiting: deque[list[Task]] = deque()
        self._unstarted: set[Key] = set()
        self._last_start = time.monotonic()
        self._has_parsed_a_call = False
        self._in_doubt: list[tuple[EpisodeState, Result]] = []
        """Episodes with a call as text, which wait until it is known whether the server can parse any."""

    def run(self, interrupted: Callable[[], bool]) -> Totals:
        """Run what remains. After an interrupt, return at once and leave the episodes to their threads."""
        plan = self._plan
        amends = plan.amendment is not None
        with plan.folder.writing(plan.definition, plan.shard, plan.setup.secrets, amends=amends) as append:
            plan.read_results()  # another run may have ended since the plan was made
            self._has_parsed_a_call = any(entry.result.calls for entry in plan.attempts)
            try:
                evidence.prepare(plan)
            except StoreError as error:
                raise StudyError(str(error)) from None
            self._line_up()
            if interrupted():
                self._abandon("Interrupted.")
            try:
                self._watch(append, interrupted)
                self._abandon("Interrupted." if interrupted() else self._totals.stopped)
                self._keep(append, 0)
            except (OSError, StoreError) as error:
                self._abandon(f"The study's folder cannot be written: {error}")
            except MemoryError:
                self._stop_for_threads()
                self._abandon(self._totals.stopped)
        return self._totals

    def _watch(self, append: Callable[[Result], None], interrupted: Callable[[], bool]) -> None:
        """Keep what the workers report, until they have ended or are stuck."""
        self._last_start = time.monotonic()
        workers, overdue_since = started(self._run_workers), None
        while not interrupted() and not workers.done():
            self._keep(append, _POLL_SECONDS)
            now = time.monotonic()
            if now < self._last_start + self._setup.timeout:
                overdue_since = None
                continue
            # The grace runs from when this is first seen, since the job may have been suspended.
            overdue_since = overdue_since or now
            if self._totals.stopped == OUT_OF_THREADS or now > overdue_since + GRACE_SECONDS:
                self._stop_for_threads("An episode is stuck past its time limit, as when memory runs out.")
                return

    def _run_workers(self) -> None:
        """The main thread must not start them, since Python waits for ever for one that lacks memory."""
        workers, all_started = [], threading.Event()
        try:
            for _ in range(min(self._workers, len(self._waiting))):
                workers.append(started(self._work, all_started))
        except (RuntimeError, MemoryError):
            self._stop_for_threads()
        all_started.set()
        wait(workers)

    def _line_up(self) -> None:
        """Queue first what has never been tried, and then what was tried longest ago."""
        self._unstarted = {task.key for task in self._plan.remaining}
        last_tries = {key: entry.result.finished for key, entry in self._plan.entries.items()}
        tried = []
        for chain in self._plan.chains:
            if key := next((task.key for task in chain if task.key in self._unstarted), None):
                tried.append((last_tries.get(key, ""), chain))
        self._waiting.extend(chain for _, chain in sorted(tried, key=lambda pair: pair[0]))

    def _keep(self, append: Callable[[Result], None], seconds: float) -> None:
        """Store and show whatever the workers have reported, waiting this long for the first of it."""
        events = []
        with suppress(queue.Empty):
            events.append(self._events.get(timeout=seconds))
            while True:
                events.append(self._events.get_nowait())
        for event in events:
            if isinstance(event, str):
                self._display.notice(event)
                continue
            append(event)
            self._totals.ended.append(event.model_copy(update=LONG_TEXTS))
            self._display.ended(event)
        evidence.keep(self._plan, [event.session_id for event in events if isinstance(event, Result)])
        with self._lock:
            waiting = Counter(loop.waiting_for for loop in self._under_way)
        self._display.waiting(waiting)

    def _abandon(self, why: str) -> None:
        """Stop the run. What is under way is not kept, but it has been paid for."""
        with self._lock:
            self._totals.stopped = why
            abandoned, self._under_way = self._under_way, set()
            self._settle_doubts()
        for loop in abandoned:
            loop.cancel(ending("run_stopped"))
        for loop in abandoned:
            self._totals.cost.add(loop.state.cost())

    def _stop_for_threads(self, why: str = OUT_OF_THREADS) -> None:
        self._totals.stop(why, advice_for("out_of_threads"))

    def _work(self, all_started: threading.Event) -> None:
        all_started.wait()  # so that nothing is paid for if they cannot be
        with suppress(IndexError):  # no chain is waiting
            while not self._totals.stopped:
                self._run_chain(self._waiting.popleft())

    def _run_chain(self, chain: list[Task]) -> None:
        earlier: list[Result] = []
        for task in chain:
            try:
                result = self._result_for(task, earlier)
            except Exception as error:
                self._note_fault(task, error)
                return
            if not result or not result.counts:
                return  # the rest of its chain has to wait
            carried = {"question": task.question.question, "answer": result.answer}
            earlier.append(result.model_copy(update=LONG_TEXTS | carried))

    def _result_for(self, task: Task, earlier: list[Result]) -> Result | None:
        """Run an episode unless it is done, and have its result stored. Return None if it has none."""
        if task.key not in self._unstarted:
            return self._plan.entries[task.key].whole()
        loop = ModelLoop(self._state_for(task, earlier), self._plan.driver, self._events.put)
        if not self._admit(loop, task):
            return None
        try:
            result = _result_of(loop, task)
        except Exception:
            self._take_off(loop, loop.state.cost())
            raise
        with self._lock:
            if not self._take_off(loop, result):
                return None
            if "out_of_threads" in result.reason_codes:
                self._stop_for_threads()
            if loop.halted:
                self._totals.stop(loop.halted, advice_on(result))
            if result.calls:
                self._has_parsed_a_call = True
            may_lack_a_parser = result.counts and not self._has_parsed_a_call
            if may_lack_a_parser and has_unparsed_call(result.conversation, loop.state.tool_names):
                self._in_doubt.append((loop.state, result))
                return None
            self._hand_over(result)
            if self._has_parsed_a_call:
                self._settle_doubts()
        return result

    def _admit(self, loop: ModelLoop, task: Task) -> bool:
        """Count an episode as under way. Return False if the run has stopped."""
        with self._lock:
            # An episode that is under way may yet show that the server parses calls.
            self._lock.wait_for(lambda: len(self._in_doubt) < MAX_FAILURES_IN_A_ROW or not self._under_way)
            if len(self._in_doubt) >= MAX_FAILURES_IN_A_ROW:
                self._settle_doubts()
            if self._bill_limit and self._bill_limit.is_reached:
                self._totals.stop(self._bill_limit.refusal)
            if self._totals.stopped:
                return False
            self._unstarted.remove(task.key)
            self._under_way.add(loop)
            self._last_start = time.monotonic()
        return True

    def _take_off(self, loop: ModelLoop, cost: Cost) -> bool:
        """Count an episode as no longer under way. Return False if it had been abandoned."""
        with self._lock:
            if loop not in self._under_way:
                return False
            self._under_way.remove(loop)
            self._totals.cost.add(cost)
            self._lock.notify_all()
        return True

    def _settle_doubts(self) -> None:
        while self._in_doubt:
            state, result = self._in_doubt.pop(0)
            if not self._has_parsed_a_call:
                result = result.model_copy(update=state.overrule(ending("no_tool_parser")))
            self._hand_over(result)
        self._lock.notify_all()

    def _state_for(self, task: Task, earlier: list[Result]) -> EpisodeState:
        question, profile = task.question, self._setup.profile
        profile = replace(profile, settings=profile.settings.model_copy(update={"replay_of": task.replay_of}))
        return EpisodeState(
            self._setup._replace(profile=profile),
            chains.message_after(earlier, question, self._plan.messages[question.id]),
            question.as_of,
            answer_type(question, self._setup.user_code.answer),
            self._plan.instructions[question.type],
        )

    def _note_fault(self, task: Task, error: Exception) -> None:
        """Let the other episodes go on after one that we cannot handle, unless they would fail too."""
        secrets = self._setup.secrets
        with self._lock:
            if is_out_of_threads(error):
                self._stop_for_threads()
            elif isinstance(error, SettingError | UnreachableError):
                self._totals.stop(secrets.hide(str(error)))
            else:
                cause = f"{type(error).__name__}: {secrets.words_of(error)}"
                fault = f"The plugin hit a fault of its own ({cause})."
                self._events.put(f"{fault} The episode of {task.question.id} is left for the next run.")
                self._totals.count_failure(fault)

    def _hand_over(self, result: Result) -> None:
        self._events.put(result)
        self._totals.count(result, has_more_to_start=bool(self._unstarted))


def _result_of(loop: ModelLoop, task: Task) -> Result:
    question, began = task.question, time.monotonic()
    fields: dict[str, Any] = dict(loop.run()) | {
        "question": question.question,
        "columns": question.columns,
        "revision": question.revision,
        "seconds": round(time.monotonic() - began, 3),
    }
    return Result(id=question.id, rollout=task.rollout, finished=store.now(), **fields)
