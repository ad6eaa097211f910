"""A desk that takes a position on one ticker a day. The tickers and their prices are invented.

hermes backsearch run examples/quant/days.csv --out desk --define examples/quant/desk.py --carry ticker
"""

import csv
from datetime import date
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

with Path(__file__).with_name("prices.csv").open(encoding="utf-8", newline="") as file:
    PRICES = list(csv.DictReader(file))


class Answer(BaseModel):
    side: Literal["long", "flat", "short"]
    conviction: float = Field(ge=0, le=1)
    note: str = Field(description="What to remember tomorrow.")


def price(ticker: str, *, as_of: date) -> str:
    """Return the last five closing prices of a ticker, oldest first."""
    # This comparison is all that keeps later prices from the model.
    known = [row for row in PRICES if row["ticker"] == ticker and date.fromisoformat(row["date"]) <= as_of]
    return "\n".join(f"{row['date']} {row['close']}" for row in known[-5:]) or "There is no such ticker."


TOOLS = [price]
