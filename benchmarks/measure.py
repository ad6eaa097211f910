"""Measures the plugin and prints Markdown tables."""

import argparse
import os
import platform
import sqlite3
import tempfile
from importlib import import_module
from pathlib import Path

import standin

GROUPS = ("stores", "studies", "scores", "calls")  # the last loads Hermes into this process


def main():
    parser = argparse.ArgumentParser(prog="benchmarks/run", description=__doc__)
    parser.add_argument("--only", choices=GROUPS)
    parser.add_argument("questions", nargs="?", type=Path, help="JSONL of {text, qas: [{question, answer}]}")
    options = parser.parse_args()
    if options.questions and not options.questions.is_file():
        parser.error(f"{options.questions} is not a file")
    print(f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}, {os.cpu_count()} cores")
    standin.import_plugin()
    for group in [options.only] if options.only else GROUPS:
        print(f"\n| {group.capitalize()} | Measured |\n|---|---|")
        with tempfile.TemporaryDirectory() as folder:
            more = [options.questions] if group == "calls" else []
            for work, figure in import_module(group).measure(Path(folder), *more):
                print(f"| {work} | {figure} |", flush=True)


if __name__ == "__main__":
    main()
