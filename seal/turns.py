"""The record of a conversation's turns, from which the audit tells whether each one was sealed.

A write that fails here is not raised: the conversation notes it, and its turns get no end row.
"""

import logging
from contextlib import suppress
from typing import Any

from ..base.errors import ToolError
from ..ledger.audit import LOST_WRITE, PARTLY_UNPINNED
from ..ledger.recorder import Recorder
from ..ledger.rows import Spoiled, TurnEnd, TurnStart
from ..ledger.sessions import Turn

log = logging.getLogger(__name__)

_BYPASSED = "the seal is broken: a request to the model bypassed it"


def start(recorder: Recorder, *, has_history: bool) -> None:
    session = recorder.session
    unfinished, session.turn = session.turn, Turn() if recorder.pin else None
    with suppress(ToolError):
        if not session.conversation.recalled:
            _recall(recorder, has_history)
        note_pin(recorder)
        if session.turn:
            recorder.add(TurnStart(turn=session.turn.id))
    if not session.turn:
        return
    if unfinished and unfinished.user_texts is None:
        recorder.spoil(_BYPASSED)
    try:
        recorder.profile.usable_key()
    except ToolError as error:
        # Without a key the tools are not offered, so no failed call would show the lack of evidence.
        recorder.spoil(f"the tools could not be used: {error.cause}")


def check_answer(recorder: Recorder, added_prompt: str) -> None:
    """At its iteration limit, Hermes adds a user message of its own and sends it past the middleware."""
    if turn := recorder.session.turn:
        seen = turn.user_texts
        if seen is None or (added_prompt and not any(added_prompt in text for text in seen)):
            recorder.spoil(_BYPASSED)


def end(recorder: Recorder) -> None:
    session = recorder.session
    turn, session.turn = session.turn, None
    if not turn:
        return
    with suppress(ToolError):
        if session.conversation.lost_a_write:
            # In place of the end row, since the lost write may have been this turn's start.
            recorder.add(Spoiled(reason=LOST_WRITE))
        else:
            recorder.add(TurnEnd(turn=turn.id))


def note_pin(recorder: Recorder) -> None:
    """Turns without a pin leave no rows, so a conversation that has both kinds must be marked."""
    conversation = recorder.session.conversation
    if recorder.pin:
        conversation.ever_pinned = True
    else:
        conversation.ever_unpinned = True
    if conversation.ever_pinned and conversation.ever_unpinned:
        recorder.spoil(PARTLY_UNPINNED)


def report_fault(error: Exception, ids: dict[str, Any]) -> None:
    log.warning("The seal hit a fault, and blocked what it could not check", exc_info=error)
    with suppress(Exception):
        Recorder(ids).spoil(f"the seal hit a fault ({type(error).__name__})")


def _recall(recorder: Recorder, has_history: bool) -> None:
    """Take up a conversation where an earlier process left it."""
    conversation = recorder.session.conversation
    conversation.recalled = True
    rows = recorder.earlier_rows()
    if rows:
        conversation.id = rows[0].conversation
    conversation.ever_pinned |= any(row.pin for row in rows)
    if not has_history:
        conversation.budget.recall(lambda: 0)  # a rerun under an id that was used before
    elif not any(row.kind == "turn_start" for row in rows):
        conversation.ever_unpinned = True
