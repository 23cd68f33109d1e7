"""The sample dataset, and the stories that it is built from."""

from .build import build_sample

__all__ = ["build_sample"]
