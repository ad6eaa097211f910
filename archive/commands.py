"""`search` and `fetch`: the two tools, from a shell."""

import json
from argparse import ArgumentParser, Namespace

from .. import tools
from ..schemas import Arguments, FetchArguments, SearchArguments
from .base.errors import for_a_person
from .lookup.results import ToolResult
from .terminal import Commands, show


def add_to(commands: Commands) -> None:
    _add_tool(commands.add_parser("search", help="search the archive as of a date"), SearchArguments)
    _add_tool(commands.add_parser("fetch", help="read a page as archived by a date"), FetchArguments)


def _add_tool(parser: ArgumentParser, model: type[Arguments]) -> None:
    for name, field in model.model_fields.items():
        if name in ("query", "url"):
            parser.add_argument(name, metavar=name.upper(), help=field.description)
        else:
            action = "append" if name.endswith("_domains") else "store"
            parser.add_argument("--" + name.replace("_", "-"), action=action, help=field.description)
    parser.add_argument("--json", action="store_true", help="the result exactly as the model gets it")
    parser.set_defaults(backsearch_run=lambda options: _call(model, options))


def _call(model: type[Arguments], options: Namespace) -> bool:
    given = {name: value for name in model.model_fields if (value := getattr(options, name)) is not None}
    text = tools.HANDLERS[model.tool](given)
    result = json.loads(text)
    if not result["success"]:
        result["error"] = for_a_person(result["code"], result["error"])
    show(text if options.json else readable(result))
    return bool(result["success"])


def readable(result: ToolResult) -> str:
    if not result["success"]:
        return f"{result['code']}: {result['error']}"
    parts = [f"As of {result['as_of']}. {result.get('note', '')}".strip()]
    for rank, record in enumerate(result.get("hits", [result]), 1):
        title = " ".join((record.get("title") or "(no title)").split())
        if "hits" in result:
            title = f"{rank}. {title}"
        lines = [title, record["url"]]
        lines.append(f"crawled {record.get('crawl_date') or 'on an unknown date'}")
        lines += [f"also at {url}" for url in record.get("also_at", ())]
        if "unread" in record:
            lines.append(f"not read: {record['unread']}")
        lines += [record[name] for name in ("snippet", "text") if record.get(name)]
        parts.append("\n".join(lines))
    return "\n\n".join(parts)
