"""A question is asked only while it was open. All the questions here are invented."""

import json
import shlex

import pytest

from hermes_backsearch.archive.base.dates import today
from hermes_backsearch.backtest.options.sets import QuestionOptions
from hermes_backsearch.backtest.questions.errors import StudyError
from hermes_backsearch.backtest.questions.reader import read_questions
from hermes_backsearch.backtest.questions.resolutions import apply_resolutions
from hermes_backsearch.backtest.questions.selection import narrow
from hermes_backsearch.backtest.study.upgrades import definition_in
from standin import ROOT


@pytest.fixture
def read(tmp_path):
    def from_rows(*rows, **how):
        numbered = [{"id": n, "question": "Q?"} | row for n, row in enumerate(rows)]
        (tmp_path / "q.json").write_text(json.dumps(numbered))
        return read_questions(QuestionOptions(questions=[tmp_path / "q.json"], **how))

    return from_rows


def cutoffs(found):
    return [str(each.as_of) for each in found.questions]


@pytest.mark.parametrize(
    "heading",
    [
        "Open Time",
        "startDate",
        "created_at",
        "createdTime",
        "question_start_date",
        "created_date",
        "open_date",
        "date_begin",
    ],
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
    "heading",
    [
        "Resolution Known Time",
        "closedTime",
        "settlement_ts",
        "resolutionTime",
        "resolution_date",
        "resolve_date",
        "date_resolve_at",
    ],
)
def test_a_question_that_had_settled_is_skipped(read, heading):
    found = read(*({heading: "2026-01-10 08:30:00+00", "as_of": f"2026-01-{day}"} for day in ("09", "10")))
    assert (cutoffs(found), dict(found.skipped)) == (["2026-01-09"], {"it had resolved by its cutoff": 1})


@pytest.mark.parametrize(
    "closed",
    [
        *({heading: "2026-01-05"} for heading in ("close_time", "endDate", "Scheduled Close Time", "closes")),
        {"close_date": "2026-01-20T23:59:00Z"},
        {"source": "s", "resolution_dates": "N/A", "market_info_close_datetime": "2026-01-05T00:00:00+00:00"},
    ],
)
def test_a_question_that_had_closed_is_asked_only_if_it_is_known_to_have_settled_later(read, closed):
    found = read(closed, closed | {"resolved_at": "2026-01-21"}, as_of="2026-01-20")
    assert [each.columns["id"] for each in found.questions] == [1]
    assert found.skipped == {"it had closed by its cutoff": 1}


def test_a_close_that_cannot_be_read_is_not_paid_for(read):
    found = read({"close_time": "Q4"}, {"close_time": "2026-02-01"}, as_of="2026-01-15")
    assert (len(found.questions), found.skipped) == (1, {"the time at which it closes cannot be read": 1})
    with pytest.raises(StudyError, match=r"(?s)either way round.*--column closes= to do without"):
        read({"close_time": "01/02/2026"}, as_of="2026-01-15")


@pytest.mark.parametrize(
    "heading",
    ["event_end_date", "marketEnd", "EVENTENDDATE", "expected_end", "expires", "game_date", "fecha_fin"],
)
@pytest.mark.parametrize("how", [{"as_of": "2026-01-20"}, {"days_after_open": [1]}])
def test_an_end_before_the_day_of_the_scrape_is_settled_first(read, heading, how):
    rows = [{"created_time": "2026-01-10T08:00:00Z", heading: f"2024-11-0{day}"} for day in (5, 6)]
    with pytest.raises(
        StudyError, match=f"2 rows would be asked after that. Give --column resolved_at={heading}"
    ):
        read(*rows, **how)
    assert read(*rows, column={"resolved_at": [heading]}, **how).questions == []


def test_an_end_is_questioned_in_a_publishers_file_for_the_rows_that_have_no_settling_time(read):
    row = {
        "ticker": "A",
        "market_type": "binary",
        "created_time": "2026-01-10",
        "event_end_date": "2024-11-05",
    }
    settled_later = row | {"settlement_ts": "2026-02-01"}
    assert len(read(settled_later, as_of="2026-01-20").questions) == 1
    with pytest.raises(StudyError, match="row 2 would be asked after that"):
        read(settled_later, row, as_of="2026-01-20")


@pytest.mark.parametrize(
    ("row", "ended_at"),
    [
        ({"close_time": "2026-02-01T10:00:00+01:00", "resolved_at": "2026-02-01"}, "2026-02-01 09:00:00"),
        ({"close_time": "2026-03-01", "resolved_at": "2026-02-01T05:00:00Z"}, "2026-02-01 05:00:00"),
        ({"close_time": "2026-02-01"}, "2026-02-01 23:59:59.999999"),
    ],
)
def test_a_question_ends_when_it_first_closes_or_settles(read, row, ended_at):
    ended, endless = read(row, {}, as_of="2026-01-15").questions
    assert (str(ended.ended_at), endless.ended_at) == (f"{ended_at}+00:00", None)


def test_a_resolution_may_show_that_a_question_ended_before_its_close(read, tmp_path):
    questions = read(*[{"close_time": "2026-03-01T00:00:00Z"}] * 2, as_of="2026-01-15").questions
    (tmp_path / "r.csv").write_text("id,outcome,resolved_at\n0,Yes,2026-01-16T00:01:00Z\n1,No,2026-04-01")
    apply_resolutions([tmp_path / "r.csv"], questions)
    assert [f"{each.ended_at:%m-%d %H:%M}" for each in questions] == ["01-16 00:01", "03-01 00:00"]
    (tmp_path / "r.csv").write_text("id,outcome,resolved_at\n0,Yes,46038")
    assert "settling time" in str(apply_resolutions([tmp_path / "r.csv"], questions).warnings)


@pytest.mark.parametrize("heading", ["as_of", "open_time", "close_time", "resolved_at", "Datum"])
@pytest.mark.parametrize("days", [["26/01/15", "26/01/20"], ["15-Jan-26"], ["25.12.26 10:00"]])
def test_a_column_whose_years_could_come_first_or_last_is_refused(read, heading, days):
    with pytest.raises(StudyError, match=r"year first or last|role must be settled"):
        read(*({heading: day} for day in days), as_of="2026-01-15")


@pytest.mark.parametrize("days", [["01/15/26", "01/02/26"], ["15-Jan-26", "2-Jan-26"]])
def test_one_date_that_cannot_begin_with_its_year_settles_its_column(read, days):
    assert cutoffs(read(*({"as_of": day} for day in days))) == ["2026-01-15", "2026-01-02"]


def test_a_time_in_doubt_fails_closed_and_the_check_can_be_lifted(read):
    rows = {"open_time": "soon"}, {"open_time": "2026-01-01", "created_time": "2026-02-01"}
    assert read(*rows, as_of="2026-01-15").questions == []
    lifted = read(*rows, as_of="2026-01-15", column={"opens": []})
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
    ("row", "moves"),
    [
        ({"ticker": "A", "market_type": "binary", "can_close_early": True}, True),
        ({"ticker": "A", "market_type": "binary", "can_close_early": False}, False),
        ({"outcomeType": "BINARY"}, True),
        ({}, False),
    ],
)
def test_a_close_that_moves_cannot_be_counted_from_and_ends_the_lifetime(read, row, moves):
    row = row | {"close_time": "2026-01-16", "expiry": "2026-02-04"}
    if moves:
        with pytest.raises(StudyError, match="Use --days-after-open"):
            read(row, days_before=[3])
    else:
        assert cutoffs(read(row, days_before=[3])) == ["2026-01-13"]
    assert cutoffs(read(row, days_before=[30], column={"closes": ["expiry"]})) == ["2026-01-05"]
    assert bool(read(row | {"resolved_at": "2026-01-20"}, as_of="2026-01-16").questions) != moves


def test_counting_from_prophet_arenas_close_is_warned_of(read):
    row = {"task_id": "a", "outcomes": ["x", "y"], "predict_by": "2026-01-16"}
    assert "Warning: Prophet Arena often closes" in read(row, days_before=[1]).notes[0]
    assert read(row, as_of="2026-01-15").notes == []


def test_when_most_rows_are_skipped_the_flag_that_keeps_them_is_named(read):
    late, early = ({"open_time": day, "close_time": "2026-01-16"} for day in ("2026-01-15", "2026-01-01"))
    assert "--days-after-open 1 would keep" in str(read(late, late, early, days_before=[3]).notes)
    assert "would keep" not in str(read(late, early, early, days_before=[3]).notes)
    assert len(read(late, late, early, days_after_open=[0]).questions) == 3


@pytest.mark.parametrize(
    ("heading", "day", "role"),
    [
        ("Asked on", "2026-01-20", "opens"),
        ("erstellt", "20.01.2026", "opens"),
        ("launchTs", 1768900000, "opens"),
        ("Decided", "2026-01-10", "resolved_at"),
        ("決定日", "2026年1月10日", "resolved_at"),
        ("ended", "2026-01-15T08:00:00Z", "resolved_at"),
    ],
)
def test_an_unused_column_that_would_put_a_cutoff_outside_a_life_is_settled_first(read, heading, day, role):
    rows = {heading: day}, {}
    with pytest.raises(StudyError) as refusal:
        read(*rows, as_of="2026-01-15")
    given, ignored = (shlex.split(line.partition("ive ")[2]) for line in str(refusal.value).splitlines()[2:])
    assert (given, ignored) == (["--column", f"{role}={heading}"], ["--column", f"{role}="])
    assert len(read(*rows, as_of="2026-01-15", column={role: [heading]}).questions) == 1
    assert len(read(*rows, as_of="2026-01-15", column={role: []}).questions) == 2


def test_a_second_opening_time_and_dates_in_doubt_are_asked_about(read):
    with pytest.raises(StudyError, match="--column opens=created_at --column opens=published\n"):
        read({"created_at": "2026-01-01", "published": "2026-01-20"}, as_of="2026-01-15")
    with pytest.raises(StudyError, match=r"opens=Datum\n.*resolved_at=Datum"):
        read({"Datum": "01/02/2026", "resolved_at": ""}, as_of="2026-01-15")


@pytest.mark.parametrize(
    "row",
    [
        {"Asked on": "2026-01-01", "Decided": "2026-02-01", "deadline": "2026-02-01"},
        {"last_updated": "2026-03-01", "volume": 1234567890, "topic": "May", "rank": 46082, "map": "3:10"},
        {"open_time": "2026-01-01", "resolved_at": "2026-02-01", "Datum": "2026-01-20"},
        {"close_time": "2026-02-01", "election": "2026-02-03"},
        {"open_time": "2026-01-01", "founded": "2025-06-01"},
    ],
)
def test_an_unused_column_that_can_do_no_harm_is_not_mentioned(read, row):
    found = read(row, as_of="2026-01-15")
    assert (len(found.questions), found.notes) == (1, [])


@pytest.mark.parametrize("heading", ["open_time", "close_time", "resolved_at"])
@pytest.mark.parametrize("day", ["10/01/2569", "2569-01-10T08:00:00Z", "1447-07-21", "1970-01-21T11:07:15Z"])
def test_a_column_in_another_calendar_is_refused(read, heading, day):
    with pytest.raises(
        StudyError, match=f"row 1: .* a year that cannot be meant.\n +Write the column {heading}"
    ):
        read({heading: day}, as_of="2026-01-15")


@pytest.mark.parametrize(
    ("days", "why"),
    [
        (["25/01/69", "26/01/69"], "cannot be meant"),
        (["2026-02-01", "2026-02-02", "2569-02-03"], "cannot be meant"),
        (["01/02/2026", "03/04/2026"], "either way round"),
        ([46082, 46083], "day number"),
    ],
)
def test_settling_dates_that_cannot_be_meant_are_refused(read, days, why):
    with pytest.raises(StudyError, match=f"(?s){why}.*--column resolved_at= to do without"):
        read(*({"resolved_at": day} for day in days), as_of="2026-01-15")


@pytest.mark.parametrize(
    "time", ["0001-01-01T00:00:00Z", "0001-01-01", "0001-01-01T00:00:00+09:00", "1970-01-01", "NaT", 0]
)
def test_what_programs_write_for_no_date_is_none(read, time):
    found = read({"close_time": time}, {"close_time": "2026-01-22", "resolved_at": time}, days_before=[7])
    assert (cutoffs(found), found.skipped) == (["2026-01-15"], {"it has no closing time": 1})
    with pytest.raises(StudyError, match="the cutoff"):
        read({"as_of": time})


@pytest.mark.parametrize("flag", [{"as_of": "2026-01-15"}, {"days_before": [7]}, {"days_after_open": [1]}])
def test_a_single_price_is_no_crowd_for_a_cutoff_that_a_flag_chose(read, flag):
    row = {"open_time": "2026-01-10", "close_time": "2026-02-01", "market_price": 0.9}
    found = read(row, {"as_of": "2026-01-12", "market_price": 0.4}, row | {"market_price": None}, **flag)
    prices = [(each.crowd, each.has_undated_price) for each in found.questions]
    assert prices == [(None, True), (0.4, False), (None, False)]


KALSHI = {"ticker": "A", "market_type": "binary", "close_time": "2026-02-01"}


@pytest.mark.parametrize(
    ("row", "why"),
    [
        ({"close_time": "2026-02-01"}, None),
        ({}, None),
        ({"close_time": "2099-12-31"}, "is still ahead"),
        ({"close_time": str(today())}, "is still ahead"),
        (KALSHI | {"latest_expiration_time": "2126-01-01T00:00:00Z"}, "is still ahead"),
        (KALSHI | {"latest_expiration_time": "2026-02-08T00:00:00Z"}, None),
        (
            {"source": "s", "resolution_dates": "N/A", "market_info_close_datetime": "2126-01-01"},
            "is still ahead",
        ),
    ],
)
@pytest.mark.parametrize("is_from_an_earlier_study", [False, True])
def test_resolved_leaves_out_a_question_that_settled_early(read, row, why, is_from_an_earlier_study):
    found = read(row | {"outcome": "Yes"}, as_of="2026-01-15")
    if is_from_an_earlier_study:
        written = json.loads((ROOT / "tests/backtest/study/format-3/study.json").read_text())
        written["questions"] = [found.questions[0].model_dump(exclude={"closes"})]
        found.questions = definition_in(written, []).questions
    narrow(found, QuestionOptions(resolved=True))
    if why:
        assert (found.questions, [why in reason for reason in found.skipped]) == ([], [True])
    else:
        assert (len(found.questions), found.skipped, found.notes) == (1, {}, [])


MANIFOLD = {"outcomeType": "BINARY"}


@pytest.mark.parametrize(
    ("others", "share"),
    [
        ([{"close_time": "2026-02-01"}, {}, {}], 0.75),
        ([{"close_time": "2126-01-01"}, {"close_time": "2126-01-01", "outcome": "Yes"}], 0),
        ([{"outcome": "annulled"}, {}], 0.5),
        ([MANIFOLD | {"close_time": "2126-01-01"}], 0.5),
    ],
    ids=["due or unscheduled", "not due", "void", "a close that moves"],
)
def test_resolved_notes_the_share_that_it_dropped_of_those_that_should_have_an_outcome(read, others, share):
    opened = {"open_time": "2026-01-10"}
    rows = [opened | row for row in ({"close_time": "2026-02-01", "outcome": "No"}, *others)]
    found = read(*rows, days_after_open=[1, 2])
    narrow(found, QuestionOptions(resolved=True))
    assert (len(found.questions), found.dropped_share) == (2, share)


def test_resolved_warns_where_the_scheduled_close_was_overwritten(read):
    found = read(
        {"outcomeType": "BINARY", "closeTime": "2026-02-01", "resolution": "YES"}, as_of="2026-01-15"
    )
    narrow(found, QuestionOptions(resolved=True))
    assert (len(found.questions), "does not say when 1 question would have closed" in found.notes[0]) == (
        1,
        True,
    )


def test_resolved_never_keeps_only_the_outcome_whose_word_is_known(read):
    found = read({"outcome": "Sí"}, {"outcome": "No"}, as_of="2026-01-15")
    with pytest.raises(StudyError, match="the outcome 'Sí' is neither yes nor no"):
        narrow(found, QuestionOptions(resolved=True))


@pytest.mark.parametrize(
    ("question", "is_said"),
    [
        ({"status": "resolved"}, True),
        ({"status": "closed"}, True),
        ({"scheduled_close_time": "2026-02-01"}, True),
        ({"status": "open", "scheduled_close_time": "2126-02-01"}, False),
        ({"status": "resolved", "resolution": "no"}, False),
    ],
)
def test_a_tournament_that_hides_its_outcomes_is_named(read, question, is_said):
    found = read(
        {"title": "Q?", "question": {"type": "binary", "resolution": None} | question}, as_of="2026-01-15"
    )
    narrow(found, QuestionOptions())
    assert ("may hide outcomes" in str(found.notes)) == is_said


def test_resolutions_erase_nothing_and_name_what_they_contradict(read, tmp_path):
    rows = [{"options": ["złoty", "euro"], "outcome": outcome} for outcome in ("euro", "euro", "euro", None)]
    questions = read(*rows, as_of="2026-01-15").questions
    (tmp_path / "r.csv").write_bytes("id;outcome\n0;\n1;złoty\n3;złoty".encode("cp1250"))
    with pytest.raises(StudyError, match="--encoding"):
        apply_resolutions([tmp_path / "r.csv"], questions)
    (changed,) = apply_resolutions([tmp_path / "r.csv"], questions, "cp1250").contradictions
    assert [each.outcome for each in questions] == ["euro", "złoty", "euro", "złoty"]
    assert (changed.question.id, changed.old_outcome, changed.place[:5]) == ("1", "euro", "row 3")


def test_updates_from_the_cutoffs_own_day_on_are_cut(read):
    updates = [f"Update {day} (PST): {n}" for n, day in enumerate(("2025-28-01", "2026-01-14", "2026-01-15"))]
    row = {"id": None, "description": "\n\n".join(["Rules.", *updates, "More of the last."])}
    found = read(*(row | {"as_of": day} for day in ("2026-01-14", "2026-01-15", "2026-01-16")))
    assert [each.message[-8:] for each in found.questions] == ["(PST): 0", "(PST): 1", "he last."]
    assert len({each.group for each in found.questions}) == 1
    assert found.notes == ["Questions from which updates dated after the cutoff were cut: 1."]


def test_a_row_that_closed_ahead_of_its_schedule_and_before_its_cutoff_is_skipped(read):
    row = {"scheduled_close_time": "2026-03-01", "close_time": "2026-01-05"}
    assert read(row, as_of="2026-01-20").skipped == {"it had closed by its cutoff": 1}
    assert cutoffs(read(row, as_of="2026-01-20", column={"closes": []})) == ["2026-01-20"]


def test_a_question_that_begins_like_a_list_of_legs_is_no_parlay(read):
    assert cutoffs(read({"question": "no snow, no rain in May?"}, as_of="2026-01-20")) == ["2026-01-20"]
