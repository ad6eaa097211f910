"""Joins files of resolutions to a study's questions."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ...archive.base.dates import readings, utc_day
from ..errors import StudyError, refuse
from ..question import Question
from .cells import FileRow, headings_in, identifier
from .cutoffs import Moment, read_moments
from .headings import KNOWN, layout_of
from .outcomes import outcome_fields
from .publishers import plain_rows
from .tables import read_table


def resolve(paths: Sequence[Path], questions: list[Question]) -> Counter[str]:
    """Gives each question that the files settle their outcome. Returns warnings, with their counts."""
    by_name: dict[str, list[Question]] = {}
    for question in questions:
        own = identifier(FileRow("", question.columns).get("id", "question_id", "qid"))
        for name in {question.id, question.group, own} - {"None"}:
            by_name.setdefault(name, []).append(question)

    places: dict[str, str] = {}
    warnings, unmatched, has_a_match = Counter[str](), Counter[str](), False
    for path in paths:
        rows, names = _apply(path, by_name, places, warnings, names_file=len(paths) > 1)
        has_a_match |= len(names) < rows
        if names:
            unmatched[f"rows of {path.name} match no question, such as id {names[0][:40]}"] = len(names)
    refuse(paths[0], [] if has_a_match else ["none of its rows is about a question of this study"])
    # A study of a sample leaves most rows unused. That is a sign of wrong ids only if few were settled.
    return warnings + unmatched if 2 * len(places) <= len(questions) else warnings


def _apply(
    path: Path,
    by_name: dict[str, list[Question]],
    places: dict[str, str],
    warnings: Counter[str],
    *,
    names_file: bool,
) -> tuple[int, list[str]]:
    """`places` say where each question got its outcome. Returns the count of rows, and the unknown ids."""
    table = read_table(path, KNOWN)
    warnings.update(table.notes)
    publisher, records = plain_rows(table.records)
    layout = layout_of(records, publisher)
    for role in ("id", "outcome"):
        if not layout.headings(role):
            raise StudyError(
                f"{path} has no column named {role}. It has {', '.join(headings_in(records).values())}."
            )
    faults, unmatched = [], []
    cutoffs = read_moments([layout.value(record, "as_of") for record in records], "cutoff")
    for record, cutoff in zip(records, cutoffs, strict=True):
        name = identifier(layout.value(record, "id"))
        try:
            if not (joined := _joined(record, name, cutoff, by_name.get(name, []))):
                unmatched.append(name)
            for question in joined:
                fields = outcome_fields(record, layout, question)
                outcome = fields["outcome"], fields["is_void"]
                if fields["outcome_fault"]:
                    raise ValueError(fields["outcome_fault"])
                if outcome == (None, False):
                    continue
                if question.id in places and outcome != (question.outcome, question.is_void):
                    raise ValueError(f"gives {question.id} another outcome than {places[question.id]} does")
                question.resolve(fields["outcome"], is_void=fields["is_void"])
                places.setdefault(question.id, f"{record.place} of {path}" if names_file else record.place)
        except ValueError as error:
            faults.append(f"{record.place}: {error}")
    refuse(path, faults)
    return len(records), unmatched


def _joined(
    record: FileRow, name: str, cutoff: Moment | ValueError | None, candidates: list[Question]
) -> list[Question]:
    """A row with a cutoff is about that one alone. ForecastBench's ids recur between sources and horizons."""
    if candidates and cutoff:
        if isinstance(cutoff, ValueError):
            raise cutoff
        candidates = [each for each in candidates if each.as_of == cutoff.last_whole_day]

    def agrees(question: Question) -> bool:
        given = record.get("resolution_date")
        days = map(str, (*readings(given), utc_day(str(given))))
        is_its_horizon = (
            question.kind == "market" or given is None or question.columns["resolution_date"] in days
        )
        return is_its_horizon and record.get("source") in (None, question.columns.get("source"))

    found = [each for each in candidates if each.id == name or not each.kind or agrees(each)]
    if sum(bool(each.kind) for each in found) > 1:
        raise ValueError(f"{name} stands for several questions; add the columns source and resolution_date")
    return found
