"""`run`: a whole backtest."""

import gc
import os
import re
import signal
import sys
from argparse import ArgumentTypeError, Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from ...archive.host import hermes
from ...archive.terminal import Commands, refuse, show
from .. import flags
from ..answers.number import number_in
from ..drivers.provider import ModelChoice
from ..errors import StudyError
from ..files.headings import ROLES
from ..files.questions import ReadOptions
from ..files.selection import Selection
from ..folder import Shard
from . import printing as plans
from .episode_state import DEFAULT_TIMEOUT_SECONDS
from .plan import RunRequest, make_plan
from .progress import displaying
from .runner import Run

T = TypeVar("T")


def add_to(commands: Commands) -> None:
    parser = commands.add_parser(
        "run", help="ask a file of questions, each at its cutoff; run again to resume"
    )
    parser.set_defaults(backsearch_run=_run)
    add = parser.add_argument
    add("questions", nargs="*", type=Path, metavar="QUESTIONS", help="CSV, JSON, SQLite, Parquet or .xlsx")
    add("--out", required=True, type=Path, metavar="STUDY", help="the study's folder")
    add("--dry-run", action="store_true", help="print the plan and a question of each type, and stop")
    add("--amend", action="store_true", help="redo the questions that changed, and drop those that are gone")

    add = parser.add_argument_group("the questions").add_argument
    add("--as-of", metavar="DATE", help="the cutoff for rows that have none")
    add(
        "--days-after-open",
        type=_typed(flags.days, 0),
        default=(),
        metavar="N,N",
        help="ask this many days after each opens",
    )
    add(
        "--days-before",
        type=_typed(flags.days, 1),
        default=(),
        metavar="N,N",
        help="ask this many days before each closes",
    )
    add(
        "--column",
        type=_typed(flags.column),
        action="append",
        default=[],
        metavar="ROLE=HEADING",
        help=", ".join(ROLES),
    )
    add("--encoding", metavar="NAME", help="the file's encoding, such as cp1250")
    add(
        "--where",
        type=_typed(flags.condition),
        action="append",
        default=[],
        metavar="COLUMN=A,B",
        help="keep only these rows",
    )
    add(
        "--resolutions",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="outcomes, to keep in the study",
    )
    add("--resolved", action="store_true", help="ask only questions that have an outcome")
    add("--sample", type=_at_least(1), metavar="N", help="draw N whole questions at random")
    add("--seed", type=_at_least(0), default=0, metavar="N", help="decides the draw (default: 0)")
    add("--limit", type=_at_least(1), metavar="N", help="ask only the first N questions")
    add("--rollouts", type=_at_least(1), metavar="N", help="episodes for each question (at first, 1)")
    add("--carry", metavar="COLUMN", help="show each row the earlier answers to rows with its value")

    # Hermes takes three of these before the command too, and keeps them under their plain names.
    add = parser.add_argument_group("the model").add_argument
    add("--model", dest="models", action="append", metavar="NAME", help="default: the one in Hermes's config")
    add("--provider", dest="study_provider", metavar="NAME", help="default: the one in Hermes's config")
    add("--base-url", metavar="URL", help="ask a server that speaks OpenAI's chat API, without Hermes")
    add("--api-key-var", metavar="NAME", help="the variable that holds the key for --base-url")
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


def _typed(read: Callable[..., T], *more: Any) -> Callable[[str], T]:
    """argparse shows the words only of its own kind of error."""

    def typed(text: str) -> T:
        try:
            return read(text, *more)
        except ValueError as error:
            raise ArgumentTypeError(error) from None

    return typed


def _at_least(low: int) -> Callable[[str], int]:
    return _typed(flags.whole_number, low)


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


def _order(options: Namespace) -> RunRequest:
    model, *more = options.models or [getattr(options, "model", None)]
    if more:
        raise StudyError("A study has one model. Run each with an --out of its own, and score them together.")
    provider = options.study_provider or getattr(options, "provider", None)
    effort = options.effort or getattr(options, "reasoning", None)
    how = options.temperature, effort, options.max_tokens, options.base_url, _key(options)
    given: dict[str, Any] = vars(options) | {
        "columns": flags.by_role(options.column),
        "has_own_answer": False,
    }
    given |= {
        "choice": ModelChoice(model, provider, *how),
        "reading": ReadOptions(**{name: given[name] for name in ReadOptions._fields}),
        "selection": Selection(**{name: given[name] for name in Selection._fields}),
    }
    return RunRequest(**{name: given[name] for name in RunRequest._fields})


def _key(options: Namespace) -> str | None:
    if not (name := options.api_key_var):
        return None
    if not options.base_url:
        raise StudyError("--api-key-var is only for --base-url.")
    if not (key := hermes.secret(hermes.dotenv(hermes.home()), name).value):
        # The name is not repeated, since the key itself may have been given in its place.
        which = name if re.fullmatch(r"[A-Z_][A-Z0-9_]*", name) else "The variable that --api-key-var names"
        raise StudyError(f"{which} is not set, in the environment or in Hermes's .env file.")
    return key


def _run(options: Namespace) -> bool:
    signals: list[int] = []
    # Left to build their reply types on first use, the SDKs race on threads, and a paid reply is lost.
    os.environ.setdefault("DEFER_PYDANTIC_BUILD", "false")
    try:
        plan = make_plan(_order(options))
        gc.freeze()  # Hermes collects garbage as its agents close, and need not search its own code
        show(plans.plan_in_words(plan, options.workers))
        if options.dry_run:
            show(plans.samples(plan))
        sys.stdout.flush()
        if options.dry_run or not plan.tasks:
            return bool(options.dry_run or not plan.skipped)
        with _catching(signals), displaying(len(plan.remaining)) as display:
            totals = Run(plan, options.workers, options.max_billed, display).run(lambda: bool(signals))
    except (StudyError, RuntimeError) as error:
        return refuse(error)
    left = len(plan.remaining) - len(totals.finished)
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
