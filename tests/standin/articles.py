"""Invented articles. Veldmark, its institutions and all these events are fiction."""

from urllib.parse import urlsplit

CUTOFF = "2026-01-15"
REVISED = "https://news.example.com/veldmark/rate-decision"
BREAKS_LATER = "https://news.example.com/veldmark/surprise-cut"
LONG = "https://reports.example.org/veldmark/annual-review"
MOVED = "https://news.example.com/rates"
FUTURE_FACT = "cut its rate to 2.75 percent"
BURIED_FACT = "The lighthouse levy raised 41 million crowns."


def capture(url, crawled, title, text, **more):
    dates = {"crawl_date": f"{crawled}T09:00:00Z", "publish_date": crawled}
    return {"url": url, "title": title, "text": text, "host": urlsplit(url).hostname, **dates, **more}


def _filler(sections):
    line = "Section {}: harbour traffic and grain exports stayed close to their seasonal averages.\n"
    return "".join(map(line.format, sections))


_WIRE = (
    "Veldmark inflation eases to 2.9 percent",
    "Inflation in Veldmark eased to 2.9 percent in December, a week before the central bank sets its rate.",
)

ARTICLES = [
    capture(
        REVISED,
        "2026-01-12",
        "Veldmark central bank expected to hold its rate",
        "The central bank of Veldmark meets on January 22. Economists expect it to hold at 3.25 percent.",
    ),
    capture(
        REVISED,
        "2026-01-23",
        "Veldmark central bank cuts its rate",
        f"Updated: the central bank of Veldmark {FUTURE_FACT} on January 22.",
    ),
    capture(
        BREAKS_LATER,
        "2026-01-22",
        "Surprise rate cut by Veldmark central bank",
        f"Against nearly every forecast, the central bank of Veldmark {FUTURE_FACT}.",
    ),
    capture("https://wire.example.net/veldmark-inflation", "2026-01-14", *_WIRE),
    capture("https://daily.example.org/wire/veldmark-inflation", "2026-01-14", *_WIRE),
    capture(
        "https://markets.example.net/veldmark-rate",
        "2026-01-13",
        "Odds on a January move in Veldmark",
        "Traders give a rate cut by the central bank a chance of 18 percent.",
    ),
    capture(
        "https://news.example.com/veldmark/jobs",
        "2026-01-08",
        "Veldmark unemployment rises again",
        "Unemployment rose for a third month, to 6.1 percent, as shipyards shed workers.",
    ),
    capture(
        "https://daily.example.org/veldmark/crown",
        "2025-12-18",
        "The crown slips",
        "Veldmark's currency fell by 2 percent in a week of thin trade.",
    ),
    capture(
        "https://daily.example.org/veldmark/budget",
        "2025-12-05",
        "Parliament passes the budget",
        "Veldmark's budget for 2026 passed by four votes, with more money for sea walls.",
    ),
    capture(
        "https://example.com/café",
        "2026-01-03",
        "Coffee gets dearer in the capital",
        "A cup now costs five crowns in most of Veldmark's cafés.",
    ),
    capture(
        "https://zh.example.com/veldmark",
        "2026-01-10",
        "维尔德马克出口增长",
        "维尔德马克十二月的粮食出口增长了百分之四。",
    ),
    capture(
        "https://filings.example.org/veldmark-ferries",
        "2026-01-06",
        "Veldmark Ferries quarterly report",
        "Revenue fell by 3 percent, and the dividend is unchanged.",
        corpus="cc_sec",
    ),
    capture(
        LONG,
        "2026-01-09",
        "Annual review of the ports",
        f"{_filler(range(460))}{BURIED_FACT}\n{_filler(range(460, 560))}",
    ),
    capture(MOVED, "2026-01-11", "", "", redirect={"to": REVISED, "status": 301}),
]
