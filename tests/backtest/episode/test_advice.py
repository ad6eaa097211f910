"""Nothing but the code chooses the advice."""

import re
import sys
from types import SimpleNamespace
from typing import get_args

import pytest

from hermes_backsearch.backtest.episode.result import Stop, advice_on
from hermes_backsearch.backtest.models.endings import ADVICE, ENDINGS, advice_for
from standin import ROOT


def result(stop, *codes, sentence="your model reached the time limit: HTTP 429"):
    return SimpleNamespace(stop=stop, reason_codes=list(codes), reasons=[sentence for _ in codes])


def test_the_words_of_a_reason_choose_nothing():
    assert "--define" in advice_on(result("failed", "user_tool_raised", "unanswered"))
    assert "--define" not in advice_on(result("failed", "unavailable"))


@pytest.mark.parametrize("episode", [result("no_answer"), result("no_answer", "declined")])
def test_an_episode_without_an_answer_is_offered_a_prompt_or_another_model(episode):
    assert "--prompt" in advice_on(episode)
    assert "another --model" in advice_on(episode)


@pytest.mark.parametrize("stop", get_args(Stop))
def test_a_code_that_is_not_known_has_advice_too(stop):
    advice = advice_on(result(stop, "from_a_later_release"))
    assert "audit --study" in advice
    assert ("repeat your" in advice) == (stop in ("failed", "cancelled"))


def test_an_answer_that_is_clean_needs_none():
    assert advice_on(result("answered")) == ""


def test_advice_names_the_command_as_it_was_typed(monkeypatch):
    assert "`hermes backsearch run`" in advice_for("time_limit")
    monkeypatch.setattr(sys, "argv", ["backsearch"])
    assert "`backsearch run`" in advice_for("time_limit")
    assert [code for code in ADVICE if "hermes" in advice_for(code)] == []


def test_the_manual_lists_every_ending_under_its_stop():
    text = (ROOT / "docs/models.md").read_text("utf-8")
    listed = dict(re.findall(r"^\| `(\w+)` \| `(\w+)` \|", text, re.MULTILINE))
    assert listed == {code: row.stop for code, row in ENDINGS.items()}
