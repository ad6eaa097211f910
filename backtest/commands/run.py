"""`run`: a whole backtest."""

import gc
import os
import re
import signal
import sys
from argparse import ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from ...archive.host import hermes
from ...archive.terminal import Commands, refuse, show
from ..answers.number import number_in
from ..episode.secrets import Secrets
from ..episode.state import DEFAULT_TIMEOUT_SECONDS
from ..models.provider import ModelChoice
from ..questions.errors import StudyError
from ..questions.headings import ROLES
from ..questions.questions import ReadOptions
from ..questions.selection import Selection
from ..study import flags
from ..study.folder import Folder, Shard
from ..study.gathering import gather
from ..study.plan import Plan
from ..study.planning import make_plan
from ..study.request import RunRequest
from ..study.runner import Run
from . import run_text as printing
from .progress import displaying

T = TypeVar("T")


def add_to(commands: Commands) -> None:
    parser = commands.add_parser(
        "run", help="ask a file of questions, each at its cutoff; run again to resume"
    )
    parser.set_defaults(backsearch_run=_run)
    add = parser.add_argument
    sources = (
        "CSV, JSON, SQLite, Parquet or .xlsx; or a study, whose model, prompt and settings then apply too"
    )
    add("questions", nargs="*", type=Path, metavar="QUESTIONS", help=sources)
    add("--out", required=True, type=Path, metavar="STUDY", help="the study's folder")
    add("--dry-run", action="store_true", help="print the plan and a question of each type, and stop")
    add("--amend", action="store_true", help="take changed questions and outcomes, and record the change")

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
    add("--encoding", metavar="NAME", help="the encoding of any file that is not Unicode, such as cp1252")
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
    add(
        "--model",
        dest="models",
        action="append",
        metavar="NAME",
        help="needed with --base-url; otherwise Hermes's own",
    )
    add("--provider", dest="study_provider", metavar="NAME", help="a provider in Hermes; default: its own")
    add("--base-url", metavar="URL", help="ask a server that speaks OpenAI's chat API, without Hermes")
    add("--api-key-var", metavar="NAME", help="the variable that holds the key for --base-url")
    add("--temperature", type=_number(0), metavar="T", help="default: the provider's")
    add("--reasoning", dest="effort", metavar="EFFORT", help="such as none, low, medium or high")
    add("--max-tokens", type=_at_least(1), metavar="N", help="the most that one reply may have")
    add("--prompt", type=Path, metavar="FILE", help="instructions to use in place of ours")
    add("--define", type=Path, metavar="FILE", help="a Python file with your own Answer or TOOLS")
    add("--closed-book", action=BooleanOptionalAction, help="keep the archive from the model, as a control")

    add = parser.add_argument_group("the run").add_argument
    add("--workers", type=_at_least(1), default=8, metavar="N", help="episodes at once (default: 8)")
    limit = "the time limit of an episode (default: %(default).0f)"
    add("--timeout", type=_number(0.001), default=DEFAULT_TIMEOUT_SECONDS, metavar="SECONDS", help=limit)
    add("--max-billed", type=_at_least(0), metavar="N", help="stop at N billed requests to the archive")
    add("--shard", type=_shard, default=Shard(), metavar="I/N", help="one of N parts, counted from 0 or 1")
    add("--replay", type=Path, metavar="STUDY", help="give each episode what it saw in that study")


def _typed(read: Callable[..., T], *more: Any) -> Callable[[str], T]:
    """Wrap a reader for argparse, which shows the words only of its own kind of error."""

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


def _request(options: Namespace) -> RunRequest:
    model, *more = options.models or [getattr(options, "model", None)]
    if more:
        raise StudyError("A study has one model. Run each with an --out of its own, and score them together.")
    choice = ModelChoice(
        model=model,
        provider=options.study_provider or getattr(options, "provider", None),
        temperature=options.temperature,
        reasoning=options.effort or getattr(options, "reasoning", None),
        max_tokens=options.max_tokens,
        base_url=options.base_url,
        api_key=_key(options),
    )
    read_options = ReadOptions(
        as_of=options.as_of,
        days_before=options.days_before,
        days_after_open=options.days_after_open,
        columns=flags.by_role(options.column),
        encoding=options.encoding,
    )
    selection = Selection(
        tuple(options.where), tuple(options.resolutions), options.resolved, options.sample, options.seed
    )
    return RunRequest(
        options.questions,
        options.out,
        read_options,
        selection,
        choice,
        prompt=options.prompt,
        define=options.define,
        carry=options.carry,
        closed_book=options.closed_book,
        rollouts=options.rollouts,
        limit=options.limit,
        shard=options.shard,
        timeout=options.timeout,
        replay=options.replay,
        amend=options.amend,
    )


def _key(options: Namespace) -> str | None:
    if not (name := options.api_key_var):
        return None
    if not options.base_url:
        raise StudyError("--api-key-var is only for --base-url.")
    if key := hermes.secret(hermes.dotenv(hermes.home()), name).value:
        return key
    if not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):  # the key itself may have been given in its place
        name = "The variable that --api-key-var names"
    raise StudyError(f"{name} is not set, in the environment or in {hermes.home() / '.env'}.")


def _run(options: Namespace) -> bool:
    # Left to build their reply types on first use, the SDKs race on threads, and a paid reply is lost.
    os.environ.setdefault("DEFER_PYDANTIC_BUILD", "false")
    try:
        request = _request(options)
        if request.only_amends_outcomes and not options.dry_run:
            return _amend_outcomes(request)
        plan = make_plan(request)
        show(printing.plan_in_words(plan, options.workers, is_dry_run=options.dry_run))
        if options.dry_run:
            show(printing.samples(plan))
            return True
        sys.stdout.flush()
        return _carry_out(plan, options.workers, options.max_billed)
    except (StudyError, RuntimeError) as error:
        return refuse(error)


def _amend_outcomes(request: RunRequest) -> bool:
    """Put a file's outcomes in a study, which needs no model, no key and none of the user's code."""
    folder = Folder(request.out)
    study = folder.definition()
    amendments = len(study.amendments)
    options = request.read_options._replace(has_own_answer=bool(study.answer_schema))
    file = gather(request.questions, options, request.selection, study.carry)
    study.questions = file.questions
    folder.define(study, Secrets(), amends=True)
    amendment = study.amendments[-1] if len(study.amendments) > amendments else None
    show(printing.amended(folder, amendment, file.notes))
    return True


def _carry_out(plan: Plan, workers: int, max_billed: int | None) -> bool:
    if plan.only_amends_outcomes:
        plan.folder.define(plan.definition, plan.setup.secrets, amends=True)
        show(f"\n{printing.amended(plan.folder, plan.amendment, [])}")
        return True
    if not plan.tasks:
        if plan.held:
            plan.folder.define(plan.definition, plan.setup.secrets, amends=plan.amendment is not None)
        return not plan.skipped

    gc.freeze()  # Hermes collects garbage as its agents close, and need not search its own code
    signals: list[int] = []
    with _catching(signals), displaying(len(plan.remaining)) as display:
        totals = Run(plan, workers, max_billed, display).run(lambda: bool(signals))
    left = len(plan.remaining) - sum(result.counts for result in totals.ended)
    show(printing.summary(plan, totals, left))
    if signals:
        sys.stdout.flush()
        os._exit(128 + signals[0])  # Hermes would wait for the episodes that are under way
    plan.driver.close()
    return not left and not plan.skipped and not totals.stopped


@contextmanager
def _catching(signals: list[int]) -> Iterator[None]:
    """Note Ctrl-C, or a scheduler's SIGTERM, rather than raise it, so that it tears no write."""
    before = {
        each: signal.signal(each, lambda number, _: signals.append(number))
        for each in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)
