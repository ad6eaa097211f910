"""Takes the present out of a request to the model, and then checks what is left."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from datetime import date
from typing import Any

from ..archive.base.dates import days_in, replace_days
from ..archive.host.settings import UNREADABLE_PIN
from ..archive.ledger.recorder import Recorder
from . import context, gate, prompt, shapes, turns, wording
from .findings import finding
from .history import HistoryFilter, is_accounted_for, user_parts
from .shapes import ModelRequest
from .turns import Turn

# Shorter entries, such as "yes", turn up in any prompt by chance.
_MIN_MEMORY_CHARS = 8


def pinned(
    request: ModelRequest, original: ModelRequest, recorder: Recorder, pin: date, ids: dict[str, Any]
) -> ModelRequest:
    """Return the request with texts and tools made from Hermes's own, whatever other plugins put in."""
    turn = turns.current(ids)
    result = shapes.with_texts(request, deepcopy(shapes.text_fields(original)))
    if isinstance(result.get("input"), str):
        result["input"] = [shapes.user_message(result, result["input"])]
    system = shapes.texts(result, "system")
    todays = context.todays()
    began = min(
        todays.union(*(prompt.started(text.value) for text in system), [recorder.session.conversation.began])
    )

    def hide_dates(text: str) -> str:
        # The summariser is told to write the date of its own day: any day of this conversation.
        if pin == UNREADABLE_PIN:
            cutoff = "the cutoff date"
        else:
            cutoff = pin.isoformat()
        return replace_days(text, lambda day: day > pin and began <= day <= max(todays), cutoff)

    if turn:
        turn.user_texts = [text.value for text in shapes.texts(result, "user")]
        _account_for_the_user(result, recorder, turn)
        history = HistoryFilter(turn.receipts, hide_dates, is_lenient=False)
    else:
        history = HistoryFilter(turns.receipts(recorder), hide_dates, is_lenient=True)
    history.apply(result)
    gate.choose_tools(result, recorder)

    cut = []
    for text in system:
        text.value, memory = prompt.pinned(text.value, pin)
        cut.append(memory)
    if ids.get("platform") == "cron":  # its clock may be worded in a new way
        history.unproved += history.users
    if not context.is_side_task():
        for leak in _leaks(result, history, "\n".join(cut), {day for day in todays if day > pin}):
            recorder.spoil(finding("present_in_request", leak=leak))
    if turn:
        _settle(history, recorder, turn)

    notice = prompt.notice(pin, has_sources=True)
    if pin != UNREADABLE_PIN:
        notice += f" {prompt.CITE}"
    # If the model called a tool now, Hermes would ask for the answer in a request that no plugin can edit.
    if context.is_last_request(ids.get("session_id", ""), ids.get("api_call_count") or 0):
        notice += f" {prompt.LAST_REQUEST}"
        if "toolConfig" not in result:  # Bedrock refuses a history of calls without their tools
            shapes.set_tools(result, [])
    if system:
        # Inside the last block, which is where a cache breakpoint covers it.
        system[-1].value = f"{system[-1].value.rstrip()}\n\n{notice}"
    else:
        shapes.messages(result).insert(0, shapes.user_message(result, notice))
    if "prompt_cache_key" in result:  # Hermes makes it from the unpinned prompt, or the session id
        whole = "".join(text.value for text in system)
        result["prompt_cache_key"] = hashlib.sha256(whole.encode(errors="replace")).hexdigest()[:32]
    return result


def cut_our_lines(request: ModelRequest) -> bool:
    """Take the line under earlier replies out of an ordinary chat's request. Tell whether it had any."""
    has_changed = False
    with suppress(AttributeError, KeyError, TypeError):  # such a request may have any form
        for text in shapes.texts(request, "user", "assistant"):
            if (cut := wording.without_our_line(text.value, text.role)) != text.value:
                text.value, has_changed = cut, True
    return has_changed


def emptied(request: ModelRequest, text: str) -> ModelRequest:
    """Make the request that is sent after a fault of ours, since Hermes cannot be told to send nothing."""
    kept = ("model", "modelId", "max_tokens", "store", "stream", "extra_headers", "timeout")
    result = {name: request[name] for name in request if name in kept or name.startswith("__")}
    result[shapes.messages_field(request)] = [shapes.user_message(request, text)]
    if "instructions" in request:
        result["instructions"] = text
    return result


def _account_for_the_user(request: ModelRequest, recorder: Recorder, turn: Turn) -> None:
    """Give receipts to the user's words that no hook has shown us, so that they are never cut."""
    receipts = turn.receipts
    texts = shapes.texts(request, "user", "assistant", "tool")
    parts = [part for text in texts if text.role == "user" for part in user_parts(text.value, receipts)]
    is_summarised = turn.sent and any(source == "summary" for source, _ in parts)
    if not is_summarised and any(("user", said.strip()) not in parts for said in turn.said):
        recorder.spoil(finding("user_words_unclear"))
        turns.vouch_for([text for text in texts if not is_accounted_for(text, receipts)], receipts)
    elif not turn.sent:
        # A harness's prefill_messages come before the whole history. Hermes may join the last one to it.
        first = next((n for n, text in enumerate(texts) if is_accounted_for(text, receipts)), len(texts))
        turns.vouch_for(texts[:first], receipts)
        if first < len(texts) and turn.opening:
            before, found, _ = texts[first].value.partition("\n\n" + turn.opening)
            if found:
                receipts.add("user", before)


def _settle(history: HistoryFilter, recorder: Recorder, turn: Turn) -> None:
    turn.lost_calls |= history.lost_calls
    is_new_summary = [turn.receipts.add("summary", summary) for summary in history.summaries]
    if any(is_new_summary) and turn.had_additions:
        recorder.spoil(finding("summary_unclear"))
    turn.had_additions |= history.has_additions
    if history.has_doubtful_steer:
        recorder.spoil(finding("steer_unclear"))


def _leaks(
    request: ModelRequest, history: HistoryFilter, cut_memory: str, todays: set[date]
) -> Iterator[str]:
    """Name what is still given away by text that is neither the user's nor evidence."""
    system = "\n".join(text.value for text in shapes.texts(request, "system"))
    tools = (str(shapes.definition(tool)) for tool in shapes.tools(request) if not gate.is_ours(tool))
    rest = "\n".join([*history.unproved, *tools])
    if todays & days_in(f"{system}\n{rest}"):
        yield "today's date"
    if prompt.SKILLS_LEFT.search(system):
        yield "a list of skills"
    if any(map(wording.LEFT_OVER.search, history.users)):
        yield "a page or a channel's history that Hermes added"

    entries = [entry for entry in map(_flat, context.memory_entries()) if len(entry) >= _MIN_MEMORY_CHARS]
    if not entries:
        return
    flat_system, flat_rest, cut, users = map(_flat, (system, rest, cut_memory, "\n".join(history.users)))
    # If Hermes's own copy was cut, or there was none, what is left is the user's system message.
    in_system = any(entry in flat_system and entry not in cut for entry in entries)
    if (in_system and not prompt.is_known_to_lack_memory(system)) or any(
        entry in flat_rest and entry not in users and entry not in flat_system for entry in entries
    ):
        yield "a stored memory"


def _flat(text: str) -> str:
    return " ".join(text.split())
