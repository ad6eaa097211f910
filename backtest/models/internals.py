"""Asks for the names that Hermes does not promise to keep, each only where it is used."""

import inspect
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from ...archive.host import hermes
from .interface import UnreachableError

_loading = threading.Lock()


def agent_class() -> Any:
    """Return Hermes's class of agents. Importing it also loads Hermes's .env and its tools."""
    if not hermes.is_installed():
        raise UnreachableError(
            "Hermes is not installed in this Python, so there is no config to take a model from. "
            "Give --base-url and --model (base_url and model in Python)."
        )
    with _loading, as_expected():
        return required(import_module("run_agent"), "AIAgent")


def find(holder: Any, name: str) -> Any:
    """Return an attribute of an object, or of the module with that name, or None if there is none."""
    if isinstance(holder, str):
        holder = hermes.optional(holder)
    return getattr(holder, name, None)


def required(holder: Any, name: str) -> Any:
    found = find(holder, name)
    if found is None:
        raise unsupported(f"has no {name}")
    return found


def accepted(
    function: Callable[..., Any], keywords: dict[str, Any], needed: Collection[str] = ()
) -> dict[str, Any]:
    """Return the keywords that the function takes. Raise UnreachableError if it lacks a needed one."""
    unknown = unknown_keywords(function, keywords)
    for name in unknown:
        if name in needed:
            raise unsupported(f"has no keyword {name} in {function.__name__}")
    return {name: value for name, value in keywords.items() if name not in unknown}


def unknown_keywords(function: Callable[..., Any], names: Collection[str]) -> list[str]:
    parameters = inspect.signature(function).parameters
    if any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        return []
    return [name for name in names if name not in parameters]


def unsupported(fault: str) -> UnreachableError:
    return UnreachableError(
        f"This Hermes is not supported, because it {fault}: upgrade the plugin, or reach the model with "
        "--base-url and --model."
    )


@contextmanager
def as_expected() -> Iterator[None]:
    """Turn the errors that a changed name or signature gives into one that says what to do."""
    try:
        yield
    except (AttributeError, ImportError, NameError, TypeError) as error:
        fault = f"does not work as the plugin expects ({type(error).__name__}: {error})"
        raise unsupported(fault) from error
