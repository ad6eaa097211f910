"""Invented markets, written as each publisher gives its questions and its prices.

A market's `prices` are pairs of a time and the price of Yes. Each writer returns files by their names.
"""

import csv
import io
import json
from datetime import datetime
from typing import NamedTuple


class Market(NamedTuple):
    number: int
    name: str
    question: str
    opens: datetime
    closes: datetime
    is_yes: bool
    prices: list[tuple[datetime, float]]

    def token(self, side):
        return f"{side + 1}{self.number:019}"

    @property
    def ticker(self):
        return f"KXVELD-26-{self.name.upper()}"


def polymarket(markets):
    rows = [
        {"id": str(500_000 + m.number), "question": m.question, "description": "Invented."}
        | {"conditionId": f"0x{m.number:08x}", "groupItemTitle": m.name.title(), "closed": True}
        | {"outcomes": '["Yes", "No"]', "outcomePrices": json.dumps([str(int(m.is_yes)), str(1 - m.is_yes)])}
        | {"clobTokenIds": json.dumps([m.token(0), m.token(1)])}
        | {"startDate": _iso(m.opens), "endDate": _iso(m.closes), "closedTime": _iso(m.closes)}
        for m in markets
    ]
    return {"markets.json": _json(rows)}


def polymarket_download(markets):
    rows = [
        {"Date (UTC)": f"{time:%m-%d-%Y %H:%M}", "Timestamp (UTC)": _seconds(time), **prices}
        for time, prices in _by_time(markets, str)
    ]
    return {"polymarket-price-data.csv": _csv(rows, csv.QUOTE_ALL)}


def polymarket_histories(markets):
    """Every other market has the history of its No token."""
    return {
        f"{m.token(m.number % 2)}.json": _json(
            {"history": [{"t": _seconds(t), "p": _of(m.number % 2, p)} for t, p in m.prices]}
        )
        for m in markets
    }


def polymarket_trades(markets):
    rows = [
        {"proxyWallet": f"0x{n % 7}", "side": ("BUY", "SELL")[n % 3 == 0], "asset": m.token(n % 2)}
        | {
            "conditionId": f"0x{m.number:08x}",
            "size": n + 1,
            "price": _of(n % 2, p),
            "timestamp": _seconds(t),
        }
        | {"title": m.question, "outcome": ("Yes", "No")[n % 2], "outcomeIndex": n % 2, "name": f"t{n % 7}"}
        | {"transactionHash": f"0x{m.number}f{n}"}
        for m in markets
        for n, (t, p) in enumerate(m.prices)
    ]
    return {"trades.json": _json(rows)}


def kalshi(markets):
    rows = [
        {
            "ticker": m.ticker,
            "event_ticker": "KXVELD-26",
            "title": m.question,
            "yes_sub_title": m.name.title(),
        }
        | {"rules_primary": "Invented.", "result": "yes" if m.is_yes else "no", "open_time": _iso(m.opens)}
        | dict.fromkeys(("close_time", "expiration_time", "settlement_ts"), _iso(m.closes))
        for m in markets
    ]
    return {"markets.json": _json({"markets": rows, "cursor": ""})}


def kalshi_download(markets):
    rows = [{"timestamp": _iso(t), **prices} for t, prices in _by_time(markets, lambda p: f"{100 * p:.2f}")]
    return {"kalshi-price-history-kxveld-26-hour.csv": _csv(rows)}


def kalshi_candles(markets):
    """After each candle comes one in which nothing traded."""
    quotes = {"yes_bid": {"close_dollars": "0.0100"}, "yes_ask": {"close_dollars": "0.9900"}}
    batch = [
        {
            "market_ticker": m.ticker,
            "candlesticks": [
                {"end_period_ts": _seconds(t) + later, "price": {"close_dollars": close}, **quotes}
                for t, p in m.prices
                for later, close in ((0, f"{p:.4f}"), (60, None))
            ],
        }
        for m in markets
    ]
    return {"candles.json": _json({"markets": batch})}


def kalshi_trades(markets):
    rows = [
        {"trade_id": f"{m.number}-{n}", "ticker": m.ticker, "created_time": _iso(t), "count": n + 1}
        | {"yes_price_dollars": f"{p:.4f}", "no_price_dollars": f"{1 - p:.4f}"}
        | {"taker_side": ("yes", "no")[n % 2]}
        for m in markets
        for n, (t, p) in enumerate(m.prices)
    ]
    return {f"trades-{page}.json": _json({"trades": rows[page::2], "cursor": ""}) for page in range(2)}


def manifold(markets):
    rows = [
        {"id": f"c{m.name}", "question": m.question, "textDescription": "Invented.", "outcomeType": "BINARY"}
        | {"resolution": "YES" if m.is_yes else "NO", "createdTime": 1000 * _seconds(m.opens)}
        | dict.fromkeys(("closeTime", "resolutionTime"), 1000 * _seconds(m.closes))
        for m in markets
    ]
    return {"markets.json": _json(rows)}


def manifold_bets(markets):
    rows = [
        {"id": f"b{m.number}x{n}", "contractId": f"c{m.name}", "userId": f"u{n % 5}", "amount": 10}
        | {"outcome": ("YES", "NO")[n % 2], "probAfter": p, "createdTime": 1000 * _seconds(t)}
        | {"fills": [{"amount": 10, "timestamp": 1000 * _seconds(t)}]}
        for m in markets
        for n, (t, p) in enumerate(m.prices)
    ]
    return {"bets.json": _json(rows[::-1])}


def metaculus(markets):
    rows = [
        {"Question ID": m.number + 2, "Post ID": m.number + 1, "Question Title": m.question}
        | {"Default Project": "Invented", "Question Type": "binary", "MC Options (Current)": ""}
        | {"Open Time": m.opens, "Scheduled Close Time": m.closes, "Resolution Known Time": m.closes}
        | {"Resolution": "yes" if m.is_yes else "no"}
        for m in markets
    ]
    return {"question_data.csv": _csv(rows)}


def metaculus_forecasts(markets):
    rows = []
    for m in markets:
        ends = [time for time, _ in m.prices[1:]] + [m.closes]
        for name, number in (("recency_weighted", ""), ("an_invented_person", 3)):
            rows += [
                {"Question ID": m.number + 2, "Forecaster ID": number, "Forecaster Username": name}
                | {"Start Time": t, "End Time": end, "Forecaster Count": "" if number else n + 1}
                | {"Probability Yes": 0.5 if number else p}
                for n, ((t, p), end) in enumerate(zip(m.prices, ends, strict=False))
            ]
    return {"forecast_data.csv": _csv(rows)}


FORMS = {
    polymarket_download: polymarket,
    polymarket_histories: polymarket,
    polymarket_trades: polymarket,
    kalshi_download: kalshi,
    kalshi_candles: kalshi,
    kalshi_trades: kalshi,
    manifold_bets: manifold,
    metaculus_forecasts: metaculus,
}
"""Each writer of prices, and the writer of its questions."""


def save(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text)
    return [folder / name for name in files]


def _by_time(markets, written):
    rows = {}
    for market in markets:
        for time, price in market.prices:
            row = rows.get(time) or rows.setdefault(time, {each.name.title(): "" for each in markets})
            row[market.name.title()] = written(price)
    return sorted(rows.items())


def _of(side, price):
    return round(1 - price, 4) if side else price


def _seconds(time):
    return int(time.timestamp())


def _iso(time):
    return f"{time:%Y-%m-%dT%H:%M:%SZ}"


def _json(value):
    return json.dumps(value) + "\n"


def _csv(rows, quoting=csv.QUOTE_MINIMAL):
    text = io.StringIO()
    writer = csv.DictWriter(text, rows[0], quoting=quoting, lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()
