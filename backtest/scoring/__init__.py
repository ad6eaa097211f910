"""Turns results and outcomes into scores, comparisons and a table. Start reading at `score.py`."""
