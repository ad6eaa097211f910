"""Writes a study's folder without running a model, for tests and benchmarks of what reads one."""

import json

from hermes_backsearch.backtest.episode.result import Result
from hermes_backsearch.backtest.models.endings import ending
from hermes_backsearch.backtest.options.sets import QuestionOptions
from hermes_backsearch.backtest.options.values import Shard
from hermes_backsearch.backtest.questions.reader import read_questions
from hermes_backsearch.backtest.study.definition import Definition
from hermes_backsearch.backtest.study.folder import Folder
from hermes_backsearch.pinning.findings import finding

from .articles import CUTOFF


def exchange(tool, arguments, result):
    call = {"id": "1", "type": "function", "function": {"name": tool, "arguments": json.dumps(arguments)}}
    shown = json.dumps({"success": True, **result})
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": shown},
    ]


def write_study(path, questions_file, episode, shards=1, options=None, **defining):
    """Write a study.

    `episode(question, rollout)` gives a probability, a result's fields, or ... if it has not run.
    """
    questions = read_questions(
        (options or QuestionOptions(as_of=CUTOFF)).but(questions=[questions_file])
    ).questions
    usual = {"model": "scripted", "provider": "custom", "prompt": "P", "closed_book": False, "rollouts": 1}
    definition = Definition(
        **usual | defining, service="https://archive.example", settings={}, questions=questions
    )
    keys = [(question, rollout) for question in questions for rollout in range(definition.rollouts)]
    for number in range(shards):
        with Folder(path).writing(definition, Shard(number, shards)) as append:
            for question, rollout in keys[number::shards]:
                given = episode(question, rollout)
                if isinstance(given, dict):
                    append(_result(question, rollout, given))
                elif given is not ...:
                    append(_result(question, rollout, {"forecast": given}))
    return path


def ended(code, **details):
    """Return the fields of a result that came to the ending with this code."""
    end = ending(code, **details)
    return {"forecast": None, "stop": end.stop, "reasons": [end.fault], "reason_codes": [code]}


def warned(code, **details):
    """Return the fields of a result that has the audit's warning with this code."""
    return {"warnings": [finding(code, **details).sentence], "warning_codes": [code]}


def _result(question, rollout, fields):
    forecast, stop = fields.get("forecast", 0.5), "answered"
    if fields.get("reasons"):
        stop = "failed"
    elif forecast is None:
        stop = "no_answer"
    return Result(
        **{"id": question.id, "rollout": rollout, "as_of": question.as_of, "question": question.question}
        | {"type": question.type, "forecast": forecast, "stop": stop, "asked_again": 0}
        | {"probability": forecast if question.type == "binary" else None}
        | {"answer": "An invented answer.", "reasoning": "", "messages": []}
        | {"clean": not fields.get("reasons"), "reasons": [], "warnings": [], "model": "scripted"}
        | {"input_tokens": 1000, "output_tokens": 100, "billed_searches": 1, "billed_fetches": 2}
        | {"session_id": "episode-1", "columns": question.columns, "finished": "2026-06-01T00:00:00"}
        | fields
    )
