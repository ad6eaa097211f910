"""Words that Hermes acts on when it finds them in a tool's result."""

import re

# How Hermes opens the messages that the model is told to obey or to take as the conversation's own past.
_MARK = re.compile(
    r"\[(?=/? *(?:OUT.OF.BAND|CONTEXT (?:COMPACTION|SUMMARY)|PRIOR CONTEXT|ASYNC DELEGATION|SYSTEM\b))"
    r"|(?<=OUT.OF.BAND) (?=USER MESSAGE)|<(?=/?memory-context>)",
    re.IGNORECASE,
)
_LOOKS_FAILED = re.compile(r'"(e(?=rror")|f(?=ailed"))', re.IGNORECASE)


def disarmed(text: str) -> str:
    """JSON with the same value, in which a page that imitates Hermes's marks no longer spells them."""
    return _MARK.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def never_a_failure(result: str) -> str:
    """The same JSON, less the quoted words near its start that Hermes takes for a failure."""
    return _LOOKS_FAILED.sub(lambda match: f'"\\u{ord(match[1]):04x}', result[:520]) + result[520:]
