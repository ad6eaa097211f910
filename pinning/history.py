"""Keeps only those parts of a conversation that can be accounted for.

A text passes if it has a receipt, from the user, a tool or the model, or if it is on the short list in
wording.py. The rest is dropped unread.
"""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from ..schemas import TOOL_SCHEMAS
from . import bridge, shapes, wording
from .receipts import Receipts
from .shapes import ModelRequest

NO_RESULT = '{"error": "This call gave no result that can be shown. Use backsearch and backfetch."}'

# Where a text can start: on a line of its own, or after a note in brackets. A result is mostly JSON.
_USER_BREAK = re.compile(r"\n\s*|\] +|\Z")
_RESULT_START = re.compile(r"^[^\S\n]*+(?=\S)|(?=\{)|(?<=\] )", re.MULTILINE)
_SPACE = re.compile(r"\s*")

Author = Literal["user", "summary", "hermes", "unknown"]


def user_parts(text: str, receipts: Receipts) -> Iterator[tuple[Author, str]]:
    is_compacted = wording.COMPACTED.match(text)
    steer_end = text.rfind(wording.STEER_END) + len(wording.STEER_END)
    position = first = _past_space(text, 0)
    while position < len(text):
        source: Author = "user"
        end = receipts.match("user", text, position)
        if end and _ends_a_word(text, end):
            pass
        elif position == first and text.startswith(wording.REDIRECT, position):
            end = len(text)
        elif (position == first or is_compacted) and (steer := wording.STEER.match(text, position)):
            end = steer_end if steer_end > steer.end() else len(text)
        elif is_compacted and (own := wording.SUMMARY.match(text, position)):
            source, end = "summary", own.end()
        elif own := wording.NUDGE.match(text, position) or wording.COMPACTION_FRAME.match(text, position):
            source, end = "hermes", own.end()
        else:
            source, end = "unknown", next(_USER_BREAK.finditer(text, position)).end()
        yield source, text[position:end]
        position = _past_space(text, end)


def is_accounted_for(text: shapes.MessageText, receipts: Receipts) -> bool:
    """Tell whether any part of a text has a receipt or is on the list of Hermes's own words."""
    if text.role == "user":
        return any(source != "unknown" for source, _ in user_parts(text.value, receipts))
    speaker = "tool" if text.role == "tool" else "model"
    return bool(wording.COMPACTED.match(text.value) or _find(speaker, text.value, receipts))


@dataclass
class HistoryFilter:
    """One pass over a request's history, and what it found."""

    receipts: Receipts
    hide_dates: Callable[[str], str]
    is_lenient: bool  # outside a turn, nothing tells us what the user sent, so it is all kept
    users: list[str] = field(default_factory=list)
    unproved: list[str] = field(default_factory=list)  # passed without a receipt, and so checked again
    summaries: list[str] = field(default_factory=list)
    lost_calls: set[str] = field(default_factory=set)
    has_additions: bool = False  # text was dropped that Hermes's summariser can still read
    has_doubtful_steer: bool = False

    def apply(self, request: ModelRequest) -> None:
        names: dict[str, str] = {}
        kept: list[dict[str, object]] = []
        for message in shapes.messages(request):
            for call in shapes.calls(message):
                names[call.id] = next(iter(bridge.entries(call.name, call.arguments)), (call.name,))[0]
            emptied = False
            for text in shapes.message_texts(message):
                if text.role == "user":
                    text.value = self._user(text.value)
                    emptied |= not text.value
                elif text.role == "tool":
                    text.value = self._result(text, names.get(text.call_id, ""))
                elif text.role == "assistant":
                    text.value = self._reply(text.value)
            if not emptied or shapes.drop_empty_texts(message):
                kept.append(message)
            elif not kept or kept[-1].get("role") not in ("user", "tool"):
                kept.append(shapes.user_message(request, "Continue."))  # providers want turns to alternate
        request[shapes.messages_field(request)] = kept

    def _user(self, text: str) -> str:
        parts = list(user_parts(text, self.receipts))
        if self.is_lenient and all(source == "unknown" for source, _ in parts):
            return self._as_sent(text)
        # What Hermes appends to a user's words is kept beside the history, not in it.
        self.has_additions |= bool(parts) and parts[0][0] == "unknown"
        kept = []
        for source, part in parts:
            if source == "summary":
                self.summaries.append(part)
            elif source == "user":
                part = self._as_sent(part)
            if source == "user" and not wording.REPORT.match(part):
                kept.append(part)
            elif source != "unknown":
                kept.append(self._dateless_note(wording.DISPATCHED.sub("", part)))
        return "\n\n".join(kept)

    def _as_sent(self, text: str) -> str:
        sent = wording.as_the_user_sent(text)
        self.has_additions |= sent != text
        self.users.append(sent)
        return wording.without_our_line(sent, "user")

    def _reply(self, text: str) -> str:
        text = wording.without_our_line(text, "assistant")
        if wording.COMPACTED.match(text):
            self.summaries += wording.SUMMARY.findall(text)
            return self._dateless_note(text)
        if found := _find("model", text, self.receipts):
            self.has_additions |= text[found] != text.strip()
            return text[found]
        self.unproved.append(text)  # Hermes tidies a reply in more ways than we can follow
        return text

    def _result(self, result: shapes.MessageText, tool: str) -> str:
        text = result.value
        if found := _find("tool", text, self.receipts) or _lookup_of_tools(text, tool):
            kept, before, after = text[found], text[: found.start], text[found.stop :]
            if wording.UNTRUSTED.fullmatch(before):
                if not kept.startswith('{"error"'):  # an admitted tool keeps Hermes's warning
                    kept = before + kept + wording.UNTRUSTED_END
                before, after = "", after.replace(wording.UNTRUSTED_END, "", 1)
        elif own := _shortened(text, tool) or wording.MODELS_MISTAKE.match(text):
            kept, before, after = self._dateless_note(wording.SAVED_TO.sub("", own[0])), "", text[own.end() :]
        elif wording.STEER.match(text):
            kept, before, after = "", "", text
        else:
            kept, before, after = NO_RESULT, "", text
            if tool in TOOL_SCHEMAS:
                self.lost_calls.add(result.call_id)

        # Hermes 0.19.0 delivers /steer at the end of a result.
        steer = wording.STEER.search(after)
        if steer and (end := after.rfind(wording.STEER_END, steer.end())) > 0:
            end += len(wording.STEER_END)
            self.has_doubtful_steer |= wording.FILE_HINT in after[: steer.start()]
            kept = f"{kept}\n\n{self._as_sent(after[steer.start() : end])}".lstrip()
            after = after[: steer.start()] + after[end:]
        self.has_additions |= bool(wording.LOOP_WARNING.sub("", before + after).strip())
        return kept

    def _dateless_note(self, text: str) -> str:
        text = self.hide_dates(wording.SESSION_ID.sub("this", wording.without_our_line(text, "assistant")))
        self.unproved.append(text)
        return text


def _find(speaker: str, text: str, receipts: Receipts) -> slice | None:
    for start in _RESULT_START.finditer(text):
        if (end := receipts.match(speaker, text, start.end())) and (
            speaker == "tool" or _ends_a_word(text, end)
        ):
            return slice(start.end(), end)
    return None


def _ends_a_word(text: str, end: int) -> bool:
    """Tell whether a match ends a word. A short text such as "No" may also be the start of a longer one."""
    return not (text[end - 1].isalnum() and text[end : end + 1].isalnum())


def _shortened(text: str, tool: str) -> re.Match[str] | None:
    match = wording.SHORTENED.match(text)
    if match and match["tool"] in (None, tool, bridge.CALL):
        return match
    return None


def _lookup_of_tools(text: str, tool: str) -> slice | None:
    """Find the JSON object with which Hermes 0.19.0 answers tool_search and tool_describe, past the gate."""
    if tool in bridge.TOOLS:
        with suppress(ValueError):
            return slice(0, json.JSONDecoder().raw_decode(text)[1])
    return None


def _past_space(text: str, position: int) -> int:
    return next(_SPACE.finditer(text, position)).end()
