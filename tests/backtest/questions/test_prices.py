"""All the prices here are invented."""

import json
import sqlite3
from contextlib import closing
from datetime import date

import pandas
import pytest

from hermes_backsearch.backtest.options.sets import QuestionOptions
from hermes_backsearch.backtest.questions.errors import RowError, StudyError
from hermes_backsearch.backtest.questions.moments import read_moments
from hermes_backsearch.backtest.questions.price_file import read_price_file
from hermes_backsearch.backtest.questions.prices import Histories
from hermes_backsearch.backtest.questions.question import Question
from hermes_backsearch.backtest.questions.reader import read_questions

ROWS = [
    {"id": "złoty", "time": "2026-01-15T22:00:00-05:00", "price": 0.6},
    {"id": "7", "time": "2026-01-14T09:30:00Z", "price": 0.05},
    {"id": "złoty", "time": "2026-01-15T17:00:00Z", "price": 0.35},
]
HISTORY = {
    "złoty": [("2026-01-15 17:00", 0.35), ("2026-01-16 03:00", 0.6)],
    "7": [("2026-01-14 09:30", 0.05)],
}
SPREADSHEET = (
    "Prices;;\r\n\r\nID;Time;Price\r\nzłoty;16.01.2026 03:00;0,6\r\n7.0;14.01.2026 9:30;5 %\r\n"
    "złoty;15.01.2026 17:00;0,35\r\nzłoty;15.01.2026 17:00;0,350\r\n7;15.01.2026 17:00;\r\n"
)


def history_in(path, encoding=None):
    """Return each price that is the crowd of some day."""
    days = [date(2026, 1, day) for day in (14, 15, 16)]
    names = ("złoty", "7", "a", "b")
    questions = [Question(id=n, group=n, as_of=day, question="", message="") for n in names for day in days]
    histories = Histories(questions, {})
    assert histories.add(read_price_file(path, encoding, {}))
    found = {}
    for question in questions:
        if (price := histories.crowd_of(question)) and price.time.date() == question.as_of:
            found.setdefault(question.id, []).append((f"{price.time:%Y-%m-%d %H:%M}", price.price))
    return found


@pytest.fixture
def read(tmp_path):
    def from_file(content, encoding=None):
        (tmp_path / "prices").write_bytes(content.encode(encoding or "utf-8"))
        return history_in(tmp_path / "prices", encoding)

    return from_file


@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        (json.dumps(ROWS), None),
        (json.dumps({"prices": ROWS}), None),
        (json.dumps({"results": ROWS, "next": None}), None),
        ("\n".join(map(json.dumps, ROWS)), "utf-16"),
        (SPREADSHEET, "cp1250"),
        (
            "id,time,price\nzłoty,1/16/26 3:00 AM,60\n7,1768383000000,5\nzłoty,1/15/26 12:00 PM -05:00,35",
            None,
        ),
    ],
    ids=range(6),
)
def test_every_text_gives_the_same_prices_in_order_of_time(read, content, encoding):
    assert read(content, encoding) == HISTORY


def test_a_workbook_a_database_and_a_parquet_file_give_the_same_prices(tmp_path):
    frame = pandas.DataFrame(ROWS)
    frame["time"] = pandas.to_datetime(frame["time"], utc=True)
    frame.to_parquet(tmp_path / "p.parquet")
    frame.assign(time=frame["time"].dt.tz_localize(None)).to_excel(tmp_path / "p.xlsx")
    with closing(sqlite3.connect(tmp_path / "p.db")) as db:
        frame.to_sql("prices", db)
    assert [history_in(tmp_path / name) for name in ("p.parquet", "p.xlsx", "p.db")] == [HISTORY] * 3


def test_a_day_alone_is_its_end_and_parts_of_a_second_count(read):
    found = read("id,time,price\na,2026-01-15,0.3\nb,1768383000900,0.2\nb,1768383000100,0.1")
    assert (found["a"], found["b"][0][1]) == ([("2026-01-15 23:59", 0.3)], 0.2)


@pytest.mark.parametrize(
    ("rows", "fault"),
    [
        ("a,2026-01-15,0.4\na,2026-01-16,35", "row 3: the price '35' is over 1"),
        ("a,2026-01-15,1.85\na,2026-01-16,2.4", "row 2: the price '1.85' is over 1"),
        ("a,2026-01-15,-0.1", "is no probability"),
        ("a,2026-01-15,101", "is no probability"),
        ("a,2026-01-15,high", "is no probability"),
        ("a,01/02/2026,0.4", "either way round"),
        ("a,2026-01-15 17:00 EST,0.4", "has a time that cannot be read"),
        ("a,15/01/2569,0.4", "still ahead"),
        ("a,0001-01-01T00:00:00Z,0.4", "row 2: has no time"),
        ("a,,0.4", "row 2: has no time"),
        (",2026-01-15,0.4\na,2026-01-15,0.4", "row 2: has no id"),
        ("a,2026-01-15,1/4", "is no probability"),
        ("a,25/12/26,0.4", "could have its year first or last"),
        ("a,2026-01-15,0.4\na,2026-01-15,0.5", "row 2: has no time of day, and row 3 has another"),
        ("a,2026-01-15,0.4\na,2026-01-15T12:00Z,0.5", "row 2: has no time of day"),
    ],
)
def test_what_cannot_be_read_for_certain_is_refused(read, rows, fault):
    with pytest.raises(StudyError, match=fault):
        read(f"id,time,price\n{rows}")


@pytest.mark.parametrize(
    ("column", "days"),
    [
        (["26/01/15", "26/01/16"], None),
        (["25.12.26 10:00", "24.12.26 10:00"], None),
        (["26-Jan-15"], None),
        (["15/01/26", "5/02/26"], ["2026-01-15", "2026-02-05"]),
        (["01/15/26", "01/02/26"], ["2026-01-15", "2026-01-02"]),
        (["15-Jan-26", "1-Mar-26"], ["2026-01-15", "2026-03-01"]),
        (["26/01/26"], ["2026-01-26"]),
    ],
)
def test_a_year_of_two_digits_is_read_only_if_it_cannot_come_first(column, days):
    moments = read_moments(column, "time")
    if days:
        assert [str(each.day) for each in moments] == days
    else:
        assert all(isinstance(each, RowError) and "year first or last" in str(each) for each in moments)


def test_a_time_that_has_passed_cannot_begin_with_a_year_that_is_ahead(monkeypatch):
    monkeypatch.setattr("hermes_backsearch.backtest.questions.moments.today", lambda: date(2026, 6, 1))
    column = ["15/01/26", "28/01/26"]
    assert [each.day.day for each in read_moments(column, "time", is_past=True)] == [15, 28]
    assert all(isinstance(each, RowError) for each in read_moments(column, "time"))


@pytest.mark.parametrize("odds", [("1.25", "4.5"), ("1,25", "4"), ("$2.50", "3"), ("-110", "+150")])
def test_odds_are_no_crowd_in_a_questions_file_either(tmp_path, odds):
    rows = [
        {"question": f"Q{n}?", "as_of": "2026-01-15", "market_price": each} for n, each in enumerate(odds)
    ]
    (tmp_path / "q.json").write_text(json.dumps(rows))
    with pytest.raises(StudyError, match="market_price is neither all probabilities nor all cents"):
        read_questions(QuestionOptions(questions=[tmp_path / "q.json"]))
