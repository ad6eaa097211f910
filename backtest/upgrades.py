"""Reads what earlier formats wrote in a study's folder."""

import re
from contextlib import suppress
from typing import Any

from .answers import answer_type
from .answers.interface import AnswerFormat, UnreadableError
from .definition import FORMAT_VERSION, Definition
from .files.earlier import read_outcomes_of_format_1
from .result import OUTGREW
from .secrets import Secrets

_TEXT_DEFAULT = re.compile(r" ?\((?:([^()]*), )?default (?!(?:[-\d.e]+|True|False)\)$).*\)$", re.DOTALL)


def definition_in(written: dict[str, Any]) -> Definition:
    definition = Definition.model_validate(written)
    if definition.format == FORMAT_VERSION:
        return definition
    definition.first_format = 2 if definition.model_settings else 1
    if definition.format == 1:
        definition.instructions = {"binary": definition.prompt}
        read_outcomes_of_format_1(definition.questions)
    for question in definition.questions:
        question.unchecked = ["opens"] if "days_before" in question.columns else []
    for tool in definition.tools:
        _drop_text_defaults(tool["parameters"])
    if settings := definition.model_settings:
        hidden = Secrets().hide_settings(settings.extra_body)
        definition.model_settings = settings.model_copy(update={"extra_body": hidden})
    return definition


def result_in(line: dict[str, Any]) -> dict[str, Any]:
    """A line of results.jsonl with the keys that it lacks."""
    if "calls" in line:
        return line
    line = line if "stop" in line else _from_format_1(line)
    roles = [message["role"] for message in line.get("messages", ())]
    # A first request that was refused as too long was put down to the model.
    was_refused = OUTGREW in line["reasons"] and "assistant" not in roles and not line["output_tokens"]
    return line | {"calls": roles.count("tool"), "stop": "failed" if was_refused else line["stop"]}


def _from_format_1(line: dict[str, Any]) -> dict[str, Any]:
    probability, warnings = line["probability"], line["warnings"]
    is_models_doing = line["clean"] or line["reasons"][0].startswith("the model gave no answer")
    stop = "failed" if not is_models_doing else "no_answer" if probability is None else "answered"
    certain = None
    with suppress(UnreadableError):
        certain = answer_type(AnswerFormat()).read(line["answer"] or "")
    if probability is not None and certain != probability:
        warnings = [
            *warnings,
            "an earlier version read a probability that the answer does not give for certain",
        ]
    return line | {
        "type": "binary",
        "forecast": probability,
        "stop": stop,
        "asked_again": 0,
        "warnings": warnings,
    }


def _drop_text_defaults(schema: dict[str, Any]) -> None:
    """Format 2 put a parameter's default in its description, though it may be a key."""
    if "description" in schema:
        text = _TEXT_DEFAULT.sub(
            lambda hints: f" ({hints[1]})" if hints[1] else "", schema.pop("description")
        )
        schema |= {"description": text.strip()} if text.strip() else {}
    for inner in (*schema.get("properties", {}).values(), *filter(None, [schema.get("items")])):
        _drop_text_defaults(inner)
