"""Asks the user about a column without a role, where leaving it out could spoil a study.

No list of headings is complete. The words of a heading only narrow the roles that it could have, so one in
another language is asked about too.
"""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, timedelta
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from ...archive.base.dates import today
from ..answers.formats import is_a_type, type_named
from ..answers.options import option_text, options_named
from .cells import FileRow, is_missing, options_in, squashed
from .errors import RowError, StudyError, listing
from .headings import KNOWN, Layout
from .lifetimes import Lifetime
from .moments import Moment, read_moments
from .question import Question

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_OF_NEITHER = re.compile(r"updat|modif|edit|access|scrap|export|fetch|retriev|cutoff|id$")
_OF_A_PLAN = re.compile(r"schedul|expect")
_OF_OPENING = re.compile(r"open|start|begin|began|creat|publi|post(ed)?$|ask|writ|added|launch|listed")
_OF_SETTLING = re.compile(r"resol|settl|decid|determin|answer|outcome|result|known")
_OF_CLOSING = re.compile(r"clos|end(s|ed|ing|date|time)?$|expir|deadline|due$|finish|conclu|matur|until")
_OF_THE_EVENT = re.compile(r"event|game|match|kickoff")
_DATES_IN_DOUBT = ("ambiguous", "mixed_order", "not_a_time", "short_year")
_YEAR = re.compile(r"\d{4}|\d[-/. ]\w+[-/. ]\d")
_BARE_NUMBER = re.compile(r"\d+(\.\d+)?")
_VALUES_SAMPLED = 20
_MAX_DATE_CHARS = 60
_COLUMNS_SHOWN = 5
_NEAR = timedelta(days=2 * 365)


class AskedRow(NamedTuple):
    row: FileRow
    lifetime: Lifetime
    question: Question


_Column = list[tuple[AskedRow, Any]]


def check_unused_columns(
    path: Path, asked: Sequence[AskedRow], layout: Layout, chosen: Mapping[str, list[str]]
) -> None:
    """Raise StudyError if a column may have a role that would change what is asked, or when."""
    lacking = [
        role for role in ("opens", "resolved_at") if all(role in each.lifetime.lacking for each in asked)
    ]
    doubts = []
    for heading, column in _unused_columns(asked, layout).items():
        found = [*_harms_to_the_type(column, layout), *_harms_to_the_cutoff(heading, column, lacking, layout)]
        harms = {role: harm for role, harm in found if role not in chosen}
        if harms:
            doubts.append(_in_words(heading, harms, layout))
    if doubts:
        raise StudyError(
            listing(f"{path} has a column whose role must be settled first:", doubts, _COLUMNS_SHOWN)
        )


def _unused_columns(asked: Sequence[AskedRow], layout: Layout) -> dict[str, _Column]:
    named = [name for names in layout.roles.values() for name in names]
    named += [*layout.publisher.also_shown, *layout.publisher.scheduled_closes]
    used = {squashed(name) for name in (*KNOWN, *named)}
    columns = defaultdict(list)
    for each in asked:
        for heading, value in each.row.cells.items():
            if not is_missing(value) and squashed(heading) not in used:
                columns[heading].append((each, value))
    return columns


def _harms_to_the_type(column: _Column, layout: Layout) -> Iterator[tuple[str, str]]:
    """Yield the roles `type` and `options` if the column could have them, each with the harm of its lack."""
    if not layout.headings("type") and _names_other_types(column):
        yield "type", "If it gives each question's type, some would be asked wrongly as yes/no"
    if not layout.headings("options") and any(_lists_the_outcome(*cell, layout) for cell in column):
        yield "options", "If it lists each question's options, some would be asked wrongly as yes/no"


def _harms_to_the_cutoff(
    heading: str, column: _Column, lacking: list[str], layout: Layout
) -> Iterator[tuple[str, str]]:
    """Yield the roles in which the column would rule out a cutoff, each with the harm."""
    hint = _hint_in(heading)
    if hint is None:
        return
    if layout.publisher.name:  # Its own columns are known, and it has many other dates.
        roles = {role for role in hint if role in (*lacking, "closes")}
    else:
        roles = hint or set(lacking)
    if roles == {"closes"}:  # A close does no harm to a row that is known to have settled later.
        column = [(each, value) for each, value in column if each.lifetime.resolved is None]
    if not roles or not (days := _days_in(column)):
        return
    late = [each for each, day in days if day is None or day > each.question.as_of + timedelta(1)]
    if late and "opens" in roles and _could_be_openings(days):
        yield "opens", f"If it says when each opened, {_count(late)} would be asked before that"
    early = [each for each, day in days if day is None or day <= each.question.as_of]
    # A heading that names an end is believed before the opening time, which may be the day of a scrape.
    if early and roles - {"opens"} and (hint or _could_be_settlings(days)):
        yield "resolved_at", f"If it says when each ended, {_count(early)} would be asked after that"


def _names_other_types(column: _Column) -> bool:
    return all(isinstance(value, str) and is_a_type(value) for _, value in column) and any(
        each.question.type == "binary" and type_named(value) in ("choice", "multi", "number")
        for each, value in column
    )


def _lists_the_outcome(asked: AskedRow, cell: object, layout: Layout) -> bool:
    """Tell whether a cell lists options, and the outcome of its yes/no question is one of them."""
    if asked.question.type != "binary" or not asked.question.outcome_fault:
        return False
    try:
        options = [option_text(option) for option in options_in(cell)]
        return len(options) > 1 and bool(options_named(layout.value(asked.row, "outcome"), options))
    except ValueError:
        return False


def _hint_in(heading: str) -> set[str] | None:
    """Return the roles that a heading's words suggest for a column of dates, or None if they rule all out."""
    words = [word.lower() for word in _WORD.findall(heading)]

    def has(pattern: re.Pattern[str]) -> bool:
        return any(map(pattern.match, words))

    if has(_OF_NEITHER) or (has(_OF_A_PLAN) and not has(_OF_CLOSING)):
        return None
    roles = set()
    if has(_OF_OPENING):
        roles.add("opens")
    if has(_OF_SETTLING):
        roles.add("resolved_at")
    if not roles and (has(_OF_CLOSING) or has(_OF_THE_EVENT)):
        roles.add("closes")
    return roles


def _days_in(column: _Column) -> list[tuple[AskedRow, date | None]]:
    """Return a column's days, or nothing if it does not hold dates. A day that is in doubt is None."""
    for size in (_VALUES_SAMPLED, len(column)):  # Most columns are ruled out by their first few values.
        cells = list(islice((cell for cell in column if _could_be_a_date(cell[1])), size))
        days: list[tuple[AskedRow, date | None]] = []
        times = read_moments([value for _, value in cells], "time")
        for (each, value), time in zip(cells, times, strict=True):
            if isinstance(time, RowError):
                if time.kind in _DATES_IN_DOUBT and _YEAR.search(str(value)):
                    days.append((each, None))
            elif time and not time.is_placeholder and not _is_a_quantity(value, time, each.question):
                days.append((each, time.day if time.is_possible else None))
        if 2 * len(days) <= len(cells):
            return []
    return days


def _could_be_a_date(value: object) -> bool:
    if not isinstance(value, str | int | float):
        return False
    return len(str(value)) <= _MAX_DATE_CHARS and bool(re.search(r"\d", str(value)))


def _is_a_quantity(value: object, time: Moment, question: Question) -> bool:
    """Tell whether a bare number, which could be seconds since 1970, is too far from the cutoff for that."""
    return bool(_BARE_NUMBER.fullmatch(str(value))) and abs(time.day - question.as_of) > _NEAR


def _could_be_openings(days: list[tuple[AskedRow, date | None]]) -> bool:
    """Tell whether half of the days or more are past, and before their question's end."""
    too_late = []
    for each, day in days:
        ends = [
            time.day for time in (each.lifetime.closes, each.lifetime.resolved) if isinstance(time, Moment)
        ]
        if day and (day > today() or any(day >= end for end in ends)):
            too_late.append(day)
    return 2 * len(too_late) <= len(days)


def _could_be_settlings(days: list[tuple[AskedRow, date | None]]) -> bool:
    """Tell whether half of the days or more are after their question's opening, or have none.

    Where all the rows opened on one day, that may be the day of a scrape, and shows nothing.
    """
    opened = [(day, each.lifetime.opens.day) for each, day in days if isinstance(each.lifetime.opens, Moment)]
    if len(opened) > 1 and len({opens for _, opens in opened}) == 1:
        return True
    too_early = [day for day, opens in opened if day and day <= opens]
    return 2 * len(too_early) <= len(days)


def _count(asked: list[AskedRow]) -> str:
    places = list(dict.fromkeys(each.row.place for each in asked))
    if len(places) == 1:
        return places[0]
    return f"{len(places):,} rows"


def _in_words(heading: str, harms: dict[str, str], layout: Layout) -> str:
    lines = [f"The column {heading[:60]} is not used."]
    without = []
    for role, harm in harms.items():
        present = layout.headings(role)
        lines.append(f"  {harm}. Give {_flags(role, [*present, heading])}")
        without.append(_flags(role, present or [""]))
    lines.append(f"  If it is something else, give {' '.join(without)}")
    return "\n  ".join(lines)


def _flags(role: str, headings: list[str]) -> str:
    return " ".join(f"--column {shlex.quote(f'{role}={heading}')}" for heading in headings)
