"""How earlier formats read a file. A study that was begun in one keeps its questions as they were read."""

from collections.abc import Mapping, Sequence

from ..answers.deciding import UnaskableError, type_named
from ..question import Question
from .asking import shape_in
from .cells import FileRow
from .headings import Layout, headings_of, layout_of
from .outcomes import outcome_fields
from .publishers import publisher_of

_FORMAT_1 = {
    "id": "id question_id qid",
    "question": "question question_title question_text title",
    "background": "background description",
    "criteria": "resolution_criteria market_info_resolution_criteria fine_print",
    "as_of": "as_of as_of_date cutoff cutoff_date forecast_due_date forecast_date",
    "outcome": "outcome resolution resolved_to ground_truth answer",
    "crowd": "crowd crowd_probability community_prediction market_probability market_price",
}
_ROLES_SINCE_FORMAT_2 = ("open_lower", "open_upper", "zero_point")
_HEADINGS_SINCE_FORMAT_2 = ("mc_options_current", "unit", "answer_type")


def layout_then(version: int, records: Sequence[FileRow], chosen: Mapping[str, list[str]]) -> Layout:
    """Of the rows as the file has them, since no publisher's shapes were unpacked."""
    publisher = publisher_of(records)
    if version == 1:
        return layout_of(records, publisher, chosen, {role: each.split() for role, each in _FORMAT_1.items()})
    usual = {
        role: [name for name in names if name not in _HEADINGS_SINCE_FORMAT_2]
        for role, names in headings_of(publisher).items()
        if role not in _ROLES_SINCE_FORMAT_2
    }
    usual["type"] = [  # a column that names no type but `text` was taken for a topic
        name
        for name in usual["type"]
        if {type_named(each.get(name)) for each in records} - {None} != {"text"}
    ]
    return layout_of(records, publisher, chosen, usual)


def read_outcomes_of_format_1(questions: list[Question]) -> None:
    """That format left outcomes in their columns, and asked every question as if it were yes/no."""
    records = [FileRow("", question.columns) for question in questions]
    then, later = layout_then(1, records, {}), layout_then(2, records, {})
    for question, record in zip(questions, records, strict=True):
        try:
            was_misasked = shape_in(record, later).type != question.type
        except ValueError as error:
            was_misasked = isinstance(error, UnaskableError)
        void = {"outcome": None, "is_void": True, "outcome_fault": None}
        for name, value in (void if was_misasked else outcome_fields(record, then, question)).items():
            setattr(question, name, value)
