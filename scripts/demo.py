"""Real Hermes, with a scripted model, searching and reading through the plugin. Run scripts/demo."""

import argparse
import json
import os
import shutil
import sys
import tempfile
import textwrap
from pathlib import Path

from dotenv import dotenv_values

from standin import ROOT
from standin.archive import KEY, Archive
from standin.articles import CUTOFF
from standin.hermes import LOOPBACK_ONLY, Home, plugin_repository
from standin.model import Model
from standin.questions import demo_articles, demo_forecaster

MARK = f"[pin {CUTOFF}]"
# `hermes -z` is read by programs, and gives no line while all is well. A person's chat does.
AS_IN_THE_TUI = """
import sys
from hermes_state import SessionDB
from run_agent import AIAgent
endpoint = {"provider": "custom", "base_url": sys.argv[1], "api_key": "none", "model": "scripted"}
agent = AIAgent(**endpoint, platform="tui", quiet_mode=True, session_db=SessionDB())
print(agent.run_conversation(sys.argv[2])["final_response"])
"""


def main():
    parser = argparse.ArgumentParser(prog="scripts/demo", description=__doc__)
    parser.add_argument("--live", action="store_true", help="use your key and the real archive (billed)")
    live = parser.parse_args().live
    query = "central bank rate decision" if live else "Veldmark central bank rate"

    with tempfile.TemporaryDirectory() as folder, Model() as model, Archive() as archive:
        home = Home(Path(folder, "home"), model.url, None if live else archive.url)
        home.variables["BACKSEARCH_MODEL_CUTOFF"] = "2025-03"
        if live:
            home.variables = {**home.variables, **dict.fromkeys(LOOPBACK_ONLY), **users_variables()}
            print(
                "Hermes and the archive are real, and requests are billed. The model is a scripted stand-in."
            )
        else:
            print("Hermes is real. The model and the archive are stand-ins, and the articles are invented.")

        heading("Install the plugin in a temporary Hermes home")
        if home.installer_works():
            checked(home.hermes("plugins", "install", plugin_repository(Path(folder, "plugin")), "--enable"))
        else:
            home.install()
        print(checked(home.hermes("backsearch", "status")).splitlines()[0])

        heading("Search and read")
        search = ("backsearch", {"query": query, "as_of": CUTOFF, "k": 4})
        chat(home, model, [search, read_first_hit(CUTOFF), read_first_hit("2026-01-25")])

        heading(f"{MARK}: the model tries a later date and the terminal")
        steps = [
            ("backsearch", {"query": query, "as_of": "2026-02-01", "k": 2}),
            read_first_hit("2026-02-01"),
        ]
        steps.append(("terminal", {"command": "date"}))
        recorded = chat(home, model, steps, MARK)

        heading("BACKSEARCH_CACHE=replay: the same again, with no key")
        replay = {"BACKSEARCH_CACHE": "replay", "OPENREWARD_API_KEY": None}
        if chat(home, model, steps, MARK, quiet=True, **replay) != recorded:
            sys.exit("The replay differs from the recorded run.")
        print(f"All {len(recorded)} results are byte-identical to the recorded run's.")

        heading("hermes backsearch audit")
        print(checked(home.hermes("backsearch", "audit")), end="")
        study(home, model, archive)


def study(home, model, archive):
    """Run a study, always on the stand-in archive, since its questions are invented."""
    home.variables |= {**LOOPBACK_ONLY, "OPENREWARD_SEARCH_URL": archive.url, "OPENREWARD_API_KEY": KEY}
    archive.articles, model.policy = archive.articles + demo_articles(), demo_forecaster
    model.scripts.clear()
    shutil.copy(ROOT / "examples/questions.csv", home.workdir)
    for command in ("run questions.csv --out veldmark", "score veldmark", "report veldmark"):
        heading(f"hermes backsearch {command}")
        print(checked(home.hermes("backsearch", *command.split())), end="")
    kept = Path(tempfile.mkdtemp(prefix="backsearch-demo-"), "veldmark")
    shutil.copytree(home.workdir / "veldmark", kept)
    print(f"\nThe questions are invented, and the model is scripted. Open {(kept / 'report.html').as_uri()}")


def users_variables():
    dotenv = Path(os.environ.get("HERMES_HOME") or Path.home() / ".hermes", ".env")
    known = {**os.environ, **dotenv_values(dotenv, encoding="utf-8-sig")}
    if not known.get("OPENREWARD_API_KEY"):
        sys.exit(f"--live needs OPENREWARD_API_KEY, in the environment or in {dotenv}.")
    return {
        name: known[name]
        for name in known
        if name.startswith("OPENREWARD_") or name.upper().endswith("_PROXY")
    }


def read_first_hit(as_of):
    def step(results):
        hits = json.loads(results[0]).get("hits")
        if not hits:
            return "There is nothing to read."
        return "backfetch", {"url": hits[0]["url"], "as_of": as_of}

    return step


def chat(home, model, steps, mark="", quiet=False, **variables):
    prompt = "Will the central bank cut its rate in January?"
    script = model.script(prompt, *steps, "Probably not.")
    reply = checked(home.python("-c", AS_IN_THE_TUI, f"{model.url}/v1", f"{mark} {prompt}", **variables))
    calls = [call["function"] for m in script.requests[-1]["messages"] for call in m.get("tool_calls", ())]
    for call, result in zip(calls, script.results, strict=True):
        if not quiet:
            name, arguments = call["name"], json.loads(call["arguments"])
            if name == "tool_call":  # how Hermes 0.22.2 keeps a call by name
                name, arguments = arguments["name"], arguments["arguments"]
            print(f"\n> {name}({', '.join(f'{key}={value!r}' for key, value in arguments.items())})")
            show(json.JSONDecoder().raw_decode(result)[0])
    if not quiet:
        print("\n" + reply[reply.rindex("Probably not.") :], end="")
    return script.results


def show(result):
    lines = [f"{name}: {result[name]}" for name in ("error", "as_of", "note") if name in result]
    records = result.get("hits", [])
    if "text" in result:
        records = [result]
    for record in records:
        lines.append(f"{(record.get('crawl_date') or 'undated')[:10]}  {record.get('title', '')}")
        lines += [f"  {url}" for url in (record["url"], *record.get("also_at", ()))]
        if "text" in record:
            lines.append("  " + textwrap.shorten(record["text"], 300))
    for line in lines:
        print("  " + "".join(filter(str.isprintable, line)))


def heading(text):
    print(f"\n== {text}", flush=True)


def checked(process):
    if process.returncode:
        sys.exit(f"Hermes exited with {process.returncode}:\n{process.stdout}{process.stderr}")
    return process.stdout


if __name__ == "__main__":
    main()
