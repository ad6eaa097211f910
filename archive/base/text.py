"""Small repairs for text from outside."""

import re
import unicodedata

HIDDEN = "[redacted]"

_SURROGATE = re.compile("[\ud800-\udfff]")
# Control characters other than tab and newline, and the marks that reorder text.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]")
# Replacing anything shorter than this would mangle ordinary words; no real key is so short.
_MIN_SECRET_CHARS = 6
_QUOTES = "\"'`‘’“”"
_BRACKETS = {"[": "]", "(": ")", "{": "}"}
_WORDS_FOR_NOTHING = {
    "",
    "null",
    "none",
    "nil",
    "undefined",
    "n/a",
    "nan",
    "false",
    "[]",
    "{}",
    "<none>",
    "<nil>",
}


def encodable(text: str) -> str:
    """Replace lone surrogates, which JSON allows and UTF-8 does not. The length is kept."""
    return _SURROGATE.sub("\ufffd", text)


def safe(text: str) -> str:
    """Escape what a terminal, page or spreadsheet would obey.

    The escapes are JSON's, so JSON still parses.
    """
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", encodable(text.replace("\r\n", "\n")))


def counting(count: int, noun: str) -> str:
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {noun}s"


def is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def clip(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return text[: limit - 1] + "…"


def redact(text: str, secret: str) -> str:
    if len(secret) >= _MIN_SECRET_CHARS:
        return text.replace(secret, HIDDEN)
    return text


def is_nothing(value: object) -> bool:
    """Tell whether a value is blank, or one of the words that programs and models write for no value."""
    return is_blank(value) or (isinstance(value, str) and unquoted(value).lower() in _WORDS_FOR_NOTHING)


def unquoted(text: str) -> str:
    text = text.strip()
    while len(text) > 1 and text[0] in _QUOTES and text[-1] in _QUOTES:
        text = text[1:-1].strip()
    return text


def without_punctuation(query: str) -> str:
    def space(match: re.Match[str]) -> str:
        if unicodedata.category(match[0]).startswith("M"):
            return match[0]
        return " "

    # Decimal points and the vowel signs of Indic scripts are part of their words.
    return " ".join(re.sub(r"(?!(?<=\d)\.\d)[\W_]", space, query).split())


def split_list(value: object) -> list[str]:
    """Read names from a list, or from text in which JSON, Python, YAML or a person has listed them."""
    items = value if isinstance(value, list | tuple) else [value]
    if not all(item is None or isinstance(item, str) for item in items):
        raise ValueError("must be a list of strings")
    names = []
    for item in items:
        if is_nothing(item):
            continue
        text = str(item).strip()
        if text[1:2] == "[":  # a list that is itself in quotes
            text = unquoted(text)
        if closer := _BRACKETS.get(text[:1]):
            if not text.endswith(closer):
                raise ValueError(f"starts a list with {text[0]} but does not close it")
            text = text[1:-1].replace("\\/", "/")
        names += [name.strip(_QUOTES) for name in re.findall(r"[^\s,;|，、；]+", text) if name != "-"]
    return [name for name in dict.fromkeys(names) if not is_nothing(name)]
