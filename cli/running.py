"""`run`: a whole backtest."""

import os
import re
import signal
import sys
from argparse import ArgumentTypeError, Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..agents.provider import Choice
from ..study.answers.number import number_in
from ..study.errors import StudyError
from ..study.files.headings import ROLES
from ..study.folder import Shard
from ..study.running.episode import DEFAULT_TIMEOUT_SECONDS
from ..study.running.plan import Request, make_plan
from ..study.running.runner import Run
from . import plans
from .output import Commands, refuse, show
from .progress import displaying


def add_to(commands: Commands) -> None:
    parser = commands.add_parser(
        "run", help="ask a file of questions, each at its cutoff; run again to resume"
    )
    parser.set_defaults(backsearch_run=_run)
    add = parser.add_argument
    add("questions", nargs="?", type=Path, metavar="QUESTIONS", help="CSV, JSON, SQLite, Parquet or .xlsx")
    add("--out", required=True, type=Path, metavar="STUDY", help="the study's folder")
    add("--dry-run", action="store_true", help="print the plan and a question of each type, and stop")

    add = parser.add_argument_group("the questions").add_argument
    add("--as-of", metavar="DATE", help="the cutoff for rows that have none")
    add(
        "--days-after-open",
        type=_days(0),
        default=(),
        metavar="N,N",
        help="ask this many days after each opens",
    )
    add(
        "--days-before",
        type=_days(1),
        default=(),
        metavar="N,N",
        help="ask this many days before each closes",
    )
    add("--column", type=_column, action="append", default=[], metavar="ROLE=HEADING", help=", ".join(ROLES))
    add("--encoding", metavar="NAME", help="the file's encoding, such as cp1250")
    add("--limit", type=_at_least(1), metavar="N", help="ask only the first N questions")
    add("--rollouts", type=_at_least(1), metavar="N", help="episodes for each question (default: 1)")
    add("--carry", metavar="COLUMN", help="show each row the earlier answers to rows with its value")

    # Hermes takes three of these before the command too, and keeps them under their plain names.
    add = parser.add_argument_group("the model").add_argument
    add("--model", dest="models", action="append", metavar="NAME", help="default: the one in Hermes's config")
    add("--provider", dest="study_provider", metavar="NAME", help="default: the one in Hermes's config")
    add("--temperature", type=_number(0), metavar="T", help="default: the provider's")
    add("--reasoning", dest="effort", metavar="EFFORT", help="such as none, low, medium or high")
    add("--max-tokens", type=_at_least(1), metavar="N", help="the most that one reply may have")
    add("--prompt", type=Path, metavar="FILE", help="instructions to use in place of ours")
    add("--define", type=Path, metavar="FILE", help="a Python file with your own Answer or TOOLS")
    add("--closed-book", action="store_true", help="keep the archive from the model, as a control")

    add = parser.add_argument_group("the run").add_argument
    add("--workers", type=_at_least(1), default=8, metavar="N", help="episodes at once (default: 8)")
    limit = "the time limit of an episode (default: %(default).0f)"
    add("--timeout", type=_number(0.001), default=DEFAULT_TIMEOUT_SECONDS, metavar="SECONDS", help=limit)
    add("--max-billed", type=_at_least(0), metavar="N", help="stop at N billed requests to the archive")
    add("--shard", type=_shard, default=Shard(), metavar="I/N", help="one of N parts, counted from 0 or 1")
    add("--replay", type=Path, metavar="STUDY", help="give each episode what it saw in that study")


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


def _number(low: float) -> Callable[[str], float]:
    def read(text: str) -> float:
        if (number := number_in(text)) is None or not low <= number < 10**9:
            raise ArgumentTypeError(f"must be a number, {low:g} or more")
        return number

    return read


def _days(fewest: int) -> Callable[[str], list[int]]:
    def read(text: str) -> list[int]:
        if not re.fullmatch(r"[0-9]{1,4}(, ?[0-9]{1,4})*", text) or min(map(int, text.split(","))) < fewest:
            why = ": a closing day is never a cutoff" if fewest else ""
            raise ArgumentTypeError(f"must be days such as 30,7,1, each {fewest} or more{why}")
        return sorted({*map(int, text.split(","))}, reverse=bool(fewest))  # the earliest cutoff first

    return read


def _column(text: str) -> tuple[str, str]:
    role, is_pair, heading = text.partition("=")
    if not is_pair or role not in ROLES:
        raise ArgumentTypeError(f"must be ROLE=HEADING, and the roles are {', '.join(ROLES)}")
    return role, heading.strip()


def _request(options: Namespace) -> Request:
    model, *more = options.models or [getattr(options, "model", None)]
    if more:
        raise StudyError("A study has one model. Run each with an --out of its own, and score them together.")
    provider = options.study_provider or getattr(options, "provider", None)
    effort = options.effort or getattr(options, "reasoning", None)
    columns: dict[str, list[str]] = {}
    for role, heading in options.column:
        columns.setdefault(role, []).extend([heading] if heading else [])
    given: dict[str, Any] = vars(options) | {
        "choice": Choice(model, provider, options.temperature, effort, options.max_tokens),
        "columns": columns,
    }
    return Request(**{name: given[name] for name in Request._fields})


def _run(options: Namespace) -> bool:
    signals: list[int] = []
    try:
        plan = make_plan(_request(options))
        remaining = plan.count_remaining()
        show(plans.plan_in_words(plan, remaining))
        if options.dry_run:
            show(plans.samples(plan))
        sys.stdout.flush()
        if options.dry_run or not plan.tasks:
            return bool(options.dry_run or not plan.skipped)
        with _catching(signals), displaying(remaining) as display:
            totals = Run(plan, options.workers, options.max_billed, display).run(lambda: bool(signals))
    except (StudyError, RuntimeError) as error:
        return refuse(error)
    left = remaining - totals.clean
    show(plans.summary(plan, totals, left))
    if signals:
        sys.stdout.flush()
        os._exit(128 + signals[0])  # Hermes would wait for the episodes that are under way
    return not left and not plan.skipped and not totals.stopped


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
