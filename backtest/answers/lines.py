"""How the line that holds a reply's answer is found. It must be a whole line, with no rival after it.

A policy can write anything, so each pattern here takes time in step with the reply's length.
"""

import json
import re
import unicodedata
from typing import Any, NamedTuple, TypeVar

from pydantic import TypeAdapter, ValidationError

from ...archive.base.text import clip
from .interface import UnreadableError

MAX_NESTING = 32
"""Neither a call's arguments nor an answer may have more levels than this."""
T = TypeVar("T")

_DECORATION = re.compile(
    r"\\(?:boxed|textbf|text|mathbf)|\\[()\[\], ]|\\(?=%)|</?[a-z]+>|[*_`$#{}\[\]\"'“”‘’«»]", re.IGNORECASE
)
_BULLET = re.compile(r"^(?:[>•]|- |\d{1,2}[.)] |\s)+")
_ANSWER = re.compile(
    r"^[^\w\n]*+_*+(?:final )?answer[*_\"' ]*+[:：][\s*_`$]*+(?:json\s++)?", re.IGNORECASE | re.MULTILINE
)
_UNQUOTED_ANSWER = re.compile(r"^[^\w\n\"]*+_*+(?:final )?answer[*_ ]*+[:：]", re.IGNORECASE | re.MULTILINE)
# The tokens with which model families end a turn, or pad one.
_END_TOKEN = re.compile(
    r"(?:<[|｜][\w▁]+[|｜]>|\[\|\w+\|\]|</s>|<(?:\w+:)?(?:eos|pad|end_of_turn|turn\||special_\d+)>"
    r"|\[(?:eos|pad)\]|\[e~\[)\Z",
    re.IGNORECASE,
)
_MAX_TOKEN_CHARS = 40
_NO_OBJECT = "`Answer:` is not followed by one JSON object that has each key once"


def without_end_tokens(reply: str) -> str:
    """Return a reply without the tokens, such as <|im_end|>, that a trainer has left at its end."""
    end = len(reply)
    while end:
        if reply[end - 1].isspace():
            end -= 1
        elif token := _END_TOKEN.search(reply, max(0, end - _MAX_TOKEN_CHARS), end):
            end = token.start()
        else:
            break
    return reply[:end]


def plain_lines(reply: str) -> list[str]:
    """Return the lines that are not blank, without Markdown, LaTeX or quotation marks."""
    text = "".join(map(_plain_character, reply))
    text = re.sub(r"(?<=\d)\0+(?=\.?\d)", " ", _DECORATION.sub("\0", text))  # 0.2*2 is not 0.22
    lines = (_BULLET.sub("", line.replace("\0", "")) for line in text.splitlines())
    return [" ".join(line.split()) for line in lines if line.strip()]


def _plain_character(char: str) -> str:
    category = unicodedata.category(char)
    if category == "Cf":  # invisible
        return ""
    if category == "No":  # a superscript or a fraction stays, since 10² is not 102
        return char
    return unicodedata.normalize("NFKC", char)


class FoundObject(NamedTuple):
    text: str
    pairs: list[tuple[str, Any]]
    repeats_a_key: bool


def read_object(reply: str, validator: TypeAdapter[T]) -> T:
    found = find_object(reply)
    if found.repeats_a_key:
        raise UnreadableError(_NO_OBJECT)
    return validated(validator, found.text)


def find_object(reply: str) -> FoundObject:
    """Return the JSON object after the last `Answer:` that starts a line and is not inside an earlier one."""
    # No object can hold a label without quotation marks, so nothing before the last of those matters.
    start = max((label.start() for label in _UNQUOTED_ANSWER.finditer(reply)), default=0)
    labels = list(_ANSWER.finditer(reply, start))
    if not labels:
        raise UnreadableError("Your reply has no line that starts with `Answer:`")
    found, end = None, 0
    for label in labels:
        if label.start() < end:
            continue
        found = None
        if reply.startswith("{", label.end()):
            found = _object_at(reply, label.end())
            end = label.end() + len(found.text)
    if not found:
        raise UnreadableError(_NO_OBJECT)
    same_line, _, later = reply[end:].partition("\n")
    if "".join(plain_lines(same_line)).strip(".") or re.search(r"[\d{]|answer\W*:", later, re.IGNORECASE):
        raise UnreadableError("Your reply goes on after its answer")
    return found


def validated(validator: TypeAdapter[T], text: str) -> T:
    try:
        return validator.validate_json(text)
    except ValidationError as error:
        fault = error.errors()[0]
        place = ""
        if fault["loc"]:
            place = f" at {clip('.'.join(map(str, fault['loc'])), 200)}"
        raise UnreadableError(f"Your answer is not valid{place} ({fault['msg']})") from None


def _object_at(reply: str, start: int) -> FoundObject:
    """Read the object that starts here. If it is broken, later labels may be its keys, so none is tried."""
    objects: list[list[tuple[str, Any]]] = []

    def keep(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        objects.append(pairs)
        return dict(pairs)

    try:
        # int refuses NaN and Infinity.
        value, end = json.JSONDecoder(object_pairs_hook=keep, parse_constant=int).raw_decode(reply, start)
    except (ValueError, RecursionError):
        raise UnreadableError(_NO_OBJECT) from None
    if is_nested_deeper(value, MAX_NESTING):
        raise UnreadableError("Your answer is nested too deeply")
    return FoundObject(reply[start:end], objects[-1], any(len(dict(pairs)) < len(pairs) for pairs in objects))


def is_nested_deeper(value: Any, levels: int) -> bool:
    if isinstance(value, dict):
        value = list(value.values())
    if not isinstance(value, list):
        return False
    return levels == 0 or any(is_nested_deeper(inner, levels - 1) for inner in value)
