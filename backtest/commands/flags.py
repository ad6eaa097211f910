"""Turns a command's flags into its options, and its failure into a message."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from typing import Any, TypeVar

from ...archive.terminal import refuse
from ..options.sets import OptionError, Options
from ..questions.errors import StudyError

T = TypeVar("T", bound=Options)

ENCODING_HELP = "the encoding of any file that is not Unicode, such as cp1252"


def read_options(parser: ArgumentParser, kind: type[T], flags: Namespace, **more: Any) -> T:
    """Exit as argparse does if a value cannot be read. `more` holds options that no flag is named after."""
    given = {name: value for name, value in vars(flags).items() if name in kind.model_fields}
    try:
        return kind.of(given | more)
    except OptionError as error:
        parser.error(f"argument --{error.name.replace('_', '-')}: {error.rule}")


def set_handler(parser: ArgumentParser, handler: Callable[[ArgumentParser, Namespace], bool]) -> None:
    def run(flags: Namespace) -> bool:
        try:
            return handler(parser, flags)
        except (StudyError, RuntimeError) as error:
            return refuse(error)

    parser.set_defaults(backsearch_run=run)
