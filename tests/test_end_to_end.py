"""The `hermes` command, each way of installing, a trainer's process and the demo, all as child processes."""

import importlib.metadata
import importlib.util
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from helpers import CUTOFF
from standin import ROOT
from standin.articles import FUTURE_FACT, REVISED, capture
from standin.hermes import HERMES, Home, git, plugin_repository
from standin.model import forecaster

hermes = pytest.mark.hermes

STEPS = [
    ("backsearch", {"query": "Veldmark rate", "as_of": CUTOFF}),
    ("backfetch", {"url": REVISED, "as_of": CUTOFF}),
]


def ok(process):
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def hermes_version():
    found = importlib.metadata.packages_distributions().get("hermes_cli")
    return importlib.metadata.version(found[0]) if found else ""


def chat(home, *args, **variables):
    """Hermes 0.22.2 now and then crashes as Python shuts down, after its last line, with no plugin too."""
    process = home.hermes("chat", "-Q", *args, **variables)
    has_finished = process.returncode == -signal.SIGSEGV and "\nsession_id: " in process.stderr
    return process.stdout if has_finished and hermes_version().startswith("0.22.2") else ok(process)


def pip(command, *args):
    for package in ("pip", "setuptools", "rich", "jinja2"):  # to import pip would break setuptools
        if not importlib.util.find_spec(package):
            pytest.skip(f"{package} is not installed")
    if int(importlib.metadata.version("setuptools").partition(".")[0]) < 77:
        pytest.skip("setuptools is older than 77")
    offline = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir"]
    ok(
        subprocess.run(
            [sys.executable, "-m", "pip", command, *offline, *args], capture_output=True, text=True
        )
    )


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    return plugin_repository(tmp_path_factory.mktemp("repository") / "hermes-plugin-backsearch")


@pytest.fixture(scope="module")
def site(tmp_path_factory, repository):
    """The plugin installed by pip from a git URL, in a folder to put on Hermes's path."""
    folder = tmp_path_factory.mktemp("site")
    pip("install", "--target", folder, f"git+{repository}")
    return folder


@hermes
@pytest.mark.parametrize(
    ("route", "as_of"),
    [
        ("git clone", CUTOFF),
        ("hermes plugins install", None),
        ("pip from git", None),
        ("pip from a wheel", CUTOFF),
    ],
)
@pytest.mark.usefixtures("bundled_plugins")
def test_each_install_gives_a_chat_that_searches_and_reads_by_name(
    home, model, run, repository, site, tmp_path, route, as_of
):
    if route == "hermes plugins install" and not home.installer_works():
        pytest.skip("this Hermes's installer needs a download")
    if route == "git clone":
        git(tmp_path, "clone", repository, "plugins/backsearch")
    elif route == "hermes plugins install":
        assert "hermes backsearch status" in ok(home.hermes("plugins", "install", repository))
    elif route == "pip from git":
        home.variables["PYTHONPATH"] = site
    else:
        pip("wheel", "--wheel-dir", tmp_path, f"git+{repository}")
        pip("install", "--target", tmp_path / "site", *tmp_path.glob("*.whl"))
        home.variables["PYTHONPATH"] = tmp_path / "site"
    if home.installer_works():
        ok(home.hermes("plugins", "enable", "backsearch"))
    else:
        home.enable()
    script = model.script("Question", *STEPS, "It will hold.")
    assert "It will hold." in chat(home, "-q", "Question", BACKSEARCH_AS_OF=as_of)
    found, read = map(json.loads, script.results)
    assert found["hits"][0]["url"] == read["url"] == REVISED
    assert read["text"].endswith("hold at 3.25 percent.")
    assert (found["success"], read["success"], run("audit")[0]) == (True, True, 0 if as_of else 1)


@hermes
def test_without_a_key_the_tools_do_not_reach_the_model(home, model):
    home.install()
    script = model.script("Question")
    ok(home.hermes("-z", "Question", OPENREWARD_API_KEY=None))
    assert "terminal" in script.tools
    assert script.tools.isdisjoint({"backsearch", "backfetch"})
    status = home.hermes("backsearch", "status", OPENREWARD_API_KEY=None)
    assert (status.returncode, "OPENREWARD_API_KEY is not set" in status.stdout) == (1, True)


@hermes
def test_settings_are_read_as_hermes_config_set_writes_them(home):
    home.install()
    for name, value in {
        "as_of": CUTOFF,
        "cache": "off",
        "max_lookups": "7",
        "corpus": '["cc_news","cc_web"]',
    }.items():
        ok(home.hermes("config", "set", f"plugins.entries.backsearch.settings.{name}", value, "--force"))
    status = " ".join(ok(home.hermes("backsearch", "status")).split())
    for shown in (f"as_of {CUTOFF}", "cache off", "max_lookups 7", "corpus cc_news, cc_web"):
        assert f"{shown} (config.yaml)" in status


@hermes
@pytest.mark.usefixtures("bundled_plugins")
def test_a_pinned_run_is_audited_and_replayed_from_one_file(home, model, archive, run, tmp_path):
    home.install()
    (home.path / "memories").mkdir(exist_ok=True)
    (home.path / "memories/MEMORY.md").write_text(f"The bank {FUTURE_FACT}.")
    (home.workdir / "notes").write_text(FUTURE_FACT)
    # Hermes offers its web tools once they have a backend, which is a closed port here.
    web = {"FIRECRAWL_API_URL": "http://127.0.0.1:9"}
    steps = [*STEPS, ("terminal", {"command": "cat notes"}), ("web_search", {"query": "Veldmark rate"})]
    recorded = model.script("Question", *steps)
    ok(home.hermes("-z", "Question", BACKSEARCH_AS_OF=CUTOFF, **web))
    assert FUTURE_FACT not in recorded.everything_sent
    assert "web_search is blocked" in recorded.results[-1]
    archive.stop()

    colleague = Home(tmp_path / "colleague", model.url, archive.url)
    copy = shutil.copy(home.path / "plugin-data/backsearch/store.sqlite", colleague.path)
    colleague.install(store=copy, cache="replay", as_of=CUTOFF)
    assert ok(colleague.hermes("backsearch", "audit")).startswith("CLEAN")
    replayed = model.script("Question", *steps)
    ok(colleague.hermes("-z", "Question", OPENREWARD_API_KEY=None, **web))
    assert replayed.results == recorded.results

    resumed = model.script("And now", ("terminal", {"command": "cat notes"}))
    chat(home, "--continue", "-q", "And now, without the variable?")
    assert "terminal is blocked" in resumed.results[-1]
    assert run("audit")[0] == 0


def test_the_package_imports_without_hermes_or_studies_and_pin_says_that_nothing_would_enforce_it(tmp_path):
    code = (
        "import sys, standin; plugin = standin.import_plugin()\n"
        "print([name for name in ('hermes_cli', 'run_agent') if name in sys.modules])\n"
        "print([name for name in sys.modules if name.startswith('hermes_backsearch.backtest')])\n"
        f"plugin.pin('s', '{CUTOFF}')"
    )
    process = Home(tmp_path).python("-c", code, PYTHONPATH=ROOT / "tests")
    assert process.stdout == "[]\n[]\n"
    assert "RuntimeError: Hermes has not loaded the backsearch plugin" in process.stderr


@hermes
def test_an_endpoint_is_asked_without_hermess_agent_and_nothing_of_the_process_changes(home, model, site):
    home.enable()
    (home.path / ".env").write_text("OPENAI_API_KEY=of-hermes")
    (home.workdir / "q.csv").write_text(f"question,as_of\nThe Veldmark rate?,{CUTOFF}")
    model.policy = forecaster
    program = f"""
import csv, gc, logging, os, ssl, sys
def state():
    root = logging.getLogger()
    return (dict(os.environ), gc.get_freeze_count(), ssl.create_default_context, ssl.SSLContext, sys.stdout,
            root.level, list(root.handlers), list(sys.path), csv.field_size_limit())
before = state()
import hermes_backsearch
(question,) = hermes_backsearch.load_questions("q.csv")
episode = hermes_backsearch.run_episode(**question, base_url="{model.url}/v1", model="policy")
print(episode["clean"], "run_agent" in sys.modules, [b for a, b in zip(before, state()) if a != b])
"""
    assert ok(home.python("-c", program, PYTHONPATH=site, OPENAI_API_KEY="mine")) == "True False []\n"


@hermes
def test_the_demo_runs_to_a_clean_audit_and_a_report(tmp_path):
    command = [sys.executable, ROOT / "scripts/demo.py"]
    output = ok(
        subprocess.run(
            command,
            env={
                **os.environ,
                "PYTHONPATH": ROOT / "tests",
                "HERMES_VENV": HERMES.parents[1],
                "TMPDIR": tmp_path,
            },
            capture_output=True,
            text=True,
        )
    )
    for words in (
        "stand-ins",
        "as_of was set to",
        "terminal is blocked",
        f"📌 Pinned at {CUTOFF} · 1 search, 1 page · clean so far",
        "byte-identical",
        "CLEAN",
        "clean 12",
        "Brier score",
        "report.html",
    ):
        assert words in output


def test_the_live_tests_pass_against_the_stand_in(archive):
    archive.articles = [
        capture(
            f"https://www.paper{n}.example/rates", "2026-01-10", f"Central bank {n}", f"A rate decision, {n}."
        )
        for n in range(25)
    ]
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        "-m",
        "live",
        "tests/test_live.py",
    ]
    output = ok(subprocess.run(command, cwd=ROOT, capture_output=True, text=True))
    assert "passed" in output
    assert "skipped" not in output
    assert archive.billed > 10


@hermes
def test_a_pin_that_hermes_config_set_put_elsewhere_still_pins(home, model):
    home.install()
    ok(home.hermes("config", "set", "BACKSEARCH_AS_OF", CUTOFF))
    script = model.script("Question", ("terminal", {"command": "date"}))
    ok(home.hermes("-z", "Question"))
    assert "terminal is blocked" in script.results[0]


def test_a_pip_install_has_every_file_of_the_package(site):
    tracked = [path for marker in ROOT.glob("*/__init__.py") for path in marker.parent.rglob("*")]
    wanted = {path.relative_to(ROOT) for path in tracked if path.suffix in (".py", ".html", ".css", ".js")}
    assert Path("backtest/report/templates/report.css") in wanted
    assert [path for path in wanted if not (site / "hermes_backsearch" / path).exists()] == []


@hermes
def test_ctrl_c_in_a_chat_leaves_no_clean_answer(home, model, run):
    home.install(as_of=CUTOFF)
    asked = threading.Event()
    model.script("Question", STEPS[0], lambda results: asked.set() or (model.stopped.wait() and "Too late."))
    with home.start("chat", "-Q", "-q", "Question", quiet=True) as process:
        assert asked.wait(200)
        process.send_signal(signal.SIGINT)
    code, output = run("audit")
    assert (code, "- a turn" in output) == (1, True)


@pytest.fixture
def backsearch(home, site, tmp_path):
    """Runs the command that pip installed, in a Python that cannot find Hermes."""
    (tmp_path / "bare").mkdir()
    (tmp_path / "bare/sitecustomize.py").write_text("import sys\nsys.modules['hermes_cli'] = None")
    folders = os.pathsep.join(map(str, [tmp_path / "bare", site]))
    return lambda *args, **variables: home.run(
        [site / "bin/backsearch", *args], PYTHONPATH=folders, **variables
    )


def test_the_command_of_its_own_runs_a_study_without_hermes_and_names_itself(backsearch, home, model):
    model.policy = forecaster
    (home.workdir / "q.csv").write_text(f"question,as_of,outcome\nThe Veldmark rate?,{CUTOFF},No")
    study = ["run", "q.csv", "--out", "study"]
    refused = backsearch(*study)
    assert (refused.returncode, "Hermes" in refused.stderr, "--base-url" in refused.stderr) == (1, True, True)
    printed = [
        ok(backsearch(*study, "--base-url", f"{model.url}/v1", "--model", "m")),
        ok(backsearch("score", "study")),
        ok(backsearch("report", "study")),
        ok(backsearch("audit", "--study", "study")),
        ok(backsearch("search", "Veldmark rate", "--as-of", CUTOFF)),
        ok(backsearch("status", BACKSEARCH_AS_OF=CUTOFF)),
    ]
    expected = [
        "backsearch score study",
        "0.09000",
        "report.html",
        "CLEAN",
        REVISED,
        "export BACKSEARCH_MODEL",
    ]
    assert [words for words, text in zip(expected, printed, strict=True) if words not in text] == []
    assert [text for text in printed if "hermes backsearch" in text or "hermes config" in text] == []


@hermes
def test_a_reader_that_leaves_early_gets_no_traceback(home):
    home.install()
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    command = [HERMES, "backsearch", "status"]
    with subprocess.Popen(command, cwd=home.workdir, env=home.environment(), **streams) as process:
        process.stdout.close()
        assert b"BrokenPipe" not in process.stderr.read()
    assert process.returncode == 1


@hermes
def test_a_chat_has_tools_with_emoji_and_loads_nothing_of_backtest(home, model):
    home.install()
    # This plugin looks around at the end of the turn.
    other = home.path / "plugins/zzz"
    other.mkdir()
    (other / "plugin.yaml").write_text("name: zzz\nversion: 1.0.0\nkind: standalone")
    (other / "__init__.py").write_text(
        "import json, pathlib, sys\n"
        "from tools.registry import registry\n"
        "def look(**_):\n"
        "    emoji = [registry.get_entry(name).emoji for name in ('backsearch', 'backfetch')]\n"
        "    pathlib.Path(__file__).with_name('seen').write_text(json.dumps([emoji, list(sys.modules)]))\n"
        "def register(ctx):\n"
        "    ctx.register_hook('post_llm_call', look)\n"
    )
    home.configure_plugins(enabled=["backsearch", "zzz"])
    model.script("Question", *STEPS)
    chat(home, "-q", f"[pin {CUTOFF}] Question")
    emoji, modules = json.loads((other / "seen").read_text())
    folders = {name.split(".")[2] for name in modules if name.startswith("hermes_plugins.backsearch.")}
    assert (emoji, "pinning" in folders, "backtest" in folders) == (["🔎", "📰"], True, False)
