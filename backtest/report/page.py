"""The report's page, in which nobody's text can act as markup or reorder what is shown."""

import base64
import hashlib
import os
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
from ..questions.errors import StudyError
from ..scoring.comparison import Overlap
from ..scoring.crowd import age_in_words
from ..scoring.figures import calibration
from ..scoring.items import STALE_AFTER_HOURS, STATES, count_ids
from ..scoring.score import score
from ..scoring.table import as_csv
from ..scoring.troubles import count_troubles
from ..scoring.verdict import lead_pool
from .charts import chart, time_plot
from .question_table import columns, rows

_TEMPLATES = Path(__file__).with_name("templates")
_TRAINING_IN_DOUBT = {"model_unrecorded", "training_unknown", "training_ignored", "released_late"}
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


def write_report(overlap: Overlap) -> Path:
    """Write the first study's report into its folder. The other studies are compared with it."""
    study, found = overlap.studies[0], score(overlap)
    templates, headings = _environment(study.secrets), columns(study, found)
    script = (_TEMPLATES / "report.js").read_text("utf-8")
    asked = [item for item in study.items if item.entries or not study.is_skipped(item)] or study.items
    page = templates.get_template("report.html").generate(
        study=study,
        score=found,
        overlap=overlap,
        breakdown=overlap.breakdown,
        plot=time_plot(found, overlap.breakdown),
        troubles=count_troubles(study),
        lead=found.by_type[lead_pool(found.by_type)] if found.by_type else None,
        is_training_in_doubt=not _TRAINING_IN_DOUBT.isdisjoint(found.warning_codes),
        charts={pool: chart(found, pool) for pool in found.by_type},
        bands=found.calibration or calibration(study.items),  # with no outcome yet, how they are spread
        types={item.question.type: item.answer_type.title for item in study.items},
        cutoffs=sorted({item.question.as_of for item in asked}),
        has_a_row_for_each_id=count_ids(study.items) == len(study.items),
        columns=headings,
        rows=rows(templates, overlap, found, headings),
        csv=Markup(base64.b64encode(as_csv(overlap.studies)).decode()),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    path = study.folder.path / "report.html"
    draft = path.with_suffix(".html-new")
    try:
        with draft.open("w", encoding="utf-8", newline="") as file:
            file.writelines(page)
        os.replace(draft, path)
    except OSError as error:
        raise StudyError(f"{path} cannot be written: {error.strerror}.") from None
    return path


def _environment(secrets: Secrets) -> Environment:
    def harmless(value: Any) -> Any:
        if isinstance(value, str) and not isinstance(value, Markup):
            return safe(secrets.hide(value))
        return value

    made = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        finalize=harmless,
    )
    made.globals |= {"counting": counting, "percent": percent, "command": our_command()}
    made.globals |= {"STATES": STATES, "STALE_AFTER_HOURS": STALE_AFTER_HOURS, "age_in_words": age_in_words}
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
