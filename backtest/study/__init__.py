"""Many episodes in a folder: what defines them, the plan of a run, and the runner. Start at `plan.py`."""
