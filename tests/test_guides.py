"""Runs the commands of the guides on the stand-ins. In a guide's output, … stands for anything."""

import doctest
import re
import shlex
import shutil
import sys

import pytest

from standin import ROOT
from standin.hermes import HERMES
from standin.questions import demo_articles, demo_forecaster

pytestmark = pytest.mark.hermes


@pytest.mark.parametrize(
    "guide", ["README.md", "docs/chat.md", "docs/backtesting.md", "docs/market.md", "docs/walking-forward.md"]
)
def test_each_command_prints_what_the_guide_shows(command, home, model, archive, guide):
    shutil.copytree(ROOT / "examples", home.workdir / "examples")
    archive.articles, model.policy = archive.articles + demo_articles(), demo_forecaster
    blocks = re.findall(r"```console\n(.*?)```", (ROOT / guide).read_text("utf-8"), re.DOTALL)
    steps = [step for block in blocks for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]]
    assert steps
    for step in steps:
        line, *shown = step.replace("\\\n", "").splitlines()
        words = shlex.split(line)
        if words[:2] == ["hermes", "backsearch"]:
            code, output = command(*words[2:])
        elif words[0] == "cp":
            code, output = 0, shutil.copy(*words[1:])
        else:
            variables = dict([words.pop(0).split("=")] if "=" in words[0] else [])
            done = home.run([{"hermes": HERMES, "python": sys.executable}[words[0]], *words[1:]], **variables)
            code, output = done.returncode, done.stdout + done.stderr
        pattern = ".*".join(
            re.escape(part.strip()) for each in shown for part in " ".join(each.split()).split("…")
        )
        assert (code, bool(re.search(pattern, " ".join(output.split())))) == (0, True), f"$ {line}\n{output}"


def test_the_python_of_the_training_guide_gives_what_it_shows(plugin, home, model):
    shutil.copytree(ROOT / "examples", home.workdir / "examples")
    blocks = re.findall(r"```pycon\n(.*?)```", (ROOT / "docs/training.md").read_text("utf-8"), re.DOTALL)
    examples = doctest.DocTestParser().get_doctest(
        "\n".join(blocks), {"POLICY_URL": f"{model.url}/v1"}, "training.md", None, 0
    )
    failed, attempted = doctest.DocTestRunner().run(examples)
    assert (failed, attempted > 3) == (0, True)
