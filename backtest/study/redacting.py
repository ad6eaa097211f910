"""Keeps credentials out of study.json, in such a way that a run still recognises the study's texts."""

from ...archive.base.text import HIDDEN
from ..episode.secrets import Secrets, is_written_form_of
from ..questions.question import Question
from .definition import Definition


def redact(wanted: Definition, held: Definition | None, secrets: Secrets) -> None:
    """Hide the credentials in a definition.

    What `held` has hidden stays hidden, even if the variable by which it was known is no longer set.
    """

    def hidden(text: str, before: str) -> str:
        now: str = secrets.hide(text)
        if now.count(HIDDEN) < before.count(HIDDEN) and is_written_form_of(before, text):
            return before
        return now

    known = held.known_questions() if held else {}
    for question in wanted.questions:
        old = known.get(question.id, question)
        question.question = hidden(question.question, old.question)
        question.message = hidden(question.message, old.message)
        _hide_in_row(question, secrets)
    earlier = held or wanted
    wanted.prompt = hidden(wanted.prompt, earlier.prompt)
    wanted.instructions = {
        name: hidden(text, earlier.instructions.get(name, "")) for name, text in wanted.instructions.items()
    }
    wanted.tools = secrets.hide(wanted.tools)
    wanted.answer_schema = secrets.hide(wanted.answer_schema)
    for amendment in wanted.amendments:
        for question in amendment.before:
            question.question, question.message = secrets.hide([question.question, question.message])
            _hide_in_row(question, secrets)


def _hide_in_row(question: Question, secrets: Secrets) -> None:
    for name in ("columns", "options", "outcome", "outcome_fault"):
        if value := getattr(question, name):
            setattr(question, name, secrets.hide(value))
