"""One session's use of the store, and what happens when the store fails."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from sqlite3 import Connection

from ..base import process
from ..base.errors import ToolError
from ..host import settings
from ..host.ids import read_ids
from . import replay, sessions, store
from .budget import Budget
from .database import StoreError, reading, writing
from .rows import Asked, Failure, Row, Spoiled
from .store import Stored

log = logging.getLogger(__name__)

_LOST_ROWS = "the store was deleted or replaced meanwhile, so the record is incomplete"

Write = Callable[[Connection], object]
# What each store has refused. Nothing more is paid for until that has been written.
_backlogs: dict[str, list[Write]] = {}
_warned: set[str] = set()


class Recorder:
    """Under a pin or in a replay, a store failure raises store_failed. Otherwise it is warned of once."""

    def __init__(self, ids: Mapping[str, object]) -> None:
        """Decides the session, the settings and the pin for one handler or callback."""
        self.session = sessions.resolve(read_ids(ids))
        self.profile = self.session.episode.profile if self.session.episode else settings.load()
        self.pin = self.session.pin(self.profile.settings.as_of)
        self.is_replay = self.profile.settings.cache == "replay"
        self._conversation = self.session.conversation
        self._path = self.profile.store_path
        self._pin_text = "unreadable" if self.pin == settings.UNREADABLE_PIN else str(self.pin or "") or None

    def budget(self) -> Budget:
        budget = self._conversation.budget
        if self.profile.settings.max_lookups is not None:
            budget.recall(lambda: sum(call.lookups for call in replay.this_run(self.earlier_rows())))
        return budget

    def reusable(self, request: str, formerly: str, is_useful: Callable[[Stored], bool]) -> Stored | None:
        """It also shows that the store can be written, so it is asked before anything is paid for."""
        with self._guard(), self._transaction() as db:
            return self._first_reusable(db, request, formerly, is_useful)
        return None

    def keep(
        self, replies: Sequence[Stored], request: str, is_useful: Callable[[Stored], bool]
    ) -> Stored | None:
        """Store a reply and its aliases. If another was stored first for reuse, that one is returned."""
        if self.profile.settings.cache != "on":
            return None

        def write(db: Connection) -> Stored:
            if first := self._first_reusable(db, request, request, is_useful):
                return first
            for reply in replies:
                store.add_reply(db, reply)
            return replies[0]

        with self._guard(retry=lambda: write, was_paid=True), self._transaction() as db:
            return write(db)
        return None

    def replayed(self, asked: Asked, formerly: str) -> Stored | Failure:
        """What the followed conversation was given, or if it never asked, the latest recording."""
        conversation, named, request = self._conversation, self.profile.settings.replay_of, asked.text
        with self._guard(), self._transaction() as db:
            if not conversation.recording:
                conversation.recording = replay.recording_for(
                    db, conversation.id, named, request, self._pin_text
                )
            recording = conversation.recording
            if named and not recording:
                raise ToolError("not_configured", "The setting replay_of names no conversation in the store.")
            recorded = recording.take(request) if recording else None
            if recorded and (outcome := recorded.failure or store.reply_named(db, recorded.reply or "")):
                asked.cost = recorded.cost
                return outcome
            followed = recording.name if recording else ""
            if latest := next(store.replies(db, request, formerly, followed, replay=True), None):
                asked.is_fallback = True
                return latest
            missing = ToolError(
                "not_recorded", "This run is a replay, and this request is not in the recording."
            )
            missing.hint = replay.closest(db, request, recording)
        raise missing

    def add(self, row: Row, result: str | None = None) -> None:
        """Write a row, and for a call the result that the model is about to get."""
        self._fill(row)
        conversation = self._conversation
        if row.kind == "call" and self.is_replay and conversation.recording:
            row.replay_of = conversation.recording.name
        was_paid = row.kind == "call" and bool(row.billed)
        with self._guard(
            retry=lambda: partial(store.add_row, row=_as_unshown(row), result=result), was_paid=was_paid
        ):
            with self._transaction() as db:
                # Rows are only ever added, so if our last one is there, all of them are.
                last = conversation.last_rows.get(self._path)
                if last and (self.pin or conversation.ever_pinned) and not store.has_row(db, *last):
                    store.add_row(db, self._fill(Spoiled(reason=_LOST_ROWS)))
                written = store.add_row(db, row, result), row.time
            conversation.last_rows[self._path] = written

    def spoil(self, reason: str) -> None:
        """Tell the log and the audit, once, why this conversation cannot be trusted."""
        reported = self._conversation.reported
        if reason not in reported:
            reported.add(reason)
            log.warning("Session %s: %s", self.session.id, reason)
            with suppress(ToolError):  # a lost write spoils it too
                self.add(Spoiled(reason=reason))

    def earlier_rows(self) -> list[Row]:
        """The conversation's ledger so far. Does not create the store."""
        with self._guard(), reading(self._path) as db:
            return store.rows_of(db, self._conversation.id) if db else []
        return []

    def has_delivered(self, url: object) -> bool:
        calls = (row for row in self.earlier_rows() if row.kind == "call")
        return any(record.url == url for call in calls for record in call.delivered)

    def _fill(self, row: Row) -> Row:
        row.time, row.pin = store.now(), self._pin_text
        row.conversation, row.session = self._conversation.id, self.session.id
        row.parent_session = self.session.parent.id if self.session.parent else None
        return row

    def _first_reusable(
        self, db: Connection, request: str, formerly: str, is_useful: Callable[[Stored], bool]
    ) -> Stored | None:
        if self.profile.settings.cache != "on":
            return None
        return next(
            filter(is_useful, store.replies(db, request, formerly, self._conversation.id, replay=False)), None
        )

    @contextmanager
    def _transaction(self) -> Iterator[Connection]:
        backlog: list[Write] = []
        try:
            with writing(self._path, create=not self.is_replay) as db:
                backlog = _backlogs.pop(self._path, [])
                for write in backlog:
                    write(db)
                yield db
        except BaseException:
            if backlog:
                _backlogs.setdefault(self._path, [])[:0] = backlog
            raise

    @contextmanager
    def _guard(self, retry: Callable[[], Write] | None = None, *, was_paid: bool = False) -> Iterator[None]:
        try:
            yield
        except StoreError as error:
            self._conversation.lost_a_write = True
            if self._path not in _warned:
                _warned.add(self._path)
                log.warning("%s Pinned and replayed calls are refused; others go on uncached.", error)
            # What was paid for is kept. Of the rest, one write is enough to tell when the store has healed.
            if self.pin and retry and not self.is_replay and (was_paid or not _backlogs.get(self._path)):
                _backlogs.setdefault(self._path, []).append(retry())
            if self.pin or self.is_replay:
                raise ToolError("store_failed", str(error)) from error


def _as_unshown(row: Row) -> Row:
    """A call whose row could not be written gave the model store_failed instead of its result."""
    if row.kind != "call":
        return row
    failure = Failure(code="store_failed", status=None, cause="The call could not be recorded in time.")
    unshown = {"outcome": failure.code, "failures": [failure], "delivered": [], "answered": []}
    return row.model_copy(update=unshown | {"result_sha256": None})


@process.forgets
def _forget(forked: bool) -> None:
    _backlogs.clear()
    _warned.clear()
