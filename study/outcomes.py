"""What happened: from the questions' own column, or from a file of resolutions."""

from pathlib import Path

from ..base.dates import readings, utc_day
from .questions import ID, OUTCOME, Question, identifier
from .tables import Record, StudyError, read_table, refuse

_WORDS = {"yes": 1, "y": 1, "true": 1, "no": 0, "n": 0, "false": 0}
_OPEN = {
    "none",
    "-",
    "?",
    "open",
    "pending",
    "tbd",
    "unresolved",
    "annulled",
    "ambiguous",
    "cancelled",
    "cancel",
}


def own_outcomes(study: Path, questions: list[Question]) -> dict[str, int]:
    """By question id. One that has not resolved is left out."""
    outcomes, faults = {}, []
    for question in questions:
        try:
            if (outcome := _outcome(Record("", question.columns))) is not None:
                outcomes[question.id] = outcome
        except ValueError as error:
            faults.append(f"question {question.id}: {error}; give --resolutions instead")
    refuse(study, faults)
    return outcomes


def resolutions(path: Path, questions: list[Question]) -> dict[str, int]:
    records = read_table(path, (*ID, *OUTCOME)).records
    for names in (ID, OUTCOME):
        if not any(record.column(names) for record in records):
            raise StudyError(f"{path} has no column named {names[0]}. It has {', '.join(records[0].cells)}.")
    by_name: dict[str, list[Question]] = {}
    for question in questions:
        own = identifier(Record("", question.columns).get(*ID))
        for name in {question.id, question.group, own} - {"None"}:
            by_name.setdefault(name, []).append(question)

    found: dict[str, tuple[int, str]] = {}
    faults, is_joined = [], False
    for record in records:
        try:
            for question in _joined(record, by_name):
                is_joined = True
                if (outcome := _outcome(record)) is not None:
                    earlier, place = found.setdefault(question.id, (outcome, record.place))
                    if earlier != outcome:
                        raise ValueError(f"gives {question.id} another outcome than {place} does")
        except ValueError as error:
            faults.append(f"{record.place}: {error}")
    refuse(path, faults or ([] if is_joined else ["none of its rows is about a question of this study"]))
    return {name: outcome for name, (outcome, _) in found.items()}


def _joined(record: Record, by_name: dict[str, list[Question]]) -> list[Question]:
    """ForecastBench's ids recur between sources, rounds and horizons, so those must agree too."""
    name = identifier(record.get(*ID))
    candidates = by_name.get(name, [])

    def agrees(column: str, day: object) -> bool:
        given = record.get(column)
        return given is None or str(day) in map(str, (*readings(given), utc_day(str(given))))

    found = [
        each
        for each in candidates
        if each.id == name
        or not each.kind
        or (
            record.get("source") in (None, each.columns.get("source"))
            and agrees("forecast_due_date", each.as_of)
            and (each.kind == "market" or agrees("resolution_date", each.columns["resolution_date"]))
        )
    ]
    if sum(bool(each.kind) for each in found) > 1:
        raise ValueError(f"{name} stands for several questions; add the columns source and resolution_date")
    return found


def _outcome(record: Record) -> int | None:
    value = record.get(*OUTCOME)
    # ForecastBench gives an open market's price in the same column.
    if value is None or str(value).strip().lower() in _OPEN or _yes_or_no(record.get("resolved")) == 0:
        return None
    if (outcome := _yes_or_no(value)) is None:
        raise ValueError(f"the outcome {str(value)[:40]!r} is neither yes nor no")
    return outcome


def _yes_or_no(value: object) -> int | None:
    word = str(value).strip().lower()
    try:
        return {0.0: 0, 1.0: 1}.get(float(word.replace(",", ".")))
    except ValueError:
        return _WORDS.get(word)
