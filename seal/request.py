"""Takes the present out of a request to the model."""

import re
from collections.abc import Iterable
from copy import deepcopy
from datetime import date

from ..base.dates import days_in, in_words, replace_days
from ..host import hermes
from ..host.settings import UNREADABLE_PIN
from . import shapes
from .shapes import Request

# Shorter entries, such as "yes", turn up in any prompt by chance.
_MIN_MEMORY_CHARS = 8

_STAMP = re.compile(
    r"^Conversation started: (?P<day>.*)(?:\nToday.s date .*)?"
    r"(?:\nSession ID: .*)?(?P<model>\nModel: )?",
    re.M,
)
_MEMORY = re.compile(
    r"^(?:═+\n(?:MEMORY|USER PROFILE)\b|MEMORY \(your personal|USER PROFILE \(who the)", re.M
)
_SKILLS = re.compile(
    r"(?:^## Skills(?: \(mandatory\))?\n(?:.+\n)*\n)?^<available_skills>\n(?s:.*?)\n</available_skills>"
    r"(?:\n\nOnly proceed without loading a skill.*(?:\n\(Categories marked.*)?)?\n*",
    re.M,
)
_COMMITS = re.compile(r"\n- Recent commits:(?:\n    [0-9a-f]{4,}\b.*(?:\n    .*)*)")
_BRANCH = re.compile(r"(\n- Root: .*)\n- Branch: .*")
_RECALL = re.compile(r"\n{0,2}<memory-context>.*?(?:</memory-context>|\Z)", re.S)
_SUMMARY = re.compile(r"\[CONTEXT (?:COMPACTION|SUMMARY).*?(?:--- END OF CONTEXT SUMMARY|\Z)", re.S)
_DISPATCHED = re.compile(r"(\[ASYNC DELEGATION.*?\n)Dispatched: [^\n]*\n", re.S)


def sealed(request: Request, pin: date, todays: set[date]) -> Request:
    """A copy of the request that shows nothing after the pin, and says what the pin is."""
    stamps = [_stamp(text.value) for text in shapes.texts(request, "system")]
    began = min(todays.union(*(days_in(stamp["day"]) for stamp in stamps if stamp)))

    def seal_message(text: str) -> str:
        # The summariser is told to write the date of its own day: any day of this conversation.
        def seal_summary(summary: re.Match[str]) -> str:
            cutoff = "the cutoff date" if pin == UNREADABLE_PIN else pin.isoformat()
            return replace_days(summary[0], lambda day: day > pin and began <= day <= max(todays), cutoff)

        return _SUMMARY.sub(seal_summary, _DISPATCHED.sub(r"\1", _RECALL.sub("", text)))

    result = deepcopy(request)
    for text in shapes.texts(result, "user", "assistant"):
        text.value = seal_message(text.value) or (text.value and "(removed)")
    system = shapes.texts(result, "system")
    for text in system:
        text.value = _seal_system(text.value, pin)
    if system:
        system[-1].value += f"\n\n{_notice(pin)}"
    else:
        shapes.messages(result).insert(0, shapes.user_message(result, _notice(pin)))
    return result


def emptied(request: Request, text: str) -> Request:
    """What is sent when sealing fails, since Hermes cannot be told to send nothing."""
    kept = ("model", "modelId", "max_tokens", "store", "stream", "extra_headers", "timeout")
    result = {name: request[name] for name in request if name in kept or name.startswith("__")}
    result[shapes.messages_field(request)] = [shapes.user_message(request, text)]
    if "instructions" in request:
        result["instructions"] = text
    return result


def leaks(request: Request, pin: date, todays: set[date], memories: Iterable[str]) -> list[str]:
    """What a sealed system prompt still gives away, as it may if Hermes has reworded it."""
    prompt = "\n".join(text.value for text in shapes.texts(request, "system"))
    found = []
    if any(day > pin for day in days_in(prompt) & todays):
        found.append("today's date")
    prompt = " ".join(prompt.split())
    if any(len(entry) >= _MIN_MEMORY_CHARS and " ".join(entry.split()) in prompt for entry in memories):
        found.append("a stored memory")
    return found


def _notice(pin: date) -> str:
    if pin == UNREADABLE_PIN:
        return (
            "This conversation is a backtest, but its cutoff date could not be read, so it has no sources. "
            "Tell the user to run `hermes backsearch status`."
        )
    return (
        f"This conversation has a cutoff: treat {pin} as today. Your sources are backsearch and backfetch, "
        f"with as_of {pin} or earlier. Do not use anything that you may know of later events."
    ) + (" Reach both through tool_call, never by their own names." if hermes.is_isolated() else "")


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
