"""`run`: a whole backtest."""

import gc
import os
import re
import signal
import sys
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from ...archive.host import hermes
from ...archive.terminal import Commands, show
from ..options.sets import DEFAULT_TIMEOUT_SECONDS, RunOptions
from ..options.values import ROLES
from ..questions.errors import StudyError
from ..study.folder import Folder
from ..study.plan import Plan, make_plan
from ..study.question_set import amend_outcomes, only_amends_outcomes
from ..study.runner import Run
from . import run_text
from .flags import ENCODING_HELP, read_options, set_handler
from .progress import displaying


def add_to(commands: Commands) -> None:
    parser = commands.add_parser(
        "run", help="ask a file of questions, each at its cutoff; run again to resume"
    )
    set_handler(parser, _run)
    add = parser.add_argument
    sources = (
        "CSV, JSON, SQLite, Parquet or .xlsx; or a study, whose model, prompt and settings then apply too"
    )
    add("questions", nargs="*", metavar="QUESTIONS", help=sources)
    add("--out", required=True, metavar="STUDY", help="the study's folder")
    add("--dry-run", action="store_true", help="print the plan and a question of each type, and stop")
    add("--amend", action="store_true", help="take changed questions, outcomes and crowds, on the record")

    add = parser.add_argument_group("the questions").add_argument
    add("--as-of", metavar="DATE", help="the cutoff for rows that have none")
    add("--days-after-open", metavar="N,N", help="ask this many days after each opens")
    add("--days-before", metavar="N,N", help="ask this many days before each closes")
    add("--column", action="append", metavar="ROLE=HEADING", help=", ".join(ROLES))
    add("--encoding", metavar="NAME", help=ENCODING_HELP)
    add("--where", action="append", metavar="COLUMN=A,B", help="keep only these rows")
    add("--resolutions", action="extend", nargs="+", metavar="FILE", help="outcomes, to keep in the study")
    add("--resolved", action="store_true", help="ask only questions that have an outcome")
    add("--sample", metavar="N", help="draw N whole questions at random")
    add("--seed", metavar="N", help="decides the draw (default: 0)")
    add("--limit", metavar="N", help="ask only the first N questions")
    add("--rollouts", metavar="N", help="episodes for each question (at first, 1)")
    add("--carry", metavar="COLUMN", help="show each row the earlier answers to rows with its value")

    # Hermes takes three of these before the command too, and keeps them under their plain names.
    add = parser.add_argument_group("the model").add_argument
    model = "needed with --base-url; otherwise Hermes's own"
    add("--model", dest="models", action="append", metavar="NAME", help=model)
    add("--provider", dest="study_provider", metavar="NAME", help="a provider in Hermes; default: its own")
    add("--base-url", metavar="URL", help="ask a server that speaks OpenAI's chat API, without Hermes")
    add("--api-key-var", metavar="NAME", help="the variable that holds the key for --base-url")
    add("--temperature", metavar="T", help="default: the provider's")
    add("--reasoning", dest="effort", metavar="EFFORT", help="such as none, low, medium or high")
    add("--max-tokens", metavar="N", help="the most that one reply may have")
    add("--prompt", metavar="FILE", help="instructions to use in place of ours")
    add("--define", metavar="FILE", help="a Python file with your own Answer or TOOLS")
    add("--closed-book", action=BooleanOptionalAction, help="keep the archive from the model, as a control")

    add = parser.add_argument_group("the run").add_argument
    add("--workers", metavar="N", help="episodes at once (default: 8)")
    limit = f"the time limit of an episode (default: {DEFAULT_TIMEOUT_SECONDS:.0f})"
    add("--timeout", metavar="SECONDS", help=limit)
    add("--max-billed", metavar="N", help="stop at N billed requests to the archive")
    add("--shard", metavar="I/N", help="one of N parts, counted from 0 or 1")
    add("--replay", metavar="STUDY", help="give each episode what it saw in that study")


def _options(parser: ArgumentParser, flags: Namespace) -> RunOptions:
    model, *more = flags.models or [getattr(flags, "model", None)]
    if more:
        raise StudyError("A study has one model. Run each with an --out of its own, and score them together.")
    provider = flags.study_provider or getattr(flags, "provider", None)
    reasoning = flags.effort or getattr(flags, "reasoning", None)
    return read_options(
        parser, RunOptions, flags, model=model, provider=provider, reasoning=reasoning, api_key=_key(flags)
    )


def _key(flags: Namespace) -> str | None:
    if not (name := flags.api_key_var):
        return None
    if not flags.base_url:
        raise StudyError("--api-key-var is only for --base-url.")
    if key := hermes.secret(hermes.dotenv(hermes.home()), name).value:
        return key
    if not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):  # the key itself may have been given in its place
        name = "The variable that --api-key-var names"
    raise StudyError(f"{name} is not set, in the environment or in {hermes.home() / '.env'}.")


def _run(parser: ArgumentParser, flags: Namespace) -> bool:
    # Left to build their reply types on first use, the SDKs race on threads, and a paid reply is lost.
    os.environ.setdefault("DEFER_PYDANTIC_BUILD", "false")
    options = _options(parser, flags)
    if only_amends_outcomes(options):
        amendment, notes = amend_outcomes(options)
        show(run_text.amended(Folder(options.out), amendment, notes))
        return True
    plan = make_plan(options)
    show(run_text.plan_in_words(plan, options.workers, is_dry_run=options.dry_run))
    if options.dry_run:
        show(run_text.samples(plan))
        return True
    sys.stdout.flush()
    return _carry_out(plan, options.workers, options.max_billed)


def _carry_out(plan: Plan, workers: int, max_billed: int | None) -> bool:
    if plan.only_amends_outcomes:
        plan.folder.define(plan.definition, plan.setup.secrets, amends=True)
        show(f"\n{run_text.amended(plan.folder, plan.amendment, [])}")
        return True
    if not plan.tasks:
        if plan.held:
            plan.folder.define(plan.definition, plan.setup.secrets, amends=plan.amendment is not None)
            return True
        # A new study with nothing to ask is a mistake, but one of its shards may have nothing.
        return plan.shard.of > 1 and len(plan.definition.skipped) < len(plan.definition.questions)

    gc.freeze()  # Hermes collects garbage as its agents close, and need not search its own code
    signals: list[int] = []
    with _catching(signals), displaying(len(plan.remaining)) as display:
        totals = Run(plan, workers, max_billed, display).run(lambda: bool(signals))
    left = len(plan.remaining) - sum(result.counts for result in totals.ended)
    show(run_text.summary(plan, totals, left))
    if signals:
        sys.stdout.flush()
        os._exit(128 + signals[0])  # Hermes would wait for the episodes that are under way
    plan.driver.close()
    return not left and not totals.stopped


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
