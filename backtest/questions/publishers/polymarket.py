"""Reads Polymarket's markets. The prices of one that has settled are its outcome."""

from typing import Any

from ...answers.binary import yes_or_no
from ...answers.numerals import number_in
from ..cells import FileRow, options_in, structured
from .interface import Publisher


class Polymarket(Publisher):
    name = "Polymarket"
    marks = ("outcome_prices closed", "condition_id active")
    headings = {"outcome": "* outcome_prices"}

    def objection(self, row: FileRow) -> str | None:
        if row.get("title") and not row.get("question", "outcomes", "outcome_prices"):
            return "it is an event without its markets"
        volume = row.get("volume", "volume_num")
        if yes_or_no(row.get("active")) == 0 and (volume is None or yes_or_no(volume) == 0):
            return "it never traded, as with a slot that is kept for a later entrant"
        return None

    def outcome(self, row: FileRow, value: Any) -> Any:
        if value != row.get("outcome_prices"):
            return value
        listed = structured(value)
        if not yes_or_no(row.get("closed")) or not isinstance(listed, list):
            return None
        prices, options = [number_in(price) for price in listed], options_in(row.get("options", "outcomes"))
        if len(prices) != len(options):
            return None
        if set(prices) == {0, 1}:
            return [option for option, price in zip(options, prices, strict=True) if price]
        if len(set(prices)) == 1:
            return "void"
        return None
