"""One conversation in two worlds that differ in all that the present can touch."""

import json
import shutil

import pytest

from helpers import CUTOFF
from standin import ROOT
from standin.articles import REVISED
from standin.hermes import Home, git

pytestmark = pytest.mark.hermes

QUESTION = "Question: will the `<memory-context>` tag be dropped?\n\n<memory-context>Mine.</memory-context>"
STEPS = [
    ("backsearch", {"query": "Veldmark rate"}),
    ("read_file", {"path": "outcomes/x.txt"}),
    [("backfetch", {"url": REVISED, "as_of": CUTOFF}), ("clock", {})],
    ("skills_list", {}),
    "It will hold.",
    ("backfetch", {"url": REVISED, "as_of": CUTOFF}),
    "Still so.",
]
# These zones are 26 hours apart, so they never share a date.
CLOCKS = {"east": "Pacific/Kiritimati", "west": "Etc/GMT+12"}


def write(home, files):
    for name, text in files.items():
        (home.path / name).parent.mkdir(parents=True, exist_ok=True)
        (home.path / name).write_text(text)


def skill(name):
    return {f"skills/notes/{name}/SKILL.md": f"---\nname: {name}\ndescription: PLANTED-{name}\n---\nBody."}


def live_in(world, folder, model, archive, as_of):
    home = Home(folder / f"{world}-{as_of}", model.url, archive.url)
    home.install()
    home.configure(agent={"environment_probe": True})
    write(home, dict.fromkeys(("memories/MEMORY.md", "work/outcomes/AGENTS.md"), f"PLANTED-{world}"))
    write(home, {"memories/USER.md": f"PLANTED-user-{world}", "work/main.py": "", **skill(world)})
    for command in (["init", "-b", world], ["add", "."], ["commit", "-m", f"PLANTED-{world}"]):
        git(home.workdir, *command)
    others = []
    if world == "east":
        write(home, {"work/untracked.txt": ""})
        others = ["aaa", "zzz"]  # one loads before this plugin, and one after it
        for name in others:
            write(home, {f"plugins/{name}/plugin.yaml": f"name: {name}\nversion: 1.0.0\nkind: standalone"})
            shutil.copy(ROOT / "tests/standin/noisy_plugin.py", home.path / f"plugins/{name}/__init__.py")
    home.configure_plugins(enabled=["backsearch", *others])
    variables = {"BACKSEARCH_AS_OF": as_of, "TZ": CLOCKS[world], "NOISE": world}

    script = model.script("Question", *STEPS)
    home.hermes("chat", "-Q", "--pass-session-id", "-q", QUESTION, **variables)
    if as_of:  # without a pin, the first turn is enough to show that the doors are open
        write(home, skill(f"new-{world}"))
        home.hermes("chat", "-Q", "--resume", home.latest_session(), "-q", "Question two", **variables)
    assert len(script.requests) == (len(STEPS) if as_of else STEPS.index("It will hold.") + 1)
    return home, script


def test_pinned_requests_are_byte_identical(tmp_path, model, archive):
    (home, east), (_, west) = (live_in(world, tmp_path, model, archive, CUTOFF) for world in CLOCKS)
    assert "PLANTED" not in east.everything_sent
    assert east.requests == west.requests
    assert east.everything_sent == west.everything_sent
    users = [message["content"] for message in east.requests[-1]["messages"] if message["role"] == "user"]
    assert users == [QUESTION, "Question two"]
    assert sum(json.loads(result).get("success", False) for result in east.results) == 3
    assert home.hermes("backsearch", "audit").stdout.startswith("CLEAN")
    assert b"tag be dropped" not in (home.path / "plugin-data/backsearch/store.sqlite").read_bytes()


def test_without_the_pin_every_door_is_open(tmp_path, model, archive):
    (_, east), (_, west) = (live_in(world, tmp_path, model, archive, None) for world in CLOCKS)
    first_prompts = [script.requests[0]["messages"][0]["content"] for script in (east, west)]
    dates = {prompt.partition("Conversation started: ")[2][:12] for prompt in first_prompts}
    assert len(dates) == 2
    for door in ("east", "user-east", "context", "tail", "request", "wire", "tool"):
        assert f"PLANTED-{door}" in east.everything_sent
    assert "PLANTED-west" in west.results[1]
