"""What the service answers, validated once. An odd field is dropped; it never loses its record."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator

from .text import encodable
from .urls import is_usable

_MAX_LABEL_CHARS = 255


def _text(value: object) -> str:
    return encodable(value) if isinstance(value, str) else ""


def _label(value: object) -> str | None:
    return encodable(value[:_MAX_LABEL_CHARS]) if value and isinstance(value, str) else None


Text = Annotated[str, BeforeValidator(_text)]
Label = Annotated[str | None, BeforeValidator(_label)]


class Record(BaseModel):
    url: Text
    title: Text = ""
    host: Label = None
    crawl_date: Label = None
    publish_date: Label = None


class Hit(Record):
    snippet: Text = ""
    corpus: Label = None


class Page(Record):
    text: Text = ""
    summary: Text = ""
    redirect_to: Text = ""


class SearchReply(BaseModel):
    hits: list[Hit]
    degraded: Annotated[bool, BeforeValidator(bool)] = False
    malformed: int = 0
    """How many hits had no usable URL."""
    simplified_query: str | None = None
    """What was asked instead, if the service refused the query's punctuation."""

    @classmethod
    def from_wire(cls, body: dict[str, Any]) -> "SearchReply":
        given = body.get("hits")
        if not isinstance(given, list):
            raise ValueError("it has no list of hits")
        hits = [hit for hit in given if isinstance(hit, dict) and is_usable(_text(hit.get("url")))]
        if given and not hits:
            raise ValueError("none of its hits has a URL")
        return cls.model_validate(
            {"hits": hits, "degraded": body.get("degraded"), "malformed": len(given) - len(hits)}
        )


class Capture(BaseModel):
    """What is archived at a URL: one page, or none. Stores of format 1 hold a whole chain of redirects."""

    pages: list[Page]
    leads_on: bool = False
    """Whether the page is a redirect that is still to be followed."""


def page_from_wire(body: dict[str, Any], asked: str) -> Page:
    redirect = body.get("redirect")
    target = _text(redirect.get("to") if isinstance(redirect, dict) else redirect).strip()
    # A null text is a capture without text; no `text` at all is some other reply.
    if not target and not isinstance(body.get("text", ...), str | None):
        raise ValueError("it has no text")
    url = _text(body.get("url"))
    return Page.model_validate({**body, "url": url if is_usable(url) else asked, "redirect_to": target})
