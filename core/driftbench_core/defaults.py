"""Defaults that the command line's help shows. This module imports nothing heavy, so that help is instant."""

from pathlib import Path

DEFAULT_FOLDER = Path("driftbench")
SAMPLE_FOLDER = Path("driftbench-sample")
DEFAULT_CONCURRENCY = 16  # requests to one chat API at a time
