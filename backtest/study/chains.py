"""Walking forward: episodes that run in order of cutoff, each shown the answers before it."""

from collections.abc import Sequence

from ...archive.base.text import clip, is_blank
from ..episode.result import Result
from ..questions.cells import identifier, squashed
from ..questions.errors import StudyError, listing
from ..questions.headings import HEADINGS
from ..questions.outcomes import read_outcome
from ..questions.question import Question

MAX_CARRIED_ANSWERS = 5
MAX_CARRIED_CHARS = 2_000


def link(questions: list[Question], column: str, roles: dict[str, list[str]]) -> list[Question]:
    if _holds_outcomes(questions, column, roles):
        raise StudyError(
            f"--carry cannot use {column}, since which rows share an outcome would give it away."
        )
    for question in questions:
        value = _value_in(question, column, roles)
        if not is_blank(value):
            question.chain = identifier(value)
    if loose := [question.id for question in questions if question.chain is None]:
        raise StudyError(
            listing(f"--carry needs a value of {column} in every row. These have none:", loose, 5)
        )
    return sorted(questions, key=lambda question: question.as_of)


def _holds_outcomes(questions: list[Question], column: str, roles: dict[str, list[str]]) -> bool:
    """Tell by its heading or else by its values, since a study does not keep the roles of its columns."""
    headings = (*roles.get("outcome", ()), *HEADINGS["outcome"].split())
    if {squashed(column), squashed(column.partition(".")[0])} & {*map(squashed, headings)}:
        return True
    settled = [each for each in questions if each.outcome is not None]
    try:
        return bool(settled) and all(
            read_outcome(each.cell(column), each) == each.outcome for each in settled
        )
    except ValueError:
        return False


def _value_in(question: Question, column: str, roles: dict[str, list[str]]) -> object:
    if squashed(column) in map(squashed, ("question", *roles.get("question", ()))):
        return question.question
    return question.cell(column)


def message_after(earlier: Sequence[Result], question: Question, message: str) -> str:
    before = [each for each in earlier if each.as_of < question.as_of and each.clean and each.answer]
    if not before:
        return message
    parts = [message, "Your latest earlier answers follow, oldest first."]
    for result in before[-MAX_CARRIED_ANSWERS:]:
        heading = f"As of {result.as_of}"
        if result.question != question.question:
            heading += f", asked: {clip(result.question, 300)}"
        text = result.answer or ""
        if len(text) > MAX_CARRIED_CHARS:  # the answer itself is at the end, so the start is what goes
            text = f"…{text[-MAX_CARRIED_CHARS:]}"
        parts.append(f"{heading}\n{text}")
    return "\n\n".join([*parts, f"That was earlier. Now answer the question as of {question.as_of}."])
