"""A run folder: results.json and samples.jsonl."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import BaseModel, ConfigDict, Field, PositiveInt, field_validator
from pydantic.json_schema import SkipJsonSchema

from driftbench_core import __version__
from driftbench_core.dataset import Dataset
from driftbench_core.errors import DriftBenchError
from driftbench_core.files import digest, read_stored, replacing, write_text
from driftbench_core.manifest import Source
from driftbench_core.text import slug

from .estimates import Figure
from .plan import Plan
from .posts import Attack
from .samples import Outcome, Sample, read_samples
from .scoring import Scores, score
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


class Recorder:
    """Streams samples to disk and keeps only their outcomes. `basis` is whatever else makes this run its own."""

    def __init__(
        self, plan: Plan, system: str, detector: dict[str, Any] | None, models: dict[str, Any], basis: object
    ) -> None:
        attack = plan.attack if "contamination" in plan.tasks else None
        self._plan = plan
        self._system = system
        self._settings = Settings(
            tasks=[*plan.tasks], limit=plan.limit, attack=attack, detector=detector, models=models
        )
        self._id = digest(plan.dataset.manifest.fingerprint, self._settings.model_dump(mode="json"), basis)[:16]
        self.prompts: dict[str, str] = {}
        self.usage: dict[str, dict[str, Any]] = {}
        self.run: Run

    @contextmanager
    def into(self, folder: str | Path | None) -> Iterator[Callable[[Sample], None]]:
        """Claim the folder and yield a function that takes each sample. `run` is set when the block ends."""
        folder = Path(folder) if folder else RUNS_FOLDER / f"{slug(self._system)}-{self._id[:8]}"
        outcomes: list[Outcome] = []
        errors: dict[str, str] = {}

        def keep(sample: Sample) -> None:
            file.write(sample.line())
            outcomes.append(sample.outcome())
            if sample.error and len(errors) < 3:
                errors.setdefault(sample.error, f"No answer for {sample.id}: {sample.error}")

        with claimed(folder, self._id) as was_complete:
            with replacing(folder / SAMPLES) as file:
                yield keep
                self.run = self._scored(outcomes, list(errors.values()), folder)
                self.run.marks = self.run.due_marks()
                if was_complete and not self.run.complete:
                    raise DriftBenchError(f"{folder} keeps its complete results. {self.run.notes[-1]}")
            write_text(folder / RESULTS, self.run.model_dump_json(indent=2) + "\n")

    def _scored(self, outcomes: list[Outcome], errors: list[str], folder: Path) -> Run:
        dataset = self._plan.dataset
        scores = score(outcomes, self._settings.tasks, self._settings.attack)
        return Run(
            **dict(scores),
            run_id=self._id,
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            system=self._system,
            dataset=DatasetInfo.of(dataset),
            settings=self._settings,
            prompts=self.prompts,
            usage=self.usage,
            notes=self._plan.notes + errors,
            folder=folder,
        )


class Results(BaseModel):
    """The part of a results.json that says whose it is."""

    format_version: int = 1
    run_id: str
    dataset: DatasetInfo
    system: str = "an audit"
    complete: bool = True


@contextmanager
def claimed(folder: Path, run_id: str) -> Iterator[bool]:
    """Only the same run may write here again. Yields whether it has been completed here before."""
    if folder.is_file():
        raise DriftBenchError(f"{folder} is a file. --output_path names a folder.")
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(folder / ".lock", timeout=0):
            earlier = read_stored(folder / RESULTS, Results) if (folder / RESULTS).exists() else None
            if earlier and earlier.run_id != run_id:
                raise DriftBenchError(
                    f"{folder} holds the results of another run ({earlier.system} on {earlier.dataset.name}): its "
                    "model, tasks, settings, prompts or cache differ. Name another --output_path, or remove it."
                )
            for draft in folder.glob(".*.draft"):  # of a run that was killed
                draft.unlink()
            try:
                yield bool(earlier and earlier.complete)
            finally:
                if is_new and not any(folder.glob("[!.]*")):
                    shutil.rmtree(folder, ignore_errors=True)
    except Timeout:
        raise DriftBenchError(f"Another run is writing to {folder}.") from None
