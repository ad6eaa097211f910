"""URLs and hosts. The archive matches URLs byte for byte, so a URL is never normalised."""

import re
from collections.abc import Iterable
from itertools import product
from urllib.parse import quote, unquote

from .text import clip, split_list

MAX_URL_CHARS = 4_000

_PARTS = re.compile(r"((?:[a-z][a-z0-9+.-]*:)?//|)([^/?#\\]*)([^?#]*)([^#]*)", re.IGNORECASE)
_HOST = re.compile(r"[a-z0-9_-]+(\.[a-z0-9_-]+)*")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
# Escapes of / ? # % and of control characters stay: decoding them would name another page.
_HARMLESS_ESCAPES = re.compile(r"(?:%(?!2[F35]|3F|[01].|7F)[0-9A-F]{2})+", re.IGNORECASE)


def parse_url(text: str) -> str:
    """One http(s) URL as it was given, less any wrapping. Raises ValueError with the reason."""
    url = text.strip()
    if url[:1] + url[-1:] in ("<>", '""', "''", "``"):
        url = url[1:-1].strip()
    if re.search(r"[\s,;|>]<?https?://", url, re.IGNORECASE):
        raise ValueError("holds two URLs; fetch one at a time")
    if re.search(r"\s", url) or _CONTROL.search(url):
        raise ValueError("must be one URL, without white space or control characters (write a space as %20)")
    if not re.match(r"https?://", url, re.IGNORECASE):
        if re.match(r"[a-z][a-z0-9+.-]*:(?!\d)", url, re.IGNORECASE):
            raise ValueError("must start with http:// or https://")
        url = "https://" + url.removeprefix("//")
    _, authority, path, _ = _split(url)
    if "@" in authority:
        raise ValueError("must not hold a user name or password")
    if "." not in host_of(url) or path.startswith("\\"):
        raise ValueError("has no valid host name")
    if len(url) > MAX_URL_CHARS:
        raise ValueError(f"is longer than {MAX_URL_CHARS:,} characters")
    return url


def is_usable(url: str) -> bool:
    """Whether a URL from the archive can be checked against a block list and shown."""
    return len(url) <= MAX_URL_CHARS and bool(host_of(url)) and not _CONTROL.search(url)


def host_of(url: str) -> str:
    """The host of a URL or bare domain, in the one spelling that we compare; "" if there is none."""
    return _canonical(_split(url.strip())[1].rpartition("@")[2][:1_000])


def parse_domains(value: object) -> tuple[str, ...]:
    hosts = []
    for name in split_list(value):
        host = host_of(re.sub(r"(^|(?<=//))\*?\.", "", name))
        if not host:
            raise ValueError(f"holds {clip(name, 60)!r}, which is not a domain")
        hosts.append(host)
    return tuple(dict.fromkeys(hosts))


def is_within(url: str, domains: Iterable[str]) -> bool:
    """Whether a URL or host is on one of the domains or their subdomains."""
    host = "." + host_of(url)
    return any(host.endswith("." + domain) for domain in domains)


def respellings(url: str) -> list[str]:
    """Up to eight other spellings of the same page, the smallest changes first."""
    scheme, host, path, query = _split(url)
    scheme, host = scheme.lower(), host.lower()
    other_host = host.removeprefix("www.") if host.startswith("www.") else "www." + host
    spellings = []
    for escapes, slash, www in sorted(product((False, True), repeat=3), key=sum):
        spelled = _toggle_escapes(path) if escapes else path
        if slash:
            spelled = spelled[:-1] if spelled.endswith("/") else spelled + "/"
        spellings.append(scheme + (other_host if www else host) + spelled + query)
    return [spelling for spelling in dict.fromkeys(spellings) if spelling != url]


def _split(url: str) -> tuple[str, ...]:
    """Scheme with its slashes, authority, path and query; unlike urlsplit, exactly as written."""
    match = _PARTS.match(url)
    assert match  # every part is optional
    return match.groups()


def _canonical(authority: str) -> str:
    try:
        host = unquote(re.sub(r":\d*$", "", authority)).rstrip(".").encode("idna").decode()
    except UnicodeError:
        return ""
    host = host.lower().rstrip(".")
    return host if len(host) <= 253 and _HOST.fullmatch(host) else ""


def _toggle_escapes(path: str) -> str:
    try:
        decoded = _HARMLESS_ESCAPES.sub(lambda match: unquote(match[0], errors="strict"), path)
    except UnicodeDecodeError:
        return path
    return decoded if decoded != path else quote(path, safe="/%:@!$&'*+,;=")
