"""Holds a conversation at a cutoff, and audits it afterwards.

Start at hooks.py, which has every callback that Hermes calls. marks.py reads a cutoff from the user's
message, request.py takes the present out of each request to the model, and gate.py blocks other tools.
`records/` reads the store afterwards and gives the verdict. This folder builds on `archive/` alone.
"""
