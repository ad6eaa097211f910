"""Polymarket's markets. Their prices are from the day of the export, so a settled one's are its outcome."""

from typing import Any

from ...answers.binary import yes_or_no
from ...answers.number import number_in
from ..cells import FileRow, options_in, structured
from .interface import Publisher


class Polymarket(Publisher):
    name = "Polymarket"
    marks = ("outcome_prices closed",)
    headings = {"outcome": "* outcome_prices"}

    def objection(self, row: FileRow) -> str | None:
        is_event = row.get("title") and not row.get("question", "outcomes", "outcome_prices")
        return "it is an event without its markets" if is_event else None

    def outcome(self, row: FileRow, value: Any) -> Any:
        if value != row.get("outcome_prices"):
            return value
        prices, options = structured(value), options_in(row.get("options", "outcomes"))
        numbers = [*map(number_in, prices)] if isinstance(prices, list) else []
        if not yes_or_no(row.get("closed")) or len(numbers) != len(options) or not numbers:
            return None
        if set(numbers) == {0, 1}:
            return [option for option, price in zip(options, numbers, strict=True) if price]
        return "void" if len(set(numbers)) == 1 else None
