"""Small repairs for text from outside."""

import json
import re

_SURROGATE = re.compile("[\ud800-\udfff]")
# Replacing anything shorter than this would mangle ordinary words; no real key is so short.
_MIN_SECRET_CHARS = 6


def encodable(text: str) -> str:
    """Replace lone surrogates, which JSON allows and UTF-8 does not. The length is kept."""
    return _SURROGATE.sub("\ufffd", text)


def is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def redact(text: str, secret: str) -> str:
    return text.replace(secret, "[redacted]") if len(secret) >= _MIN_SECRET_CHARS else text


def split_list(value: object) -> list[str]:
    """Read a list of names given as a list, a JSON list, or text with commas or spaces between."""
    if value is None:
        return []
    if isinstance(value, str) and value.lstrip().startswith("["):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            raise ValueError("starts like a JSON list but is not one") from None
    items = [value] if isinstance(value, str) else value
    if not isinstance(items, list | tuple) or not all(isinstance(item, str) for item in items):
        raise ValueError("must be a list of strings")
    return list(dict.fromkeys(name for item in items for name in re.findall(r"[^\s,;]+", item)))
