"""Opens studies for scoring, and joins any resolutions and prices to them. Their folders are only read."""

import shlex
from collections import Counter
from pathlib import Path

from ...archive.base.text import clip, counting
from ...archive.host.hermes import our_command
from ..answers import answer_type
from ..episode.result import Result
from ..episode.secrets import Secrets
from ..options.sets import ScoreOptions
from ..questions.errors import Fault, StudyError, listing, refuse, unusable
from ..questions.price_file import PriceFile, Roles, read_price_file
from ..questions.price_names import check_roles, why_unmatched
from ..questions.prices import Histories
from ..questions.question import Question, check_column
from ..questions.resolutions import Contradiction, apply_resolutions
from ..study.definition import Definition
from ..study.folder import Entry, Folder, Key, current_entries
from .items import Item, Study

_TRIED_AGAIN = "the model was given another try after no answer, and only its first try counts"
_NAMES_ADDED = "--resolutions added other names to an outcome that the study holds"
_CONTRADICTIONS_SHOWN = 5


def open_studies(paths: list[Path], options: ScoreOptions) -> list[Study]:
    secrets = Secrets()
    names = [path.resolve().name for path in paths]
    studies = []
    for path, name in zip(paths, names, strict=True):
        is_ambiguous = names.count(name) > 1
        studies.append(_open(path, str(path) if is_ambiguous else name, options, secrets))
    if files := [read_price_file(path, options.encoding, options.column) for path in options.crowd]:
        for study in studies:
            _join_prices(study, files, options.column)
    return studies


def _open(path: Path, name: str, options: ScoreOptions, secrets: Secrets) -> Study:
    folder = Folder(path)
    definition, attempts = folder.definition(), folder.attempts()
    for flag, column in (("--cluster", options.cluster), ("--by", options.by)):
        if column:
            check_column(definition.questions, column, flag)

    warnings = Counter(definition.warnings)
    if options.resolutions:
        warnings += _fill_in_outcomes(path, definition.questions, options)
    _refuse_unreadable_outcomes(path, definition.questions)

    entries, results = current_entries(definition, attempts), [entry.result for entry in attempts]
    for result in results:
        # A secret may have been stored before it was known to be one.
        result.reasons, result.warnings = secrets.hide([result.reasons, result.warnings])
        if definition.closed_book:
            result.drop_warning("no_evidence")
        if _is_a_second_try(result, entries):
            warnings[_TRIED_AGAIN] += 1
    items = _items(definition, entries, options.cluster)
    return Study(folder, name, definition, items, results, warnings, secrets)


def _items(definition: Definition, entries: dict[Key, Entry], cluster_column: str | None) -> list[Item]:
    typed = [(question, answer_type(question)) for question in definition.questions]
    pools = {(question.type, its_type.pool) for question, its_type in typed}
    pools_in_type = Counter(name for name, _ in pools)
    items = []
    for question, its_type in typed:
        keys = [(question.id, rollout) for rollout in range(definition.rollouts)]
        pool = its_type.pool if pools_in_type[question.type] > 1 else question.type
        item = Item(question, its_type, pool, [entries[key] for key in keys if key in entries], [])
        item.forecasts = [each for each in map(item.counted_as, item.results) if each is not None]
        item.cluster_column = cluster_column
        items.append(item)
    return items


def _is_a_second_try(result: Result, entries: dict[Key, Entry]) -> bool:
    """Tell whether an attempt came after one in which the model gave no answer, which is final."""
    if not (entry := entries.get((result.id, result.rollout))):
        return False
    first = entry.result
    return (
        first.stop == "no_answer" and first.revision == result.revision and first.finished < result.finished
    )


def _fill_in_outcomes(path: Path, questions: list[Question], options: ScoreOptions) -> Counter[str]:
    """Settle the questions that have no outcome, and return any warnings. Refuse to change an outcome."""
    applied = apply_resolutions(options.resolutions, questions, options.encoding)
    changes = []
    for contradiction in applied.contradictions:
        if _only_adds_names(contradiction):
            applied.warnings[_NAMES_ADDED] += 1
        else:
            changes.append(_change_in_words(contradiction))
    if not changes:
        return applied.warnings

    step = ["run", str(path), "--out", str(path)]
    for file in options.resolutions:
        step += ["--resolutions", str(file)]
    if options.encoding:
        step += ["--encoding", options.encoding]
    head = f"--resolutions contradicts {counting(len(changes), 'outcome')} that {path} holds:"
    raise StudyError(
        f"{listing(head, changes, _CONTRADICTIONS_SHOWN)}\n"
        "An outcome changes only on the record. If the file is right, amend the study, which costs nothing:\n"
        f"  {our_command()} {shlex.join(step)} --amend"
    )


def _only_adds_names(contradiction: Contradiction) -> bool:
    """Tell whether a text outcome keeps every name that it had, as when a near miss is added to it."""
    question, old_names = contradiction.question, contradiction.old_outcome
    if question.type != "text" or not old_names or not question.outcome:
        return False
    return set(old_names) <= set(question.outcome)


def _change_in_words(contradiction: Contradiction) -> str:
    question = contradiction.question

    def in_words(outcome: object) -> str:
        return "void" if outcome is None else clip(answer_type(question).outcome_in_words(outcome), 40)

    old, new = in_words(contradiction.old_outcome), in_words(question.outcome)
    return f"{clip(question.id, 60)} is {old} in the study, and {new} in {contradiction.place}"


def _refuse_unreadable_outcomes(path: Path, questions: list[Question]) -> None:
    cure = "correct the file and run the study again, or give --resolutions"
    faults = [
        Fault(f"question {question.id}", question.type, f"{question.outcome_fault}; {cure}")
        for question in questions
        if question.outcome_fault
    ]
    refuse(path, faults)


def _join_prices(study: Study, files: list[PriceFile], roles: Roles) -> None:
    """Make each item's crowd its price at the cutoff, in place of any that it had."""
    markets = [item for item in study.items if item.could_have_a_market]
    if not markets:
        raise unusable(files[0].path, f"a price is the chance of Yes, and {study.name} has no yes/no market")
    questions = study.definition.questions
    check_roles(roles, files, questions)
    histories = Histories(questions, roles)
    # A glob also gives the files of markets that a sample left out.
    unused = [file for file in files if not histories.add(file)]
    if len(unused) == len(files):
        raise unusable(files[0].path, why_unmatched(files[0], study.name, markets[0].question))
    if unused:
        study.warnings[f"files of --crowd name no question, such as {unused[0].path.name}"] = len(unused)

    study.has_price_history = True
    for question in questions:
        question.crowd, question.crowd_at = None, None
    for item in markets:
        if price := histories.crowd_of(item.question):
            item.question.crowd_at, item.question.crowd = price
