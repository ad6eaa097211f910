"""Invented rows in the shape of each publisher's file. PLANTED marks what no model may see."""

import json
import sqlite3
from contextlib import closing

import pandas

_CLOSE, _CLOSE_MS = "2026-01-16T12:00:00Z", 1768564800000
_OPEN, _OPEN_MS = "2026-01-10T09:00:00Z", 1768035600000
_LATE = "2026-01-17T09:00:00Z"
_ASKED = "Will the Veldmark central bank cut its rate?"


def _varied(usual, *changes):
    return [usual | change for change in changes]


_POSTED = {
    "description": "SHOWN",
    "open_time": _OPEN,
    "scheduled_close_time": _CLOSE,
    "actual_resolve_time": _LATE,
    "aggregations": {"latest": "PLANTED"},
}
_MARKET = {
    "question": _ASKED,
    "description": "SHOWN",
    "outcomes": '["Yes", "No"]',
    "outcomePrices": '["1", "0"]',
    "closed": True,
    "startDate": _OPEN,
    "endDate": _CLOSE,
    "closedTime": "2026-01-17 08:30:00+00",
}
_DOCUMENT = {
    "type": "doc",
    "content": [
        {"type": "paragraph", "content": [{"type": "text", "text": text}]}
        for text in ("SHOWN", "Update 2026-01-15 (PST) (AI summary of creator comment): PLANTED", "PLANTED")
    ],
}
_ANSWERS = [
    {"id": "a1", "text": "x", "createdTime": _OPEN_MS + 5},
    {"id": "a2", "text": "y", "createdTime": _OPEN_MS + 5},
]

ROWS = {
    "metaculus-api.json": {
        "next": None,
        "results": [
            *(
                {"id": number, "title": _ASKED, "question": _POSTED | question}
                for number, question in enumerate(
                    [
                        {"type": "binary", "resolution": "yes", "scaling": {"range_min": None}},
                        {
                            "type": "discrete",
                            "resolution": "100",
                            "unit": "crowns",
                            "open_upper_bound": True,
                            "scaling": {"range_min": 1, "range_max": 10**6, "zero_point": 0},
                        },
                        *(
                            {
                                "type": "multiple_choice",
                                "resolution": "y",
                                "options": ["x", "y"],
                                "options_history": [["0001-01-01T00:00:00", ["x"]], [time, ["x", "y"]]],
                            }
                            for time in (_OPEN, _CLOSE)
                        ),
                        {"type": "binary", "open_time": _LATE},
                    ]
                )
            ),
            {"id": 8, "title": _ASKED, "conditional": {"condition": {"title": "PLANTED"}}},
            {
                "id": 9,
                "title": _ASKED,
                "resolved": False,
                "group_of_questions": {
                    "description": "SHOWN",
                    "questions": [
                        _POSTED | {"type": "binary", "label": label, "description": "", "resolution": "no"}
                        for label in ("By 25", "By 50")
                    ],
                },
            },
        ],
    },
    "metaculus-download.csv": _varied(
        {
            "Question Title": f"{_ASKED} SHOWN",
            "Open Time": _OPEN,
            "Scheduled Close Time": _CLOSE,
            "Resolution Known Time": _LATE,
        },
        *(
            {
                "Question ID": number,
                "Question Type": "multiple_choice",
                "MC Options (Current)": "['x', 'y']",
                "MC Options History": f"[('0001-01-01T00:00:00', ['x']), ('{time}', ['x', 'y'])]",
                "Resolution": "x",
            }
            for number, time in enumerate((_OPEN, _CLOSE))
        ),
        {
            "Question ID": 2,
            "Question Type": "numeric",
            "Lower Bound": 0,
            "Open Lower Bound": True,
            "Upper Bound": 10,
            "Resolution": 4,
        },
        {"Question ID": 3, "Question Type": "binary", "Resolution Known Time": _OPEN},
    ),
    "kalshi-api.json": {
        "cursor": "next",
        "markets": _varied(
            {"title": _ASKED, "market_type": "binary", "open_time": _OPEN, "close_time": _CLOSE},
            {"ticker": "A", "rules_primary": "SHOWN", "result": "no", "settlement_ts": _LATE},
            {"ticker": "B", "title": "yes x,yes y", "mve_collection_ticker": "KXMVE", "result": "no"},
            {"ticker": "C", "rules_primary": "SHOWN", "result": "yes", "settlement_ts": _OPEN},
        ),
    },
    "polymarket-events.json": {
        "events": [
            {
                "id": "e",
                "title": "PLANTED",
                "endDate": _CLOSE,
                "markets": _varied(
                    _MARKET,
                    {"id": 1},
                    {"id": 2, "closedTime": "2026-01-12 08:30:00+00"},
                    {"id": 3, "createdAt": _LATE},
                ),
            },
            {"id": "f", "title": "PLANTED", "endDate": _CLOSE},
        ]
    },
    "manifold-api.json": _varied(
        {
            "question": _ASKED,
            "textDescription": "",
            "description": _DOCUMENT,
            "createdTime": _OPEN_MS,
            "closeTime": _CLOSE_MS,
            "outcomeType": "MULTIPLE_CHOICE",
        },
        {"id": "a", "answers": _ANSWERS, "shouldAnswersSumToOne": True, "resolution": "a2"},
        {
            "id": "b",
            "answers": [each | {"resolution": "YES"} for each in _ANSWERS],
            "shouldAnswersSumToOne": False,
            "resolution": "MKT",
        },
        {"id": "c", "answers": [*_ANSWERS, {"id": "a3", "text": "PLANTED", "createdTime": _CLOSE_MS}]},
        {"id": "d", "outcomeType": "NUMBER", "answers": _ANSWERS},
    ),
    "openforesight.parquet": _varied(
        {
            "question_title": "Who will lead the Veldmark central bank?",
            "background": "SHOWN",
            "answer_type": "String (Name)",
            "answer": "Jørn Ansel",
            "article_maintext": "PLANTED",
            "prompt": "PLANTED",
            "resolution_date": 1768640400,
        },
        {"qid": "a", "question_start_date": _OPEN_MS // 1000},
        {"qid": "b", "question_start_date": _OPEN_MS // 1000, "resolution_date": 1768035600},
    ),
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
            "metadata": {"category": "Sport"},
        },
        {"task_id": "a", "resolved_outcome": {"value": ["x", "y"], "resolved_at": _CLOSE}},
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
