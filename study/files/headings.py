"""Which column of a file plays which role."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ..answers.shapes import is_a_type
from ..errors import StudyError
from .records import Record, squashed

# A study that was begun in format 1 goes on reading its file by these alone.
_FORMAT_1 = {
    "id": "id question_id qid",
    "question": "question question_title question_text title",
    "background": "background description",
    "criteria": "resolution_criteria market_info_resolution_criteria fine_print",
    "as_of": "as_of as_of_date cutoff cutoff_date forecast_due_date forecast_date",
    "outcome": "outcome resolution resolved_to ground_truth answer",
    "crowd": "crowd crowd_probability community_prediction market_probability market_price",
}

# For each role, the headings that any file may give it. The first that has a value counts.
_HEADINGS = _FORMAT_1 | {
    "question": _FORMAT_1["question"] + " event",
    "yes_means": "yes_sub_title",
    "background": "background background_info text_description description",
    "criteria": _FORMAT_1["criteria"] + " criteria rules_primary rules_secondary body",
    "type": "type question_type choice_type outcome_type market_type",
    "options": "options outcomes",
    "lower": "lower_bound range_min",
    "upper": "upper_bound range_max",
    "unit": "unit_of_measure",
    "closes": "closes scheduled_close_time close_time close_date predict_by end_time end_date",
    "resolved_at": "resolved_at actual_resolution_time actual_resolve_time resolution_time",
    "outcome": _FORMAT_1["outcome"] + " resolution_string resolved_outcome",
}

# A publisher is told by any one of its sets of marks. Its headings would mean other things in other files.
_PUBLISHERS: dict[str, tuple[list[str], dict[str, str]]] = {
    "OracleProto": (["event choice_type answer"], {}),
    "Metaculus": (["id_of_question"], {"id": "id id_of_question"}),  # its question_id is not unique
    "Kalshi": (
        ["ticker rules_primary", "ticker yes_sub_title", "ticker market_type", "ticker close_time result"],
        {"id": "id ticker", "outcome": "outcome result"},
    ),
    "Prophet Arena": (
        ["task_id outcomes", "task_id resolved_outcome"],
        {"id": "id task_id", "criteria": _HEADINGS["criteria"] + " context"},
    ),
    "Polymarket": (["outcome_prices closed"], {"outcome": _HEADINGS["outcome"] + " outcome_prices"}),
    "Bench to the Future": (
        ["present_date"],
        {"as_of": _HEADINGS["as_of"] + " present_date", "unit": "units"},
    ),
    "ForecastBench": (["resolution_dates source"], {}),
}

ROLES = tuple(_HEADINGS)
SHOWN_ROLES = ("question", "yes_means", "background", "criteria", "options", "lower", "upper", "unit")
KNOWN = tuple(
    dict.fromkeys(
        name
        for roles in (_HEADINGS, *(roles for _, roles in _PUBLISHERS.values()))
        for names in roles.values()
        for name in names.split()
    )
)
_ALL_COLUMNS_COUNT = ("criteria", "type")


class Layout(NamedTuple):
    publisher: str
    roles: dict[str, list[str]]
    """The headings of each role that the file has."""

    def headings(self, role: str) -> list[str]:
        return self.roles.get(role, [])

    def value(self, record: Record, role: str) -> Any:
        return record.get(*self.headings(role))

    def values(self, record: Record, role: str) -> list[Any]:
        return [value for name in self.headings(role) if (value := record.get(name)) is not None]


def headings_in(records: Sequence[Record]) -> dict[str, str]:
    """By their squashed spelling."""
    return {squashed(name): name for name in dict.fromkeys(name for each in records for name in each.cells)}


def layout_of(
    records: Sequence[Record], chosen: Mapping[str, list[str]] | None = None, *, as_format_1: bool = False
) -> Layout:
    """`chosen` are the user's own headings for some roles."""
    present, chosen = headings_in(records), chosen or {}
    publisher, theirs = ("", {}) if as_format_1 else _publisher(present)
    taken = {squashed(name) for names in chosen.values() for name in names}
    if missing := [name for names in chosen.values() for name in names if squashed(name) not in present]:
        raise StudyError(f"The file has no column {missing[0]}. It has {', '.join(present.values())}.")

    roles = {}
    for role, usual in (_FORMAT_1 if as_format_1 else _HEADINGS).items():
        names = [name for name in theirs.get(role, usual).split() if squashed(name) not in taken]
        found = [present[squashed(name)] for name in chosen.get(role, names) if squashed(name) in present]
        if role == "type" and role not in chosen:  # such a heading may be for a topic
            found = [name for name in found if any(is_a_type(each.get(name)) for each in records)]
        if role == "outcome":  # one column, so that an open question takes nothing from another
            found = found[:1]
        elif role not in _ALL_COLUMNS_COUNT:
            firsts = {next((name for name in found if each.get(name) is not None), "") for each in records}
            found = [name for name in found if name in firsts] or found[:1]
        if found:
            roles[role] = found
    return Layout(publisher, roles)


def _publisher(present: Mapping[str, str]) -> tuple[str, dict[str, str]]:
    for name, (marks, roles) in _PUBLISHERS.items():
        if any(all(squashed(mark) in present for mark in each.split()) for each in marks):
            return name, roles
    return "", {}
