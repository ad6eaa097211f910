"""Writes a study's report."""

import base64
import hashlib
import os
from pathlib import Path

from markupsafe import Markup

from ..errors import StudyError
from ..question import unchecked_in_words
from ..result import Cost
from ..scoring.items import Study
from ..scoring.score import score
from ..scoring.table import as_csv
from . import overview
from .markup import TEMPLATES, environment
from .rows import ADVICE, rows


def write_report(studies: list[Study], by: str | None) -> Path:
    """Into the first study's folder. The others are there to be compared with it."""
    study, found, templates = studies[0], score(studies, by), environment()
    results, cost = [result for item in study.items for result in item.results], Cost()
    for result in results:
        cost.add(result)
    script = (TEMPLATES / "report.js").read_text("utf-8")
    page = templates.get_template("report.html").generate(
        study=study,
        score=found,
        by=by,
        headline=overview.headline(study, found),
        doubts=overview.doubts_about_training(found),
        unchecked=unchecked_in_words(found.unchecked),
        bars={pool: overview.bars(found, pool) for pool in found.by_type},
        bins=overview.bins(study.items),
        advice=dict.fromkeys(ADVICE[result.stop] for result in results if not result.clean),
        cost=cost,
        cutoffs=sorted({item.question.as_of for item in study.items}),
        rows=rows(templates, study),
        csv=Markup(base64.b64encode(as_csv(studies)).decode()),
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
