"""What each call of a recorded conversation was shown."""

import json
from typing import Any

from ...archive.ledger import store
from ...archive.ledger.database import reading
from ...archive.ledger.rows import CallRow, Row
from .export import old_replies_seen

_OLD_PART_CHARS = 15_000
_NOT_KEPT = "(this text was not kept)"


def results_of(path: str, rows: list[Row]) -> list[dict[str, Any]]:
    """Return each call's result. One that was not kept is pieced together from the call's row."""
    calls = [row for row in rows if row.kind == "call"]
    with reading(path) as db:
        kept = [store.result_text(db, call.result_sha256) if db else None for call in calls]
    replies = [json.loads(reply.reply) for batch in old_replies_seen(path, rows) for reply in batch]
    records = [record for reply in replies for record in reply.get("hits") or reply.get("pages", ())]
    results = []
    for call, text in zip(calls, kept, strict=True):
        if text:
            results.append(json.loads(text))
        else:
            results.append(_pieced(call, records))
    return results


def _pieced(call: CallRow, records: list[dict[str, Any]]) -> dict[str, Any]:
    if call.outcome != "ok":
        return {"success": False, "code": call.outcome, "error": call.failures[-1].cause}
    hits = []
    for each in call.delivered:
        same = [record for record in records if record["url"] == each.url]
        # Only a text with the digest of what was delivered is shown as that.
        texts = {store.digest(text): text for record in same for text in _texts(record)}
        title = same[0].get("title") if same else None
        snippet = texts.get(each.text_sha256, _NOT_KEPT)
        hits.append({"url": each.url, "title": title, "crawl_date": each.crawl_date, "snippet": snippet})
    return {"success": True, "as_of": call.as_of, "hits": hits}


def _texts(record: dict[str, Any]) -> list[str]:
    text = record.get("text", "")
    parts = [text[start : start + _OLD_PART_CHARS] for start in range(0, len(text), _OLD_PART_CHARS)]
    return [record.get("snippet", ""), record.get("summary", ""), *parts]
