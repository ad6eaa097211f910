"""Times one start of Hermes, in a process of its own, and prints the plugin's shares in seconds."""

import json
import sys
import time
from importlib import import_module

start = time.perf_counter()
manager = import_module("hermes_cli.plugins").PluginManager
load_plugin, seconds = manager._load_plugin, {}


def timed_load(self, manifest):
    began = time.perf_counter()
    load_plugin(self, manifest)
    seconds[manifest.name] = time.perf_counter() - began


manager._load_plugin = timed_load
import_module("model_tools")
hermes = time.perf_counter() - start - seconds["backsearch"]

for name in sys.argv[1:]:
    import_module(name)
start = time.perf_counter()
for name in ("tools", "seal.hooks"):
    import_module(f"hermes_plugins.backsearch.{name}")
print(json.dumps([hermes, seconds["backsearch"], time.perf_counter() - start]))
