"""Finds the copy of this plugin that Hermes has loaded."""

import sys
import threading
from types import ModuleType

from ..archive.host.hermes import config, optional
from .context import tool_names

_discovering = threading.RLock()


def loaded_plugin() -> ModuleType | None:
    """Return the copy of this package that Hermes loaded. A folder install is not the imported copy."""
    tools = optional("tools.registry")
    if not tools or not (entry := tools.registry.get_entry("backsearch")):
        return None
    package = sys.modules.get(entry.handler.__module__.removesuffix(".tools"))
    # Another plugin has tools of the same names.
    if hasattr(package, "pin"):
        return package
    return None


def require_plugin() -> ModuleType:
    if plugins := optional("hermes_cli.plugins"):
        with _discovering:  # Hermes tells a second thread that it has finished as soon as it has begun
            plugins.discover_plugins()
    if loaded := loaded_plugin():
        return loaded
    raise RuntimeError(
        "Hermes has not loaded the backsearch plugin in this process, so nothing would enforce the pin. "
        + _why_not_loaded()
    )


def _why_not_loaded() -> str:
    if not optional("hermes_cli"):
        return "Hermes is not installed in this Python. Use the one that Hermes is installed in."
    if "backsearch" not in tool_names():
        return "Run `hermes plugins enable backsearch`."
    if str((config().get("plugins") or {}).get("isolation")).strip().lower() == "host":
        return (
            "plugins.isolation is host, so the plugin runs in another process. "
            "Run `hermes config set plugins.isolation in_process`, or pin with a mark."
        )
    return "Another plugin has registered a tool named backsearch. Disable that one."
