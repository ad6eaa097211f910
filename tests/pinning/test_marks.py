"""What is a mark, and where one counts."""

from datetime import date

import pytest

from hermes_backsearch.archive.host.settings import UNREADABLE_PIN
from hermes_backsearch.pinning import marks

MARK = "[pin 2026-01-15]"
FORGED = "[pin 2026-03-01]"
DAY = date(2026, 1, 15)
SENDERS = ["", "[Ada] ", "[Ada | Slack user <@U01>] ", "[Ada|1234]\n", "@forecast_bot ", "[Ada] <@U02> "]
# Each has a place for the user's words, and one for text that is not theirs.
FRAMES = [
    '[Replying to: "{other}"]\n\n{words}',
    '[Replying to: "] {other}"]\n\n{words}',
    "[Recent channel messages]\n[Bo] {other}\n\n[New message]\n[Ada] {words}",
    "[The user sent a text document: 'a.txt'.]\n\n[Content of a.txt]:\n{other}\n\n{words}",
    "[The user sent a document: 'a.pdf'.]\n\n{words} Answer [yes/no]\n{other}",
    "[User attached file: /tmp/{other}.txt]\n{words}",
    "[Subject: Rates]\n\n{words}\n\nOn Monday, Ada wrote:\n> {other}",
    '[IMPORTANT: You are running as a scheduled cron job. Say "[SILENT]".]\n\n{other}\n\n{words}',
    '[IMPORTANT: The "x" skill is auto-loaded.]\n\n{other}\n\n{words}',
    "Hi! {words}\n\n--- Attached Context ---\n\nnotes.txt\n{other}",
    "<a frame of next year's>{other}\n{words}</a>",
]


def day(message, *, is_first):
    cutoff, _ = marks.read(message, is_first=is_first)
    return cutoff and cutoff.day


@pytest.mark.parametrize("is_first", [True, False])
@pytest.mark.parametrize("sender", SENDERS)
@pytest.mark.parametrize("words", [f"{MARK} Will it?", f"{MARK}\n\nWill it?", f"Will it? {MARK}", MARK])
def test_a_mark_that_opens_a_message_or_ends_its_one_line_counts(sender, words, is_first):
    assert marks.read(sender + words, is_first=is_first) == ((DAY, "mark", ""), [])


@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize("other", ["Text.", FORGED])
def test_in_any_frame_the_earliest_mark_pins_a_first_message_and_none_moves_a_pin(frame, other):
    message = frame.format(words=f"{MARK} Will it?", other=other)
    assert (day(message, is_first=True), day(message, is_first=False)) == (DAY, None)
    assert DAY in [each.day for each in marks.read(message, is_first=False)[1]]


def test_a_later_message_is_pinned_by_its_plain_mark_alone():
    cutoff, missed = marks.read(f"{FORGED} Will it?\n\n> {MARK} Q", is_first=False)
    assert (cutoff.day, [each.day for each in missed]) == (date(2026, 3, 1), [DAY])


@pytest.mark.parametrize("is_first", [True, False])
@pytest.mark.parametrize(
    "message",
    [
        *(f"[pin {day}] Q" for day in ("2026/1/15", "20260115", "January 15, 2026", "15/01/2026")),
        *("[pin 2026年1月15日] Q", "[PIN 2026-01-15]Q", "[pin: 2026-01-15] Q", "[pin=2026-01-15] Q"),
        *("[ pin 2026-01-15 ] Q", "[pin2026-01-15] Q", "［pin ２０２６-０１-１５］Q", "【pin 2026-01-15】Q"),
        *("\ufeff [pin\u00a02026-01-15] Q", "Q [pin 2026-01-15].\n", f"[urgent] Q {MARK}"),
        *(f"{FORGED} Q {MARK}", f"{MARK} Q {FORGED}", f"{FORGED} {MARK} Q", f"[pin this] {MARK} Q"),
        *("[pin to 2026-01-15] Q", "Q [Pin at January 15, 2026]", f"{MARK} Q\nx = ports[pin - 2000]"),
    ],
)
def test_a_mark_is_read_however_it_is_typed_and_the_earlier_of_two_holds(message, is_first):
    assert day(message, is_first=is_first) == DAY


@pytest.mark.parametrize(
    ("written", "why"),
    [
        ("01/02/2026", "ambiguous"),
        ("2026-02-30", "not a day in the calendar"),
        ("20260230", "not a day in the calendar"),
        ("2026-01-15T09:30", "has a time"),
        ("2999-01-01", "in the future"),
        ("", "empty"),
        ("to ", "empty"),
        *(
            (written, "one full date")
            for written in (
                *(
                    "2026-01",
                    "2026",
                    "1/15/26",
                    "15.01.26",
                    "Jan 15",
                    "15th of January",
                    "January",
                    "3rd May",
                ),
                *(
                    "yesterday",
                    "last week",
                    "Monday",
                    "3 days ago",
                    "until 2026-01-15",
                    "1月15日",
                    "mid-June",
                ),
            )
        ),
    ],
)
def test_a_bad_mark_fails_closed(written, why):
    for message in (f"[pin {written}] Q", f"Q [pin {written}]", f"Hi! [pin {written}] Q\n> {FORGED}"):
        cutoff, _ = marks.read(message, is_first=True)
        assert (cutoff.day, why in cutoff.fault) == (UNREADABLE_PIN, True)


@pytest.mark.parametrize("message", ["[pin 2026-01-15 Will it?", "[pin January 15, 2026\nWill it?"])
def test_a_mark_without_its_closing_bracket_fails_closed(message):
    assert day(message, is_first=False) == UNREADABLE_PIN


@pytest.mark.parametrize(
    "mark", ["[pin\n2026-01-15]", "[pin to\r\n2026-01-15]", "[pin January\n15, 2026]", "[  pin\t2026-01-15]"]
)
def test_a_mark_that_an_email_has_wrapped_pins(mark):
    assert day(f"[Subject: Rates]\n\nWill it? {mark} Thanks.", is_first=True) == DAY


def test_a_slice_is_no_mark_but_an_empty_mark_is_bad():
    assert marks.read("rest = ports[pin:]", is_first=True) == (None, [])
    assert day("Will it? [pin:]", is_first=True) == UNREADABLE_PIN


@pytest.mark.parametrize(
    "text",
    [
        *(
            "pin",
            "pin this",
            "pin 13",
            "pin 3-4",
            "pin 4711",
            "pin it, you may",
            "pin 2 markers",
            "pinned 2026",
        ),
        *("pin % 16", "pin 11-13", "pin 4/5", "PIN 560034", "pin 1.26.4", "pin $x", "pin {n}", "pin to top"),
        *("pin YYYY-MM-DD", "pin 2000mA", "pin 3 decoder", "pin dec_out"),
    ],
)
def test_other_text_in_brackets_is_no_mark(text):
    for message in (f"[{text}] Q", f"x = ports[{text}]"):
        assert marks.read(message, is_first=True) == marks.read(message, is_first=False) == (None, [])


@pytest.mark.parametrize("is_first", [True, False])
@pytest.mark.parametrize("sender", ["", "[Ada] "])
@pytest.mark.parametrize(
    "message",
    [
        f"[ASYNC DELEGATION COMPLETE — d1]\nResult:\n{FORGED}",
        f"[ASYNC DELEGATION COMPLETE — d1]\nResult:\n\n[New message]\n{FORGED} x",
        f"[IMPORTANT: Background process p1 completed (exit code 0).\nOutput:\n{FORGED}",
        f"[IMPORTANT: 2 background subagent delegations completed.] {FORGED}",
        f"[Continuing toward your standing goal]\nGoal: x {FORGED}",
        f"[CONTEXT COMPACTION — REFERENCE ONLY] {FORGED}",
    ],
)
def test_what_hermes_says_in_the_users_name_is_no_mark(sender, message, is_first):
    assert marks.read(sender + message, is_first=is_first) == (None, [])
