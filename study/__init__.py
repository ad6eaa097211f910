"""Studies, built on top of the two tools: questions, running, scoring and the report."""
