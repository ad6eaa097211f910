"""Gives today's form to what earlier releases wrote in a study's folder. No other module knows of formats.

The headings and sentences here are those of released versions, so they never change.
"""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from functools import lru_cache
from pathlib import Path
from typing import Any

from ...pinning.models import Training
from ..answers import answer_type
from ..answers.binary import yes_or_no
from ..answers.formats import is_a_type, type_named
from ..answers.interface import AnswerFormat, UnreadableError, VoidError
from ..episode.secrets import Secrets
from ..questions.cells import FileRow, options_in
from ..questions.errors import RowError
from ..questions.headings import layout_of
from ..questions.lifetimes import Lifetime, last_instant, read_lifetimes
from ..questions.moments import Moment, read_moments
from ..questions.outcomes import read_outcome
from ..questions.publishers import publisher_of
from ..questions.publishers.forecastbench import frozen_at
from ..questions.question import Question
from ..questions.selection import why_skipped
from .definition import FORMAT_VERSION, Definition

_TEXT_DEFAULT = re.compile(r" ?\((?:([^()]*), )?default (?!(?:[-\d.e]+|True|False)\)$).*\)$", re.DOTALL)

_OUTCOME_HEADINGS = ("outcome", "resolution", "resolved_to", "ground_truth", "answer")
_TYPE_HEADINGS = ("type", "question_type", "choice_type", "outcome_type", "market_type")
_NUMBER_HEADINGS = ("lower_bound", "upper_bound", "range_min", "range_max", "unit_of_measure")
# A small number, a word or a link. Most cells are one, and trying every form of date on them is slow.
_PLAINLY_NO_TIME = re.compile(r"-?\d{0,7}(?:\.\d+)?|\D+|https?://\S+")
_NO_TIMES = ("not_a_date", "day_number")
_UNCERTAIN = "an earlier version read a probability that the answer does not give for certain"

# Each code, with a pattern for the start of its sentence. The first that matches counts.
_SENTENCES = {
    "declined": "the model declined",
    "out_of_tokens": "the model ran out of tokens",
    "said_nothing": "the model said nothing",
    "repeated_itself": "the model kept repeating",
    "context_outgrown": "the conversation outgrew",
    "call_as_text": "the model wrote a tool call as text",
    "call_malformed": "the model (?:wrote arguments|went on making tool calls)",
    "too_many_requests": "the model gave no answer in",
    "trainers_limit": "the model reached its trainer's limit",
    "provider_key_rejected": "the model's provider failed: HTTP 401|The model's provider refused the key",
    "provider_balance_empty": "the model's provider failed: HTTP 402",
    "provider_rate_limited": "the model's provider failed: HTTP 429",
    "provider_failed": "the model's provider failed",
    "model_not_asked": "the model could not be asked|Hermes (?:failed|cannot reach)",
    "user_tool_raised": r"your tool \S+ raised",
    "user_result_unshowable": r"your tool \S+ returned",
    "user_answer_raised": r"your \S+ raised",
    "user_call_not_recorded": "the call .* is not in the recording",
    "time_limit": "the time limit of",
    "bill_limit": r"The limit of \d+ billed",
    "run_stopped": "the run was stopped",
    "interrupted": "it was interrupted",
    "unanswered": "a turn did not run to its answer",
    "no_turn": "no turn was recorded",
    "turn_unended": "a turn (?:began, but|has no end row)",
    "turn_unstarted": "a turn (?:ended, but|has no start row)",
    "calls_lost": "calls to backsearch or backfetch are not recorded",
    "store_failed": "the store failed",
    "model_browses": r"\S+ searches today's web",
    "trained_past_cutoff": r"\S+ was trained until",
    "partial_answer": "evidence was missed: a search got a partial",
    "undated_records": "evidence was missed: a call was left empty",
    "pages_failed": r"evidence was missed: \d+ pages failed",
    "other_corpus": "evidence was missed: hits came from another corpus",
    "all_rejected": "evidence was missed: the service rejected every",
    "before_archive": "evidence was missed: the pin is before",
    "other_tools_used": r"tools that the \w+ cannot vouch for",
    "user_tool_used": "your own tool",
    "user_result_cut": "a result of your own tool",
    "model_unrecorded": "the model was not recorded",
    "training_unknown": "the training cutoff of .* is unknown",
    "training_ignored": "the training cutoff of .* was ignored",
    "released_late": r"\S+ was released on",
    "answered_on_retry": "a request failed, and was answered",
    "replay_fallback": "requests were replayed from",
    "pages_unread": "pages could not be read",
    "early_pin": "the pin is before the news archive starts",
    "no_evidence": "no evidence was delivered",
    "call_ids_repeated": "the provider gave several tool calls the same id",
    "probability_uncertain": _UNCERTAIN,
}
_FAILED_REQUESTS = re.compile(r"evidence was missed: (\w+) \(\d+\)")


def definition_in(written: dict[str, Any], results: Sequence[Path]) -> Definition:
    """Return the definition that a study.json of any format so far holds. `results` are beside it."""
    version = written["format"]
    if version == FORMAT_VERSION:
        return Definition.model_validate(written)

    # A study that was begun in format 1 has no settings of its model, even if a later release resumed it.
    today = {"format": FORMAT_VERSION, "model_settings": written.get("model_settings") or {}}
    definition = Definition.model_validate(written | today)
    if version < 2:
        _to_format_2(definition)
    if version < 3:
        _to_format_3(definition)
    if version < 4:
        _to_format_4(definition, has_shards=any(path.name != "results.jsonl" for path in results))
    _to_format_5(definition, _first_format(written, results))
    return definition


def result_in(line: dict[str, Any]) -> dict[str, Any]:
    """Return a line of results.jsonl with the keys that it lacks. Releases may share one file."""
    if "stop" not in line:
        line = _with_stop(line)
    if "reason_codes" not in line:
        line = line | {
            "reason_codes": _reason_codes(line["reasons"]),
            "warning_codes": [_code_of(warning) or "unknown" for warning in line["warnings"]],
        }
    if "calls" not in line:
        line = _with_calls(line)
    return line


def _to_format_2(definition: Definition) -> None:
    """Read the outcomes, which format 1 left in their columns. It asked every question as yes/no."""
    definition.instructions = {"binary": definition.prompt}
    rows = [FileRow("", question.columns) for question in definition.questions]
    for question, row in zip(definition.questions, rows, strict=True):
        if not _is_yes_or_no(row):
            question.is_void = True
        elif yes_or_no(row.get("resolved")) != 0:  # ForecastBench gives an open market's price as its outcome
            try:
                question.outcome = read_outcome(row.get(*_OUTCOME_HEADINGS), question)
            except VoidError:
                question.is_void = True
            except ValueError as error:
                question.outcome_fault = str(error)


def _is_yes_or_no(row: FileRow) -> bool:
    types = [row.get(heading) for heading in _TYPE_HEADINGS]
    named = {type_named(each) for each in types if is_a_type(each) and each != "single"}
    try:
        options = sorted(str(each).strip().lower() for each in options_in(row.get("options", "outcomes")))
    except ValueError:
        return True
    if options:
        return options == ["no", "yes"]
    if named:
        return "binary" in named
    return row.get(*_NUMBER_HEADINGS) is None


def _to_format_3(definition: Definition) -> None:
    for question in definition.questions:
        if "days_before" in question.columns:
            question.unchecked = ["opens"]
    for tool in definition.tools:
        _drop_text_defaults(tool["parameters"])
    settings = definition.model_settings
    hidden = Secrets().hide_settings(settings.extra_body)
    definition.model_settings = settings.model_copy(update={"extra_body": hidden})


def _drop_text_defaults(schema: dict[str, Any]) -> None:
    """Take a parameter's default out of its description, where format 2 put it although it may be a key."""

    def other_hints(match: re.Match[str]) -> str:
        return f" ({match[1]})" if match[1] else ""

    if description := _TEXT_DEFAULT.sub(other_hints, schema.pop("description", "")).strip():
        schema["description"] = description
    for inner in schema.get("properties", {}).values():
        _drop_text_defaults(inner)
    if "items" in schema:
        _drop_text_defaults(schema["items"])


def _to_format_4(definition: Definition, *, has_shards: bool) -> None:
    for question, lifetime in zip(definition.questions, _lifetimes(definition.questions), strict=True):
        for name, value in lifetime.closing_fields().items():
            setattr(question, name, value)
    if has_shards:
        # Episodes were dealt out to the shards in turn, in the order of the file.
        names = dict.fromkeys(question.chain or question.id for question in definition.questions)
        for place, name in enumerate(names):
            first = place * definition.rollouts
            definition.kept_shards[name] = list(range(first, first + definition.rollouts))


def _to_format_5(definition: Definition, first_format: int) -> None:
    questions = definition.every_question()
    for question, lifetime in zip(questions, _lifetimes(questions), strict=True):
        question.ended_at = lifetime.ended_at
        if isinstance(question.closes, date):  # its column may have had a heading that the user named
            question.end_by(last_instant(Moment(question.closes)))
        if question.kind == "market":  # ForecastBench's rows keep their own cutoff
            question.crowd_at = frozen_at(FileRow("", question.columns))
        elif question.crowd is not None and not _has_its_own_cutoff(question, lifetime, first_format):
            question.crowd, question.has_undated_price = None, True

    training, corpus = Training(definition.model_cutoff), definition.settings.get("corpus", ())
    for question in definition.questions:
        if why := why_skipped(question.as_of, training, corpus, not definition.closed_book):
            definition.skipped[question.id] = why


def _lifetimes(questions: list[Question]) -> list[Lifetime]:
    rows = [FileRow("", question.columns) for question in questions]
    return read_lifetimes(rows, layout_of(rows, publisher_of(rows)))[0]


def _first_format(written: dict[str, Any], results: Sequence[Path]) -> int:
    """Return the earliest format that a study may have had. A migration kept only indirect signs of it."""
    formats = [written["format"], written.get("first_format") or written["format"]]
    if written["settings"].get("max_lookups") is None:
        formats.append(3)  # that was the default before format 4, and a control inherits it
    for path in results:
        with path.open("rb") as file, suppress(ValueError):  # a line may be torn
            keys = json.loads(file.readline())
            formats += [old for old, key in ((2, "calls"), (3, "reason_codes")) if key not in keys]
    return int(min(formats))


def _has_its_own_cutoff(question: Question, lifetime: Lifetime, first_format: int) -> bool:
    """Tell whether a question with a crowd is known to have its row's cutoff, and not that of a flag."""
    if first_format >= 4:  # which gave any other no crowd
        return True
    if first_format < 3 or question.unchecked or question.columns.keys() & {"days_before", "days_after_open"}:
        return False
    # In format 3, --as-of left no trace on a row that had an opening and a settling time.
    cells = [value for value in question.columns.values() if isinstance(value, str | int | float)]
    times = [cell for cell in map(str, cells) if _could_be_a_time(cell)]
    if isinstance(lifetime.closes, Moment):
        return len(times) < 3
    return len(times) < 2


def _could_be_a_time(cell: str) -> bool:
    if _PLAINLY_NO_TIME.fullmatch(cell):
        return False
    (time,) = read_moments([cell], "time")
    return isinstance(time, Moment) or (isinstance(time, RowError) and time.kind not in _NO_TIMES)


def _with_stop(line: dict[str, Any]) -> dict[str, Any]:
    probability, warnings = line["probability"], line["warnings"]
    if not line["clean"] and _code_of(line["reasons"][0]) != "too_many_requests":
        stop = "failed"
    elif probability is None:
        stop = "no_answer"
    else:
        stop = "answered"
    if probability is not None and probability != _certain_probability(line["answer"] or ""):
        warnings = [*warnings, _UNCERTAIN]
    return line | {
        "type": "binary",
        "forecast": probability,
        "stop": stop,
        "asked_again": 0,
        "warnings": warnings,
    }


def _certain_probability(answer: str) -> Any:
    try:
        return answer_type(AnswerFormat()).read(answer)
    except UnreadableError:
        return None


def _with_calls(line: dict[str, Any]) -> dict[str, Any]:
    roles = [message.get("role") for message in line.get("messages", ())]
    line = line | {"calls": roles.count("tool")}
    # A first request that was refused as too long was put down to the model.
    if "context_outgrown" in line["reason_codes"] and "assistant" not in roles and not line["output_tokens"]:
        codes = [code.replace("context_outgrown", "question_too_long") for code in line["reason_codes"]]
        return line | {"stop": "failed", "reason_codes": codes}
    return line


def _reason_codes(reasons: list[str]) -> list[str]:
    """Return the codes. The archive's own words get that of the failed requests beside them."""
    failures = (_FAILED_REQUESTS.match(reason) for reason in reasons)
    fallback = next((failure[1] for failure in failures if failure), "unknown")
    return [_code_of(reason) or fallback for reason in reasons]


@lru_cache(maxsize=1024)
def _code_of(sentence: str) -> str | None:
    if failed := _FAILED_REQUESTS.match(sentence):
        return failed[1]
    for code, start in _SENTENCES.items():
        if re.match(start, sentence):
            return code
    return None
