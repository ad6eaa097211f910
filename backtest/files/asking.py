"""What a model is asked of one plain row."""

import hashlib

from ..answers import answer_type
from ..answers.binary import yes_or_no
from ..answers.deciding import COMBINATION, UnaskableError, custom_shape, shape_of
from ..answers.interface import AnswerFormat
from ..question import Draft, labelled
from .cells import FileRow, identifier, options_in, squashed
from .headings import Layout
from .outcomes import outcome_fields
from .timing import Cutoff


def shape_in(record: FileRow, layout: Layout, *, has_own_answer: bool = False) -> AnswerFormat:
    """Raises UnaskableError, or ValueError for a fault in the row."""
    if isinstance(layout.value(record, "id"), list):
        raise UnaskableError(COMBINATION)
    options = options_in(layout.value(record, "options"))
    if has_own_answer:
        return custom_shape(options)
    is_open_below, is_open_above = (
        bool(yes_or_no(layout.value(record, role))) for role in ("open_lower", "open_upper")
    )
    return shape_of(
        layout.values(record, "type"),
        options,
        (layout.value(record, "lower"), layout.value(record, "upper")),
        unit=str(layout.value(record, "unit") or "").strip(),
        open_bounds=(is_open_below, is_open_above),
        zero_point=layout.value(record, "zero_point"),
    )


def draft_of(record: FileRow, layout: Layout, shape: AnswerFormat, cutoff: Cutoff) -> Draft:
    def text(role: str) -> str:
        values = layout.values(record, role)[: None if role == "criteria" else 1]
        if not all(isinstance(value, str) for value in values):
            raise ValueError(f"{record.column(layout.headings(role))} must be text")
        return "\n\n".join(dict.fromkeys(value.replace("\r\n", "\n").strip() for value in values))

    if not (question := text("question")):
        raise ValueError("has no question")
    parts = {
        "Question": question,
        "Yes means": text("yes_means") if layout.value(record, "yes_means") else "",
        "Background": text("background"),
        "Resolution criteria": text("criteria"),
        **answer_type(shape).shown(),
    }
    used = {
        squashed(name)
        for role in ("question", "as_of", "background", "criteria")
        for name in layout.headings(role)
    }
    columns = {heading: value for heading, value in record.cells.items() if squashed(heading) not in used}
    fields = dict(shape) | outcome_fields(record, layout, shape)
    fields |= {"columns": columns | cutoff.distance, "unchecked": cutoff.unchecked}
    given = layout.value(record, "id")
    name = hashlib.sha256(labelled(parts).encode()).hexdigest()[:12] if given is None else identifier(given)
    return Draft(name, given is not None, cutoff.day, parts, fields)
