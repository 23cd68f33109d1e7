"""Evaluate misinformation detectors on DriftBench. docs/python.md describes this API."""

import lazy_loader

# Late imports keep `driftbench --help` instant; __init__.pyi lists the names.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
