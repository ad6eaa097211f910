"""Measures the plugin against its targets and prints a Markdown table. Exits 1 if one is missed."""

import argparse
import json
import os
import platform
import subprocess
import sys
import tempfile
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median

import httpx
import psutil
from rig import QUERY, Manager, Rig, timings

from standin import ROOT
from standin.articles import ARTICLES, CUTOFF

HERE = Path(__file__).parent
ROUNDS = 60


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
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with httpx.Client() as client, subprocess.Popen(command, env=environment, **pipes) as peer:

        def sdk(mode, count):
            print(mode, count, file=peer.stdin, flush=True)
            return json.loads(peer.stdout.readline())

        took = side_by_side(
            floor=partial(timings, lambda: rig.post(client), 50),
            plugin=partial(timings, rig.search, 50),
            stored=partial(timings, lambda: rig.search(QUERY), 50),
            post=partial(timings, lambda: rig.post(httpx), 2),
            sdk=partial(sdk, "new", 10),
            shared=partial(sdk, "shared", 50),
        )
    times = {name: seconds / took["floor"] for name, seconds in took.items()}
    shown = {name: f"{ms(took[name])}, {times[name]:.2f}x the floor" for name in took}
    yield "The floor: a bare keep-alive httpx POST", ms(took["floor"]), "", None
    yield "A new `httpx.post` per call", shown["post"], "", None
    yield "The vendor's SDK as it comes", shown["sdk"], "", None
    yield "The vendor's SDK with a shared client", shown["shared"], "", None
    yield "An uncached search, store and ledger on", shown["plugin"], "at most 2.5x", times["plugin"] <= 2.5
    for name, label in (("post", "a new `httpx.post`"), ("sdk", "the SDK as it comes")):
        gain = took[name] / took["plugin"]
        yield f"The same, against {label}", f"{gain:.1f}x faster", "at least 4x", gain >= 4
    yield "The same search from the store", shown["stored"], "at most 1x", times["stored"] <= 1


def large_store(rig):
    queries = [f"{QUERY} {n}" for n in range(50)]

    def read_from(name):
        os.environ["BACKSEARCH_STORE"] = str(rig.home.path / name)
        return [timings(partial(rig.search, query), 1)[0] for query in queries]

    read_from("small.sqlite")
    read_from("large.sqlite")
    stores = rig.plugin("ledger.store")
    with stores.reading(os.environ["BACKSEARCH_STORE"]) as db:
        (reply,) = db.execute("SELECT reply FROM replies").fetchone()
    row = {"conversation": "filler", "session": "filler", "parent_session": None, "kind": "call", "pin": None}
    for n in range(100_000 - len(queries)):
        stores.store_at(os.environ["BACKSEARCH_STORE"]).add(row, [(f"request {n}", "always", reply)])
    took = side_by_side(small=partial(read_from, "small.sqlite"), large=partial(read_from, "large.sqlite"))
    del os.environ["BACKSEARCH_STORE"]
    ratio = took["large"] / took["small"]
    yield "The same with 100,000 replies stored", f"{ratio:.2f}x that with 50", "at most 1.5x", ratio <= 1.5


def connections(rig):
    def calls():
        timings(rig.search, 50)
        time.sleep(10)
        rig.search()

    rig.plugin("backsearch_client")._forget_pool()
    count = rig.counted("connections", calls)
    yield "Connections for 50 calls, a 10 s pause and one more", str(count), "1", count == 1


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
        yield label, f"{ms(seconds)}, {seconds / 0.4:.2f}x two round trips", "at most 1.15x", seconds <= 0.46


def rerun(rig):
    def run():
        for n in range(20):
            rig.search(f"{QUERY} rerun {n}", as_of=f"2026-03-{n + 1}", read_top=2)

    first, second = rig.counted("billed", run), rig.counted("billed", run)
    yield f"Billed requests on a rerun of {first}", str(second), "0", second == 0


def outages(rig):
    rig.archive.set("share_of_504s", 0.2)
    with ThreadPoolExecutor(32) as pool:
        results = list(pool.map(lambda _: json.loads(rig.call("backsearch", rig.request())), range(4000)))
    rig.archive.set("share_of_504s", 0)
    share = sum(bool(result.get("hits")) for result in results) / len(results)
    yield (
        "Searches that succeed when 20% of requests get a 504",
        f"{share:.2%} of 4,000",
        "at least 99.5%",
        share >= 0.995,
    )


def interrupt(rig):
    from tools.interrupt import set_interrupt

    rig.archive.set("latency", 3)
    threading.Timer(0.31, set_interrupt, (True, threading.get_ident())).start()
    start = time.perf_counter()
    assert json.loads(rig.call("backsearch", rig.request()))["code"] == "interrupted"
    delay = time.perf_counter() - start - 0.31
    set_interrupt(False)
    rig.archive.set("latency", 0)
    yield "From an interrupt to the call's return", ms(delay), "under 1 s", delay < 1


def loading(rig):
    def starts(*preloaded):
        runs = [json.loads(rig.home.python(HERE / "loading.py", *preloaded).stdout) for _ in range(5)]
        return [median(column) for column in zip(*runs, strict=True)]

    hermes, plugin, deferred = starts()
    share = plugin / hermes
    yield "Loading the plugin", f"{ms(plugin)}, {share:.2%} of {hermes:.2f} s", "at most 5%", share <= 0.05
    in_chat = starts("openai")[2]
    yield (
        "Imports put off until first use",
        f"{ms(deferred)}; {ms(in_chat)} once `openai` is imported",
        "",
        None,
    )


def hooks(rig):
    from hermes_cli.plugins import resolve_pre_tool_block

    store = rig.plugin("ledger.store").Store
    opens, real_open = [], store._open
    store._open = lambda self: opens.append(self) or real_open(self)
    took = median(timings(lambda: resolve_pre_tool_block("terminal", {}, "bench", "bench"), 5000))
    accesses = len(opens)
    rig.search()
    store._open = real_open
    assert len(opens) > accesses  # the counter can count
    figure = f"{ms(took)}, {accesses} store accesses"
    yield (
        "The hooks on another tool's call, unpinned",
        figure,
        "at most 0.3 ms, 0",
        took <= 0.0003 and not accesses,
    )


def passages(rig):
    choose = partial(
        rig.plugin("lookup.passages").best_passages, question="lighthouse levy 粮食出口", limit=15_000
    )
    for language, unit in (("English", ARTICLES[-2]["text"]), ("Chinese", ARTICLES[-4]["text"])):
        small, large = (unit * (size // len(unit.encode()) + 1) for size in (10**6, 10**7))
        one, ten = (median(timings(partial(choose, text), 3)) for text in (small, large))
        tracemalloc.start()
        choose(small)
        extra = tracemalloc.get_traced_memory()[1] / 10**6
        tracemalloc.stop()
        figure = f"{ms(one)} and {extra:.1f} MB extra; {ten / one:.1f}x as long for 10 MB"
        met = one < 1 and extra < 100 and ten / one < 13
        yield f"Passages from 1 MB of {language}", figure, "under 1 s and 100 MB; linear", met


def answers_kept(rig, path):
    choose = rig.plugin("lookup.passages").best_passages
    documents = [json.loads(line) for line in path.read_text("utf-8-sig").split("\n") if line.strip()]
    cases = [(each["text"], qa["question"], qa["answer"].strip()) for each in documents for qa in each["qas"]]
    for limit, target in ((15_000, 0.96), (3_000, None)):
        kept = sum(answer in choose(text, question, limit) for text, question, answer in cases) / len(cases)
        head = sum(answer in text[:limit] for text, _, answer in cases) / len(cases)
        figure = f"{kept:.1%} of {len(cases)}; the top of the page keeps {head:.1%}"
        label = f"Answers kept by {limit:,} characters of passages"
        yield label, figure, "at least 96%" if target else "", target and kept >= target


def soak(rig):
    def call(n):
        return json.loads(rig.call("backsearch", rig.request(QUERY if n % 2 else None), "soak"))["success"]

    errors, memory = 0, []
    with ThreadPoolExecutor(32) as pool:
        for _ in range(10):
            errors += list(pool.map(call, range(1000))).count(False)
            memory.append(psutil.Process().memory_info().rss / 10**6)
    lost = 10_000 - rig.plugin("ledger.audit").audit("soak").calls
    growth = f"{memory[1]:.0f} MB after 2,000 calls, {memory[-1]:.0f} MB at the end"
    figure = f"{errors} errors, {lost} rows lost; {growth}"
    yield (
        "32 threads, 10,000 calls",
        figure,
        "0, 0, flat",
        not errors and not lost and memory[-1] < memory[1] * 1.05,
    )


def main():
    parser = argparse.ArgumentParser(prog="benchmarks/run", description=__doc__)
    parser.add_argument("questions", nargs="?", type=Path, help="JSONL of {text, qas: [{question, answer}]}")
    questions = parser.parse_args().questions
    if questions and not questions.is_file():
        parser.error(f"{questions} is not a file")
    parts = [one_search, large_store, connections, search_and_read, rerun, outages, interrupt, loading, hooks]
    parts += [soak, passages, *([partial(answers_kept, path=questions)] if questions else [])]
    print(f"Python {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores\n")
    print("| Work | Measured | Target | Met |\n|---|---|---|---|")
    missed = False
    with tempfile.TemporaryDirectory() as folder, Manager() as manager:
        rig = Rig(Path(folder), manager)
        for part in parts:
            for work, figure, target, met in part(rig):
                print(
                    f"| {work} | {figure} | {target} | {'' if met is None else 'yes' if met else 'NO'} |",
                    flush=True,
                )
                missed |= met is False
    if not questions:
        print("\nAnswers kept by passages were not measured: give a questions file.")
    sys.exit(missed)


if __name__ == "__main__":
    main()
