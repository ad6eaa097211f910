"""What an episode asked and was shown, read back from its transcript and clipped for the report."""

import json
import re
from collections.abc import Sequence
from datetime import date
from typing import Any, NamedTuple

from ...archive.base.dates import utc_day
from ...archive.base.text import clip
from ...schemas import TOOL_SCHEMAS
from ..result import Result


class TrailLimits(NamedTuple):
    """How much of an episode is kept: characters of its answer and of each record, and counts."""

    answer: int
    text: int
    records: int
    steps: int


class Cited(NamedTuple):
    url: str
    link: str | None
    title: str
    crawled: date | None
    text: str
    was_read: bool


class Step(NamedTuple):
    tool: str
    subject: str
    error: str = ""
    records: Sequence[Cited] = ()
    more: int = 0
    output: str = ""
    """Of one of the user's own tools."""


class Trail(NamedTuple):
    result: Result
    reasoning: str
    answer: str
    steps: list[Step]
    more_steps: int
    days: dict[date, bool]
    """Each crawl day, and whether a page from it was read."""
    corrections: list[str]
    """What the model was told after its question."""


def trail(result: Result, room: TrailLimits) -> Trail:
    calls: dict[str, dict[str, Any]] = {}
    exchanges, said = [], [result.reasoning]
    for message in result.messages:
        calls |= {call["id"]: call["function"] for call in message.get("tool_calls", ())}
        if message.get("tool_calls"):
            said.append(message.get("content") or "")
        if message["role"] == "tool":
            exchanges.append((calls.get(message["tool_call_id"], {}), message["content"]))
    days: dict[date, bool] = {}
    steps = [_step(call, content, room, days) for call, content in exchanges[: room.steps]]
    told = [clip(message["content"], 300) for message in result.messages if message["role"] == "user"]
    return Trail(
        result,
        ends("\n\n".join(filter(None, said)), room.answer // 2) if room.steps else "",
        ends(result.answer or "", room.answer),
        steps,
        len(exchanges) - len(steps),
        days,
        told[1:] if room.steps else [],
    )


def _step(call: dict[str, Any], content: str, room: TrailLimits, days: dict[date, bool]) -> Step:
    """Adds its records' days to `days`."""
    name, given = clip(call.get("name", ""), 40), call.get("arguments", "")
    if name not in TOOL_SCHEMAS:
        return Step(name, clip(given, 200), output=clip(content, 3 * room.text or 80))
    shown, arguments = _object(content), _object(given)
    records = [_record(each, room) for each in shown.get("hits", [shown] if "text" in shown else [])]
    for record in records:
        if record.crawled:
            days[record.crawled] = days.get(record.crawled, False) or record.was_read
    subject = clip(str(arguments.get("query") or arguments.get("url") or given), 200)
    error = "" if shown.get("success") else clip(str(shown.get("error") or content), 200)
    return Step(name, subject, error, records[: room.records], max(0, len(records) - room.records))


def _record(shown: dict[str, Any], room: TrailLimits) -> Cited:
    url = shown["url"]
    is_link = re.fullmatch(r"https?://[^\s]{1,500}", url, re.IGNORECASE)
    text = " ".join((shown.get("text") or shown.get("snippet") or "")[: 6 * room.text].split())
    return Cited(
        url=clip(re.sub(r"^https?://(www\.)?", "", url), 80),
        link=url if is_link else None,
        title=clip(shown.get("title") or "(no title)", 120),
        crawled=utc_day(shown.get("crawl_date")),
        text=clip(text, room.text * (3 if "text" in shown else 1)) if room.text else "",
        was_read="text" in shown,
    )


def _object(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}


def ends(text: str, limit: int) -> str:
    """The conclusion is at the end, so the middle is what goes."""
    return text if len(text) <= limit else f"{text[: limit // 2]}\n[…]\n{text[-(limit // 2) :]}"
