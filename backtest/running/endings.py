"""The names that episode_state.py and episode.py still import from here."""

from ..endings import End
from .blame import of_reply

__all__ = ["End", "of_reply"]
