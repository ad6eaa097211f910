"""All that outlives a call: the store and its rows, sessions, and the budget."""
