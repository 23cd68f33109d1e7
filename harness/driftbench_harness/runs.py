"""A run folder: results.json and samples.jsonl."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, field_validator
from pydantic.json_schema import SkipJsonSchema

from driftbench_core import __version__
from driftbench_core.dataset import Dataset
from driftbench_core.errors import DriftBenchError
from driftbench_core.files import read_stored
from driftbench_core.manifest import Source

from .estimates import Figure
from .posts import Attack
from .samples import Outcome, read_samples
from .scoring import Scores
from .tasks import TASKS

RESULTS, SAMPLES = "results.json", "samples.jsonl"
RUNS_FOLDER = Path("runs")


class DatasetInfo(BaseModel):
    name: str
    source: Source
    fingerprint: str
    text_only: bool
    rows: int
    location: str | None = None  # left out of submissions

    @classmethod
    def of(cls, dataset: Dataset) -> "DatasetInfo":
        return cls(**dict(dataset.manifest), rows=sum(dataset.manifest.counts.values()), location=dataset.location)


class Settings(BaseModel):
    tasks: list[str]
    limit: PositiveInt | None
    attack: Attack | None
    detector: dict[str, Any] | None  # None for another system's predictions
    models: dict[str, dict[str, Any]]  # by role: name, endpoint, revision, and the parameters really sent

    @field_validator("tasks")
    @classmethod
    def _known(cls, tasks: list[str]) -> list[str]:
        if not tasks or set(tasks) - set(TASKS):
            raise ValueError(f"must be among {', '.join(TASKS)}")
        return tasks


class Run(Scores):
    """results.json."""

    model_config = ConfigDict(allow_inf_nan=False)

    format_version: int = 1
    package_version: str = __version__
    run_id: str
    created: str
    system: str
    dataset: DatasetInfo
    settings: Settings
    prompts: dict[str, str] = {}  # SHA-256 of each template used
    usage: dict[str, dict[str, Any]] = {}  # by role
    notes: list[str] = []
    marks: list[str] = []  # why these figures cannot be ranked with those of full runs
    folder: SkipJsonSchema[Path] = Field(default=Path(), exclude=True)

    def due_marks(self) -> list[str]:
        attack = self.settings.attack
        reasons = {
            "incomplete": not self.complete,
            "partial": self.drift_score is None,
            "limited": self.settings.limit is not None,
            "text-only": self.dataset.text_only,
            "sample": self.dataset.source == "sample",
            "changed attack": attack is not None and not attack.is_papers,
        }
        return [mark for mark, applies in reasons.items() if applies]

    def figure(self, task: str, name: str, metric: str) -> Figure | None:
        value = self.results.get(task, {}).get(name, {}).get(metric)
        return None if value is None else Figure(value, *self.intervals[task][name][metric])

    @property
    def drift_figure(self) -> Figure | None:
        interval = self.drift_score_interval
        return Figure(self.drift_score, *interval) if interval and self.drift_score is not None else None

    def outcomes(self) -> list[Outcome]:
        return [outcome for outcome, _ in read_samples(self.folder / SAMPLES)]

    @classmethod
    def load(cls, folder: str | Path | None = None) -> "Run":
        """By default the newest run in ./runs."""
        if folder is None:
            found = max(RUNS_FOLDER.glob(f"*/{SAMPLES}"), key=lambda path: path.stat().st_mtime, default=None)
            if found is None:
                raise DriftBenchError(f"There is no run in ./{RUNS_FOLDER}. Name a run folder.")
            folder = found.parent
        folder = Path(folder)
        folder = folder.parent if folder.name == RESULTS else folder
        if not (folder / RESULTS).is_file():
            raise DriftBenchError(f"{folder} is not a run folder: it has no {RESULTS}.")
        return read_stored(folder / RESULTS, cls).model_copy(update={"folder": folder})
