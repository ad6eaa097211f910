"""Runs, records and replays an episode's calls to the user's own tools."""

import asyncio
import inspect
import json
import math
from collections.abc import Callable
from datetime import date
from functools import partial
from sqlite3 import Connection
from typing import Any

from pydantic import ValidationError

from ...base.deadline import Deadline
from ...base.errors import ToolError, or_raise
from ...base.text import clip, encodable
from ...host import hermes
from ...ledger import store
from ...ledger.recorder import Recorder
from ...ledger.rows import ToolRow
from .own import OwnTool

MAX_RESULT_CHARS = 30_000
"""Hermes would put a preview in the place of a much longer result."""


class OwnCalls:
    def __init__(self, session_id: str, as_of: date, on_failure: Callable[[str], None]) -> None:
        self.running = ""
        self._session_id, self._as_of, self._on_failure = session_id, as_of, on_failure
        self._recorded: list[ToolRow] | None = None

    def call(self, tool: OwnTool, given: Any) -> str:
        """What the model gets. Raises ToolError if that cannot be recorded."""
        recorder = Recorder({"session_id": self._session_id})
        arguments = {name: value for name, value in dict(given).items() if name != "as_of"}
        row = ToolRow(tool=tool.schema["name"], allowed=True, is_own=True, arguments=arguments)
        row.result, row.failure = (
            self._replayed(recorder, row) if recorder.is_replay else self._run(tool, row)
        )
        recorder.add(row)
        if row.failure:
            self._on_failure(row.failure)
        return row.result

    def _run(self, tool: OwnTool, row: ToolRow) -> tuple[str, str | None]:
        assert tool.arguments
        try:
            values = dict(tool.arguments.model_validate(row.arguments))
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
            return _error(f"The arguments are not valid. {'; '.join(faults)}."), None
        self.running = row.tool
        try:
            # On a thread of its own, so that a function which hangs cannot outlast the episode's time limit.
            job = partial(self._result, tool, values)
            return or_raise(Deadline(hermes.is_interrupted, math.inf).run_all([job])[0])
        except ToolError:
            return _error("The call was interrupted."), None
        finally:
            self.running = ""

    def _result(self, tool: OwnTool, values: dict[str, Any]) -> tuple[str, str | None]:
        assert tool.function
        try:
            value = tool.function(**values, as_of=self._as_of)
            value = asyncio.run(value) if inspect.iscoroutine(value) else value
            is_json = isinstance(value, dict | list | tuple | None)
            text = json.dumps(value, ensure_ascii=False, default=str) if is_json else str(value)
        except (Exception, SystemExit) as error:
            # Its message is kept from the model, since it may tell of data from after the cutoff.
            name, kind = tool.schema["name"], type(error).__name__
            failure = f"your tool {name} raised {kind}: {clip(encodable(str(error)), 300)}"
            return _error(f"{name} failed with {kind}. This is not a sign that there is no data."), failure
        return hermes.disarmed(clip(encodable(text), MAX_RESULT_CHARS)).strip() or "(nothing)", None

    def _replayed(self, recorder: Recorder, row: ToolRow) -> tuple[str, str | None]:
        """Equal calls get their results in order, and the last one is repeated."""
        if self._recorded is None:
            named = recorder.profile.settings.replay_of
            self._recorded = recorder.read(lambda db: _recorded_calls(db, named, recorder.pin_text)) or []
        same = [each for each in self._recorded if (each.tool, each.arguments) == (row.tool, row.arguments)]
        if not same:
            failure = f"the call {row.tool} {clip(json.dumps(row.arguments), 200)} is not in the recording"
            return _error("This run is a replay, and this call is not in the recording."), failure
        if len(same) > 1:
            self._recorded.remove(same[0])
        return same[0].result or "", same[0].failure


def _recorded_calls(db: Connection, named: str | None, pin: str | None) -> list[ToolRow]:
    """Of the conversation that is named, or else of all under this pin."""
    query = "SELECT DISTINCT conversation FROM ledger WHERE kind = 'tool' AND pin IS ? ORDER BY id DESC"
    names = [named] if named else [name for (name,) in db.execute(query, [pin]).fetchall()]
    return [row for name in names for row in store.rows_of(db, name) if row.kind == "tool" and row.is_own]


def _error(text: str) -> str:
    return json.dumps({"success": False, "error": text})
