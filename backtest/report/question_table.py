"""The report's table of questions, each with as much of its evidence as there is room for."""

import math
import shlex
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import quote

from jinja2 import Environment
from markupsafe import Markup

from ...archive.base.text import encodable
from ..episode.result import Result
from ..scoring.items import Item, Study
from ..scoring.score import Score
from ..scoring.troubles import trouble_in
from .trail import TrailLimits, timeline, trail, without_middle

# Mail often stops at 25 MB, and a page's size decides how fast it opens.
WORST_MISSES_BYTES = 3_000_000
"""The first rows are shown in full until they have used this much."""
OTHER_ROWS_BYTES = 7_000_000
"""The episodes of the other rows share this much."""

_LIMITS = (
    TrailLimits(answer=8_000, text=500, records=20, steps=60),
    TrailLimits(answer=3_000, text=200, records=8, steps=30),
    TrailLimits(answer=2_000, text=120, records=3, steps=20),
    TrailLimits(answer=1_200, text=0, records=2, steps=12),
    TrailLimits(answer=800, text=0, records=0, steps=12),
    TrailLimits(answer=200, text=0, records=0, steps=0),
)
_ROWS_BETWEEN_LOOSER_TRIES = 10


class OtherStudysAnswer(NamedTuple):
    name: str
    folder: str
    forecast: Any
    results: list[Result]


def columns(studies: list[Study], found: Score) -> dict[str, str]:
    """Return the heading of each of the table's columns, by its class in the page."""
    headings = {"question": "Question", "cutoff": "Cutoff", "forecast": "Forecast"}
    if _has_a_crowd(studies[0]):
        headings["crowd"] = "Crowd"
    if len(studies) == 2 and found.studies[1].is_control:
        headings["rivals"] = "Gap to control"
    elif len(studies) > 1:
        headings["rivals"] = "Gap to others"
    return headings | {"outcome": "Outcome", "loss": "Score"}


def rows(environment: Environment, studies: list[Study], found: Score, by: str | None) -> Iterator[Markup]:
    study, template = studies[0], environment.get_template("question.html")
    in_every_row = {
        "folder": _folder(study),
        "rollouts": study.definition.rollouts,
        "by": by,
        "has_crowd": _has_a_crowd(study),
        "has_rivals": len(studies) > 1,
        "width": len(columns(studies, found)),
        "trouble_in": trouble_in,
        "timeline": timeline,
        "without_middle": without_middle,
    }
    others = [
        ("Control" if compared.is_control else other.name, other, {item.asked: item for item in other.items})
        for compared, other in zip(found.studies[1:], studies[1:], strict=True)
    ]
    share = OTHER_ROWS_BYTES // (len(study.items) * study.definition.rollouts)
    spent = level = 0
    for number, item in enumerate(sorted(study.items, key=lambda item: _place(item, found))):
        results = _with_texts(item, study)
        rivals = [
            OtherStudysAnswer(name, _folder(other), _forecast(same), _with_texts(same, other))
            for name, other, items in others
            if (same := items.get(item.asked)) and same.entries
        ]
        cells = in_every_row | _cells(item, rivals, study.definition.rollouts)
        cells["against_a_guess"] = _against_a_guess(item, found)
        is_among_the_worst = spent < WORST_MISSES_BYTES
        # Rows are much alike, so it is enough to try looser limits than the last row's every so often.
        if level and number % _ROWS_BETWEEN_LOOSER_TRIES == 0:
            level -= 1
        while True:
            limits = _LIMITS[level]
            html = template.render(cells, limits=limits, trails=[trail(result, limits) for result in results])
            size = len(html.encode())
            if is_among_the_worst or size <= share * max(1, len(results)) or level == len(_LIMITS) - 1:
                break
            level += 1
        spent += size
        yield Markup(html)


def _has_a_crowd(study: Study) -> bool:
    return study.has_price_history or any(item.question.crowd is not None for item in study.items)


def _folder(study: Study) -> str:
    return shlex.quote(study.folder.path.resolve().name)


def _with_texts(item: Item, study: Study) -> list[Result]:
    """Read an item's results with their long texts, which are redacted now, before they are clipped."""
    results = []
    for entry in item.entries:
        whole = entry.whole()
        texts = {"answer": whole.answer, "reasoning": whole.reasoning, "messages": whole.messages}
        results.append(entry.result.model_copy(update=study.secrets.hide_known(texts)))
    return results


def _against_a_guess(item: Item, found: Score) -> float | None:
    """Return a scored item's loss as a multiple of a guess's, which can be compared between types."""
    if not item.scores:
        return None
    whole = found.by_type[item.pool]
    guess = whole.base_loss if whole.in_own_units else item.guessing().loss
    if guess:
        return item.loss / guess
    return math.inf if item.loss else 1


def _place(item: Item, found: Score) -> tuple[int, float]:
    """Put the worst miss first, then what is spoiled, what is unresolved, and what has not been run."""
    if (multiple := _against_a_guess(item, found)) is not None:
        return 0, -multiple
    if not item.entries:
        return 3, 0
    if any(result.counts for result in item.results):
        return 2, 0
    return 1, 0


def _forecasts_given(item: Item) -> list[Any]:
    return [result.forecast for result in item.results if result.counts_as == "forecast"]


def _forecast(item: Item) -> Any:
    if given := _forecasts_given(item):
        return item.answer_type.average(given)
    return None


def _cells(item: Item, rivals: list[OtherStudysAnswer], rollouts: int) -> dict[str, Any]:
    given, forecast = _forecasts_given(item), _forecast(item)
    counted = [trouble.counts_as for result in item.results if (trouble := trouble_in(item, result))]
    rollouts_run = {result.rollout for result in item.results}
    not_run = [rollout for rollout in range(rollouts) if rollout not in rollouts_run]
    shortfalls = {
        "spoiled": counted.count("spoiled"),
        "no-answer": counted.count("guess"),
        "not-run": len(not_run),
    }
    states = [state for state, count in shortfalls.items() if count]
    if counted:
        states.append("went-wrong")
    if item.scores:
        states.append("scored")
    if item.question.outcome is None:
        states.append("unresolved")
    spread = ""
    if any(each != given[0] for each in given):
        spread = item.answer_type.spread(given)
    return {
        "item": item,
        "rivals": rivals,
        "anchor": "q=" + quote(encodable(item.question.id), safe="/@:"),
        "shortfalls": shortfalls,
        "not_run": not_run,
        "states": " ".join(states),
        "forecast": forecast,
        "gap": _widest_gap(item, forecast, rivals),
        "spread": spread,
    }


def _widest_gap(item: Item, forecast: Any, rivals: list[OtherStudysAnswer]) -> float | None:
    if forecast is None:
        return None
    theirs = [rival.forecast for rival in rivals if rival.forecast is not None]
    return max((item.answer_type.distance(forecast, each) for each in theirs), default=None)
