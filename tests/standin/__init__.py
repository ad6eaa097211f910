"""Stand-ins for the archive and the model, and a way to run real Hermes against them.

The tests, the demo and the benchmarks all use these.
"""

import importlib.util
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def import_plugin():
    """Import this checkout as `hermes_backsearch`. Installed, it would hide folder installs from Hermes."""
    spec = importlib.util.spec_from_file_location("hermes_backsearch", ROOT / "__init__.py")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
