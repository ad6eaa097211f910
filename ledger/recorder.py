"""One session's use of the store, and what happens when the store fails."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ValidationError

from ..base.errors import ToolError
from ..host import settings
from .sessions import Session
from .store import Reuse, Row, StoreError, reading, rows_of, store_at

log = logging.getLogger(__name__)

Reply = TypeVar("Reply", bound=BaseModel)
Kind = Literal["call", "tool", "turn_start", "turn_end", "spoiled"]


class Recorder:
    """Under a pin or in a replay, a store failure raises store_failed. Otherwise it is warned of once."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.profile = settings.load()
        self.pin = session.pin(self.profile)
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

    def add_row(self, kind: Kind, **detail: Any) -> None:
        session = self.session
        pin = self.pin.isoformat() if self.pin else None
        row = {
            "conversation": session.conversation.id,
            "session": session.id,
            "parent_session": session.parent.id if session.parent else None,
            "kind": kind,
            "pin": "unreadable" if self.pin == settings.UNREADABLE_PIN else pin,
        }
        with self._guard():
            store_at(self.profile.store_path).add(row | detail, self._replies)

    def spoil(self, reason: str) -> None:
        """Tell the log and the audit, once, why this conversation cannot be trusted."""
        reported = self.session.conversation.reported
        if reason not in reported:
            reported.add(reason)
            log.warning("Session %s: %s", self.session.id, reason)
            with suppress(ToolError):  # a lost write spoils it too
                self.add_row("spoiled", reason=reason)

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
