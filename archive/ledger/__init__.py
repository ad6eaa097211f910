"""All that outlives a call: the store and its rows, sessions, their pins, and the budget."""
