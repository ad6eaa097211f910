"""The commands `score` and `report`, which say how studies did. Both are offline and free."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ...archive.terminal import Commands, show
from ..options.sets import ScoreOptions
from ..options.values import PRICE_ROLES
from ..report.page import write_report
from ..scoring.comparison import Overlap
from ..scoring.score import score
from ..scoring.studies import open_studies
from ..scoring.table import write_csv
from .flags import ENCODING_HELP, read_options, set_handler
from .score_text import score_in_words


def add_to(commands: Commands) -> None:
    scorer = commands.add_parser("score", help="score a study, and rank it against any others")
    _add_shared_arguments(scorer)
    scorer.add_argument("--json", action="store_true", help="every figure, as JSON")
    scorer.add_argument("--csv", type=Path, metavar="FILE", help="also write a row for each episode")
    set_handler(scorer, _score)

    reporter = commands.add_parser("report", help="write STUDY/report.html, with each answer's evidence")
    _add_shared_arguments(reporter)
    set_handler(reporter, _report)


def _add_shared_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("studies", nargs="*", metavar="STUDY", help="a folder that `run` made, and any to compare it with")
    outcomes = "outcomes that the study lacks, joined on id and on any cutoff"
    add("--resolutions", nargs="+", action="extend", metavar="FILE", help=outcomes)
    add(
        "--crowd",
        nargs="+",
        action="extend",
        metavar="FILE",
        help="price histories, as their publisher gives them",
    )
    add("--column", action="append", metavar="ROLE=HEADING", help=f"for --crowd: {', '.join(PRICE_ROLES)}")
    add("--encoding", metavar="NAME", help=ENCODING_HELP)
    add(
        "--cluster",
        action="append",
        metavar="COLUMN",
        help="widen the intervals for a column's groups, such as events",
    )
    add(
        "--by",
        action="append",
        metavar="COLUMN",
        help="break the score down by a column, type or days_after_open",
    )


def _open(parser: ArgumentParser, flags: Namespace) -> Overlap:
    folders = flags.studies
    if not folders:  # In `--crowd FILE STUDY`, the flag has taken the study for one more file.
        for files in filter(None, (flags.crowd, flags.resolutions)):
            while len(files) > 1 and Path(files[-1]).is_dir():
                folders.insert(0, files.pop())
    if not folders:
        parser.error("the following arguments are required: STUDY")
    if flags.column and not flags.crowd:
        parser.error("argument --column: names a column of the prices, so it needs --crowd")
    options = read_options(parser, ScoreOptions, flags)
    return Overlap(open_studies(list(map(Path, folders)), options), options.by)


def _score(parser: ArgumentParser, flags: Namespace) -> bool:
    overlap = _open(parser, flags)
    found = score(overlap)
    if flags.csv:
        write_csv(overlap.studies, flags.csv)
    if flags.json:
        show(found.model_dump_json(indent=2))
    else:
        show(score_in_words(found, overlap))
        if flags.csv:
            show(f"\nWrote {flags.csv}")
    return bool(found.by_type or flags.csv)


def _report(parser: ArgumentParser, flags: Namespace) -> bool:
    show(f"Wrote {write_report(_open(parser, flags))}")
    return True
