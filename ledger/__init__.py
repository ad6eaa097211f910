"""All that outlives a call: the store and its rows, sessions, the budget and the audit."""
