"""Redaction hides credentials, and changes no experiment. Every key here is invented."""

import html
import json
from urllib.parse import quote, quote_plus

import pytest

from helpers import CUTOFF
from hermes_backsearch import Episode, audit
from hermes_backsearch.backtest.episode.secrets import Secrets, is_written_form_of

KEY, OTHER_KEY = "vk7Qm2xT9pLw4", "vk3Zr8nB5cYd1"


def calls(name, **arguments):
    return {"tool_calls": [{"type": "function", "function": {"name": name, "arguments": arguments}}]}


def shown_by_a_tool(text):
    def lookup(*, as_of):
        return text

    return Episode("Q?", CUTOFF, tools=[lookup]).step(calls("lookup"))[-1]["content"]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("POSTGRES_PASSWORD", word) for word in ("secret", "password", "Treasury", "ADMINISTRATOR")],
        *[("SORT_KEY", "close_price"), ("CACHE_KEY", "2026-01-15"), ("TOKEN_LIMIT", "10000000")],
        *[("AUTH_REALM", "us-east-1"), ("SECRET_PHRASE", "interest rates"), ("TOKEN_MODEL", "gpt-4o-mini")],
        *[("AUTH_URL", "https://news.example.com/read"), ("AUTH_ISSUER", "news.example.com")],
    ],
)
def test_ordinary_words_under_a_keys_name_are_kept(env, name, value):
    env(**{name: value})
    text = f"The Treasury secretary said {value}."
    assert Secrets().hide(text) == shown_by_a_tool(text) == text


@pytest.mark.parametrize("value", ["secret", KEY])
def test_a_query_and_the_models_words_are_sent_and_kept_as_written(env, archive, value):
    env(POSTGRES_PASSWORD=value)
    query, given = f"Treasury {value}ary", []

    def note(text: str, *, as_of):
        given.append(text)

    episode = Episode("Who?", CUTOFF, type="text", tools=[note])
    answer = f'Answer: {{"{query}": 1}}'
    for reply in (calls("backsearch", query=query), calls("note", text=query), {"content": answer}):
        episode.step(reply)
    result = episode.result()
    assert (archive.requests[0][1]["query"], given) == (query, [query])
    assert (result["answer"], result["forecast"], result["messages"]) == (
        answer,
        {query: 1},
        episode.messages,
    )


@pytest.mark.parametrize(
    "link",
    [
        "https://news.example.com/read?article_key=8812",
        "https://news.example.com/read?key=8812&author=ansel&keyword=rates",
        "https://news.example.com/list?page_token=CiAKGjBpNDd2Nmp2&sort_key=date",
        "https://files.example.com/a.pdf?expires=1768435200&signature=9f2c4e6a8b0d1f3a",
    ],
)
def test_a_link_that_a_tool_returns_still_works(link):
    assert shown_by_a_tool(link) == link


@pytest.mark.parametrize(
    "place", ["https://h.example/?apiKey={}", "https://h.example/?a=1&token={}", "ftp://{}@h"]
)
def test_an_accounts_key_in_a_tools_link_is_hidden_though_no_variable_has_it(place):
    assert shown_by_a_tool(place.format(KEY)) == place.format("[redacted]")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("VENDOR_API_KEYS", f"{OTHER_KEY},{KEY}"),
        ("VENDOR_TOKENS", f"{OTHER_KEY} {KEY}"),
        ("VENDOR_KEYS", json.dumps([KEY, OTHER_KEY])),
        ("VENDOR_AUTH", f"Bearer {KEY}"),
        ("VENDOR_CREDENTIALS", f"me:{KEY}"),
        ("VENDOR_CONFIG", json.dumps({"region": "north", "api_key": KEY})),
        ("CONNECTION", f"Server=db;Password={KEY};Timeout=5"),
        ("DATABASE_URL", f"postgres://me:{KEY}@db/prices"),
        ("EXPORTER_HEADERS", f"team=a,Authorization=Bearer {KEY}"),
    ],
    ids=lambda text: text.replace(KEY, "…"),  # pytest puts a test's id in the environment
)
def test_a_key_is_found_inside_a_list_or_a_longer_value(env, name, value):
    env(**{name: value})
    assert shown_by_a_tool(f"Asked with {KEY}.") == "Asked with [redacted]."


@pytest.mark.parametrize(
    "escape",
    [
        quote,
        quote_plus,
        html.escape,
        lambda key: quote(quote(key, safe="")),
        lambda key: quote(key, safe="").replace("%2F", "%2f"),
        lambda key: json.dumps(key)[1:-1],
        lambda key: json.dumps(key)[1:-1].replace("/", "\\/").replace("+", "\\u002B"),
        lambda key: json.dumps(json.dumps(key))[3:-3],
    ],
)
def test_a_key_is_hidden_however_it_is_escaped(env, escape):
    key = 'v7/Q+m"2\\x&Té9=='
    env(VENDOR_KEY=key)
    assert shown_by_a_tool(f"Asked with {escape(key)}.") == "Asked with [redacted]."


@pytest.mark.parametrize("key", ["8" * 20, "qwzrtplkmnbvcxsd", "Summer2026!", "sk-live-ab12"])
def test_a_key_of_any_alphabet_is_hidden(env, key):
    env(VENDOR_KEY=key)
    assert shown_by_a_tool(f"Asked with {key}.") == "Asked with [redacted]."


def test_the_model_gets_a_questions_link_whole_and_the_record_does_not():
    question = f"Will it rise? See https://data.example.com/series?id=7&api_key={KEY} first."
    episode = Episode(question, CUTOFF, prompt=question)
    assert episode.messages[1]["content"] == question
    episode.step({"content": "Probability: 0.5"})
    result = episode.result()
    assert KEY not in json.dumps([result, audit(result["session_id"]).rows])
    assert result["question"] == question.replace(KEY, "[redacted]")


def test_a_text_is_known_by_its_written_form_whichever_key_it_had():
    text = f"See https://h.example/?api_key={KEY}&id=7 (twice)."
    written = Secrets().hide(text)
    same = [text, written, text.replace(KEY, OTHER_KEY)]
    changed = [text.replace("id=7", "id=8"), text.replace(KEY, "a b"), text + " More."]
    assert [each for each in same + changed if is_written_form_of(written, each)] == same
    assert (is_written_form_of(text, text), is_written_form_of(text, written)) == (True, False)
