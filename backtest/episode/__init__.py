"""One episode, and the planning and running of many."""
