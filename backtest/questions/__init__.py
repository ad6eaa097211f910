"""Reads the files that users bring: questions, resolutions and prices. Start at `questions.py`."""
