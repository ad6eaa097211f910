"""All the questions here are invented."""

import json
from datetime import date

import pytest

from hermes_backsearch.study import tables
from hermes_backsearch.study.probability import stated_probability
from hermes_backsearch.study.questions import read_questions
from hermes_backsearch.study.tables import StudyError
from standin.questions import forecastbench_round

ROWS = [
    {"id": 1, "question": "Will the café close, or not?", "as_of": "2026-01-15", "outcome": 1},
    {"id": 2, "question": "Will it rain?", "as_of": "2026-02-01", "outcome": 0},
]
CSV = (
    'id,question,as_of,outcome\n1,"Will the café close, or not?",2026-01-15,1\n2,Will it rain?,2026-02-01,0\n'
)
SPREADSHEET = (
    "Question;;;\r\n;;;\r\nID;Question;As of;Outcome\r\n"
    "1;Will the café close, or not?;15.01.2026;Yes\r\n;;;\r\n"
    "2; Will it rain? ;01.02.2026;No\r\n\r\n"
)


@pytest.fixture
def read(tmp_path):
    def from_file(content, as_of=None, name="questions"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_questions(tmp_path / name, as_of)

    return from_file


def column(*cutoffs):
    return json.dumps([{"id": n, "question": "Q?", "as_of": value} for n, value in enumerate(cutoffs)])


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(ROWS, indent=2),
        "\r\n\r\n".join(map(json.dumps, ROWS)).encode("utf-8-sig"),
        json.dumps({"questions": ROWS}),
        CSV,
        CSV.replace("\n", "\r").encode("utf-16-le"),
        "sep=;\n" + SPREADSHEET,
        SPREADSHEET.encode("cp1252"),
        SPREADSHEET.replace(";", "\t").encode("utf-16"),
        SPREADSHEET.replace(";", "|"),
    ],
    ids=range(9),
)
def test_every_format_gives_the_same_questions(read, content):
    found = [(each.id, each.message, str(each.as_of)) for each in read(content).questions]
    assert found == [(str(row["id"]), f"Question: {row['question']}", row["as_of"]) for row in ROWS]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Снизит ли центральный банк процентную ставку на следующем заседании?", "cp1251"),
        ("中央銀行は次の会合で政策金利を引き下げるでしょうか。", "cp932"),
    ],
)
def test_another_encoding_is_read_and_the_guess_is_shown(read, text, encoding):
    questions, (note,) = read(f"question\n{text}".encode(encoding), "2026-01-15")
    assert (questions[0].question, "not UTF-8" in note) == (text, True)


def test_only_the_question_its_background_and_its_criteria_are_shown(read):
    row = {"qid": 7.0, "title": "Q?", "description": "B.", "resolution_criteria": "C.", "fine_print": "F."}
    secrets = {"resolution": "Yes", "url": "PLANTED", "actual_close_time": "PLANTED", "crowd": "35%"}
    (question,) = read(json.dumps(row | secrets), "2026-01-15").questions
    assert question.message == "Question: Q?\n\nBackground: B.\n\nResolution criteria: C.\n\nF."
    assert (question.id, question.crowd, question.columns) == ("7", 0.35, {"qid": 7.0, **secrets})


def test_a_forecastbench_round_gives_a_question_for_each_horizon_that_has_passed(read):
    (market, *horizons), notes = read(json.dumps(forecastbench_round()))
    assert (market.id, market.crowd, market.as_of) == ("2026-01-15/bets/m1", 0.18, date(2026, 1, 15))
    assert "The real rules." in market.message
    assert market.message.endswith("Resolution date: 2026-01-31")
    assert "0.18" not in market.message
    assert [each.id for each in horizons] == [f"2026-01-15/series/d1/2026-0{day}" for day in ("1-22", "2-14")]
    assert horizons[0].question == "Will Veldmark unemployment be higher on 2026-01-22 than on 2026-01-15?"
    assert "Value on 2026-01-05: 6.1" in horizons[0].message
    assert "PLANTED" not in market.message + horizons[0].message
    assert [note[-2] for note in notes] == ["1", "1"]


@pytest.mark.parametrize(
    ("cutoffs", "days", "moved"),
    [
        (["2026-03-01T17:00:00Z", "2026-03-01 00:00:00", 1772323200000], ["2026-02-28"] * 3, True),
        (["2026-03-01T22:00:00-05:00", "3/15/2026 5:00 PM"], ["2026-03-01", "2026-03-14"], True),
        (["1-Mar-26", 20260301, "March 1, 2026"], ["2026-03-01"] * 3, False),
        (["3/15/2026", "3/1/26"], ["2026-03-15", "2026-03-01"], False),
        (["15/3/2026", "3/1/2026"], ["2026-03-15", "2026-01-03"], False),
        ([None, "", "2026-03-01"], ["2026-01-15", "2026-01-15", "2026-03-01"], False),
    ],
)
def test_cutoffs_are_read_by_the_column(read, cutoffs, days, moved):
    questions, notes = read(column(*cutoffs), "2026-01-15")
    assert [str(each.as_of) for each in questions] == days
    assert any("time of day" in note for note in notes) == moved


@pytest.mark.parametrize(
    ("content", "faults"),
    [
        (column("3/1/2026", "4/2/2026"), ["row 1: the cutoff '3/1/2026'", "row 2", "either way round"]),
        (column("3/15/2026", "15/3/2026"), ["day first in some rows"]),
        (column("2026-03-01", None, "2999-01-01", 46082), ["row 2: has no cutoff", "future", "day number"]),
        (
            '{"question": "Q?", "as_of": "2026-01-15"}\n\n{broken\n7',
            ["line 3: is not one", "line 4: is not a"],
        ),
        ('[{"question": "Q?"}', ["not JSON"]),
        ("Title\n\nquestion,as_of\nA, or B?,2026-01-15", ["row 4: has more cells"]),
        ('question,as_of\n"Q?,2026-01-15\nR?,2026-01-15', ["row 2: has a quotation mark"]),
        (
            "question,as_of\n,2026-01-15\nBy {resolution_date}?,2026-01-15",
            ["row 2: has no question", "row 3: holds"],
        ),
        (
            "id,question,as_of\n1,A?,2026-01-15\n1,B?,2026-01-15",
            ["row 3: has the same id and cutoff as row 2"],
        ),
        ("question,As of,as_of\nQ?,2026-01-15,2026-01-16", ["as_of twice"]),
        ("id,text\n1,Q?", ["no column named question. It has id, text"]),
        ("a,b\n1,2", ["no header"]),
        ("question\n", ["no rows"]),
        (b"PK\x03\x04", ["Save it as CSV"]),
    ],
    ids=range(14),
)
def test_every_fault_is_named_with_its_row(read, content, faults):
    with pytest.raises(StudyError) as refusal:
        read(content)
    assert [fault for fault in faults if fault not in str(refusal.value)] == []


def test_a_file_over_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(tables, "MAX_FILE_BYTES", 20)
    with pytest.raises(StudyError, match="is over"):
        read(CSV)


def test_ids_do_not_depend_on_the_order_and_one_question_may_have_several_cutoffs(read):
    lines = ["A?,2026-01-15", "A?,2026-02-15", "B?,2026-01-15"]
    first, second = (read("\n".join(["question,as_of", *each])).questions for each in (lines, lines[::-1]))
    assert first == second[::-1]
    assert (len({each.id for each in first}), len({each.group for each in first})) == (3, 2)


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        *(
            (f"In 2025 it was 0.9.\n{line}", 0.3)
            for line in [
                *("Probability: 0.3", "Probability: 30%", "Probability: **0.3**", "**Probability:** .3."),
                *("### Final probability: ~30 percent", "probability = 0,3", "Probability:\n\n0.30"),
                *("Probability: $\\boxed{0.3}$", "Probability: 30\\%", "- Probability (Yes): 3/10"),
                *("Probability: 0.3 (down from 0.45)", "Probability: 0.3\n\nSources: 12 pages, 2026"),
                *(
                    "Probability: 0.8\nOn reflection:\nProbability: 0.3",
                    "So it is unlikely. Probability: 0.3",
                ),
                "Probability: 0.3\nProbability of No: 0.7\nThe market's probability: 0.5",
            ]
        ),
        *(
            ("Probability: 1", 1),
            ("Probability: 0", 0),
            ("Probability: 0.5%", 0.005),
            ("Probability: <1%", 0.01),
        ),
        *(
            (answer, None)
            for answer in [
                *("I would say 0.3", "Probability: 30", "Probability: 130%", "Probability: -0.3", ""),
                *(
                    "Probability: 0.3-0.4",
                    "Probability: 20% to 30%",
                    "Probability: 0.3\nProbability: unknown, 1",
                ),
            ]
        ),
    ],
)
def test_the_probability_is_read_from_its_line(answer, expected):
    assert stated_probability(answer) == expected
