"""Reads Kalshi's markets."""

from ...answers.binary import yes_or_no
from ...answers.formats import COMBINATION
from ..cells import FileRow
from .interface import Publisher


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

    def objection(self, row: FileRow) -> str | None:
        return COMBINATION if row.get("mve_collection_ticker") else None

    def moves_close(self, row: FileRow) -> bool:
        return yes_or_no(row.get("can_close_early")) != 0
