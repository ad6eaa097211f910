"""A record whose crawl_date is wrong, but which dates itself. All the pages here are invented."""

import pytest

from helpers import CUTOFF, audit, fetch, hit, page, search, urls

LATE_URLS = [
    *("2026/08/18/rate-cut", "2026/8/18/rate-cut", "business/2026/aug/18/rate-cut", "2026/0818/rate-cut"),
    *("rate-cut-2026-08-18/", "2026-08/18/c_1.htm", "202608/18/a.html", "t20260818_1.html", "2026/08/18"),
    *("20260818093000/rate-cut", "18-08-2026/rate-cut", "august-18-2026/rate-cut", "2026/01/17/rate-cut"),
]
TIMELY_URLS = [
    *("2026/01/16/rate-cut", "2026/01/25-things-to-know", "what-to-expect-on-august-18-2026", "2026/08/"),
    *("rate-cut?next=2026-08-18", "story/1202608185", "2026/13/45/a", "01-12-2026/rate-cut"),
]
LATE_TEXTS = [
    "Updated August 18, 2026\nThe bank cut.",
    "Published: 2026-08-18T09:30:00Z",
    "The bank cut.\n\nlast updated on 18 August 2026",
    "Published Jan 10, 2026 | Updated Aug. 18, 2026",
    "By a reporter Updated 10:32 AM EDT, Tue August 18, 2026 The bank cut.",
    "Subscribe Published on Aug 18, 2026",
    "PUBLISHED TUE, OCT 20 2026 9:30 AM",
    "**Updated:**\n18/08/2026",
    "Updated\xa0August\xa018,\xa02026",
    "This story was updated on January 17, 2026.",
    "The bank met. " * 4_000 + "\nUpdated at 9:30 p.m. on Tuesday, August 18, 2026",
]
TIMELY_TEXTS = [
    "Updated January 16, 2026",
    "Published January 10, 2026. The bank meets on August 18, 2026.",
    "Updated figures are due on August 18, 2026.",
    "The minutes will be published on August 18, 2026.",
    "Results To Be Published August 18, 2026",
    "The index, next updated August 18, 2026, has fallen.",
    "Published 01/12/2026",
]


def is_shown(service, **fields):
    text = fields.pop("text", "The bank met.")
    service["search"].respond(json={"hits": [hit("other"), hit(snippet=text, **fields)]})
    service["fetch"].respond(json=page(text, **fields))
    return [len(urls(search())) == 2, fetch()["success"]]


@pytest.mark.parametrize("path", LATE_URLS + TIMELY_URLS)
def test_under_a_pin_a_later_day_in_the_path_withholds_a_record(service, env, path):
    env(BACKSEARCH_AS_OF=CUTOFF)
    assert is_shown(service, url=f"https://example.com/{path}") == [path in TIMELY_URLS] * 2


@pytest.mark.parametrize("text", LATE_TEXTS + TIMELY_TEXTS, ids=lambda text: text[-40:])
def test_under_a_pin_a_later_dateline_withholds_a_record(service, env, text):
    env(BACKSEARCH_AS_OF=CUTOFF)
    assert is_shown(service, text=text) == [text in TIMELY_TEXTS] * 2


def test_such_a_record_counts_as_late_and_the_model_sees_no_trace_of_it(service, env):
    env(BACKSEARCH_AS_OF=CUTOFF)
    service["search"].respond(json={"hits": [hit()]})
    service["fetch"].respond(json=page("Updated August 18, 2026. PLANTED"))
    result = search(read_top=1)
    assert (result["hits"][0]["unread"], "PLANTED" in str(result)) == ("withheld", False)
    assert audit().withheld == {"late": 1}


def test_without_a_pin_the_archives_date_stands(service):
    assert is_shown(service, url="https://example.com/2026/08/18/a", text=LATE_TEXTS[0]) == [True, True]
