"""The one redaction that results, the store, the report and the CSV pass."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import quote_plus, unquote

from ..archive.base.text import HIDDEN, redact
from ..archive.host import hermes

_WORDS = "key|token|secret|passw(?:or)?d|auth|authorization|credentials?|cookie|signature"
_SECRET_VARIABLE = re.compile(rf"(?:{_WORDS}|_pass|_pat)(?:_|\d*$)", re.IGNORECASE)
_SECRET_FIELD = re.compile("key|token|secret|passw|auth|credential|cookie|signature|headers?$", re.IGNORECASE)
_HARMLESS_FIELD = re.compile("(?:referer|title|agent|type|accept|version|beta|_env)$", re.IGNORECASE)
_IN_A_URL = re.compile(
    rf"(?<=://)([^\s/?#@'\"]{{1,500}})(?=@)|[?&;][\w.-]{{0,40}}(?:{_WORDS}|sig|appid)=([^\s&#'\"<>)\\]+)",
    re.IGNORECASE,
)
_MODEL_SECTIONS = ("model", "providers", "custom_providers")


class Secrets:
    """Knows those in the environment, in the profile's .env and in the config of its models."""

    def __init__(self, *settings: object) -> None:
        """`settings` are further mappings that may hold some."""
        variables, config = list(os.environ.items()), {}
        with suppress(OSError):
            variables += hermes.dotenv(hermes.home()).items()
        with suppress(Exception):  # a config that cannot be read has given no secret to anyone
            config = {name: hermes.config().get(name) for name in _MODEL_SECTIONS}
        found = set(_in_settings([config, *settings]))
        for name, value in variables:
            # Such a name is also given to a count, a switch or the path of a file.
            if _SECRET_VARIABLE.search(name) and not re.fullmatch(r"\d{1,7}|(?i:disabled|enabled)", value):
                found |= set() if os.path.exists(value) else {value.strip()}
            found.update(_in_urls(value))
        spellings = {spelt for each in found for spelt in (each, quote_plus(each), unquote(each))}
        self._values = sorted(spellings, key=len, reverse=True)

    def hide(self, value: Any) -> Any:
        """Any JSON value, without the known secrets or the credentials of any URL."""
        return _each_text(self.hide_known(value), lambda text: _IN_A_URL.sub(_without_credential, text))

    def hide_known(self, value: Any) -> Any:
        """For the model's and the archive's words, whose URLs have to stay as they are."""

        def hidden(text: str) -> str:
            for secret in self._values:
                text = redact(text, secret)
            return text

        return _each_text(value, hidden)

    def hide_settings(self, value: Any, *, is_secret: bool = False) -> Any:
        """Also hides a field that is named as a secret, however short it is."""
        if isinstance(value, Mapping):
            return {
                name: self.hide_settings(inner, is_secret=_is_secret(name, is_secret))
                for name, inner in value.items()
            }
        if isinstance(value, list | tuple):
            return [self.hide_settings(inner, is_secret=is_secret) for inner in value]
        return HIDDEN if is_secret and isinstance(value, str) else self.hide(value)


def _is_secret(field: object, is_within_one: bool) -> bool:
    return not _HARMLESS_FIELD.search(str(field)) and (
        is_within_one or bool(_SECRET_FIELD.search(str(field)))
    )


def _in_settings(value: object, *, is_secret: bool = False) -> Iterator[str]:
    if isinstance(value, Mapping):
        for name, inner in value.items():
            if not (is_secret and name == "name"):  # of a header
                yield from _in_settings(inner, is_secret=_is_secret(name, is_secret))
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from _in_settings(inner, is_secret=is_secret)
    elif isinstance(value, str):
        yield from _in_urls(value)
        yield from (value, *value.split()[-1:]) if is_secret else ()  # as in `Bearer …`


def _in_urls(text: str) -> Iterable[str]:
    return [match[2] or match[1].rpartition(":")[2] for match in _IN_A_URL.finditer(text)]


def _without_credential(match: re.Match[str]) -> str:
    return match[0].removesuffix(match[1] or match[2]) + HIDDEN


def _each_text(value: Any, edit: Any) -> Any:
    if isinstance(value, dict):
        return {name: _each_text(inner, edit) for name, inner in value.items()}
    if isinstance(value, list):
        return [_each_text(inner, edit) for inner in value]
    return edit(value) if isinstance(value, str) else value
