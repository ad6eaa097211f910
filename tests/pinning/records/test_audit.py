import hashlib

import httpx
import pytest

from helpers import CUTOFF, URL, audit, chat_request, fetch, hit, is_blocked, ledger, restart, search, turn
from hermes_backsearch.archive.ledger import sessions
from hermes_backsearch.pinning import hooks


@pytest.fixture(autouse=True)
def pinned(env):
    env(BACKSEARCH_AS_OF=CUTOFF)


def only_reason():
    restart()
    result = audit("s")
    assert not result.clean
    (reason,) = result.reasons
    return reason


def test_a_calls_row_has_everything(service):
    service["search"].respond(json={"hits": [hit(), hit("late", crawl_date="2026-02-01")]})
    hooks.subagent_start(parent_session_id="s", child_session_id="child")
    search("child", as_of="2026-03-01")
    (row,) = ledger()
    assert row.pop("time").endswith("+00:00")
    assert row.pop("seconds") >= 0
    (asked,) = row.pop("asked")
    assert asked["request"] == {"query": "Veldmark rate", "as_of": CUTOFF, "k": 5}
    assert len(row.pop("result_sha256")) == 64
    assert row.pop("settings") == {"cache": "on", "corpus": [], "blocked_domains": [], "max_lookups": None}
    digest = hashlib.sha256(b"Snippet a").hexdigest()
    assert row == {
        **{"conversation": "s", "session": "child", "parent_session": "s", "kind": "call", "pin": CUTOFF},
        **{"tool": "backsearch", "arguments": {"query": "Veldmark rate", "as_of": "2026-03-01"}},
        **{
            "requested_as_of": "2026-03-01",
            "as_of": CUTOFF,
            "outcome": "ok",
            "partial": False,
            "failures": [],
        },
        **{
            "turn": None,
            "request": row["answered"][0],
            "answered": [row["request"]],
            "pages_read": 0,
            "billed_fetches": 0,
            "replay_of": None,
            "refused_key": None,
        },
        **{"billed": 1, "lookups": 1, "from_store": False},
        "delivered": [{"url": URL, "crawl_date": "2026-01-10T08:00:00Z", "text_sha256": digest}],
        "withheld": [{"url": "https://example.com/late", "crawl_date": "2026-02-01", "why": "late"}],
    }
    restart()
    assert audit("child").session == "s"


def test_the_models_own_mistakes_are_reported_and_do_not_spoil(archive, env):
    env(BACKSEARCH_MAX_LOOKUPS=1, BACKSEARCH_ALLOW_TOOLS="calc*")
    archive.ignores_as_of = True
    with turn():
        search(read_top="x")
        search(query="((")
        fetch()
        search(as_of="2026-06-01")
        search()
        for name in ("terminal", "calculator", "backsearch"):
            is_blocked(name)
    result = audit("s")
    assert (result.clean, result.reasons, result.cutoffs) == (True, [], [CUTOFF])
    assert (result.calls, result.billed_requests, result.clamped_dates) == (5, 1, 1)
    assert (result.newest_crawl_date, result.withheld) == ("2026-01-14", {"late": 2})
    assert (result.blocked_tools, result.admitted_tools) == ({"terminal": 1}, {"calculator": 1})
    assert result.failures == {
        "invalid_arguments": 1,
        "request_rejected": 1,
        "no_capture": 1,
        "budget_spent": 1,
    }


@pytest.mark.parametrize(
    ("response", "variables", "why"),
    [
        (httpx.Response(401), {}, "key_rejected"),
        (httpx.Response(402), {}, "balance_exhausted"),
        (httpx.Response(404), {}, "request_rejected"),
        (httpx.Response(429, headers={"retry-after": "999"}), {}, "rate_limited"),
        (httpx.Response(504), {}, "unavailable"),
        (httpx.Response(200), {}, "bad_response"),
        (httpx.Response(200, json={"hits": [hit()], "degraded": True}), {}, "partial"),
        (
            httpx.Response(200, json={"hits": [hit(corpus="cc_web")]}),
            {"BACKSEARCH_CORPUS": "CC_NEWS"},
            "corpus",
        ),
    ],
)
def test_going_short_of_evidence_spoils(service, env, response, variables, why):
    env(**variables)
    service["search"].mock(response)
    with turn():
        search()
    assert why in audit("s").reasons[0]


def test_running_out_of_memory_spoils_and_is_not_blamed_on_the_archive(monkeypatch):
    def exhausted(*_):
        raise MemoryError

    monkeypatch.setattr("hermes_backsearch.tools.search", exhausted)
    with turn():
        assert search()["code"] == "out_of_threads"
    assert "out_of_threads" in only_reason()


def test_an_outage_in_read_top_spoils(service):
    service["search"].respond(json={"hits": [hit()]})
    service["fetch"].respond(503, headers={"retry-after": "999"})
    with turn():
        assert search(read_top=1)["success"]
    assert "unavailable" in only_reason()


@pytest.mark.parametrize(
    ("name", "value"), [("OPENREWARD_API_KEY", None), ("BACKSEARCH_AS_OF", ""), ("BACKSEARCH_CACHE", "x")]
)
def test_a_bad_setup_spoils_a_turn_that_called_nothing(env, name, value):
    env(**{name: value})
    with turn():
        pass
    assert name in only_reason()


def test_an_unknown_session_is_not_clean():
    assert "nothing is recorded" in only_reason()


def test_an_unpinned_conversation_is_not_clean(archive, env):
    env(BACKSEARCH_AS_OF=None)
    with turn():
        search()
    assert "not pinned" in only_reason()


def test_calls_alone_do_not_show_a_pin(archive):
    search()
    assert "no turn" in only_reason()


def test_a_turn_without_an_end_spoils():
    hooks.pre_llm_call(session_id="s")
    assert "end was not recorded" in only_reason()


@pytest.mark.parametrize("between_turns", [restart, list], ids=["resumed", "one process"])
@pytest.mark.parametrize("pins", [(CUTOFF, CUTOFF), (None, CUTOFF), (CUTOFF, None), (CUTOFF, None, CUTOFF)])
def test_every_turn_must_be_pinned(env, pins, between_turns):
    for number, pin in enumerate(pins):
        env(BACKSEARCH_AS_OF=pin)
        with turn(first=number == 0):
            pass
        between_turns()
    # A later turn that is given no cutoff keeps the one that it had.
    assert audit("s").reasons == ([] if pins[0] else ["part of the conversation ran without a pin"])


def test_moving_a_pin_back_past_delivered_evidence_spoils(archive):
    for day in ("2026-01-13", CUTOFF, "2026-01-14", "2026-01-13"):
        assert audit("s").clean or not ledger()
        sessions.pin("s", day)
        with turn():
            search()
    assert "moved back" in only_reason()


def test_an_answer_that_no_pinned_request_produced_spoils(caplog):
    hooks.pre_llm_call(session_id="s")
    hooks.post_llm_call(session_id="s")
    hooks.on_session_end(session_id="s", completed=True)
    assert "bypassed" in audit("s").reasons[0]
    assert "bypassed" in caplog.text


@pytest.mark.parametrize("leak", ["today's date", "a stored memory"])
def test_a_reworded_prompt_that_still_leaks_spoils(tmp_path, caplog, leak):
    (tmp_path / "memories").mkdir()
    (tmp_path / "memories/USER.md").write_text("Likes tea.\n§\nKnows that the bank\ncut its rate.", "utf-8")
    prompts = {
        "today's date": f"Now: {max(hooks.context.todays()):%d %b %Y}",
        "a stored memory": "Knows that the bank cut its rate.",
    }
    with turn():
        hooks.llm_request(request=chat_request(prompts[leak]), session_id="s")
    assert leak in only_reason()
    assert leak in caplog.text


def test_a_turn_that_sent_nothing_through_the_pin_is_noticed_when_the_next_starts():
    hooks.pre_llm_call(session_id="s")
    with turn(first=False):
        pass
    assert "the pin did not hold: a request to the model bypassed it" in audit("s").reasons


def test_a_subagents_later_pin_does_not_beat_its_parents(archive):
    sessions.pin("s", "2026-01-12")
    sessions.pin("child", "2026-01-14")
    hooks.subagent_start(parent_session_id="s", child_session_id="child")
    assert search("child")["as_of"] == "2026-01-12"


def test_a_subagents_evidence_counts_when_the_pin_moves_back(archive):
    with turn():
        hooks.subagent_start(parent_session_id="s", child_session_id="child")
        search("child")
    sessions.pin("s", "2026-01-10")
    with turn(first=False):
        pass
    assert "moved back" in only_reason()
