"""Writes a study's folder without running a model, for tests and benchmarks of what reads one."""

import json

from hermes_backsearch.backtest.definition import Definition
from hermes_backsearch.backtest.files.questions import ReadOptions, read_questions
from hermes_backsearch.backtest.folder import Folder, Shard
from hermes_backsearch.backtest.result import Result

from .articles import CUTOFF


def exchange(tool, arguments, result):
    call = {"id": "1", "type": "function", "function": {"name": tool, "arguments": json.dumps(arguments)}}
    shown = json.dumps({"success": True, **result})
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": shown},
    ]


def write_study(path, questions_file, episode, shards=1, **defining):
    """`episode(question, rollout)` gives a probability, a result's fields, or ... if it has not run."""
    questions = read_questions(questions_file, ReadOptions(CUTOFF)).questions
    usual = {"model": "scripted", "provider": "custom", "prompt": "P", "closed_book": False, "rollouts": 1}
    definition = Definition(
        **usual | defining, service="https://archive.example", settings={}, questions=questions
    )
    keys = [(question, rollout) for question in questions for rollout in range(definition.rollouts)]
    for number in range(shards):
        with Folder(path).writing(definition, Shard(number, shards)) as append:
            for question, rollout in keys[number::shards]:
                if (given := episode(question, rollout)) is not ...:
                    append(
                        _result(question, rollout, given if isinstance(given, dict) else {"forecast": given})
                    )
    return path


def _result(question, rollout, fields):
    forecast = fields.get("forecast", 0.5)
    stop = "failed" if fields.get("reasons") else "no_answer" if forecast is None else "answered"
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
