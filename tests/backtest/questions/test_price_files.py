"""Price files as they are saved, through `score`. All the markets and prices here are invented."""

import json

import pandas
import pytest

NOON, EVENING = "2026-01-15T12:00:00Z", "2026-01-15T20:00:00Z"
OWN = [{"id": name, "question": f"{name}?", "outcome": 1} for name in ("ferry", "wall")]
NUMBERED = [{"id": n, "post_id": 3 - n, "question": f"Q{n}?", "outcome": 1} for n in (1, 2)]
POLYMARKET = [
    {
        "id": 500 + n,
        "question": f"{name}?",
        "conditionId": f"0x{name}",
        "slug": f"will-{name}",
        "groupItemTitle": name.title(),
        "outcomes": json.dumps(outcomes),
        "outcomePrices": '["1", "0"]',
        "clobTokenIds": json.dumps([f"{n + 1}{side}" * 38 for side in (1, 2)]),
        "closed": True,
    }
    for n, (name, outcomes) in enumerate(
        {"ferry": ["Yes", "No"], "wall": ["No", "Yes"], "match": ["Owls", "Eels"]}.items()
    )
]
KALSHI = [
    {
        "ticker": f"{event}-T{n}",
        "event_ticker": event,
        "title": f"{event} {n}?",
        "yes_sub_title": f"Above {n}",
    }
    | {"result": "yes"}
    for event, n in (("KXRATE-26JAN", 3), ("KXRATE-26FEB", 3), ("KXRATE-26FEB", 4))
]


def history(*prices):
    return {"history": [{"t": 1768478400 + n, "p": price} for n, price in enumerate(prices)]}


@pytest.fixture
def crowds(study, run, tmp_path):
    """Score a study against files, and return each question's crowd, or the refusal."""

    def score(questions, files, *flags):
        path = tmp_path / "study"
        if not path.exists():
            study(questions, lambda question, _: 0.5 if question.type == "binary" else None)
        if not isinstance(files, dict):
            files = {"prices.csv": files}
        for name, content in files.items():
            (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        paths = [tmp_path / name for name in files]
        code, output = run("score", path, "--crowd", *paths, *flags, "--csv", tmp_path / "t.csv")
        if code:
            return output
        table = pandas.read_csv(tmp_path / "t.csv", dtype={"id": str}).dropna(subset="crowd")
        return dict(zip(table["id"], table["crowd"], strict=True))

    return score


@pytest.mark.parametrize(
    ("questions", "files", "expected"),
    [
        (OWN, f"mkt,time,price,volume\nferry,{NOON},0.3,7\nferry,{EVENING},0.4,9", {"ferry": 0.4}),
        (OWN, f"title,time,price\nWall?,{NOON},0.3", {"wall": 0.3}),
        (OWN, f"date,ferry,wall,volume\n{NOON},0.3,,5000\n{EVENING},,0.6,7", {"ferry": 0.3, "wall": 0.6}),
        (OWN, {"ferry.json": history(0.3), "prices_wall.json": history(0.6)}, {"ferry": 0.3, "wall": 0.6}),
        (OWN, {"p.json": {"ferry": history(0.3)["history"], "wall": []}}, {"ferry": 0.3}),
        (OWN, {"p.json": {"market": "wall", "timestamp": "2026-02-01", **history(0.6)}}, {"wall": 0.6}),
        (
            NUMBERED,
            f"id,question_id,time,price\n1,2,{NOON},0.3\n2,2,{EVENING},0.4\n3,1,{NOON},0.9",
            {"1": 0.9, "2": 0.4},
        ),
        (NUMBERED, f"Post ID,time,price,size\n1,{NOON},0.3,1", {"2": 0.3}),
        (
            POLYMARKET,
            {"0xferry.json": history(0.3), "will-wall.json": history(0.6)},
            {"500": 0.3, "501": 0.6},
        ),
        (POLYMARKET, f"time,outcome,price\n{NOON},Ferry,0.3\n{NOON},Other,0.7", {"500": 0.3}),
        (
            KALSHI,
            f"event_ticker,ticker,time,price\nKXRATE-26JAN,KXRATE-26JAN-T3,{NOON},0.3\n"
            f"KXRATE-26JAN,KXRATE-26JAN-T9,{EVENING},0.9",
            {"KXRATE-26JAN-T3": 0.3},
        ),
    ],
    ids=range(11),
)
def test_a_question_is_found_by_whatever_column_heading_or_file_name_matches(
    crowds, questions, files, expected
):
    assert crowds(questions, files) == expected


@pytest.mark.parametrize(
    ("files", "column", "expected"),
    [
        (f"id,question_id,time,price\n1,2,{NOON},0.3\n2,1,{NOON},0.9", "question_id", {"1": 0.9, "2": 0.3}),
        (f"market,time,price\n1,{NOON},0.3", "post_id", {"2": 0.3}),
        (f"market,time,price\n1,{NOON},0.3", "id", {"1": 0.3}),
        ({"2.csv": f"id,time,price\n1,{NOON},0.3"}, "id", {"1": 0.3}),
    ],
)
def test_two_that_match_differently_are_settled_by_a_flag(crowds, files, column, expected):
    assert "they name other questions. Choose with --column id=" in crowds(NUMBERED, files)
    assert crowds(NUMBERED, files, "--column", f"id={column}") == expected


@pytest.mark.parametrize(
    ("files", "words"),
    [
        (f"id,market,time,price\n1,x,{NOON},0.3\n2,x,{EVENING},0.3\n3,y,{NOON},0.9", "is an id of study"),
        (f"id,question_id,time,price\n1,9,{NOON},0.3\n2,9,{EVENING},0.3", "is an id of study"),
        ({"1.csv": f"id,time,price\n1,{NOON},0.3\n2,{EVENING},0.3"}, "they name other questions"),
        ({"7.json": history(0.3)}, "such as 7, is an id of study, such as 1"),
        ({"1-no.json": history(0.3)}, "is an id of study"),
        (f"id,time,last\n1,{NOON},0.4", "no column named price"),
        (f"id,when,price\n1,{NOON},0.4", "no column named time"),
        (f"id,createdTime,probability\n1,{NOON},0.99", "no column named time"),
        (f"id,start_time,end_time,price\n1,{NOON},2026-01-16T12:00Z,0.4", "no column named time"),
        (f"id,time,price\n1,{NOON},", "none of its rows has a price"),
    ],
    ids=range(10),
)
def test_a_file_that_does_not_say_what_it_holds_is_refused(crowds, files, words):
    assert words in crowds(NUMBERED, files)


def test_numbers_that_match_by_chance_do_not_outvote_a_files_name(crowds):
    questions = [{"id": n, "question": f"Q{n}?", "outcome": 1} for n in (1, 2)]
    files = {"2.csv": f"time,price,qty\n{NOON},0.3,1\n{EVENING},0.4,2"}
    assert "they name other questions" in crowds(questions, files)
    assert crowds(questions, files, "--column", "id=", "--column", "ignore=qty") == {"2": 0.4}


def test_a_flag_names_the_time_and_the_price_and_a_slip_in_it_is_refused(crowds):
    text, flags = f"id,when,last\nferry,{NOON},0.4", ("--column", "time=when", "--column", "price=Last")
    assert crowds(OWN, text, *flags) == {"ferry": 0.4}
    assert "have no column nothing" in crowds(OWN, text, *flags, "--column", "side=nothing")
    assert "the roles are id, time, price" in crowds(OWN, text, "--column", "opens=when")


@pytest.mark.parametrize(
    ("questions", "files", "expected"),
    [
        (OWN, f"id,outcome,time,price\nferry,Yes,{NOON},0.03\nferry,No,{EVENING},0.97", {"ferry": 0.03}),
        (OWN, f"id,Token,time,price\nferry,YES,{NOON},4\nferry,NO,{EVENING},97", {"ferry": 0.03}),
        (
            POLYMARKET,
            {f"{'12' * 38}.json": history(0.97), f"{'22' * 38}.json": history(0.6)},
            {"500": 0.03, "501": 0.6},
        ),
        (POLYMARKET, f"market_id,asset,time,price\n500,{'12' * 38},{NOON},0.97", {"500": 0.03}),
        (
            POLYMARKET,
            f"conditionId,outcome,time,price\n0xferry,Yes,{NOON},0.1\n0xferry,No,{EVENING},0.8\n"
            f"0xmatch,Eels,{NOON},0.5",
            {"500": 0.2},
        ),
        ([OWN[0] | {"no_token_id": "abc"}], {"abc.json": history(0.97)}, {"ferry": 0.03}),
        (OWN, f"contractId,outcome,createdTime,probAfter\nferry,NO,{NOON},0.03", {"ferry": 0.03}),
        (OWN, f"id,side,time,price\nferry,BUY,{NOON},0.1\nferry,SELL,{EVENING},0.2", {"ferry": 0.2}),
    ],
    ids=range(8),
)
def test_a_price_of_no_is_turned_into_that_of_yes(crowds, questions, files, expected):
    assert crowds(questions, files) == expected


@pytest.mark.parametrize(
    ("heading", "first", "second"),
    [
        ("outcome", "No", "No"),
        ("taker_side", "yes", "no"),
        ("contract", "yes", "no"),
        ("outcome", "Owls", "Eels"),
        ("outcomeIndex", "0", "1"),
        ("token_id", "991", "991"),
        ("is_yes", "false", "false"),
    ],
)
def test_a_column_that_may_be_the_side_is_asked_about(crowds, heading, first, second):
    text = f"id,{heading},time,price\nferry,{first},{NOON},0.3\nferry,{second},{EVENING},0.8"
    assert f"{heading} may say which side" in crowds(OWN, text)
    assert crowds(OWN, text, "--column", f"ignore={heading}") == {"ferry": 0.8}
    as_a_side = crowds(OWN, text, "--column", f"side={heading}")
    if second.lower() == "no":
        assert as_a_side == {"ferry": 0.2}
    else:
        assert "is neither Yes, No nor a token" in as_a_side


@pytest.mark.parametrize(
    ("heading", "first", "second"),
    [("forecaster", "ann", "ann"), ("who", "ann", "bo"), ("user_id", "1", "2"), ("price_type", "bid", "ask")],
)
def test_what_may_be_several_series_or_one_persons_is_asked_about(crowds, heading, first, second):
    text = f"id,{heading},time,price\nferry,{first},{NOON},0.3\nferry,{second},{EVENING},0.8"
    assert f"--column ignore={heading}" in crowds(OWN, text)
    assert crowds(OWN, text, "--column", f"ignore={heading}") == {"ferry": 0.8}


def test_a_side_in_a_files_name_is_not_lost_beside_a_column_of_ids(crowds):
    text = f"id,time,price\n500,{NOON},0.97"
    assert crowds(POLYMARKET, {f"{'12' * 38}.csv": text}) == {"500": 0.03}
    assert "the file's name may say which side" in crowds(POLYMARKET, {"prices_no.csv": text})


@pytest.mark.parametrize("headings", ["token1,token2", "note,no_token_id"])
def test_a_markets_own_tokens_beside_each_price_are_no_side(crowds, headings):
    first = "11" * 38 if "token1" in headings else ""
    text = f"id,{headings},time,price\n500,{first},{'12' * 38},{NOON},0.03"
    assert "may say which side" in crowds(POLYMARKET, text)
    assert crowds(POLYMARKET, text, "--column", "side=") == {"500": 0.03}


def test_a_wide_file_is_asked_about_its_other_columns_too(crowds):
    assert "--column ignore=who" in crowds(OWN, f"time,who,ferry\n{NOON},ann,0.3\n{EVENING},bo,0.8")


def test_two_files_that_differ_on_one_question_are_refused_unless_they_follow_each_other(crowds):
    files = {"ferry.json": history(0.3, 0.4), "ferry-prices.json": history(0.7, 0.6)}
    assert "have different prices for ferry" in crowds(OWN, files)
    later = {"ferry.json": history(0.3, 0.4), "ferry.csv": f"time,price\n{EVENING},0.5"}
    assert crowds(OWN, later) == {"ferry": 0.5}


def test_trades_of_one_second_give_their_mean_only_if_they_are_the_last(crowds):
    rows = [f"{name},{NOON},{price}" for name in ("ferry", "wall") for price in (0.03, 0.04)]
    text = "\n".join(["id,time,price", *rows, f"wall,{EVENING},0.5"])
    assert crowds(OWN, text) == {"ferry": 0.035, "wall": 0.5}


def test_a_bet_on_an_answer_is_no_price_of_its_market(crowds):
    bets = [
        {"id": "b1", "contractId": "ferry", "createdTime": 1768478400000, "probAfter": 0.3},
        {"id": "b2", "contractId": "ferry", "answerId": "x", "createdTime": 1768478500000, "probAfter": 0.9},
        {
            "id": "b3",
            "contractId": "ferry",
            "answerId": "wall",
            "createdTime": 1768478600000,
            "probAfter": 0.6,
        },
    ]
    assert crowds(OWN, {"ferry.json": bets}) == {"ferry": 0.3, "wall": 0.6}


def test_the_name_of_kalshis_download_says_which_events_short_titles_it_has(crowds):
    text = f"timestamp,Above 3,Above 4\n{NOON},34.10,1.00"
    assert "above 3 stands for markets of several" in crowds(KALSHI, text)
    files = {f"kalshi-price-history-kxrate-26{month}-hour.csv": text for month in ("jan", "mar")}
    assert crowds(KALSHI, files) == {"KXRATE-26JAN-T3": 0.341}
    assert crowds(KALSHI, f"timestamp,Above 4\n{NOON},1.00") == {"KXRATE-26FEB-T4": 0.01}
    assert crowds(KALSHI, f"timestamp,Above 4\n{NOON},0.34") == {"KXRATE-26FEB-T4": 0.34}


def test_decimal_odds_are_refused_in_a_wide_file(crowds):
    assert "is over 1, but not all are whole cents" in crowds(OWN, f"timestamp,ferry,wall\n{NOON},1.25,4.5")


def test_files_of_other_markets_are_passed_over_with_a_warning(study, run, tmp_path):
    files = {"ferry.json": history(0.3), "other.json": history(0.9), "wall.json": history()}
    for name, content in files.items():
        (tmp_path / name).write_text(json.dumps(content))
    _, output = run("score", study(OWN, lambda *_: 0.5), "--crowd", *map(tmp_path.joinpath, files), "--json")
    found = json.loads(output)
    assert found["warnings"] == {"files of --crowd name no question, such as other.json": 2}
    assert (found["crowd"]["questions"], found["prices"]["missing"]) == (1, 1)


def test_kalshis_other_markets_show_that_a_long_shots_price_is_in_cents(crowds):
    assert crowds(KALSHI, f"timestamp,Above 4,Above 9\n{NOON},0.50,99.50") == {"KXRATE-26FEB-T4": 0.005}
    assert crowds(KALSHI, f"timestamp,Above 4,volume\n{NOON},0.50,99.50") == {"KXRATE-26FEB-T4": 0.5}


def test_kalshis_heading_does_not_make_cents_of_another_publishers_odds(crowds):
    assert "is over 1, but not all are whole cents" in crowds(OWN, f"id,time,yes_price\nferry,{NOON},4.5")
    assert crowds(OWN, f"ticker,time,yes_price\nferry,{NOON},4.5") == {"ferry": 0.045}
    assert crowds(OWN, f"id,time,yes_price\nferry,{NOON},1") == {"ferry": 0.01}


def test_a_column_of_time_zones_is_asked_about_unless_it_says_utc(crowds):
    text = "id,time,TimeZone,price\nferry,2026-01-15 22:00,{},0.3"
    assert "Write the times in UTC" in crowds(OWN, text.format("America/New_York"))
    assert crowds(OWN, text.format("UTC")) == {"ferry": 0.3}


def test_a_short_title_may_be_a_number(crowds):
    questions = [OWN[0] | {"groupItemTitle": "100,000"}, OWN[1] | {"groupItemTitle": "2027"}]
    assert crowds(questions, f'time,"100,000",2027\n{NOON},0.3,0.6') == {"ferry": 0.3, "wall": 0.6}


def test_the_name_of_a_files_only_list_may_be_its_side(crowds):
    prices = history(0.97)["history"]
    assert crowds(POLYMARKET, {"500.json": {"12" * 38: prices}}) == {"500": 0.03}
    assert "list may say which side" in crowds(POLYMARKET, {"500.json": {"No": prices}})


@pytest.mark.parametrize(
    ("heading", "first", "second"),
    [
        ("order_type", "long", "short"),
        ("market_maker", "ann", "bo"),
        ("source", "1.5", "bookmaker"),
        ("leg", "N", "N"),
        ("price_side", "1", "0"),
        ("is_yes_price", "1", "0"),
        ("Username", "ann", "ann"),
    ],
)
def test_one_harmless_word_or_value_does_not_clear_a_column(crowds, heading, first, second):
    text = f"id,{heading},time,price\nferry,{first},{NOON},0.3\nferry,{second},{EVENING},0.8"
    assert "cannot be used" in crowds(OWN, text)
    assert crowds(OWN, text, "--column", f"ignore={heading}") == {"ferry": 0.8}


@pytest.mark.parametrize("heading", ["index", "Unnamed: 0", "row"])
def test_the_count_of_a_files_rows_names_no_question(crowds, heading):
    text = f"{heading},time,price\n1,{NOON},0.3\n2,{EVENING},0.4"
    assert crowds(NUMBERED, {"9.csv": text, "ids.csv": f"id,time,price\n1,{NOON},0.1"}) == {"1": 0.1}


def test_a_time_counts_before_the_local_day_beside_it(crowds):
    text = f"id,date,ts,price\nferry,2026-01-14,{NOON},0.3\nferry,2026-01-15,2026-01-16T04:00Z,0.9"
    assert crowds(OWN, text) == {"ferry": 0.3}


@pytest.mark.parametrize("heading", ["actual_close_time", "close_time"])
def test_no_price_counts_after_a_close_that_came_before_its_schedule(crowds, heading):
    times = {"scheduled_close_time": "2026-03-01", heading: "2026-01-15T15:00Z", "resolved_at": "2026-01-20"}
    text = f"id,time,price\nferry,{NOON},0.3\nferry,{EVENING},1"
    assert crowds([OWN[0] | times], text) == {"ferry": 0.3}
