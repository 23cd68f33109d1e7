"""What the builder and the harness share: rows, datasets, images, models and the cache."""

__version__ = "0.3.0"
