"""Joins each signal to the next day's return.

hermes backsearch score desk --csv signals.csv
python examples/quant/returns.py signals.csv
"""

import sys
from pathlib import Path

import pandas

prices = pandas.read_csv(Path(__file__).with_name("prices.csv")).sort_values("date")
prices["next_return"] = prices.groupby("ticker")["close"].shift(-1) / prices["close"] - 1

signals = pandas.read_csv(sys.argv[1]).query("clean == True and stop == 'answered'")
days = signals.merge(prices, left_on=["ticker", "as_of"], right_on=["ticker", "date"])
position = days["side"].map({"long": 1, "flat": 0, "short": -1}) * days["conviction"]
days["profit"] = position * days["next_return"]
print(days.groupby("ticker")["profit"].agg(days="count", profit="sum").round(4))
