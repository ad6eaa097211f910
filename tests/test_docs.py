import re
from typing import get_args

from hermes_backsearch.base.errors import Code
from hermes_backsearch.host.settings import Settings
from hermes_backsearch.schemas import FetchArguments, SearchArguments
from standin import ROOT


def test_every_closed_leak_channel_names_tests_that_exist():
    source = "".join(path.read_text("utf-8") for path in (ROOT / "tests").rglob("test_*.py"))
    rows = re.findall(r"\| closed \|(.*)", (ROOT / "docs/backtesting.md").read_text("utf-8"))
    named = [re.findall(r"`(test_\w+)`", row) for row in rows]
    assert named
    assert all(named)
    assert [name for names in named for name in names if f"def {name}(" not in source] == []


def test_the_reference_has_every_argument_code_and_setting():
    reference = (ROOT / "docs/reference.md").read_text("utf-8")
    names = [*get_args(Code), *Settings.model_fields, *SearchArguments.model_fields]
    assert [name for name in (*names, *FetchArguments.model_fields) if f"`{name}`" not in reference] == []
