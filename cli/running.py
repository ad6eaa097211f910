"""`run`: a whole backtest."""

import os
import re
import shlex
import signal
import sys
from argparse import ArgumentTypeError, Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from ..base.text import clip
from ..study import runner
from ..study.folder import Result, Shard
from ..study.plan import Plan, Request, make_plan
from ..study.tables import MAX_FILE_BYTES, StudyError
from .output import Commands, refuse, safe, show, table


def add_to(commands: Commands) -> None:
    parser = commands.add_parser(
        "run", help="ask a file of questions, each under its pin; run again to resume"
    )
    add = parser.add_argument
    formats = f"ForecastBench, JSON, JSON lines or CSV, up to {MAX_FILE_BYTES // 10**6} MB"
    add("questions", nargs="?", type=Path, metavar="QUESTIONS", help=formats)
    add("--out", required=True, type=Path, metavar="STUDY", help="the study's folder")
    add("--as-of", metavar="DATE", help="the cutoff for rows that have none")
    add("--model", metavar="NAME", help="default: the one in Hermes's config")
    add("--prompt", type=Path, metavar="FILE", help="instructions to use in place of ours")
    add("--closed-book", action="store_true", help="give the model no tools, as a control")
    add("--rollouts", type=_at_least(1), metavar="N", help="episodes for each question (default: 1)")
    add("--workers", type=_at_least(1), default=8, metavar="N", help="episodes at once (default: 8)")
    add("--limit", type=_at_least(1), metavar="N", help="only the first N questions; each horizon is one")
    add("--shard", type=_shard, default=Shard(), metavar="I/N", help="one of N parts, counted from 0 or 1")
    add("--max-billed", type=_at_least(0), metavar="N", help="stop at N billed requests to the archive")
    add("--replay", type=Path, metavar="STUDY", help="give each episode what it saw in that study")
    add("--dry-run", action="store_true", help="check the questions, print the plan and stop")
    parser.set_defaults(backsearch_run=_run)


def _at_least(low: int) -> Callable[[str], int]:
    def read(text: str) -> int:
        if not re.fullmatch("[0-9]+", text) or int(text) < low:
            raise ArgumentTypeError(f"must be a whole number, {low} or more")
        return int(text)

    return read


def _shard(text: str) -> Shard:
    match = re.fullmatch("([0-9]+)/([1-9][0-9]*)", text)
    if not match or int(match[1]) > int(match[2]):
        raise ArgumentTypeError("must be I/N, with I from 0 to N-1 or from 1 to N")
    return Shard(int(match[1]) % int(match[2]), int(match[2]))


def _run(options: Namespace) -> bool:
    signals: list[int] = []
    try:
        plan = make_plan(Request(**{name: getattr(options, name) for name in Request._fields}))
        remaining = len(plan.remaining())
        show(_plan(plan, remaining))
        sys.stdout.flush()
        if options.dry_run or not plan.tasks:
            return bool(options.dry_run or not plan.skipped)
        with _catching(signals), _progress(remaining) as report:
            totals = runner.run(plan, options.workers, options.max_billed, report, lambda: bool(signals))
    except (StudyError, RuntimeError) as error:
        return refuse(error)
    left = len(plan.remaining()) if not signals else remaining - totals.clean
    show(_summary(plan, totals, left, "Interrupted." if signals else totals.stopped))
    if signals:
        sys.stdout.flush()
        os._exit(128 + signals[0])  # Hermes would wait for the episodes that are under way
    return not left and not plan.skipped and not totals.stopped


def _plan(plan: Plan, remaining: int) -> str:
    study, shard = plan.definition, plan.shard
    cutoffs = sorted({task.question.as_of for task in plan.tasks})
    span = (
        f"{len(cutoffs)}, from {cutoffs[0]} to {cutoffs[-1]}"
        if len(cutoffs) > 1
        else "".join(map(str, cutoffs))
    )
    part = f", shard {shard.number} of {shard.of}" if shard.of > 1 else ""
    evidence = f"replayed from {plan.original.path}" if plan.original else study.service
    rows = {
        "study": f"{plan.folder.path}{part}",
        "model": f"{study.model} ({study.provider})",
        "evidence": "none: closed book" if study.closed_book else evidence,
        "cutoffs": span or "none",
        "episodes": f"{len(plan.tasks) + plan.skipped.total()} (rollouts {study.rollouts})",
        "already done": str(len(plan.tasks) - remaining),
        "skipped": str(plan.skipped.total()),
        "to run": str(remaining),
    }
    skips = [f"skipped ({count}), as sure to be spoiled: {why}" for why, count in plan.skipped.items()]
    return "\n".join([table(rows), *skips, *(f"note: {note}" for note in plan.notes)])


def _summary(plan: Plan, totals: runner.Totals, left: int, stopped: str) -> str:
    rows = {
        "this run": f"clean {totals.clean}, spoiled {totals.spoiled}",
        "tokens": f"in {totals.input_tokens:,}, out {totals.output_tokens:,}",
        "billed": f"searches {totals.billed_searches}, fetches {totals.billed_fetches}",
        "clean so far": f"{len(plan.tasks) - left} of {len(plan.tasks) + plan.skipped.total()}",
    }
    score = f"hermes backsearch score {shlex.quote(str(plan.folder.path))}"
    step = (
        f"Run the same command again for the {left} missing or spoiled. Then: {score}"
        if left
        else f"Next: {score}"
    )
    return "\n".join(["", *([f"Stopped: {stopped}"] if stopped else []), table(rows), step])


@contextmanager
def _catching(signals: list[int]) -> Iterator[None]:
    """Ctrl-C, or a scheduler's SIGTERM, is noted rather than raised, so that it tears no write."""
    before = {
        each: signal.signal(each, lambda number, _: signals.append(number))
        for each in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)


@contextmanager
def _progress(total: int) -> Iterator[Callable[[Result], None]]:
    """A bar on a terminal, with a line for each spoiled episode. In a log, a line for every one."""
    console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, disable=not console.is_terminal, transient=True) as progress:
        bar = progress.add_task("Episodes", total=total)

        def report(result: Result) -> None:
            progress.advance(bar)
            if not (result.clean and console.is_terminal):
                verdict = "clean" if result.clean else f"SPOILED: {result.reasons[0]}"
                question = clip(" ".join(result.question.split()), 60)
                console.print(safe(f"[{progress.tasks[0].completed:.0f}/{total}] {question} ({verdict})"))

        yield report
