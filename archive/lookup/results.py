"""The results that the model reads: their keys, and how they are kept within size."""

import json
import re
from collections.abc import Iterable
from datetime import date
from typing import Any

from ..base.dates import replace_days, utc_day
from ..base.domains import host_of
from ..base.errors import ToolError
from ..base.text import clip, encodable
from ..base.wire import Hit, Page, Record
from ..host import hermes
from .passages import GAP, best_passages

ToolResult = dict[str, Any]

MAX_RESULT_CHARS = 35_000
MAX_TEXT_CHARS = 15_000
# JSON spends two characters on a quote and six on a control character, so text has a limit as written too.
_MAX_WRITTEN_TEXT_CHARS = 24_000
_MAX_TITLE_CHARS = 300
# Tried in turn on a result that is too large: characters of snippet, and URLs in also_at.
_CLIPS = ((2_000, 20), (1_000, 10), (400, 5))

_C1_CONTROL = re.compile("[\x80-\x9f]")


def serialise(result: ToolResult | ToolError, pin: date | None) -> str:
    if not isinstance(result, ToolError):
        return hermes.never_a_failure(_written(result))
    if pin:  # the service's message, or the path of a store, can give today's date away
        text = replace_days(str(result), lambda day: day > pin, "[date]")
    else:
        text = result.without_a_pin()
    return _written({"success": False, "error": text, "code": result.code})


def add_note(result: ToolResult, note: str) -> None:
    if "note" in result:
        note = f"{result['note']} {note}"
    result["note"] = note


def merged_hits(hits: Iterable[Hit]) -> list[ToolResult]:
    """Return one entry for each story, in rank order, with the URLs of its copies in `also_at`."""
    entries: list[ToolResult] = []
    by_url: dict[str, ToolResult] = {}
    by_story: dict[tuple[str, str], ToolResult] = {}
    for hit in hits:
        story = (" ".join(hit.title.split()), " ".join(hit.snippet.split()))
        entry = by_url.get(hit.url) or by_story.get(story)
        if entry is None:
            entry = {"url": hit.url, "title": hit.title, "snippet": hit.snippet}
            entry |= {"host": hit.host or host_of(hit.url), **_dates(hit)}
            if hit.corpus:
                entry["corpus"] = hit.corpus
            entries.append(entry)
        elif hit.url not in by_url:
            entry.setdefault("also_at", []).append(hit.url)
        by_url.setdefault(hit.url, entry)
        if all(story):
            by_story.setdefault(story, entry)
    return entries


def add_texts(read: list[tuple[ToolResult, Page]], query: str) -> None:
    """Give each hit its page's text, or the best passages, sharing one allowance between them."""
    allowance, written_allowance = MAX_TEXT_CHARS, _MAX_WRITTEN_TEXT_CHARS - 4_000
    # Shortest first, so that what a short page does not need goes to the longer ones.
    for done, (hit, page) in enumerate(sorted(read, key=lambda pair: len(pair[1].text))):
        waiting = len(read) - done
        text = _passages(page.text, query, allowance // waiting, written_allowance // waiting)
        allowance -= len(text)
        written_allowance -= len(_written(text))
        hit |= {"text": text, "text_kind": "page" if text == page.text else "passages"}
        if not utc_day(page.crawl_date):
            hit["date_verified"] = False


def fit_hits(result: ToolResult) -> None:
    """Bring a search result within size: clip titles and snippets, then drop trailing hits."""
    hits = result["hits"]

    def too_large() -> bool:
        return len(_written(result)) > MAX_RESULT_CHARS - 400  # leaves room for the notes

    if not too_large():
        return
    for snippet_chars, copies in _CLIPS:
        for hit in hits:
            hit["title"] = clip(hit["title"], _MAX_TITLE_CHARS)
            hit["snippet"] = clip(hit["snippet"], snippet_chars)
            del hit.get("also_at", [])[copies:]
        if not too_large():
            break
    found = len(hits)
    while len(hits) > 1 and too_large():
        hits.pop()
    if too_large():
        hits[0] = {name: hits[0][name] for name in hits[0] if name != "also_at"} | {"snippet": ""}
    add_note(result, "Titles, snippets and also_at were clipped to fit.")
    if len(hits) < found:
        add_note(result, f"The last {found - len(hits)} hits were dropped to fit.")


def page_fields(page: Page, question: str, offset: int, *, summarise: bool) -> ToolResult:
    known = {"title": clip(page.title, _MAX_TITLE_CHARS), "host": page.host, **_dates(page)}
    fields: ToolResult = {"url": page.url} | {
        name: value for name, value in known.items() if value not in (None, "")
    }
    room = min(_MAX_WRITTEN_TEXT_CHARS, MAX_RESULT_CHARS - 1_500 - len(_written(fields)))
    if summarise and page.summary.strip():
        text = _head(page.summary, room)
        fields["text_kind"] = "summary"
        if text != page.summary:
            fields |= {"truncated": True, "note": "The summary was cut. Omit prompt to read the page."}
        return fields | {"text": text}
    if offset >= len(page.text):
        cause = f"offset is past the end of the page's {len(page.text)} characters. Example: offset=0."
        raise ToolError("invalid_arguments", cause)

    text = _head(page.text[offset : offset + MAX_TEXT_CHARS], room)
    end = offset + len(text)
    fields["text_kind"] = "page"
    if len(text) < len(page.text):
        fields |= {"truncated": True, "total_chars": len(page.text)}
        if question:
            text = _passages(page.text, question, MAX_TEXT_CHARS, room)
            note = (
                f"The passages that best match prompt; {GAP.strip()} marks gaps. Omit prompt to read it all."
            )
            fields |= {"text_kind": "passages", "note": note}
        elif end < len(page.text):
            note = f"The page goes on: call backfetch with the same url and as_of, and offset={end}."
            fields |= {"next_offset": end, "note": note}
        else:
            fields["note"] = "This is the last part of the page."
    return fields | {"text": text}


def _dates(record: Record) -> ToolResult:
    if utc_day(record.crawl_date):
        return {"crawl_date": record.crawl_date, "publish_date": record.publish_date}
    return {"crawl_date": None, "publish_date": record.publish_date, "date_verified": False}


def _head(text: str, room: int) -> str:
    text = text[:MAX_TEXT_CHARS]
    while len(_written(text)) > room:
        text = text[: len(text) * 3 // 4]
    return text


def _passages(text: str, question: str, limit: int, room: int) -> str:
    while len(_written(passages := best_passages(text, question, limit))) > room:
        limit = limit * 3 // 4
    return passages


def _written(value: object) -> str:
    text = hermes.disarmed(encodable(json.dumps(value, ensure_ascii=False)))
    # JSON leaves these bare, and terminals obey them.
    return _C1_CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
