"""`score` and `report`: how studies did. Both are offline and free."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from ..archive.base.text import clip, counting
from ..archive.terminal import Commands, counted, grid, refuse, show, table
from .errors import StudyError, listing
from .question import unchecked_in_words
from .report.page import write_report
from .scoring.baselines import Part
from .scoring.bootstrap import Interval
from .scoring.figures import Slice, TypeScore
from .scoring.intervals import Gap, Resampled
from .scoring.items import Study, open_studies
from .scoring.score import Score, score, why_nothing_is_scored
from .scoring.table import write_csv

_NEAR_MISSES_SHOWN = 50


def add_to(commands: Commands) -> None:
    scorer = commands.add_parser("score", help="score a study, and rank it against any others")
    reporter = commands.add_parser("report", help="write STUDY/report.html, with each answer's evidence")
    for parser, command in ((scorer, _score), (reporter, _report)):
        add = parser.add_argument
        add("study", type=Path, metavar="STUDY", help="a folder that `run` made")
        add("others", nargs="*", type=Path, metavar="OTHER", help="studies to compare it with")
        outcomes = "outcomes, joined on id and on any cutoff; repeat it for several files"
        add("--resolutions", type=Path, action="append", default=[], metavar="FILE", help=outcomes)
        add("--cluster", metavar="COLUMN", help="resample by a column, such as an event, for the intervals")
        add("--by", metavar="COLUMN", help="break the score down by a column, type or days_after_open")
        parser.set_defaults(backsearch_run=command)
    scorer.add_argument("--json", action="store_true", help="the same figures, as JSON")
    scorer.add_argument("--csv", type=Path, metavar="FILE", help="also write a row for each episode")


def _studies(options: Namespace) -> list[Study]:
    return open_studies([options.study, *options.others], options.resolutions, options.cluster)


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
        scores = [*_scores(found)] or [f"Nothing can be scored. {why_nothing_is_scored(found, studies[0])}"]
        parts = [
            *scores,
            _counts(found),
            *_near_misses(found),
            *_ranking(found),
            *_breakdowns(found, options.by),
        ]
        show("\n\n".join(parts + [f"Wrote {options.csv}"] * bool(options.csv)))
    return bool(found.by_type or options.csv)


def _report(options: Namespace) -> bool:
    try:
        show(f"Wrote {write_report(_studies(options), options.by)}")
    except StudyError as error:
        return refuse(error)
    return True


def _scores(found: Score) -> Iterator[str]:
    for pool, each in found.by_type.items():
        figure = _figure(each.mean, each.interval, each.resampled)
        rows = {_capital(each.loss_title): f"{figure}, on {_questions(each)}"}
        if each.in_own_units:
            rows["its unit"] = "that of each question, since they have no range to scale it by"
        if each.uninformed:
            rows["guessing"] = f"{each.uninformed[each.loss]:.5f}"
        if base := each.base_rate:
            always = f", by always saying {base.forecast:.3g}" if pool == "binary" else ""
            rows["the base rate"] = f"{base.scores[each.loss]:.5f}{always}"
            rows["  the model less that"] = _difference(base)
        rows |= _baselines(found) if pool == "binary" else {}
        rows |= {
            name.replace("_", " "): f"{value:.5f}" for name, value in each.scores.items() if name != each.loss
        }
        yield table(rows)


def _baselines(found: Score) -> dict[str, str]:
    parts = {"markets": found.markets, "datasets": found.datasets, "average forecast": found.average_forecast}
    rows = {name: _part(part) for name, part in parts.items() if part}
    if crowd := found.crowd:
        model = f"where the model has {crowd.model_brier:.5f}"
        rows["the crowd"] = f"{crowd.brier:.5f}, {model}, on {counting(crowd.questions, 'question')}"
        rows["  the model less the crowd"] = _difference(crowd)
    return rows


def _part(part: Part) -> str:
    return f"{_figure(part.brier, part.interval, part.resampled)}, on {counting(part.questions, 'question')}"


def _counts(found: Score) -> str:
    counts = {
        "episodes": found.episodes,
        "  scored": found.scored,
        "    with no answer, counted as a guess": found.without_probability or None,
        "  with no answer, and no guess to count": found.without_forecast or None,
        "  unresolved": found.unresolved,
        "    void": found.void or None,
        "  spoiled, left out": found.spoiled,
        "  not run": found.not_run,
        "earlier attempts that were redone": found.redone or None,
    }
    lines = [table({name: str(count) for name, count in counts.items() if count is not None})]
    lines.append(f"how they ended: {counted(found.stops)}")
    lines.append(f"tokens of all attempts: {found.cost.tokens_in_words()}")
    lines.append(f"billed for all attempts: {found.cost.bill_in_words()}")
    lines += [f"spoiled ({count}): {reason}" for reason, count in found.spoiled_by_reason.items()]
    lines += [f"warning ({count}): {warning}" for warning, count in found.warnings.items()]
    for each in found.studies:
        remarks = filter(None, [each.evidence, *(amendment.in_words() for amendment in each.amendments)])
        lines += [f"{each.name}: " * bool(found.comparison) + remark for remark in remarks]
    return "\n".join(lines + unchecked_in_words(found.unchecked))


def _near_misses(found: Score) -> Iterator[str]:
    if found.near_misses:
        head = "These near misses were scored as wrong. If one is right, add it to its outcome after a |:"
        lines = [f"{each.id}: {each.answer!r} for {each.outcome!r}" for each in found.near_misses]
        yield listing(head, lines, _NEAR_MISSES_SHOWN)


def _ranking(found: Score) -> Iterator[str]:
    if not found.comparison:
        return
    first = found.studies[0]
    yield (
        f"The studies are compared on the {counting(first.questions, 'question')} that all have scored. "
        f"{counting(found.dropped, 'other') if found.dropped else 'None'} had to be dropped for that."
    )
    if not found.comparison.questions:
        yield found.comparison.sentence
    for pool, lead in first.by_type.items():
        placings = [(each.by_type[pool], each.name) for each in found.studies]
        placings.sort(key=lambda pair: pair[0].rank or 0)
        if found.average:
            placings.append((found.average.by_type[pool], f"the average of {', '.join(found.average.of)}"))
        rows = [["rank", "study", lead.score.loss_title, f"difference from {first.name}"]]
        rows += [
            [str(placing.rank or ""), name, f"{placing.score.mean:.5f}", _gap(placing)]
            for placing, name in placings
        ]
        sentences = [f"{name}: {placing.sentence}" for placing, name in placings if placing.sentence]
        yield "\n".join([f"On {_questions(lead.score)}:", grid(rows), *sentences])
    if first.crowd:
        rows = [[each.name, _difference(each.crowd)] for each in found.studies if each.crowd]
        yield f"Each study less the crowd, on {counting(first.crowd.questions, 'question')}:\n{grid(rows)}"


def _breakdowns(found: Score, column: str | None) -> Iterator[str]:
    if column and found.by:
        named = {each.name: each.by or {} for each in found.studies} if found.comparison else {"": found.by}
        for name, parts in named.items():
            yield f"{name}, on the shared questions:\n" * bool(name) + _breakdown(column, parts)


def _breakdown(column: str, parts: dict[str, Slice]) -> str:
    rows = [
        [
            clip(" ".join(value.split()), 40) or "(none)",
            _questions(each),
            each.loss_title,
            _figure(each.mean, each.interval, each.resampled),
        ]
        for value, part in parts.items()
        for each in part.by_type.values()
    ]
    return grid([[column, "", "", ""], *rows])


def _questions(each: TypeScore) -> str:
    return counting(each.questions, f"{each.title} question") + " without a range" * each.in_own_units


def _capital(text: str) -> str:
    return text[0].upper() + text[1:]


def _difference(gap: Gap) -> str:
    return ". ".join(filter(None, [_gap(gap), gap.what_would_tell()]))


def _gap(gap: Gap) -> str:
    if gap.difference is None or not gap.difference_resampled:
        return ""
    return _figure(gap.difference, gap.difference_interval, gap.difference_resampled, "+.4f")


def _figure(value: float, interval: Interval, resampled: Resampled, form: str = ".5f") -> str:
    if not interval:
        return f"{value:{form}} (too few for an interval: {resampled.in_words()})"
    spread = f"95% interval {interval[0]:{form}} to {interval[1]:{form}}"
    return f"{value:{form}} ({spread}, from resampling {resampled.in_words()})"
