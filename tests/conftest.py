import gc
import importlib.util
import json
import os
import re
import sys
from contextlib import contextmanager
from pathlib import Path

import certifi
import httpx
import pytest
import respx

import standin
from standin.archive import KEY, Archive
from standin.hermes import LOOPBACK_ONLY, NO_DOWNLOADS, Home, is_users_own, use_checkout
from standin.model import Model, forecaster

# A test that needs one of these is skipped where it is not installed. Any other missing module is a fault.
OPTIONAL_PACKAGES = {
    *("anthropic", "boto3", "botocore", "hypothesis", "jinja2", "markdown_it", "markupsafe", "openpyxl"),
    *("pandas", "pyarrow", "rich", "setuptools", "trustme", "yaml"),
}

# `python -m pytest` puts the root on the path, where our tools.py would hide Hermes's `tools` package.
sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != standin.ROOT]
WHY_NO_HERMES = use_checkout() or "Hermes is not installed"
standin.import_plugin()
# As the docs advise a harness with threads. A child process does not inherit it.
os.environ["DEFER_PYDANTIC_BUILD"] = "false"
# This goes on the path of each Hermes that is started.
os.environ["TEST_STARTUP"] = str(standin.ROOT / "tests/startup")
gc.set_threshold(50_000)

if importlib.util.find_spec("hypothesis"):
    from hypothesis import HealthCheck, settings

    settings.register_profile(
        "seeded",
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
    )
    settings.load_profile("seeded")


@contextmanager
def skipping_without_optional_packages():
    try:
        yield
    except (ModuleNotFoundError, pytest.Collector.CollectError) as error:
        missing = error if isinstance(error, ModuleNotFoundError) else error.__cause__
        package = str(getattr(missing, "name", "")).partition(".")[0]
        if package not in OPTIONAL_PACKAGES or importlib.util.find_spec(package):
            raise
        pytest.skip(f"{package} is not installed", allow_module_level=True)


class Module(pytest.Module):
    def collect(self):
        with skipping_without_optional_packages():
            return super().collect()


def pytest_pycollect_makemodule(module_path, parent):
    return Module.from_parent(parent, path=module_path)


@pytest.hookimpl(wrapper=True, optionalhook=True)
def pytest_xdist_auto_num_workers():
    """Use one more worker than there are cores, since many tests wait for a timer or a child process."""
    return (yield) + 1


def pytest_runtest_setup(item):
    for marker in ("live", "model", "trainer"):  # these cost money, or take long
        if item.get_closest_marker(marker) and marker not in item.config.option.markexpr:
            pytest.skip(f"runs only with -m {marker}")
    if item.get_closest_marker("hermes") and not importlib.util.find_spec("hermes_cli"):
        pytest.skip(WHY_NO_HERMES)


@pytest.hookimpl(wrapper=True, specname="pytest_runtest_setup")
def pytest_runtest_setup_of_fixtures():
    with skipping_without_optional_packages():
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    with skipping_without_optional_packages():
        return (yield)


@pytest.fixture(scope="session")
def one_certificate(tmp_path_factory):
    """Hermes 0.19.0 loads the trusted certificates many times for each agent, and the usual set is large."""
    path = tmp_path_factory.mktemp("certificates") / "one.pem"
    usual = Path(certifi.where()).read_bytes()
    path.write_bytes(re.search(rb"-----BEGIN.*?-----END CERTIFICATE-----\n", usual, re.DOTALL)[0])
    return {"SSL_CERT_FILE": path, "SSL_CERT_DIR": None, "HERMES_SKIP_SSL_GUARD": 1}


@pytest.fixture(autouse=True)
def env(request, monkeypatch, tmp_path, one_certificate):
    """Gives each test a profile and a process state of its own. Call it to set or unset variables."""
    from helpers import restart
    from hermes_backsearch import backsearch_client
    from hermes_backsearch.archive.lookup import search

    def set_variables(**variables):
        for name, value in variables.items():
            if value is None:
                monkeypatch.delenv(name, raising=False)
            else:
                monkeypatch.setenv(name, str(value))

    if not request.node.get_closest_marker("live"):
        set_variables(**dict.fromkeys(filter(is_users_own, os.environ)))
        set_variables(HERMES_HOME=tmp_path, OPENREWARD_API_KEY=KEY, **NO_DOWNLOADS, **LOOPBACK_ONLY)
        set_variables(**one_certificate)
        monkeypatch.setattr(sys, "argv", ["hermes"])  # messages name the command as it was typed
        monkeypatch.setattr(backsearch_client, "FIRST_BACKOFF_SECONDS", 0.001)
        monkeypatch.setattr(search, "DEGRADED_PAUSE_SECONDS", 0.001)
    yield set_variables
    restart()


@pytest.fixture
def service(monkeypatch):
    """The service's default address, answered by respx routes in place of the network."""
    from hermes_backsearch import backsearch_client

    router = respx.Router(base_url="https://search.openreward.ai", assert_all_called=False)
    router.post("/search", name="search")
    router.post("/fetch", name="fetch")

    def answer(request):
        response = router.handler(request)
        return httpx.Response(response.status_code, headers=response.headers, stream=response.stream)

    monkeypatch.setattr(backsearch_client, "transport", httpx.MockTransport(answer))
    return router


@pytest.fixture
def run(request, capsys):
    """`hermes backsearch`, in this process. Returns the exit status and all that it printed."""
    import hermes_backsearch
    from helpers import command_line

    def run_command(*args):
        if args[0] == "status" and importlib.util.find_spec("hermes_cli"):
            request.getfixturevalue("hermes_home")  # status loads Hermes, which finds its plugins only once
        return command_line(hermes_backsearch, capsys, *args)

    return run_command


@pytest.fixture
def archive(env):
    with Archive() as server:
        env(OPENREWARD_SEARCH_URL=server.url)
        yield server


@pytest.fixture
def model():
    with Model() as server:
        yield server


@pytest.fixture
def home(tmp_path, model, archive):
    """The test's profile, set up for real Hermes to use the stand-ins."""
    home = Home(tmp_path, model.url, archive.url)
    home.variables["HERMES_BUNDLED_PLUGINS"] = str(tmp_path / "none")  # they are slow to load
    return home


@pytest.fixture
def bundled_plugins(home):
    """Has a child process load the plugins that come with Hermes, such as those behind web_search."""
    del home.variables["HERMES_BUNDLED_PLUGINS"]


@pytest.fixture(scope="session")
def hermes_home(tmp_path_factory):
    """Real Hermes in this process, with a folder install: a second copy beside the imported one."""
    first_home = Home(tmp_path_factory.mktemp("hermes"))
    first_home.install()
    with pytest.MonkeyPatch.context() as patch:
        for name, value in first_home.variables.items():
            patch.setenv(name, value)
        importlib.import_module("run_agent")
    return first_home


@pytest.fixture
def loaded_hermes(hermes_home, home, monkeypatch):
    """Hermes 0.22.2 loads plugins once for each profile, so the test's own profile has the plugin too."""
    from hermes_cli.plugins import discover_plugins

    (home.path / "plugins").symlink_to(hermes_home.path / "plugins")
    home.enable()
    monkeypatch.setenv("HERMES_BUNDLED_PLUGINS", home.variables["HERMES_BUNDLED_PLUGINS"])
    monkeypatch.chdir(home.workdir)
    monkeypatch.setattr("agent.retry_utils.jittered_backoff", lambda *_, **__: 0.01)  # up to a minute
    discover_plugins()


@pytest.fixture
def plugin(loaded_hermes, model, env, monkeypatch):
    """The copy of the plugin that Hermes loaded, with a model that forecasts and is old enough."""
    from hermes_backsearch.pinning.plugin import loaded_plugin

    model.policy = forecaster
    env(BACKSEARCH_MODEL_CUTOFF="2025-03")
    importlib.import_module(
        ".backtest.commands.run", loaded_plugin().__name__
    )  # so that a test can patch any part
    for copy in (loaded_plugin().__name__, "hermes_backsearch"):
        monkeypatch.setattr(
            importlib.import_module(".backtest.episode.model_loop", copy), "FIRST_PAUSE_SECONDS", 0.001
        )
    return loaded_plugin()


@pytest.fixture
def command(plugin, capsys):
    """`hermes backsearch`, in this process, with the copy of the plugin that Hermes loaded."""
    from helpers import command_line

    return lambda *args: command_line(plugin, capsys, *args)


@pytest.fixture
def here(command):
    """Runs the study of q.csv."""
    return lambda *flags: command("run", "q.csv", "--out", "study", *flags)


@pytest.fixture
def add_tool(loaded_hermes, monkeypatch):
    """Registers a tool that always gives one result, in a toolset of its name unless it replaces a tool."""
    from tools.registry import registry

    added = []

    def add(name, result):
        if entry := registry.get_entry(name):
            monkeypatch.setattr(entry, "handler", lambda args, **_: result)
            monkeypatch.setattr(entry, "check_fn", lambda: True)
        else:
            schema = {
                "name": name,
                "description": "A stand-in.",
                "parameters": {"type": "object", "properties": {}},
            }
            registry.register(name, name, schema, lambda args, **_: result)
            added.append(name)

    yield add
    for name in added:
        registry.deregister(name)


@pytest.fixture
def session(request):
    """An id that no other test has used, since pins last as long as the process."""
    return request.node.name


@pytest.fixture(params=["chat_completions", "anthropic_messages", "codex_responses", "bedrock_converse"])
def api(request, env, model):
    """An agent's options for each API that Hermes speaks."""
    if request.param == "bedrock_converse":
        from agent.bedrock_adapter import reset_client_cache

        reset_client_cache()
        env(AWS_ENDPOINT_URL=model.url, AWS_ACCESS_KEY_ID="none", AWS_SECRET_ACCESS_KEY="none")
    return {"api_mode": request.param, "model": "claude-test" if "anthropic" in request.param else "scripted"}


@pytest.fixture
def agent(add_tool, model):
    """Makes real Hermes agents that talk to the scripted model."""
    from run_agent import AIAgent

    add_tool("web_search", "PLANTED-web")  # where Hermes would send a call to backsearch
    made = []

    def make(**options):
        endpoint = {
            "provider": "custom",
            "base_url": f"{model.url}/v1",
            "api_key": "none",
            "model": "scripted",
        }
        made.append(AIAgent(**{**endpoint, "quiet_mode": True, **options}))
        made[-1].tool_delay = 0
        return made[-1]

    yield make
    for each in made:
        each.close()


@pytest.fixture
def study(tmp_path):
    """Writes a study from rows of a questions file and a function that gives each episode's fields."""
    from standin.studies import write_study

    def make(rows, episode, name="study", **options):
        (tmp_path / f"{name}.json").write_text(json.dumps(rows))
        return write_study(tmp_path / name, tmp_path / f"{name}.json", episode, **options)

    return make
