"""Hosts, and lists of them."""

import re
from collections.abc import Iterable
from urllib.parse import unquote

from .text import clip, split_list

MAX_URL_CHARS = 4_000
CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")

_AUTHORITY = re.compile(r"(?:(?:[a-z][a-z0-9+.-]*:)?//)?([^/?#\\]*)", re.IGNORECASE)
_HOST = re.compile(r"[a-z0-9_-]+(\.[a-z0-9_-]+)*")
_WILDCARD = re.compile(r"(^|(?<=//))\*?\.")
# A bare word is a suffix only if it is one of these. Any other is more likely a name, such as Reuters.
_SUFFIXES = frozenset(
    """
    com org net gov edu mil int info biz name pro xyz app dev news blog bet casino example test
    ac ad ae af ag ai al am ao aq ar as at au aw ax az ba bb bd be bf bg bh bi bj bm bn bo br bs bt bw by bz
    ca cc cd cf cg ch ci ck cl cm cn co cr cu cv cw cx cy cz de dj dk dm do dz ec ee eg er es et eu fi fj fk
    fm fo fr ga gd ge gf gg gh gi gl gm gn gp gq gr gs gt gu gw gy hk hm hn hr ht hu id ie il im in io iq ir
    is it je jm jo jp ke kg kh ki km kn kp kr kw ky kz la lb lc li lk lr ls lt lu lv ly ma mc md me mg mh mk
    ml mm mn mo mp mq mr ms mt mu mv mw mx my mz na nc ne nf ng ni nl no np nr nu nz om pa pe pf pg ph pk pl
    pm pn pr ps pt pw py qa re ro rs ru rw sa sb sc sd se sg sh si sk sl sm sn so sr ss st su sv sx sy sz tc
    td tf tg th tj tk tl tm tn to tr tt tv tw tz ua ug uk us uy uz va vc ve vg vi vn vu wf ws ye yt za zm zw
    """.split()  # noqa: SIM905
)


def host_of(url: str) -> str:
    """Return the host of a URL or bare domain, in the one spelling that we compare, or "" for none."""
    authority = next(_AUTHORITY.finditer(url.strip()))[1].rpartition("@")[2][:1_000]
    try:
        host = unquote(re.sub(r":\d*$", "", authority)).rstrip(".").encode("idna").decode()
    except UnicodeError:
        return ""
    host = host.lower().rstrip(".")
    if len(host) <= 253 and _HOST.fullmatch(host):
        return host
    return ""


def is_usable(url: str) -> bool:
    """Tell whether a URL from the archive can be checked against a block list and shown."""
    return len(url) <= MAX_URL_CHARS and bool(host_of(url)) and not CONTROL.search(url)


def host_in(entry: str) -> str:
    """Return the host that an entry of a list stands for, with or without a wildcard."""
    return host_of(_WILDCARD.sub("", entry))


def parse_domains(value: object) -> tuple[str, ...]:
    hosts = []
    for name in split_list(value):
        entry = re.sub(r"(?i)^site:", "", name)
        host = host_in(entry)
        is_domain = "." in host or host in _SUFFIXES or _WILDCARD.search(entry)
        if not host or not is_domain or host.startswith("-"):
            raise ValueError(f"holds {clip(name, 60)!r}, which is not a domain such as example.com")
        hosts.append(host)
    return tuple(dict.fromkeys(hosts))


def site(host: str) -> str:
    """Return a host without `www.`, since whoever names the one means the other too."""
    bare = host.removeprefix("www.")
    return bare if "." in bare else host


def is_within(url: str, domains: Iterable[str]) -> bool:
    """Tell whether a URL or host is on one of the sites or their subdomains."""
    host = "." + host_of(url)
    return any(host.endswith("." + site(domain)) for domain in domains)
