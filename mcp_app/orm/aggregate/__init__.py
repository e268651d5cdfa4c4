"""Counts, totals and other metrics, by group."""
