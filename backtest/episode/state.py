"""The rules of an episode: one question under its pin, from its first message to its audit."""

import asyncio
import threading
import uuid
from contextlib import suppress
from datetime import date
from typing import Any, NamedTuple

from ...archive.base.errors import ToolError
from ...archive.base.source import Meter
from ...archive.base.text import clip, encodable, without_punctuation
from ...archive.host.settings import Profile
from ...archive.ledger import sessions
from ...archive.ledger.budget import Budget
from ...archive.ledger.database import StoreError
from ...archive.ledger.recorder import Recorder
from ...archive.ledger.rows import CallRow, Finding, ModelUse, TurnEnd, TurnStart
from ...pinning import models, prompt, replies
from ...pinning.records.audit import Audit, audit_rows, audit_session, recorded_rows, unreadable_audit
from ...schemas import PINNED_SCHEMAS
from ...tools import HANDLERS
from ..answers.interface import AnswerType, UnreadableError
from ..answers.lines import without_end_tokens
from ..models import blame
from ..models.cost import Cost
from ..models.endings import End, broken_down, ending, raised
from ..models.messages import Message, RequestedCall, assistant_message, read_message
from ..options.sets import DEFAULT_CORRECTIONS
from .result import ONLY_BAD_REQUESTS, POLICY_CAN_CAUSE, EpisodeResult
from .secrets import Secrets
from .user_code import UserCode
from .user_tool_calls import UserToolCalls, error_result

MAX_MODEL_REQUESTS = 60
CALLS_BEYOND_LOOKUPS = 300
"""A missing page or a user's tool uses no lookup, but enough of them would use up the episode's time."""

# These say how the episode ended, or which model it had. Nothing broke.
_NO_BREAKDOWN = frozenset({"unanswered", "model_browses", "trained_past_cutoff"})
_MAX_PLAIN_QUERY_CHARS = 300


class Setup(NamedTuple):
    """What the episodes of a study share."""

    profile: Profile
    model: str
    provider: str
    secrets: Secrets
    user_prompt: str | None
    closed_book: bool
    user_code: UserCode
    timeout: float
    corrections: int = DEFAULT_CORRECTIONS
    meter: Meter | None = None
    can_be_redone: bool = False
    """A study can redo an episode on a mended server. For a trainer, the policy may be at fault."""


def tools_of(user_code: UserCode, *, closed_book: bool) -> list[dict[str, Any]]:
    """Return the tools that the model is offered. Episodes share their schemas, so copy before a change."""
    schemas = [tool.schema for tool in user_code.tools]
    if not closed_book:
        schemas = [*PINNED_SCHEMAS.values(), *schemas]
    return [{"type": "function", "function": schema} for schema in schemas]


class _CallCount:
    """Hears of each call to the archive's tools, so the audit can tell if one has no row."""

    def __init__(self) -> None:
        self.id = uuid.uuid4().hex[:12]
        self.calls = 0

    def note_call(self, tool: str, result: str) -> None:
        self.calls += 1


class EpisodeState:
    """Takes a model's replies, runs their calls and judges the end.

    Any thread may stop it, or ask for its cost. Nothing refers to it, so one that is dropped is gone.
    """

    def __init__(self, setup: Setup, message: str, as_of: date, kind: AnswerType, instructions: str) -> None:
        self.setup, self._as_of, self._kind = setup, as_of, kind
        self.session_id = f"episode-{uuid.uuid4().hex[:16]}"
        notice = prompt.notice(as_of, has_sources=not setup.closed_book)
        self.messages: list[Message] = [
            {"role": "system", "content": encodable(f"{instructions.rstrip()}\n\n{notice}")},
            {"role": "user", "content": encodable(message)},
        ]
        self.tools = tools_of(setup.user_code, closed_book=setup.closed_book)
        self.tokens = Cost()
        self.end: End | None = None
        self.judged: EpisodeResult | None = None
        self.has_started = False

        self._turn, self._stopped = _CallCount(), threading.Event()
        self._session = sessions.of_episode(self.session_id, as_of, self._stopped)
        self._session.profile = setup.profile
        self._session.meter = setup.meter
        self._session.turn = self._turn
        self._session.conversation.budget = Budget()  # it has spent nothing, so the store need not be asked
        self._recorder = Recorder({"session_id": self.session_id})
        self.user_calls = UserToolCalls(self._recorder, setup.secrets, setup.timeout)

        self._one_step = threading.Lock()
        self._has_doubted = False
        self._replies = self._calls = self._asked_again = 0
        self._said: list[str] = []
        self._forecast: Any = None

    @property
    def halted(self) -> str:
        """Say why no further request to the model is worth paying for, in this episode or any other."""
        fault = self._session.conversation.lasting_failure
        return fault.sentence if fault else ""

    @property
    def tool_names(self) -> list[str]:
        return [tool["function"]["name"] for tool in self.tools]

    def cost(self) -> Cost:
        return self._with_bill(audit_session(self.setup.profile.store_path, self.session_id))

    def stop(self, end: End) -> None:
        """End the episode, unless it has ended. A tool that is running is given up."""
        self.end = self.end or end
        self._stopped.set()

    def step(
        self, reply: Any, finish_reason: str | None, loop: asyncio.AbstractEventLoop | None = None
    ) -> list[Message]:
        """Take a reply, and return the messages that this added. The user's async tools run on `loop`.

        Raise ValueError, and change nothing, if it is not an assistant's message.
        """
        message = assistant_message(reply)
        with self._one_step:
            if self.end:
                return []
            before = len(self.messages)
            self.messages.append(message)
            self._replies += 1
            try:
                self._start()
                end = self._respond(message, finish_reason, loop)
            except BaseException as error:  # such as Ctrl-C, which may have left a call without its result
                self.stop(raised("interrupted", error))
                raise
            if end:
                self.stop(end)
                self.judged = self._judge()
            return self.messages[before:]

    def result(self) -> EpisodeResult:
        """Return what came of the episode. One that has not ended is ended here, and is not clean."""
        self.stop(ending("result_taken_early"))
        with self._one_step:
            self.judged = self.judged or self._judge()
        return self.judged

    def overrule(self, end: End) -> dict[str, Any]:
        """Record that a study has found another cause. Return the fields of the result that this changes."""
        result = self.result()
        self._recorder.spoil(Finding(end.code, end.fault))
        reasons, codes = [end.fault, *result.reasons], [end.code, *result.reason_codes]
        return {"stop": end.stop, "clean": False, "reasons": reasons, "reason_codes": codes}

    def _start(self) -> None:
        if not self.has_started:
            self.has_started = True
            with suppress(ToolError):  # the conversation notes a lost write, which spoils it
                self._recorder.add(TurnStart(turn=self._turn.id, fresh=True))

    def _respond(
        self, message: Message, finish_reason: str | None, loop: asyncio.AbstractEventLoop | None
    ) -> End | None:
        reply = read_message(message, self._calls)
        is_an_answer = not reply.calls and not blame.goes_on(finish_reason)
        said = ""
        if is_an_answer and not replies.has_call_as_text(reply.text):
            said = without_end_tokens(replies.spoken(reply.text))
        if said:
            self._said.append(said)
        if end := blame.of_reply(message, finish_reason):
            return end
        if is_an_answer and (end := self._read_answer(said)):
            return end
        for call in reply.calls:
            self._calls += 1
            result = encodable(self._run(call, loop))
            self.messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
        return self._limit_reached()

    def _limit_reached(self) -> End | None:
        if self.user_calls.end:
            return self.user_calls.end
        if fault := self._session.conversation.lasting_failure:
            if fault.code == "budget_spent":  # only the meter's refusal lasts
                return End("cancelled", fault.sentence, "bill_limit")
            return broken_down(fault)
        if self._replies >= MAX_MODEL_REQUESTS:
            return ending("too_many_requests", count=MAX_MODEL_REQUESTS)
        return None

    def _run(self, call: RequestedCall, loop: asyncio.AbstractEventLoop | None) -> str:
        names = self.tool_names
        if call.name not in names:
            offer = "You have none, so give your answer."
            if names:
                offer = f"Yours are {', '.join(names)}."
            return error_result(f"There is no tool named {clip(call.name, 60)}. {offer}")
        max_lookups = self.setup.profile.settings.max_lookups
        if max_lookups is not None and self._calls > max_lookups + CALLS_BEYOND_LOOKUPS:
            return error_result("You have made too many calls. Answer from what you already have.")
        try:
            arguments = call.parsed_arguments()
        except ValueError as error:
            return error_result(str(error))
        if call.name in HANDLERS:
            return HANDLERS[call.name](arguments, session_id=self.session_id)
        tool = next(each for each in self.setup.user_code.tools if each.schema["name"] == call.name)
        return self.user_calls.call(tool, arguments, loop)

    def _read_answer(self, said: str) -> End | None:
        """Read the forecast and return the end, or ask the model again and return None."""
        kind = self._kind
        may_ask = self._asked_again < self.setup.corrections
        try:
            forecast = kind.read_correction(said) if self._asked_again else kind.read(said)
            if may_ask and not self._has_doubted and (doubt := kind.doubt(forecast, said)):
                self._has_doubted = True
                raise UnreadableError(doubt)
        except UnreadableError as fault:
            user_prompt = self.setup.user_prompt
            if user_prompt and not self._asked_again and not kind.is_attempted(said):
                return ending("unreadable" if kind.is_asked_for(user_prompt) else "answered")
            if not may_ask:
                return ending("unreadable")
            self._asked_again += 1
            self.messages.append({"role": "user", "content": encodable(kind.complaint(fault))})
            return None
        except Exception as error:
            if not kind.answer_model:
                raise
            cause = self.setup.secrets.words_of(error)
            return raised("user_answer_raised", error, answer=kind.answer_model.__name__, cause=cause)
        self._forecast = forecast
        return ending("answered")

    def _judge(self) -> EpisodeResult:
        assert self.end
        end, secrets = self.end, self.setup.secrets
        audit, calls = self._close_and_audit(end)
        reasons = _reasons_in(audit, calls)
        if end.stop in ("answered", "no_answer"):
            if self.user_calls.failure:
                end = self.user_calls.failure
            elif breakdown := _breakdown_among(reasons, calls):
                end = broken_down(breakdown)
        reasons = [Finding(each.code, secrets.hide(each.sentence)) for each in reasons]
        if end.fault:
            fault = Finding(end.code, secrets.hide(encodable(end.fault)))
            self._recorder.spoil(fault)  # so that a later audit agrees
            reasons = [fault, *(each for each in reasons if each != fault)]

        messages = [_as_written_down(message, secrets) for message in self.messages]
        thoughts = [thought for message in messages if (thought := replies.reasoning_in(message))]
        return EpisodeResult(
            **dict(self._with_bill(audit)),
            as_of=self._as_of,
            question=messages[1]["content"],
            type=self._kind.format.type,
            answer="\n\n".join(self._said) or None,
            forecast=self._forecast,
            probability=self._kind.probability(self._forecast),
            stop=end.stop,
            asked_again=self._asked_again,
            calls=self._calls,
            clean=not reasons,
            reasons=[reason.sentence for reason in reasons],
            warnings=audit.warnings,
            reason_codes=[reason.code for reason in reasons],
            warning_codes=audit.warning_codes,
            model=self.setup.model,
            session_id=self.session_id,
            reasoning="\n\n".join(thoughts),
            messages=messages,
        )

    def _close_and_audit(self, end: End) -> tuple[Audit, list[CallRow]]:
        """Record the end of the turn, and return the audit with the calls that it read."""
        setup = self.setup
        self._start()
        cutoff, released = models.training(setup.profile, setup.model, setup.provider, self._as_of)
        use = ModelUse(model=setup.model, provider=setup.provider, cutoff=cutoff, released=released)
        self._recorder.end_turn(
            TurnEnd(turn=self._turn.id, answered=not end.fault, calls=self._turn.calls, models=[use])
        )
        try:
            rows = recorded_rows(setup.profile.store_path, self.session_id)
        except StoreError as error:
            return unreadable_audit(self.session_id, error), []
        return audit_rows(rows), [row for row in rows if row.kind == "call"]

    def _with_bill(self, audit: Audit) -> Cost:
        bill = {"billed_searches": audit.billed_searches, "billed_fetches": audit.billed_fetches}
        return self.tokens.model_copy(update=bill)


def _as_written_down(message: Message, secrets: Secrets) -> Message:
    """Redact a message for the result. The model's own words stay, and so do the links that it was shown."""
    if message["role"] == "assistant":
        return message
    if message["role"] == "tool":
        return message | {"content": secrets.hide_known(message["content"])}
    return message | {"content": secrets.hide(message["content"])}


def _reasons_in(audit: Audit, calls: list[CallRow]) -> list[Finding]:
    """Return the audit's reasons. Those that the model's own requests may explain get codes of their own."""
    reasons = []
    for code, sentence in zip(audit.reason_codes, audit.reasons, strict=True):
        if code == "all_rejected" and not any(map(_is_a_rejected_plain_search, calls)):
            reasons.append(Finding(ONLY_BAD_REQUESTS, f"{sentence}, and none was a plain search"))
        elif code == "pages_failed" and len(_broken_hits(calls)) < 2:
            reasons.append(
                Finding("own_urls_failed", f"{sentence}, unless the model's own URLs are at fault")
            )
        else:
            reasons.append(Finding(code, sentence))
    return reasons


def _breakdown_among(reasons: list[Finding], calls: list[CallRow]) -> Finding | None:
    """Return how the archive, the store or the plugin failed, in the archive's own words if it had any.

    Any code that is not known to be within the policy's reach counts, so that no outage is rewarded.
    """
    for reason in reasons:
        if reason.code in POLICY_CAN_CAUSE or reason.code in _NO_BREAKDOWN:
            continue
        failures = [each for call in calls for each in call.failures if each.code == reason.code]
        if not failures:
            return reason
        return Finding(reason.code, f"{failures[-1].cause} {failures[-1].hint}".strip())
    return None


def _is_a_rejected_plain_search(call: CallRow) -> bool:
    if call.outcome != "request_rejected":
        return False
    queries = [asked.request["query"] for asked in call.asked if "query" in asked.request]
    return any(2 <= len(without_punctuation(query)) <= _MAX_PLAIN_QUERY_CHARS for query in queries)


def _broken_hits(calls: list[CallRow]) -> set[str]:
    """Return the pages that failed although the archive itself had offered them."""
    offered = {record.url for call in calls for record in call.delivered}
    failed = [asked for call in calls for asked in call.asked if asked.failure and asked.failure.isolated]
    return offered.intersection(asked.request.get("url") for asked in failed)
