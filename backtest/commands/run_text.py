"""What `run` prints before it starts and after it ends."""

import json
import shlex
import textwrap
from collections import Counter
from statistics import fmean

from ...archive.base.text import clip, counting
from ...archive.host.hermes import our_command
from ...archive.terminal import counted, table
from ..episode.result import advice_on, cause_of, evidence_in_words
from ..models.cost import Cost
from ..models.endings import advice_for
from ..questions.errors import listing
from ..scoring.troubles import LABELS, label_of
from ..study import chains
from ..study.definition import Amendment
from ..study.folder import Folder
from ..study.plan import Plan
from ..study.totals import Totals

_MAX_LISTED = 5
_MAX_VALUE_CHARS = 180
_LONG_LINE_CHARS = 200
_WRAPPED_CHARS = 100
_MAX_WRAPPED_LINES = 8


def plan_in_words(plan: Plan, workers: int, *, is_dry_run: bool) -> str:
    rows = _study_rows(plan)
    if is_dry_run or not plan.held:
        rows |= _file_rows(plan, is_whole=is_dry_run)
    rows |= _episode_rows(plan)
    lines = [_wrapped_table(rows), *_projection(plan, workers)]
    lines += [f"skipped in the file ({count:,}), because {why}" for why, count in plan.file.skipped.items()]
    lines += [f"skipped {counting(count, 'episode')}, because {why}" for why, count in plan.skipped.items()]
    if plan.amendment:
        lines += _amendment_lines(plan.amendment)
    lines += [f"note: {note}" for note in (*plan.file.notes, *plan.notes)]
    return _without_long_lines(lines)


def samples(plan: Plan) -> str:
    firsts = {question.type: question for question in reversed(plan.definition.questions)}
    return "\n".join(
        f"\n== The first {name} question, {question.id}, as the model will get it\n\n"
        f"[instructions]\n{plan.definition.instructions[name]}\n\n[message]\n{question.message}"
        for name, question in sorted(firsts.items())
    )


def amended(folder: Folder, amendment: Amendment | None, notes: list[str]) -> str:
    lines = ["The study is up to date. Nothing was run, and nothing was paid for."]
    if amendment:
        lines.append(amendment.in_words())
    lines += [f"note: {note}" for note in notes]
    return f"{_without_long_lines(lines)}\nNext: {_score_command(folder)}"


def summary(plan: Plan, totals: Totals, left: int) -> str:
    counts = Counter({"clean": 0, "spoiled": 0})
    counts.update(map(label_of, totals.ended))
    spoiled = [result for result in totals.ended if not result.counts]
    episodes = len(plan.tasks)
    rows = {
        "this run": ", ".join(f"{label} {count}" for label, count in counts.items()),
        "done so far": f"{episodes - left:,} of {counting(episodes, 'episode')}",
        "tokens": totals.cost.tokens_in_words(),
    }
    if plan.skipped:
        rows["done so far"] += f", besides {plan.skipped.total():,} skipped"
    if not plan.definition.closed_book:
        rows["billed"] = totals.cost.bill_in_words()

    lines = ["", table(rows)]
    if totals.stopped:
        lines.append(f"Stopped: {totals.stopped}")
    if unanswered := counts[LABELS["guess"]]:
        lines.append(
            f"The model gave no answer in {counting(unanswered, 'episode')}. "
            "Such an episode is final, and is scored as a guess."
        )
    if not plan.definition.closed_book and (evidence := evidence_in_words(totals.ended)):
        lines.append(evidence)
    if plan.definition.carry and spoiled:
        lines.append("A spoiled episode holds up the rest of its chain.")
    if totals.has_left_the_recording:
        return _without_long_lines([*lines, advice_for("not_recorded")])
    if totals.advice:
        lines.append(totals.advice)
    elif spoiled:
        [(cause, count)] = Counter(cause_of(result) for result in spoiled).most_common(1)
        example = next(result for result in spoiled if cause_of(result) == cause)
        lines.append(f"{counting(count, 'episode')} had this fault: {example.reasons[0].rstrip('.')}.")
        lines.append(advice_on(example))
    if left:
        lines.append(f"Run the same command again for the {left:,} missing or spoiled.")
    return f"{_without_long_lines(lines)}\nNext: {_score_command(plan.folder)}"


def _score_command(folder: Folder) -> str:
    return f"{our_command()} score {shlex.quote(str(folder.path))}"


def _study_rows(plan: Plan) -> dict[str, str]:
    study, shard = plan.definition, plan.shard
    rows = {"study": str(plan.folder.path), "model": f"{study.model} ({study.provider})"}
    if shard.of > 1:
        rows["study"] += f", shard {shard.number} of {shard.of}"
    rows["endpoint"] = study.model_settings.endpoint
    settings = study.model_settings.model_dump(exclude={"endpoint", "requested_provider", "api"})
    rows["settings"] = ", ".join(
        f"{name} {clip(json.dumps(value), _MAX_VALUE_CHARS)}"
        for name, value in settings.items()
        if value not in (None, {})
    )
    if study.closed_book:
        rows["evidence"] = "none: closed book"
    elif plan.original:
        rows["evidence"] = f"replayed from {plan.original.path}"
    else:
        rows["evidence"] = study.service
    if not study.closed_book:
        rows["corpus"] = ", ".join(study.settings["corpus"]) or "all"
        rows["blocked"] = ", ".join(study.settings["blocked_domains"]) or "no domains"
    rows["your tools"] = ", ".join(schema["name"] for schema in study.tools)
    return rows


def _file_rows(plan: Plan, *, is_whole: bool) -> dict[str, str]:
    rows = {"columns": ", ".join(f"{role}={'+'.join(names)}" for role, names in plan.file.roles.items())}
    if hidden := plan.file.hidden:
        limit = 10 * _MAX_LISTED if is_whole else _MAX_LISTED
        names = ", ".join(clip(name, 40) for name in hidden[:limit])
        if len(hidden) > limit:
            names += f" and {len(hidden) - limit:,} more"
        rows["hidden"] = f"{names} (the model never sees these)"
    return rows


def _episode_rows(plan: Plan) -> dict[str, str]:
    study, tasks, remaining = plan.definition, plan.tasks, len(plan.remaining)
    types = {task.question.group: task.question.type for task in tasks}
    rows = {"questions": f"{len(types):,}"}
    if types:
        rows["types"] = counted(Counter(types.values()))
    if study.carry:
        rows["chains"] = (
            f"{len(plan.chains)}, by {study.carry}; an episode sees up to {chains.MAX_CARRIED_ANSWERS} "
            f"earlier answers, and the last {chains.MAX_CARRIED_CHARS:,} characters of each"
        )
    days = sorted({task.question.as_of for task in tasks})
    if len(days) > 1:
        rows["cutoffs"] = f"{len(days)}, from {days[0]} to {days[-1]}"
    elif days:
        rows["cutoffs"] = str(days[0])
    rows["episodes"] = f"{len(tasks):,} (rollouts {study.rollouts})"
    rows["already done"] = f"{len(tasks) - remaining:,}"
    rows["to run"] = f"{remaining:,}"
    if remaining and plan.only_amends_outcomes:
        rows["to run"] = f"0, since this run only amends the study. The next one will run {remaining:,}."
    return rows


def _amendment_lines(amendment: Amendment) -> list[str]:
    lists = {
        "to be redone": amendment.redone,
        "to be dropped, though their results are kept": amendment.dropped,
        "to be changed": amendment.values_in_words(),
    }
    return [listing(f"{head} ({len(items):,}):", items) for head, items in lists.items() if items]


def _projection(plan: Plan, workers: int) -> list[str]:
    done, remaining = [entry.result for entry in plan.done.values()], plan.remaining
    if not done or not remaining or plan.only_amends_outcomes:
        return []
    means = {name: fmean(getattr(each, name) for each in done) for name in Cost.model_fields}
    cost = Cost(**{name: round(mean * len(remaining)) for name, mean in means.items()})
    rows = {"  tokens": cost.tokens_in_words()}
    if not plan.definition.closed_book:
        rows["  requests"] = cost.bill_in_words()
    if times := [each.seconds for each in done if each.seconds is not None]:
        # The episodes of a chain run one after another.
        lengths = Counter((task.question.chain or task.question.id, task.rollout) for task in remaining)
        seconds = fmean(times) * max(len(remaining) / workers, *lengths.values())
        rows["  time"] = f"about {_duration(seconds)} on {counting(workers, 'worker')}"
    return [f"projected for the rest, from {counting(len(done), 'episode')} done:", table(rows)]


def _duration(seconds: float) -> str:
    if seconds > 4 * 3600:
        return counting(round(seconds / 3600), "hour")
    if seconds > 120:
        return counting(round(seconds / 60), "minute")
    return counting(max(1, round(seconds)), "second")


def _wrapped_table(rows: dict[str, str]) -> str:
    """Lay out the rows that have a value. A long value goes on under itself."""
    rows = {name: value for name, value in rows.items() if value}
    indent = " " * (max(map(len, rows)) + 2)
    return "\n".join(_wrapped(line, indent) for line in table(rows).split("\n"))


def _without_long_lines(texts: list[str]) -> str:
    return "\n".join(_wrapped(line, "  ") for text in texts for line in text.split("\n"))


def _wrapped(line: str, indent: str) -> str:
    """Wrap a line that is too long for a terminal to wrap well. One that is very long is cut too."""
    if len(line) <= _LONG_LINE_CHARS:
        return line
    return textwrap.fill(
        line,
        _WRAPPED_CHARS,
        subsequent_indent=indent,
        break_on_hyphens=False,
        max_lines=_MAX_WRAPPED_LINES,
        placeholder=" …",
    )
