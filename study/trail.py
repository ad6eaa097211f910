"""What an episode asked and was shown, read back from its transcript and clipped for the report."""

import json
import re
from datetime import date
from typing import Any, NamedTuple

from ..base.dates import utc_day
from ..base.text import clip
from .folder import Result


class Room(NamedTuple):
    """How much of an episode is kept: characters of its answer and of each record, and counts."""

    answer: int
    text: int
    records: int
    steps: int


class Record(NamedTuple):
    url: str
    link: str | None
    title: str
    crawled: date | None
    text: str
    was_read: bool


class Step(NamedTuple):
    tool: str
    subject: str
    error: str
    records: list[Record]
    more: int


class Trail(NamedTuple):
    result: Result
    reasoning: str
    answer: str
    steps: list[Step]
    more_steps: int
    days: dict[date, bool]
    """Each crawl day, and whether a page from it was read."""


def trail(result: Result, room: Room) -> Trail:
    calls: dict[str, dict[str, Any]] = {}
    steps, days, said = [], dict[date, bool](), [result.reasoning]
    for message in result.messages:
        calls |= {call["id"]: call["function"] for call in message.get("tool_calls", ())}
        if message.get("tool_calls"):
            said.append(message.get("content") or "")
        if message["role"] == "tool":
            call, shown = calls.get(message["tool_call_id"], {}), _object(message["content"])
            records = [_record(each, room) for each in shown.get("hits", [shown] if "text" in shown else [])]
            for record in records:
                if record.crawled:
                    days[record.crawled] = days.get(record.crawled, False) or record.was_read
            arguments = _object(call.get("arguments", ""))
            subject = clip(str(arguments.get("query") or arguments.get("url") or call.get("arguments")), 200)
            error = "" if shown.get("success") else clip(str(shown.get("error") or message["content"]), 200)
            kept = records[: room.records]
            steps.append(Step(clip(call.get("name", ""), 40), subject, error, kept, len(records) - len(kept)))
    reasoning = _ends("\n\n".join(filter(None, said)), room.answer // 2)
    kept_steps = steps[: room.steps]
    return Trail(
        result,
        reasoning,
        _ends(result.answer or "", room.answer),
        kept_steps,
        len(steps) - len(kept_steps),
        days,
    )


def _record(shown: dict[str, Any], room: Room) -> Record:
    url = shown["url"]
    is_link = re.fullmatch(r"https?://[^\s]{1,500}", url, re.IGNORECASE)
    text = " ".join((shown.get("text") or shown.get("snippet") or "").split())
    return Record(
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


def _ends(text: str, limit: int) -> str:
    """The conclusion is at the end, so the middle is what goes."""
    return text if len(text) <= limit else f"{text[: limit // 2]}\n[…]\n{text[-(limit // 2) :]}"
