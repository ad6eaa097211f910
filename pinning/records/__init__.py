"""Reads the store afterwards: the audit, a transcript, an export."""
