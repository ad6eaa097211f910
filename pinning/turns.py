"""The record of a conversation's turns, from which the audit tells whether each one was pinned.

A write that fails here is not raised: the conversation notes it, and its turns get no end row.
"""

import logging
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from ..archive.base.dates import utc_day
from ..archive.base.errors import ToolError
from ..archive.base.text import encodable
from ..archive.ledger import pins, sessions
from ..archive.ledger.budget import Budget
from ..archive.ledger.recorder import LOST_WRITE, Recorder
from ..archive.ledger.rows import ModelUse, Row, TurnEnd, TurnStart
from ..archive.ledger.sessions import Session
from . import context, models, shapes, wording
from .findings import finding
from .history import is_accounted_for
from .receipts import Receipts

log = logging.getLogger(__name__)

_SPEAKERS = {"user": "user", "tool": "tool", "assistant": "model"}


@dataclass
class Turn:
    id: str = field(default_factory=lambda: uuid.uuid4().hex[:12])
    hermes_id: str = ""
    receipts: Receipts = field(default_factory=Receipts)
    said: list[str] = field(default_factory=list)  # what the user sent to start it
    opening: str = ""  # in a first turn, that message with whatever Hermes has put before it
    user_texts: list[str] | None = None  # the user's side of the last request, as Hermes made it
    sent: dict[str, Any] | None = None  # the texts and tools of the last request, as they were sent
    replies: list[str] = field(default_factory=list)
    awaits_results: bool = False  # the last reply called a tool
    models: list[ModelUse] = field(default_factory=list)
    calls: int = 0  # those that reached a handler
    lost_calls: set[str] = field(default_factory=set)
    had_additions: bool = False
    answered: bool = False

    def note_call(self, tool: str, result: str) -> None:
        self.calls += 1
        self.receipts.add("tool", result)

    def is_the_models(self, answer: str) -> bool:
        """Tell a pinned reply from an answer of Hermes's own, such as its excuse for a silent model."""
        if not self.replies:  # where the plugin is isolated, it sees no replies
            return self.user_texts is not None
        if self.awaits_results:
            return self.replies[-1] == answer.strip()
        return bool(self.replies[-1]) or any(reply and reply in answer for reply in self.replies)

    def end_row(self, *, answered: bool) -> TurnEnd:
        return TurnEnd(
            turn=self.id,
            answered=answered,
            calls=self.calls + len(self.lost_calls),
            models=self.models,
            receipts=self.receipts.new,
            had_additions=self.had_additions,
        )


def turn_of(session: Session | None) -> Turn | None:
    if session and isinstance(session.turn, Turn):
        return session.turn
    return None


def current(ids: Mapping[str, object]) -> Turn | None:
    """Return the pinned turn that a callback is part of. Side tasks share its session, but not its id."""
    known, turn = sessions.read_ids(ids), turn_of(sessions.resolve(ids))
    is_another = turn and turn.hermes_id and known.turn and turn.hermes_id != known.turn
    if is_another or context.is_side_task():
        return None
    return turn


def start(recorder: Recorder, turn_id: str, said: object, history: list[Any], *, has_history: bool) -> None:
    """Record a turn's start. `history` ends with the message as Hermes sends it, and `said` is as typed."""
    session = recorder.session
    unfinished, session.turn = turn_of(session), None
    rows: list[Row] = []
    with suppress(ToolError):
        if recorder.pin or not session.conversation.recalled:
            rows = recorder.earlier_rows()
    # A rerun under an id that was used before counts afresh. Within a process, only a free one does.
    is_fresh = not (has_history or session.parent) and (
        recorder.is_replay or not session.conversation.recalled
    )
    if is_fresh:
        session.conversation.budget, session.conversation.recording = Budget(), None
    _recall(recorder, rows, has_history)
    note_pin(recorder)
    if not recorder.cutoff:
        return

    ends = [row for row in rows if row.kind == "turn_end"]
    turn = session.turn = Turn(hermes_id=turn_id, receipts=_receipts_in(rows))
    turn.had_additions = has_history and any(end.had_additions for end in ends)
    turn.said = [text.value for text in _texts([{"role": "user", "content": said}]) if text.value.strip()]
    if not has_history:
        turn.opening = "".join(text.value for text in _texts(history)).strip()
    for text in turn.said:
        turn.receipts.add("user", text)
    origin, path, cache = recorder.cutoff.origin, recorder.profile.store_path, recorder.profile.settings.cache
    with suppress(ToolError):
        recorder.add(TurnStart(turn=turn.id, fresh=is_fresh, origin=origin, store=path, cache=cache))
    _settle_lost_turns(recorder)
    if has_history:
        _account_for(_texts(history[:-1]), rows, recorder, turn.receipts)
    if unfinished and unfinished.user_texts is None:
        recorder.spoil(finding("request_bypassed"))
    if fault := recorder.lock_reason or recorder.profile.fault():
        # Without a key the tools are not offered, so no failed call would show the lack of evidence.
        recorder.spoil(finding("tools_unusable", why=fault))


def note_request(recorder: Recorder, turn: Turn | None, ids: Mapping[str, Any]) -> None:
    if not turn:
        # An isolated plugin cannot tell a side task from a turn, but it still sees the turn's end.
        if not context.is_side_task() and not context.is_isolated():
            recorder.spoil(finding("outside_turn"))
        return
    model, provider = (encodable(str(ids.get(name) or "")) for name in ("model", "provider"))
    if not any((use.model, use.provider) == (model, provider) for use in turn.models):
        cutoff, released = models.training(recorder.profile, model, provider, recorder.pin)
        turn.models.append(ModelUse(model=model, provider=provider, cutoff=cutoff, released=released))
    # Such a provider is a program that makes requests of its own, from the unpinned conversation.
    scheme, is_url, _ = str(ids.get("base_url") or "").partition("://")
    if provider == "moa" or (is_url and scheme.lower() not in ("http", "https")):
        recorder.spoil(finding("provider_bypassed", provider=provider))


def note_answer(recorder: Recorder, turn: Turn, answer: str, added_prompt: str) -> None:
    """Check that the answer came from a pinned request. The one at Hermes's iteration limit is not."""
    seen = turn.user_texts
    if seen is None or (added_prompt and not any(added_prompt in text for text in seen)):
        recorder.spoil(finding("request_bypassed"))
        return
    answer = wording.without_our_line(answer, "assistant")
    turn.answered = turn.is_the_models(answer)
    if not turn.replies:
        turn.receipts.add("model", answer)


def end(recorder: Recorder, turn: Turn, *, ran_its_course: bool) -> None:
    recorder.end_turn(turn.end_row(answered=turn.answered and ran_its_course))
    _settle_lost_turns(recorder)
    if recorder.session.turn is turn:
        recorder.session.turn = None


def ends_so_far(rows: list[Row], session: Session, answer: str) -> Iterator[TurnEnd]:
    """Yield the rows with which the turns that are under way would end, if this answer were the session's."""
    for row in rows:
        if row.kind == "turn_start" and (turn := turn_of(sessions.find(row.session))) and turn.id == row.turn:
            end = turn.end_row(answered=turn is not session.turn or turn.is_the_models(answer))
            yield end.model_copy(update=row.model_dump(include={"session", "parent_session", "pin"}))


def note_pin(recorder: Recorder) -> None:
    """Spoil a conversation that has turns with a pin and without. Those without leave no rows."""
    conversation = recorder.session.conversation
    if recorder.pin:
        conversation.ever_pinned = True
    else:
        conversation.ever_unpinned = True
    if conversation.ever_pinned and conversation.ever_unpinned:
        recorder.spoil(finding("partly_unpinned"))


def receipts(recorder: Recorder) -> Receipts:
    """Return all the receipts that are known, for a request that is no turn's."""
    if running := turn_of(recorder.session):
        return running.receipts
    return _receipts_in(recorder.earlier_rows())


def vouch_for(texts: Iterable[shapes.MessageText], receipts: Receipts) -> None:
    for text in texts:
        if text.role in _SPEAKERS:
            receipts.add(_SPEAKERS[text.role], text.value)


def report_fault(error: Exception, ids: Mapping[str, object]) -> None:
    log.warning("The pin hit a fault, and blocked what it could not check", exc_info=error)
    with suppress(Exception):
        Recorder(ids).spoil(finding("plugin_fault", error=type(error).__name__))


def _settle_lost_turns(recorder: Recorder) -> None:
    """Flag a turn that the store could not take, or put on record one that another process flagged."""
    flag = pins.lost_turn_flag(recorder.profile, recorder.conversation.id)
    with suppress(OSError):
        if recorder.conversation.lost_a_write:
            flag.touch()
        elif flag.exists():
            recorder.spoil(LOST_WRITE)


def _recall(recorder: Recorder, rows: list[Row], has_history: bool) -> None:
    """Take up a conversation where an earlier process left it."""
    conversation = recorder.session.conversation
    if conversation.recalled:
        return
    conversation.recalled = True
    if rows:
        conversation.id = rows[0].conversation
        conversation.began = utc_day(rows[0].time) or conversation.began
    conversation.ever_pinned |= any(row.pin for row in rows)
    if has_history and not any(row.kind == "turn_start" for row in rows):
        conversation.ever_unpinned = True


def _account_for(
    history: list[shapes.MessageText], rows: list[Row], recorder: Recorder, known: Receipts
) -> None:
    """Where earlier turns left no receipts, their history is taken as it is, and judged on its rows."""
    starts = {row.turn for row in rows if row.kind == "turn_start"}
    with_receipts = {row.turn for row in rows if row.kind == "turn_end" and row.receipts is not None}
    unknown = [text for text in history if text.value.strip() and not is_accounted_for(text, known)]
    if starts and starts <= with_receipts:
        # A lone note is Hermes's, and is dropped. With a reply after it, it is a turn that we never saw.
        unknown_ids, is_open = set(map(id, unknown)), False
        for text in history:
            if text.role == "user":
                is_open = id(text) in unknown_ids
            elif is_open and text.role == "assistant" and id(text) in unknown_ids:
                recorder.spoil(finding("partly_unpinned"))
                break
        else:
            return
    vouch_for(unknown, known)


def _receipts_in(rows: list[Row]) -> Receipts:
    return Receipts(receipt for row in rows if row.kind == "turn_end" for receipt in row.receipts or ())


def _texts(messages: list[Any]) -> list[shapes.MessageText]:
    return [text for message in messages for text in shapes.message_texts(message)]
