"""Run by the tests' child processes. Hermes would spend a seventh of its start looking for garbage."""

import gc

gc.set_threshold(1_000_000)
