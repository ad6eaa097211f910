"""Takes the present out of a request to the model, in each shape that Hermes sends. Pure functions.

Shape      System prompt                  Messages  Tools
chat       a system or developer message  messages  tools[].function.name
Anthropic  system                         messages  tools[].name
Responses  instructions                   input     tools[].name
Bedrock    system                         messages  toolConfig.tools[].toolSpec.name
"""

import re
from collections.abc import Callable, Iterable
from datetime import date
from typing import Any

from ..base.dates import days_in, in_words, replace_days
from ..host.settings import UNREADABLE_PIN

Request = dict[str, Any]

_SYSTEM_FIELDS = ("system", "instructions")
_SYSTEM_ROLES = ("system", "developer")
# Shorter entries, such as "yes", turn up in any prompt by chance.
_MIN_MEMORY_CHARS = 8

_STAMP = re.compile(r"^Conversation started: (?P<day>.*)(?:\nSession ID: .*)?(?P<model>\nModel: )?", re.M)
_MEMORY = re.compile(
    r"^(?:═+\n(?:MEMORY|USER PROFILE)\b|MEMORY \(your personal|USER PROFILE \(who the)", re.M
)
_SKILLS = re.compile(
    r"(?:^## Skills \(mandatory\)\n(?:.+\n)*\n)?^<available_skills>\n(?s:.*?)\n</available_skills>"
    r"(?:\n\nOnly proceed without loading a skill.*(?:\n\(Categories marked.*)?)?\n*",
    re.M,
)
_COMMITS = re.compile(r"\n- Recent commits:(?:\n    [0-9a-f]{4,}\b.*(?:\n    .*)*)")
_BRANCH = re.compile(r"(\n- Root: .*)\n- Branch: .*")
_RECALL = re.compile(r"\n{0,2}<memory-context>.*?(?:</memory-context>|\Z)", re.S)
_SUMMARY = re.compile(r"\[CONTEXT (?:COMPACTION|SUMMARY).*?(?:--- END OF CONTEXT SUMMARY|\Z)", re.S)
_DISPATCHED = re.compile(r"(\[ASYNC DELEGATION.*?\n)Dispatched: [^\n]*\n", re.S)


def sealed(request: Request, pin: date, todays: set[date], may_use: Callable[[str], bool]) -> Request:
    """A copy of the request that shows nothing after the pin, and says what the pin is."""
    stamps = [_stamp(text) for text in system_texts(request)]
    began = min(todays.union(*(days_in(stamp["day"]) for stamp in stamps if stamp)))

    def seal_message(text: str) -> str:
        # The summariser is told to write the date of its own day: any day of this conversation.
        def seal_summary(summary: re.Match[str]) -> str:
            cutoff = "the cutoff date" if pin == UNREADABLE_PIN else pin.isoformat()
            return replace_days(summary[0], lambda day: day > pin and began <= day <= max(todays), cutoff)

        return _SUMMARY.sub(seal_summary, _DISPATCHED.sub(r"\1", _RECALL.sub("", text)))

    messages = [dict(message) for message in _messages(request)]
    result = {**request, _messages_field(request): messages}
    for holder, field in _system_places(result):
        holder[field] = _edited(holder[field], lambda text: _seal_system(text, pin))
    for message in messages:
        if message.get("role") in ("user", "assistant") and message.get("content"):
            message["content"] = _edited(message["content"], seal_message)
    _add_notice(result, _notice(pin))
    _keep_tools(result, may_use)
    return result


def emptied(request: Request, text: str) -> Request:
    """What is sent when sealing fails, since Hermes cannot be told to send nothing."""
    kept = ("model", "modelId", "max_tokens", "store", "stream", "extra_headers", "timeout")
    result = {name: request[name] for name in request if name in kept or name.startswith("__")}
    result[_messages_field(request)] = [_user_message(request, text)]
    if "instructions" in request:
        result["instructions"] = text
    return result


def leaks(request: Request, pin: date, todays: set[date], memories: Iterable[str]) -> list[str]:
    """What a sealed system prompt still gives away, as it may if Hermes has reworded it."""
    prompt = "\n".join(system_texts(request))
    found = []
    if any(day > pin for day in days_in(prompt) & todays):
        found.append("today's date")
    prompt = " ".join(prompt.split())
    if any(len(entry) >= _MIN_MEMORY_CHARS and " ".join(entry.split()) in prompt for entry in memories):
        found.append("a stored memory")
    return found


def system_texts(request: Request) -> list[str]:
    return [text for holder, field in _system_places(request) for text in _texts(holder[field])]


def user_texts(request: Request) -> list[str]:
    users = [message for message in _messages(request) if message.get("role") == "user"]
    return [text for message in users for text in _texts(message.get("content"))]


def tool_names(request: Request) -> list[str | None]:
    """None stands for a tool that the provider runs itself."""
    return [_tool_name(tool) for tool in _tools_holder(request).get("tools") or ()]


def _notice(pin: date) -> str:
    if pin == UNREADABLE_PIN:
        return (
            "This conversation is a backtest, but its cutoff date could not be read, so it has no sources. "
            "Tell the user to run `hermes backsearch status`."
        )
    return (
        f"This conversation has a cutoff: treat {pin} as today. Your sources are backsearch and backfetch, "
        f"with as_of {pin} or earlier. Do not use anything that you may know of later events."
    )


def _stamp(text: str) -> re.Match[str] | None:
    # A memory or a harness may have a line that starts the same way; Hermes's own goes on to name the model.
    return max(_STAMP.finditer(text), key=lambda match: (bool(match["model"]), match.start()), default=None)


def _seal_system(text: str, pin: date) -> str:
    if stamp := _stamp(text):
        # The memory blocks have no closing mark: they run up to the date.
        memory = _MEMORY.search(text, 0, stamp.start())
        day = "on an unknown date" if pin == UNREADABLE_PIN else in_words(pin)
        before = text[: (memory or stamp).start()]
        text = f"{before}Conversation started: {day}{stamp['model'] or ''}{text[stamp.end() :]}"
    return _BRANCH.sub(r"\1", _COMMITS.sub("", _SKILLS.sub("", text)))


def _add_notice(request: Request, notice: str) -> None:
    for holder, field in _system_places(request):
        if texts := _texts(holder[field]):
            # Inside the last block, which is where a cache breakpoint covers it.
            def add(text: str, last: str = texts[-1]) -> str:
                return f"{text}\n\n{notice}" if text is last else text

            holder[field] = _edited(holder[field], add)
            return
    request[_messages_field(request)].insert(0, _user_message(request, notice))


def _keep_tools(request: Request, may_use: Callable[[str], bool]) -> None:
    def keep(name: str | None) -> bool:
        if name and name.startswith("mcp__"):  # as Anthropic OAuth spells both `x` and `mcp_x`
            return may_use(name) or may_use(name[5:]) or may_use("mcp_" + name[5:])
        return name is not None and may_use(name)

    if "toolConfig" in request:
        request["toolConfig"] = dict(request["toolConfig"])
    holder = _tools_holder(request)
    if holder.get("tools"):
        holder["tools"] = [tool for tool in holder["tools"] if "cachePoint" in tool or keep(_tool_name(tool))]
        if not any(tool_names(request)):  # providers refuse an empty list
            for field in ("tools", "toolConfig", "tool_choice", "parallel_tool_calls"):
                request.pop(field, None)


def _tools_holder(request: Request) -> Request:
    holder: Request = request.get("toolConfig") or request
    return holder


def _tool_name(tool: dict[str, Any]) -> str | None:
    if tool.get("type", "function") not in ("function", "custom"):
        return None
    name: str | None = (tool.get("function") or tool.get("toolSpec") or tool).get("name")
    return name


def _system_places(request: Request) -> list[tuple[dict[str, Any], str]]:
    """Each part of the system prompt, as the dict that holds it and its key there."""
    fields = [(request, field) for field in _SYSTEM_FIELDS if field in request]
    return fields + [(each, "content") for each in _messages(request) if each.get("role") in _SYSTEM_ROLES]


def _user_message(request: Request, text: str) -> dict[str, Any]:
    return {"role": "user", "content": [{"text": text}] if "modelId" in request else text}


def _messages_field(request: Request) -> str:
    return "input" if "input" in request else "messages"


def _messages(request: Request) -> list[dict[str, Any]]:
    messages = request[_messages_field(request)]
    return [{"role": "user", "content": messages}] if isinstance(messages, str) else messages


def _texts(content: object) -> list[str]:
    blocks = content if isinstance(content, list) else [content]
    texts = [block.get("text") if isinstance(block, dict) else block for block in blocks]
    return [text for text in texts if isinstance(text, str)]


def _edited(content: Any, edit: Callable[[str], str]) -> Any:
    """Content with its texts edited. Tool results, images and signed reasoning are left as they are."""
    if isinstance(content, str):
        return edit(content)
    if isinstance(content, list):
        return [_edited(block, edit) for block in content]
    if isinstance(content, dict) and isinstance(content.get("text"), str):
        # Providers refuse an empty text block.
        return {**content, "text": edit(content["text"]) or (content["text"] and "(removed)")}
    return content
