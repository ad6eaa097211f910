"""The report's table of questions, each with as much of its evidence as there is room for."""

import shlex
from collections.abc import Iterator
from datetime import date, timedelta
from typing import Any

from jinja2 import Environment
from markupsafe import Markup

from ..scoring.items import Item, Study
from .trail import Room, trail

# Mail often stops at 25 MB, and a page's size decides how fast it opens.
WORST_MISSES_BYTES = 3_000_000
"""The first rows are shown in full until they have used this much."""
OTHER_ROWS_BYTES = 7_000_000
"""Shared out among the episodes of the rest."""

ADVICE = {
    "failed": "Mend the cause, and run the study again with the same command. It redoes what is spoiled.",
    "cancelled": "Run the study again with a longer --timeout, or a higher --max-billed.",
    "no_answer": "Run the study again to give the model another try. Other settings need a new study.",
    "answered": "Running it again will not help. Start a new study with another model or a later cutoff.",
}
"""For a spoiled episode, by how it ended."""

_ROOMS = (
    Room(answer=8_000, text=500, records=20, steps=60),
    Room(answer=3_000, text=200, records=8, steps=30),
    Room(answer=2_000, text=120, records=3, steps=20),
    Room(answer=1_200, text=0, records=2, steps=12),
    Room(answer=800, text=0, records=0, steps=12),
    Room(answer=200, text=0, records=0, steps=0),
)
_SHORTEST_TIMELINE = timedelta(days=14)


def rows(environment: Environment, study: Study) -> Iterator[Markup]:
    template = environment.get_template("question.html")
    common = {
        "folder": shlex.quote(study.folder.path.resolve().name),
        "advice": ADVICE,
        "timeline": _timeline,
    }
    share = OTHER_ROWS_BYTES // (len(study.items) * study.definition.rollouts)
    spent = level = 0
    for number, item in sorted(enumerate(study.items, 1), key=lambda pair: _place(pair[1])):
        results = [entry.whole() for entry in item.entries]
        is_among_the_worst = spent < WORST_MISSES_BYTES
        # Rows are much alike, so every so often is enough to try a larger room than the last one's.
        first = 0 if is_among_the_worst else max(0, level - (number % 10 == 0))
        for level in range(first, len(_ROOMS)):
            room = _ROOMS[level]
            trails = [trail(result, room) for result in results]
            html = template.render(common | _cells(item), number=number, item=item, room=room, trails=trails)
            size = len(html.encode())
            if is_among_the_worst or size <= share * max(1, len(results)):
                break
        spent += size
        yield Markup(html)


def _place(item: Item) -> tuple[int, float]:
    """Worst miss first, then what is spoiled, then what is unresolved, then what has not been run."""
    if item.scores:  # a loss in a question's own units cannot be set beside the others
        return int(item.kind.uninformed() is None), -item.loss
    return (2 if item.entries else 3), any(result.clean for result in item.results)


def _cells(item: Item) -> dict[str, Any]:
    kind, results, outcome = item.kind, item.results, item.question.outcome
    given = [result.forecast for result in results if result.clean and result.forecast is not None]
    counts = {
        "scored": bool(item.scores),
        "unresolved": outcome is None,
        "spoiled": sum(not result.clean for result in results),
        "no-answer": sum(result.stop == "no_answer" for result in results),
        "not-run": not results,
    }
    forecast = kind.average(given) if given else None
    return {
        "counts": counts,
        "states": " ".join(state for state, count in counts.items() if count),
        "forecast": forecast,
        "spread": kind.spread(given) if any(each != given[0] for each in given) else "",
    }


def _timeline(days: dict[date, bool], cutoff: date) -> dict[str, Any]:
    """Where each crawl day lies, in percent of the way from the first to the cutoff."""
    start = min(*days, cutoff - _SHORTEST_TIMELINE)
    marks = [(100 * ((day - start) / (cutoff - start)), was_read) for day, was_read in sorted(days.items())]
    return {"start": start, "marks": marks[-40:]}
