"""What a study shows, in the sentences that the terminal, the report and the JSON all give."""

from collections import defaultdict

from ...archive.base.text import counting
from ...archive.host.hermes import our_command
from ..answers.interface import percent
from ..questions.outcomes import note_on_missing_outcomes
from .comparison import ComparedStudy
from .crowd import MOST_WITHOUT_OUTCOME, Crowd, PriceCoverage
from .figures import TypeScore
from .intervals import Gap, gap
from .items import STALE_AFTER_HOURS, Study, by_pool, count_ids


def lead_pool(by_type: dict[str, TypeScore]) -> str:
    return max(by_type, key=lambda pool: by_type[pool].ids)


def verdict(
    study: Study, by_type: dict[str, TypeScore], crowd: Crowd | None, compared: list[ComparedStudy]
) -> list[str]:
    """Judge a study against the crowd, and then its largest type against its baseline and any control."""
    if not by_type:
        return ["Nothing can be scored.", _why_nothing_is_scored(study)]
    pool = lead_pool(by_type)
    score, sentences = by_type[pool], [_on_missing_outcomes(study)]
    subject = f"On {score.questions_in_words()}, the forecasts"
    if crowd:
        sentences += [crowd.sentence, crowd.what_would_tell()]
        if pool == "binary" and crowd.questions == score.questions:
            subject = "The forecasts"
    name, baseline = _baseline(study, score, pool)
    sentences += [f"{subject} were {baseline.against(name)}.", baseline.what_would_tell()]
    for other in compared[1:]:
        if (other.is_control or len(compared) == 2) and (placing := other.by_type.get(pool)):
            rival = "the closed-book control" if other.is_control else other.name
            sentences.append(
                f"The study shares {counting(placing.score.ids, 'question')} with {rival}. {placing.sentence}"
            )
    return [sentence for sentence in sentences if sentence]


def caveats(study: Study, prices: PriceCoverage | None, price_not_used: int) -> list[str]:
    """Say which questions could not be scored, and where the crowd falls short."""
    sentences = _on_what_is_left_out(study)
    if price_not_used:
        sentences.append(
            f"The file's price is not used for {counting(price_not_used, 'episode')}, since a flag "
            "chose the cutoff. Give a price history with --crowd FILE."
        )
    if not prices:
        return sentences
    of_all = f"of {counting(prices.episodes, 'episode')}"
    if prices.missing:
        sentences.append(
            f"{prices.missing:,} {of_all} had no price by the cutoff, and could not be compared with "
            "the crowd."
        )
    if prices.stale:
        sentences.append(
            f"{prices.stale:,} {of_all} had a stale price, more than {STALE_AFTER_HOURS} hours old at the "
            "cutoff, which flatters the model."
        )
    if prices.median_age_hours is None and prices.missing < prices.episodes:
        sentences.append(
            "The file does not say when its prices were taken. Give a price history with --crowd FILE."
        )
    return sentences


def _on_missing_outcomes(study: Study) -> str | None:
    share = study.share_without_outcome(study.items)
    if share <= MOST_WITHOUT_OUTCOME:
        return None
    sentence = f"Of the questions that are due or have no schedule, {percent(share)} have no outcome"
    if study.definition.dropped_share:
        sentence += ", counting those that --resolved dropped"
    return f"{sentence}, so the outcomes may have chosen which are scored."


def _on_what_is_left_out(study: Study) -> list[str]:
    by_reason = defaultdict(list)
    for item in study.items:
        if why := study.why_left_out(item):
            by_reason[why].append(item)
    sentences = []
    for why, items in by_reason.items():
        amount, episodes = counting(count_ids(items), "question"), len(items) * study.definition.rollouts
        if episodes > count_ids(items):
            amount = f"{episodes:,} episodes of {amount}"
        if why in study.definition.skipped.values():
            sentences.append(f"The study skips {amount}, because {why}.")
            continue
        sentence = f"The score leaves out {amount}, because {why}."
        if early := count_ids(item for item in items if item.question.outcome is not None):
            sentence += f" That includes {counting(early, 'question')} that settled early."
            sentence += " Those are mostly Yes, so to score them would bias the result."
        sentences.append(sentence)
    return sentences


def _baseline(study: Study, score: TypeScore, pool: str) -> tuple[str, Gap]:
    if not score.base_rate:
        items = by_pool(study.scored)[pool]
        return "guessing", gap(items, [item.guessing() for item in items])
    if pool == "binary":
        return f"the base rate (always saying {percent(score.base_rate.forecast)})", score.base_rate
    return "the base rate (always giving the outcomes' own quantiles)", score.base_rate


def _why_nothing_is_scored(study: Study) -> str:
    counts = study.states
    if counts["skipped"] == counts.total():
        return "Every question is skipped."
    if not study.results:
        return "No episode has been run yet."
    if counts["spoiled"] == len(study.results):
        return "Every episode is spoiled. Mend the cause, and run the study again."
    if study.definition.answer_schema:
        return (
            f"An answer of your own has no score. `{our_command()} score --csv FILE` writes the answers out."
        )
    if counts["without_forecast"]:
        return "The model gave no answer to any question that has an outcome."
    if counts["settled_early"]:
        return "No question that has an outcome is due yet."
    if not counts["unresolved"]:
        return "Every question with a clean episode is void."
    if note := note_on_missing_outcomes(study.definition.questions):
        return note
    return "No clean episode has an outcome yet. Give --resolutions a file that has some."
