"""A stand-in for BackSearch, written from public descriptions of its protocol."""

import random
import re
from functools import cache

from .articles import ARTICLES
from .server import Server

KEY = "or_standin"
CORPORA = {"cc_news", "cc_sec", "cc_web", "cc_arxiv"}


@cache
def _words(text):
    return frozenset(re.findall(r"\w+", text.lower()))


def _is_on(host, domains):
    return any(f".{host}".endswith(f".{domain}") for domain in domains)


def _refusal(status, message):
    return status, {"result": False, "message": message, "errorCode": 1}


class Archive(Server):
    def __init__(self, tls=None):
        self.articles = list(ARTICLES)
        self.requests = []  # (path, body, key)
        self.billed = 0
        self.latency = 0.0
        self.share_of_504s = 0.0
        self.ignores_as_of = False
        self.intercept = lambda handler, body: False  # True if it has answered
        self._random = random.Random(0)
        super().__init__(tls)

    def answer(self, handler, body):
        key = handler.headers.get("x-api-key", "")
        with self.lock:
            self.requests.append((handler.path, body, key))
            times_out = self._random.random() < self.share_of_504s
        if self.intercept(handler, body):
            return
        if self.latency:
            self.stopped.wait(self.latency)
        route = {"/search": self._search, "/fetch": self._fetch}.get(handler.path)
        if not route:
            status, reply = 404, {"detail": "Not Found"}
        elif not key.startswith(KEY):
            status, reply = _refusal(401, "Invalid API key")
        elif times_out:
            status, reply = 504, b""
        else:
            status, reply = route(body)
        with self.lock:
            self.billed += status == 200
        handler.reply(status, reply)

    def _latest_captures(self, as_of):
        by_date = sorted(self.articles, key=lambda page: page["crawl_date"])
        return {
            page["url"]: page for page in by_date if self.ignores_as_of or page["crawl_date"][:10] <= as_of
        }

    def _search(self, body):
        allowed, blocked = body.get("allowed_domains"), body.get("blocked_domains") or ()
        if len(body["query"]) < 2 or "(" in body["query"] or (allowed and blocked):
            return _refusal(400, "Error: Invalid query")
        corpora = CORPORA.intersection(body.get("corpus", ())) or CORPORA
        wanted = _words(body["query"])
        hits = []
        for page in self._latest_captures(body["as_of"]).values():
            hit = {"corpus": "cc_news", **page, "snippet": page["text"][:200]}
            hit["score"] = len(wanted & (_words(page["title"]) | _words(hit.pop("text")))) / (
                len(wanted) or 1
            )
            on_list = _is_on(page["host"], allowed) if allowed else not _is_on(page["host"], blocked)
            if hit["score"] and on_list and hit["corpus"] in corpora:
                hits.append(hit)
        hits.sort(key=lambda hit: -hit["score"])
        found = {"mode": "hybrid", "candidates": len(hits), "timing": {"total_ms": 1}}
        return 200, {**found, "hits": hits[: body.get("k", 10)]}

    def _fetch(self, body):
        page = self._latest_captures(body["as_of"]).get(body["url"])
        if not page:
            return _refusal(404, "No capture in cc_news, cc_web or cc_sec")
        summary = f"A stand-in summary of: {page['title']}" if body.get("summarize") else None
        return 200, {"summary": summary, **page}
