"""Hermes's callbacks, which keep the present out of a pinned conversation."""
