"""Holds a conversation at a cutoff, and audits it afterwards.

Start at hooks.py, which has the callbacks of a turn. marks.py reads a cutoff from the user's message,
request.py takes the present out of each request to the model, gate.py blocks other tools, and display.py
shows the pin. `records/` reads the store afterwards and gives the verdict.
"""
