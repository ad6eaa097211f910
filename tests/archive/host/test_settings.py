import contextvars
import os
import shlex
import subprocess
import sys
from contextlib import contextmanager
from datetime import UTC, date, datetime, timedelta

import pytest

from helpers import CUTOFF, chat_request, fetch, is_blocked, search
from hermes_backsearch.archive.host import hermes, settings
from hermes_backsearch.pinning import hooks
from standin import ROOT
from standin.archive import KEY

PIN = date(2026, 1, 15)


@pytest.fixture
def configure(monkeypatch):
    def set_entry(entry):
        monkeypatch.setattr(hermes, "config", lambda: {"plugins": {"entries": {"backsearch": entry}}})

    return set_entry


def keys_sent(archive):
    return [key for _, _, key in archive.requests]


@pytest.mark.parametrize(
    "content",
    [
        f"\ufeffOPENREWARD_API_KEY={KEY}\n".encode(),
        f"A=1\r\nOPENREWARD_API_KEY={KEY}\r\n".encode(),
        f'OPENREWARD_API_KEY="{KEY}"'.encode(),
        f"export OPENREWARD_API_KEY='{KEY}' # mine".encode(),
        f"OPENREWARD_API_KEY = {KEY} # caf\xe9".encode("latin-1"),
        f"OPENREWARD_API_KEY={KEY}\r\n".encode("utf-16"),
    ],
)
def test_the_key_is_found_in_any_dotenv(archive, env, tmp_path, content):
    env(OPENREWARD_API_KEY="or_stale")
    (tmp_path / ".env").write_bytes(content)
    assert search()["success"]
    assert keys_sent(archive) == [KEY]


def test_a_changed_key_is_used_at_once(archive, tmp_path):
    for n in range(3):
        (tmp_path / ".env").write_text(f"OPENREWARD_API_KEY={KEY}{n}")
        search(query=f"rate {n}")
    assert keys_sent(archive) == [f"{KEY}{n}" for n in range(3)]


@pytest.mark.parametrize(
    ("key", "cause"),
    [
        (None, "not set"),
        ("or_...", "placeholder"),
        ("or_abc”xyz", "quotation mark"),
        ("or_abc\txyz", "tab"),
        ("or_abc\u200bxyz", "invisible"),
    ],
)
def test_a_bad_key_is_explained_without_being_shown(service, env, key, cause):
    env(OPENREWARD_API_KEY=key)
    for result in (search(), fetch()):
        assert result["code"] == "not_configured"
        assert cause in result["error"]
        assert "or_" not in result["error"]
    assert not service.calls
    assert settings.tools_are_offered() == bool(key)


@pytest.mark.parametrize(
    ("name", "written", "expected"),
    [
        *(("as_of", value, PIN) for value in (CUTOFF, PIN, 20260115, "January 15, 2026")),
        ("as_of", "None", None),
        *(("cache", value, mode) for value, mode in [(True, "on"), (False, "off"), ("Replay", "replay")]),
        *(("allow_tools", value, ("a", "b_*")) for value in ("a, b_*", '["a", "b_*"]', ["a", "b_*"])),
        ("blocked_domains", "https://A.com/x,*.b.com", ("a.com", "b.com")),
        ("blocked_domains", "[a.com, b.com]", ("a.com", "b.com")),
        ("blocked_domains", "none", ()),
        ("corpus", "cc_news", ("cc_news",)),
        *(
            ("max_lookups", value, limit)
            for value, limit in [(5, 5), ("5", 5), (0, 0), ("none", None), (None, None)]
        ),
        ("store", "", None),
    ],
)
def test_a_setting_is_read_as_users_write_it(configure, name, written, expected):
    configure({"settings": {name: written}})
    profile = settings.load()
    assert (getattr(profile.settings, name), profile.problems) == (expected, [])


def test_dotenv_beats_the_shell_which_beats_the_config(configure, env, tmp_path):
    configure({"settings": {"as_of": "2026-01-01", "cache": "replay"}})
    env(BACKSEARCH_AS_OF="none", BACKSEARCH_CACHE="")
    assert (settings.load().settings.as_of, settings.load().settings.cache) == (None, "replay")
    (tmp_path / ".env").write_text(f"BACKSEARCH_AS_OF={CUTOFF}")
    assert settings.load().settings.as_of == PIN


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("BACKSEARCH_CACHE", "sometimes"),
        ("BACKSEARCH_MAX_LOOKUPS", "-1"),
        ("BACKSEARCH_BLOCKED_DOMAINS", "[a.com"),
        ("BACKSEARCH_ALLOW_TOOLS", "a=b"),
        ("BACKSEARCH_BLOCKED_DOMAINS", "Polymarket, Kalshi"),
        ("BACKSEARCH_BLOCK_DOMAINS", "a.com"),
        ("BACKSEARCH_MODEL_CUTOFF", "recent"),
        *(
            ("BACKSEARCH_STORE", path)
            for path in ("none", "off", ":memory:", "$UNSET/a", "$(pwd)/a", "~nobody7/a")
        ),
        ("BACKSEARCH_CASHE", "off"),
        ("OPENREWARD_SEARCH_URL", "search.example.com"),
        ("OPENREWARD_SEARCH_URL", "https://me:pw@example.com"),
    ],
)
def test_a_bad_setting_is_named_and_does_not_pin(service, env, variable, value):
    env(**{variable: value})
    result = search()
    assert result["code"] == "not_configured"
    assert variable in result["error"]
    assert not is_blocked("terminal")


def test_a_bad_setting_does_not_lift_the_pin(configure):
    configure({"settings": {"as_of": CUTOFF, "max_lookups": True, "colour": "red"}})
    assert "max_lookups" in search()["error"]
    assert "colour" in search()["error"]
    assert settings.load().settings.as_of == PIN


def assert_fails_closed():
    assert search()["code"] == fetch()["code"] == "not_configured"
    assert is_blocked("terminal")
    request = chat_request("Conversation started: Monday, June 01, 2026")
    assert "2026" not in str(hooks.llm_request(request=request, session_id="s")["request"])


@pytest.mark.parametrize("value", ["", " ", "soon", "01/02/2026", "2026-01-15T09:30", "2999-01-01"])
def test_a_bad_pin_in_the_shell_fails_closed(env, value):
    env(BACKSEARCH_AS_OF=value)
    assert_fails_closed()


@pytest.mark.parametrize(
    "line",
    [
        'BACKSEARCH_AS_OF="2026-01-15',
        "BACKSEARCH_AS_OF",
        "BACKSEARCH_AS_OF: 2026-01-15",
        "BACKSEARCH_ASOF=2026-01-15",
        "set BACKSEARCH_AS_OF=2026-01-15",
        'set "BACKSEARCH_AS_OF=2026-01-15"',
        "setx BACKSEARCH_AS_OF 2026-01-15",
        '$env:BACKSEARCH_AS_OF = "2026-01-15"',
        "backsearch_as_of=2026-01-15",
        "HERMES_BACKSEARCH_AS_OF=2026-01-15",
        "OTHER=1BACKSEARCH_AS_OF=2026-01-15",
        "BACKSEARCH_CUTOFF=soon",
        "BACKSEARCH_WHEN=01/02/2026",
    ],
)
def test_a_bad_pin_in_dotenv_fails_closed(tmp_path, line):
    (tmp_path / ".env").write_text(line + "\n")
    assert_fails_closed()


@pytest.mark.parametrize(
    "entry",
    [
        {"settings": {"as_of": ""}},
        {"settings": {"as_of": True}},
        {"settings": {"as_of": datetime(2026, 1, 15, 9, tzinfo=UTC)}},
        {"settings": {"as-of": CUTOFF}},
        {"settings": f"as_of={CUTOFF}"},
        {"as_of": CUTOFF},
        {"config": {"as_of": CUTOFF}},
        {"cutoff": CUTOFF},
        {"cutoff": f"{CUTOFF}T00:00:00Z"},
        {"config": {"date": f"{CUTOFF} 09:00"}},
        {"settings": {"when": CUTOFF}},
        {"settings": [{"as_of": CUTOFF}]},
    ],
)
def test_a_bad_pin_in_the_config_fails_closed(configure, entry):
    configure(entry)
    assert_fails_closed()


@pytest.mark.parametrize("nothing", [None, False, "none", "None", "null", "'null'", "N/A"])
def test_a_word_for_nothing_in_the_config_is_no_pin(archive, configure, nothing):
    configure({"settings": {"as_of": nothing}})
    assert (search()["success"], is_blocked("terminal")) == (True, False)


def test_status_gives_the_command_that_cures_a_bad_pin_in_the_config(configure, run):
    configure({"settings": {"as_of": "soon"}})
    assert "`hermes config unset plugins.entries.backsearch.settings.as_of`" in run("status")[1]


@pytest.mark.parametrize("name", ["BACKSEARCH_AS_OF", "BACKSEARCH_ASOF"])
def test_status_gives_the_command_that_cures_a_bad_pin_in_the_shell(env, run, name):
    env(**{name: ""})
    assert f"`unset {name}`" in run("status")[1]


@pytest.mark.parametrize("line", ["BACKSEARCH_AS_OF=", "set BACKSEARCH_AS_OF=2026-01-15"])
def test_the_command_that_status_gives_cures_a_bad_pin_in_dotenv(tmp_path, run, line):
    (tmp_path / ".env").write_text(f"OTHER=1\n{line}\n")
    code, output = run("status")
    subprocess.run(shlex.split(output.split("`")[1]), check=True)
    assert (code, run("status")[0], (tmp_path / ".env").read_text()) == (1, 0, "OTHER=1\n")


@pytest.mark.parametrize(("days", "usable"), [(1, True), (2, False)])
def test_a_pin_may_be_one_day_ahead(env, monkeypatch, days, usable):
    monkeypatch.setattr(settings, "today", lambda: PIN)
    env(BACKSEARCH_AS_OF=PIN + timedelta(days=days))
    assert (not settings.load().problems) == usable


@pytest.mark.hermes
def test_the_manifest_declares_every_setting_with_its_default():
    import yaml

    declared = yaml.safe_load((ROOT / "plugin.yaml").read_text())["config_schema"]
    assert list(declared) == list(settings.Settings.model_fields)
    defaults = {name: field["default"] for name, field in declared.items() if field.get("default", "") != ""}
    assert settings.Settings(**defaults) == settings.Settings()


@pytest.fixture
def gateway():
    """Enters a profile the way that Hermes's gateway does when it serves several."""
    from agent import secret_scope
    from hermes_constants import reset_hermes_home_override, set_hermes_home_override

    @contextmanager
    def profile(path):
        tokens = (
            set_hermes_home_override(path),
            secret_scope.set_secret_scope(secret_scope.build_profile_secret_scope(path)),
        )
        yield
        reset_hermes_home_override(tokens[0])
        secret_scope.reset_secret_scope(tokens[1])

    secret_scope.set_multiplex_active(True)
    yield profile
    secret_scope.set_multiplex_active(False)


@pytest.mark.hermes
def test_each_profile_has_its_own_key_pin_and_store(archive, env, gateway, tmp_path):
    lines = {
        tmp_path: f"OPENREWARD_API_KEY={KEY}\nBACKSEARCH_AS_OF=2026-01-13",
        tmp_path / "b": f"OPENREWARD_API_KEY={KEY}b",
    }
    env(BACKSEARCH_AS_OF="2026-01-13")  # as Hermes loaded it from the first profile's .env
    dates = []
    for path, text in lines.items():
        path.mkdir(exist_ok=True)
        (path / ".env").write_text(text)
        with gateway(path):
            dates.append(search(session=path.name, read_top=1)["as_of"])
        assert (path / "plugin-data/backsearch/store.sqlite").exists()
    assert dates == ["2026-01-13", CUTOFF]
    assert keys_sent(archive) == [KEY, KEY, KEY + "b", KEY + "b"]

    with gateway(tmp_path / "keyless"):
        assert search()["code"] == "not_configured"
    assert contextvars.Context().run(search)["code"] == "not_configured"


@pytest.mark.parametrize(
    "config",
    [
        {"BACKSEARCH_AS_OF": CUTOFF},
        {"as_of": CUTOFF},
        {"backsearch": {"as_of": PIN}},
        {"plugins": {"backsearch": {"as_of": CUTOFF}}},
        {"plugins": {"entries": {"hermes-plugin-backsearch": {"settings": {"as_of": CUTOFF}}}}},
        {"plugins.entries.backsearch.settings.as_of": CUTOFF},
        {"plugins": {"enabled": [{"backsearch": {"as_of": CUTOFF}}]}},
    ],
)
def test_a_pin_in_the_wrong_place_fails_closed_and_status_says_where_it_belongs(monkeypatch, run, config):
    monkeypatch.setattr(hermes, "config", lambda: config)
    assert_fails_closed()
    code, output = run("status")
    assert (code, f"hermes config set plugins.entries.backsearch.settings.as_of {CUTOFF}" in output) == (
        1,
        True,
    )


def test_other_programs_settings_are_left_alone(archive, monkeypatch, env, run, tmp_path):
    entries = {
        "other": {"settings": {"as_of": CUTOFF}},
        "backsearch": {
            "allow_tool_override": False,
            "pin": "4f2a9c1",
            "consent": {"granted_at": "2026-06-01T09:00:00+00:00"},
            "settings": None,
        },
    }
    monkeypatch.setattr(
        hermes, "config", lambda: {"plugins": {"enabled": ["backsearch"], "entries": entries}}
    )
    (tmp_path / ".env").write_text("# BACKSEARCH_AS_OF=2026-01-01\nA=${BACKSEARCH_STORE}")
    env(BACKSEARCH_TIMEOUT_MS=5000, OPENREWARD_WEB_AS_OF="2026-01-01")
    assert search()["as_of"] == CUTOFF
    code, output = run("status")
    assert (code, "warning: BACKSEARCH_TIMEOUT_MS" in output, "pins nothing here" in output) == (
        0,
        True,
        True,
    )


@pytest.mark.parametrize(
    "written", ["$PWD/study.sqlite", "${PWD}/study.sqlite", "%CD%/study.sqlite", "$HERMES_HOME/study.sqlite"]
)
def test_a_variable_in_the_stores_path_is_expanded(monkeypatch, tmp_path, written):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PWD", str(tmp_path))
    (tmp_path / ".env").write_text(f"BACKSEARCH_STORE={written}")
    assert settings.load().store_path == str(tmp_path / "study.sqlite")


@pytest.mark.parametrize(
    ("policy", "code"),
    [
        ({"enabled": True, "domains": ["www.example.com"]}, "blocked"),
        ({"enabled": True, "shared_files": ["list.txt"]}, "blocked"),
        ({"enabled": True, "shared_files": ["missing.txt"]}, "not_configured"),
        ({"enabled": False, "domains": ["example.com"]}, "no_capture"),
    ],
)
def test_hermess_own_block_list_is_honoured(archive, monkeypatch, tmp_path, policy, code):
    (tmp_path / "list.txt").write_text("# Ours.\n*.example.com\n")
    monkeypatch.setattr(hermes, "config", lambda: {"security": {"website_blocklist": policy}})
    assert fetch()["code"] == code


@pytest.mark.hermes
def test_on_windows_the_default_home_is_hermess(env, gateway, monkeypatch, tmp_path):
    """Simulated: only the platform's name is Windows's."""
    for folder, line in {
        "local/hermes": "BACKSEARCH_CORPUS=cc_web",
        ".hermes": "BACKSEARCH_AS_OF=none",
    }.items():
        os.makedirs(tmp_path / folder)
        (tmp_path / folder / ".env").write_text(line)
    settings.load()
    env(HERMES_HOME=None, HOME=tmp_path, LOCALAPPDATA=tmp_path / "local")
    env(BACKSEARCH_AS_OF=CUTOFF, BACKSEARCH_CORPUS="cc_web")  # the shell's, and one that Hermes loaded
    monkeypatch.setattr(hermes, "config", dict)
    with gateway(tmp_path / "second"), monkeypatch.context() as windows:
        windows.setattr(sys, "platform", "win32")
        found = settings.load().settings
    assert (found.as_of, found.corpus) == (PIN, ())


@pytest.mark.parametrize(("name", "value"), [("BACKSEARCH_DATA", "/srv/data"), ("BACKSEARCH_UPDATE", "1")])
def test_another_programs_variable_is_only_a_hint(archive, env, run, name, value):
    env(**{name: value})
    assert search()["success"]
    assert not is_blocked("terminal")
    code, output = run("status")
    assert (code, f"warning: {name}" in output) == (0, True)


def test_settings_are_parsed_again_only_when_an_input_has_changed(env, tmp_path):
    first = settings.load()
    assert settings.load() is first
    env(BACKSEARCH_MAX_LOOKUPS=3)
    assert settings.load().settings.max_lookups == 3
    (tmp_path / ".env").write_text("BACKSEARCH_MAX_LOOKUPS=4")
    assert settings.load().settings.max_lookups == 4
