"""From results and outcomes to scores, comparisons and a table."""
