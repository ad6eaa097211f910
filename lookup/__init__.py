"""The way from a request to evidence: budget, store or service, screen, result."""
