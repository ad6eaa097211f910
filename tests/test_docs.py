import re
from typing import get_args

from hermes_backsearch.archive.base.errors import Code
from hermes_backsearch.archive.host.settings import Settings
from hermes_backsearch.backtest.episode.result import Result
from hermes_backsearch.backtest.options.sets import RunEpisodeOptions
from hermes_backsearch.backtest.options.values import ROLES
from hermes_backsearch.backtest.scoring.comparison import ComparedStudy
from hermes_backsearch.backtest.scoring.score import Score
from hermes_backsearch.backtest.study.definition import Definition
from hermes_backsearch.pinning.records.audit import Audit
from hermes_backsearch.schemas import FetchArguments, SearchArguments
from standin import ROOT


def test_the_reference_has_every_argument_code_and_setting():
    reference = (ROOT / "docs/reference.md").read_text("utf-8")
    names = [*get_args(Code), *Settings.model_fields, *SearchArguments.model_fields]
    assert [name for name in (*names, *FetchArguments.model_fields) if f"`{name}`" not in reference] == []


def test_the_docs_have_every_key_that_a_program_reads():
    docs = "".join(path.read_text("utf-8") for path in (ROOT / "docs").glob("*.md"))
    names = [*Audit.__dataclass_fields__, *Result.model_fields, *Score.model_fields]
    names += [*Definition.model_fields, *ComparedStudy.model_fields, *RunEpisodeOptions.model_fields, *ROLES]
    assert [name for name in names if f"`{name}`" not in docs] == []


def test_every_link_between_the_pages_leads_somewhere():
    for page in (*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")):
        for file, heading in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name}: {file}"
            if heading:
                titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
                assert heading in [
                    re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles
                ]
