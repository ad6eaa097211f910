"""Answer dated questions through Hermes, each under its own pin, and audit every answer.

    python examples/backtest.py examples/questions.jsonl answers.jsonl

Each line of the input is {"question": ..., "as_of": "YYYY-MM-DD"}. Other keys, such as a known
outcome, are copied to the output and never shown to the model. The model is the one in Hermes's config.
"""

import argparse
import json
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

import hermes_backsearch

ADDED_KEYS = {"answer", "clean", "reasons", "session_id"}


def read_and_pin(path):
    """Check every question before any is paid for, and give each a pinned session."""
    raw = path.read_bytes()
    text = raw.decode("utf-16" if raw.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig")
    episodes = {}
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        session_id = f"backtest-{uuid.uuid4().hex[:12]}"
        try:
            row = episodes[session_id] = json.loads(line)
            if (
                not isinstance(row, dict)
                or not isinstance(row.get("question"), str)
                or not row["question"].strip()
            ):
                raise ValueError('expected {"question": "...", "as_of": "YYYY-MM-DD"}')
            if taken := ADDED_KEYS & row.keys():
                raise ValueError(f"rename {', '.join(sorted(taken))}: the output has a key of that name")
            hermes_backsearch.pin(session_id, row.get("as_of"))
        except ValueError as error:
            why = f"not one JSON object ({error.msg})" if isinstance(error, json.JSONDecodeError) else error
            raise ValueError(f"line {number}: {why}") from None
    if not episodes:
        raise ValueError("there are no questions")
    return episodes


def ask(session_id, question):
    from hermes_cli.config import load_config
    from hermes_cli.runtime_provider import resolve_runtime_provider
    from run_agent import AIAgent

    model = load_config()["model"]
    runtime = resolve_runtime_provider()
    agent = AIAgent(
        **{name: runtime.get(name) for name in ("provider", "base_url", "api_key", "api_mode")},
        model=model if isinstance(model, str) else model["default"],
        session_id=session_id,
        enabled_toolsets=["backsearch"],
        skip_memory=True,
        skip_context_files=True,
        quiet_mode=True,
    )
    try:
        result = agent.run_conversation(question)
    finally:
        agent.close()
    if not result.get("completed"):
        raise RuntimeError(result.get("error") or "the conversation did not finish")
    return result["final_response"]


def run_episode(session_id, row):
    answer, faults = None, []
    try:
        answer = ask(session_id, row["question"])
    except Exception as error:  # one failure must not lose the other answers
        faults.append(f"Hermes failed: {error}")
    audit = hermes_backsearch.audit(session_id)
    verdict = {"clean": audit.clean and not faults, "reasons": faults + audit.reasons}
    return {**row, "answer": answer, **verdict, "session_id": session_id}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("questions", type=Path)
    parser.add_argument("answers", type=Path, help="must not exist yet")
    parser.add_argument("--workers", type=int, default=8)
    options = parser.parse_args()
    try:
        pool = ThreadPoolExecutor(options.workers)
        episodes = read_and_pin(options.questions)
        output = options.answers.open("x", encoding="utf-8")
    except (OSError, ValueError, RuntimeError) as error:
        sys.exit(f"Cannot run {options.questions}: {error}")

    spoiled = 0
    try:
        futures = [pool.submit(run_episode, *episode) for episode in episodes.items()]
        for done, future in enumerate(as_completed(futures), 1):
            row = future.result()
            print(json.dumps(row), file=output, flush=True)
            spoiled += not row["clean"]
            verdict = "clean" if row["clean"] else "SPOILED: " + "; ".join(row["reasons"])
            print(f"[{done}/{len(futures)}] {row['question'][:60]} ({verdict})", file=sys.stderr)
    finally:
        pool.shutdown(cancel_futures=True)  # after Ctrl-C, start nothing more
        output.close()
    sys.exit(1 if spoiled else 0)


if __name__ == "__main__":
    main()
