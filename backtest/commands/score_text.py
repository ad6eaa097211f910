"""What `score` prints: the result, and then only what needs a decision. The rest is in --json."""

from collections.abc import Iterator

from ...archive.base.text import clip, counting
from ...archive.terminal import grid, table
from ..scoring.baselines import Crowd
from ..scoring.bootstrap import Interval
from ..scoring.comparison import Comparison, Overlap
from ..scoring.figures import Slice, TypeScore
from ..scoring.intervals import Gap, Resampled
from ..scoring.items import Study
from ..scoring.score import Score, why_nothing_is_scored
from ..scoring.troubles import group_troubles

_GROUPS_SHOWN = 5
_AMENDMENTS_SHOWN = 3
_SENTENCE_CHARS = 180


def score_in_words(found: Score, studies: list[Study], by: str | None) -> str:
    study = studies[0]
    paragraphs = [_scores_of(found, pool) for pool in found.by_type]
    if not paragraphs:
        paragraphs.append(f"Nothing can be scored. {why_nothing_is_scored(found, study)}")
    if found.comparison:
        paragraphs.append(Overlap(studies).in_words())
        paragraphs += _ranking(found, found.comparison)
    if by and found.by:
        paragraphs += _breakdowns(found, found.by, by)
    if remarks := [
        *found.crowd_in_words(),
        *_left_out(found),
        *_troubles(found, study),
        *_doubts(found, study),
    ]:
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
        rows += _parts(found) + _crowd(found)
    if base_rate := score.base_rate:
        figure = f"{base_rate.scores[score.loss]:.5f}"
        if pool == "binary":
            figure += f", by always saying {base_rate.forecast:.3g}"
        rows += [["the base rate", figure], ["  the model less that", _judged(base_rate)]]
    if score.uninformed:
        rows.append(["guessing", f"{score.uninformed[score.loss]:.5f}"])
    return grid(rows)


def _parts(found: Score) -> list[list[str]]:
    parts = {"  average forecast": found.average_forecast}
    if found.markets and found.datasets:
        parts |= {"  markets": found.markets, "  datasets": found.datasets}
    return [
        [name, f"{_figure(part.brier, part.interval, part.resampled)}, on {counting(part.ids, 'question')}"]
        for name, part in parts.items()
        if part
    ]


def _crowd(found: Score) -> list[list[str]]:
    if not found.crowd:
        return []
    rows = [
        ["the crowd", _beside_the_model(found.crowd)],
        ["  the model less the crowd", _judged(found.crowd)],
    ]
    if prices := found.prices:
        if prices.without_stale:
            rows.append(["  without stale prices", _judged(prices.without_stale)])
        if not (prices.missing or prices.stale):
            rows.append(["  its prices", "no episode had a missing or a stale one"])
    return rows


def _beside_the_model(crowd: Crowd) -> str:
    questions = counting(crowd.ids, "question")
    return f"{crowd.brier:.5f}, where the model has {crowd.model_brier:.5f}, on {questions}"


def _ranking(found: Score, comparison: Comparison) -> Iterator[str]:
    first = found.studies[0]
    if not comparison.questions:
        yield comparison.sentence
    for pool, lead in first.by_type.items():
        yield _ranking_of(found, pool, lead.score)
    if first.crowd:
        gaps = {each.name: _judged(each.crowd) for each in found.studies if each.crowd}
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
    return "\n".join([f"On {lead.questions_in_words()}:", grid(rows), *sentences])


def _breakdowns(found: Score, slices: dict[str, Slice], column: str) -> list[str]:
    if not found.comparison:
        return [_breakdown(slices, column)]
    return [
        f"{each.name}, on the shared questions:\n{_breakdown(each.by, column)}"
        for each in found.studies
        if each.by
    ]


def _breakdown(slices: dict[str, Slice], column: str) -> str:
    rows = [[column, "", "", ""]]
    for value, part in slices.items():
        for score in part.by_type.values():
            figure = _figure(score.mean, score.interval, score.resampled)
            rows.append(
                [_one_line(value, 40) or "(none)", score.questions_in_words(), score.loss_title, figure]
            )
    return grid(rows)


def _left_out(found: Score) -> Iterator[str]:
    counts = {
        "unresolved": found.unresolved - found.void,
        "void": found.void,
        "spoiled": found.spoiled,
        "with no answer and no guess to count": found.without_forecast,
        "not run": found.not_run,
    }
    left_out = [f"{count:,} {why}" for why, count in counts.items() if count]
    if found.scored and left_out:
        share = f"{found.scored:,} of {found.episodes:,} episodes"
        yield f"The score counts {share}. Left out: {', '.join(left_out)}."
    if found.without_probability:
        yield f"The score counts a guess for {counting(found.without_probability, 'episode')} with no answer."


def _troubles(found: Score, study: Study) -> Iterator[str]:
    troubles, advised = group_troubles(study), []
    for group in troubles[:_GROUPS_SHOWN]:
        label = "no answer"
        if group.is_spoiled:
            label = "spoiled"
        elif group.has_an_answer:
            label = "not clean"
        yield f"{label} ({group.episodes:,}): {_one_line(group.sentence)}"
        if group.advice not in advised:
            advised.append(group.advice)
            yield f"  {group.advice}"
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


def _judged(gap: Gap) -> str:
    """Give the model's difference from a baseline, and say what it shows."""
    if not gap.difference_interval:
        return _difference(gap)
    if gap.could_be_chance:
        return f"{_difference(gap)}, which could be chance"
    if (gap.difference or 0) < 0:
        return f"{_difference(gap)}, so the model is better"
    return f"{_difference(gap)}, so the model is worse"


def _difference(gap: Gap) -> str:
    if gap.difference is None or not gap.difference_resampled:
        return ""
    return _figure(gap.difference, gap.difference_interval, gap.difference_resampled, "+.4f")


def _figure(value: float, interval: Interval, resampled: Resampled, form: str = ".5f") -> str:
    if not interval:
        return f"{value:{form}} (too few for an interval: {resampled.in_words()})"
    spread = f"95% interval {interval[0]:{form}} to {interval[1]:{form}}"
    if resampled.by != "question":
        spread += f", from resampling {resampled.in_words()}"
    return f"{value:{form}} ({spread})"
