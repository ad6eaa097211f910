"""One question, asked under its pin until it is answered, and audited."""

import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import date
from functools import partial
from typing import Any, NamedTuple

from ...agents.agent import Agent, Ending, SettingError
from ...agents.provider import Model, UnreachableError
from ...base.text import clip, encodable, redact
from ...host.settings import Profile
from ...ledger.database import StoreError
from ...ledger.recorder import Recorder
from ...ledger.sessions import Session
from ...records import verdict
from ...records.audit import audit_session, recorded_rows
from ...schemas import PINNED_SCHEMAS
from ...seal import replies, state, turns
from ..answers.interface import AnswerType, UnreadableError
from ..result import Answer, Cost, Stop
from .bills import BillLimit
from .exchanges import Exchanges, Failure, Reply
from .own import Own
from .own_calls import OwnCalls

MAX_MODEL_REQUESTS = 60
MAX_CORRECTIONS = 2
DEFAULT_TIMEOUT_SECONDS = 1_800.0

_REPEATED_IDS = "the provider gave several tool calls the same id, so they were given new ones"


class Setup(NamedTuple):
    """What the episodes of a study share."""

    profile: Profile
    model: Model
    own_prompt: str | None
    closed_book: bool
    own: Own
    timeout: float
    bill_limit: BillLimit | None = None
    notify: Callable[[str], None] = lambda text: None

    @property
    def schemas(self) -> list[dict[str, Any]]:
        archive = [] if self.closed_book else [*PINNED_SCHEMAS.values()]
        return archive + [tool.schema for tool in self.own.tools]


class Played(NamedTuple):
    answer: Answer
    halted: str
    """Why no other episode can succeed either, if that is so."""
    is_fair: bool
    """Whether it is clean, or was spoiled by nothing but the model's own failure."""


class _End(NamedTuple):
    stop: Stop
    fault: str = ""
    """Spoils the episode."""


class Episode:
    """`with episode.ready(): episode.play()`. Any thread may cancel it, or ask for its cost."""

    def __init__(self, setup: Setup, message: str, as_of: date, kind: AnswerType, instructions: str) -> None:
        self.session_id = f"episode-{uuid.uuid4().hex[:16]}"
        self._setup, self._message, self._as_of, self._kind = setup, encodable(message), as_of, kind
        self._exchanges = Exchanges(setup.model, self._provider_failed)
        self._tool_failures: list[str] = []
        self._own_calls = OwnCalls(self.session_id, as_of, self._tool_failures.append)
        own_tools = {each.schema["name"]: partial(self._own_calls.call, each) for each in setup.own.tools}
        settings = setup.profile.settings.model_copy(update={"allow_tools": tuple(own_tools)})
        self._profile = replace(setup.profile, settings=settings)
        self._state = state.Episode(
            instructions, setup.closed_book, setup.schemas, dict(own_tools), self._exchanges.ask
        )
        self._session: Session | None = None
        self._model_fault = ""
        self._lock = threading.Lock()
        self._agent: Agent | None = None
        self._early_end: _End | None = None
        self._requests = self._asked_again = 0
        self._said: list[str] = []
        self._forecast: Any = None

    @property
    def waiting_for(self) -> str:
        if failure := self._exchanges.failure:
            return f"the model's provider, which last failed with {clip(failure.words, 100)}"
        if self._own_calls.running:
            return f"your tool {self._own_calls.running}"
        return "the model" if self._exchanges.is_waiting or not self._requests else "the archive"

    @property
    def _halted(self) -> str:
        """Why no further request to the model is worth paying for, in this episode or any other."""
        return self._model_fault or (self._session.conversation.lasting_fault if self._session else "")

    def cost(self) -> Cost:
        audit = audit_session(self._setup.profile.store_path, self.session_id)
        bill = {"billed_searches": audit.billed_searches, "billed_fetches": audit.billed_fetches}
        return self._exchanges.cost.model_copy(update=bill)

    def cancel(self, why: str) -> None:
        self._end_early(_End("cancelled", why))

    @contextmanager
    def ready(self) -> Iterator[None]:
        """Makes and closes the agent, which is slow. Raises SettingError."""
        with state.playing(self.session_id, self._as_of, self._state) as self._session:
            self._session.profile, self._session.meter = self._profile, self._setup.bill_limit
            try:
                agent = Agent(self.session_id, self._setup.model, self._state.schemas, self._before_request)
                self._agent = self._exchanges.agent = agent
            except SettingError:
                raise
            except Exception as error:  # one failure must not lose the other answers
                self._model_fault = str(error) if isinstance(error, UnreachableError) else ""
                self._end_early(self._hermes_failed(f"{type(error).__name__}: {error}"))
            try:
                yield
            finally:
                with self._lock:
                    closing, self._agent, self._exchanges.agent = self._agent, None, None
                if closing:
                    closing.close()

    def play(self) -> Played:
        seconds = self._setup.timeout
        timer = threading.Timer(seconds, self.cancel, [f"the time limit of {seconds:g} seconds was reached"])
        timer.daemon = True
        timer.start()
        try:
            end = self._converse()
        except Exception as error:
            end = self._hermes_failed(f"{type(error).__name__}: {error}")
        except KeyboardInterrupt:
            self.cancel("it was interrupted")
            raise
        finally:
            timer.cancel()
        return self._judge(end)

    def _converse(self) -> _End:
        message, kind, own_prompt = self._message, self._kind, self._setup.own_prompt
        while self._agent and not self._early_end:
            ending = self._agent.ask(message)
            said, last = self._exchanges.take_answer()
            is_a_lost_call = bool(last and replies.has_call_as_text(last.text))
            self._said += [said] if said and not is_a_lost_call else []
            if end := self._early_end or self._shortfall(ending, said, last):
                return end
            assert last
            final = replies.spoken(last.text)
            try:
                read = kind.read_correction if self._asked_again else kind.read
                self._forecast = read(final if said.endswith(final) else "")
                return _End("answered")
            except UnreadableError as fault:
                if own_prompt and not self._asked_again and not kind.is_attempted(said):
                    return _End("no_answer" if kind.is_asked_for(own_prompt) else "answered")
                if self._asked_again == MAX_CORRECTIONS:
                    return _End("no_answer")
                message = kind.complaint(fault)
                self._asked_again += 1
        assert self._early_end
        return self._early_end

    def _shortfall(self, ending: Ending, said: str, last: Reply | None) -> _End | None:
        """Why a turn has no finished reply to read."""
        failure = self._exchanges.failure
        if ending.has_overflowed:
            return _End("no_answer", "the conversation outgrew the model's context: set max_lookups lower")
        if failure:
            if failure.status in (401, 402):
                self._model_fault = f"The model's provider refused the key or has no balance: {failure.words}"
            return _provider_failure(failure)
        if last and last.finish == "cut":
            return _End("no_answer", "the model ran out of tokens before it had answered")
        if last and last.finish == "refused":
            return _End("no_answer", "the model declined to answer")
        if last and replies.has_call_as_text(last.text):
            return _End(
                "no_answer", "the model wrote a tool call as text: check its server's tool-call parser"
            )
        if last and not said:
            return _End("no_answer", "the model said nothing, or never stopped thinking")
        if not last and self._exchanges.has_replied:
            return _End("no_answer", "the model went on making tool calls that could not be run")
        return None if ending.completed and last else self._hermes_failed(ending.error or "it gave no answer")

    def _judge(self, end: _End) -> Played:
        path, recorder = self._setup.profile.store_path, Recorder({"session_id": self.session_id})
        if turn := state.turn_of(recorder.session):  # Hermes ends some turns without a word
            turns.end(recorder, turn, ran_its_course=False)
        try:
            breakdown = next(iter(self._tool_failures), None) or verdict.breakdown(
                recorded_rows(path, self.session_id)
            )
        except StoreError as error:
            breakdown = str(error)
        if breakdown and end.stop in ("answered", "no_answer"):
            end = _End("failed", breakdown)
        if end.fault:
            recorder.spoil(end.fault)  # so that a later audit agrees
        audit = audit_session(path, self.session_id)
        reasons = [*dict.fromkeys(filter(None, [end.fault, *audit.reasons]))]
        answer = Answer(
            as_of=self._as_of,
            question=self._message,
            type=self._kind.shape.type,
            answer="\n\n".join(self._said) or None,
            forecast=self._forecast,
            probability=self._kind.probability(self._forecast),
            stop=end.stop,
            asked_again=self._asked_again,
            clean=not reasons,
            reasons=reasons,
            warnings=audit.warnings + [_REPEATED_IDS] * self._exchanges.had_repeated_ids,
            model=self._setup.model.name,
            session_id=self.session_id,
            input_tokens=self._exchanges.cost.input_tokens,
            output_tokens=self._exchanges.cost.output_tokens,
            billed_searches=audit.billed_searches,
            billed_fetches=audit.billed_fetches,
            reasoning=encodable(self._agent.reasoning) if self._agent else "",
            messages=self._exchanges.transcript(),
        )
        own_doing = {end.fault, verdict.UNANSWERED} if end.stop == "no_answer" else set()
        return Played(answer, self._halted, is_fair=own_doing.issuperset(reasons))

    def _before_request(self) -> None:
        self._requests += 1
        if halted := self._halted:
            is_our_limit = self._setup.bill_limit and halted == self._setup.bill_limit.refusal
            self._end_early(_End("cancelled" if is_our_limit else "failed", halted))
        elif self._requests > MAX_MODEL_REQUESTS:
            self._end_early(_End("no_answer", f"the model gave no answer in {MAX_MODEL_REQUESTS} requests"))
        elif self._early_end:  # Hermes forgets an interrupt that came between two turns
            self._end_early(self._early_end)

    def _provider_failed(self, failure: Failure, is_final: bool) -> None:
        self._setup.notify(f"The model's provider failed with {failure.words}")
        if is_final:
            self._end_early(_provider_failure(failure))

    def _end_early(self, end: _End) -> None:
        with self._lock:
            self._early_end = self._early_end or end
            if self._agent:
                self._agent.interrupt()

    def _hermes_failed(self, words: str) -> _End:
        with suppress(UnreachableError):
            words = redact(words, str(self._setup.model.reach()["api_key"]))
        return _End("failed", f"Hermes failed: {clip(encodable(words), 400)}")


def _provider_failure(failure: Failure) -> _End:
    return _End("failed", f"the model's provider failed: {failure.words}")
