"""A built dataset: its rows, its manifest, and how it is read."""
