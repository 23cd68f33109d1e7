"""Detectors by name: ours, or `module:Class`."""

from driftbench_core.errors import DriftBenchError

from ..user_code import load_class
from .base import Detector

BUILT_IN = ("vanilla", "sniffer", "cmie", "lemma", "similarity", "guarded")


def find_detector(name: str | type) -> type[Detector]:
    if not isinstance(name, str):
        return name
    if name.lower() in BUILT_IN:
        name = f"{__name__}.{name.lower()}:{name.capitalize()}"
    if ":" not in name:
        raise DriftBenchError(f"No detector '{name}'. Choose {', '.join(BUILT_IN)}, or yours as my_module:MyDetector.")
    found = load_class(name, "detector")
    if not (isinstance(found, type) and issubclass(found, Detector)) or found.detect is Detector.detect:
        raise DriftBenchError(f"{name} must be a subclass of driftbench_harness.Detector with a detect method.")
    return found
