"""Carries a conversation's cutoff from turn to turn: across a resume, a compression and a branch."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import date
from typing import Any, NamedTuple

from ..archive.host import settings
from ..archive.host.settings import Profile
from ..archive.ledger import sessions, store
from ..archive.ledger.cutoffs import Cutoff, Cutoffs, locked_by_mark
from ..archive.ledger.database import StoreError, reading
from ..archive.ledger.recorder import Recorder
from ..archive.ledger.rows import UNREADABLE, Row
from . import context, marks, pin_files, shapes
from .findings import finding

log = logging.getLogger(__name__)

LOST = locked_by_mark("This conversation may have had a cutoff, which could not be carried over.")
_MAX_ANCESTORS = 1_000


class Ancestor(NamedTuple):
    """An ancestor is a session whose history another one has. Each session is its own nearest ancestor."""

    id: str
    left_at: float | None = None
    """This is when the later session took up the history."""
    is_across_a_branch: bool = False


def begin_turn(ids: Mapping[str, Any], message: object, earlier: list[Any], *, has_history: bool) -> None:
    """Settle the cutoffs of a turn, from the user's message and from what the conversation has kept."""
    profile = settings.load(in_chat=True)
    kept = _kept_so_far(profile, ids, earlier, has_history=has_history)
    session = sessions.resolve(ids)
    if mark := marks.cutoff_in(_text_of(message)):
        kept = {"mark": mark}
    session.keep(kept, profile)
    save(Recorder(ids))


def take_up(ids: Mapping[str, Any], request: shapes.ModelRequest) -> None:
    """Restore the cutoff for a request that no turn has announced, as when Hermes skips a hook."""
    session = sessions.resolve(ids)
    if session.has_settled_cutoffs or session.parent or session.kept:
        return
    profile = settings.load(in_chat=True)
    if pin_files.exists(profile, session.id):
        session.keep(stored_cutoffs(profile, session.id), profile)
        return
    with suppress(AttributeError, KeyError, TypeError):  # an ordinary chat's request may have any form
        if _has_a_mark(shapes.messages(request)):
            session.keep({"mark": LOST}, profile)


def save(recorder: Recorder) -> None:
    session, profile = recorder.session, recorder.profile
    if session.parent or LOST in session.kept.values():  # what was lost is looked for again next turn
        return
    if recorder.pin or pin_files.exists(profile, session.id):
        try:
            pin_files.write(profile, session.id, session.kept)
        except OSError as error:
            recorder.spoil(finding("pin_not_kept", why=error.strerror))


def stored_cutoffs(profile: Profile, session_id: str, began_as: str | None = None) -> Cutoffs:
    """Return the cutoffs that are on record for a session, or else for its nearest ancestor."""
    try:
        for ancestor in _ancestors(session_id, began_as):
            if file := pin_files.read(profile, ancestor.id):
                return file.cutoffs(ancestor.left_at)
            if rows := _rows_of(profile, ancestor.id):
                return _cutoffs_in(rows, ancestor.id)
    except (OSError, ValueError):
        log.warning("The cutoff of session %s could not be looked up", session_id, exc_info=True)
        if pin_files.any_exists(profile):  # a profile that has never had a pin has none to lose
            return {"mark": LOST}
    return {}


def _kept_so_far(
    profile: Profile, ids: Mapping[str, Any], earlier: list[Any], *, has_history: bool
) -> Cutoffs:
    known = sessions.read_ids(ids)
    if has_history and known.session and not sessions.find(known.session):
        _join_its_conversation(profile, known.session, known.began_as)
    session = sessions.resolve(ids)
    if not has_history:
        # A harness may use an id again for a new run, whose cutoff it gives afresh, if it wants one.
        return {origin: cutoff for origin, cutoff in session.kept.items() if origin == "mark"}

    kept = session.kept
    is_known = (session.has_settled_cutoffs or bool(kept)) and LOST not in kept.values()
    # The file comes first, since another process may have moved the pin.
    if not is_known or pin_files.exists(profile, session.id):
        kept = stored_cutoffs(profile, session.id, known.began_as)
    if not kept and _has_a_mark(earlier):
        return {"mark": LOST}
    return kept


def _join_its_conversation(profile: Profile, session_id: str, began_as: str | None) -> None:
    """Link an id that compression or a branch has made to the conversation that it goes on with."""
    nearest = Ancestor(session_id)
    with suppress(OSError):  # stored_cutoffs meets the same fault, and fails closed
        for nearest in _ancestors(session_id, began_as):
            if sessions.find(nearest.id) or _rows_of(profile, nearest.id):
                break
    if nearest.is_across_a_branch:
        sessions.branch(session_id, nearest.id)
    elif nearest.id != session_id:
        sessions.continue_as(session_id, nearest.id)


def _ancestors(session_id: str, began_as: str | None) -> Iterator[Ancestor]:
    """Yield a session's ancestors, the nearest first. Raises OSError if Hermes's records cannot be read."""
    ancestor = Ancestor(session_id)
    yield ancestor
    if began_as and began_as != session_id:  # it was compressed as this very turn began
        ancestor = Ancestor(began_as)
        yield ancestor
    for _ in range(_MAX_ANCESTORS):
        link = context.link_to_parent(ancestor.id)
        if not link:
            return
        ancestor = Ancestor(link.parent, link.made_at, ancestor.is_across_a_branch or link.is_a_branch)
        yield ancestor


def _rows_of(profile: Profile, session_id: str) -> list[Row]:
    # An ordinary chat has to go on without the store, and a pinned one has its file.
    with suppress(StoreError), reading(profile.store_path) as db:
        if db:
            return store.rows_of(db, session_id)
    return []


def _cutoffs_in(rows: list[Row], session_id: str) -> Cutoffs:
    """Read the cutoff of a session's last pinned turn. Sessions from before version 0.5 have no file."""
    for row in reversed(rows):
        if row.kind == "turn_start" and row.session == session_id and row.pin and row.pin != UNREADABLE:
            origin = row.origin or "setting"
            return {origin: Cutoff(date.fromisoformat(row.pin), origin)}
    pinned = [row.pin for row in rows if row.pin and row.pin != UNREADABLE]
    if pinned:  # its id changed in the middle of a turn
        return {"setting": Cutoff(date.fromisoformat(pinned[-1]), "setting")}
    return {}


def _has_a_mark(messages: list[Any]) -> bool:
    said = (message.get("content") for message in messages if message.get("role") == "user")
    return any(marks.cutoff_in(_text_of(content)) for content in said)


def _text_of(content: object) -> str:
    """Join the texts of a message, which is a list of parts if it has an image."""
    return "\n\n".join(text.value for text in shapes.message_texts({"role": "user", "content": content}))
