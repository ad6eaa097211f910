"""Runs, records and replays an episode's calls to the user's own tools."""

import asyncio
import contextvars
import inspect
import json
from collections.abc import Awaitable, Iterator, Sized
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from itertools import islice
from sqlite3 import Connection
from typing import Any

from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from ...archive.base.deadline import Deadline
from ...archive.base.errors import ToolError
from ...archive.base.text import clip, encodable
from ...archive.host import hermes
from ...archive.ledger import store
from ...archive.ledger.recorder import Recorder
from ...archive.ledger.rows import ToolRow
from ..secrets import Secrets
from ..threads import shared_loop
from .user_code import UserTool

MAX_RESULT_CHARS = 30_000
_WAS_CUT = "\n[This result was too long, and was cut here. Ask for less.]"


class _UnshowableError(TypeError):
    pass


class UserToolCalls:
    def __init__(self, recorder: Recorder, secrets: Secrets, seconds: float) -> None:
        self.running = ""
        self.failure: str | None = None
        """The first, which makes the episode a failed one."""
        self.has_timed_out = False
        self._recorder, self._secrets, self._seconds = recorder, secrets, seconds
        self._recorded: list[ToolRow] | None = None
        self._awaited: Future[Any] | None = None

    def call(
        self, tool: UserTool, given: dict[str, Any] | None, loop: asyncio.AbstractEventLoop | None
    ) -> str:
        """What the model gets."""
        if given is None:
            return error_result("The arguments must be a JSON object.")
        arguments = {name: value for name, value in given.items() if name != "as_of"}
        row = ToolRow(tool=tool.schema["name"], allowed=True, is_own=True, arguments=arguments)
        try:
            row = self._replayed(row) if self._recorder.is_replay else self._run(tool, row, loop)
            self._recorder.add(row)
        except ToolError as error:
            row = _failed(row, error.cause)
        self.failure = self.failure or row.failure
        return row.result or ""

    def _run(self, tool: UserTool, row: ToolRow, loop: asyncio.AbstractEventLoop | None) -> ToolRow:
        self.running = row.tool
        # On a thread of its own, so that a function which hangs cannot outlast the episode's time limit.
        job = partial(contextvars.copy_context().run, self._result, tool, row, loop)
        try:
            with suppress(ToolError):
                (done,) = Deadline(self._recorder.is_interrupted, self._seconds).run_all([job])
                if isinstance(done, ToolRow):
                    return done
                self.has_timed_out = True
            return row.model_copy(update={"result": error_result("The call was interrupted.")})
        finally:
            self.running = ""
            if self._awaited:
                self._awaited.cancel()

    def _result(self, tool: UserTool, row: ToolRow, loop: asyncio.AbstractEventLoop | None) -> ToolRow:
        assert tool.function
        assert tool.arguments
        try:
            try:
                values = dict(tool.arguments.model_validate(row.arguments))
            except ValidationError as error:
                faults = "; ".join(
                    f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()
                )
                return row.model_copy(
                    update={"result": error_result(f"The arguments are not valid. {faults}.")}
                )
            value = tool.function(**values, as_of=self._recorder.pin)
            if inspect.isawaitable(value):
                self._awaited = asyncio.run_coroutine_threadsafe(_caught(value), loop or shared_loop())
                value, raised = self._awaited.result()
                if raised:
                    raise raised
            text = self._secrets.hide(encodable(_as_text(value)))
        except _UnshowableError as error:
            cure = "Return a string, a list or a dict"
            return _failed(row, f"your tool {row.tool} returned {error}, which cannot be shown whole. {cure}")
        except BaseException as error:  # such as SystemExit and CancelledError
            kind, words = type(error).__name__, clip(self._secrets.hide(encodable(str(error))), 300)
            return _failed(row, f"your tool {row.tool} raised {kind}: {words}", f" with {kind}")
        if is_cut := len(text) > MAX_RESULT_CHARS:
            text = text[: MAX_RESULT_CHARS - len(_WAS_CUT)] + _WAS_CUT
        return row.model_copy(
            update={"result": hermes.disarmed(text).strip() or "(nothing)", "is_cut": is_cut}
        )

    def _replayed(self, row: ToolRow) -> ToolRow:
        """Equal calls get their results in order, and the last one is repeated."""
        if self._recorded is None:
            named, pin = self._recorder.profile.settings.replay_of, self._recorder.pin_text
            self._recorded = self._recorder.read(lambda db: _recorded_calls(db, named, pin)) or []
        same = [each for each in self._recorded if (each.tool, each.arguments) == (row.tool, row.arguments)]
        if not same:
            failure = f"the call {row.tool} {clip(json.dumps(row.arguments), 200)} is not in the recording"
            return _failed(row, failure, ", since this run is a replay and the call is not in the recording")
        if len(same) > 1:
            self._recorded.remove(same[0])
        return row.model_copy(update=same[0].model_dump(include={"result", "failure", "is_cut"}))


def error_result(text: str) -> str:
    return json.dumps({"success": False, "error": text})


def _failed(row: ToolRow, failure: str, how: str = "") -> ToolRow:
    """The model is not told the failure's words, since they may tell of data from after the cutoff."""
    result = error_result(f"{row.tool} failed{how}. This is not a sign that there is no data.")
    return row.model_copy(update={"result": result, "failure": failure})


async def _caught(awaitable: Awaitable[Any]) -> tuple[Any, BaseException | None]:
    """A SystemExit would otherwise stop the loop, which may be the caller's."""
    try:
        return await awaitable, None
    except (SystemExit, asyncio.CancelledError) as error:
        return None, error


def _as_text(value: Any) -> str:
    if isinstance(value, Iterator):  # it may never end, and this many items cannot fit
        value = [*islice(value, MAX_RESULT_CHARS)]
    plain = to_jsonable_python(value, fallback=_whole, inf_nan_mode="constants")
    return plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)


def _whole(value: Any) -> Any:
    """A table or an array prints only some of its rows, and many objects print only their address."""
    for method in ("to_csv", "write_csv", "to_pylist", "tolist"):
        if hasattr(value, method):
            return getattr(value, method)()
    prints_itself = str(value) != object.__repr__(value)
    if isinstance(value, Sized) or not prints_itself or inspect.isasyncgen(value):
        raise _UnshowableError(f"a {type(value).__name__}")
    return str(value)


def _recorded_calls(db: Connection, named: str | None, pin: str | None) -> list[ToolRow]:
    """Of the conversation that is named, or else of all under this pin."""
    query = "SELECT DISTINCT conversation FROM ledger WHERE kind = 'tool' AND pin IS ? ORDER BY id DESC"
    names = [named] if named else [name for (name,) in db.execute(query, [pin]).fetchall()]
    return [row for name in names for row in store.rows_of(db, name) if row.kind == "tool" and row.is_own]
