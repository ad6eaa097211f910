"""The report: one page that works offline, and without scripts."""
