"""Runs a plan's episodes on threads, keeps each as it ends, and knows when to stop."""

import queue
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import wait
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from ...archive.base.deadline import OUT_OF_THREADS, is_out_of_threads
from ...archive.base.text import clip
from ...archive.ledger import store
from ...archive.ledger.database import StoreError, reading, writing
from ...pinning.records.export import export
from ..answers import answer_type
from ..episode.bills import BillLimit
from ..episode.model_loop import ModelLoop
from ..episode.result import Result, advice_on, cause_of
from ..episode.state import EpisodeState
from ..models.blame import has_unparsed_call
from ..models.cost import Cost
from ..models.endings import advice_for, ending
from ..models.interface import SettingError, UnreachableError
from ..models.threads import started
from ..questions.errors import StudyError
from . import chains
from .folder import LONG_TEXTS, Entry, Key
from .plan import Plan, Task

MAX_FAILURES_IN_A_ROW = 5
FIRST_EPISODES = 10
"""A run stops if none of this many first episodes is answered."""
GRACE_SECONDS = 15.0
"""An episode has this long to end in, once it is past its time limit."""
_OFF_THE_RECORDING = ("not_recorded", "user_call_not_recorded")
_POLL_SECONDS = 0.05


class Display(Protocol):
    def ended(self, result: Result) -> None: ...

    def notice(self, text: str) -> None:
        """Show a passing failure, unless one like it has been shown."""

    def waiting(self, episodes: Counter[str]) -> None:
        """Show how many episodes are waiting for each thing."""


@dataclass
class Totals:
    """The totals of this run alone."""

    ended: list[Result] = field(default_factory=list)
    """The results that were stored, without their long texts."""
    cost: Cost = field(default_factory=Cost)
    stopped: str = ""
    """Why the run stopped early, if it did."""
    advice: str = ""

    @property
    def has_left_the_recording(self) -> bool:
        return any(cause_of(result) in _OFF_THE_RECORDING for result in self.ended)


class Run:
    def __init__(self, plan: Plan, workers: int, max_billed: int | None, display: Display) -> None:
        self._plan, self._workers, self._display = plan, workers, display
        self._events: queue.SimpleQueue[Result | str] = queue.SimpleQueue()
        self._bill_limit = None if max_billed is None else BillLimit(max_billed)
        self._setup = plan.setup._replace(bill_limit=self._bill_limit)
        self._lock = threading.Condition()
        self._totals = Totals()
        self._under_way: set[ModelLoop] = set()
        self._failures_in_a_row = self._ended = self._answered = 0
        self._waiting: deque[list[Task]] = deque()
        self._remaining: set[Key] = set()
        self._last_start = time.monotonic()
        self._is_out_of_threads = self._has_parsed_a_call = False
        self._in_doubt: list[tuple[EpisodeState, Result]] = []
        """Episodes with a call as text, which wait until it is known whether the server can parse any."""

    def run(self, interrupted: Callable[[], bool]) -> Totals:
        """Run what remains. After an interrupt, return at once and leave the episodes to their threads."""
        plan = self._plan
        amends = plan.amendment is not None
        with plan.folder.writing(plan.definition, plan.shard, plan.setup.secrets, amends=amends) as append:
            plan.read_results()  # another run may have ended since the plan was made
            attempts = plan.folder.attempts()
            self._has_parsed_a_call = any(entry.result.calls for entry in attempts)
            try:
                _prepare_evidence(plan, attempts)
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
            if self._is_out_of_threads or now > overdue_since + GRACE_SECONDS:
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
        entries, self._remaining = self._plan.entries, {task.key for task in self._plan.remaining}
        tried = []
        for chain in self._plan.chains:
            if key := next((task.key for task in chain if task.key in self._remaining), None):
                last_try = ""
                if key in entries:
                    last_try = entries[key].result.finished
                tried.append((last_try, chain))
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
        _keep_evidence(self._plan, [event.session_id for event in events if isinstance(event, Result)])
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

    def _stop(self, why: str, advice: str = "") -> None:
        """Start no more episodes. The first cause is the one that is reported."""
        if not self._totals.stopped:
            self._totals.stopped, self._totals.advice = why, advice

    def _stop_for_threads(self, why: str = OUT_OF_THREADS) -> None:
        self._is_out_of_threads = True
        self._stop(why, advice_for("out_of_threads"))

    def _work(self, all_started: threading.Event) -> None:
        all_started.wait()  # so that nothing is paid for if they cannot be
        try:
            while not self._totals.stopped and (chain := self._next_chain()):
                self._run_chain(chain)
        except (SettingError, UnreachableError) as error:
            self._stop(self._setup.secrets.hide(str(error)))
        except Exception as error:
            if is_out_of_threads(error):
                self._stop_for_threads()
            self._stop(self._own_fault(error))

    def _next_chain(self) -> list[Task]:
        with self._lock:
            return self._waiting.popleft() if self._waiting else []

    def _run_chain(self, chain: list[Task]) -> None:
        earlier: list[chains.Earlier] = []
        for task in chain:
            if task.key in self._remaining:
                result = self._run_episode(task, earlier)
            else:
                result = self._plan.entries[task.key].whole()
            if not result or not result.counts:
                return  # the rest of its chain has to wait
            answer = result.answer if result.clean else None
            earlier.append(chains.Earlier(result.as_of, task.question.question, answer))

    def _run_episode(self, task: Task, earlier: list[chains.Earlier]) -> Result | None:
        """Run an episode, and hand its result over to be stored. Return None if it has none."""
        loop = ModelLoop(self._state_for(task, earlier), self._plan.driver, self._events.put)
        with self._lock:
            # An episode that is under way may yet show that the server parses calls.
            self._lock.wait_for(lambda: len(self._in_doubt) < MAX_FAILURES_IN_A_ROW or not self._under_way)
            if len(self._in_doubt) >= MAX_FAILURES_IN_A_ROW:
                self._settle_doubts()
            if self._bill_limit and self._bill_limit.is_reached:
                self._stop(self._bill_limit.refusal)
            if self._totals.stopped:
                return None
            self._under_way.add(loop)
            self._last_start = time.monotonic()
        try:
            result = _result_of(loop, task)
        except Exception as error:
            self._note_lost(loop, task, error)
            return None
        with self._lock:
            if not self._take_off(loop, result):
                return None
            if "out_of_threads" in result.reason_codes:
                self._stop_for_threads()
            if loop.halted:
                self._stop(loop.halted, advice_on(result))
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

    def _take_off(self, loop: ModelLoop, cost: Cost) -> bool:
        """Count an episode as no longer under way. Return False if it had been abandoned."""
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

    def _state_for(self, task: Task, earlier: list[chains.Earlier]) -> EpisodeState:
        question, profile = task.question, self._setup.profile
        profile = replace(profile, settings=profile.settings.model_copy(update={"replay_of": task.replay_of}))
        return EpisodeState(
            self._setup._replace(profile=profile),
            chains.message_after(earlier, question, self._plan.messages[question.id]),
            question.as_of,
            answer_type(question, self._setup.user_code.answer),
            self._plan.instructions[question.type],
        )

    def _note_lost(self, loop: ModelLoop, task: Task, error: Exception) -> None:
        """Let the other episodes go on after one that we cannot handle, unless they would fail too."""
        cost = loop.state.cost()
        with self._lock:
            self._take_off(loop, cost)
            if isinstance(error, SettingError | UnreachableError) or is_out_of_threads(error):
                raise error
            fault = self._own_fault(error)
            self._events.put(f"{fault} The episode of {task.question.id} is left for the next run.")
            self._failures_in_a_row += 1
            if self._failures_in_a_row >= MAX_FAILURES_IN_A_ROW:
                self._stop(fault)

    def _own_fault(self, error: Exception) -> str:
        words = clip(self._setup.secrets.hide(str(error)), 300)
        return f"The plugin hit a fault of its own ({type(error).__name__}: {words})."

    def _hand_over(self, result: Result) -> None:
        """Have the result stored, and stop if going on would only pay for more of the same."""
        self._events.put(result)
        self._ended += 1
        if result.stop == "answered":
            self._answered += 1
        if result.counts:
            self._failures_in_a_row = 0
        elif result.stop != "cancelled" or "time_limit" in result.reason_codes:
            self._failures_in_a_row += 1

        has_more_to_start = self._ended + len(self._under_way) + len(self._in_doubt) < len(self._remaining)
        if self._failures_in_a_row >= MAX_FAILURES_IN_A_ROW:
            what = f"{MAX_FAILURES_IN_A_ROW} episodes in a row failed or timed out"
        elif self._ended == FIRST_EPISODES and not self._answered and has_more_to_start:
            what = f"None of the first {FIRST_EPISODES} episodes was answered"
        else:
            return
        cause = next(iter(result.reasons), "the model's last line could not be read")
        self._stop(f"{what}.\nThe last cause: {cause.rstrip('.')}.", advice_on(result))


def _result_of(loop: ModelLoop, task: Task) -> Result:
    question, began = task.question, time.monotonic()
    fields: dict[str, Any] = dict(loop.run()) | {
        "question": question.question,
        "columns": question.columns,
        "revision": question.revision,
        "seconds": round(time.monotonic() - began, 3),
    }
    return Result(id=question.id, rollout=task.rollout, finished=store.now(), **fields)


def _prepare_evidence(plan: Plan, attempts: list[Entry]) -> None:
    """Make the store, and copy what a replay needs or what a killed run left out. Raises StoreError."""
    path = plan.setup.profile.store_path
    with writing(path, create=plan.original is not None or plan.setup.profile.settings.cache != "replay"):
        pass
    if plan.original:
        followed = [task.replay_of for task in plan.remaining if task.replay_of]
        for source in plan.original.stores():
            _copy(source, path, followed)
    else:  # a run that was killed may have written a result and not yet its evidence
        name = f"results{plan.shard.suffix}.jsonl"
        ours = [each.result.session_id for each in attempts if each.path.name == name]
        there = set(_recorded(plan.folder.store(plan.shard), ours))
        _keep_evidence(plan, [session for session in ours if session not in there])


def _keep_evidence(plan: Plan, sessions: list[str]) -> None:
    source, target = plan.setup.profile.store_path, plan.folder.store(plan.shard)
    if sessions and source != target:
        _copy(source, target, sessions)


def _copy(source: str, target: str, sessions: list[str]) -> None:
    if recorded := _recorded(source, sessions):
        export(source, target, recorded)


def _recorded(path: str, sessions: list[str]) -> list[str]:
    with reading(path) as db:
        return [session for session in sessions if db and store.has_conversation(db, session)]
