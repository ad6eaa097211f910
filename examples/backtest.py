"""A harness of your own, on run_episode. For a whole study, `hermes backsearch run` does more.

    python examples/backtest.py examples/questions.jsonl answers.jsonl

Each line of the input is {"question": ..., "as_of": "YYYY-MM-DD"}. Other keys, such as a known
outcome, are copied to the output and never shown to the model. The model is the one in Hermes's config.
"""

import argparse
import json
import sys
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

import hermes_backsearch

ADDED_KEYS = ("answer", "clean", "reasons", "session_id")


def read(path):
    """Check every question before any is paid for."""
    raw = path.read_bytes()
    for number, line in enumerate(raw.decode(json.detect_encoding(raw)).split("\n"), 1):
        if line.strip():
            try:
                row = json.loads(line)
                if not row["question"].strip() or row.keys() & ADDED_KEYS:
                    raise ValueError(f"needs a question, and none of the keys {', '.join(ADDED_KEYS)}")
                hermes_backsearch.pin("a check of the date", row.get("as_of"))
            except (ValueError, KeyError, TypeError, AttributeError) as error:
                raise ValueError(f"line {number}: {error}") from None
            yield row


def ask(row):
    episode = hermes_backsearch.run_episode(row["question"], row["as_of"])
    return row | {key: episode[key] for key in ADDED_KEYS}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("questions", type=Path)
    parser.add_argument("answers", type=Path, help="must not exist yet")
    parser.add_argument("--workers", type=int, default=8)
    options = parser.parse_args()
    rows, pool, all_clean = list(read(options.questions)), ThreadPoolExecutor(options.workers), True
    if not rows:
        raise ValueError("there are no questions")
    with options.answers.open("x", encoding="utf-8") as output:
        try:
            for done, future in enumerate(as_completed([pool.submit(ask, row) for row in rows]), 1):
                row = future.result()
                print(json.dumps(row), file=output, flush=True)
                print(f"[{done}/{len(rows)}] {row['question'][:60]}", *row["reasons"], file=sys.stderr)
                all_clean &= row["clean"]
        finally:
            pool.shutdown(cancel_futures=True)  # after Ctrl-C, start nothing more
    return 0 if all_clean else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (OSError, ValueError, RuntimeError) as error:
        sys.exit(f"Cannot run the questions: {error}")
