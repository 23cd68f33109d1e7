"""Detectors, which give a verdict on a post. A new file with a `Detector` in it is a new detector."""

from ..plugins import PluginLoader
from ..user_code import snake_case
from .base import Detector

# A detector's own `name` is for display, and may depend on its options.
DETECTORS = PluginLoader("detector", __name__, Detector, ("detect",), name_of=lambda kind: snake_case(kind.__name__))
