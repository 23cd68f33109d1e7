"""Weights on this machine, through transformers."""
