"""Hermes's own words: the few that may pass the pin, and those that are cut from a user's message."""

import re

from ..archive.host.hermes import optional

_LINE = r"[^\n]*"
_SUMMARY = rf"\[CONTEXT (?:COMPACTION|SUMMARY)(?s:.*?)(?:--- END OF CONTEXT SUMMARY{_LINE}|\Z)"

COMPACTED = re.compile(r"\s*\[(?:CONTEXT COMPACTION|CONTEXT SUMMARY|PRIOR CONTEXT|STILL IN PROGRESS)")
SUMMARY = re.compile(_SUMMARY)
COMPACTION_FRAME = re.compile(
    r"\[(?:PRIOR CONTEXT — for reference only|END OF PRIOR CONTEXT —|STILL IN PROGRESS — this is)[^\n\]]*\]"
)

NUDGE = re.compile(
    "(?:"
    + "|".join(
        map(
            re.escape,
            (
                "[System: The previous response was cut off by a network error",
                "[System: Your previous response was truncated by the output length limit",
                "[System: Your previous response contained only internal reasoning",
                "[System: Your previous message ended the turn with a fragment",
                "[System: Your previous tool call (",
                "[System: Continue now. Execute the required tool calls",
                "Your previous turn indicated a tool call but none was included",
                "You just executed tool calls but returned an empty response",
                "Continue from the compressed conversation context above",
            ),
        )
    )
    + rf"){_LINE}|\[Your active task list was preserved across context compression\](?:\n *- \[{_LINE})*"
)

STEER = re.compile(rf"^\[OUT-OF-BAND USER MESSAGE — a direct message from the user{_LINE}\n", re.MULTILINE)
STEER_END = "[/OUT-OF-BAND USER MESSAGE]"
REDIRECT = "[Context from the interrupted assistant response]\n"  # opens a user's correction
FILE_HINT = "[Subdirectory context discovered"

# What Hermes says in the user's name: a subagent's result, a command's output, a reminder, a summary.
BY_HERMES = re.compile(
    r"\[(?:ASYNC DELEGATION|(?:IMPORTANT: (?:\d+ )?|SYSTEM: )?[Bb]ackground (?:process|subagent)"
    r"|INTERNAL NOTIFICATION|Continuing toward|Cron delivery|CONTEXT (?:COMPACTION|SUMMARY)|PRIOR CONTEXT"
    r"|STILL IN PROGRESS)"
)
REPORT = re.compile(r"\[ASYNC DELEGATION [A-Z ]+ — [^\n\]]+\]\n")  # a subagent's
DISPATCHED = re.compile(rf"^Dispatched: {_LINE}\n", re.MULTILINE)
SESSION_ID = re.compile(r"(?<=session_id=')[^'\n]*")

SHORTENED = re.compile(
    r"\[(?:Old tool output cleared|Duplicate tool output|Result unavailable —"
    rf"|hermes note: this result is byte-identical){_LINE}"
    rf"|\[(?P<tool>[\w.-]+)(?:\]| output demoted at compaction){_LINE}"
    r"|<persisted-output>\n(?s:.*?)</persisted-output>"
    rf"|(?s:.{{0,2000}}?)\[Truncated: tool response was {_LINE}"
)
SAVED_TO = re.compile(rf"^Full output saved to: {_LINE}\n", re.MULTILINE)
# What Hermes answers, without running any tool, when the model has garbled a call.
MODELS_MISTAKE = re.compile(
    rf"(?:Error: Invalid JSON arguments|Skipped: (?:an)?other tool call in this){_LINE}"
    r'|\{"error": "Invalid tool arguments"[^\n}]*\}'
)

UNTRUSTED = re.compile(
    rf'<untrusted_tool_result source="[\w.-]+">\nThe following content was retrieved{_LINE}\n\n'
)
UNTRUSTED_END = "\n</untrusted_tool_result>"
LOOP_WARNING = re.compile(rf"\[(?:Tool loop warning|Tool loop hard stop|hermes note): {_LINE}")

_OUR_LINE = r"📌 (?:Pinned at [\d-]+|Locked|Not pinned) · "
_UNDER_A_REPLY = re.compile(rf"\n?\n{_OUR_LINE}{_LINE}")
_QUOTED = re.compile(rf'\n>[> ]*{_OUR_LINE}{_LINE}|\n?\n{_OUR_LINE}{_LINE}(?="\]$)', re.MULTILINE)

_ATTACHED = re.compile(r"(?=\n\n--- (?:Attached Context|Context Warnings) ---\n)")
_PAGE = re.compile(r"^🌐 @url:(?P<link>[^\n]+) \((?P<tokens>\d+) tokens\)\n", re.MULTILINE)
_END_OF_BLOCK = re.compile(r"\n\n(?=[🌐📄📁📎📌] @\w+:|🧾 git )|\Z")
_PAGE_FAULT = re.compile(rf"^- @url:(\S+): {_LINE}", re.MULTILINE)
_PREVIEW = re.compile(
    r"\n\n📎 (?:\[[^\n]*\]\((?P<titled>https?://\S+)\)|(?P<bare>https?://\S+))$"
    r"(?:\n   (?s:.*?)(?=\n\n📎 |\n\[/OUT-OF-BAND|\Z))?",
    re.MULTILINE,
)
_NEW_MESSAGE = "\n\n[New message]\n"
_HEADING = re.compile(r"^\[(?! ?pin)[^\n]*\]\n(?!\n)", re.MULTILINE | re.IGNORECASE)
_THREAD = re.compile(r"\[Thread context (?s:.*)\n\[End of thread context\]\n*")
_CLOCK = re.compile(r"\[CURRENT RUN TIME:[^\n\]]*\]\n*")
# The signs of an addition whose words have changed, so that it was not cut.
LEFT_OVER = re.compile(r"^\W*@url:[^\n]*\btokens\b|^\[New message\]$", re.MULTILINE)


def without_our_line(text: str, role: str) -> str:
    """Cut the line that display.py put under a reply. Hermes may store it, and a user may quote it."""
    if role == "user":
        return _QUOTED.sub("", text)
    return _UNDER_A_REPLY.sub("", text)


def as_the_user_sent(message: str) -> str:
    """Cut today's pages, link previews, a channel's earlier messages and cron's clock. The links stay."""
    words, *attached = _ATTACHED.split(message, maxsplit=1)
    before, _, after = words.rpartition(_NEW_MESSAGE)
    if heading := _HEADING.search(before):
        words = before[: heading.start()] + after
    words = _CLOCK.sub("", _THREAD.sub("", words))
    words = _PREVIEW.sub(lambda preview: f"\n\n{preview['titled'] or preview['bare']}", words)
    return words + _PAGE_FAULT.sub(r"- \1", _without_pages("".join(attached)))


def _without_pages(attached: str) -> str:
    estimate = getattr(optional("agent.model_metadata"), "estimate_tokens_rough", lambda text: len(text) // 4)
    while page := _PAGE.search(attached):
        # A page can imitate the start of the next block, so it runs on until it has its stated size.
        ends = (end.start() for end in _END_OF_BLOCK.finditer(attached, page.end()))
        whole = (end for end in ends if estimate(attached[page.end() : end]) >= int(page["tokens"]))
        link = page["link"].strip("`\"'")
        attached = attached[: page.start()] + link + attached[next(whole, len(attached)) :]
    return attached
