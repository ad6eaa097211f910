"""Trades each signal at the next open, and holds it until that day's close. The prices are invented.

hermes backsearch score desk --csv signals.csv
python examples/quant/returns.py signals.csv
"""

import sys
from pathlib import Path

import pandas

prices = pandas.read_csv(Path(__file__).with_name("prices.csv"), parse_dates=["date"])
signals = pandas.read_csv(sys.argv[1], parse_dates=["as_of"]).query("clean == True and stop == 'answered'")

# The model read the news of its whole cutoff day, some of it from after that day's close. So the first price
# at which it could have traded is the next day's open, and a move that comes overnight earns it nothing.
trades = pandas.merge_asof(
    signals.sort_values("as_of"),
    prices.sort_values("date"),
    left_on="as_of",
    right_on="date",
    by="ticker",
    direction="forward",
    allow_exact_matches=False,
)
position = trades["side"].map({"long": 1, "flat": 0, "short": -1}) * trades["conviction"]
trades["profit"] = position * (trades["close"] / trades["open"] - 1)
print(trades.groupby("ticker")["profit"].agg(days="count", profit="sum").round(4))
