"""The commands `score` and `report`, which say how studies did. Both are offline and free."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ...archive.terminal import Commands, refuse, show
from ..questions.errors import StudyError
from ..report.page import write_report
from ..scoring.items import Study
from ..scoring.opening import ScoreOptions, open_studies
from ..scoring.score import score
from ..scoring.table import write_csv
from .score_text import score_in_words


def add_to(commands: Commands) -> None:
    scorer = commands.add_parser("score", help="score a study, and rank it against any others")
    _add_shared_arguments(scorer)
    scorer.add_argument("--json", action="store_true", help="every figure, as JSON")
    scorer.add_argument("--csv", type=Path, metavar="FILE", help="also write a row for each episode")
    scorer.set_defaults(backsearch_run=_score)

    reporter = commands.add_parser("report", help="write STUDY/report.html, with each answer's evidence")
    _add_shared_arguments(reporter)
    reporter.set_defaults(backsearch_run=_report)


def _add_shared_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("study", type=Path, metavar="STUDY", help="a folder that `run` made")
    add("others", nargs="*", type=Path, metavar="OTHER", help="studies to compare it with")
    outcomes = "outcomes that the study lacks, joined on id and on any cutoff; repeat it for several files"
    add("--resolutions", type=Path, action="append", default=[], metavar="FILE", help=outcomes)
    add("--crowd", type=Path, metavar="FILE", help="a price history, with the columns id, time and price")
    add("--encoding", metavar="NAME", help="the encoding of any file that is not Unicode, such as cp1252")
    add("--cluster", metavar="COLUMN", help="widen the intervals for a column's groups, such as events")
    add("--by", metavar="COLUMN", help="break the score down by a column, type or days_after_open")


def _studies(options: Namespace) -> list[Study]:
    flags = ScoreOptions(options.resolutions, options.crowd, options.encoding, options.cluster, options.by)
    return open_studies([options.study, *options.others], flags)


def _score(options: Namespace) -> bool:
    try:
        studies = _studies(options)
        found = score(studies, options.by)
        if options.csv:
            write_csv(studies, options.csv)
    except StudyError as error:
        return refuse(error)
    if options.json:
        show(found.model_dump_json(indent=2))
    else:
        show(score_in_words(found, studies, options.by))
        if options.csv:
            show(f"\nWrote {options.csv}")
    return bool(found.by_type or options.csv)


def _report(options: Namespace) -> bool:
    try:
        show(f"Wrote {write_report(_studies(options), options.by)}")
    except StudyError as error:
        return refuse(error)
    return True
