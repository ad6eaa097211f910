"""Reads Kalshi's markets."""

import re

from ...answers.binary import yes_or_no
from ..cells import FileRow
from .interface import Publisher

_TICKERS = ("ticker", "market_ticker", "event_ticker", "series_ticker", "id")
_LEGS = re.compile(r"(?!.*\?$)(?:yes|no) [^?]*, ?(?:yes|no) ")


class Kalshi(Publisher):
    name = "Kalshi"
    marks = (
        "ticker rules_primary",
        "ticker yes_sub_title",
        "ticker market_type",
        "ticker close_time result",
        "ticker mve_collection_ticker",
    )
    headings = {"id": "id ticker", "outcome": "outcome result"}
    scheduled_closes = ("latest_expiration_time", "expiration_time", "expected_expiration_time")

    def moves_close(self, row: FileRow) -> bool:
        return yes_or_no(row.get("can_close_early")) != 0


def is_a_parlay(row: FileRow, title: object) -> bool:
    """Tell by any one sign, since a file may keep too few columns to be known for Kalshi's."""
    has_its_ticker = any(str(row.get(name)).upper().startswith("KXMVE") for name in _TICKERS)
    return has_its_ticker or bool(row.get("mve_collection_ticker") or _LEGS.match(str(title)))
