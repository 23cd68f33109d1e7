"""Measure how far a dataset can be solved without detecting anything."""
