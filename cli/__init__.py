"""`hermes backsearch`: parsing and printing."""

import warnings
from argparse import ArgumentParser, Namespace

HELP = "Search the web archive, check the setup, or run, audit and score a backtest"


def setup(parser: ArgumentParser) -> None:
    # Imported only now, so that a chat does not wait for the code of studies to load.
    from . import lookups, records, running, scoring, status

    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for module in (status, lookups, records, running, scoring):
        module.add_to(commands)


def run(options: Namespace) -> None:
    warnings.filterwarnings("ignore", module="openpyxl")  # of styles and the like, which are not read
    # Hermes ignores what a command returns.
    raise SystemExit(0 if options.backsearch_run(options) else 1)
