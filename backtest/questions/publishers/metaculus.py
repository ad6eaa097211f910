"""Reads Metaculus's posts, its downloads, and the questions that its forecasting-tools save."""

from collections.abc import Container, Iterator, Sequence
from datetime import date
from typing import Any

from ....archive.base.dates import utc_day
from ...answers.binary import yes_or_no
from ..cells import FileRow, is_missing, objects_in, structured
from .interface import Publisher

_PARTS = ("question", "group_of_questions", "conditional", "notebook")
_OF_THE_POST_ALONE = ("question", "group_of_questions", "questions", "resolved", "aggregations")


class Metaculus(Publisher):
    name = "Metaculus"
    marks = ("scaling", "open_lower_bound", "options_history", "mc_options_current")
    headings = {"unit": "* unit"}

    def recognises(self, rows: Sequence[FileRow], headings: Container[str]) -> bool:
        return super().recognises(rows, headings) or any(_part(row, name) for row in rows for name in _PARTS)

    def rows(self, row: FileRow) -> Iterator[FileRow]:
        post = {"post_id": row.get("id")}
        if question := _part(row, "question"):
            yield _plain(row.place, row.cells, post, question)
        elif group := _part(row, "group_of_questions"):
            for number, each in enumerate(objects_in(group.get("questions")) or (), 1):
                labels = post | {"id": f"{row.get('id')}/{each.get('label') or number}"}
                labels["group_question_option"] = each.get("label")
                yield _plain(f"{row.place}, question {number}", row.cells, group, labels, each)
        else:
            yield _plain(row.place, row.cells)

    def objection(self, row: FileRow) -> str | None:
        for name in _PARTS:
            if _part(row, name) is not None:
                return f"its type, {name}, cannot be asked"
        return None

    def options_changed(self, row: FileRow) -> date | None:
        if (history := structured(row.get("options_history", "mc_options_history"))) is None:
            return None
        try:
            return max((utc_day(str(time)) or date.max for time, _ in history[1:]), default=None)
        except (TypeError, ValueError, LookupError):
            return date.max


class ForecastingTools(Metaculus):
    headings = Metaculus.headings | {"id": "id id_of_question"}  # Its question_id is not unique.

    def recognises(self, rows: Sequence[FileRow], headings: Container[str]) -> bool:
        return "idofquestion" in headings


def _part(post: FileRow, name: str) -> dict[str, Any] | None:
    part = structured(post.get(name))
    return part if isinstance(part, dict) else None


def _plain(place: str, *layers: dict[str, Any]) -> FileRow:
    """Merge a post and the parts in it into one row. A later layer's values win."""
    cells = dict(layers[0])
    for layer in layers[1:]:
        cells |= {name: value for name, value in layer.items() if not is_missing(value)}
    if len(layers) > 1:
        cells = {name: value for name, value in cells.items() if name not in _OF_THE_POST_ALONE}
    row = FileRow(place, cells)
    for end in ("lower", "upper"):
        if (is_hard := yes_or_no(row.get(f"{end}_bound_is_hard_limit"))) is not None:
            row = row.with_cells({f"open_{end}_bound": not is_hard})
    # The questions of a group can share a title, and differ only in their labels.
    label = row.get("group_question_option")
    heading = row.column(["question_text", "question_title", "title"])
    if label and heading and str(label) not in str(row.cells[heading]):
        row = row.with_cells({heading: f"{row.cells[heading]} ({label})"})
    return row
