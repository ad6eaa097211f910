"""`score` and `report`: how a study did. Both are offline and free."""

from argparse import Namespace
from pathlib import Path

from ..study.report import write_report
from ..study.score import Score, Study, open_study, score
from ..study.tables import StudyError
from .output import Commands, refuse, show, table


def add_to(commands: Commands) -> None:
    scorer = commands.add_parser("score", help="give a study's Brier score, or compare two studies")
    reporter = commands.add_parser("report", help="write STUDY/report.html, with each answer's evidence")
    for parser, command in ((scorer, _score), (reporter, _report)):
        parser.add_argument("study", type=Path, metavar="STUDY", help="a folder that `run` made")
        parser.add_argument("other", nargs="?", type=Path, metavar="OTHER", help="a study to compare it with")
        parser.add_argument("--resolutions", type=Path, metavar="FILE", help="outcomes, joined on id")
        parser.set_defaults(backsearch_run=command)
    scorer.add_argument("--json", action="store_true", help="the same figures, as JSON")


def _studies(options: Namespace) -> tuple[Study, Study | None]:
    study = open_study(options.study, options.resolutions)
    return study, open_study(options.other, options.resolutions) if options.other else None


def _score(options: Namespace) -> bool:
    try:
        found = score(*_studies(options))
    except StudyError as error:
        return refuse(error)
    show(found.model_dump_json(indent=2) if options.json else _readable(found))
    return found.brier is not None


def _report(options: Namespace) -> bool:
    try:
        show(f"Wrote {write_report(*_studies(options))}")
    except StudyError as error:
        return refuse(error)
    return True


def _readable(found: Score) -> str:
    counts = {"episodes": found.episodes, "  scored": found.scored}
    if found.without_probability:
        counts["    without a probability, as 0.5"] = found.without_probability
    counts |= {
        "  unresolved": found.unresolved,
        "  spoiled, left out": found.spoiled,
        "  not run": found.not_run,
    }
    notes = [f"spoiled ({count}): {reason}" for reason, count in found.spoiled_by_reason.items()]
    notes += [f"warning ({count}): {warning}" for warning, count in found.warnings.items()]
    parts = [_scores(found), "\n".join([table({name: str(count) for name, count in counts.items()}), *notes])]
    if pair := found.comparison:
        figure = "" if pair.difference is None else _figure(pair.difference, pair.interval, "+.4f")
        parts.append(
            f"difference from {pair.other}, on {pair.questions} questions  {figure}\n{pair.sentence}"
        )
    return "\n\n".join(parts)


def _scores(found: Score) -> str:
    if found.brier is None:
        return (
            "Nothing can be scored: no clean episode has an outcome. Give --resolutions once there are some."
        )
    rows = {"Brier score": _figure(found.brier, found.interval)}
    parts = {
        "  markets": found.markets,
        "  datasets": found.datasets,
        "average forecast": found.average_forecast,
    }
    for name, part in parts.items():
        if part:
            rows[name] = f"{_figure(part.brier, part.interval)}, on {part.questions} questions"
    rows["always 0.5"] = f"{found.always_half:.5f}"
    if crowd := found.crowd:
        rows["the crowd"] = (
            f"{crowd.brier:.5f}, where the model has {crowd.model_brier:.5f}, on {crowd.questions} questions"
        )
    return table(rows)


def _figure(value: float, interval: tuple[float, float] | None, form: str = ".5f") -> str:
    spread = (
        f"95% interval {interval[0]:{form}} to {interval[1]:{form}}"
        if interval
        else "too few for an interval"
    )
    return f"{value:{form}} ({spread})"
