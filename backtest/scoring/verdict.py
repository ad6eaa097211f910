"""What a study shows, in the sentences that the terminal, the report and the JSON all give."""

from ...archive.host.hermes import our_command
from ..answers.interface import percent
from ..questions.outcomes import note_on_missing_outcomes
from .comparison import ComparedStudy
from .crowd import Crowd
from .figures import TypeScore
from .intervals import Gap, gap
from .items import Study, by_pool


def lead_pool(by_type: dict[str, TypeScore]) -> str:
    return max(by_type, key=lambda pool: by_type[pool].ids)


def verdict(
    study: Study, by_type: dict[str, TypeScore], crowd: Crowd | None, others: list[ComparedStudy]
) -> list[str]:
    """Judge a study against the crowd, and then its largest type against its baseline and any control."""
    if not by_type:
        return ["Nothing can be scored.", _why_nothing_is_scored(study)]
    pool = lead_pool(by_type)
    score, sentences = by_type[pool], []
    subject = f"On {score.questions_in_words()}, the forecasts"
    if crowd:
        sentences += [crowd.sentence, crowd.what_would_tell()]
        if pool == "binary" and crowd.questions == score.questions:
            subject = "The forecasts"
    name, baseline = _baseline(study, score, pool)
    sentences += [f"{subject} were {baseline.against(name)}.", baseline.what_would_tell()]
    sentences += [each.by_type[pool].sentence for each in others if each.is_control and pool in each.by_type]
    return [sentence for sentence in sentences if sentence]


def _baseline(study: Study, score: TypeScore, pool: str) -> tuple[str, Gap]:
    if not score.base_rate:
        items = by_pool(study.scored)[pool]
        return "guessing", gap(items, [item.guessing() for item in items])
    if pool == "binary":
        return f"the base rate (always saying {percent(score.base_rate.forecast)})", score.base_rate
    return "the base rate (always giving the outcomes' own quantiles)", score.base_rate


def _why_nothing_is_scored(study: Study) -> str:
    counts = study.states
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
    if not counts["unresolved"]:
        return "Every question with a clean episode is void."
    if note := note_on_missing_outcomes(study.definition.questions):
        return note
    return "No clean episode has an outcome yet. Give --resolutions a file that has some."
