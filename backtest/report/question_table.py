"""The report's table of questions, each with as much of its evidence as there is room for."""

import math
import shlex
from collections.abc import Iterator
from datetime import date, timedelta
from typing import Any, NamedTuple
from urllib.parse import quote

from jinja2 import Environment
from markupsafe import Markup

from ...archive.base.text import encodable
from ..advice import advice_on
from ..result import Result
from ..scoring.items import Item, Study
from ..scoring.score import Score
from .trail import TrailLimits, ends, trail

# Mail often stops at 25 MB, and a page's size decides how fast it opens.
WORST_MISSES_BYTES = 3_000_000
"""The first rows are shown in full until they have used this much."""
OTHER_ROWS_BYTES = 7_000_000
"""Shared out among the episodes of the rest."""

_ROOMS = (
    TrailLimits(answer=8_000, text=500, records=20, steps=60),
    TrailLimits(answer=3_000, text=200, records=8, steps=30),
    TrailLimits(answer=2_000, text=120, records=3, steps=20),
    TrailLimits(answer=1_200, text=0, records=2, steps=12),
    TrailLimits(answer=800, text=0, records=0, steps=12),
    TrailLimits(answer=200, text=0, records=0, steps=0),
)
_SHORTEST_TIMELINE = timedelta(days=14)


class Rival(NamedTuple):
    """Another study, on the same question."""

    name: str
    folder: str
    forecast: Any
    results: list[Result]


def rows(environment: Environment, studies: list[Study], found: Score) -> Iterator[Markup]:
    study, template = studies[0], environment.get_template("question.html")
    common: dict[str, Any] = {
        "folder": _folder(study),
        "advice_on": advice_on,
        "timeline": _timeline,
        "ends": ends,
        "has_rivals": studies[1:],
    }
    others = [
        ("Control" if standing.is_control else other.name, other, {item.asked: item for item in other.items})
        for standing, other in zip(found.studies[1:], studies[1:], strict=True)
    ]
    share = OTHER_ROWS_BYTES // (len(study.items) * study.definition.rollouts)
    spent = level = 0
    for number, item in enumerate(sorted(study.items, key=lambda item: _place(item, found))):
        results = _whole(item, study)
        rivals = [
            Rival(name, _folder(other), _forecast(same), _whole(same, other))
            for name, other, items in others
            if (same := items.get(item.asked)) and same.entries
        ]
        cells = common | _cells(item, rivals)
        cells["against_a_guess"] = _against_a_guess(item, found)
        is_among_the_worst = spent < WORST_MISSES_BYTES
        # Rows are much alike, so every so often is enough to try a larger room than the last one's.
        first = 0 if is_among_the_worst else max(0, level - (number % 10 == 0))
        for level in range(first, len(_ROOMS)):
            room = _ROOMS[level]
            html = template.render(cells, room=room, trails=[trail(result, room) for result in results])
            size = len(html.encode()) - len(cells["words"])  # which no room would shorten
            if is_among_the_worst or size <= share * max(1, len(results)):
                break
        spent += size
        yield Markup(html)


def _folder(study: Study) -> str:
    return shlex.quote(study.folder.path.resolve().name)


def _whole(item: Item, study: Study) -> list[Result]:
    """Redacted before the texts are clipped."""
    results = [entry.whole() for entry in item.entries]
    texts = ("answer", "reasoning", "messages")
    return [
        each.model_copy(update=study.secrets.hide_known({name: getattr(each, name) for name in texts}))
        for each in results
    ]


def _against_a_guess(item: Item, found: Score) -> float | None:
    """How many times a guess's loss it had, which can be compared between types. None if it is not scored."""
    if not item.scores:
        return None
    whole = found.by_type[item.pool]
    if whole.in_own_units and whole.base_rate:
        guess = whole.base_rate.scores[whole.loss]
    else:
        guess = item.saying(item.kind.uninformed()).loss
    return item.loss / guess if guess else math.inf if item.loss else 1


def _place(item: Item, found: Score) -> tuple[int, float]:
    """Worst miss first, then what is spoiled, then what is unresolved, then what has not been run."""
    if (times := _against_a_guess(item, found)) is not None:
        return 0, -times
    return (1 if item.entries else 2), any(result.counts for result in item.results)


def _given(item: Item) -> list[Any]:
    return [result.forecast for result in item.results if result.clean and result.forecast is not None]


def _forecast(item: Item) -> Any:
    return item.kind.average(given) if (given := _given(item)) else None


def _cells(item: Item, rivals: list[Rival]) -> dict[str, Any]:
    question, results, given, forecast = item.question, item.results, _given(item), _forecast(item)
    counts = {
        "scored": bool(item.scores),
        "unresolved": question.outcome is None,
        "spoiled": sum(not result.counts for result in results),
        "no-answer": sum(result.stop == "no_answer" for result in results),
        "not-run": not results,
    }
    theirs = [each.forecast for each in rivals if each.forecast is not None and forecast is not None]
    texts = [question.id, str(question.as_of), question.question, *map(_text, question.columns.values())]
    return {
        "item": item,
        "rivals": rivals,
        "anchor": "q=" + quote(encodable(question.id), safe="/@:"),
        "words": " ".join(dict.fromkeys(word for text in texts for word in text.split())),
        "counts": counts,
        "states": " ".join(state for state, count in counts.items() if count),
        "forecast": forecast,
        "distance": max((item.kind.distance(forecast, each) for each in theirs), default=None),
        "spread": item.kind.spread(given) if any(each != given[0] for each in given) else "",
    }


def _text(value: object) -> str:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else None
    return "" if value is None else str(value) if inner is None else " ".join(map(_text, inner))


def _timeline(days: dict[date, bool], cutoff: date) -> dict[str, Any]:
    """Where each crawl day lies, in percent of the way from the first to the cutoff."""
    start = min(*days, cutoff - _SHORTEST_TIMELINE)
    marks = [(100 * ((day - start) / (cutoff - start)), was_read) for day, was_read in sorted(days.items())]
    return {"start": start, "marks": marks[-40:]}
