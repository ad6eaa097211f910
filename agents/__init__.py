"""What the seal and studies need of Hermes, and the two tools do not: its agents and their models."""
