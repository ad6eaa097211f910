"""Takes the present out of Hermes's system prompt.

No callback shows which of it is the user's, so this goes by pattern.
"""

import re
from datetime import date

from ..archive.base.dates import days_in, in_words
from ..archive.host.settings import UNREADABLE_PIN
from . import context

MEMORY = re.compile(
    r"^═++\n(?:MEMORY \(your personal notes\)|USER PROFILE \(who the user is\)) \[.*\n═+\n", re.MULTILINE
)
_STAMP = re.compile(
    r"^Conversation started: (?P<day>.*)(?:\nToday's date .*)?(?:\nSession ID: .*)?(?P<model>\nModel: )?",
    re.MULTILINE,
)
_SKILLS = r"<available_skills>\n(?:(?!</?available_skills>).*\n)*+</available_skills>"
_PRESENT = re.compile(
    "^(?:"
    + "|".join(
        (
            rf"## Skills.*\n(?:(?!## ).+\n)*+\n{_SKILLS}"
            r"(?:\n\nOnly proceed without loading a skill.*)?(?:\n+\(Categories marked.*)?",
            r"<!-- hermes-plugin-sections:start -->\n(?:(?!<!-- hermes-plugin-sections:).*\n)*+"
            r"<!-- hermes-plugin-sections:end -->",
            r"Workspace \(snapshot at session start.*\n- Root: .*(?:\n(?:- |    ).*)*",
            r"Host: .*\nUser home directory: .*(?:\n(?:Current working|Scratch) directory: .*)*",
            r"Active Hermes profile: .*",
            r"Python toolchain: .*",
            # Worded after the skills that are installed.
            r"You run on Hermes Agent \(by Nous Research\)\. When the user needs help with Hermes.*",
        )
    )
    + r")\n*",
    re.MULTILINE,
)
SKILLS_LEFT = re.compile(f"^{_SKILLS}", re.MULTILINE)

CITE = "Give the link and the date of each source that you rely on."
LAST_REQUEST = "You have no calls left. Give your final answer now, from what you have found so far."


def pinned(text: str, pin: date) -> tuple[str, str]:
    """Return the text without the present, and the memory that was cut from it."""
    memory = ""
    if stamp := _stamp(text):
        # The memory blocks have no closing mark: they run up to the date.
        start = (MEMORY.search(text, 0, stamp.start()) or stamp).start()
        memory = text[start : stamp.start()]
        if pin == UNREADABLE_PIN:
            day = "on an unknown date"
        else:
            day = in_words(pin)
        text = f"{text[:start]}Conversation started: {day}{stamp['model'] or ''}{text[stamp.end() :]}"
    return _PRESENT.sub("", text), memory


def started(text: str) -> set[date]:
    if stamp := _stamp(text):
        return days_in(stamp["day"])
    return set()


def is_known_to_lack_memory(text: str) -> bool:
    """Tell whether Hermes words memory as we expect, so that what is left here must be the user's."""
    blocks = context.memory_blocks()
    return bool(_stamp(text) and blocks and all(map(MEMORY.match, blocks)))


def notice(pin: date, *, has_sources: bool) -> str:
    if pin == UNREADABLE_PIN:
        return (
            "This conversation is a backtest, but its cutoff date could not be read, so it has no sources. "
            "Do not answer from what you know. Say only that the cutoff has to be given again."
        )
    sentences = [f"This conversation has a cutoff: treat {pin} as today."]
    if has_sources:
        sentences.append(f"Your sources are backsearch and backfetch, with as_of {pin} or earlier.")
        if context.is_isolated():
            sentences.append("Reach both through tool_call, never by their own names.")
    sentences.append("Do not use anything that you may know of later events.")
    return " ".join(sentences)


def _stamp(text: str) -> re.Match[str] | None:
    # A memory or a harness may have a line that starts the same way; Hermes's own goes on to name the model.
    return max(_STAMP.finditer(text), key=lambda match: (bool(match["model"]), match.start()), default=None)
