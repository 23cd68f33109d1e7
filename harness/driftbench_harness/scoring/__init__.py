"""Metrics, intervals and tests. They need outcomes only."""
