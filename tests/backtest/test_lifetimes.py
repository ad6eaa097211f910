"""A question is asked only while it was open. All the questions here are invented."""

import json

import pytest

from hermes_backsearch.backtest.errors import StudyError
from hermes_backsearch.backtest.files.questions import ReadOptions, read_questions


@pytest.fixture
def read(tmp_path):
    def from_rows(*rows, **how):
        numbered = [{"id": n, "question": "Q?"} | row for n, row in enumerate(rows)]
        (tmp_path / "q.json").write_text(json.dumps(numbered))
        return read_questions(tmp_path / "q.json", ReadOptions(**how))

    return from_rows


def cutoffs(found):
    return [str(each.as_of) for each in found.questions]


@pytest.mark.parametrize(
    "heading", ["Open Time", "startDate", "created_at", "createdTime", "question_start_date"]
)
@pytest.mark.parametrize(
    "time",
    [
        *("2026-01-10", "2026-01-10T00:00:00Z", "2026-01-09T22:00:00-05:00", "2026-01-10 23:59:00+00"),
        *(1768035600, 1768035600000, "1768035600000.0", 1768035600.25),
    ],
)
def test_the_earliest_cutoff_is_the_last_whole_day_before_a_question_opened(read, heading, time):
    found = read(*({heading: time, "as_of": day} for day in ("2026-01-08", "2026-01-09")))
    assert (cutoffs(found), found.skipped.total()) == (["2026-01-09"], 1)


@pytest.mark.parametrize(
    "heading", ["Resolution Known Time", "closedTime", "settlement_ts", "resolutionTime", "resolution_date"]
)
def test_a_question_that_had_settled_is_skipped(read, heading):
    found = read(*({heading: "2026-01-10 08:30:00+00", "as_of": f"2026-01-{day}"} for day in ("09", "10")))
    assert (cutoffs(found), dict(found.skipped)) == (["2026-01-09"], {"it had resolved by its cutoff": 1})


def test_a_time_in_doubt_fails_closed_and_the_check_can_be_lifted(read):
    rows = {"open_time": "soon"}, {"open_time": "2026-01-01", "created_time": "2026-02-01"}
    assert read(*rows, as_of="2026-01-15").questions == []
    lifted = read(*rows, as_of="2026-01-15", columns={"opens": []})
    assert [each.unchecked for each in lifted.questions] == [["opens", "resolved_at"]] * 2


def test_days_after_open_counts_from_the_earliest_cutoff_and_stops_at_the_close(read):
    row = {"open_time": "2026-01-10T09:00:00Z", "close_time": "2026-02-01"}
    found = read(row, {}, days_after_open=[0, 7, 30, 9999])
    assert [(str(each.as_of), each.columns["days_after_open"]) for each in found.questions] == [
        ("2026-01-09", 0),
        ("2026-01-16", 7),
    ]
    assert dict(found.skipped) == {
        "its cutoff has not come yet": 1,
        "it had closed by its cutoff": 1,
        "it has no opening time": 1,
    }
    with pytest.raises(StudyError, match="--column opens=HEADING"):
        read({}, days_after_open=[0])
    with pytest.raises(StudyError, match="not both"):
        read(row, days_after_open=[0], days_before=[1])


@pytest.mark.parametrize(
    ("row", "warns"),
    [
        ({"ticker": "A", "market_type": "binary", "can_close_early": True}, True),
        ({"ticker": "A", "market_type": "binary", "can_close_early": False}, False),
        ({"outcomeType": "BINARY"}, True),
        ({}, False),
    ],
)
def test_a_close_that_moves_is_warned_of_and_ends_the_lifetime(read, row, warns):
    row = row | {"close_time": "2026-01-16"}
    assert any("Use --days-after-open" in note for note in read(row, days_before=[3]).notes) == warns
    assert bool(read(row, as_of="2026-01-16").questions) != warns


def test_when_most_rows_are_skipped_the_flag_that_keeps_them_is_named(read):
    late, early = ({"open_time": day, "close_time": "2026-01-16"} for day in ("2026-01-15", "2026-01-01"))
    assert "--days-after-open 0 would keep" in str(read(late, late, early, days_before=[3]).notes)
    assert "would keep" not in str(read(late, early, early, days_before=[3]).notes)
    assert len(read(late, late, early, days_after_open=[0]).questions) == 3


def test_a_column_of_dates_without_a_role_is_named(read):
    (note,) = read({"Asked on": "2026-01-01", "volume": 12345, "topic": "May"}, as_of="2026-01-15").notes
    assert (len(note.splitlines()), "--column opens='Asked on'" in note) == (2, True)


def test_updates_from_the_cutoffs_own_day_on_are_cut(read):
    updates = [f"Update {day} (PST): {n}" for n, day in enumerate(("2025-28-01", "2026-01-14", "2026-01-15"))]
    row = {"id": None, "description": "\n\n".join(["Rules.", *updates, "More of the last."])}
    found = read(*(row | {"as_of": day} for day in ("2026-01-14", "2026-01-15", "2026-01-16")))
    assert [each.message[-8:] for each in found.questions] == ["(PST): 0", "(PST): 1", "he last."]
    assert len({each.group for each in found.questions}) == 1
    assert found.notes == ["Questions from which updates dated after the cutoff were cut: 2."]
