"""Finds the line that holds a reply's answer. It must be a whole line, with no rival after it."""

import json
import re
import unicodedata
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from .interface import UnreadableError

T = TypeVar("T")

_DECORATION = re.compile(
    r"\\(?:boxed|textbf|text|mathbf)|\\[()\[\], ]|\\(?=%)|</?[a-z]+>|[*_`$#{}\[\]\"'“”‘’«»]", re.IGNORECASE
)
_BULLET = re.compile(r"^(?:[>•]|- |\d{1,2}[.)] |\s)+")
_ANSWER = re.compile(
    r"^[^\w\n]*+_*+(?:final )?answer[*_\"' ]*+[:：][\s*_`$]*+(?:json\s++)?", re.IGNORECASE | re.MULTILINE
)


def plain_lines(reply: str) -> list[str]:
    """Without Markdown, LaTeX or quotation marks, and with plain digits and spaces. None is blank."""
    # Superscripts and fractions are left as they are, since 10² is not 102.
    text = "".join(
        each if unicodedata.category(each) == "No" else unicodedata.normalize("NFKC", each)
        for each in reply
        if unicodedata.category(each) != "Cf"
    )
    text = re.sub(r"(?<=\d)\0+(?=\.?\d)", " ", _DECORATION.sub("\0", text))  # 0.2*2 is not 0.22
    lines = (_BULLET.sub("", line.replace("\0", "")) for line in text.splitlines())
    return [" ".join(line.split()) for line in lines if line.strip()]


def read_object(reply: str, validator: TypeAdapter[T]) -> T:
    """The JSON object after the last `Answer:` that starts a line."""
    labels = list(_ANSWER.finditer(reply))
    if not labels:
        raise UnreadableError("Your reply has no line that starts with `Answer:`")
    rest = reply[labels[-1].end() :]
    try:
        value, end = json.JSONDecoder(object_pairs_hook=_once_each, parse_constant=int).raw_decode(rest)
    except (ValueError, RecursionError):
        value, end = None, 0
    if not isinstance(value, dict):
        raise UnreadableError("`Answer:` is not followed by one JSON object that has each key once")
    same_line, _, later = rest[end:].partition("\n")
    if "".join(plain_lines(same_line)).strip(".") or re.search(r"[\d{]|answer\W*:", later, re.IGNORECASE):
        raise UnreadableError("Your reply goes on after its answer")
    try:
        return validator.validate_json(rest[:end])
    except ValidationError as error:
        fault = error.errors()[0]
        place = f" at {'.'.join(map(str, fault['loc']))}" if fault["loc"] else ""
        raise UnreadableError(f"Your answer is not valid{place} ({fault['msg']})") from None


def _once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("a key is there twice")
    return found
