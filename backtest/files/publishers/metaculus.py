"""Metaculus's posts, its downloads, and the questions that its forecasting-tools save."""

from collections.abc import Iterator, Sequence
from datetime import date
from typing import Any

from ....archive.base.dates import utc_day
from ...answers.binary import yes_or_no
from ..cells import FileRow, is_missing, objects_in, structured
from .interface import Publisher

_PARTS = ("question", "group_of_questions", "conditional", "notebook")
_NOT_A_QUESTIONS_OWN = ("question", "group_of_questions", "questions", "resolved", "aggregations")


class Metaculus(Publisher):
    name = "Metaculus"
    marks = ("scaling", "open_lower_bound", "options_history", "mc_options_current")
    headings = {"unit": "* unit"}

    def recognises(self, records: Sequence[FileRow]) -> bool:
        return super().recognises(records) or any(_part(each, name) for each in records for name in _PARTS)

    def rows(self, record: FileRow) -> Iterator[FileRow]:
        """A post holds one question, a group of them, or none."""
        post = {"post_id": record.get("id")}
        if question := _part(record, "question"):
            yield _plain(record.place, record.cells, post, question)
        elif group := _part(record, "group_of_questions"):
            for number, each in enumerate(objects_in(group.get("questions")) or (), 1):
                own = post | {"id": f"{record.get('id')}/{each.get('label') or number}"}
                own["group_question_option"] = each.get("label")
                yield _plain(f"{record.place}, question {number}", record.cells, group, own, each)
        else:
            yield _plain(record.place, record.cells)

    def objection(self, row: FileRow) -> str | None:
        other = next((name for name in _PARTS if _part(row, name) is not None), None)
        return other and f"its type, {other}, cannot be asked"

    def options_changed(self, row: FileRow) -> date | None:
        if (history := structured(row.get("options_history", "mc_options_history"))) is None:
            return None
        try:
            return max((utc_day(str(time)) or date.max for time, _ in history[1:]), default=None)
        except (TypeError, ValueError, LookupError):
            return date.max


class ForecastingTools(Metaculus):
    headings = Metaculus.headings | {"id": "id id_of_question"}  # its question_id is not unique

    def recognises(self, records: Sequence[FileRow]) -> bool:
        return any(each.column(["id_of_question"]) for each in records)


def _part(post: FileRow, name: str) -> dict[str, Any] | None:
    part = structured(post.get(name))
    return part if isinstance(part, dict) else None


def _plain(place: str, *layers: dict[str, Any]) -> FileRow:
    """A later layer's values win."""
    cells = dict(layers[0])
    for layer in layers[1:]:
        cells |= {name: value for name, value in layer.items() if not is_missing(value)}
    dropped = _NOT_A_QUESTIONS_OWN if layers[1:] else ()
    row = FileRow(place, {name: value for name, value in cells.items() if name not in dropped})
    for end in ("lower", "upper"):
        if (is_hard := yes_or_no(row.get(f"{end}_bound_is_hard_limit"))) is not None:
            row = row.with_cells({f"open_{end}_bound": not is_hard})
    # The questions of a group can share a title, and differ only in their labels.
    label, heading = (
        row.get("group_question_option"),
        row.column(["question_text", "question_title", "title"]),
    )
    if label and heading and str(label) not in str(row.cells[heading]):
        row = row.with_cells({heading: f"{row.cells[heading]} ({label})"})
    return row
