"""What `score` prints: the verdict, its figures, and then only what needs a decision. --json has the rest."""

from collections.abc import Iterator

from ...archive.base.text import clip, counting
from ...archive.terminal import grid, table
from ..scoring.bootstrap import Interval
from ..scoring.breakdown import Breakdown, Slice
from ..scoring.comparison import Comparison, Overlap
from ..scoring.figures import TypeScore
from ..scoring.intervals import Gap, Resampled
from ..scoring.items import STATES, Study
from ..scoring.score import Score
from ..scoring.troubles import count_troubles
from ..scoring.verdict import lead_pool

_GROUPS_SHOWN = 5
_AMENDMENTS_SHOWN = 3
_SENTENCE_CHARS = 180


def score_in_words(found: Score, overlap: Overlap) -> str:
    study = overlap.studies[0]
    paragraphs = ["\n".join(found.verdict)]
    paragraphs += [_scores_of(found, pool) for pool in found.by_type]
    if found.comparison:
        paragraphs.append(overlap.in_words())
        paragraphs += _ranking(found, found.comparison)
    if overlap.breakdown:
        paragraphs.append(_breakdown(found.by or {}, overlap.breakdown))
    if remarks := [*_tally(study), *found.caveats, *_troubles(found, study), *_doubts(found, study)]:
        paragraphs.append("\n".join(remarks))
    return "\n\n".join(paragraphs)


def _scores_of(found: Score, pool: str) -> str:
    score = found.by_type[pool]
    headline = f"{_figure(score.mean, score.interval, score.resampled)}, on {score.questions_in_words()}"
    if score.episodes > score.ids:
        headline += f" in {score.episodes:,} episodes"
    rows = [[score.loss_title[0].upper() + score.loss_title[1:], headline]]
    if score.in_own_units:
        rows.append(["its unit", "that of each question, since they have no range to scale it by"])
    if pool == "binary":
        for name, part in found.parts().items():
            figure = _figure(part.brier, part.interval, part.resampled)
            rows.append([f"  {name}", f"{figure}, on {counting(part.ids, 'question')}"])
        rows += _crowd(found)
    if base_rate := score.base_rate:
        figure = f"{score.base_loss:.5f}"
        if pool == "binary":
            figure += f", by always saying {base_rate.forecast:.3g}"
        rows += [["the base rate", figure], ["  the model less that", _difference(base_rate)]]
    if score.uninformed:
        rows.append(["guessing", f"{score.uninformed[score.loss]:.5f}"])
    return grid(rows)


def _crowd(found: Score) -> Iterator[list[str]]:
    if crowd := found.crowd:
        questions = counting(crowd.ids, "question")
        yield ["the crowd", f"{crowd.brier:.5f}, where the model has {crowd.model_brier:.5f}, on {questions}"]
        yield ["  the model less the crowd", _difference(crowd)]
    if found.prices and found.prices.without_stale:
        yield ["  without stale prices", _difference(found.prices.without_stale)]


def _ranking(found: Score, comparison: Comparison) -> Iterator[str]:
    first = found.studies[0]
    if not comparison.questions:
        yield comparison.sentence
    for pool, lead in first.by_type.items():
        yield _ranking_of(found, pool, lead.score)
    if first.crowd:
        gaps = {each.name: _difference(each.crowd) for each in found.studies if each.crowd}
        yield f"Each study less the crowd, on {counting(first.crowd.ids, 'question')}:\n{table(gaps)}"


def _ranking_of(found: Score, pool: str, lead: TypeScore) -> str:
    placings = [(each.name, each.by_type[pool]) for each in found.studies]
    placings.sort(key=lambda pair: pair[1].score.mean)
    if found.average:
        placings.append(
            (f"the average of {clip(', '.join(found.average.of), 40)}", found.average.by_type[pool])
        )
    rows = [["rank", "study", lead.loss_title, f"difference from {found.studies[0].name}"]]
    for name, placing in placings:
        rows.append([str(placing.rank or ""), name, f"{placing.score.mean:.5f}", _difference(placing)])
    sentences = [f"{name}: {placing.sentence}" for name, placing in placings if placing.sentence]
    if len(found.studies) == 2 and pool == lead_pool(found.by_type):  # the verdict has said it
        sentences = []
    return "\n".join([f"On {lead.questions_in_words()}:", grid(rows), *sentences])


def _breakdown(slices: dict[str, Slice], breakdown: Breakdown) -> str:
    rows = []
    for value, part in slices.items():
        for pool, score in part.by_type.items():
            figure = _figure(score.mean, score.interval, score.resampled)
            rows.append(
                [_one_line(value, 40) or "(none)", score.questions_in_words(), score.loss_title, figure]
            )
            if pool == "binary" and (crowd := part.crowd):
                questions = f"{crowd.ids:,} with a crowd"
                rows.append(["", questions, f"  less the crowd's {crowd.brier:.5f}", _difference(crowd)])
            for each in part.differences:
                if each.type == pool:
                    rows.append(["", "", f"  less {each.study}'s {each.other_loss:.5f}", _difference(each)])
    return f"By {breakdown.column}. {breakdown.in_words()}".strip() + f"\n{grid(rows)}".rstrip()


def _tally(study: Study) -> Iterator[str]:
    if study.states["forecast"] < study.states.total():
        counts = "; ".join(f"{count:,} {STATES[state]}" for state, count in study.tally().items())
        yield f"{counting(study.states.total(), 'episode')}: {counts}."


def _troubles(found: Score, study: Study) -> Iterator[str]:
    troubles, advised = list(count_troubles(study).items()), []
    for trouble, count in troubles[:_GROUPS_SHOWN]:
        yield f"{trouble.label} ({count:,}): {_one_line(trouble.sentence)}"
        if trouble.advice not in advised:
            advised.append(trouble.advice)
            yield f"  {trouble.advice}"
    warnings = list(found.warnings.items())
    for warning, count in warnings[:_GROUPS_SHOWN]:
        yield f"warning ({count:,}): {_one_line(warning)}"
    if more := len(troubles[_GROUPS_SHOWN:]) + len(warnings[_GROUPS_SHOWN:]):
        yield f"The report has {more:,} more."


def _doubts(found: Score, first: Study) -> Iterator[str]:
    for study in found.studies:
        remarks = [amendment.in_words() for amendment in study.amendments[-_AMENDMENTS_SHOWN:]]
        if earlier := len(study.amendments[:-_AMENDMENTS_SHOWN]):
            remarks.append(f"The report has {counting(earlier, 'earlier amendment')}.")
        if study.evidence:
            remarks.append(study.evidence)
        for remark in remarks:
            yield f"{study.name}: {remark}" if found.comparison else remark
    yield from first.unchecked_in_words()
    if found.near_misses:
        miss = found.near_misses[0]
        example = _one_line(f"{miss.id}: {miss.answer!r} for {miss.outcome!r}", 80)
        answers = counting(len(found.near_misses), "wrong answer")
        yield f"The report lists {answers} that may be right, such as {example}."


def _one_line(text: str, limit: int = _SENTENCE_CHARS) -> str:
    return clip(" ".join(text.split()), limit)


def _difference(gap: Gap) -> str:
    if gap.difference is None or not gap.difference_resampled:
        return ""
    figure = _figure(gap.difference, gap.difference_interval, gap.difference_resampled, "+.4f")
    if gap.difference_interval and gap.could_be_chance:
        figure += ", which could be chance"
    if gap.doubt:
        figure += f"; {gap.doubt}"
    return figure


def _figure(value: float, interval: Interval, resampled: Resampled, form: str = ".5f") -> str:
    if not interval:
        return f"{value:{form}} (too few for an interval: {resampled.in_words()})"
    spread = f"95% interval {interval[0]:{form}} to {interval[1]:{form}}"
    if resampled.by != "question":
        spread += f", from resampling {resampled.in_words()}"
    return f"{value:{form}} ({spread})"
