"""Which column of a file plays which role."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ..answers.deciding import is_a_type
from ..errors import StudyError
from .cells import FileRow, headings_in, squashed
from .publishers import PUBLISHERS
from .publishers.interface import Publisher

# For each role, the headings that any file may give it. The first that has a value counts.
HEADINGS = {
    "id": "id question_id qid",
    "question": "question question_title question_text title event",
    "background": "background background_info text_description description",
    "criteria": "resolution_criteria market_info_resolution_criteria fine_print criteria rules_primary "
    "rules_secondary body",
    "as_of": "as_of as_of_date cutoff cutoff_date forecast_due_date forecast_date",
    "outcome": "outcome resolution resolved_to ground_truth answer resolution_string resolved_outcome",
    "crowd": "crowd crowd_probability community_prediction market_probability market_price",
    "yes_means": "yes_sub_title",
    "type": "type question_type choice_type outcome_type market_type",
    "options": "options outcomes mc_options_current",
    "lower": "lower_bound range_min scaling.range_min",
    "upper": "upper_bound range_max scaling.range_max",
    "open_lower": "open_lower_bound scaling.open_lower_bound",
    "open_upper": "open_upper_bound scaling.open_upper_bound",
    "zero_point": "zero_point scaling.zero_point",
    "unit": "unit_of_measure",
    "opens": "opens open_time start_date question_start_date market_info_open_datetime "
    "created_time created_at",
    "closes": "closes scheduled_close_time close_time close_date predict_by end_time end_date",
    "resolved_at": "resolved_at actual_resolution_time actual_resolve_time resolution_time "
    "resolution_known_time closed_time settlement_ts resolution_date resolved_outcome.resolved_at",
}

ROLES = tuple(HEADINGS)
SHOWN_ROLES = (
    *("question", "yes_means", "background", "criteria", "options"),
    *("lower", "upper", "open_lower", "open_upper", "zero_point", "unit"),
)
KNOWN = tuple(
    dict.fromkeys(
        name
        for roles in (HEADINGS, *(each.headings for each in PUBLISHERS))
        for names in roles.values()
        for name in names.replace("*", "").split()
    )
)
_ALL_COLUMNS_COUNT = ("criteria", "type", "opens", "resolved_at")


class Layout(NamedTuple):
    publisher: Publisher
    roles: dict[str, list[str]]
    """The headings of each role that the file has."""

    def headings(self, role: str) -> list[str]:
        return self.roles.get(role, [])

    def value(self, record: FileRow, role: str) -> Any:
        return record.get(*self.headings(role))

    def values(self, record: FileRow, role: str) -> list[Any]:
        return [value for name in self.headings(role) if (value := record.get(name)) is not None]


def headings_of(publisher: Publisher) -> dict[str, list[str]]:
    return {
        role: publisher.headings.get(role, "*").replace("*", usual).split()
        for role, usual in HEADINGS.items()
    }


def layout_of(
    records: Sequence[FileRow],
    publisher: Publisher,
    chosen: Mapping[str, list[str]] | None = None,
    usual: Mapping[str, list[str]] | None = None,
) -> Layout:
    """`chosen` are the user's own headings for some roles. `usual` takes the place of today's headings."""
    present, chosen = headings_in(records), chosen or {}
    taken = {squashed(name) for names in chosen.values() for name in names}
    if missing := [name for names in chosen.values() for name in names if squashed(name) not in present]:
        raise StudyError(f"The file has no column {missing[0]}. It has {', '.join(present.values())}.")

    roles = {}
    for role, candidates in (usual or headings_of(publisher)).items():
        names = [name for name in candidates if squashed(name) not in taken]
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
