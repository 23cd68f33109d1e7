"""Metrics, intervals and tests. They need samples only."""
