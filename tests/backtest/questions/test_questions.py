"""All the questions here are invented."""

import csv
import json
import sqlite3
import sys
from contextlib import closing
from datetime import date

import openpyxl
import pandas
import pytest

from hermes_backsearch.backtest.options.sets import QuestionOptions
from hermes_backsearch.backtest.questions import headings, tables
from hermes_backsearch.backtest.questions.errors import StudyError
from hermes_backsearch.backtest.questions.reader import read_questions
from hermes_backsearch.backtest.questions.tables import binary_formats, limits
from standin.publishers import ROWS as ROWS_OF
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
    def from_file(content, as_of=None, name="questions", **how):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_questions(QuestionOptions(questions=[tmp_path / name], as_of=as_of, **how))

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
        SPREADSHEET.encode("utf-32"),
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
def test_another_encoding_is_read_only_if_it_is_named(read, text, encoding):
    raw = f"question\r\n{text}".encode(encoding)
    with pytest.raises(StudyError, match=r"--encoding cp1252.\n  line 2: "):
        read(raw, "2026-01-15")
    assert read(raw, "2026-01-15", encoding=encoding).questions[0].question == text


def test_only_the_question_its_background_and_its_criteria_are_shown(read):
    row = {"qid": 7.0, "title": "Q?", "description": "B.", "resolution_criteria": "C.", "fine_print": "F."}
    secrets = {"resolution": "Yes", "url": "PLANTED", "actual_close_time": "PLANTED", "crowd": "35%"}
    (question,) = read(json.dumps(row | secrets | {"as_of": "2026-01-15"})).questions
    assert question.message == "Question: Q?\n\nBackground: B.\n\nResolution criteria: C.\n\nF."
    assert (question.id, question.crowd, question.columns) == ("7", 0.35, {"qid": 7.0, **secrets})


def test_a_forecastbench_round_gives_a_question_for_each_horizon_that_has_passed(read):
    found = read(json.dumps(forecastbench_round()))
    market, *horizons = found.questions
    assert (str(market.crowd_at), str(market.ended_at)) == (
        "2026-01-05 00:00:00+00:00",
        "2026-01-31 23:59:00+00:00",
    )
    assert (market.id, market.crowd, market.as_of) == ("2026-01-15/bets/m1", 0.18, date(2026, 1, 15))
    assert "The real rules." in market.message
    assert market.message.endswith("Resolution date: 2026-01-31")
    assert "0.18" not in market.message
    assert [each.id for each in horizons] == [f"2026-01-15/series/d1/2026-0{day}" for day in ("1-22", "2-14")]
    assert horizons[0].question == "Will Veldmark unemployment be higher on 2026-01-22 than on 2026-01-15?"
    assert "Value on 2026-01-05: 6.1" in horizons[0].message
    assert "PLANTED" not in market.message + horizons[0].message
    assert list(found.skipped.values()) == [1, 1]


@pytest.mark.parametrize(
    ("cutoffs", "days", "moved"),
    [
        (["2026-03-01T17:00:00Z", "2026-03-01 00:00:00", 1772323200000], ["2026-02-28"] * 3, True),
        (["2026-03-01T22:00:00-05:00", "3/15/2026 5:00 PM"], ["2026-03-01", "2026-03-14"], True),
        (["3/15/2026 2:30:00\u202fPM"], ["2026-03-14"], True),
        (["1-Mar-26", 20260301, "March 1, 2026"], ["2026-03-01"] * 3, False),
        (["3/15/2026", "3/1/26"], ["2026-03-15", "2026-03-01"], False),
        (["15/3/2026", "3/1/2026"], ["2026-03-15", "2026-01-03"], False),
        ([None, "", "2026-03-01"], ["2026-01-15", "2026-01-15", "2026-03-01"], False),
    ],
)
def test_cutoffs_are_read_by_the_column(read, cutoffs, days, moved):
    found = read(column(*cutoffs), "2026-01-15")
    assert [str(each.as_of) for each in found.questions] == days
    assert any("time of day" in note for note in found.notes) == moved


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
        ('{"question": "Q?", "x": ' + "[" * 300 + "]" * 300 + "}", ["nested more than"]),
        ('question,as_of,options\nQ?,2026-01-15,"under 1,000, over"', ["row 2: has options that cannot"]),
        ("question,as_of,crowd\nA?,2026-01-15,0.4\nB?,2026-01-15,35", ["the column crowd is neither"]),
        ("question,close_time\nQ?,2026-01-15", ["give --as-of or --days-before"]),
        ("question,as_of,range_min,range_max\nQ?,2026-01-15,0,20 kg", ["upper bound '20 kg' is not a plain"]),
    ],
    ids=range(19),
)
def test_every_fault_is_named_with_its_row(read, content, faults):
    with pytest.raises(StudyError) as refusal:
        read(content)
    assert [fault for fault in faults if fault not in str(refusal.value)] == []


def test_a_document_with_a_comment_is_not_taken_for_json_lines(read):
    with pytest.raises(StudyError, match="it is not JSON: Expecting value: line 1"):
        read(f"// Invented.\n{json.dumps(ROWS, indent=1)}", name="questions.json")


def test_a_file_over_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 20)
    with pytest.raises(StudyError, match="is over"):
        read(CSV)


def test_ids_do_not_depend_on_the_order_and_one_question_may_have_several_cutoffs(read):
    lines = ["A?,2026-01-15", "A?,2026-02-15", "B?,2026-01-15"]
    first, second = (read("\n".join(["question,as_of", *each])).questions for each in (lines, lines[::-1]))
    assert first == second[::-1]
    assert (len({each.id for each in first}), len({each.group for each in first})) == (3, 2)


def test_the_line_that_cannot_be_decoded_is_shown(read):
    raw = "question\nWill the złoty rise?".encode("cp1250")
    with pytest.raises(StudyError, match="line 2: Will the z\ufffdoty rise"):
        read(raw, "2026-01-15")
    with pytest.raises(StudyError, match="'polish' is not an encoding"):
        read(raw, "2026-01-15", encoding="polish")
    found = read(raw, "2026-01-15", encoding="cp1250")
    assert (found.questions[0].question, found.notes) == ("Will the złoty rise?", [])
    with pytest.raises(StudyError, match="cannot be read as utf-8"):
        read(raw, "2026-01-15", encoding="utf-8")


def test_a_workbook_and_a_parquet_file_give_the_same_questions_as_json(read, tmp_path):
    frame = pandas.DataFrame([row | {"as_of": date.fromisoformat(row["as_of"])} for row in ROWS])
    frame.to_parquet(tmp_path / "q.parquet")
    with pandas.ExcelWriter(tmp_path / "q.xlsx") as book:
        pandas.DataFrame({"notes": ["Invented."]}).to_excel(book, sheet_name="About")
        frame.to_excel(book, index=False, startrow=2)
    for name in ("q.parquet", "q.xlsx"):
        assert read((tmp_path / name).read_bytes()).questions == read(json.dumps(ROWS)).questions


def test_cells_that_are_only_formatted_are_not_read(read, tmp_path):
    book = openpyxl.Workbook()
    for row in (["question", "as_of"], ["Q?", "2026-01-15", None, "A note without a heading."]):
        book.active.append(row)
    book.active["XFD1048576"].number_format = "0.0"
    book.save(tmp_path / "q.xlsx")
    assert [each.question for each in read((tmp_path / "q.xlsx").read_bytes()).questions] == ["Q?"]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("q.xlsx", ["x" * 30_000] * 50),
        ("q.parquet", ["x" * 30_000] * 50),
        ("q.parquet", [f"{n:30000}" for n in range(50)]),
        ("q.parquet", [[{"text": "x" * 30_000}] * 50]),
        ("q.parquet", [None] * 200_000),
    ],
    ids=["workbook", "repeated", "compressed", "nested", "empty"],
)
def test_what_a_file_unpacks_to_is_held_to_the_limit(read, monkeypatch, tmp_path, name, cells):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 10**6)
    frame = pandas.DataFrame({"question": cells})
    (frame.to_excel if name == "q.xlsx" else frame.to_parquet)(tmp_path / name)
    with pytest.raises(StudyError, match=r"unpacks to over 1 MB|has over 50,000 cells"):
        read((tmp_path / name).read_bytes())


ENDLESS = (
    "WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c) SELECT n AS id, 'Q?' AS question FROM c"
)


@pytest.mark.parametrize(
    ("view", "expected"),
    [
        ("SELECT 'v' AS id, question FROM raw", "v"),
        ("SELECT 'Other?' AS question", None),
        ("SELECT 'v' AS id, unknown(question) AS question FROM raw", None),
        (ENDLESS.replace("Q?", "Q" * 1000), "unpacks to over 1 MB"),
        (f"{ENDLESS} WHERE n < 3", "has a view that takes too long"),
    ],
)
def test_a_view_is_read_as_a_table(monkeypatch, tmp_path, view, expected):
    monkeypatch.setattr(binary_formats, "MAX_VIEW_SECONDS", 0.5)
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 10**6)
    with closing(sqlite3.connect(tmp_path / "q.db")) as db:
        db.executescript(f"CREATE TABLE raw AS SELECT 'Q?' AS question; CREATE VIEW asked AS {view}")
    if "RECURSIVE" in view:
        with pytest.raises(StudyError, match=expected):
            tables.read_table(tmp_path / "q.db", ["id", "question"])
    else:
        (row,) = tables.read_table(tmp_path / "q.db", ["id", "question"]).rows
        assert (row.get("id"), row.get("question")) == (expected, "Q?")


def test_a_view_that_gives_no_row_in_time_does_not_spoil_a_table(monkeypatch, tmp_path):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 10**6)
    with closing(sqlite3.connect(tmp_path / "q.db")) as db:
        db.executescript(
            f"CREATE VIEW slow AS {ENDLESS} WHERE n < 0; CREATE TABLE raw AS {ENDLESS} LIMIT 9000"
        )
    assert len(tables.read_table(tmp_path / "q.db", ["id", "question"]).rows) == 9000


@pytest.mark.parametrize(("start", "module"), [(b"PAR1", "pyarrow.parquet"), (b"PK\x03\x04", "openpyxl")])
def test_a_missing_package_is_named_with_the_command_that_installs_it(read, monkeypatch, start, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(StudyError, match=f"-m pip install {module.partition('.')[0]}"):
        read(start)


def test_any_heading_can_be_given_a_role_or_hidden(read):
    text = "text,rules,description,ends,truth\nQ?,R.,PLANTED,2026-02-01T03:00:00+09:00,yes"
    roles = {"question": ["text"], "criteria": ["rules"], "closes": ["ends"], "outcome": ["truth"]}
    found = read(text, column=roles | {"background": []}, days_before=[7, 1])
    assert [(str(each.as_of), each.columns["days_before"], each.outcome) for each in found.questions] == [
        ("2026-01-24", 7, 1),
        ("2026-01-30", 1, 1),
    ]
    assert found.questions[0].message == "Question: Q?\n\nResolution criteria: R."
    assert found.hidden == ["description", "ends", "truth"]
    with pytest.raises(StudyError, match="no column nothing"):
        read(text, column=roles | {"options": ["nothing"]})


def test_an_empty_outcome_is_not_filled_from_another_column(read):
    assert read("question,outcome,answer\nQ?,,yes", "2026-01-15").questions[0].outcome is None


def test_a_column_of_cents_is_read_as_cents(read):
    found = read("question,as_of,crowd\nA?,2026-01-15,1\nB?,2026-01-15,\uff13\uff15\nC?,2026-01-15,80")
    assert ([each.crowd for each in found.questions], "cents" in found.notes[0]) == ([0.01, 0.35, 0.8], True)


def test_columns_of_ones_own_are_not_taken_for_a_publishers(read):
    found = read(
        "ticker,question,type,context,scaling,label\nAAA,A?,economy,PLANTED,1,x\nAAA,B?,sport,PLANTED,1,y",
        "2026-01-15",
    )
    assert [(each.type, each.message) for each in found.questions] == [
        ("binary", "Question: A?"),
        ("binary", "Question: B?"),
    ]


@pytest.mark.parametrize(
    ("row", "outcome"),
    [
        ({"options": [0, 1, 2], "outcome": 1}, "1"),
        ({"options": ["B", "A"], "outcome": "A"}, "A"),
        ({"options": ["x", "y"], "outcome": "B"}, "y"),
        ({"options": "Some|None", "outcome": "None"}, "None"),
        ({"options": ["No", "Yes"], "outcome": "A"}, 0),
        ({"options": "['x', 'y, z']", "type": "multi", "outcome": "x; y, z"}, ["x", "y, z"]),
        ({"options": ["x", "y"], "type": "multi", "outcome": "none"}, []),
        ({"options": ["x", "None"], "type": "multi", "outcome": "none"}, ["None"]),
        ({"options": ["x", "y"], "outcome": "none"}, None),
        ({"type": "text", "outcome": "United Arab Emirates | UAE"}, ["United Arab Emirates", "UAE"]),
        ({"type": "text", "outcome": "annulled"}, "void"),
        ({"type": "text", "outcome": "pending"}, None),
        ({"type": "numeric", "outcome": "1"}, 1.0),
        ({"range_min": 0, "range_max": 9, "outcome": "above_upper_bound"}, 9.0),
        *(({"outcome": word}, "void") for word in ("MKT", "void", "scalar", 0.5, "annulled")),
        ({"outcome": "perhaps"}, "unreadable"),
        ({"type": "numeric", "outcome": "1.5 million"}, "unreadable"),
        ({"options": ["x", "y"], "outcome": 1}, "unreadable"),
    ],
)
def test_an_outcome_is_read_as_its_type_has_it(read, row, outcome):
    file = read(json.dumps({"question": "Q?", **row}), "2026-01-15")
    (question,) = file.questions
    found = question.outcome
    if question.is_void:
        found = "void"
    if question.outcome_fault:
        found = "unreadable"
    assert (found, bool(file.notes)) == (outcome, outcome in ("void", "unreadable"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text", ["Mine 👩\u200d💻 ✅", "雏柄磕拐雏柄磕拐", "Ã© ™ ½¼¾ §§§ ±±", "\x1b[32m\x07\u202eé"]
)
def test_unicode_is_never_taken_for_a_code_page(read, text, encoding):
    found = read(f"question\n{text}".encode(encoding), "2026-01-15", encoding="cp1250")
    assert (found.questions[0].question, found.notes) == (text, [])


def test_a_fault_that_many_rows_share_is_one_line(read):
    rows = [f"Q{n}?,day {n}" for n in range(40)]
    with pytest.raises(StudyError) as refusal:
        read("\n".join(["question,as_of", *rows, ",2026-01-15"]))
    _, shared, other = str(refusal.value).splitlines()
    assert (shared.endswith("(40 rows have this fault)"), other) == (True, "  row 42: has no question")


def test_a_nested_field_is_a_column(read):
    row = {"question": "Q?", "metadata": {"category": "Sport", "rules": {"text": "R."}}}
    found = read(json.dumps(row), "2026-01-15", column={"criteria": ["metadata.rules.text"]})
    (question,) = found.questions
    assert (question.cell("metadata.category"), question.message[-12:]) == ("Sport", "criteria: R.")


def test_a_mapping_as_python_prints_it_may_have_any_keys(read):
    (question,) = read("question,votes,tags\nQ?,{1: 2},{b'x'}", "2026-01-15").questions
    assert (question.cell("votes.1"), question.cell("tags")) == (2, "{b'x'}")


def test_metaculuss_numbers_keep_their_unit_range_and_scale_and_a_group_its_labels(read):
    questions = read(json.dumps(ROWS_OF["metaculus-api.json"]), days_before=[1]).questions
    assert questions[1].message.endswith(
        "Range: 1 to 1000000, on a logarithmic scale. The upper bound is open, so the number may be above it"
        "\n\nUnit: crowns"
    )
    assert [each.question[-7:] for each in questions[-2:]] == ["(By 25)", "(By 50)"]


def test_a_cell_past_the_limit_of_csv_gets_a_message_and_json_reads_it(read):
    usual = csv.field_size_limit()
    words = "Will it rain? " * (usual // 10) + "Or not?"
    with pytest.raises(StudyError, match=f"row 2: has a cell of over {usual:,} characters.*JSON lines"):
        read(f"id,question,as_of\n1,{words},2026-01-15\n")
    assert read(json.dumps({"question": words}), "2026-01-15").questions[0].question == words
    assert csv.field_size_limit() == usual


def test_faults_are_grouped_by_their_kind_and_not_by_their_words(read):
    rows = [f"Q{n}?,2026-01-15,{word}" for n, word in enumerate(["FAUX", "l'an", 'a"b', "[x", "né 1"])]
    with pytest.raises(StudyError) as refusal:
        read("\n".join(["question,as_of,resolved,outcome", *rows]))
    _, fault = str(refusal.value).splitlines()
    assert fault == "  row 2: resolved is 'FAUX'; write true or false (5 rows have this fault)"


@pytest.mark.parametrize("heading", ["resolved", "isResolved"])
def test_a_row_that_is_not_resolved_has_no_outcome(read, heading):
    words = ["TRUE", "1", "resolved", "", "false", "No", "0.0", "pending"]
    rows = [f"Q{n}?,{word},0" for n, word in enumerate(words)]
    found = read("\n".join([f"question,{heading},outcome", *rows]), "2026-01-15")
    assert [each.outcome for each in found.questions] == [0] * 4 + [None] * 4


def test_a_column_named_resolved_can_be_the_outcome(read):
    found = read("question,resolved\nA?,Yes\nB?,No", "2026-01-15", column={"outcome": ["resolved"]})
    assert [each.outcome for each in found.questions] == [1, 0]


def numbers(separator, *cells):
    rows = [["question", "type", "range_min", "range_max", "outcome", "price"], ["Q?", "number", *cells]]
    return "\n".join(separator.join(f'"{cell}"' for cell in row) for row in rows)


@pytest.mark.parametrize(
    ("content", "bounds", "outcome"),
    [
        (numbers(";", "", "", "12.450", "0,35"), None, 12450),
        (numbers(";", "", "", "12,450", "0,35"), None, 12.45),
        (numbers(";", "", "", "12.450", "0.35"), None, 12.45),
        (numbers("\t", "0,5", "20.000", "1.234,5", ""), (0.5, 20000), 1234.5),
        (numbers(";", "1.000", "2.000.000", "1.500", ""), (1000, 2000000), 1500),
        (numbers(",", "0", "2,000", "1250.5", ""), (0, 2000), 1250.5),
        (numbers(",", "0", "2,000", "7", "12.5"), (0, 2000), 7),
        (numbers(",", "0", "2 000", "1\u202f250,5", ""), (0, 2000), 1250.5),
        (numbers(",", "\u22121,5", "2'000", "$1,250.50", ""), (-1.5, 2000), 1250.5),
        (numbers(",", "(2.5)", "1,00,000", "1E3", ""), (-2.5, 100000), 1000),
        (numbers(",", "", "", "3.125", ""), None, 3.125),
        (json.dumps({"question": "Q?", "type": "number", "outcome": "3.125"}), None, 3.125),
    ],
    ids=range(12),
)
def test_a_file_has_one_decimal_mark(read, content, bounds, outcome):
    (question,) = read(content, "2026-01-15").questions
    assert (question.range, question.outcome) == (bounds, outcome)


@pytest.mark.parametrize(
    "content",
    [
        numbers(";", "", "", "12.450", ""),
        numbers(";", "", "", "12.450", "1.2"),
        numbers(";", "0,5", "99.5", "12.450", ""),
        numbers(",", "", "", "12.450", "0,35"),
        numbers(",", "0", "2,000", "7", ""),
        json.dumps({"question": "Q?", "type": "number", "outcome": "1,500"}),
    ],
    ids=range(6),
)
def test_a_number_that_could_be_two_is_refused(read, content):
    with pytest.raises(StudyError, match=r"could be [\d.]+ or \d+, and the file does not show which; write"):
        read(content, "2026-01-15")


def test_a_merged_cell_holds_for_each_of_its_rows(read, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Invented questions"])
    book.active.append(["question", "as_of", "resolved_at", "outcome"])
    book.active.append(["A?", "2026-01-09", date(2026, 1, 10), "Yes"])
    book.active.append(["B?", "2026-01-15"])
    book.active.append(["C?", "2026-01-15"])
    for cells in ("A1:D1", "C3:C4", "D3:D5"):
        book.active.merge_cells(cells)
    book.save(tmp_path / "q.xlsx")
    found = read((tmp_path / "q.xlsx").read_bytes())
    assert [(each.question, each.outcome) for each in found.questions] == [("A?", 1), ("C?", 1)]
    assert found.skipped == {"it had resolved by its cutoff": 1}


def test_autocasts_types_and_choices_are_read(read):
    rows = [
        {"qtype": "mc", "choices": ["x", "y", "z"], "answer": "B"},
        {"qtype": "t/f", "choices": ["yes", "no"], "answer": "no"},
        {"qtype": "num", "choices": {"min": 0, "max": 50, "deriv_ratio": 1}, "answer": 0.4},
    ]
    found = read(json.dumps([{"id": n, "question": "Q?"} | row for n, row in enumerate(rows)]), "2026-01-15")
    assert [(each.type, each.outcome) for each in found.questions] == [("choice", "y"), ("binary", 0)]
    assert found.skipped == {"it gives a range in place of its options": 1}


@pytest.mark.parametrize(
    ("row", "role", "kind"),
    [
        ({"candidates": ["x", "y"], "outcome": "x"}, "options", "choice"),
        ({"candidates": "x|y", "outcome": "B"}, "options", "choice"),
        ({"candidates": "numeric", "outcome": 1}, "type", "number"),
    ],
)
def test_a_column_that_would_change_the_type_is_settled_first(read, row, role, kind):
    content = json.dumps({"question": "Q?", "as_of": "2026-01-15"} | row)
    with pytest.raises(StudyError, match=f"Give --column {role}=candidates\n.* give --column {role}=$"):
        read(content)
    assert read(content, column={role: ["candidates"]}).questions[0].type == kind
    assert read(content, column={role: []}).questions[0].type == "binary"


MARKET = {"ticker": "A", "title": "Q?", "market_type": "binary", "result": "no"}


@pytest.mark.parametrize(
    ("reply", "skipped"),
    [
        ({"market": MARKET}, 0),
        ({"data": [MARKET]}, 0),
        ({"event": {"title": "E"}, "markets": [MARKET]}, 0),
        ({"event": {"title": "E", "markets": [MARKET]}, "markets": []}, 0),
        ({"markets": [MARKET | {"ticker": "B", "title": None}, {}, MARKET]}, 1),
        ([MARKET, {"ticker": "B", "market_type": "binary"}], 1),
    ],
)
def test_each_of_kalshis_replies_gives_its_markets(read, reply, skipped):
    found = read(json.dumps(reply), "2026-01-15")
    assert ([(each.id, each.outcome) for each in found.questions], found.skipped.total()) == (
        [("A", 0)],
        skipped,
    )


@pytest.mark.parametrize(
    "parlay",
    [
        {"ticker": "KXMVESPORTS-S1-A", "market_type": "binary"},
        {"event_ticker": "kxmvesports-s1"},
        {"id": "KXMVECROSS-S1-A"},
        {"mve_collection_ticker": "COMBO"},
        {"title": "yes Veldmark,no Over 2.5 goals scored,yes Jørn Ansel: 2+"},
    ],
)
def test_a_parlay_is_skipped_whichever_of_its_columns_were_kept(read, parlay):
    rows = [{"title": "Veldmark wins"} | parlay, {"title": "No deal, no vote: will the bill fall?"}]
    found = read(json.dumps(rows), "2026-01-15")
    assert ([each.question[:7] for each in found.questions], found.skipped.total()) == (["No deal"], 1)


@pytest.mark.parametrize(
    ("heading", "tickers", "ids"),
    [("sub_title", "ABB", ["A", "B"]), ("Subtitle", "AAA", None), ("subTitle", [""] * 3, None)],
)
def test_rows_that_share_a_title_are_told_apart_for_the_model_too(read, heading, tickers, ids):
    rows = [f"{name},Will it rain?,On Feb {day}" for name, day in zip(tickers, (1, 2, 2), strict=True)]
    found = read("\n".join([f"event_ticker,title,{heading}", *rows]), "2026-01-15")
    assert [each.message for each in found.questions] == [
        f"Question: Will it rain? (On Feb {day})" for day in (1, 2)
    ]
    assert found.skipped == {"it repeats an earlier row": 1}
    if ids:
        assert [each.id for each in found.questions] == ids


@pytest.mark.parametrize(
    ("heading", "first", "second"),
    [("city", "Aby", "Bod"), ("strike", 5, 6), ("closes", "2026-02-01", "2026-03-01")],
)
def test_rows_that_read_the_same_but_differ_are_not_dropped_in_silence(read, heading, first, second):
    text = f"Unnamed: 0,question,{heading}\n0,Will it rain?,{first}\n1,Will it rain?,{second}"
    with pytest.raises(StudyError, match=f"row 3: reads the same as row 2, but differs in {heading}.\n"):
        read(text, "2026-01-15")
    told_apart = read(text, "2026-01-15", column={"subtitle": [heading]}).questions
    assert [each.question for each in told_apart] == [f"Will it rain? ({each})" for each in (first, second)]
    assert len(read(text, "2026-01-15", column={"subtitle": []}).questions) == 1
    assert len(read(text.replace(str(second), str(first)), "2026-01-15").questions) == 1


def test_a_polymarket_slot_that_never_traded_is_skipped(read):
    usual = {"question": "Q?", "outcomes": '["Yes", "No"]', "outcomePrices": '["0", "1"]', "closed": True}
    states = [(False, "0"), ("FALSE", 0.0), (False, None), (False, "12.5"), (True, "0")]
    rows = [
        usual | {"id": n, "active": active, "volume": volume} for n, (active, volume) in enumerate(states)
    ]
    found = read(json.dumps(rows), "2026-01-15")
    assert ([each.id for each in found.questions], found.skipped.total()) == (["3", "4"], 3)


@pytest.mark.parametrize(
    "content",
    [
        ",".join(["question", *(f"h{n}" for n in range(500))]) + "\nQ?" * 200,
        "question" + "\n" * 30_000 + "Q?",
        "question\n" + "," * 200_000,
        "[" + "{}," * 20_000 + "{}]",
        "{}\n" * 20_000,
        '{"question": "Q?", "list": [' + "0," * 200_000 + "0]}",
    ],
    ids=range(6),
)
def test_a_small_file_that_stands_for_a_great_many_cells_is_refused(read, monkeypatch, content):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 10**6)
    with pytest.raises(StudyError, match="has over 50,000 cells"):
        read(content, "2026-01-15")


def test_more_columns_than_a_spreadsheet_holds_are_refused(read):
    row = {"question": "Q?"} | {f"h{n}": "" for n in range(16_384)}
    for content in (json.dumps(row), ",".join(row) + "\nQ?"):
        with pytest.raises(StudyError, match="has over 16,384 columns"):
            read(content)


def test_too_many_rows_are_refused_however_they_are_nested(read, monkeypatch):
    monkeypatch.setattr(headings, "MAX_ROWS", 1)
    for content in (CSV, json.dumps({"results": ROWS})):
        with pytest.raises(StudyError, match="has over 1 rows"):
            read(content)


def test_views_that_never_end_share_one_allowance(read, monkeypatch, tmp_path):
    monkeypatch.setattr(binary_formats, "MAX_VIEW_SECONDS", 0.2)
    with closing(sqlite3.connect(tmp_path / "q.db")) as db:
        db.executescript("".join(f"CREATE VIEW v{n} AS {ENDLESS} WHERE n < 0;" for n in range(40)))
    with pytest.raises(StudyError, match="has a view that takes too long"):
        read((tmp_path / "q.db").read_bytes())
