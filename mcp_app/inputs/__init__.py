"""Describing what clients may send, and reading it as it was meant."""
