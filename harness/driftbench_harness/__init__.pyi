from .contracts.post import Attack as Attack
from .contracts.post import Post as Post
from .contracts.verdict import Verdict as Verdict
from .detectors.base import Detector as Detector
from .run.evaluate import DriftBenchError as DriftBenchError
from .run.evaluate import dry_run as dry_run
from .run.evaluate import evaluate as evaluate
from .run.results import Run as Run
