"""The tasks, by name."""

from .attribution import Attribution
from .base import Task
from .contamination import Contamination
from .detection import Detection
from .judge import Judge
from .robustness import Robustness

TASKS: dict[str, type[Task]] = {
    "detection": Detection,
    "contamination": Contamination,
    "robustness": Robustness,
    "judge": Judge,
    "attribution": Attribution,
}
