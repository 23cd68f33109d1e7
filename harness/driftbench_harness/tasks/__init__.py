"""The tasks, by name."""

from .base import Task
from .contamination import Contamination
from .detection import Detection

TASKS: dict[str, type[Task]] = {"detection": Detection, "contamination": Contamination}
