"""Which cutoff a conversation has from turn to turn, and what /backsearch says of it, without Hermes."""

import shutil
from types import SimpleNamespace

import pytest

import hermes_backsearch
from helpers import CUTOFF, URL, audit, chat_request, hit, is_blocked, page, restart, search, turn
from hermes_backsearch.archive.host import hermes
from hermes_backsearch.archive.ledger import pins, sessions
from hermes_backsearch.pinning import context, display, hooks, marks
from hermes_backsearch.pinning.records.audit import audit_session

EARLY, LATE = "2026-01-10", "2026-01-20"
SUMMARY = "[CONTEXT COMPACTION] A summary."


def day_of_turn(said="Q", session="s", first=False):
    """Run a turn, and return the day that a search for a far later one was given, or its error."""
    with turn(session, first=first, said=said):
        result = search(session, as_of="2026-06-01")
    return result.get("as_of") or result["error"]


@pytest.fixture
def register(monkeypatch):
    """Registers the plugin with a context that has these further names, and returns /backsearch."""
    monkeypatch.setattr(hermes, "has_one_gateway", False)

    def with_names(**more):
        commands = {}
        ignored = ("register_hook", "register_middleware", "register_tool", "register_cli_command")
        ctx = SimpleNamespace(**dict.fromkeys(ignored, lambda *_, **__: None), **more)
        ctx.register_command = lambda name, handler, description: commands.update({name: handler})
        hermes_backsearch.register(ctx)
        return commands["backsearch"]

    return with_names


@pytest.fixture
def current_host(register):
    return register(session_surface=lambda: "cli")


@pytest.mark.parametrize("between_turns", [restart, list], ids=["resumed", "one process"])
def test_a_mark_lasts_and_a_later_one_moves_it(archive, run, between_turns):
    days = [day_of_turn(f"[pin {CUTOFF}] Q", first=True)]
    for said in ("Q", f"Q [pin {LATE}]", "Q"):
        between_turns()
        days.append(day_of_turn(said))
    assert days == [each["cutoff"] for each in audit().turns] == [CUTOFF, CUTOFF, LATE, LATE]
    code, output = run("audit")
    lines = [" ".join(line.split()) for line in output.splitlines()]
    assert code == 0
    assert {f"turns 1 to 2 {CUTOFF}, from a mark", f"turns 3 to 4 {LATE}, from a mark"} <= set(lines)


@pytest.mark.parametrize(("first", "code"), [("Q", "partly_unpinned"), (f"[pin {LATE}] Q", "pin_moved_back")])
def test_a_mark_cannot_undo_what_was_seen(archive, first, code):
    day_of_turn(first, first=True)
    assert day_of_turn(f"[pin {EARLY}] Q") == EARLY
    assert audit().reason_codes[0] == code


@pytest.mark.parametrize(("given", "used"), [(EARLY, EARLY), (LATE, CUTOFF)])
@pytest.mark.parametrize("how", ["setting", "pin()"])
def test_the_earlier_of_a_mark_and_another_cutoff_holds_on_a_resume_too(archive, env, how, given, used):
    env(BACKSEARCH_AS_OF=given) if how == "setting" else sessions.pin("s", given)
    assert day_of_turn(f"[pin {CUTOFF}] Q", first=True) == used
    restart()
    env(BACKSEARCH_AS_OF=None)
    assert day_of_turn() == used
    assert day_of_turn(f"[pin {LATE}] Q") == LATE


def test_a_resume_keeps_the_cutoff_of_pin_under_the_same_later_setting(archive, env):
    env(BACKSEARCH_AS_OF=LATE)
    sessions.pin("s", EARLY)
    day_of_turn(first=True)
    restart()
    assert day_of_turn() == EARLY
    env(BACKSEARCH_AS_OF=CUTOFF)
    assert day_of_turn() == CUTOFF


def test_a_resume_keeps_the_cutoff_without_the_store_and_the_audit_follows_it(archive, env, run, tmp_path):
    env(BACKSEARCH_AS_OF=CUTOFF, BACKSEARCH_STORE=tmp_path / "astray.sqlite", BACKSEARCH_CACHE="off")
    day_of_turn(first=True)
    restart()
    env(BACKSEARCH_AS_OF=None, BACKSEARCH_STORE=None, BACKSEARCH_CACHE=None)
    output = " ".join(run("audit", "s")[1].split())
    assert output.startswith("CLEAN s ")
    assert f"store {tmp_path}/astray.sqlite cache off" in output
    assert day_of_turn() == CUTOFF
    assert run("audit", "s")[1].startswith("SPOILED")


def test_a_conversation_from_before_the_pin_files_keeps_its_cutoff(archive, env, tmp_path):
    env(BACKSEARCH_AS_OF=CUTOFF)
    day_of_turn(first=True)
    restart()
    env(BACKSEARCH_AS_OF=None)
    shutil.rmtree(tmp_path / "plugin-data/backsearch/pins")
    assert (day_of_turn(), audit().clean) == (CUTOFF, True)


@pytest.mark.parametrize(("platform", "is_pinned"), [("cli", False), ("", True)])
def test_an_empty_history_is_an_undo_of_the_first_mark_unless_a_program_sent_it(platform, is_pinned):
    for said in (f"[pin {CUTOFF}] Q", "Q"):
        hooks.pre_llm_call(said, session_id="s", platform=platform)
    assert is_blocked("terminal") == is_pinned
    assert ("partly_unpinned" in audit().reason_codes) != is_pinned


def test_a_new_run_under_an_old_id_has_only_the_cutoff_that_it_is_given(archive):
    day_of_turn(f"[pin {CUTOFF}] Q", first=True)
    for first in (True, False):
        restart()
        assert day_of_turn(first=first) == "2026-06-01"
    assert not audit().clean


@pytest.mark.parametrize("between_turns", [restart, list], ids=["resumed", "one process"])
def test_a_bad_mark_locks_a_pinned_chat_until_the_next_mark(archive, between_turns):
    day_of_turn(f"[pin {EARLY}] Q", first=True)
    for said in ("[pin 01/02/2026] Q", "Q"):
        assert "ambiguous" in day_of_turn(said)
        assert "ambiguous" in display.with_line(None, "A.", session_id="s")
        assert (is_blocked("terminal"), len(archive.requests), audit().clean) == (True, 1, False)
        between_turns()
    assert day_of_turn(f"[pin {CUTOFF}] Q") == CUTOFF


@pytest.mark.parametrize("between_turns", [restart, list], ids=["resumed", "one process"])
@pytest.mark.parametrize("first", [True, False])
def test_a_bad_mark_locks_one_turn_of_an_ordinary_chat(archive, between_turns, first):
    for is_first in (first, False):
        assert "ambiguous" in day_of_turn("[pin 01/02/2026] Q", first=is_first)
        assert is_blocked("terminal")
    between_turns()
    assert (day_of_turn(), is_blocked("terminal"), audit().clean) == ("2026-06-01", False, False)
    assert display.with_line(None, "A.", "telegram", session_id="s") is None


def day_after(history, said="Q"):
    """Begin a turn after these messages of the user's, and return its cutoff."""
    messages = [{"role": "user", "content": text} for text in (*history, said)]
    hooks.pre_llm_call(said, messages, is_first_turn=not history, session_id="s")
    return audit().turns[-1]["cutoff"]


def test_each_undo_takes_back_the_mark_of_the_turn_that_it_removes():
    said = [f"[pin {CUTOFF}] Q", "Go", f"[pin {LATE}]", "Go", f"[pin {EARLY}]"]
    assert [day_after(said[:n], said[n]) for n in range(5)] == [CUTOFF, CUTOFF, LATE, LATE, EARLY]
    assert [day_after(said[:n]) for n in (5, 4, 3, 2)] == [EARLY, LATE, LATE, CUTOFF]
    restart()
    assert day_after([*said[:2], "Q", "Go"]) == CUTOFF


def test_an_undo_that_hermes_confirms_is_seen_in_a_history_that_it_has_reworded(monkeypatch):
    day_after([], f"[pin {CUTOFF}] Q")
    day_after([f"[pin {CUTOFF}] Q"], f"[pin {LATE}]")
    restart()
    monkeypatch.setattr(context, "session_record", lambda session_id: {"rewind_count": 1})
    assert day_after([f"[pin {CUTOFF}] Q [screenshot]"]) == CUTOFF


@pytest.mark.parametrize("left", [["Go"], [f"[pin {LATE}] Q", SUMMARY, "Go"]])
def test_a_history_that_was_trimmed_or_compressed_is_no_undo(left):
    said = [f"[pin {LATE}] Q", "Go", f"[pin {EARLY}]"]
    for n in range(3):
        day_after(said[:n], said[n])
    assert day_after(left) == EARLY


@pytest.fixture
def undo(monkeypatch):
    """Has Hermes's record of the session count one more /undo."""
    record = {"rewind_count": 0}
    monkeypatch.setattr(context, "session_record", lambda session_id: record)
    return lambda: record.update(rewind_count=record["rewind_count"] + 1)


def test_a_mark_that_is_sent_again_after_an_undo_holds(undo):
    said = [f"[pin {LATE}] Q", "Go", f"[pin {EARLY}] Typo"]
    for n in range(3):
        day_after(said[:n], said[n])
    undo()
    assert day_after(said[:1], f"[pin {EARLY}] Q") == day_after([said[0], f"[pin {EARLY}] Q"]) == EARLY


@pytest.mark.parametrize("between_turns", [restart, list], ids=["resumed", "one process"])
@pytest.mark.parametrize("has_gone_on", [False, True])
@pytest.mark.parametrize("left", [[SUMMARY], [SUMMARY, "Go"], [f"[pin {LATE}] Q", SUMMARY, "Go"]])
def test_an_undo_that_may_have_removed_a_mark_from_before_a_compression_locks(
    undo, between_turns, has_gone_on, left
):
    said = [f"[pin {LATE}] Q", f"[pin {CUTOFF}]", "Go", f"[pin {LATE}]"]
    for n in range(4):
        day_after(said[:n], said[n])
    if has_gone_on:
        assert day_after([*left, said[-1]]) == LATE
    undo()
    for history in (left, [*left, "Q"]):
        between_turns()
        assert (day_after(history), is_blocked("terminal")) == ("unreadable", True)
    assert day_after([*left, "Q", "Q"], f"[pin {CUTOFF}]") == CUTOFF


@pytest.mark.parametrize("left", [[SUMMARY, "Go"], [SUMMARY, f"[pin {LATE}]"]], ids=["summarised", "kept"])
def test_an_undo_of_another_turn_leaves_a_mark_from_before_a_compression(undo, left):
    said = [f"[pin {CUTOFF}] Q", f"[pin {LATE}]", "Go"]
    for n in range(3):
        day_after(said[:n], said[n])
    for history in (said[:2], left):
        assert day_after(history) == LATE
        undo()
        restart()
        assert day_after(history) == LATE


def test_an_undo_of_a_mark_that_hermes_had_joined_to_its_summary_locks(undo):
    day_after([], f"[pin {CUTOFF}] Q")
    day_after([f"[pin {CUTOFF}] Q"], f"[pin {LATE}]")
    assert day_after([f"{SUMMARY}\n\n[pin {LATE}]"]) == LATE
    undo()
    assert day_after([SUMMARY]) == "unreadable"


@pytest.mark.parametrize("has_room_for_a_flag", [True, False])
def test_a_turn_that_a_full_disk_lost_whole_spoils_once_anything_is_written(
    archive, monkeypatch, run, tmp_path, has_room_for_a_flag
):
    resource = pytest.importorskip("resource")
    day_of_turn(f"[pin {LATE}] Q", first=True)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    if not has_room_for_a_flag:
        monkeypatch.setattr(pins, "lost_turn_flag", lambda *_: tmp_path / "no such folder/flag")
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        said = day_of_turn(f"[pin {CUTOFF}] Q"), display.with_line(None, "A.", session_id="s")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert ("cannot be used" in said[0], "spoiled" in said[1]) == (True, True)
    if not has_room_for_a_flag:
        search("another")
    restart()
    assert "store_failed" in audit().reason_codes
    assert run("export", tmp_path / "all.sqlite")[0] == run("export", tmp_path / "one.sqlite", "s")[0] == 0
    assert "rows 0" in run("export", tmp_path / "all.sqlite")[1]
    day_of_turn()
    assert run("export", tmp_path / "copy.sqlite")[0] == 0
    shutil.rmtree(tmp_path / "plugin-data/backsearch/pins")
    for name in ("all.sqlite", "one.sqlite", "copy.sqlite"):
        assert "store_failed" in audit_session(str(tmp_path / name), "s").reason_codes


def test_a_mark_that_could_not_be_written_outlasts_the_file_that_lacks_it(archive, tmp_path):
    day_of_turn(f"[pin {LATE}] Q", first=True)
    (file,) = (tmp_path / "plugin-data/backsearch/pins").iterdir()
    file.with_suffix(".new").mkdir()
    assert day_of_turn(f"[pin {CUTOFF}] Q") == day_of_turn() == CUTOFF


def test_a_bad_setting_locks_only_while_it_stands(archive, env):
    day_of_turn(f"[pin {CUTOFF}] Q", first=True)
    env(BACKSEARCH_AS_OF="")
    assert "empty" in day_of_turn()
    env(BACKSEARCH_AS_OF=None)
    assert day_of_turn() == CUTOFF


def test_a_damaged_pin_file_fails_closed(archive, tmp_path):
    day_of_turn(f"[pin {CUTOFF}] Q", first=True)
    restart()
    (file,) = (tmp_path / "plugin-data/backsearch/pins").iterdir()
    file.write_text("{")
    assert "could not be carried over" in day_of_turn()
    assert day_of_turn(f"[pin {CUTOFF}] Q") == day_of_turn() == CUTOFF


def test_a_pin_that_cannot_be_stored_holds_but_spoils(archive, tmp_path):
    (tmp_path / "plugin-data/backsearch").mkdir(parents=True)
    (tmp_path / "plugin-data/backsearch/pins").touch()
    assert day_of_turn(f"[pin {CUTOFF}] Q", first=True) == day_of_turn() == CUTOFF
    assert audit().reason_codes == ["pin_not_kept"]


@pytest.mark.parametrize("was_reused", [False, True])
def test_a_marked_history_under_an_unknown_id_fails_closed(archive, was_reused):
    if was_reused:  # another chat, with no pin, has taken this one's id
        day_of_turn(f"[pin {CUTOFF}] Q", first=True)
        restart()
        day_of_turn(first=True)
    history = [{"role": "user", "content": f"[pin {CUTOFF}] Q"}, {"role": "user", "content": "More"}]
    hooks.pre_llm_call("More", history, is_first_turn=False, session_id="s")
    assert ("could not be carried over" in search()["error"], is_blocked("terminal")) == (True, True)


@pytest.mark.parametrize("has_had_a_pin", [True, False])
def test_hermess_records_that_cannot_be_read_lock_only_a_profile_with_pins(monkeypatch, has_had_a_pin):
    def unreadable(session_id):
        raise OSError

    with turn("earlier", said=f"[pin {CUTOFF}] Q" if has_had_a_pin else "Q"):
        monkeypatch.setattr(context, "session_record", unreadable)
    with turn(first=False):
        assert is_blocked("terminal") == has_had_a_pin
    for first in (True, False):  # a chat that began in this process needs no records
        with turn("ordinary", first=first):
            assert not is_blocked("terminal", session_id="ordinary")


def test_a_fault_while_a_mark_is_read_fails_closed(monkeypatch):
    monkeypatch.setattr(marks, "read", lambda *_, **__: 1 / 0)
    with turn(said=f"[pin {CUTOFF}] Q"):
        assert is_blocked("terminal")
    assert "plugin_fault" in audit().reason_codes


def test_a_resumed_request_is_pinned_even_if_hermes_skips_the_hook(archive):
    day_of_turn(f"[pin {CUTOFF}] Q", first=True)
    restart()
    assert f"treat {CUTOFF} as today" in str(hooks.llm_request(chat_request(), session_id="s"))
    assert not audit().clean


@pytest.mark.parametrize(("said", "is_locked"), [(f"[pin {CUTOFF}] Q", True), ("Q", False)])
def test_a_first_mark_that_hermes_never_announced_fails_closed(said, is_locked):
    hooks.llm_request(chat_request(said=said), session_id="s")
    assert is_blocked("terminal") == is_locked


@pytest.mark.parametrize(
    ("agent", "is_told"),
    [
        (SimpleNamespace(session_id="s", max_iterations=2), True),
        (SimpleNamespace(session_id="another", max_iterations=2), False),
        (SimpleNamespace(session_id="s", max_iterations=None), False),
        (None, False),
    ],
)
def test_only_the_sessions_own_agent_says_which_request_is_the_last(agent, is_told):
    with turn(said=f"[pin {CUTOFF}] Q"):
        sent = hooks.llm_request(chat_request(said=f"[pin {CUTOFF}] Q"), session_id="s", api_call_count=2)
    assert ("no calls left" in str(sent), audit().reasons) == (is_told, [])


def test_a_mark_beside_an_image_is_read():
    parts = [
        {"type": "image_url", "image_url": {"url": "data:,"}},
        {"type": "text", "text": f"[pin {CUTOFF}]"},
    ]
    with turn(said=parts):
        pass
    assert (audit().cutoffs, audit().clean) == ([CUTOFF], True)


def test_a_subagent_that_was_not_announced_inherits_and_its_goal_is_no_mark(archive):
    with turn(said=f"[pin {CUTOFF}] Q"):
        hooks.pre_llm_call(
            f"[pin {EARLY}] Go", session_id="child", platform="subagent", parent_session_id="s"
        )
        assert search("child", as_of=LATE)["as_of"] == CUTOFF


@pytest.mark.parametrize("value", [CUTOFF, "", "soon"])
def test_on_the_current_host_the_variable_alone_sends_nothing(current_host, archive, env, run, value):
    env(BACKSEARCH_AS_OF=value)
    assert "[pin YYYY-MM-DD]" in day_of_turn(first=True)
    assert (is_blocked("terminal"), archive.requests, audit().clean) == (True, [], False)
    assert "`unset BACKSEARCH_AS_OF`" in run("status")[1]
    assert day_of_turn(f"[pin {LATE}] Q", "marked", first=True) == day_of_turn("Q", "marked") == LATE
    assert audit("marked").clean


def test_on_the_current_host_dotenv_and_our_commands_work_as_before(
    current_host, archive, env, run, tmp_path
):
    env(BACKSEARCH_AS_OF=EARLY)
    assert run("search", "Veldmark rate")[1].startswith(f"As of {EARLY}")
    (tmp_path / ".env").write_text(f"BACKSEARCH_AS_OF={EARLY}")
    assert day_of_turn(first=True) == day_of_turn(f"[pin {LATE}] Q") == EARLY


def test_on_the_current_host_an_inherited_none_lifts_no_pin(current_host, archive, env, monkeypatch):
    config = {"plugins": {"entries": {"backsearch": {"settings": {"as_of": CUTOFF}}}}}
    monkeypatch.setattr(hermes, "config", lambda: config)
    env(BACKSEARCH_AS_OF="none")
    assert day_of_turn(first=True) == CUTOFF


def test_the_slash_command_shows_its_own_conversation_and_changes_nothing(current_host, archive, tmp_path):
    day_of_turn(f"[pin {CUTOFF}] Q", first=True)
    day_of_turn("Q", "free", first=True)
    day_of_turn("[pin 01/02/2026]", "locked", first=True)
    restart()
    files = {path: path.read_bytes() for path in (tmp_path / "plugin-data").rglob("*.*")}
    lines = current_host(f"[pin {LATE}]", session_id="s").splitlines()
    assert lines[:2] == [f"Cutoff: {CUTOFF}, from a mark.", "Verdict so far: CLEAN"]
    assert lines[-1] == "Billed: 1 request (searches 1, fetches 0)."
    assert current_host("", session_id="free").splitlines()[1] == "Verdict so far: NOT PINNED"
    assert "ambiguous" in current_host("", session_id="locked").splitlines()[0]
    assert current_host("", session_id="new").startswith("Cutoff: none.")
    assert {path: path.read_bytes() for path in (tmp_path / "plugin-data").rglob("*.*")} == files


def test_the_slash_command_lists_the_pages_that_were_read_and_not_every_hit(current_host, service):
    service["search"].respond(json={"hits": [hit(), hit("b")]})
    service["fetch"].respond(json=page(crawl_date="2026-01-12T08:00:00Z"))
    with turn(said=f"[pin {CUTOFF}] Q"):
        search(read_top=1)
    assert current_host("", session_id="s").splitlines()[-2:] == [
        "Pages read, with the day on which each was archived:",
        f"- 2026-01-12 {URL}",
    ]


@pytest.mark.parametrize(
    ("source", "is_taken", "is_posted", "is_added"),
    [("cli", True, True, False), ("cli", False, True, True), ("oneshot", True, False, False)],
)
def test_on_the_current_host_a_client_is_posted_the_line(monkeypatch, source, is_taken, is_posted, is_added):
    posted = []
    ctx = SimpleNamespace(post_message=lambda text: posted.append(text) or SimpleNamespace(ok=is_taken))
    monkeypatch.setattr(hermes, "has_one_gateway", True)
    monkeypatch.setattr(context, "session_record", lambda session_id: {"source": source})
    with turn(said=f"[pin {CUTOFF}] Q"):
        reply = display.with_line(ctx, "A.", "cli", session_id="s")
    assert (bool(posted), bool(reply)) == (is_posted, is_added)


def test_the_slash_command_does_not_guess_who_is_asking(register, archive, env):
    day_of_turn(f"[pin {CUTOFF}] Q", first=True)
    env(HERMES_SESSION_ID="s")
    said = register()("s")
    assert ("which conversation" in said, CUTOFF in said) == (True, False)
