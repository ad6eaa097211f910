"""One session's use of the store, and what happens when the store fails."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from ..base.errors import ToolError
from ..host import settings
from ..host.ids import read_ids
from . import sessions
from .budget import Budget
from .rows import Row, Spoiled
from .store import Reuse, StoreError, reading, rows_of, store_at

log = logging.getLogger(__name__)

Reply = TypeVar("Reply", bound=BaseModel)


class Recorder:
    """Under a pin or in a replay, a store failure raises store_failed. Otherwise it is warned of once."""

    def __init__(self, ids: Mapping[str, object]) -> None:
        """Decides the session, the settings and the pin for one handler or callback."""
        self.session = sessions.resolve(read_ids(ids))
        self.profile = settings.load()
        self.pin = self.session.pin(self.profile.settings.as_of)
        self._replies: list[tuple[str, Reuse, str]] = []

    def check(self) -> None:
        """Fail before money is spent on an answer that could not be recorded."""
        with self._guard():
            store_at(self.profile.store_path).check()

    def reply(self, request: str, kind: type[Reply]) -> Reply | None:
        mode = self.profile.settings.cache
        if mode == "off":
            return None
        store = store_at(self.profile.store_path)
        with self._guard():
            text = store.reply(request, self.session.conversation.id, replay=mode == "replay")
            try:
                return None if text is None else kind.model_validate_json(text)
            except ValidationError:
                raise StoreError(f"The store {store.path} holds a damaged reply.") from None
        return None

    def keep_reply(self, request: str, reuse: Reuse, reply: BaseModel) -> None:
        """Hold a reply until the call's row is written, so that one commit serves both."""
        if self.profile.settings.cache == "on":
            self._replies.append((request, reuse, reply.model_dump_json(exclude_defaults=True)))

    def budget(self) -> Budget:
        budget = self.session.conversation.budget
        if self.profile.settings.max_lookups is not None:
            budget.recall(lambda: sum(row.lookups for row in self.earlier_rows() if row.kind == "call"))
        return budget

    def add(self, row: Row) -> None:
        session = self.session
        row.time = datetime.now(UTC).isoformat(timespec="milliseconds")
        row.conversation, row.session = session.conversation.id, session.id
        row.parent_session = session.parent.id if session.parent else None
        row.pin = "unreadable" if self.pin == settings.UNREADABLE_PIN else str(self.pin or "") or None
        with self._guard():
            store_at(self.profile.store_path).add(row, self._replies)

    def spoil(self, reason: str) -> None:
        """Tell the log and the audit, once, why this conversation cannot be trusted."""
        reported = self.session.conversation.reported
        if reason not in reported:
            reported.add(reason)
            log.warning("Session %s: %s", self.session.id, reason)
            with suppress(ToolError):  # a lost write spoils it too
                self.add(Spoiled(reason=reason))

    def earlier_rows(self) -> list[Row]:
        """The conversation's ledger so far. Does not create the store."""
        with self._guard(), reading(self.profile.store_path) as db:
            return rows_of(db, self.session.conversation.id) if db else []
        return []

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except StoreError as error:
            self.session.conversation.lost_a_write = True
            store = store_at(self.profile.store_path)
            if not store.warned:
                store.warned = True
                log.warning("%s Pinned and replayed calls are refused; others go on uncached.", error)
            if self.pin or self.profile.settings.cache == "replay":
                raise ToolError("store_failed", str(error)) from error
