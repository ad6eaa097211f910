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
from ..scoring.comparison import Overlap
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
    states: list[str]


def columns(study: Study, found: Score) -> dict[str, str]:
    """Return the heading of each of the table's columns, by its class in the page."""
    headings = {"question": "Question", "cutoff": "Cutoff", "forecast": "Forecast"}
    if study.has_price_history or any(item.question.crowd is not None for item in study.items):
        headings["crowd"] = "Crowd"
    if len(found.studies) == 2 and found.studies[1].is_control:
        headings["rivals"] = "Gap to control"
    elif found.comparison:
        headings["rivals"] = "Gap to others"
    headings |= {"outcome": "Outcome", "loss": "Score"}
    if found.crowd:
        headings["lost"] = "Less the crowd"
    return headings


def rows(
    environment: Environment, overlap: Overlap, found: Score, columns: dict[str, str]
) -> Iterator[Markup]:
    study, template = overlap.studies[0], environment.get_template("question.html")
    in_every_row = {
        "folder": _folder(study),
        "rollouts": study.definition.rollouts,
        "by": overlap.breakdown and overlap.breakdown.column,
        "columns": columns,
        "trouble_in": trouble_in,
        "timeline": timeline,
        "without_middle": without_middle,
    }
    others = [
        ("Control" if compared.is_control else other.name, other, {item.asked: item for item in other.items})
        for compared, other in zip(found.studies[1:], overlap.studies[1:], strict=True)
    ]
    share = OTHER_ROWS_BYTES // (len(study.items) * study.definition.rollouts)
    spent = level = 0
    for number, item in enumerate(sorted(study.items, key=lambda item: _place(item, found))):
        results = _with_texts(item, study)
        rivals = [
            OtherStudysAnswer(
                name, _folder(other), _forecast(same), _with_texts(same, other), _states(same, other)
            )
            for name, other, items in others
            if (same := items.get(item.asked))
        ]
        cells = in_every_row | _cells(item, rivals, study)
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


def _states(item: Item, study: Study) -> list[str]:
    return [state for _, state in study.episodes_of(item)]


def _forecast(item: Item) -> Any:
    if (answered := item.without_guesses()).forecasts:
        return answered.average
    return None


def _cells(item: Item, rivals: list[OtherStudysAnswer], study: Study) -> dict[str, Any]:
    given, forecast = item.without_guesses().forecasts, _forecast(item)
    states = _states(item, study)
    filters = list(dict.fromkeys(states))
    if any(trouble_in(item, result) for result in item.results):
        filters.append("went-wrong")
    lost = None
    if item.scores:
        filters.append("scored")
        if item.has_a_crowd:
            lost = item.loss - item.saying(item.question.crowd).loss
    spread = ""
    if any(each != given[0] for each in given):
        spread = item.answer_type.spread(given)
    return {
        "item": item,
        "rivals": rivals,
        "anchor": "q=" + quote(encodable(item.question.id), safe="/@:"),
        "states": states,
        "filters": " ".join(filters),
        "why_left_out": study.why_left_out(item),
        "lost": lost,
        "forecast": forecast,
        "gap": _widest_gap(item, forecast, rivals),
        "spread": spread,
    }


def _widest_gap(item: Item, forecast: Any, rivals: list[OtherStudysAnswer]) -> float | None:
    if forecast is None:
        return None
    theirs = [rival.forecast for rival in rivals if rival.forecast is not None]
    return max((item.answer_type.distance(forecast, each) for each in theirs), default=None)
