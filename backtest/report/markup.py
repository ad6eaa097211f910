"""The templates' environment, in which nobody's text can act as markup or reorder the page."""

import re
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markupsafe import Markup

from ...archive.base.text import clip, counting, safe
from ...archive.host.hermes import our_command
from ..answers.interface import percent
from ..episode.secrets import Secrets

TEMPLATES = Path(__file__).with_name("templates")

_OPERATOR = re.compile(r"(?<=[\w)%])\*(?=[\w(]|[-.]\d)|(?<=[\d)])\*\*(?=[\d(])", re.ASCII)


class _Markdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return bool(re.match(r"https?://", url, re.IGNORECASE))


def _times(state: StateInline, silent: bool) -> bool:
    """Take the stars of 2*3*4 as they stand, and not as emphasis."""
    stars = _OPERATOR.match(state.src, state.pos, state.posMax)
    if not stars:
        return False
    if not silent:
        state.pending += stars[0]
    state.pos = stars.end()
    return True


_markdown = _Markdown("js-default", {"html": False, "breaks": True}).disable("image")
_markdown.inline.ruler.before("emphasis", "times", _times)


def environment(secrets: Secrets) -> Environment:
    def harmless(value: Any) -> Any:
        if isinstance(value, str) and not isinstance(value, Markup):
            return safe(secrets.hide(value))
        return value

    made = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        finalize=harmless,
    )
    made.globals |= {"counting": counting, "percent": percent, "command": our_command()}
    made.globals["number"] = "{:,}".format
    made.globals["clip"] = lambda text, limit: clip(secrets.hide(text), limit)  # half a secret is not found
    made.globals["markdown"] = lambda text: _rendered(harmless(text))
    return made


def _rendered(text: str) -> Markup:
    tokens = _markdown.parse(text)
    for token in tokens:
        if token.type.startswith("heading_"):  # below all of the page's own
            token.tag = "h5"
    # An entity in the text can spell a direction mark too.
    return Markup(safe(_markdown.renderer.render(tokens, _markdown.options, {})))
