"""The one redaction, for what is written down and for what a user's tool returns.

It is never for a query, for the model's own words or for the question that the model is sent.
"""

import html
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

from ...archive.base.text import HIDDEN, clip, encodable
from ...archive.host import hermes

_MODEL_SECTIONS = ("model", "providers", "custom_providers")

# The names under which a credential is kept.
_WORDS = "key|token|secret|passw(?:or)?d|auth|authorization|credential|cookie|signature"
_SECRET_VARIABLE = re.compile(rf"(?:{_WORDS}|_pass|_pat)s?(?:_|\d*$)", re.IGNORECASE)
_HARMLESS_VARIABLE = re.compile(
    "_(?:host|domain|file|path|dir|name|model|mode|type|user|email|region|column)s?$", re.IGNORECASE
)
_SECRET_FIELD = re.compile("key|token|secret|passw|auth|credential|cookie|signature|headers?$", re.IGNORECASE)
_HARMLESS_FIELD = re.compile("(?:referer|title|agent|type|accept|version|beta|_env)$", re.IGNORECASE)
_NAMED_VALUE = re.compile(
    rf"""(?:{_WORDS})s?["']?\s?[:=]\s?["']?(?:bearer[ ]|basic[ ])?([^\s"'&;,#]+)""", re.IGNORECASE
)

# The places in a link where one is kept.
_USER_INFO = re.compile(r"""(?<=://)[^\s/?#@'"]{1,500}(?=@)""")
_PARAMETER = re.compile(
    rf"""(?<=[?&;])([\w.-]{{0,40}}(?:{_WORDS}|sig|appid))=([^\s&#'"<>)\\]+)""", re.IGNORECASE
)
_ACCOUNTS_PARAMETER = re.compile(
    r".*(?:(?:api|access|account|auth|subscription)[-_]?(?:key|token)|secret|passw(?:or)?d)|appid",
    re.IGNORECASE,
)
_BARE_PARAMETERS = ("key", "token", "auth", "authorization")

# What a credential looks like.
_MIN_CREDENTIAL_CHARS = 8
_MAX_PHRASE_CHARS = 15
_PHRASE = re.compile(r"[A-Z]+|[\W\d_]+|[A-Z]?[a-z]+(?:[\W_](?:[A-Z]?[a-z]+|\d\d?))*")
_HOST = re.compile(r"(?:[a-z0-9-]+\.)+[a-z]{2,6}")
_BETWEEN_ITEMS = re.compile(r"""[\s,;|"'\[\]{}]+""")


class Secrets:
    """The credentials in the environment, in the profile's .env and in its models' config."""

    def __init__(self, *settings: object) -> None:
        """Find them, there and in any further settings, which are mappings."""
        variables, config = list(os.environ.items()), {}
        with suppress(OSError):
            variables += hermes.dotenv(hermes.home()).items()
        with suppress(Exception):  # a config that cannot be read has given no secret to anyone
            whole = hermes.config()
            config = {name: whole.get(name) for name in _MODEL_SECTIONS}
        found = set(_in_settings([config, *settings]))
        for name, value in variables:
            found.update(_in_variable(name, value))
        self._patterns = [_any_spelling_of(secret) for secret in sorted(found, key=len, reverse=True)]

    def hide_known(self, value: Any) -> Any:
        """Return a JSON value without the known credentials. Its links are otherwise left as they are."""
        return _with_each_text(value, self._without_known)

    def hide(self, value: Any) -> Any:
        """Return a JSON value as it may be written down: also without any credential in a link."""
        return _with_each_text(value, lambda text: _in_links(self._without_known(text), _may_grant_access))

    def words_of(self, error: BaseException, limit: int = 300) -> str:
        return clip(self.hide(encodable(str(error))), limit)

    def hide_in_tool_output(self, text: str) -> str:
        """Hide only what opens an account, so that a link keeps its ids and its signature, and works."""
        return _in_links(self._without_known(text), _opens_an_account)

    def hide_settings(self, value: Any, *, is_secret: bool = False) -> Any:
        """Return settings without any field or parameter that is named as a secret, whatever it holds."""
        if isinstance(value, Mapping):
            return {
                name: self.hide_settings(inner, is_secret=_is_secret_field(name, is_secret))
                for name, inner in value.items()
            }
        if isinstance(value, list | tuple):
            return [self.hide_settings(inner, is_secret=is_secret) for inner in value]
        if not isinstance(value, str):
            return value
        if is_secret:
            return HIDDEN
        return _in_links(self._without_known(value), lambda name, given: True)

    def _without_known(self, text: str) -> str:
        for pattern in self._patterns:
            text = pattern.sub(HIDDEN, text)
        return text


def is_written_form_of(written: str, text: str) -> bool:
    """Say whether `written` is this text, as it is or with credentials hidden, whichever they were."""
    if HIDDEN not in written:
        return written == text
    return bool(re.fullmatch(r"\S+?".join(map(re.escape, written.split(HIDDEN))), text))


def _could_be_a_credential(value: str) -> bool:
    """Tell a credential from a word or two, a number, a date or a host, which ordinary text holds too."""
    if len(value) < _MIN_CREDENTIAL_CHARS or _HOST.fullmatch(value) or len(value.split()) > 1:
        return False
    return len(value) > _MAX_PHRASE_CHARS or not _PHRASE.fullmatch(value)


def _opens_an_account(parameter: str, value: str) -> bool:
    if _ACCOUNTS_PARAMETER.fullmatch(parameter):
        return True
    return parameter.lower() in _BARE_PARAMETERS and _could_be_a_credential(value)


def _may_grant_access(parameter: str, value: str) -> bool:
    return _opens_an_account(parameter, value) or _could_be_a_credential(value)


def _in_links(text: str, is_hidden: Callable[[str, str], bool]) -> str:
    """Hide each link's user and password, and those of its key-like parameters that `is_hidden` picks."""

    def parameter(match: re.Match[str]) -> str:
        name, value = match.groups()
        if is_hidden(name, value):
            return f"{name}={HIDDEN}"
        return match[0]

    return _PARAMETER.sub(parameter, _USER_INFO.sub(HIDDEN, text))


@lru_cache(maxsize=1024)  # every episode asks, of every variable
def _in_variable(name: str, value: str) -> tuple[str, ...]:
    has_a_secrets_name = bool(_SECRET_VARIABLE.search(name)) and not _HARMLESS_VARIABLE.search(name)
    return tuple(_in_text(value, is_secret=has_a_secrets_name and not os.path.exists(value)))


def _in_settings(value: object, *, is_secret: bool = False) -> Iterator[str]:
    if isinstance(value, Mapping):
        for name, inner in value.items():
            is_a_headers_name = is_secret and name == "name"
            if not is_a_headers_name:
                yield from _in_settings(inner, is_secret=_is_secret_field(name, is_secret))
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from _in_settings(inner, is_secret=is_secret)
    elif isinstance(value, str):
        yield from _in_text(value, is_secret=is_secret)


def _in_text(text: str, *, is_secret: bool) -> list[str]:
    """Find the credentials in a value. If its name is a secret's, it may be one, or a list of them."""
    parameters = text.replace(";", "&")  # a connection string is read as a link's query is
    candidates = [value for name, value in _PARAMETER.findall(parameters) if _opens_an_account(name, value)]
    candidates += _NAMED_VALUE.findall(_PARAMETER.sub("", parameters))
    candidates += [user_info.rpartition(":")[2] for user_info in _USER_INFO.findall(text)]
    candidates += [unquote(each) for each in candidates]
    if is_secret:
        if "://" not in text:
            candidates.append(text.strip())
        for item in _BETWEEN_ITEMS.split(text):
            if "://" in item:  # a webhook's path holds its secret, but the rest of it is an ordinary link
                candidates += [part for part in re.split("[/?&=@:]", item) if len(part) > _MAX_PHRASE_CHARS]
            else:
                candidates += [item, *re.split("[:=]", item)]
    return [each for each in candidates if _could_be_a_credential(each)]


def _is_secret_field(field: object, is_within_one: bool) -> bool:
    if _HARMLESS_FIELD.search(str(field)):
        return False
    return is_within_one or bool(_SECRET_FIELD.search(str(field)))


@lru_cache(maxsize=1024)
def _any_spelling_of(secret: str) -> re.Pattern[str]:
    """Match a secret as it is, and as JSON, a URL or HTML escapes any of its characters, once or twice."""
    parts = []
    for char in secret:
        if char.isascii() and char.isalnum():
            parts.append(char)
            continue
        in_a_url = "".join(f"%(?:25)?{byte:02x}" for byte in char.encode(errors="surrogatepass"))
        in_json = rf"\\{{1,2}}u{ord(char):04x}"
        in_html = f"{re.escape(html.escape(char))}|&#{ord(char)};|&#x{ord(char):x};"
        parts.append(rf"(?:(?i:{in_a_url}|{in_json}|{in_html})|\\{{0,3}}{re.escape(char)})")
    return re.compile("".join(parts))


def _with_each_text(value: Any, edit: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {name: _with_each_text(inner, edit) for name, inner in value.items()}
    if isinstance(value, list):
        return [_with_each_text(inner, edit) for inner in value]
    if isinstance(value, str):
        return edit(value)
    return value
