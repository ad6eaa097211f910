"""One session's use of the store, and what happens when the store fails."""

import logging
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, suppress
from functools import partial
from sqlite3 import Connection
from typing import TypeVar

from ..base.errors import ToolError
from ..host import hermes, settings
from . import database, sessions, store
from .budget import Budget
from .database import StoreError, Write, reading, writing
from .recording import this_run
from .rows import UNREADABLE, CallRow, Failure, Finding, Row, Spoiled, TurnEnd

log = logging.getLogger(__name__)

T = TypeVar("T")

# How long a call that can do without the store waits for another program to finish writing to it.
_UNPINNED_PATIENCE_SECONDS = 1.5
LOST_WRITE = Finding("store_failed", "the store failed, so the record is incomplete")
_LOST_ROWS = Finding(
    "store_failed", "the store was deleted or replaced meanwhile, so the record is incomplete"
)


class Recorder:
    """Under a pin or in a replay, a fault of the store raises. Otherwise the call goes on without it."""

    def __init__(self, ids: Mapping[str, object]) -> None:
        self.session = sessions.resolve(ids)
        # Hermes gives ids with every call of a chat, and our own commands give none.
        self.profile = self.session.profile or settings.load(in_chat=bool(ids))
        self.conversation = self.session.conversation
        self.cutoff = self.session.cutoff(self.profile)
        self.pin, self.lock_reason = None, ""
        if self.cutoff:
            self.pin, self.lock_reason = self.cutoff.day, self.cutoff.fault
        self.is_replay = self.profile.settings.cache == "replay"
        self.is_overtaken = False  # another process stored its reply to one of our requests first
        self._path = self.profile.store_path
        self._needs_store = bool(self.pin or self.is_replay)
        self._has_given_up = False
        self._deferred: list[Write] = []

    @property
    def pin_text(self) -> str | None:
        if self.pin == settings.UNREADABLE_PIN:
            return UNREADABLE
        if self.pin:
            return self.pin.isoformat()
        return None

    def is_interrupted(self) -> bool:
        if self.session.stopped:
            return self.session.stopped.is_set()
        return hermes.is_interrupted()

    def budget(self) -> Budget:
        """Return the conversation's budget, which starts from what the ledger says that it has spent."""
        with self.conversation.lock:
            if not self.conversation.budget:
                spent = sum(call.lookups for call in this_run(self.earlier_rows()))
                self.conversation.budget = Budget(spent)
            return self.conversation.budget

    def read(self, query: Callable[[Connection], T], *, will_pay: bool = False) -> T | None:
        """Run a query, if anything is recorded. With `will_pay`, also fail if a reply could not be kept."""
        is_in_doubt = will_pay and (database.has_deferred(self._path) or not database.is_writable(self._path))
        return self._in_store(query, writes=is_in_doubt)

    def defer(self, write: Write) -> None:
        """Leave a write to the next transaction, which is usually the one for the call's row."""
        if not self._has_given_up:
            self._deferred.append(write)
            database.defer(self._path, write)

    def add(self, row: Row, result: str | None = None) -> bool:
        """Write a row, and for a call the result that the model is about to get.

        Returns False, with no row written, if the call has been overtaken.
        """
        self._fill(row)
        conversation = self.conversation

        def write(db: Connection) -> int:
            if self.is_overtaken:
                return 0
            # Rows are only ever added, so if our last one is there, all of them are.
            last = conversation.last_rows.get(self._path)
            if last and (self.pin or conversation.ever_pinned) and not store.has_row(db, *last):
                store.add_row(db, self._fill(_spoiled(_LOST_ROWS)))
            return store.add_row(db, row, result)

        try:
            row_id = self._in_store(write, writes=True)
        except ToolError:
            # What was paid for is kept. Of the rest, one write is enough to tell when the store has healed.
            was_paid = row.kind == "call" and row.billed
            if not self.is_replay and (was_paid or not database.has_deferred(self._path)):
                self.defer(partial(store.add_row, row=_as_unshown(row), result=result))
            raise
        if row_id:
            conversation.last_rows[self._path] = row_id, row.time
        elif row_id is None and row.kind == "call":
            conversation.unrecorded_urls.update(record.url for record in row.delivered)
        return row_id != 0

    def note_result(self, tool: str, text: str, errors: Iterable[ToolError]) -> None:
        if turn := self.session.turn:
            turn.note_call(tool, text)
        lasting = next((each for each in errors if each.lasting), None)
        if lasting and not (self.is_replay or self.conversation.lasting_failure):
            self.conversation.lasting_failure = Finding(lasting.code, lasting.cause)

    def spoil(self, reason: Finding) -> None:
        """Tell the log and the audit, once, why this conversation cannot be trusted."""
        reported = self.conversation.reported
        if reason not in reported:
            reported.add(reason)
            log.warning("Session %s: %s", self.session.id, reason.sentence)
            with suppress(ToolError):  # a lost write spoils it too
                self.add(_spoiled(reason))

    def end_turn(self, row: TurnEnd) -> None:
        try:
            if self.conversation.lost_a_write:  # which may have been this turn's start
                self.add(_spoiled(LOST_WRITE))
            else:
                self.add(row)
        except ToolError:  # whichever conversation next writes to the store puts this on record
            self.defer(partial(store.add_row, row=self._fill(_spoiled(LOST_WRITE))))

    def earlier_rows(self) -> list[Row]:
        return self.read(lambda db: store.rows_of(db, self.conversation.id)) or []

    def has_shown(self, url: str) -> bool:
        return url in self.conversation.unrecorded_urls or bool(
            self.read(lambda db: store.has_shown(db, url, self.conversation.id))
        )

    def _fill(self, row: Row) -> Row:
        session, recording = self.session, self.conversation.recording
        row.time, row.pin = store.now(), self.pin_text
        row.conversation, row.session = self.conversation.id, session.id
        row.parent_session = session.parent.id if session.parent else None
        if isinstance(row, CallRow):
            row.turn = session.turn.id if session.turn else None
            row.replay_of = recording.name if recording and self.is_replay else None
        return row

    def _in_store(self, work: Callable[[Connection], T], *, writes: bool) -> T | None:
        if self._has_given_up:
            return None
        path, patience = self._path, None
        if not self._needs_store:
            patience = _UNPINNED_PATIENCE_SECONDS
        opened: AbstractContextManager[Connection | None]
        if writes:
            opened = writing(path, patience, create=not self.is_replay)
        else:
            opened = reading(path, patience)
        try:
            with opened as db:
                return work(db) if db else None
        except StoreError as error:
            self.conversation.lost_a_write = True
            database.warn_once(path, f"{error} Pinned and replayed calls are refused; others go on uncached.")
            if self._needs_store:
                raise ToolError("store_failed", str(error)) from error
            self._has_given_up = True
            database.cancel(path, self._deferred)
            return None


def _spoiled(reason: Finding) -> Spoiled:
    return Spoiled(code=reason.code, reason=reason.sentence)


def _as_unshown(row: Row) -> Row:
    """Change a call's row to say that the model got store_failed, as it does when the row is not written."""
    if row.kind != "call":
        return row
    failure = Failure(code="store_failed", status=None, cause="The call could not be recorded in time.")
    unshown = {"outcome": failure.code, "failures": [failure], "delivered": [], "answered": []}
    return row.model_copy(update=unshown | {"result_sha256": None})
