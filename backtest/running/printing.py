"""What `run` prints before it starts and after it ends."""

import json
import shlex
from collections import Counter
from statistics import fmean

from ...archive.base.text import counting
from ...archive.terminal import counted, table
from ..advice import REPLAY_STOPPED, evidence_in_words
from ..errors import listing
from ..result import Cost
from . import chains
from .plan import Plan
from .runner import Totals


def plan_in_words(plan: Plan, workers: int) -> str:
    study, shard, tasks, remaining = plan.definition, plan.shard, plan.tasks, len(plan.remaining)
    days = sorted({task.question.as_of for task in tasks})
    span = f"{len(days)}, from {days[0]} to {days[-1]}" if len(days) > 1 else "".join(map(str, days))
    part = f", shard {shard.number} of {shard.of}" if shard.of > 1 else ""
    evidence = f"replayed from {plan.original.path}" if plan.original else study.service
    settings = (
        study.model_settings.model_dump(exclude={"requested_provider", "api"}) if study.model_settings else {}
    )
    shown = {name: value for name, value in settings.items() if value not in (None, {})}
    rows = {
        "study": f"{plan.folder.path}{part}",
        "model": f"{study.model} ({study.provider})",
        "endpoint": shown.pop("endpoint", ""),
        "settings": ", ".join(f"{name} {json.dumps(value)}" for name, value in shown.items()),
        "evidence": "none: closed book" if study.closed_book else evidence,
        "your tools": ", ".join(schema["name"] for schema in study.tools),
        "types": counted(Counter(question.type for question in study.questions)),
        "columns": ", ".join(f"{role}={'+'.join(names)}" for role, names in plan.file.roles.items()),
        "hidden": ", ".join(plan.file.hidden) + " (the model never sees these)" * bool(plan.file.hidden),
        "chains": _chains(plan) if study.carry else "",
        "cutoffs": span or "none",
        "episodes": f"{len(tasks) + plan.skipped.total()} (rollouts {study.rollouts})",
        "already done": str(len(tasks) - remaining),
        "skipped": str(plan.skipped.total()),
        "to run": str(remaining),
    }
    lines = [table({name: value for name, value in rows.items() if value}), *_projection(plan, workers)]
    lines += [f"skipped in the file ({count}), because {why}" for why, count in plan.file.skipped.items()]
    lines += [f"skipped ({count}), as sure to be spoiled: {why}" for why, count in plan.skipped.items()]
    if amendment := plan.amendment:
        heads = {"redone": amendment.redone, "dropped, though their results are kept": amendment.dropped}
        lines += [listing(f"to be {head} ({len(ids)}):", ids) for head, ids in heads.items() if ids]
    return "\n".join([*lines, *(f"note: {note}" for note in plan.notes)])


def samples(plan: Plan) -> str:
    firsts = {question.type: question for question in reversed(plan.definition.questions)}
    return "\n".join(
        f"\n== The first {name} question, {question.id}, as the model will get it\n\n"
        f"[instructions]\n{plan.definition.instructions[name]}\n\n[message]\n{question.message}"
        for name, question in sorted(firsts.items())
    )


def summary(plan: Plan, totals: Totals, left: int) -> str:
    cost, count = totals.cost, len(plan.tasks)
    spoiled, given_up = totals.stops.total() - len(totals.finished), len(totals.finished) - totals.clean
    rows = {
        "this run": f"clean {totals.clean}, spoiled {spoiled}"
        + f", failed by the model {given_up}" * bool(given_up),
        "how they ended": counted(totals.stops),
        "tokens": cost.tokens_in_words(),
        "billed": cost.bill_in_words(),
        "done so far": f"{count - left} of {count + plan.skipped.total()}",
    }
    lines = ["", *([f"Stopped: {totals.stopped}"] if totals.stopped else []), table(rows)]
    if totals.stops["no_answer"]:
        lines.append("An episode in which the model gave no answer is final, and is scored as a guess.")
    if not plan.definition.closed_book:
        lines += filter(None, [evidence_in_words(totals.finished)])
    if plan.definition.carry and spoiled:
        lines.append("A spoiled episode holds up the rest of its chain.")
    if totals.has_left_the_recording:
        return "\n".join(lines if REPLAY_STOPPED in totals.stopped else [*lines, REPLAY_STOPPED])
    score = f"hermes backsearch score {shlex.quote(str(plan.folder.path))}"
    again = f"Run the same command again for the {left} missing or spoiled. Then"
    return "\n".join([*lines, f"{again if left else 'Next'}: {score}"])


def _projection(plan: Plan, workers: int) -> list[str]:
    done, remaining = [entry.result for entry in plan.done.values()], plan.remaining
    if not (done and remaining):
        return []
    means = {name: fmean(getattr(each, name) for each in done) for name in Cost.model_fields}
    cost = Cost(**{name: round(mean * len(remaining)) for name, mean in means.items()})
    rows = {
        "  tokens": cost.tokens_in_words(),
        "  requests": cost.bill_in_words(),
    }
    if times := [each.seconds for each in done if each.seconds is not None]:
        # The episodes of a chain run one after another.
        lengths = Counter((task.question.chain or task.question.id, task.rollout) for task in remaining)
        seconds = fmean(times) * max(len(remaining) / workers, *lengths.values())
        rows["  time"] = f"about {_duration(seconds)} on {counting(workers, 'worker')}"
    return [f"projected for the rest, from {counting(len(done), 'episode')} done:", table(rows)]


def _duration(seconds: float) -> str:
    unit, size = ("hour", 3600) if seconds > 4 * 3600 else ("minute", 60) if seconds > 120 else ("second", 1)
    return counting(max(1, round(seconds / size)), unit)


def _chains(plan: Plan) -> str:
    return (
        f"{len(plan.chains)}, by {plan.definition.carry}; an episode sees up to {chains.MAX_CARRIED_ANSWERS} "
        f"earlier answers, and the last {chains.MAX_CARRIED_CHARS:,} characters of each"
    )
