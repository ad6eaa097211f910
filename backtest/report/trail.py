"""What an episode asked and was shown, read back from its conversation and clipped for the report."""

import re
from collections.abc import Sequence
from datetime import date, timedelta
from typing import Any, NamedTuple

from ...archive.base.dates import utc_day
from ...archive.base.text import clip
from ...pinning import shapes
from ...schemas import TOOL_SCHEMAS
from ..episode.result import Result
from ..models.messages import RequestedCall

_SHORTEST_TIMELINE = timedelta(days=14)
_MARKS_ON_A_TIMELINE = 40
_UNKNOWN_CALL = RequestedCall("", "", "")


class TrailLimits(NamedTuple):
    """Limits on the characters of an episode's answer and of each record, and its records and steps."""

    answer: int
    text: int
    records: int
    steps: int


class ShownPage(NamedTuple):
    url: str
    link: str | None
    title: str
    crawled: date | None
    text: str
    was_read: bool


class ToolUse(NamedTuple):
    tool: str
    subject: str
    error: str = ""
    records: Sequence[ShownPage] = ()
    output: str = ""
    """What one of the user's own tools returned."""


class Trail(NamedTuple):
    result: Result
    answer: str
    reasoning: str = ""
    steps: Sequence[ToolUse] = ()
    more_steps: int = 0
    corrections: Sequence[str] = ()
    """What the model was told after its question."""


class Timeline(NamedTuple):
    start: date
    marks: list[tuple[float, bool]]
    """How far along a crawl day lies, in percent, and whether a page from that day was read."""


def trail(result: Result, limits: TrailLimits) -> Trail:
    calls: dict[str, RequestedCall] = {}
    exchanges, thoughts, told = [], [result.reasoning], []
    for message in result.conversation:
        if message.calls:
            calls |= {call.id: call for call in message.calls}
            thoughts.append(message.text)
        elif message.role == "tool":
            exchanges.append((calls.get(message.call_id, _UNKNOWN_CALL), message.text))
        elif message.role == "user":
            told.append(message.text)
    answer = without_middle(result.answer or "", limits.answer)
    if not limits.steps:
        return Trail(result, answer, more_steps=len(exchanges))
    return Trail(
        result,
        answer,
        reasoning=without_middle("\n\n".join(text for text in thoughts if text), limits.answer // 2),
        steps=[_step(call, content, limits) for call, content in exchanges[: limits.steps]],
        more_steps=len(exchanges[limits.steps :]),
        corrections=[clip(text, 300) for text in told[1:]],
    )


def timeline(steps: Sequence[ToolUse], cutoff: date) -> Timeline | None:
    """Lay out the days on which the records were archived, up to the cutoff."""
    was_read: dict[date, bool] = {}
    for step in steps:
        for record in step.records:
            if record.crawled:
                was_read[record.crawled] = was_read.get(record.crawled) or record.was_read
    if not was_read:
        return None
    start = min(*was_read, cutoff - _SHORTEST_TIMELINE)
    marks = [(100 * ((day - start) / (cutoff - start)), was_read[day]) for day in sorted(was_read)]
    return Timeline(start, marks[-_MARKS_ON_A_TIMELINE:])


def without_middle(text: str, limit: int) -> str:
    """Shorten a text in its middle, since its conclusion is at the end."""
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]}\n[…]\n{text[-(limit // 2) :]}"


def _step(call: RequestedCall, content: str, limits: TrailLimits) -> ToolUse:
    name = clip(call.name, 40)
    if name not in TOOL_SCHEMAS:
        return ToolUse(name, clip(call.arguments, 200), output=clip(content, 3 * limits.text or 80))
    shown, arguments = _object_in(content), _object_in(call.arguments)
    subject = clip(str(arguments.get("query") or arguments.get("url") or call.arguments), 200)
    if not shown.get("success"):
        return ToolUse(name, subject, error=clip(str(shown.get("error") or content), 200))
    if "text" in shown:
        return ToolUse(name, subject, records=[_record(shown, limits)])
    return ToolUse(name, subject, records=[_record(hit, limits) for hit in shown.get("hits", [])])


def _record(shown: dict[str, Any], limits: TrailLimits) -> ShownPage:
    url, was_read = shown["url"], "text" in shown
    is_a_link = re.fullmatch(r"https?://[^\s]{1,500}", url, re.IGNORECASE)
    text = " ".join((shown.get("text") or shown.get("snippet") or "")[: 6 * limits.text].split())
    return ShownPage(
        url=clip(re.sub(r"^https?://(www\.)?", "", url), 80),
        link=url if is_a_link else None,
        title=clip(shown.get("title") or "(no title)", 120),
        crawled=utc_day(shown.get("crawl_date")),
        text=clip(text, 3 * limits.text if was_read else limits.text),
        was_read=was_read,
    )


def _object_in(text: str) -> dict[str, Any]:
    value = shapes.parsed(text)
    if not isinstance(value, dict):
        return {}
    return value
