"""The other columns of a price file, each of which is understood, known to be harmless, or asked about."""

import re
from collections.abc import Mapping

from ...archive.base.text import clip
from .errors import unusable
from .price_file import NUMBER, PriceFile, Roles, named, words_of
from .price_names import FILE_NAME, Match, Names

_COMMUNITY = "recency_weighted"
_SIDE = re.compile(r"\b(outcome|token|asset)")
_TOKEN = re.compile(r"\b(token|asset)")
_FORECASTER = re.compile(r"\bforecaster")
_MARKET = re.compile(r"\b(ticker|contract|condition|market|question|slug|token|asset|source|venue)\b")
_TRADE = re.compile(r"\b(hash|wallet)\b")
_ZONE = re.compile(r"\b(time ?zone|tz|utc offset)\b")
_PERSON = re.compile(r"\b(user|author)")
_HARMLESS = re.compile(
    r"\b(hash|tx|notes?|comment|at|time|timestamp|ts|date|day)\b|^(maker|taker)\b|^(trade|order)( ?id)?$"
)
_MEASURE = re.compile(r"-?\d*[.,]\d+")


def of_the_community(file: PriceFile, rows: list[int]) -> list[int] | None:
    """Return the rows of Metaculus's community, if the file has any among those of other forecasters."""
    for cells in file.labels.values():
        if _COMMUNITY in cells:
            return [row for row in rows if cells[row] == _COMMUNITY]
    return None


def sides_of(file: PriceFile, rows: list[int], match: Match, names: Names, roles: Roles) -> list[bool]:
    """Tell for each of these rows whether its price is that of Yes. Raises StudyError if that is in doubt."""
    if file.form.is_of_yes or not rows:
        return [True] * len(rows)
    labels = file.labels | {match.heading: match.cells}
    columns = {heading: [cells[row] for row in rows] for heading, cells in labels.items()}
    columns[FILE_NAME] = [names.name_of(file)] * len(rows)
    values = {heading: set(cells) for heading, cells in columns.items()}
    known = [heading for heading in columns if values[heading] <= names.sides.keys()]
    if "side" in roles:
        suspects = named(roles, "side", list(columns))
        proofs = [heading for heading in known if heading in (*suspects, match.heading)]
    else:
        suspects = [each for each in columns if _could_be_a_side(each, values[each], match, names.sides)]
        proofs = [each for each in known if _is_a_side(each, columns[each], columns[match.heading])]

    readings = {tuple(names.sides[cell] for cell in columns[heading]) for heading in proofs}
    if len(readings) == 1:
        return list(readings.pop())
    if not readings and not suspects:
        return [True] * len(rows)
    heading = (suspects or proofs)[0]
    if heading in known and heading != FILE_NAME:
        cure = f"If it does, give --column side={heading}"
    else:
        odd = clip(min(values[heading] - names.sides.keys() or values[heading]), 40)
        cure = f"But {odd!r} is neither Yes, No nor a token of the study's, so keep only the prices of Yes"
    why = f"{heading} may say which side each price is of. {cure}"
    raise unusable(file.path, f"{why}. If every price is that of Yes, give --column side=")


def check_one_series(file: PriceFile, rows: list[int], series: list[tuple[str, bool]]) -> None:
    """Raise StudyError if a column could tell two series of one side of a question apart."""
    is_the_markets = file.form.is_the_markets or any(_TRADE.search(words_of(each)) for each in file.labels)
    count = len(set(series))
    for heading, all_cells in file.labels.items():
        words, cells = words_of(heading), [all_cells[row] for row in rows]
        values = set(cells) - {""}
        cure = "Keep only the crowd's rows"
        if _ZONE.search(words) and not values <= {"utc", "gmt", "z"}:
            doubt, cure = (
                "names a time zone, but a time without one is taken as UTC",
                "Write the times in UTC",
            )
        elif values and (_FORECASTER.search(words) or (_PERSON.search(words) and not is_the_markets)):
            doubt = "names forecasters, and none is the community's recency_weighted"
        elif (is_the_markets and not _MARKET.search(words)) or _is_harmless(words, values, len(cells)):
            continue
        elif len(set(zip(series, cells, strict=True))) > count:
            doubt = "differs between the prices of one question, so they may be several series"
        else:
            continue
        shown = clip(", ".join(sorted(values)[:3]), 100)
        cure += f", or if it does not matter, give --column ignore={heading}"
        raise unusable(file.path, f"the column {heading} ({shown}) {doubt}. {cure}")


def _could_be_a_side(heading: str, values: set[str], match: Match, sides: Mapping[str, bool]) -> bool:
    if heading == match.heading:  # A column headed outcome may hold the short titles of markets.
        return bool(_TOKEN.search(words_of(heading)))
    if heading == FILE_NAME:
        return "no" in words_of(min(values)).split()
    if _SIDE.search(words_of(heading)) or re.search(r"\b(side|is yes|is no)\b", words_of(heading)):
        return not values <= {"yes", "buy", "sell", "bid", "ask", ""}
    return "n" in values or any(sides.get(value) is False for value in values)


def _is_a_side(heading: str, cells: list[str], markets: list[str]) -> bool:
    """Tell whether a column of the study's tokens, or of Yes and No, is surely the side that was traded."""
    words = words_of(heading)
    if {"yes", "no"}.isdisjoint(cells):
        return {"yes", "no"}.isdisjoint(words.split())  # no_token_id is in the rows of Yes too.
    # A column of how each market resolved also holds Yes and No, but never both for one market.
    return bool(_SIDE.search(words)) and len(set(zip(markets, cells, strict=True))) > len(set(markets))


def _is_harmless(words: str, values: set[str], rows: int) -> bool:
    is_the_rows_own = len(values) == rows and words.split()[:1] in (["id"], ["index"], ["unnamed"], ["row"])
    if is_the_rows_own or _HARMLESS.search(words) or values <= {"buy", "sell"}:
        return True
    return all(map(NUMBER.match, values)) and any(map(_MEASURE.fullmatch, values))
