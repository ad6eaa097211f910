"""The settings, and the only code that imports Hermes."""
