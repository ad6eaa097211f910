"""The settings, and the little that the two tools ask of Hermes."""
