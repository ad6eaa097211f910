"""Decides what a model is asked of one plain row."""

import hashlib
import re

from ...archive.base.dates import looks_like_a_day
from ..answers import answer_type
from ..answers.binary import yes_or_no
from ..answers.deciding import COMBINATION, UnaskableError, answer_format_of, custom_format, type_named
from ..answers.interface import AnswerFormat
from .cells import FileRow, identifier, options_in, squashed, structured
from .errors import RowError
from .headings import Layout
from .outcomes import outcome_fields
from .question import Draft, labelled
from .timing import Cutoff

_ROLES_NOT_KEPT_AS_COLUMNS = ("question", "as_of", "background", "criteria")


def answer_format_in(row: FileRow, layout: Layout, *, has_own_answer: bool = False) -> AnswerFormat:
    """Return the kind of answer that a row takes. Raises UnaskableError, or RowError for a fault in it."""
    if isinstance(layout.value(row, "id"), list):
        raise UnaskableError(COMBINATION)
    cell = structured(layout.value(row, "options"))
    if isinstance(cell, dict) and "max" in cell:  # Autocast gives the answer as a share of this range.
        raise UnaskableError("it gives a range in place of its options")
    options = options_in(cell)
    if has_own_answer:
        return custom_format(options)
    types = layout.values(row, "type")
    if not options and all(type_named(name) == "number" for name in types):
        _check_bounds(row, layout)
    is_open_below = bool(yes_or_no(layout.value(row, "open_lower")))
    is_open_above = bool(yes_or_no(layout.value(row, "open_upper")))
    return answer_format_of(
        types,
        options,
        (layout.number(row, "lower"), layout.number(row, "upper")),
        unit=str(layout.value(row, "unit") or "").strip(),
        open_bounds=(is_open_below, is_open_above),
        zero_point=layout.number(row, "zero_point"),
    )


def draft_of(row: FileRow, layout: Layout, answer_format: AnswerFormat, cutoff: Cutoff) -> Draft:
    """Return the row as it is asked at one cutoff. Raises RowError."""
    parts = {
        "Question": _text_of(row, layout, "question"),
        "Yes means": _text_of(row, layout, "yes_means"),
        "Background": _text_of(row, layout, "background"),
        "Resolution criteria": _text_of(row, layout, "criteria"),
        **answer_type(answer_format).shown(),
    }
    used = {squashed(name) for role in _ROLES_NOT_KEPT_AS_COLUMNS for name in layout.headings(role)}
    columns = {heading: value for heading, value in row.cells.items() if squashed(heading) not in used}
    fields = dict(answer_format) | outcome_fields(row, layout, answer_format)
    fields |= {"columns": columns | cutoff.distance, "unchecked": cutoff.unchecked}
    given_id = layout.value(row, "id")
    if given_id is None:
        name = hashlib.sha256(labelled(parts).encode()).hexdigest()[:12]
    else:
        name = identifier(given_id)
    return Draft(name, given_id is not None, cutoff.day, parts, fields)


def _check_bounds(row: FileRow, layout: Layout) -> None:
    """Raise RowError for a bound such as "20 kg". A row whose bounds are dates is only skipped."""
    for role in ("lower", "upper"):
        bound = layout.number(row, role)
        if (
            isinstance(bound, str)
            and re.search(r"\d", bound)
            and not looks_like_a_day(bound.partition("T")[0])
        ):
            raise RowError("bound", f"the {role} bound {bound[:40]!r} is not a plain number, such as 2000")


def _text_of(row: FileRow, layout: Layout, role: str) -> str:
    values = layout.values(row, role)
    if role != "criteria":
        values = values[:1]
    if not all(isinstance(value, str) for value in values):
        raise RowError("not_text", f"{row.column(layout.headings(role))} must be text")
    return "\n\n".join(dict.fromkeys(value.replace("\r\n", "\n").strip() for value in values))
