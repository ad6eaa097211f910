"""The templates' environment, in which nobody's text can act as markup or reorder the page."""

import re
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markdown_it import MarkdownIt
from markupsafe import Markup

from ...base.text import clip, counting, safe
from ..answers.interface import percent

TEMPLATES = Path(__file__).with_name("templates")


class _Markdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return bool(re.match(r"https?://", url, re.IGNORECASE))


_markdown = _Markdown("js-default", {"html": False, "breaks": True}).disable("image")


def environment() -> Environment:
    made = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        finalize=_harmless,
    )
    made.globals |= {"clip": clip, "counting": counting, "percent": percent, "markdown": _rendered}
    return made


def _harmless(value: Any) -> Any:
    return safe(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _rendered(text: str) -> Markup:
    tokens = _markdown.parse(safe(text))
    for token in tokens:
        if token.type.startswith("heading_"):  # below all of the page's own
            token.tag = "h5"
    # An entity in the text can spell a direction mark too.
    return Markup(safe(_markdown.renderer.render(tokens, _markdown.options, {})))
