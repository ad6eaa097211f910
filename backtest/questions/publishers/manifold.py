"""Reads Manifold's markets, and the dated updates that it appends to their descriptions."""

import re
from collections.abc import Iterator
from datetime import date, timedelta
from typing import Any

from ....archive.base.dates import readings, utc_moment
from ...answers.binary import yes_or_no
from ..cells import FileRow, identifier, objects_in, structured
from .interface import Publisher

_UPDATE = re.compile(r"[-*_ \t]{0,9}\bUpdate[*_:]{0,3} (\d{4})-(\d\d?)-(\d\d?)", re.IGNORECASE)
_WRITTEN_WITH_THE_MARKET = timedelta(minutes=1)


class Manifold(Publisher):
    name = "Manifold"
    marks = (
        "outcome_type created_time",
        "outcome_type close_time",
        "outcome_type answers",
        "text_description",
    )

    def rows(self, row: FileRow) -> Iterator[FileRow]:
        cells: dict[str, Any] = {}
        if isinstance(tree := structured(row.get("description")), dict):
            cells["description"] = _text_of(tree)
        if answers := _answers(row):
            cells["options"] = [each.get("text", "") for each in answers]
            if not _is_single(row):
                cells["choice_type"] = "multi"
            # One answer can be settled long before its market.
            if times := [each["resolutionTime"] for each in answers if each.get("resolutionTime")]:
                cells["resolved_at"] = min(times, key=str)
            if not row.column(["resolution"]):
                cells["resolution"] = None
        yield row.with_cells(cells)

    def objection(self, row: FileRow) -> str | None:
        if _type_of(row) == "NUMBER":  # It is a set of buckets, and no plain number.
            return "its type, Manifold's NUMBER, cannot be asked"
        return None

    def options_changed(self, row: FileRow) -> date | None:
        made = utc_moment(identifier(row.get("created_time")))
        added = []
        for answer in _answers(row):
            time = utc_moment(identifier(answer.get("createdTime")))
            if time and (not made or time - made > _WRITTEN_WITH_THE_MARKET):
                added.append(time.date())
        return max(added, default=None)

    def moves_close(self, row: FileRow) -> bool:
        return True

    def outcome(self, row: FileRow, value: Any) -> Any:
        answers = _answers(row)
        if named := [each.get("text") for each in answers if identifier(each.get("id")) == identifier(value)]:
            return named
        verdicts = {each.get("resolution") for each in answers}
        if _is_single(row) or verdicts <= {None} or value == "CANCEL":
            return "void" if value == "CHOOSE_MULTIPLE" else value
        if verdicts <= {"YES", "NO"}:
            return [each.get("text") for each in answers if each["resolution"] == "YES"]
        if None in verdicts:
            return None
        return "void"


def without_later_updates(text: str, cutoff: date) -> str:
    """Cut the text at its first update from the cutoff's day or later. An update has no closing mark."""
    for update in _UPDATE.finditer(text):
        year, first, second = update.groups()
        # Some have the day before the month. Their days are Pacific ones, which end after UTC's.
        days = readings(f"{year}-{first}-{second}") or readings(f"{year}-{second}-{first}")
        if not days or days[0] >= cutoff:
            return text[: update.start()].rstrip()
    return text


def _answers(row: FileRow) -> list[dict[str, Any]]:
    if _type_of(row) != "MULTIPLE_CHOICE":
        return []
    return objects_in(row.get("answers")) or []


def _type_of(row: FileRow) -> str:
    return str(row.get("outcome_type")).upper()


def _is_single(row: FileRow) -> bool:
    return bool(yes_or_no(row.get("should_answers_sum_to_one")))


def _text_of(node: dict[str, Any]) -> str:
    inner = "".join(map(_text_of, objects_in(node.get("content")) or ()))
    end = {"paragraph": "\n\n", "heading": "\n\n", "hardBreak": "\n"}.get(str(node.get("type")), "")
    return f"{node.get('text') or ''}{inner}{end}"
