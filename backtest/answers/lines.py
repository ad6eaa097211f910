"""Finds the line that holds a reply's answer. It must be a whole line, with no rival after it."""

import json
import re
import unicodedata
from typing import Any, NamedTuple, TypeVar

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
_OWN_LINE = re.compile(r"^[^\w\n\"]*+_*+(?:final )?answer[*_ ]*+[:：]", re.IGNORECASE | re.MULTILINE)
_NO_OBJECT = "`Answer:` is not followed by one JSON object that has each key once"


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


class FoundObject(NamedTuple):
    """A JSON object in a reply."""

    text: str
    pairs: list[tuple[str, Any]]
    repeats_a_key: bool
    """At any depth."""


def read_object(reply: str, validator: TypeAdapter[T]) -> T:
    found = find_object(reply)
    if found.repeats_a_key:
        raise UnreadableError(_NO_OBJECT)
    return validated(validator, found.text)


def find_object(reply: str) -> FoundObject:
    """The JSON object after the last `Answer:` that starts a line, and is not inside an earlier one."""
    found, end = None, 0
    if not (labels := list(_ANSWER.finditer(reply))):
        raise UnreadableError("Your reply has no line that starts with `Answer:`")
    for label in labels:
        if label.start() >= end:
            found = _object_at(reply, label.end())
            # Where a broken object ends is not known, so a quoted label after it may be one of its keys.
            is_broken = not found and reply.startswith("{", label.end())
            fresh = _OWN_LINE.search(reply, label.end()) if is_broken else label
            end = label.end() + len(found.text) if found else fresh.start() if fresh else len(reply)
    if not found:
        raise UnreadableError(_NO_OBJECT)
    same_line, _, later = reply[end:].partition("\n")
    if "".join(plain_lines(same_line)).strip(".") or re.search(r"[\d{]|answer\W*:", later, re.IGNORECASE):
        raise UnreadableError("Your reply goes on after its answer")
    return found


def validated(validator: TypeAdapter[T], value: str | dict[str, Any]) -> T:
    """A string is JSON."""
    try:
        return validator.validate_json(value) if isinstance(value, str) else validator.validate_python(value)
    except ValidationError as error:
        fault = error.errors()[0]
        place = f" at {'.'.join(map(str, fault['loc']))}" if fault["loc"] else ""
        raise UnreadableError(f"Your answer is not valid{place} ({fault['msg']})") from None


def _object_at(reply: str, start: int) -> FoundObject | None:
    objects: list[list[tuple[str, Any]]] = []
    try:
        _, end = json.JSONDecoder(object_pairs_hook=objects.append, parse_constant=int).raw_decode(
            reply, start
        )
    except (ValueError, RecursionError):
        return None
    if reply[start] != "{":
        return None
    return FoundObject(reply[start:end], objects[-1], any(len(dict(pairs)) < len(pairs) for pairs in objects))
