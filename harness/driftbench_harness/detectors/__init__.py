"""Detectors by name: ours, or `module:Class`."""

import importlib
import sys
from pathlib import Path

from driftbench_core.errors import DriftBenchError

from .base import Detector

BUILT_IN = ("vanilla", "sniffer", "cmie", "lemma", "similarity", "guarded")


def find_detector(name: str) -> type[Detector]:
    if name.lower() in BUILT_IN:
        name = f"{__name__}.{name.lower()}:{name.capitalize()}"
    module, _, attribute = name.rpartition(":")
    if not module:
        raise DriftBenchError(f"No detector '{name}'. Choose {', '.join(BUILT_IN)}, or yours as my_module:MyDetector.")
    # An installed command does not look in the working directory, where users keep their file.
    folder, module = (Path(module).parent, Path(module).stem) if module.endswith(".py") else (Path(), module)
    sys.path.append(str(folder.resolve()))
    try:
        found = getattr(importlib.import_module(module), attribute)
    except Exception as error:
        raise DriftBenchError(f"Cannot load the detector {name}: {type(error).__name__}: {error}") from error
    if not (isinstance(found, type) and issubclass(found, Detector)) or found.detect is Detector.detect:
        raise DriftBenchError(f"{name} must be a subclass of driftbench_harness.Detector with a detect method.")
    return found
