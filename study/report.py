"""Writes a study's report: one page, with no script and nothing to load."""

import os
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from ..base.text import clip
from .score import Item, Score, Study, score
from .tables import StudyError
from .trail import Room, trail

# Shared out among the episodes. Mail often stops at 25 MB, and a page's size decides how fast it opens.
MAX_EPISODE_BYTES = 10_000_000
_ROOMS = (
    Room(answer=8_000, text=500, records=20, steps=60),
    Room(answer=3_000, text=200, records=8, steps=30),
    Room(answer=2_000, text=120, records=3, steps=20),
    Room(answer=1_200, text=0, records=2, steps=12),
    Room(answer=800, text=0, records=0, steps=12),
    Room(answer=300, text=0, records=0, steps=0),
)
_BINS = 10
_SHORTEST_TIMELINE = timedelta(days=14)


class Bin(NamedTuple):
    low: float
    size: int
    forecast: float
    happened: float | None


class Bar(NamedTuple):
    label: str
    brier: float
    interval: tuple[float, float] | None
    is_model: bool


def write_report(study: Study, other: Study | None) -> Path:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"clip": clip, "mean": fmean, "timeline": _timeline}
    found = score(study, other)
    results = [entry.result for item in study.items for entry in item.entries]
    sums = ("clean", "input_tokens", "output_tokens", "billed_searches", "billed_fetches")
    page = environment.get_template("report.html").generate(
        study=study,
        score=found,
        bars=_bars(found),
        bins=_bins(study.items, resolved=bool(found.scored)),
        totals={name: sum(getattr(result, name) for result in results) for name in sums},
        ran=len(results),
        cutoffs=sorted({item.question.as_of for item in study.items}),
        questions=_questions(environment, study, MAX_EPISODE_BYTES // max(1, len(results))),
    )
    path = study.folder.path / "report.html"
    draft = path.with_suffix(".html-new")
    try:
        with draft.open("w", encoding="utf-8", errors="replace") as file:
            file.writelines(page)
        os.replace(draft, path)
    except OSError as error:
        raise StudyError(f"{path} cannot be written: {error.strerror}.") from None
    return path


def _questions(environment: Environment, study: Study, episode_bytes: int) -> Iterator[Markup]:
    """Worst miss first, then what is spoiled, then what has not resolved."""
    template = environment.get_template("question.html")
    ran = [item for item in study.items if item.entries]
    for item in sorted(
        ran, key=lambda item: (0, -item.brier) if item.is_scored else (1, len(item.forecasts))
    ):
        results = [entry.whole() for entry in item.entries]
        for room in _ROOMS:
            html = template.render(item=item, room=room, trails=[trail(result, room) for result in results])
            if len(html.encode(errors="replace")) <= episode_bytes * len(results):
                break
        yield Markup(html)


def _bars(found: Score) -> list[list[Bar]]:
    """In groups. The scores of a group are on the same questions, and so can be compared."""
    if found.brier is None:
        return []
    whole = [Bar(found.model, found.brier, found.interval, True)]
    if part := found.average_forecast:
        whole.append(Bar("Average of its rollouts", part.brier, part.interval, True))
    groups = [[*whole, Bar("Always saying 50%", found.always_half, None, False)]]
    if found.markets and found.datasets:
        parts = {"Markets": found.markets, "Datasets": found.datasets}
        groups.append(
            [
                Bar(f"{name} ({each.questions:,})", each.brier, each.interval, True)
                for name, each in parts.items()
            ]
        )
    if crowd := found.crowd:
        model = Bar(f"{found.model}, on {crowd.questions:,} with a crowd", crowd.model_brier, None, True)
        groups.append([model, Bar("The crowd", crowd.brier, crowd.interval, False)])
    if (pair := found.comparison) and pair.brier is not None and pair.other_brier is not None:
        model = Bar(f"{found.model}, on {pair.questions:,} in common", pair.brier, None, True)
        groups.append([model, Bar(pair.other, pair.other_brier, None, False)])
    return groups


def _bins(items: list[Item], *, resolved: bool) -> list[Bin]:
    """Before any outcome is known, they still show how the forecasts are spread."""
    members: dict[int, list[tuple[float, int]]] = {}
    for item in items:
        for forecast in item.forecasts if item.is_scored or not resolved else ():
            number = min(int(round(forecast * _BINS, 9)), _BINS - 1)
            members.setdefault(number, []).append((forecast, item.outcome or 0))
    return [
        Bin(
            number / _BINS,
            len(pairs),
            fmean(p for p, _ in pairs),
            fmean(o for _, o in pairs) if resolved else None,
        )
        for number, pairs in sorted(members.items())
    ]


def _timeline(days: dict[date, bool], pin: date) -> dict[str, Any]:
    """Where each crawl day lies, in percent of the way from the first to the pin."""
    start = min(*days, pin - _SHORTEST_TIMELINE)
    marks = [(100 * ((day - start) / (pin - start)), day, was_read) for day, was_read in sorted(days.items())]
    return {"start": start, "marks": marks[-40:]}
