"""The way from a request to evidence: a source, the date check, and the result."""
