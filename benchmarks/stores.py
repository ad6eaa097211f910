"""The store: beside a reader, and at 100,000 rows."""

import sqlite3
from contextlib import closing

from commands import cost, run_command, study_home

from hermes_backsearch.archive.ledger import database, store
from standin.archive import Archive
from standin.model import Model


def measure(folder):
    with Model() as model, Archive() as archive:
        home = study_home(folder, model, archive)
        path = str(home.path / "plugin-data/backsearch/store.sqlite")
        cost(home, *run_command(home, "warm", 2))
        alone = cost(home, *run_command(home, "alone", 32))
        with closing(sqlite3.connect(path)) as notebook:
            cursor = notebook.execute("SELECT * FROM ledger")
            cursor.fetchone()
            beside = cost(home, *run_command(home, "beside", 32))
        yield (
            "32 episodes, with a half-read `SELECT` open",
            f"{beside.seconds:.1f} s, all clean; {alone.seconds:.1f} s without",
        )

    rows = next(store.conversations(path))
    with database.writing(path) as db:
        for n in range(100_000 // len(rows)):
            for row in rows:
                store.add_row(
                    db, row.model_copy(update={"conversation": f"copy-{n}", "session": f"copy-{n}"})
                )
    yield "`audit` of one conversation among 100,000 rows", figure(cost(home, "audit", "copy-7"))
    yield "`audit --all`", figure(cost(home, "audit", "--all"))
    yield "`audit --all --json`", figure(cost(home, "audit", "--all", "--json"))
    yield "`export` of everything", figure(cost(home, "export", "all.sqlite"))


def figure(took):
    return f"{took.seconds:.1f} s, {took.megabytes:.0f} MB"
