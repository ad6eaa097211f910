"""An episode's calls to the user's own tools: how they are run, recorded and replayed."""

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
from ...archive.ledger.rows import Finding, ToolRow
from ..models.endings import End, broken_down, ending, raised
from ..models.threads import shared_loop
from .secrets import Secrets
from .user_code import UserTool

MAX_RESULT_CHARS = 30_000
_MAX_FAULT_CHARS = 2_000
_WAS_CUT = "\n[This result was too long, and was cut here. Ask for less.]"


class _UnshowableError(TypeError):
    pass


class UserToolCalls:
    def __init__(self, recorder: Recorder, secrets: Secrets, seconds: float) -> None:
        self.running = ""
        self.failure: End | None = None
        """The first failure of a tool becomes the end of the episode, whatever the model then answers."""
        self.end: End | None = None
        """The episode cannot go on, for lack of time or of threads."""
        self._recorder, self._secrets, self._seconds = recorder, secrets, seconds
        self._recorded: list[ToolRow] | None = None
        self._awaited: Future[Any] | None = None

    def call(self, tool: UserTool, given: dict[str, Any], loop: asyncio.AbstractEventLoop | None) -> str:
        """Run or replay a call, record it, and return what the model gets."""
        arguments = {name: value for name, value in given.items() if name != "as_of"}
        row = ToolRow(tool=tool.schema["name"], allowed=True, is_own=True, arguments=arguments)
        try:
            if self._recorder.is_replay:
                row = self._replayed(row)
            else:
                row = self._run(tool, row, loop)
            self._recorder.add(row)
        except ToolError as error:
            row = self._failed(row, broken_down(Finding(error.code, error.cause)))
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
                if done.code == "out_of_threads":
                    return self._failed(row, ending("out_of_threads"))
                self.end = ending("time_limit", seconds=self._seconds)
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
                return row.model_copy(update={"result": _invalid_arguments(error)})
            value = tool.function(**values, as_of=self._recorder.pin)
            if inspect.isawaitable(value):
                self._awaited = asyncio.run_coroutine_threadsafe(_caught(value), loop or shared_loop())
                value, caught = self._awaited.result()
                if caught:
                    raise caught
            text = self._secrets.hide_in_tool_output(encodable(_as_text(value)))
        except _UnshowableError as error:
            return self._failed(row, ending("user_result_unshowable", tool=row.tool, value=error))
        except BaseException as error:  # such as SystemExit and CancelledError
            end = raised("user_tool_raised", error, tool=row.tool, cause=self._secrets.words_of(error))
            return self._failed(row, end, f" with {type(error).__name__}")
        is_cut = len(text) > MAX_RESULT_CHARS
        if is_cut:
            text = text[: MAX_RESULT_CHARS - len(_WAS_CUT)] + _WAS_CUT
        shown = hermes.disarmed(text).strip() or "(nothing)"
        return row.model_copy(update={"result": shown, "is_cut": is_cut})

    def _replayed(self, row: ToolRow) -> ToolRow:
        """Return the recorded row. Equal calls get their results in order, and the last one is repeated."""
        if self._recorded is None:
            named, pin = self._recorder.profile.settings.replay_of, self._recorder.pin_text
            self._recorded = self._recorder.read(lambda db: _recorded_calls(db, named, pin)) or []
        same = [each for each in self._recorded if (each.tool, each.arguments) == (row.tool, row.arguments)]
        if not same:
            arguments = clip(json.dumps(row.arguments), 200)
            end = ending("user_call_not_recorded", tool=row.tool, arguments=arguments)
            return self._failed(row, end, ", since this run is a replay and the call is not in the recording")
        recorded = same[0]
        if len(same) > 1:
            self._recorded.remove(recorded)
        if recorded.failure and not self.failure:
            self.failure = broken_down(Finding("user_tool_raised", recorded.failure))
        return row.model_copy(update=recorded.model_dump(include={"result", "failure", "is_cut"}))

    def _failed(self, row: ToolRow, end: End, how: str = "") -> ToolRow:
        """Note a failure. The model is not told its words, which may tell of data from after the cutoff."""
        self.failure = self.failure or end
        if end.code == "out_of_threads":
            self.end = end
        result = error_result(f"{row.tool} failed{how}. This is not a sign that there is no data.")
        return row.model_copy(update={"result": result, "failure": end.fault})


def error_result(text: str) -> str:
    return json.dumps({"success": False, "error": text})


def _invalid_arguments(error: ValidationError) -> str:
    faults = "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
    return error_result(f"The arguments are not valid. {clip(faults, _MAX_FAULT_CHARS)}.")


async def _caught(awaitable: Awaitable[Any]) -> tuple[Any, BaseException | None]:
    """Return a value or what was raised. A SystemExit would stop the loop, which may be the caller's."""
    try:
        return await awaitable, None
    except (SystemExit, asyncio.CancelledError) as error:
        return None, error


def _as_text(value: Any) -> str:
    if isinstance(value, Iterator):  # it may never end, and this many items cannot fit
        value = [*islice(value, MAX_RESULT_CHARS)]
    plain = to_jsonable_python(value, fallback=_whole, inf_nan_mode="constants")
    if isinstance(plain, str):
        return plain
    return json.dumps(plain, ensure_ascii=False)


def _whole(value: Any) -> Any:
    """Return all of an object. A table prints only some rows, and many objects only their address."""
    for method in ("to_csv", "write_csv", "to_pylist", "tolist"):
        if hasattr(value, method):
            return getattr(value, method)()
    prints_itself = str(value) != object.__repr__(value)
    if isinstance(value, Sized) or not prints_itself or inspect.isasyncgen(value):
        raise _UnshowableError(f"a {type(value).__name__}")
    return str(value)


def _recorded_calls(db: Connection, named: str | None, pin: str | None) -> list[ToolRow]:
    """Return the calls of the conversation that is named, or else of all conversations under this pin."""
    if named:
        names = [named]
    else:
        query = "SELECT DISTINCT conversation FROM ledger WHERE kind = 'tool' AND pin IS ? ORDER BY id DESC"
        names = [name for (name,) in db.execute(query, [pin]).fetchall()]
    return [row for name in names for row in store.rows_of(db, name) if row.kind == "tool" and row.is_own]
