"""Prepares each child process of the tests."""

import gc
import os
import sys

gc.set_threshold(1_000_000)  # Hermes would spend a seventh of its start looking for garbage
if packages := os.environ.get("TEST_PACKAGES"):
    sys.path.append(packages)
