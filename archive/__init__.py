"""All that the two tools need, beside tools.py, schemas.py and backsearch_client.py at the root.

Start at tools.py, which follows a call from its arguments to its result. `lookup/` finds a reply and checks
its dates, `ledger/` keeps what outlives a call, `host/` reads the settings, and `base/` has the small parts
that all of them share. commands.py offers the two tools in a shell. Nothing here knows of the other folders.
"""
