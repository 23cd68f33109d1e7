from .detectors.base import Detector as Detector
from .evaluation import DriftBenchError as DriftBenchError
from .evaluation import dry_run as dry_run
from .evaluation import evaluate as evaluate
from .posts import Attack as Attack
from .posts import Post as Post
from .runs import Run as Run
from .verdicts import Verdict as Verdict
