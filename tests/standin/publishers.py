"""Invented rows in the shape of each publisher's file. PLANTED marks what no model may see."""

import json
import sqlite3
from contextlib import closing

import pandas

_CLOSE, _CLOSE_MS = "2026-01-16T12:00:00Z", 1768564800000
_ASKED = "Will the Veldmark central bank cut its rate?"


def _varied(usual, *changes):
    return [usual | change for change in changes]


ROWS = {
    "oracleproto.db": _varied(
        {
            "choice_type": "single",
            "question_type": "multiple_choice",
            "event": _ASKED,
            "end_time": "2026-01-16",
        },
        {"id": "a", "question_type": "yes_no", "options": '["Yes", "No"]', "answer": "B"},
        {"id": "b", "question_type": "binary_named", "options": '["B", "A"]', "answer": "A"},
        {"id": "c", "choice_type": "multi", "options": '["x", "y", "z"]', "answer": "A, C"},
    ),
    "metaculus.json": _varied(
        {"question_text": _ASKED, "background_info": "SHOWN", "fine_print": "F.", "close_time": _CLOSE},
        {"id_of_question": 1, "resolution_string": "yes", "page_url": "PLANTED"},
        {"id_of_question": 1, "resolution_string": "yes"},
        {"id_of_question": 2, "options": ["0", "1"], "resolution_string": "1"},
        {
            "id_of_question": 3,
            "lower_bound": 0,
            "upper_bound": 10,
            "unit_of_measure": "banks",
            "resolution_string": "1",
        },
        {"id_of_question": 4, "lower_bound": "2026-01-01T00:00:00", "upper_bound": "2027-01-01T00:00:00"},
        {"id_of_question": 5, "actual_resolution_time": "2026-01-15T08:00:00", "resolution_string": "no"},
    ),
    "metaculus.csv": _varied(
        {"question_title": _ASKED, "description": "SHOWN", "scheduled_close_time": _CLOSE},
        {"question_id": 1, "type": "binary", "resolution": "annulled", "actual_resolve_time": _CLOSE},
        {"question_id": 2, "type": "multiple_choice", "options": ["x", "y"], "resolution": "y"},
        {
            "question_id": 3,
            "type": "numeric",
            "range_min": 2,
            "range_max": 8,
            "resolution": "below_lower_bound",
        },
        {"question_id": 4, "type": "date"},
    ),
    "prophet.jsonl": _varied(
        {
            "title": "Who wins the Veldmark cup?",
            "outcomes": ["x", "y"],
            "context": "SHOWN",
            "predict_by": _CLOSE,
        },
        {"task_id": "a", "resolved_outcome": {"value": ["y"], "resolved_at": _CLOSE}},
        {"task_id": "b", "resolved_outcome": {"value": ["x"], "resolved_at": "2026-01-15T22:00:00Z"}},
    ),
    "kalshi.csv": _varied(
        {
            "title": _ASKED,
            "rules_primary": "SHOWN",
            "market_type": "binary",
            "close_time": _CLOSE,
            "last_price": "PLANTED",
        },
        {"ticker": "A", "yes_sub_title": "By 25 points", "result": "yes"},
        {"ticker": "B", "yes_sub_title": "By 50 points", "result": ""},
    ),
    "manifold.json": _varied(
        {"question": _ASKED, "textDescription": "SHOWN", "closeTime": _CLOSE_MS, "probability": "PLANTED"},
        {"id": "a", "outcomeType": "BINARY", "resolution": "NO", "resolutionTime": _CLOSE_MS},
        {"id": "b", "outcomeType": "BINARY", "resolution": "MKT"},
        {"id": "c", "outcomeType": "BINARY", "closeTime": 32503680000000},
        *(
            {"id": name, "outcomeType": name}
            for name in ("MULTIPLE_CHOICE", "POLL", "MULTI_NUMERIC", "DATE", "STONK")
        ),
    ),
    "polymarket.csv": _varied(
        {
            "question": _ASKED,
            "description": "SHOWN",
            "outcomes": '["Yes", "No"]',
            "end_date": _CLOSE,
            "closed": True,
        },
        {"id": 1, "outcome_prices": '["0", "1"]'},
        {"id": 2, "outcome_prices": '["1", "0"]', "closed": False},
        {"id": 3, "outcome_prices": '["1", "0"]', "outcomes": '["Up", "Down"]'},
    ),
    "bench.parquet": _varied(
        {
            "question": _ASKED,
            "background": "SHOWN",
            "resolution_criteria": "R.",
            "present_date": "2026-01-15",
        },
        {"question_id": "a", "units": None, "resolution": 1.0},
        {"question_id": "b", "units": "crowns", "resolution": 1.0},
    ),
}


def write(folder, name):
    path, rows = folder / name, ROWS[name]
    if path.suffix == ".db":
        with closing(sqlite3.connect(path)) as db:
            pandas.DataFrame([{"dataset_name": "Invented"}]).to_sql("dataset_metadata", db, index=False)
            pandas.DataFrame(rows).to_sql("questions", db, index=False)
    elif path.suffix == ".csv":
        pandas.DataFrame(rows).to_csv(path, index=False)
    elif path.suffix == ".parquet":
        pandas.DataFrame(rows).to_parquet(path)
    else:
        path.write_text("\n".join(map(json.dumps, rows)) if path.suffix == ".jsonl" else json.dumps(rows))
    return path
