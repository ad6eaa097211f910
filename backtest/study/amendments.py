"""What a later run may change in a study, and how each change is put on record.

Questions, rollouts, outcomes and crowds may be added. The model's address and model_cutoff may change. A
question, or its known outcome or crowd, changes only in an amendment. Anything else makes another study.
"""

from datetime import date
from typing import Any, NamedTuple

from ...archive.base.dates import today
from ...archive.base.text import clip
from ...pinning.models import Training
from ..episode.secrets import is_written_form_of
from ..questions.question import Question
from .definition import VOID, Amendment, Definition, KeptAmendment, SettingChange, ValueChange

_MAX_VALUE_CHARS = 60
_WHAT_IS_ASKED = {
    "as_of": "the cutoff of",
    "message": "question",
    "type": "the type of",
    "chain": "the chain of",
}
_MOVED = "the model was asked at more than one address, and study.json lists them under changes"


class QuestionChange(NamedTuple):
    old: Question | None
    new: Question | None
    words: str


def differences_in_words(held: Definition, wanted: Definition) -> list[str]:
    allowed = {"address", "model_cutoff"}
    if not held.model_settings.api:  # then it has no record of what Hermes's config added
        allowed |= {"extra_body", "max_tokens"}
    differences = held.differences(wanted)
    return [_difference(name, *values) for name, values in differences.items() if name not in allowed]


def question_changes(held: Definition, wanted: Definition) -> list[QuestionChange]:
    """Find the questions that have changed or are gone. Adding one is no change, except inside a chain."""
    changes = []
    unmatched = {question.identity: question for question in wanted.questions}
    cutoffs = dict(question.identity for question in wanted.questions)
    for old in held.questions:
        name, _ = old.identity
        if new := unmatched.pop(old.identity, None):
            changes += [QuestionChange(old, new, words) for words in _changes_to_one(old, new)]
        elif name in cutoffs:
            words = _difference(f"the cutoff of {name}", str(old.as_of), str(cutoffs[name]))
            changes.append(QuestionChange(old, None, words))
        else:
            words = f"question {old.id} ({clip(old.question, 60)}) is changed or gone"
            changes.append(QuestionChange(old, None, words))

    chain_ends = {each.chain: each.as_of for each in sorted(held.questions, key=lambda each: each.as_of)}
    for new in unmatched.values():
        end = chain_ends.get(new.chain, date.min)
        if new.chain and new.as_of < end:
            words = f"the chain {new.chain} has reached {end}, so {new.as_of} cannot be added before it"
            changes.append(QuestionChange(None, new, words))
    return changes


def _value_changes(held: Definition, wanted: Definition) -> tuple[list[ValueChange], list[ValueChange]]:
    """Find the known outcomes, and crowds, that `wanted` replaces. Dropping a question first hides none."""
    known = held.known_questions()
    outcomes, crowds = [], []
    for new in wanted.questions:
        old = known.get(new.id, new)
        if old.is_settled and not _have_one_outcome(old, new):
            outcomes.append(ValueChange(id=new.id, before=_recorded(old), after=_recorded(new)))
        if old.crowd not in (None, new.crowd):
            crowds.append(ValueChange(id=new.id, before=old.crowd, after=new.crowd))
    return outcomes, crowds


def lend_ids(held: Definition, questions: list[Question]) -> None:
    """Let a question keep the id that it has in the study when it gains a second cutoff."""
    ids = {question.identity: question.id for question in held.questions}
    for question in questions:
        question.id = ids.get(question.identity, question.id)


def lend_what_is_known(held: Definition, questions: list[Question]) -> None:
    """Give a question the outcome and the crowd that the study has and it lacks, unless it is reworded."""
    known = held.known_questions()
    for question in questions:
        old = known.get(question.id)
        if not old or old.type != question.type or not is_written_form_of(old.message, question.message):
            continue
        if old.is_settled and not question.is_settled:
            question.resolve(old.outcome, is_void=old.is_void)
            question.end_by(old.ended_at)
        if old.crowd is not None and old.as_of == question.as_of and question.crowd in (None, old.crowd):
            question.crowd, question.crowd_at, question.has_undated_price = old.crowd, old.crowd_at, False


def go_on_from(held: Definition, wanted: Definition) -> Amendment | None:
    """Give `wanted` the history of `held`, and add its own changes. Return the amendment that it makes."""
    wanted.rollouts = max(wanted.rollouts, held.rollouts)
    wanted.kept_shards = held.kept_shards
    if not wanted.dropped_share and wanted.known_questions().keys() <= held.known_questions().keys():
        wanted.dropped_share = held.dropped_share  # none of those that --resolved dropped has come back
    wanted.amendments, wanted.changes = list(held.amendments), list(held.changes)
    warnings = [*held.warnings, *wanted.warnings]
    if held.code_digest not in (None, wanted.code_digest):
        warnings.append(f"your own code was edited before the run of {today()}, so its episodes may differ")
    if "address" in held.differences(wanted):
        _record_move(held, wanted)
        warnings.append(_MOVED)
    if held.model_cutoff != wanted.model_cutoff:
        warnings += _record_model_cutoff(held, wanted)
    wanted.warnings = list(dict.fromkeys(warnings))

    changes = question_changes(held, wanted)
    outcomes, crowds = _value_changes(held, wanted)
    _set_revisions(held, wanted, changes)
    if not (changes or outcomes or crowds):
        return None
    revisions = {question.id: question.revision for question in wanted.questions}
    before = [old for old in held.questions if revisions.get(old.id) != old.revision]
    redone = [old.id for old in before if old.id in revisions]
    dropped = [old.id for old in before if old.id not in revisions]
    amendment = KeptAmendment(
        day=today(), redone=redone, dropped=dropped, outcomes=outcomes, crowds=crowds, before=before
    )
    wanted.amendments.append(amendment)
    return amendment


def _record_move(held: Definition, wanted: Definition) -> None:
    """Record each address once, since shards with servers of their own take turns to write study.json."""
    before, after = held.model_settings.endpoint, wanted.model_settings.endpoint
    if not any(change.name == "endpoint" and change.after == after for change in held.changes):
        wanted.changes.append(SettingChange(day=today(), name="endpoint", before=before, after=after))


def _record_model_cutoff(held: Definition, wanted: Definition) -> list[str]:
    """Record the new value. Return a warning if it changes which of the questions count."""
    before, after = held.model_cutoff, wanted.model_cutoff
    wanted.changes.append(SettingChange(day=today(), name="model_cutoff", before=before, after=after))
    days = {question.as_of for question in held.questions}
    if all(Training(before).is_past(day) == Training(after).is_past(day) for day in days):
        return []
    return [
        f"model_cutoff was changed to {after} on {today()}, which changes the episodes that count: "
        "those with a cutoff before model_cutoff are left out"
    ]


def _set_revisions(held: Definition, wanted: Definition, changes: list[QuestionChange]) -> None:
    """Raise the revision of each question that has changed, and of the later days of its chain."""
    first_changes: dict[str | None, date] = {}
    for change in changes:
        for question in (change.old, change.new):
            if question and question.chain:
                first = first_changes.get(question.chain, date.max)
                first_changes[question.chain] = min(first, question.as_of)

    # A question that comes back unchanged keeps its results, so dropping it earns no second try.
    known = held.known_questions()
    for question in wanted.questions:
        old = known.get(question.id)
        if old is None:
            question.revision = 0
        elif _changes_to_one(old, question) or question.as_of > first_changes.get(question.chain, date.max):
            question.revision = old.revision + 1
        else:
            question.revision = old.revision


def _changes_to_one(old: Question, new: Question) -> list[str]:
    return [
        _difference(f"{label} {old.id}", getattr(old, name), getattr(new, name))
        for name, label in _WHAT_IS_ASKED.items()
        if getattr(old, name) != getattr(new, name)
    ]


def _have_one_outcome(old: Question, new: Question) -> bool:
    if isinstance(old.outcome, list) and isinstance(new.outcome, list):
        return set(old.outcome) == set(new.outcome)
    return (old.outcome, old.is_void) == (new.outcome, new.is_void)


def _recorded(question: Question) -> Any:
    return VOID if question.is_void else question.outcome


def _difference(name: str, old: object, new: object) -> str:
    """Say how a value has changed. Long values are shown from just before they part."""
    if max(len(str(old)), len(str(new))) > _MAX_VALUE_CHARS:
        old, new = str(old), str(new)
        parting = next((n for n, char in enumerate(old) if new[n : n + 1] != char), len(old))
        start = max(0, parting - 20)
        old, new = clip(old[start:], _MAX_VALUE_CHARS), clip(new[start:], _MAX_VALUE_CHARS)
    return f"{name} was {old!r} and is {new!r}"
