"""What a user can ask for. A flag and the keyword of the same name fill one field, under one rule.

`sets.py` has the options, and `values.py` reads their values.
"""
