"""Writes a study's report."""

import base64
import hashlib
import os
from pathlib import Path

from markupsafe import Markup

from ..questions.errors import StudyError
from ..scoring.calibration import calibration
from ..scoring.comparison import Overlap
from ..scoring.items import Study, count_ids
from ..scoring.score import score
from ..scoring.table import as_csv
from ..scoring.troubles import group_troubles
from ..study.amendments import outcome_change_in_words
from . import chart as overview
from .markup import TEMPLATES, environment
from .question_table import columns, rows


def write_report(studies: list[Study], by: str | None) -> Path:
    """Write the first study's report into its folder. The other studies are compared with it."""
    study, found, templates = studies[0], score(studies, by), environment(studies[0].secrets)
    script = (TEMPLATES / "report.js").read_text("utf-8")
    page = templates.get_template("report.html").generate(
        study=study,
        score=found,
        by=by,
        overlap=Overlap(studies),
        troubles=group_troubles(study),
        headline=overview.headline(study, found),
        is_training_in_doubt=overview.is_training_in_doubt(found),
        outcome_change_in_words=outcome_change_in_words,
        charts={pool: overview.chart(found, pool) for pool in found.by_type},
        bands=found.calibration or calibration(study.items),  # with no outcome yet, how they are spread
        types={item.question.type: item.answer_type.title for item in study.items},
        cutoffs=sorted({item.question.as_of for item in study.items}),
        has_a_row_for_each_id=count_ids(study.items) == len(study.items),
        columns=columns(studies, found),
        rows=rows(templates, studies, found, by),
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
