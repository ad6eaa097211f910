"""Reads the mark, such as [pin 2026-01-15], with which a user opens or ends a message.

Hermes hands us the user's words inside frames of its own, and sends other texts in the user's name too.
Only the frames that are listed here are looked into.
"""

import re
import unicodedata

from ..archive.base.dates import is_meant_as_a_day
from ..archive.host.settings import parse_pin
from ..archive.ledger.cutoffs import Cutoff, locked_by_mark

_MARK = r"[\[【] ?pin(?:[ :=]|(?=\d))(?P<day>[^\[\]【】\n]{0,80})[\]】]"
_OPENING = re.compile(_MARK, re.IGNORECASE)
_CLOSING = re.compile(rf"{_MARK}[.?!。]?\Z", re.IGNORECASE)
_UNCLOSED = re.compile(r"\[ ?pin[ :=]+(?P<day>\d[^\s\]]{5,40}+)(?![^\[\n]{0,80}\])", re.IGNORECASE)

# What Hermes says in the user's name: a subagent's result, a command's output, a reminder, a summary.
_BY_HERMES = re.compile(
    r"\[(?:ASYNC DELEGATION|IMPORTANT: |SYSTEM: |System: |INTERNAL NOTIFICATION|Background process"
    r"|Continuing toward|Cron delivery|CONTEXT (?:COMPACTION|SUMMARY)|PRIOR CONTEXT|STILL IN PROGRESS)"
)
# Each of these runs to its last possible end, since what it holds can imitate an earlier one.
_FRAMES = [
    re.compile(pattern, re.DOTALL)
    for pattern in (
        r"\[IMPORTANT: The user has invoked the .*(?:alongside the skill invocation|\nUser instruction): ",
        r"\[Triggering message id[^\n]*\n\n",
        r'\[Replying to[^\n"]*: ".*"\](?:\n\n|\Z)',
    )
]
_NOTE = re.compile(
    r"\[(?:The user (?:sent|attached) |System note: |Note: |IMPORTANT: You are running as a scheduled)"
)
_END_OF_NOTE = re.compile(rf"{_MARK}|(?P<end>\](?:\n\n|\Z))", re.IGNORECASE)
_EARLIER_MESSAGES = re.compile(
    r"\[(?:Recent channel messages|Thread context|Context around).*\n\n\[New message\](?:\n|\Z)", re.DOTALL
)
# A group chat puts the sender's name first, and a user may begin with the bot's.
_LABEL = re.compile(r"\[[^\[\]\n]{1,160}\] +|\[[^\[\]\n]{1,160}\|\w+\]\n|<?@[\w.!>-]{1,80}[,:]? +")
_ATTACHED = re.compile(
    r"^(?:--- (?:Attached Context|Context Warnings) ---|\[Image attached|@image:"
    r"|\[Runtime note:|\[Loaded as part of )",
    re.MULTILINE,
)
_INVISIBLE = re.compile("[\u200b-\u200f\u2060\ufeff]")


def cutoff_in(message: str) -> Cutoff | None:
    """Return the cutoff that a user's message gives. If it has a mark at each end, the earlier holds."""
    text = _inside_frames(_INVISIBLE.sub("", unicodedata.normalize("NFKC", message)).strip())
    found, position = _opening_marks(text)
    if _BY_HERMES.match(text, position):
        return min(found, default=None)
    if closing := _read(_CLOSING.search(text[-200:])):
        if text.startswith("[", position) and not found:
            # It is headed as Hermes heads its own messages, in words that we do not know.
            return locked_by_mark("It is not certain that you wrote the mark that ends this message.")
        found.append(closing)
    return min(found, default=None)


def _inside_frames(text: str) -> str:
    """Take off the quoted reply, the notes, the channel's earlier messages and the attachments."""
    for frame in _FRAMES:
        if framed := frame.match(text):
            text = text[framed.end() :]
    if _NOTE.match(text):
        ends = [match.end() for match in _END_OF_NOTE.finditer(text) if match["end"]]
        text = text[max(ends, default=0) :]
    if earlier := _EARLIER_MESSAGES.match(text):
        text = text[earlier.end() :]
    return _ATTACHED.split(text, maxsplit=1)[0].strip()


def _opening_marks(text: str) -> tuple[list[Cutoff], int]:
    """Read past the names and marks that open a text. Return those marks, and where the rest starts."""
    found: list[Cutoff] = []
    position = 0
    while not _BY_HERMES.match(text, position):
        unclosed = _UNCLOSED.match(text, position)
        if unclosed and is_meant_as_a_day(unclosed["day"]):
            found.append(locked_by_mark("The mark has no closing bracket."))
        elif mark := _read(_OPENING.match(text, position)):
            found.append(mark)
        label = _LABEL.match(text, position)
        if not label:
            break
        position = label.end()
    return found, position


def _read(mark: re.Match[str] | None) -> Cutoff | None:
    if not mark:
        return None
    written = mark["day"].strip(" :=")
    # An empty one comes from a shell variable that was not set.
    if written and not is_meant_as_a_day(written):
        return None
    try:
        return Cutoff(parse_pin(written), "mark")
    except ValueError as error:
        return locked_by_mark(f"The date in the mark {error}.")
