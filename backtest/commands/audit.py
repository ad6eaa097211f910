"""Gives the commands `audit` and `show` their flag --study, which reads a study's own stores."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path

from ...archive.ledger.database import StoreError
from ...archive.terminal import refuse
from ...pinning.records.audit import audit_session
from ...pinning.records.commands import list_audits, print_audit, print_conversation
from ..questions.errors import StudyError
from ..study.folder import Folder

Handler = Callable[[Namespace], bool]


def extend(audit: ArgumentParser, show: ArgumentParser) -> None:
    for parser, in_study, about in (
        (audit, _audit, "in this study (default: all of it)"),
        (show, _show, "in this study, and not your own store"),
    ):
        parser.add_argument("--study", type=Path, metavar="FOLDER", help=about)
        parser.set_defaults(backsearch_run=partial(_run, in_study, parser.get_default("backsearch_run")))


def _run(in_study: Handler, in_own_store: Handler, options: Namespace) -> bool:
    if not options.study:
        return in_own_store(options)
    try:
        return in_study(options)
    except (StoreError, StudyError) as error:
        return refuse(error)


def _audit(options: Namespace) -> bool:
    folder = Folder(options.study)
    if options.session:
        return print_audit(folder.store_with(options.session), options)
    entries = folder.entries().values()  # an episode that was spoiled and then redone is left out
    if not entries:
        raise StudyError(f"No episode of {folder.path} has been run yet.")
    audits = (audit_session(entry.store, entry.result.session_id) for entry in entries)
    return list_audits(audits, as_json=options.json)


def _show(options: Namespace) -> bool:
    return print_conversation(Folder(options.study).store_with(options.session), options.session)
