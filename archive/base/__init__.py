"""What every other folder builds on: errors, dates, URLs, text, typed replies and the deadline."""
