"""Carries calls by name across Hermes's tool_search bridge, which hides every plugin's tools.

Hermes runs only the names that it offered, and sends any other to the nearest of them: backsearch would
become web_search. So a call by name is renamed to tool_call in the reply, and named back in the history.
"""

import re
from collections.abc import Callable
from typing import Any

from ..schemas import TOOL_SCHEMAS
from . import context, replies, shapes
from .shapes import ModelRequest

CALL = "tool_call"
SEARCH = ("tool_search", "hermes_tool_search")  # some providers reserve the first name
TOOLS = (*SEARCH, "tool_describe", CALL)
TODO = "todo_list"

_CATALOG = "Deferred tool catalog"
_AS_SENT = "as_sent"
_NEAR_OURS = re.compile(r"(?:functions|mcp)?(backsearch|backfetch)(?:tool)?")
_REQUIRED = {name: schema["parameters"]["required"] for name, schema in TOOL_SCHEMAS.items()}
_TYPES = {"string": str, "integer": int, "array": list}


def offered(request: ModelRequest) -> dict[str, dict[str, Any]]:
    named = ((shapes.tool_name(tool), tool) for tool in shapes.tools(request))
    return {name.removeprefix(shapes.OAUTH_PREFIX): tool for name, tool in named if name}


def reaches_ours(request: ModelRequest) -> bool:
    """Tell whether the model can get at our tools. A bridge without a catalog is trusted."""
    tools = offered(request)
    if TOOL_SCHEMAS.keys() <= tools.keys():
        return True
    about = "".join(shapes.definition(tools[name]).get("description", "") for name in SEARCH if name in tools)
    return CALL in tools and (_CATALOG not in about or "backsearch" in about.partition(_CATALOG)[2])


def offer_by_name(request: ModelRequest) -> None:
    """Add our tools, if the bridge hides them."""
    tools = offered(request)
    if CALL in tools:
        hidden = [schema for name, schema in TOOL_SCHEMAS.items() if name not in tools]
        ours = [shapes.tool_like(tools[CALL], schema) for schema in hidden]
        shapes.set_tools(request, ours + shapes.tools(request))


def is_needed(request: ModelRequest, admitted: Callable[[str], bool]) -> bool:
    """Tell whether allow_tools admits a tool that only the bridge leads to."""
    shown = offered(request).keys() | TOOL_SCHEMAS.keys()
    return any(admitted(name) for name in (*context.tool_names(), *TOOLS) if name not in shown - set(TOOLS))


def drop_catalog(request: ModelRequest) -> None:
    """Remove the catalog, which shows what is installed today and says that blocked tools can be used."""
    for name, tool in offered(request).items():
        if name in SEARCH:
            shapes.definition(tool)["description"] = (
                "Find more tools by keyword. tool_describe gives a tool's schema, and tool_call runs it."
            )


def forward(reply: Any, request: ModelRequest) -> None:
    """Rename the reply's calls to tools that Hermes, which made this request, did not offer by name."""
    tools = offered(request)
    for call in replies.calls_of(reply):
        name, arguments = call.name, call.arguments
        if name == CALL and arguments is not None:
            call.rewrite(CALL, _each_entry(arguments, _padded))
        if near := _NEAR_OURS.fullmatch(re.sub("[^a-z]", "", name.lower())):
            name = near[1]
        if call.name in tools or name in tools:
            continue
        if CALL in tools and (near or name == TODO):
            if arguments is None:  # broken JSON is left as it is, for Hermes to ask the model again
                call.rewrite(CALL)
            else:
                call.rewrite(CALL, {"name": name, "arguments": _padded(name, arguments)})
        elif near:
            call.rewrite(f"{name}_is_not_enabled_in_this_session")  # too far from any name to be matched


def name_back(request: ModelRequest) -> None:
    """Show the model its calls as it made them."""
    is_oauth = any(str(shapes.tool_name(t)).startswith(shapes.OAUTH_PREFIX) for t in shapes.tools(request))
    prefix = shapes.OAUTH_PREFIX if is_oauth else ""
    names = {}
    for message in shapes.messages(request):
        for call in shapes.calls(message):
            if call.name == CALL and (arguments := call.arguments):
                arguments = _each_entry(arguments, unpadded)
                name, inner = arguments.get("name"), arguments.get("arguments")
                if name in (*TOOL_SCHEMAS, TODO) and isinstance(inner, dict) and "calls" not in arguments:
                    names[call.id] = name
                    call.rewrite(prefix + name, inner)
                else:
                    call.rewrite(prefix + CALL, arguments)
        if message.get("name") == CALL and message.get("tool_call_id") in names:
            message["name"] = names[message["tool_call_id"]]


def entries(name: str, arguments: object) -> list[tuple[str, Any]]:
    """Return the real name and arguments of all that a call could run."""
    if name != CALL or not isinstance(arguments, dict):
        return [(name, arguments)]
    found = [entry for entry in (arguments, *_batch(arguments)) if entry.get("name")]
    return [(str(entry["name"]).strip(), shapes.parsed(entry.get("arguments") or {})) for entry in found]


def unpadded(name: str, arguments: dict[str, Any]) -> dict[str, Any]:
    as_sent = arguments.get(_AS_SENT)
    if name not in TOOL_SCHEMAS or not isinstance(as_sent, dict):
        return arguments
    blanks = [field for field in _REQUIRED[name] if arguments.get(field) == ""]
    return {field: value for field, value in arguments.items() if field not in (_AS_SENT, *blanks)} | as_sent


def _padded(name: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """Make arguments fit the schema, as the bridge demands. Those that do not fit travel in as_sent."""
    if name not in TOOL_SCHEMAS:
        return arguments
    fields = TOOL_SCHEMAS[name]["parameters"]["properties"]

    def fits(field: str) -> bool:
        value = arguments[field]
        if type(value) is not _TYPES[fields[field]["type"]]:
            return False
        return not isinstance(value, list) or all(isinstance(item, str) for item in value)

    odd = {field: value for field, value in arguments.items() if field in fields and not fits(field)}
    fitting = {field: value for field, value in arguments.items() if field not in odd}
    blanks = {field: "" for field in _REQUIRED[name] if field not in fitting}
    if odd or blanks:
        return {**fitting, **blanks, _AS_SENT: odd}
    return arguments


def _batch(arguments: dict[str, Any]) -> list[dict[str, Any]]:
    calls = shapes.parsed(arguments.get("calls"))
    if not isinstance(calls, list):
        calls = [calls]
    return [entry for entry in calls if isinstance(entry, dict)]


def _each_entry(
    arguments: dict[str, Any], edit: Callable[[str, dict[str, Any]], dict[str, Any]]
) -> dict[str, Any]:
    def edited(entry: dict[str, Any]) -> dict[str, Any]:
        name, inner = str(entry.get("name")).strip(), shapes.parsed(entry.get("arguments") or {})
        if isinstance(inner, dict) and (new := edit(name, inner)) != inner:
            return entry | {"arguments": new}
        return entry

    batch = _batch(arguments)
    if batch:
        return arguments | {"calls": [*map(edited, batch)]}
    return edited(arguments)
