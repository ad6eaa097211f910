"""The source that gives what a recorded conversation was given, and sends nothing."""

from collections.abc import Sequence
from functools import partial
from sqlite3 import Connection
from typing import NamedTuple

from ..base.deadline import Deadline
from ..base.errors import ToolError
from ..base.source import Outcome, Request
from ..ledger import store
from ..ledger.recorder import Recorder
from ..ledger.recording import Recording, closest, recording_for
from .cache import Keys, reply_in

_NOT_RECORDED = "This run is a replay, and this request is not in the recording."


class Replay(NamedTuple):
    recorder: Recorder
    keys: Keys
    deadline: Deadline

    def get(self, requests: Sequence[Request]) -> list[Outcome]:
        try:
            self.deadline.check_interrupt()
            outcomes = self.recorder.read(lambda db: [self._replayed(db, request) for request in requests])
        except ToolError as error:
            return [Outcome(request, error) for request in requests]
        return outcomes or [Outcome(each, ToolError("not_recorded", _NOT_RECORDED)) for each in requests]

    def _replayed(self, db: Connection, request: Request) -> Outcome:
        spellings = [request]
        if "#" in (url := request.body.get("url", "")):  # a fragment names a place within the same page
            spellings.append(Request(request.path, {**request.body, "url": url.partition("#")[0]}))
        recording = self._recording(db, spellings)
        followed = ""
        if recording:
            followed = recording.name
            if outcome := self._as_recorded(db, recording, request, spellings):
                return outcome
        for each in spellings:
            key, old = self.keys.current(each), partial(self.keys.format_1, each)
            if latest := next(store.replies(db, key, old, followed, replay=True), None):
                reply = reply_in(latest, each)
                return Outcome(request, reply, stored_as=latest.name, from_store=True, is_fallback=True)
        hint = closest(db, self.keys.current(request), recording)
        return Outcome(request, ToolError("not_recorded", _NOT_RECORDED, hint=hint))

    def _as_recorded(
        self, db: Connection, recording: Recording, request: Request, spellings: list[Request]
    ) -> Outcome | None:
        for each in spellings:
            asked = recording.take(self.keys.current(each))
            if not asked:
                continue
            if fault := asked.failure:
                error = ToolError(fault.code, fault.cause, status=fault.status, isolated=fault.isolated)
                return Outcome(request, error, billed_when_recorded=asked.cost)
            if stored := store.reply_named(db, asked.reply or ""):
                return Outcome(request, reply_in(stored, each), stored_as=stored.name, from_store=True)
        return None

    def _recording(self, db: Connection, spellings: list[Request]) -> Recording | None:
        conversation, named = self.recorder.conversation, self.recorder.profile.settings.replay_of
        for request in spellings:
            conversation.recording = conversation.recording or recording_for(
                db, conversation.id, named, self.keys.current(request), self.recorder.pin_text
            )
        if named and not conversation.recording:
            raise ToolError("not_configured", "The setting replay_of names no conversation in the store.")
        return conversation.recording
