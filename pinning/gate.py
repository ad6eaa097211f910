"""Which tools a pinned conversation is offered, and which may run.

The gate is middleware, because Hermes 0.22.2 refuses a call whenever it skips a pre_tool_call hook: for a
call id that another conversation is using too, and for a minute after any time-out.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any

from .. import tools
from ..archive.base.errors import ToolError
from ..archive.base.text import encodable
from ..archive.host.settings import Settings
from ..archive.ledger.recorder import Recorder
from ..archive.ledger.rows import ToolRow
from ..schemas import PINNED_SCHEMAS, TOOL_SCHEMAS
from . import bridge, context, innermost, shapes, turns
from .findings import finding
from .shapes import ModelRequest

_ALWAYS_ALLOWED = (*TOOL_SCHEMAS, "todo", bridge.TODO, "clarify", *bridge.TOOLS)


def tool_execution(tool_name: str, args: Any, next_call: Callable[[Any], Any], **ids: Any) -> Any:
    # Hermes 0.19.0 sends some calls through the middleware twice, one pass inside the other.
    if innermost.is_watching(tool_name, ids):
        return next_call(args)
    if answer := _answer(tool_name, args, ids):
        with suppress(Exception):  # Hermes would skip the gate, and run the tool
            innermost.note_result(turns.current(ids), answer)
        return answer
    as_the_model_sent = args
    if isinstance(args, dict):
        as_the_model_sent = bridge.unpadded(tool_name, args)
    with innermost.watching(tool_name, ids) as versions:
        result = next_call(as_the_model_sent)
    versions.append(result)
    post_tool_call(tool_name, args, versions[0], **ids)
    return result


def pre_tool_call(tool_name: str = "", args: Any = None, **ids: Any) -> dict[str, str] | None:
    """Gate a call where the plugin has a process of its own, and middleware cannot wrap the call."""
    if answer := _answer(tool_name, args, ids):
        return {"action": "block", "message": json.loads(answer)["error"]}
    return None


def post_tool_call(tool_name: str = "", args: Any = None, result: Any = None, **ids: Any) -> None:
    # Only our handlers vouch for our tools' results, so that a call which never reached them is noticed.
    if not any(name in TOOL_SCHEMAS for name, _ in bridge.entries(tool_name, args)):
        innermost.note_result(turns.current(ids), result)


def is_ours(tool: dict[str, Any]) -> bool:
    return str(shapes.tool_name(tool)).removeprefix(shapes.OAUTH_PREFIX) in TOOL_SCHEMAS


def choose_tools(request: ModelRequest, recorder: Recorder) -> None:
    """Leave only the allowed tools in a request, ours by name."""
    session, settings = recorder.session, recorder.profile.settings
    had_tools = bool(shapes.tools(request))
    can_rename = not context.is_isolated()
    is_due = bool(session.parent and session.parent.has_tools)
    is_lent = is_due and can_rename and bridge.CALL in bridge.offered(request)
    has_tools = is_lent or bridge.reaches_ours(request)
    if not context.is_side_task():
        session.has_tools = has_tools
        # With no tools at all, a conversation is a deliberate closed-book run.
        if session.parent and not has_tools:
            recorder.spoil(finding("subagent_without_tools"))
        elif had_tools and not has_tools:
            recorder.spoil(finding("tools_not_offered"))

    keeps_bridge = not can_rename or bridge.is_needed(request, lambda name: _admits(settings, name))
    if can_rename:
        bridge.name_back(request)
        if has_tools:
            bridge.offer_by_name(request)
    bridge.drop_catalog(request)

    def keep(name: str | None) -> bool:
        if name is None:
            return False
        bare = name.removeprefix(shapes.OAUTH_PREFIX)
        if bare in bridge.TOOLS:
            return keeps_bridge
        spellings = [name]
        if bare != name:  # Anthropic OAuth spells both `x` and `mcp_x` as `mcp__x`
            spellings += [bare, "mcp_" + bare]
        return any(_allows(settings, spelling) for spelling in spellings)

    kept = [tool for tool in shapes.tools(request) if "cachePoint" in tool or keep(shapes.tool_name(tool))]
    shapes.set_tools(request, [_as_pinned(tool) for tool in kept])


def _as_pinned(tool: dict[str, Any]) -> dict[str, Any]:
    if not is_ours(tool):
        return tool
    name = str(shapes.tool_name(tool)).removeprefix(shapes.OAUTH_PREFIX)
    return tool | shapes.tool_like(tool, PINNED_SCHEMAS[name])


def _answer(tool_name: str, args: Any, ids: dict[str, Any]) -> str | None:
    """Return what the model gets in place of the tool's own result, if the tool is not to run."""
    try:
        if tool_name in TOOL_SCHEMAS or not (recorder := Recorder(ids)).pin:
            return None
        entries = bridge.entries(tool_name, args)
        others = [name for name, _ in entries if name not in TOOL_SCHEMAS]
        if len(entries) == 1 and not others:
            return _lend(recorder, *entries[0], ids)
        refused = [name for name in others if not _allows(recorder.profile.settings, name)]
        for name in refused or others:
            admitted = name not in _ALWAYS_ALLOWED
            recorder.add(ToolRow(tool=encodable(name[:200]), allowed=not refused, admitted=admitted))
        if not refused:
            return None
        tool_name, why = refused[0], "this conversation is pinned at its cutoff date"
        if tool_name == "web_search" and context.is_isolated():
            recorder.spoil(finding("call_misrouted"))
    except ToolError:
        why = "the backsearch store failed, so it could not be recorded"
    except Exception as error:  # Hermes would skip the gate, and run the tool
        turns.report_fault(error, ids)
        why = "the backsearch plugin could not check it"
    return json.dumps({"error": f"{tool_name} is blocked: {why}. Use backsearch and backfetch."})


def _lend(recorder: Recorder, name: str, arguments: Any, ids: dict[str, Any]) -> str | None:
    """Run our tool for a subagent. Hermes leaves it wrapped in tool_call only if it is about to refuse it."""
    if context.is_isolated():
        return None
    parent = recorder.session.parent
    if parent and parent.has_tools and isinstance(arguments, dict):
        # A subagent loses the hidden toolsets of a parent that was not given them by name.
        return tools.HANDLERS[name](bridge.unpadded(name, arguments), **ids)
    return None


def _allows(settings: Settings, name: str) -> bool:
    return name in _ALWAYS_ALLOWED or _admits(settings, name)


def _admits(settings: Settings, name: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in settings.allow_tools)
