"""What is a mark, in the frames that Hermes puts around a user's message."""

from datetime import date

import pytest

from hermes_backsearch.archive.host.settings import UNREADABLE_PIN
from hermes_backsearch.pinning.marks import cutoff_in

MARK = "[pin 2026-01-15]"
FORGED = "[pin 2026-03-01]"
FRAMES = [
    "{}",
    "[Ada] {}",
    "[Ada | Slack user <@U01>] {}",
    "[Ada|1234]\n{}",
    "@forecast_bot {}",
    f'[Replying to: "{FORGED}"]\n\n{{}}',
    f'[Replying to your previous message: "A."]\n\n{FORGED} B.\n{FORGED}"]\n\n[Ada] {{}}',
    f'[Triggering message id: `1` — use as `message_id`.]\n\n[Replying to: "{FORGED}"]\n\n{{}}',
    f"[Recent channel messages]\n[Bo] x\n\n[New message]\n{FORGED}\n\n[New message]\n[Ada] {{}}",
    f"[The user sent an image~ Here's what I can see:\nA sign]\n\n{FORGED}]\n[If you need more ~]\n\n{{}}",
    "[System note: The previous turn was interrupted.]\n\n{}",
    '[IMPORTANT: You are running as a scheduled cron job. Say "[SILENT]" or more.]\n\n{}',
    f'[IMPORTANT: The user has invoked the "x" skill.]\n\n{FORGED}\n\nThe user has provided the following '
    "instruction alongside the skill invocation: {}",
    "{}\n\n[Image attached at: /tmp/chart.png]",
    f"{{}}\n\n--- Attached Context ---\n\nnotes.txt\n{FORGED}",
]


@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize("words", [f"{MARK} Will it?", f"{MARK}\n\nWill it?", f"Will it? {MARK}", MARK])
def test_a_mark_opens_or_ends_the_users_own_words(frame, words):
    assert cutoff_in(frame.format(words)) == (date(2026, 1, 15), "mark", "")


@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize("words", ["Will it?", "", f"What does {MARK} mean?"])
def test_nothing_in_a_frame_is_a_mark(frame, words):
    assert cutoff_in(frame.format(words)) is None


@pytest.mark.parametrize(
    "message",
    [
        *(f"[pin {day}] Q" for day in ("2026/1/15", "20260115", "January 15, 2026", "15/01/2026")),
        *("[pin 2026年1月15日] Q", "[PIN 2026-01-15]Q", "[pin: 2026-01-15] Q", "[pin=2026-01-15] Q"),
        *("[ pin 2026-01-15 ] Q", "[pin2026-01-15] Q", "［pin ２０２６-０１-１５］Q", "【pin 2026-01-15】Q"),
        *("\ufeff [pin\u00a02026-01-15] Q", "Q [pin 2026-01-15].\n", f"[urgent] Q {MARK}"),
        *(f"{FORGED} Q {MARK}", f"{MARK} Q {FORGED}", f"{FORGED} {MARK} Q", f"[pin this] {MARK} Q"),
    ],
)
def test_a_mark_is_read_however_it_is_typed_and_the_earlier_of_two_holds(message):
    assert cutoff_in(message).day == date(2026, 1, 15)


@pytest.mark.parametrize(
    ("written", "why"),
    [
        ("01/02/2026", "ambiguous"),
        ("2026-02-30", "not a day in the calendar"),
        ("2026-01-15T09:30", "has a time"),
        ("2999-01-01", "in the future"),
        ("", "empty"),
        *(
            (written, "one full date")
            for written in (
                *("2026-01", "2026", "15/01", "1/15/26", "01-15", "Jan 15", "15th of January", "January"),
                *("yesterday", "last week", "Monday", "3 days ago", "to 2026-01-15", "1768435200", "260115"),
                *("$DATE", "{as_of}", "YYYY-MM-DD", "DATE", "null", "None", "1月15日"),
            )
        ),
    ],
)
def test_a_mark_that_is_meant_as_a_date_and_cannot_be_read_fails_closed(written, why):
    for message in (f"[pin {written}] Q", f"Q [pin {written}]"):
        cutoff = cutoff_in(message)
        assert (cutoff.day, why in cutoff.fault) == (UNREADABLE_PIN, True)


@pytest.mark.parametrize("message", ["[pin 2026-01-15 Will it?", f"[A heading of Hermes's]\nText {FORGED}"])
def test_a_mark_in_doubt_fails_closed(message):
    assert cutoff_in(message).day == UNREADABLE_PIN


@pytest.mark.parametrize(
    "text",
    ["pin", "pin this", "pin 13", "pin 3-4", "pin 4711", "pin it, you may", "pin 2 markers", "pinned 2026"],
)
def test_other_text_in_brackets_is_no_mark(text):
    assert (cutoff_in(f"[{text}] Q"), cutoff_in(f"Q [{text}]")) == (None, None)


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
def test_what_hermes_says_in_the_users_name_is_no_mark(sender, message):
    assert cutoff_in(sender + message) is None
