"""What a turn takes over from those before it, across a resume, a compression, a branch and an /undo."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import date
from itertools import takewhile
from typing import Any, NamedTuple

from ..archive.base.text import encodable
from ..archive.host import settings
from ..archive.host.settings import Profile
from ..archive.ledger import pins, sessions, store
from ..archive.ledger.database import StoreError, reading
from ..archive.ledger.pins import Cutoff, Move, Pin
from ..archive.ledger.recorder import Recorder
from ..archive.ledger.rows import UNREADABLE, Row
from . import context, marks, shapes, wording
from .findings import finding

log = logging.getLogger(__name__)

_MAX_ANCESTORS = 1_000


class Ancestor(NamedTuple):
    """A session whose history another one has. Each session is its own nearest ancestor."""

    id: str
    left_at: float = float("inf")  # when the later session took up the history
    is_across_a_branch: bool = False


def begin_turn(ids: Mapping[str, Any], message: object, earlier: list[Any], *, has_history: bool) -> None:
    """Settle the cutoff of a turn, from the user's message and from what the conversation has kept."""
    profile, known = settings.load(in_chat=True), sessions.read_ids(ids)
    if has_history and known.session and not sessions.find(known.session):
        _join_its_conversation(profile, known.session, known.began_as)
    session = sessions.resolve(ids)
    pin, move = session.pin, None
    pin.is_recalled |= not has_history  # so it has no ancestors
    recall(pin, profile, session.id, known.began_as)
    if has_history:
        move = pin.standing(lambda each: _is_undone(each, pin, earlier, session.id))
        if move and move.after:
            move = _confirmed(move, earlier, _undos(session.id))
            pin.is_lost |= not move
        pin.is_lost |= not move and marks.would_have_pinned(earlier)
    else:  # its first turn was undone, or a harness uses the id again: either gives its cutoff afresh
        pin.is_lost = False
        is_a_program = not ids.get("platform")  # which has no /undo, and may go on without its history
        last = pin.standing(lambda _: False)
        if is_a_program and last and pin.made_here and not _undos(session.id):
            move = Move(time=0, cutoffs=[each for each in last.cutoffs if each.origin == "mark"])

    mark, missed = marks.read(message, is_first=not has_history)
    if mark:
        move = Move(time=0, cutoffs=[mark], after=_digests(earlier), undos=_undos(session.id))
        pin.is_lost &= bool(mark.fault)
    if not pin.is_lost:
        pin.go_on_from(move, profile)
    pin.has_missed_a_mark = not all(pin.has_had(each.day) for each in missed)
    save(Recorder(ids))


def take_up(ids: Mapping[str, Any], request: shapes.ModelRequest) -> None:
    """Restore the cutoff for a request that no turn has announced, as when Hermes skips a hook."""
    session = sessions.resolve(ids)
    if session.pin.is_recalled or session.parent:
        return
    recall(session.pin, settings.load(in_chat=True), session.id)
    with suppress(AttributeError, KeyError, TypeError):  # an ordinary chat's request may have any form
        session.pin.is_lost |= not session.pin.moves and marks.would_have_pinned(shapes.messages(request))
    sessions.keep_pin(session)


def recall(pin: Pin, profile: Profile, session_id: str, began_as: str | None = None) -> None:
    """Bring a pin up to date with what is on record. If that cannot be read, the pin is lost."""
    is_new = pin.is_lost or not pin.is_recalled
    pin.is_recalled, pin.is_lost = True, False
    try:
        if is_new:
            pin.add(_moves_on_record(profile, session_id, began_as))
        else:
            pin.load(profile, session_id)
    except (OSError, ValueError):
        log.warning("The cutoff of session %s could not be looked up", session_id, exc_info=True)
        pin.is_lost = pins.folder(profile).is_dir()  # a profile that has never had a pin has none to lose


def save(recorder: Recorder) -> None:
    session = recorder.session
    sessions.keep_pin(session)
    if session.pin.moves and not session.pin.is_lost:  # what was lost is looked for again next turn
        try:
            session.pin.save(recorder.profile, session.first_id, session.id)
        except OSError as error:
            recorder.spoil(finding("pin_not_kept", why=error.strerror or error))


def ancestors(session_id: str, began_as: str | None = None) -> Iterator[Ancestor]:
    """Yield a session's ancestors, the nearest first. Raises OSError if Hermes's records cannot be read."""
    ancestor = Ancestor(session_id)
    yield ancestor
    if began_as and began_as != session_id:  # it was compressed as this very turn began
        ancestor = Ancestor(began_as)
        yield ancestor
    for _ in range(_MAX_ANCESTORS):
        child = context.session_record(ancestor.id)
        parent, options = child.get("parent_session_id"), str(child.get("model_config"))
        # The gateway of Hermes 0.22.2 also names a parent for the empty session that /new starts.
        if not parent or "_reset_from" in options:
            return
        is_compressed = context.session_record(parent).get("end_reason") == "compression"
        is_a_branch = "_branched_from" in options or not is_compressed
        ancestor = Ancestor(parent, child["started_at"], ancestor.is_across_a_branch or is_a_branch)
        yield ancestor


def _is_undone(move: Move, pin: Pin, history: list[Any], session_id: str) -> bool:
    """Tell whether the history has been cut back to before a mark. No hook hears of an /undo."""
    said = _digests(history)
    if not (said and move.after) or len(said) > len(move.after):
        return False
    is_cut_back = said == move.after[: len(said)]
    if is_cut_back and move in pin.made_here:
        return True
    # A process that has not seen another's turn has such a history too, so Hermes has to confirm it.
    is_compressed = any(name.startswith("summary") for name in said)
    return (is_cut_back or not is_compressed) and _undos(session_id) > move.undos


def _confirmed(move: Move, history: list[Any], undos: int) -> Move | None:
    """Bring a mark's move up to date, or return None if an /undo may have removed it across a compression."""
    tail = list(takewhile(lambda message: not _is_a_summary(message), reversed(history)))
    said = [message.get("content") for message in tail if message.get("role") == "user"]
    last_mark = next(filter(None, (marks.read(each, is_first=False)[0] for each in said)), None)
    is_hidden = len(tail) < len(history) and last_mark not in move.cutoffs
    # Hermes may join a summary to the next message, so an /undo that goes back that far may have the mark.
    if is_hidden and undos != move.undos and not (move.is_summarised and said):
        return None
    return move.model_copy(update={"undos": undos, "is_summarised": is_hidden})


def _is_a_summary(message: Any) -> bool:
    return bool(wording.COMPACTED.match(shapes.plain_text(message.get("content"))))


def _digests(history: list[Any]) -> list[str]:
    """Name the user's messages, and any summary, which shows that missing turns were compressed."""
    names = []
    for message in history:
        text = encodable(shapes.plain_text(message.get("content"))).strip()
        if _is_a_summary(message):
            names.append(f"summary {store.digest(text)[:8]}")
        elif message.get("role") == "user":
            names.append(store.digest(text)[:8])
    return names


def _undos(session_id: str) -> int:
    with suppress(OSError):
        own = (each.id for each in ancestors(session_id) if not each.is_across_a_branch)
        return sum(context.session_record(each).get("rewind_count") or 0 for each in own)
    return 0


def _moves_on_record(profile: Profile, session_id: str, began_as: str | None) -> list[Move]:
    """Return a session's own moves, or else those that its nearest ancestor had when they parted."""
    for ancestor in ancestors(session_id, began_as):
        if file := pins.read(profile, ancestor.id):
            moves = [move for move in file.moves if move.time <= ancestor.left_at]
            if ancestor.is_across_a_branch:  # its history is a true copy, so a cut in it needs no confirming
                return [move.model_copy(update={"undos": -1}) for move in moves]
            return moves
        if rows := _rows_of(profile, ancestor.id):
            # A session from before version 0.5 has rows and no file.
            days = [row.pin for row in rows if row.session == ancestor.id and row.pin != UNREADABLE]
            if last := next(filter(None, reversed(days)), None):
                return [Move(time=0, cutoffs=[Cutoff(date.fromisoformat(last), "setting")])]
            break
    return []


def _join_its_conversation(profile: Profile, session_id: str, began_as: str | None) -> None:
    """Link an id that compression or a branch has made to the conversation that it goes on with."""
    nearest, rows = Ancestor(session_id), []
    with suppress(OSError):  # `recall` meets the same fault, and fails closed
        for nearest in ancestors(session_id, began_as):
            if (rows := _rows_of(profile, nearest.id)) or sessions.find(nearest.id):
                break
    if not nearest.is_across_a_branch:
        sessions.continue_as(session_id, nearest.id)
    elif any(row.pin for row in rows):  # an ordinary chat has no part in the audit of its branch
        sessions.branch(session_id, nearest.id)


def _rows_of(profile: Profile, session_id: str) -> list[Row]:
    # An ordinary chat has to go on without the store, and a pinned one has its file.
    with suppress(StoreError), reading(profile.store_path) as db:
        if db:
            return store.rows_of(db, session_id)
    return []
