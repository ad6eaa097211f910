"""plugins.isolation: host, where Hermes runs the plugin in a child process."""

import json

import pytest

from helpers import CUTOFF
from hermes_backsearch import audit
from standin import ROOT
from standin.articles import FUTURE_FACT, REVISED

pytestmark = pytest.mark.hermes


@pytest.fixture(autouse=True)
def isolated(home):
    pytest.importorskip("hermes_cli.plugin_isolation", reason="this Hermes cannot isolate plugins")
    home.install(as_of=CUTOFF)
    home.configure_plugins(isolation="host")


def test_a_chat_is_pinned_and_reads_through_the_bridge(home, model):
    (home.path / "memories").mkdir()
    (home.path / "memories/MEMORY.md").write_text(f"The bank {FUTURE_FACT}.")
    fetch = {"name": "backfetch", "arguments": {"url": REVISED, "as_of": "2026-02-01"}}
    script = model.script("Question", ("tool_call", fetch), ("terminal", {"command": "date"}))
    home.hermes("-z", "Question")
    assert json.loads(script.results[0])["as_of"] == CUTOFF
    assert "terminal is blocked" in script.results[1]
    assert FUTURE_FACT not in script.everything_sent
    assert "through tool_call" in script.everything_sent
    assert audit(home.latest_session()).reasons == []


@pytest.mark.usefixtures("bundled_plugins")
def test_a_call_by_name_cannot_be_carried_and_spoils(home, model):
    model.script("Question", ("backsearch", {"query": "Veldmark rate", "as_of": CUTOFF}))
    home.hermes("-z", "Question", FIRECRAWL_API_URL="http://127.0.0.1:9")
    assert "plugins.isolation" in " ".join(audit(home.latest_session()).reasons)


def test_pin_names_the_cause(home):
    code = f"import standin; standin.import_plugin().pin('s', '{CUTOFF}')"
    assert "plugins.isolation is host" in home.python("-c", code, PYTHONPATH=ROOT / "tests").stderr


def test_a_mark_reaches_the_plugins_own_process(home, model):
    model.script("Question", "An answer.")
    home.hermes("-z", "[pin 2026-01-13] Question")
    assert audit(home.latest_session()).cutoffs == ["2026-01-13"]
