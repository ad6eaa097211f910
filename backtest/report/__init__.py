"""Writes the report, which is one page that works offline and without scripts. Start at `page.py`."""
