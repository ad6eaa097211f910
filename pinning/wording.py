"""The short list of Hermes's own messages that may pass the pin. Anything else that it adds is dropped.

No pattern here looks back over text that it has read, so that checking takes linear time.
"""

import re

_LINE = r"[^\n]*"
_SUMMARY = rf"\[CONTEXT (?:COMPACTION|SUMMARY)(?s:.*?)(?:--- END OF CONTEXT SUMMARY{_LINE}|\Z)"

COMPACTED = re.compile(r"\s*\[(?:CONTEXT COMPACTION|CONTEXT SUMMARY|PRIOR CONTEXT|STILL IN PROGRESS)")
"""This starts a message that compaction wrote or merged."""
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
REDIRECT = "[Context from the interrupted assistant response]\n"
"""This starts what the user typed to correct a reply that was under way."""
FILE_HINT = "[Subdirectory context discovered"

REPORT = re.compile(r"\[ASYNC DELEGATION [A-Z ]+ — [^\n\]]+\]\n")
"""This starts a subagent's report, which Hermes sends as if the user had."""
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
MODELS_MISTAKE = re.compile(
    rf"(?:Error: Invalid JSON arguments|Skipped: (?:an)?other tool call in this){_LINE}"
    r'|\{"error": "Invalid tool arguments"[^\n}]*\}'
)
"""This is what Hermes answers, without running any tool, when the model has garbled a call."""

UNTRUSTED = re.compile(
    rf'<untrusted_tool_result source="[\w.-]+">\nThe following content was retrieved{_LINE}\n\n'
)
UNTRUSTED_END = "\n</untrusted_tool_result>"
LOOP_WARNING = re.compile(rf"\[(?:Tool loop warning|Tool loop hard stop|hermes note): {_LINE}")
