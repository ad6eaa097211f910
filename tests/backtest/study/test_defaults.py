"""A new study or episode has stricter settings than a chat."""

import json

import pytest

from helpers import CUTOFF, search, write_questions
from hermes_backsearch import Episode, run_episode
from standin.articles import capture
from standin.model import forecaster

MARKETS = ["kalshi.com", "manifold.markets", "metaculus.com", "polymarket.com"]
STRICT = {"corpus": ["cc_news"], "blocked_domains": MARKETS}


def filters_sent(archive):
    names = ("corpus", "blocked_domains", "allowed_domains")
    return [
        {name: body[name] for name in names if name in body}
        for path, body, _ in archive.requests
        if path == "/search"
    ]


def step(episode, tool, **arguments):
    call = {"id": tool, "type": "function", "function": {"name": tool, "arguments": json.dumps(arguments)}}
    return json.loads(episode.step({"role": "assistant", "tool_calls": [call]})[-1]["content"])


@pytest.mark.hermes
@pytest.mark.parametrize(
    ("config", "variables", "sent", "shown"),
    [
        ({}, {}, STRICT, f"corpus cc_news blocked {', '.join(MARKETS)}"),
        ({}, {"BACKSEARCH_CORPUS": "", "BACKSEARCH_BLOCKED_DOMAINS": " "}, STRICT, "corpus cc_news"),
        ({"corpus": "all", "blocked_domains": []}, {}, {}, "corpus all blocked no domains"),
        ({}, {"BACKSEARCH_CORPUS": "ALL", "BACKSEARCH_BLOCKED_DOMAINS": "[]"}, {}, "corpus all"),
        ({"corpus": ["all"]}, {}, {"blocked_domains": MARKETS}, "corpus all"),
        ({"blocked_domains": "a.com"}, {}, STRICT | {"blocked_domains": ["a.com"]}, "blocked a.com"),
    ],
)
def test_a_new_study_searches_the_news_without_the_markets(
    here, home, env, archive, config, variables, sent, shown
):
    write_questions(home, 1)
    home.enable(**config)
    env(**variables)
    code, output = here()
    assert (code, filters_sent(archive), shown in " ".join(output.split())) == (0, [sent], True), output


@pytest.mark.hermes
def test_a_study_keeps_its_settings_when_they_are_unset(here, home, env, archive):
    write_questions(home, 2)
    env(BACKSEARCH_CORPUS="all", BACKSEARCH_BLOCKED_DOMAINS="[]")
    here("--limit", "1")
    env(BACKSEARCH_CORPUS=None, BACKSEARCH_BLOCKED_DOMAINS=None)
    assert (here()[0], filters_sent(archive)) == (0, [{}, {}])
    assert json.loads((home.workdir / "study/study.json").read_text())["settings"]["max_lookups"] == 100


def test_run_episode_has_the_same_defaults(archive, model):
    model.policy = forecaster
    assert run_episode("Veldmark rate?", CUTOFF, base_url=f"{model.url}/v1", model="small")["clean"]
    assert filters_sent(archive) == [STRICT]


def test_an_episode_cannot_reach_a_market_and_may_still_keep_to_other_domains(archive):
    odds = "https://www.polymarket.com/event/veldmark"
    archive.articles.append(capture(odds, "2026-01-10", "Veldmark rate odds", "Invented odds of 99%."))
    episode = Episode("Veldmark rate?", CUTOFF)
    found = step(
        episode, "backsearch", query="Veldmark rate", allowed_domains=["polymarket.com", "example.com"]
    )
    assert (found["success"], "polymarket" in str(found["hits"])) == (True, False)
    assert filters_sent(archive) == [{"corpus": ["cc_news"], "allowed_domains": ["example.com"]}]
    assert step(episode, "backfetch", url=odds)["code"] == "blocked"


@pytest.mark.parametrize("corpus", [None, "all"])
def test_a_chat_searches_everything(archive, env, corpus):
    env(BACKSEARCH_CORPUS=corpus)
    Episode("Veldmark rate?", CUTOFF)
    assert (bool(search()["hits"]), filters_sent(archive)) == (True, [{}])


@pytest.mark.parametrize("corpus", ["all,cc_news", "all.", "*", "\uff41ll"])
def test_a_corpus_that_may_have_been_meant_as_all_is_refused(archive, env, corpus):
    env(BACKSEARCH_CORPUS=corpus)
    assert ("The setting corpus" in search()["error"], archive.requests) == (True, [])
