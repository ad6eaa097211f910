"""What the service answers, validated once. An odd field is dropped; it never loses its record."""

from typing import Annotated, Any
from urllib.parse import urljoin

from pydantic import BaseModel, BeforeValidator

from .domains import host_of, is_usable, site
from .text import encodable
from .urls import parse_url

_MAX_LABEL_CHARS = 255


def _text(value: object) -> str:
    if isinstance(value, str):
        return encodable(value)
    return ""


def _label(value: object) -> str | None:
    if value and isinstance(value, str):
        return encodable(value[:_MAX_LABEL_CHARS])
    return None


def _stamp(value: object) -> str | None:
    if isinstance(value, int | float) and 1 < value < 10**15:
        return str(int(value))
    return _label(value)


Stamp = Annotated[str | None, BeforeValidator(_stamp)]
WireText = Annotated[str, BeforeValidator(_text)]
Label = Annotated[str | None, BeforeValidator(_label)]


class Record(BaseModel):
    url: WireText
    title: WireText = ""
    host: Label = None
    crawl_date: Stamp = None
    publish_date: Stamp = None

    @property
    def texts(self) -> tuple[str, ...]:
        return (self.title,)


class Hit(Record):
    snippet: WireText = ""
    corpus: Label = None

    @property
    def texts(self) -> tuple[str, ...]:
        return self.title, self.snippet


class Page(Record):
    text: WireText = ""
    summary: WireText = ""
    redirect_to: WireText = ""

    @property
    def texts(self) -> tuple[str, ...]:
        return self.title, self.text

    @property
    def target(self) -> str:
        """Return where the capture redirects to, or "" if that is nowhere that the archive could hold."""
        if not self.redirect_to:
            return ""
        try:
            if self.redirect_to.lower().startswith(("http://", "https://")):
                return parse_url(self.redirect_to)
            return parse_url(urljoin(self.url, self.redirect_to))
        except ValueError:
            return ""

    @property
    def leads_away(self) -> bool:
        """Tell whether to follow it. A capture that has text, and redirects within its site, is the page."""
        is_the_page = self.text.strip() and site(host_of(self.target)) == site(host_of(self.url))
        return bool(self.redirect_to) and not is_the_page

    def has_text(self, *, or_summary: bool) -> bool:
        return bool(self.text.strip() or (or_summary and self.summary.strip()))


class SearchReply(BaseModel):
    hits: list[Hit]
    degraded: Annotated[bool, BeforeValidator(bool)] = False
    malformed: int = 0
    """The number of hits that had no usable URL."""
    simplified_query: str | None = None
    """What was asked instead, if the service refused the query's punctuation."""

    @classmethod
    def from_wire(cls, body: dict[str, Any]) -> "SearchReply":
        given = body.get("hits")
        if not isinstance(given, list):
            raise ValueError("it has no list of hits")
        if not given:
            _refuse_an_error(body)
        hits = [hit for hit in given if isinstance(hit, dict) and is_usable(_text(hit.get("url")))]
        if given and not hits:
            raise ValueError("none of its hits has a URL")
        return cls.model_validate(
            {
                "hits": hits,
                "degraded": body.get("degraded") or body.get("corpora_missing"),
                "malformed": len(given) - len(hits),
            }
        )


class Capture(BaseModel):
    """The one page at a URL, or none. Stores of format 1 hold a whole chain of redirects."""

    pages: list[Page]
    leads_on: bool = False
    """The page is a redirect that is still to be followed."""


def page_from_wire(body: dict[str, Any], asked: str) -> Page:
    redirect = body.get("redirect")
    if isinstance(redirect, dict):
        redirect = redirect.get("to")
    target = _text(redirect).strip()
    # A null text is a capture without text; no `text` at all is some other reply.
    if not target and not isinstance(body.get("text", ...), str | None):
        raise ValueError("it has no text")
    if not _text(body.get("text")).strip():
        _refuse_an_error(body)
    url = _text(body.get("url"))
    if not is_usable(url):
        url = asked
    return Page.model_validate({**body, "url": url, "redirect_to": target})


def _refuse_an_error(body: dict[str, Any]) -> None:
    """An empty answer that admits a fault must not read as "nothing there"."""
    is_denied = any(body.get(name) is False for name in ("result", "success"))
    if is_denied or any(body.get(name) for name in ("error", "errors", "errorCode")):
        raise ValueError("it is empty and reports an error")
