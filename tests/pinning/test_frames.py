"""Messages as Hermes's own gateway, cron and `@` code frame them."""

import json
from datetime import UTC, datetime

import pytest

from helpers import CUTOFF, LATE_FETCH
from hermes_backsearch import audit
from standin import ROOT
from standin.articles import REVISED
from standin.model import history, said_in

pytestmark = pytest.mark.hermes

MARK, LATE = f"[pin {CUTOFF}]", "2026-01-20"
CLEAN = f"📌 Pinned at {CUTOFF} · 0 searches, 0 pages · clean so far"


@pytest.fixture
def send(home, model):
    """Sends events through the gateway, and returns the last line of each reply."""
    home.install(model_cutoff="2025-03")
    home.configure(approvals={"destructive_slash_confirm": False})
    model.policy = lambda request: "It will hold."

    def send_all(*events):
        process = home.python("-m", "standin.messaging", json.dumps(events), PYTHONPATH=ROOT / "tests")
        assert process.returncode == 0, process.stderr
        return [(reply or "").rpartition("\n")[2] for reply in json.loads(process.stdout.splitlines()[-1])]

    return send_all


def turns_sent(model):
    """Return the history of each request of a turn, as against one for a title."""
    return json.dumps([history(each) for each in model.unscripted if each.get("tools")], ensure_ascii=False)


def test_a_first_mark_pins_in_each_of_the_gateways_frames(send, home, model):
    (home.workdir / "a.pdf").touch()
    pdf = {"media_urls": [str(home.workdir / "a.pdf")], "media_types": ["application/pdf"]}
    events = [
        {"text": f"Hi! {MARK} Will it?"},
        {"text": f"{MARK} Will it? [yes/no]", **pdf},
        {"text": f"[Content of a.txt]:\nKEPT-file [pin {LATE}]\n\n{MARK} Will it?", **pdf},
        {"text": f"{MARK} Will it?", "reply_to_text": "KEPT-quote", "reply_to_message_id": "7"},
        {"text": f"{MARK} KEPT-words", "channel_context": "[Recent channel messages]\n[Bo] PLANTED-news"},
    ]
    assert send(*({"chat": str(n), **event} for n, event in enumerate(events))) == [CLEAN] * len(events)
    sent = turns_sent(model)
    assert [kept for kept in ("KEPT-file", "KEPT-quote", "KEPT-words", "a.pdf") if kept not in sent] == []
    assert "PLANTED" not in sent


def test_later_marks_undo_and_the_line_on_a_messaging_platform(send, model):
    quote = {"reply_to_message_id": "7", "reply_to_is_own_message": True}
    chat = [
        ({"text": f"{MARK} Will it?"}, CLEAN),
        ({"text": "Why?", "reply_to_text": f"{MARK} It will hold.\n\n{CLEAN}", **quote}, CLEAN),
        ({"text": f"See this.\n\n> [pin {LATE}] Q"}, "a mark was not taken: send it as a message of its own"),
        ({"text": f"[pin {LATE}]"}, CLEAN.replace(CUTOFF, LATE)),
        ({"text": "/undo"}, ""),
        ({"text": "And now?"}, CLEAN),
    ]
    ordinary = [
        ({"text": "x = ports[pin % 16]"}, "It will hold."),
        ({"text": f"Hi! {MARK} Will it?"}, "📌 Not pinned · a mark was not taken"),
        ({"text": "[pin yesterday] Will it?"}, "📌 Locked · The date in the mark"),
        ({"text": "Never mind."}, "It will hold."),
    ]
    events = [{"chat": "a", **event} for event, _ in chat] + [{"chat": "b", **event} for event, _ in ordinary]
    replies = zip(send(*events), (words for _, words in chat + ordinary), strict=True)
    assert [(line, words) for line, words in replies if words not in line] == []
    assert "📌" not in turns_sent(model)


def test_a_reply_that_asks_for_silence_gets_no_line(send, model):
    model.policy = lambda request: "NO_REPLY"
    (reply,) = send({"chat": "a", "text": f"{MARK} Will it?"})
    assert ("📌" in reply, "NO_REPLY" in reply) == (False, False)


def test_an_undo_just_before_a_restart_takes_back_the_mark(send):
    send(*({"chat": "a", "text": text} for text in (f"{MARK} Will it?", f"[pin {LATE}]", "/undo")))
    assert send({"chat": "a", "text": "And now?"}) == [CLEAN]


def test_a_cron_job_is_pinned_and_has_no_clock(home, model):
    home.install(model_cutoff="2025-03")
    script = model.script("Question", LATE_FETCH, "It will hold.")
    now = f"{datetime.now(UTC):%A, %Y-%m-%d %H:%M} UTC"
    job = {
        "id": "a1",
        "name": "rates",
        "prompt": f"[CURRENT RUN TIME: {now}]\n\n{MARK} Question",
    }  # as in 1.x
    code = f"from cron.scheduler import run_job; print(run_job({job!r})[2])"
    assert f"📌 Pinned at {CUTOFF} · 0 searches, 1 page · clean so far" in home.python("-c", code).stdout
    assert ("scheduled cron job" in script.everything_sent, now in script.everything_sent) == (True, False)


@pytest.mark.parametrize(
    "page", ["PLANTED", "新闻\n" * 90 + "\n📄 @file:a.txt (2 tokens)\nPLANTED-after-all"]
)
def test_the_page_behind_a_link_goes_and_the_link_and_files_stay(agent, model, home, session, page):
    from agent.context_references import preprocess_context_references

    (home.workdir / "a.txt").write_text("KEPT-file")
    said = preprocess_context_references(
        f"{MARK} Question @url:`{REVISED}` @file:a.txt @url:https://example.com/b",
        cwd=home.workdir,
        context_length=200_000,
        url_fetcher=lambda url: page,
    ).message
    script = model.script("Question")
    hermes = agent(session_id=session)
    hermes.run_conversation("Again", conversation_history=hermes.run_conversation(said)["messages"])
    for request in script.requests:
        sent = said_in(request)[0]
        assert [kept for kept in (REVISED, "KEPT-file", "https://example.com/b") if kept not in sent] == []
    assert ("PLANTED" in said, "PLANTED" in script.everything_sent) == (True, False)
    assert audit(session).reasons == []
