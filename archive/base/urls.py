"""URLs. The archive matches them byte for byte, so one is sent as it was given, and only then respelt."""

import re
import string
from collections.abc import Callable
from urllib.parse import quote, unquote

from .domains import CONTROL, MAX_URL_CHARS, host_of

MAX_RESPELLINGS = 8

_PARTS = re.compile(r"((?:[a-z][a-z0-9+.-]*:)?//|)([^/?#\\]*)([^?#]*)([^#]*)", re.IGNORECASE)
_SCHEME = re.compile(r"https?://", re.IGNORECASE)
_INVISIBLE = re.compile("[\u200b-\u200f\u202a-\u202e\u2060\ufeff]")
# Escapes of / ? # % and of control characters stay: decoding them would name another page.
_HARMLESS_ESCAPES = re.compile(r"(?:%(?!2[F35]|3F|[01].|7F)[0-9A-F]{2})+", re.IGNORECASE)
_ESCAPES_BEYOND_ASCII = re.compile(r"(?:%[89A-F][0-9A-F])+", re.IGNORECASE)
_TRACKER = re.compile(r"(?:utm_\w+|fbclid|gclid|msclkid|igshid|mc_[ce]id|ocid|cmpid|smid|ref|ref_src)=", re.I)

_PAIRS = dict(zip("<([{\"'`*_“‘«（【「", ">)]}\"'`*_”’»）】」", strict=True))
_SENTENCE_ENDS = ".,;:!?…。，；！？、"
_LABEL = re.compile(r"(?:[-*•]\s+|(?:url|link|source|see)\b:?\s+|url:)", re.IGNORECASE)
_MARKDOWN_LINK = re.compile(r'\[[^\]]*\]\(\s*(\S+?)(?:\s+"[^"]*")?\s*\)')
_FOOTNOTE = re.compile(r"(?:\[\^?\d{1,3}\]|【[^】]{1,40}】)$")


def parse_url(text: str) -> str:
    """Return one http(s) URL as it was given, less any wrapping. Raises ValueError with the reason."""
    url = _unwrapped(text)
    # In a query, a URL after a comma is a value.
    if re.search(r"\s\W?https?://", url, re.I) or re.search(
        r"[,;|>]<?https?://", url.partition("?")[0], re.I
    ):
        raise ValueError("holds two URLs; fetch one at a time")
    if CONTROL.search(url):
        raise ValueError("must be one URL, without line breaks or control characters")
    if not _SCHEME.match(url):
        if re.match(r"[a-z][a-z0-9+.-]*:(?!\d)", url, re.IGNORECASE):
            raise ValueError("must start with http:// or https://")
        url = "https://" + url.removeprefix("//")
    if "." not in host_of(url):
        url = _without_prose(url)  # where there is no path, a sentence runs straight into the host
    _, authority, path, _ = _split(url)
    if "@" in authority:
        raise ValueError("must not hold a user name or password")
    if "." not in host_of(url) or path.startswith("\\"):
        raise ValueError("has no valid host name")
    if len(url) > MAX_URL_CHARS:
        raise ValueError(f"is longer than {MAX_URL_CHARS:,} characters")
    return url


def respellings(url: str) -> list[str]:
    """Return other spellings of the same page, the likeliest first.

    Each change has a cost for making it and one for leaving it out, and a spelling's rank is their sum.
    """
    cost_of_keeping_prose = 1.5 if " " in url else 2.5
    scheme_costs = (3.5, 0.0)
    if url.lower().startswith("http://"):  # it is likelier to be archived as https
        scheme_costs = (0.0, 1.5)
    changes: list[tuple[Callable[[str], str], float, float]] = [
        (_without_prose, 0, cost_of_keeping_prose),
        (_without_trackers, 0, 2.5),
        (_without_default_port, 0, 2.5),
        (_other_scheme, *scheme_costs),
        (_with_small_escapes, 2.9, 0),
        (_other_escapes_in_path, 1, 0),
        (_with_only_letters_escaped, 1, 0),
        (_other_escapes_in_query, 0.9, 0),
        (_other_slash, 1, 0),
        (_other_www, 1, 0),
    ]
    costs = {url.partition("#")[0]: 0.0}
    for change, if_made, if_not in changes:
        options = [(each, cost + if_not) for each, cost in costs.items()]
        options += [(change(each), cost + if_made) for each, cost in costs.items()]
        costs = dict(sorted(options, key=lambda option: -option[1]))  # of equal spellings, the cheapest stays
    ranked = dict.fromkeys(
        _in_lower_case(each) for each in sorted(costs, key=lambda each: (costs[each], each))
    )
    return [each for each in ranked if each != url][:MAX_RESPELLINGS]


def _unwrapped(text: str) -> str:
    """Drop what prose puts before a URL or around it. What merely follows it could be part of it."""
    url = text.strip()
    for _ in range(8):
        url = _INVISIBLE.sub("", url[:1]) + url[1:]
        if label := _LABEL.match(url):
            url = url[label.end() :]
        inner = _FOOTNOTE.sub("", url).rstrip(_SENTENCE_ENDS)
        if link := _MARKDOWN_LINK.fullmatch(inner):
            url = link[1]
        elif len(inner) > 1 and _PAIRS.get(inner[0]) == inner[-1]:
            url = inner[1:-1].strip()
    if ":\\/\\/" in url:
        return url.replace("\\/", "/")
    return url


def _without_prose(url: str) -> str:
    url = re.sub(r"\\(?=[_*()\[\]~#&-])", "", _INVISIBLE.sub("", url)).replace("&amp;", "&").split()[0]
    for _ in range(8):
        url = _FOOTNOTE.sub("", url).rstrip(_SENTENCE_ENDS + "\"'`*”’»>")
        opener = {")": "(", "]": "[", "}": "{", "）": "（"}.get(url[-1])
        if opener and url.count(opener) < url.count(url[-1]):
            url = url[:-1]
    return url


def _without_trackers(url: str) -> str:
    start, _, query = url.partition("?")
    kept = "&".join(pair for pair in query.split("&") if not _TRACKER.match(pair))
    return f"{start}?{kept}" if kept else start


def _other_scheme(url: str) -> str:
    scheme, *rest = _split(url)
    if scheme.lower() == "https://":
        return "http://" + "".join(rest)
    return "https://" + "".join(rest)


def _without_default_port(url: str) -> str:
    scheme, host, path, query = _split(url)
    default_port = ":443" if scheme.lower() == "https://" else ":80"
    return scheme + host.removesuffix(default_port) + path + query


def _other_escapes_in_path(url: str) -> str:
    scheme, host, path, query = _split(url)
    respelt = _decoded(_HARMLESS_ESCAPES, path)
    if respelt == path:
        respelt = quote(path, safe="/%:@!$&'*+,;=")
    return scheme + host + respelt + query


def _with_only_letters_escaped(url: str) -> str:
    """Spell the path as a browser does, with its brackets as they are."""
    scheme, host, path, query = _split(url)
    return scheme + host + quote(path, safe=string.punctuation) + query


def _other_escapes_in_query(url: str) -> str:
    """Toggle the query's escapes beyond ASCII. The other characters can have a meaning there."""
    scheme, host, path, query = _split(url)
    respelt = _decoded(_ESCAPES_BEYOND_ASCII, query)
    if respelt == query:
        respelt = quote(query, safe=string.punctuation)
    return scheme + host + path + respelt


def _decoded(escapes: re.Pattern[str], text: str) -> str:
    try:
        return escapes.sub(lambda match: unquote(match[0], errors="strict"), text)
    except UnicodeDecodeError:
        return text


def _with_small_escapes(url: str) -> str:
    """Spell the escapes in small letters, as WordPress does: %c3%a9."""
    scheme, host, path, query = _split(url)
    return scheme + host + re.sub(r"[^\0-\x7f]+", lambda match: quote(match[0]).lower(), path + query)


def _in_lower_case(url: str) -> str:
    scheme, host, path, query = _split(url)
    return scheme.lower() + host.lower() + path + query


def _other_slash(url: str) -> str:
    scheme, host, path, query = _split(url)
    if path.endswith("/"):
        return scheme + host + path[:-1] + query
    return scheme + host + path + "/" + query


def _other_www(url: str) -> str:
    scheme, host, path, query = _split(url)
    if host.lower().startswith("www."):
        return scheme + host[4:] + path + query
    return scheme + "www." + host + path + query


def _split(url: str) -> tuple[str, ...]:
    """Split a URL into scheme, authority, path and query. Unlike urlsplit, keep each exactly as written."""
    return next(_PARTS.finditer(url)).groups()
