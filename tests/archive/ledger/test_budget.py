from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from helpers import CUTOFF, URL, audit, fetch, hit, page, restart, search, turn
from hermes_backsearch.archive.base.deadline import Deadline
from hermes_backsearch.archive.base.errors import ToolError
from hermes_backsearch.archive.ledger.budget import Budget
from hermes_backsearch.pinning import hooks
from standin.articles import LONG, REVISED


def test_stored_answers_count_so_a_rerun_stops_at_the_same_call(archive, env):
    env(BACKSEARCH_MAX_LOOKUPS=2)
    runs = [
        [search(name), fetch(name), search(name, read_top="x"), fetch(name, url=REVISED), search(name)]
        for name in "ab"
    ]
    assert [each.get("code") for each in runs[0]] == [
        None,
        "no_capture",
        "invalid_arguments",
        None,
        "budget_spent",
    ]
    assert "Answer from what you already have" in runs[0][-1]["error"]
    assert (runs[1], archive.billed) == (runs[0], 2)


def test_the_budget_is_exact_among_concurrent_subagents_some_of_which_miss(archive, env):
    env(BACKSEARCH_MAX_LOOKUPS=10)
    archive.latency = 0.02

    def subagent(n):
        hooks.subagent_start(parent_session_id="parent", child_session_id=f"child{n}")
        return search(f"child{n}", query=f"rate {n}") if n % 3 == 2 else fetch(f"child{n}")

    with ThreadPoolExecutor(36) as pool:
        codes = Counter(result.get("code") for result in pool.map(subagent, range(36)))
    assert (codes[None], archive.billed) == (10, 10)
    assert search("parent")["code"] == "budget_spent"


def test_a_resumed_conversation_keeps_its_count_and_a_rerun_under_its_id_does_not(archive, env):
    env(BACKSEARCH_MAX_LOOKUPS=1)
    for first, code in [(True, None), (False, "budget_spent"), (True, None)]:
        with turn(first=first):
            assert search().get("code") == code
        restart()


def test_a_limit_that_is_set_midway_counts_what_was_spent_without_one(archive, env):
    codes = []
    for n, limit in enumerate([None, 3, None, 3]):
        env(BACKSEARCH_MAX_LOOKUPS=limit)
        codes.append(search(query=f"rate {n}").get("code"))
    assert codes == [None, None, None, "budget_spent"]


def test_slots_in_flight_are_not_handed_out_again():
    budget, limit = Budget(), Deadline(bool)
    assert [budget.take(2, 3, limit), budget.take(2, 3, limit)] == [2, 1]


def test_a_wait_for_a_slot_ends_at_an_interrupt():
    budget = Budget()
    budget.take(1, 1, Deadline(bool))
    with pytest.raises(ToolError, match="interrupted"):
        budget.take(1, 1, Deadline(lambda: True))


@pytest.mark.parametrize(
    ("call", "body"),
    [
        (fetch, page(crawl_date=None)),
        (fetch, page("")),
        (fetch, page(redirect={"to": "on"})),
        (fetch, []),
        (search, {"hits": [hit()], "degraded": True}),
        (search, {"hits": []}),
    ],
    ids=["undated", "blank", "redirect", "malformed", "degraded", "empty"],
)
def test_every_answer_that_costs_money_counts(service, env, call, body):
    env(BACKSEARCH_MAX_LOOKUPS=3, BACKSEARCH_AS_OF=CUTOFF)
    service[call.__name__].respond(json=body)
    for n in range(10):
        call(url=f"{URL}/{n}/", query=f"rate {n}")
    assert len(service.calls) == audit().billed_requests == 3


def test_searches_and_fetches_are_counted_apart(archive):
    search(read_top=2)
    fetch(url=LONG)
    assert (audit().billed_searches, audit().billed_fetches, audit().billed_requests) == (1, 3, 4)
