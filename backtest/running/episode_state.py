"""The rules of an episode: one question under its pin, from its first message to its audit."""

import asyncio
import threading
import uuid
from contextlib import suppress
from copy import deepcopy
from datetime import date
from typing import Any, NamedTuple

from ...archive.base.errors import ToolError
from ...archive.base.text import clip, encodable
from ...archive.host.settings import Profile
from ...archive.ledger import sessions
from ...archive.ledger.database import StoreError
from ...archive.ledger.recorder import Recorder
from ...archive.ledger.rows import Finding, ModelUse, TurnEnd, TurnStart
from ...pinning import models, prompt, replies
from ...pinning.records import verdict
from ...pinning.records.audit import Audit, audit_rows, audit_session, recorded_rows, unreadable_audit
from ...schemas import PINNED_SCHEMAS
from ...tools import HANDLERS
from ..answers.interface import AnswerType, UnreadableError
from ..messages import Call, Message, assistant_message, read_message
from ..result import Cost, EpisodeResult
from ..secrets import Secrets
from . import endings
from .bills import BillLimit
from .endings import End
from .user_code import UserCode
from .user_tool_calls import UserToolCalls, error_result

MAX_MODEL_REQUESTS = 60
DEFAULT_CORRECTIONS = 2
DEFAULT_TIMEOUT_SECONDS = 1_800.0


class Setup(NamedTuple):
    """What the episodes of a study share."""

    profile: Profile
    model: str
    provider: str
    secrets: Secrets
    own_prompt: str | None
    closed_book: bool
    own: UserCode
    timeout: float
    corrections: int = DEFAULT_CORRECTIONS
    bill_limit: BillLimit | None = None


def tools_of(own: UserCode, *, closed_book: bool) -> list[dict[str, Any]]:
    schemas = [*(() if closed_book else PINNED_SCHEMAS.values()), *(tool.schema for tool in own.tools)]
    return [{"type": "function", "function": deepcopy(schema)} for schema in schemas]


class _CallCount:
    """Hears of each call that reaches the archive's tools, so that the audit can tell if one has no row."""

    def __init__(self) -> None:
        self.id, self.calls = uuid.uuid4().hex[:12], 0

    def note_call(self, tool: str, result: str) -> None:
        self.calls += 1


class EpisodeState:
    """Any thread may stop it, or ask for its cost. Nothing refers to it, so one that is dropped is gone."""

    def __init__(self, setup: Setup, message: str, as_of: date, kind: AnswerType, instructions: str) -> None:
        self.setup, self._as_of, self._kind = setup, as_of, kind
        self.session_id = f"episode-{uuid.uuid4().hex[:16]}"
        notice = prompt.notice(as_of, has_sources=not setup.closed_book)
        self.messages: list[Message] = [
            {"role": "system", "content": encodable(f"{instructions.rstrip()}\n\n{notice}")},
            {"role": "user", "content": encodable(message)},
        ]
        self.tools = tools_of(setup.own, closed_book=setup.closed_book)
        self.tokens = Cost()
        self.end: End | None = None
        self._turn, self._stopped = _CallCount(), threading.Event()
        self._session = sessions.of_episode(self.session_id, as_of, self._stopped)
        self._session.profile, self._session.meter = setup.profile, setup.bill_limit
        self._session.turn = self._turn
        self._recorder = Recorder({"session_id": self.session_id})
        self.own_calls = UserToolCalls(self._recorder, setup.secrets, setup.timeout)
        self._one_step = threading.Lock()
        self._has_started = self._has_doubted = False
        self._replies = self._calls = self._asked_again = 0
        self._said: list[str] = []
        self._forecast: Any = None
        self.judged: EpisodeResult | None = None

    @property
    def halted(self) -> str:
        """Why no further request to the model is worth paying for, in this episode or any other."""
        return self._session.conversation.lasting_fault

    def cost(self) -> Cost:
        return self._with_bill(audit_session(self.setup.profile.store_path, self.session_id))

    def stop(self, end: End) -> None:
        """Ends it, unless it has ended. A tool that is running is given up."""
        self.end = self.end or end
        self._stopped.set()

    def step(
        self, reply: Any, finish_reason: str | None, loop: asyncio.AbstractEventLoop | None = None
    ) -> list[Message]:
        """Returns the messages that it added. The user's async tools run on `loop`."""
        reply = assistant_message(reply)
        with self._one_step:
            if self.end:
                return []
            before = len(self.messages)
            self.messages.append(reply)
            self._replies += 1
            try:
                self._start()
                end = self._respond(reply, finish_reason, loop)
            except BaseException as error:  # such as Ctrl-C, which may have left a call without its result
                self.stop(End("cancelled", f"it was interrupted by {type(error).__name__}"))
                raise
            if end:
                self.stop(end)
                self.judged = self._judge()
            return self.messages[before:]

    def played(self) -> EpisodeResult:
        """An episode that has not ended is ended here, and is not clean."""
        self.stop(End("cancelled", "its result was taken before it had ended"))
        with self._one_step:
            self.judged = self.judged or self._judge()
        return self.judged

    def _start(self) -> None:
        if not self._has_started:
            self._has_started = True
            with suppress(ToolError):  # the conversation notes a lost write, which spoils it
                self._recorder.add(TurnStart(turn=self._turn.id, fresh=True))

    def _respond(
        self, reply: Message, finish_reason: str | None, loop: asyncio.AbstractEventLoop | None
    ) -> End | None:
        _, text, calls, _ = read_message(reply, self._calls)
        said = "" if calls or replies.has_call_as_text(text) else encodable(replies.spoken(text))
        self._said += filter(None, [said])
        if end := endings.of_reply(reply, finish_reason) or (None if calls else self._read(said)):
            return end
        for call in calls:
            self._calls += 1
            result = self._run(call, loop)
            self.messages.append({"role": "tool", "tool_call_id": call.id, "content": encodable(result)})
        if self.own_calls.has_timed_out:
            return End("cancelled", time_limit(self.setup.timeout))
        if self.halted:
            is_our_limit = self.setup.bill_limit and self.halted == self.setup.bill_limit.refusal
            return End("cancelled" if is_our_limit else "failed", self.halted)
        if self._replies >= MAX_MODEL_REQUESTS:
            return End("no_answer", f"the model gave no answer in {MAX_MODEL_REQUESTS} requests")
        return None

    def _run(self, call: Call, loop: asyncio.AbstractEventLoop | None) -> str:
        names = [tool["function"]["name"] for tool in self.tools]
        if call.name not in names:
            offer = f"Yours are {', '.join(names)}." if names else "You have none, so give your answer."
            return error_result(f"There is no tool named {clip(encodable(call.name), 60)}. {offer}")
        try:
            arguments = call.parsed_arguments()
        except ValueError as error:
            return error_result(str(error))
        if call.name in HANDLERS:
            return HANDLERS[call.name](arguments, session_id=self.session_id)
        tool = next(each for each in self.setup.own.tools if each.schema["name"] == call.name)
        return self.own_calls.call(tool, arguments, loop)

    def _read(self, said: str) -> End | None:
        """None if the model is asked again."""
        kind, own_prompt = self._kind, self.setup.own_prompt
        may_ask = self._asked_again < self.setup.corrections
        try:
            forecast = kind.read_correction(said) if self._asked_again else kind.read(said)
            if may_ask and not self._has_doubted and (doubt := kind.doubt(forecast, said)):
                self._has_doubted = True
                raise UnreadableError(doubt)
        except UnreadableError as fault:
            if own_prompt and not self._asked_again and not kind.is_attempted(said):
                return End("no_answer" if kind.is_asked_for(own_prompt) else "answered")
            if not may_ask:
                return End("no_answer")
            self._asked_again += 1
            self.messages.append({"role": "user", "content": encodable(kind.complaint(fault))})
            return None
        except Exception as error:
            if not kind.own:
                raise
            fault_words = clip(self.setup.secrets.hide(str(error)), 300)
            return End("failed", f"your {kind.own.__name__} raised {type(error).__name__}: {fault_words}")
        self._forecast = forecast
        return End("answered")

    def _judge(self) -> EpisodeResult:
        assert self.end
        end, setup, secrets = self.end, self.setup, self.setup.secrets
        self._start()
        cutoff, released = models.training(setup.profile, setup.model, setup.provider, self._as_of)
        use = ModelUse(model=setup.model, provider=setup.provider, cutoff=cutoff, released=released)
        self._recorder.end_turn(
            TurnEnd(turn=self._turn.id, answered=not end.fault, calls=self._turn.calls, models=[use])
        )
        try:
            rows = recorded_rows(setup.profile.store_path, self.session_id)
            audit, breakdown = audit_rows(rows), verdict.breakdown(rows, has_answered=end.stop == "answered")
        except StoreError as error:
            audit, breakdown = unreadable_audit(self.session_id, error), str(error)
        if (breakdown := self.own_calls.failure or breakdown) and end.stop in ("answered", "no_answer"):
            end = End("failed", breakdown)
        if fault := secrets.hide(encodable(end.fault)):
            self._recorder.spoil(Finding(end.stop, fault))  # so that a later audit agrees
        reasons = list(map(Finding, audit.reason_codes, secrets.hide(audit.reasons)))
        if fault:
            reasons = [Finding(end.stop, fault), *(each for each in reasons if each.sentence != fault)]
        messages = secrets.hide_known(self.messages)
        return EpisodeResult(
            **dict(self._with_bill(audit)),
            as_of=self._as_of,
            question=messages[1]["content"],
            type=self._kind.shape.type,
            answer=secrets.hide_known("\n\n".join(self._said)) or None,
            forecast=secrets.hide_known(self._forecast),
            probability=self._kind.probability(self._forecast),
            stop=end.stop,
            asked_again=self._asked_again,
            calls=self._calls,
            clean=not reasons,
            reasons=[reason.sentence for reason in reasons],
            warnings=audit.warnings,
            reason_codes=[reason.code for reason in reasons],
            warning_codes=audit.warning_codes,
            model=setup.model,
            session_id=self.session_id,
            reasoning="\n\n".join(filter(None, map(replies.reasoning_in, messages))),
            messages=messages,
        )

    def _with_bill(self, audit: Audit) -> Cost:
        bill = {"billed_searches": audit.billed_searches, "billed_fetches": audit.billed_fetches}
        return self.tokens.model_copy(update=bill)


def time_limit(seconds: float) -> str:
    return f"the time limit of {seconds:g} seconds was reached"
