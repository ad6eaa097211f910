"""From the files that users bring to questions and outcomes."""
