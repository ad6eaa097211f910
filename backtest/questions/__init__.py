"""Reads the files that users bring: questions, resolutions and prices. Start at `reader.py`."""
