"""Decides which column of a file plays which role."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..answers.formats import is_a_type
from ..answers.numerals import POINT_BY_DEFAULT, Marks, is_in_doubt, marks_of, number_in
from .cells import FileRow, headings_in, headings_in_words, squashed
from .errors import RowError, StudyError, unusable
from .publishers import PUBLISHERS, plain_rows
from .publishers.interface import Publisher
from .tables import read_table

# For each role, these are the headings that any file may give it. The first that has a value counts.
HEADINGS = {
    "id": "id question_id qid",
    "question": "question question_title question_text title event",
    "subtitle": "sub_title",
    "background": "background background_info text_description description",
    "criteria": "resolution_criteria market_info_resolution_criteria fine_print criteria rules_primary "
    "rules_secondary body",
    "as_of": "as_of as_of_date cutoff cutoff_date forecast_due_date forecast_date",
    "outcome": "outcome resolution resolved_to ground_truth answer resolution_string resolved_outcome",
    "crowd": "crowd crowd_probability community_prediction market_probability market_price",
    "yes_means": "yes_sub_title",
    "type": "type question_type qtype choice_type outcome_type market_type",
    "options": "options outcomes choices mc_options_current",
    "lower": "lower_bound range_min scaling.range_min",
    "upper": "upper_bound range_max scaling.range_max",
    "open_lower": "open_lower_bound scaling.open_lower_bound",
    "open_upper": "open_upper_bound scaling.open_upper_bound",
    "zero_point": "zero_point scaling.zero_point",
    "unit": "unit_of_measure",
    "opens": "opens open_time open_date start_date date_begin question_start_date market_info_open_datetime "
    "created_time created_at created_date publish_time",
    "closes": "closes scheduled_close_time close_time close_date date_close predict_by end_time end_date",
    "resolved_at": "resolved_at actual_resolution_time actual_resolve_time resolution_time "
    "resolution_known_time closed_time settlement_ts resolution_date resolve_date date_resolve_at "
    "resolved_outcome.resolved_at",
}

SHOWN_ROLES = (
    *("question", "subtitle", "yes_means", "background", "criteria", "options"),
    *("lower", "upper", "open_lower", "open_upper", "zero_point", "unit"),
)
KNOWN = tuple(
    dict.fromkeys(
        name
        for roles in (HEADINGS, *(publisher.headings for publisher in PUBLISHERS))
        for names in roles.values()
        for name in names.replace("*", "").split()
    )
)
MAX_ROWS = 250_000
_ALL_COLUMNS_COUNT = ("criteria", "type", "opens", "resolved_at")
_NUMERIC_ROLES = ("lower", "upper", "zero_point", "outcome", "crowd")


class Layout(NamedTuple):
    publisher: Publisher
    roles: dict[str, list[str]]
    marks: Marks = POINT_BY_DEFAULT

    def headings(self, role: str) -> list[str]:
        return self.roles.get(role, [])

    def has_a_role(self, heading: str) -> bool:
        return any(heading in names for names in self.roles.values())

    def value(self, row: FileRow, role: str) -> Any:
        return row.get(*self.headings(role))

    def values(self, row: FileRow, role: str) -> list[Any]:
        return [value for name in self.headings(role) if (value := row.get(name)) is not None]

    def number(self, value: object, what: str) -> object:
        """Return the number that a cell holds, or else the cell. Raises RowError if it could be two."""
        try:
            number = number_in(value, self.marks)
        except ValueError as error:
            raise RowError("decimal_mark", f"the {what} {error}") from None
        return value if number is None else number

    def with_marks_of(self, rows: Sequence[FileRow], *, is_regional: bool) -> "Layout":
        """Return the layout with the decimal mark that these rows show, if any of their numbers needs it."""
        # The outcome of a row with options names them, as in 1,2.
        without_options = [row for row in rows if self.value(row, "options") is None]
        numbers = [self.value(row, role) for row in without_options for role in _NUMERIC_ROLES]
        if not any(map(is_in_doubt, numbers)):
            return self
        unused = {name for name in headings_in(rows).values() if not self.has_a_role(name)}
        others = (cell for row in rows for name, cell in row.cells.items() if name in unused)
        return self._replace(marks=marks_of(numbers, others, is_regional=is_regional))


def read_rows(
    path: Path, encoding: str | None, chosen: Mapping[str, list[str]] | None = None
) -> tuple[list[FileRow], Layout]:
    """Return the plain rows of a file of questions or resolutions, and their layout. Raises StudyError."""
    named = [name for names in (chosen or {}).values() for name in names]
    sheet = read_table(path, (*KNOWN, *named), encoding)
    publisher, rows = plain_rows(sheet.rows[: MAX_ROWS + 1])
    if not rows:
        raise unusable(path, "it has no rows")
    if max(len(rows), len(sheet.rows)) > MAX_ROWS:
        raise unusable(path, f"it has over {MAX_ROWS:,} rows. Split it into several studies")
    return rows, layout_of(rows, publisher, chosen).with_marks_of(rows, is_regional=sheet.is_regional)


def layout_of(
    rows: Sequence[FileRow], publisher: Publisher, chosen: Mapping[str, list[str]] | None = None
) -> Layout:
    """Find each role's columns. `chosen` holds the headings that the user named for some roles."""
    present, chosen = headings_in(rows), chosen or {}
    taken = {squashed(name) for names in chosen.values() for name in names}
    if missing := [name for names in chosen.values() for name in names if squashed(name) not in present]:
        raise StudyError(
            f"The file has no column {missing[0]}. It has {headings_in_words(present.values())}."
        )

    roles = {}
    for role, usual in HEADINGS.items():
        candidates = publisher.headings.get(role, "*").replace("*", usual).split()
        names = chosen.get(role, [name for name in candidates if squashed(name) not in taken])
        found = [present[squashed(name)] for name in names if squashed(name) in present]
        if role == "type" and role not in chosen:  # Such a heading may be for a topic.
            found = [name for name in found if any(is_a_type(row.get(name)) for row in rows)]
        if role == "outcome":  # It has one column, so that an open question takes nothing from another.
            found = found[:1]
        elif role not in _ALL_COLUMNS_COUNT and len(found) > 1:
            found = _in_use(found, rows)
        if found:
            roles[role] = found
    layout = Layout(publisher, roles)
    event = present.get("eventticker")
    if event and "id" not in (*roles, *chosen) and _names_one_question(event, rows, layout):
        roles["id"] = [event]
    return layout


def _names_one_question(heading: str, rows: Sequence[FileRow], layout: Layout) -> bool:
    """Tell a list of Kalshi's events from one of its markets, several of which share an event's ticker."""
    roles = ("question", "subtitle", "yes_means")
    asked = {(str(row.get(heading)), *(str(layout.value(row, role)) for role in roles)) for row in rows}
    return len(asked) == len({each[0] for each in asked})


def _in_use(headings: list[str], rows: Sequence[FileRow]) -> list[str]:
    """Return the headings that give some row its first value, or else the first of them."""
    firsts = {next((name for name in headings if row.get(name) is not None), "") for row in rows}
    return [name for name in headings if name in firsts] or headings[:1]
