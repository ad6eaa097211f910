import json

import pytest

from helpers import CUTOFF, URL, fetch, hit, is_blocked, page, search, sent, turn
from hermes_backsearch import tools
from standin.archive import KEY
from standin.articles import LONG


def test_status_gives_each_setting_with_its_source_and_changes_nothing(run, service, env, tmp_path):
    env(BACKSEARCH_CORPUS="cc_news")
    (tmp_path / ".env").write_text(f"BACKSEARCH_AS_OF={CUTOFF}")
    code, output = run("status")
    lines = [" ".join(line.split()) for line in output.splitlines()]
    assert (code, lines[0]) == (0, "The tools will be offered to the model.")
    assert "overrides the value in your shell" in lines[1]
    assert f"as_of {CUTOFF} (BACKSEARCH_AS_OF in .env)" in lines
    assert "corpus cc_news (BACKSEARCH_CORPUS in environment)" in lines
    assert f"store {tmp_path}/plugin-data/backsearch/store.sqlite, not created yet (default)" in lines
    assert KEY not in output
    assert not service.calls
    assert not (tmp_path / "plugin-data").exists()


@pytest.mark.parametrize(
    ("variables", "code", "words"),
    [
        ({"OPENREWARD_API_KEY": None}, 1, "will not be offered"),
        ({"BACKSEARCH_AS_OF": ""}, 1, "set but empty"),
        ({"BACKSEARCH_CACHE": "replay"}, 1, "no store to replay"),
        ({"BACKSEARCH_AS_OF": "2023-06-01"}, 0, "Move it: `export BACKSEARCH_AS_OF=DATE`"),
        ({"BACKSEARCH_AS_OF": CUTOFF}, 0, "settings.model_cutoff YYYY-MM --force`"),
        (
            {"BACKSEARCH_AS_OF": CUTOFF, "BACKSEARCH_MODEL_CUTOFF": "2026-06"},
            0,
            "BACKSEARCH_MODEL_CUTOFF=ignore",
        ),
        ({"BACKSEARCH_STORE": __file__ + "/x"}, 0, "`export BACKSEARCH_STORE=FILE`"),
        ({"BACKSEARCH_STORE": __file__}, 0, "uncached"),
        ({"BACKSEARCH_STORE": __file__, "BACKSEARCH_AS_OF": CUTOFF}, 1, "not a database"),
        ({"BACKSEARCH_STORE": __file__ + "/x", "BACKSEARCH_AS_OF": CUTOFF}, 1, "cannot be written"),
    ],
)
def test_status_says_what_is_wrong(run, env, variables, code, words):
    env(**variables)
    result = run("status")
    assert result[0] == code
    assert words in result[1]


@pytest.mark.parametrize(
    ("status", "cure"), [(401, "new OPENREWARD_API_KEY"), (402, "top up at https://openreward.ai")]
)
def test_a_refusal_leads_with_its_cure_and_status_shows_it_while_it_stands(run, service, env, status, cure):
    service["search"].respond(json={"hits": [hit()]})
    search(query="cached")
    service["search"].respond(status)
    assert cure in search()["error"][:45]
    printed = run("search", "rate", "--as-of", CUTOFF)[1]
    assert (cure in printed, "calling" in printed, "the user" in printed) == (True, False, False)
    assert search(query="cached")["success"]
    code, output = run("status")
    assert (code, cure in output, len(service.calls)) == (1, True, 3)

    env(OPENREWARD_API_KEY="another-key")
    assert run("status")[0] == 0
    env(OPENREWARD_API_KEY=KEY)
    service["search"].respond(json={"hits": [hit()]})
    assert (run("status")[0], search()["success"], run("status")[0]) == (1, True, 0)


def test_search_takes_the_tools_arguments_and_gives_its_exact_result(run, service):
    service["search"].respond(json={"hits": [hit()]})
    flags = [
        "--as-of",
        CUTOFF,
        "--k",
        "3",
        "--allowed-domains",
        "a.com,b.com",
        "--allowed-domains",
        "example.com",
    ]
    code, output = run("search", "rate", *flags, "--json")
    (request,) = sent(service["search"])
    assert request == {
        "query": "rate",
        "as_of": CUTOFF,
        "k": 3,
        "allowed_domains": ["a.com", "b.com", "example.com"],
    }
    assert (code, output) == (0, tools.backsearch(request) + "\n")


def test_an_error_exits_with_1(run):
    code, output = run("fetch", URL)
    assert code == 1
    assert output.startswith("invalid_arguments: as_of is required")


@pytest.mark.parametrize("flags", [(), ("--json",)])
@pytest.mark.parametrize("command", [("search", "rate", "--read-top", "1"), ("fetch", URL)])
def test_archived_text_cannot_reach_the_terminal_as_an_escape(run, service, command, flags):
    hostile = "Plain \x1b]0;title\x07 \x9b2J \rover \u202eesrever"
    service["search"].respond(json={"hits": [hit(title=hostile)]})
    service["fetch"].respond(json=page(hostile))
    code, output = run(*command, "--as-of", CUTOFF, *flags)
    assert (code, "Plain" in output, URL in output) == (0, True, True)
    assert output.replace("\n", "").isprintable()


def test_audit_gives_the_verdict_first_and_as_its_exit_status(run, archive, env):
    assert run("audit")[0] == run("audit", "--all")[0] == 1
    search("unpinned")
    env(BACKSEARCH_AS_OF=CUTOFF)
    with turn("good"):
        search("good")
    run("search", "rate")

    code, output = run("audit")
    assert (code, output.splitlines()[0]) == (0, "CLEAN  good")
    assert "newest crawl date  2026-01-14" in output
    code, output = run("audit", "unpinned")
    assert (code, output.splitlines()[:2]) == (
        1,
        ["NOT PINNED  unpinned", "- the conversation was not pinned"],
    )
    assert ("billed 1 request." in output, "SPOILED" in output) == (True, False)
    code, output = run("audit", "--all")
    assert (code, [line.split()[0] for line in output.splitlines()]) == (1, ["NOT", "CLEAN", "SPOILED"])
    report = json.loads(run("audit", "good", "--json")[1])
    assert [row["kind"] for row in report["rows"]] == ["turn_start", "call", "turn_end"]


@pytest.mark.parametrize("as_of", [CUTOFF, None], ids=["pinned", "chat"])
def test_show_prints_what_was_asked_and_shown_in_order(run, archive, env, as_of):
    assert run("show")[0] == 1
    env(BACKSEARCH_AS_OF=as_of)
    with turn():
        search(k=1)
        is_blocked("terminal")
        passages = fetch(url=LONG, offset=40_000)["text"]
        fetch()
    code, output = run("show")
    expected = [
        '> backsearch {"query": "Veldmark rate"',
        "expect it to hold",
        *["terminal: blocked"] * bool(as_of),
    ]
    places = [output.index(each) for each in (*expected, passages[-60:].strip(), "no_capture")]
    assert (code, places) == (0, sorted(places))
