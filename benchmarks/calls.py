"""The two tools, through Hermes, beside their peers."""

import json
import os
import subprocess
import sys
import threading
import time
import tracemalloc
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median
from unittest import mock

import httpx
import psutil
from rig import QUERY, Manager, Rig, timings

from standin import ROOT
from standin.articles import ARTICLES, CUTOFF

HERE = Path(__file__).parent
ROUNDS = 30


def ms(seconds):
    return f"{seconds * 1000:.3g} ms"


def side_by_side(**contenders):
    """Median seconds of each. They take turns, so that a slow moment of the machine hits all alike."""
    times = {name: [] for name in contenders}
    for _ in range(ROUNDS):
        for name, batch in contenders.items():
            times[name] += batch()
    return {name: median(values) for name, values in times.items()}


def one_search(rig):
    urls = {"SEARCH": "/search", "FETCH": "/fetch", "DOMAIN_INFO": "/policy/domain_info"}
    environment = {
        **os.environ,
        **{f"OPENREWARD_WEB_{name}_URL": rig.url + path for name, path in urls.items()},
    }
    command = [ROOT / ".venv-sdk/bin/python", HERE / "sdk_peer.py", QUERY, CUTOFF]
    handler = rig.plugin("tools").backsearch
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with httpx.Client() as client, subprocess.Popen(command, env=environment, **pipes) as peer:

        def sdk(mode, count):
            print(mode, count, file=peer.stdin, flush=True)
            return json.loads(peer.stdout.readline())

        took = side_by_side(
            floor=partial(timings, lambda: rig.post(client), 50),
            plugin=partial(timings, rig.search, 50),
            stored=partial(timings, lambda: rig.search(QUERY), 50),
            handler=partial(timings, lambda: handler(rig.request(), session_id="bench"), 50),
            handler_stored=partial(timings, lambda: handler(rig.request(QUERY), session_id="bench"), 50),
            post=partial(timings, lambda: rig.post(httpx), 2),
            sdk=partial(sdk, "new", 10),
            shared=partial(sdk, "shared", 50),
        )
    times = {name: seconds / took["floor"] for name, seconds in took.items()}
    shown = {name: f"{ms(took[name])}, {times[name]:.2f}x the floor" for name in took}
    yield "The floor: a bare keep-alive httpx POST", ms(took["floor"])
    yield "A new `httpx.post` per call", shown["post"]
    yield "The vendor's SDK as it comes", shown["sdk"]
    yield "The vendor's SDK with a shared client", shown["shared"]
    yield "An uncached search, store and ledger on", shown["plugin"]
    yield "The same search from the store", shown["stored"]
    yield "An uncached search, by the handler alone", shown["handler"]
    yield "A stored search, by the handler alone", shown["handler_stored"]


def shares(rig):
    """Where the time of an uncached search goes."""
    handler, spent = rig.plugin("tools").backsearch, Counter()
    parts = {
        "the store": (rig.plugin("archive.ledger.recorder").Recorder, "_in_store"),
        "the request": (rig.plugin("backsearch_client").Client, "get"),
        "the settings": (rig.plugin("archive.host.settings"), "load"),
    }

    def timed(label, work):
        def call(*args, **options):
            start = time.perf_counter()
            result = work(*args, **options)
            spent[label] += time.perf_counter() - start
            return result

        return call

    with ExitStack() as patches:
        for label, (holder, name) in parts.items():
            patches.enter_context(mock.patch.object(holder, name, timed(label, getattr(holder, name))))
        total = sum(timings(lambda: handler(rig.request(), session_id="bench"), 1000))
    spent["the rest"] = total - spent.total()
    yield (
        "Shares of the handler's time",
        ", ".join(f"{label} {each / total:.0%}" for label, each in spent.most_common()),
    )


def reach(rig):
    """How much of the plugin a newcomer meets by following one plain search."""
    handler, called = rig.plugin("tools").backsearch, set()
    root = os.path.dirname(rig.plugin().__file__)

    def note(frame, event, _):
        code = frame.f_code
        if event == "call" and code.co_filename.startswith(root) and not code.co_name.startswith("<"):
            called.add(code)

    threading.setprofile(note)
    sys.setprofile(note)
    handler(rig.request(), session_id="bench")
    sys.setprofile(None)
    threading.setprofile(None)
    yield "Files and functions in a plain search", f"{len({c.co_filename for c in called})}, {len(called)}"
    core = [
        "tools.py",
        "schemas.py",
        "backsearch_client.py",
        "archive/*/*.py",
    ]
    lines = sum(path.read_bytes().count(b"\n") for files in core for path in ROOT.glob(files))
    yield "Lines from tools.py down", f"{lines:,}"


def connections(rig):
    def calls():
        timings(rig.search, 50)
        time.sleep(10)
        rig.search()

    rig.plugin("archive.base.process").reset()
    count = rig.counted("connections", calls)
    yield "Connections for 50 calls, a 10 s pause and one more", str(count)


def search_and_read(rig):
    days = iter(range(1, 29))  # a new date each time, so that no page is in the store

    def call():
        hits = json.loads(rig.search(as_of=f"2026-02-{next(days)}", read_top=5))["hits"]
        assert sum("text" in hit for hit in hits) == 5

    rig.archive.set("latency", 0.2)
    first, *rest = timings(call, 11)
    rig.archive.set("latency", 0)
    for label, seconds in (
        ("Search and read five pages, latency 200 ms", median(rest)),
        ("The first such call, which opens four more connections", first),
    ):
        yield label, f"{ms(seconds)}, {seconds / 0.4:.2f}x two round trips"


def rerun(rig):
    def run():
        for n in range(20):
            rig.search(f"{QUERY} rerun {n}", as_of=f"2026-03-{n + 1}", read_top=2)

    first, second = rig.counted("billed", run), rig.counted("billed", run)
    yield f"Billed requests on a rerun of {first}", str(second)


def outages(rig):
    rig.archive.set("share_of_504s", 0.2)
    with ThreadPoolExecutor(32) as pool:
        results = list(pool.map(lambda _: json.loads(rig.call("backsearch", rig.request())), range(4000)))
    rig.archive.set("share_of_504s", 0)
    share = sum(bool(result.get("hits")) for result in results) / len(results)
    yield "Searches that succeed when 20% of requests get a 504", f"{share:.2%} of 4,000"


def interrupt(rig):
    from tools.interrupt import set_interrupt

    rig.archive.set("latency", 3)
    threading.Timer(0.31, set_interrupt, (True, threading.get_ident())).start()
    start = time.perf_counter()
    assert json.loads(rig.call("backsearch", rig.request()))["code"] == "interrupted"
    delay = time.perf_counter() - start - 0.31
    set_interrupt(False)
    rig.archive.set("latency", 0)
    yield "From an interrupt to the call's return", ms(delay)


def passages(rig):
    choose = partial(
        rig.plugin("archive.lookup.passages").best_passages, question="lighthouse levy 粮食出口", limit=15_000
    )
    for language, unit in (("English", ARTICLES[-2]["text"]), ("Chinese", ARTICLES[-4]["text"])):
        small, large = (unit * (size // len(unit.encode()) + 1) for size in (10**6, 10**7))
        one, ten = (median(timings(partial(choose, text), 3)) for text in (small, large))
        tracemalloc.start()
        choose(small)
        extra = tracemalloc.get_traced_memory()[1] / 10**6
        tracemalloc.stop()
        figure = f"{ms(one)} and {extra:.1f} MB extra; {ten / one:.1f}x as long for 10 MB"
        yield f"Passages from 1 MB of {language}", figure


def answers_kept(rig, path):
    choose = rig.plugin("archive.lookup.passages").best_passages
    documents = [json.loads(line) for line in path.read_text("utf-8-sig").split("\n") if line.strip()]
    cases = [(each["text"], qa["question"], qa["answer"].strip()) for each in documents for qa in each["qas"]]
    for limit in (15_000, 3_000):
        kept = sum(answer in choose(text, question, limit) for text, question, answer in cases) / len(cases)
        head = sum(answer in text[:limit] for text, _, answer in cases) / len(cases)
        figure = f"{kept:.1%} of {len(cases)}; the top of the page keeps {head:.1%}"
        label = f"Answers kept by {limit:,} characters of passages"
        yield label, figure


def soak(rig):
    def call(n):
        return json.loads(rig.call("backsearch", rig.request(QUERY if n % 2 else None), "soak"))["success"]

    errors, memory = 0, []
    with ThreadPoolExecutor(32) as pool:
        for _ in range(10):
            errors += list(pool.map(call, range(1000))).count(False)
            memory.append(psutil.Process().memory_info().rss / 10**6)
    lost = 10_000 - rig.plugin().audit("soak").calls
    growth = f"{memory[1]:.0f} MB after 2,000 calls, {memory[-1]:.0f} MB at the end"
    figure = f"{errors} errors, {lost} rows lost; {growth}"
    yield "32 threads, 10,000 calls", figure


def large_store(rig):
    queries = [f"{QUERY} {n}" for n in range(50)]

    def read_from(name):
        os.environ["BACKSEARCH_STORE"] = str(rig.home.path / name)
        return [timings(partial(rig.search, query), 1)[0] for query in queries]

    read_from("small.sqlite")
    read_from("large.sqlite")
    store = rig.plugin("archive.ledger.store")
    with rig.plugin("archive.ledger.database").writing(os.environ["BACKSEARCH_STORE"]) as db:
        reply = store.Stored(*db.execute(store.REPLIES).fetchone())
        for n in range(100_000 - len(queries)):
            store.add_reply(db, reply._replace(key=store.key_of(str(n))))
    took = side_by_side(small=partial(read_from, "small.sqlite"), large=partial(read_from, "large.sqlite"))
    del os.environ["BACKSEARCH_STORE"]
    yield "The same with 100,000 replies stored", f"{took['large'] / took['small']:.2f}x that with 50"


def pinning(rig):
    hooks = rig.plugin("pinning.hooks")
    rig.plugin().pin("pinned", CUTOFF)

    def check(text):
        hooks.pre_llm_call("Q", session_id="pinned")
        messages = [
            {"role": role, "content": f"Q\n\n{text}"} for role in ("system", "user", "assistant", "tool")
        ]
        return timings(
            lambda: hooks.llm_request({"model": "m", "messages": messages}, session_id="pinned"), 1
        )[0]

    marks = ["[ASYNC DELEGATION", "<available_skills>", "## Skills", "[CONTEXT COMPACTION", "═", '{"success"']
    small, large = (max(check(f"{mark}\n" * count) for mark in marks) for count in (2_000, 20_000))
    yield (
        "Checking 2,000 unclosed marks in each role",
        f"{ms(small)}; {large / small:.1f}x as long for 20,000",
    )


def measure(folder, questions):
    parts = [
        one_search,
        shares,
        reach,
        large_store,
        connections,
        search_and_read,
        rerun,
        outages,
        interrupt,
        soak,
    ]
    parts += [pinning, passages, *([partial(answers_kept, path=questions)] if questions else [])]
    with Manager() as manager:
        rig = Rig(folder, manager)
        for part in parts:
            yield from part(rig)
