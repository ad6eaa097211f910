"""Opens studies for scoring, and joins any resolutions and prices to them. Their folders are only read."""

import shlex
from bisect import bisect_right
from collections import Counter, defaultdict
from datetime import date
from pathlib import Path

from ...archive.base.text import clip, counting
from ...archive.host.hermes import our_command
from ..answers import answer_type
from ..episode.result import Result
from ..episode.secrets import Secrets
from ..options.sets import ScoreOptions
from ..questions.errors import Fault, StudyError, listing, refuse, unusable
from ..questions.prices import Price, read_prices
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
    if options.crowd:
        _join_prices(studies, read_prices(options.crowd, options.encoding), options.crowd)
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


def _join_prices(studies: list[Study], histories: dict[str, list[Price]], path: Path) -> None:
    """Make each item's crowd the last price by the end of its cutoff day, in place of any that it had."""
    for study in studies:
        study.has_price_history = True
        for item in study.items:
            item.question.crowd = None
        for name, items in _by_name_in(histories, study, path).items():
            for item in items:
                if price := _last_by(histories[name], item.question.as_of):
                    item.price, item.question.crowd = price, price.price


def _by_name_in(histories: dict[str, list[Price]], study: Study, path: Path) -> dict[str, list[Item]]:
    """Group a study's items by the id that the history has for them. Raise StudyError if it cannot."""
    candidates = [item for item in study.items if item.could_have_a_market]
    if not candidates:
        raise unusable(path, f"a price is the chance of Yes, and {study.name} has no yes/no market")
    found = defaultdict(list)
    for item in candidates:
        for name in item.question.names:
            if name in histories:
                found[name].append(item)
                break
    if not found:
        theirs, ours = clip(next(iter(histories)), 60), clip(candidates[0].question.group, 60)
        raise unusable(path, f"none of its ids, such as {theirs}, is an id of {study.name}, such as {ours}")
    for name, items in found.items():
        # ForecastBench's ids recur between its sources.
        by_source = {item.question.text_in("source"): item for item in items if item.question.kind}
        if len(by_source) > 1:
            whole_ids = " or ".join(item.question.id for item in by_source.values())
            raise unusable(path, f"{name} stands for markets of several sources; write it as {whole_ids}")
    return found


def _last_by(history: list[Price], day: date) -> Price | None:
    known = bisect_right(history, day, key=lambda price: price.time.date())
    return history[known - 1] if known else None
