"""One question under its pin, from its first message to its reward. Start at `episode.py`."""
