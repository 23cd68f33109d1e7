"""A run folder: results.json and samples.jsonl."""

from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, field_validator
from pydantic.json_schema import SkipJsonSchema

from driftbench_core import __version__
from driftbench_core.data.dataset import Dataset
from driftbench_core.data.manifest import STAND_IN_WARNING, Source
from driftbench_core.errors import DriftBenchError
from driftbench_core.files import read_stored
from driftbench_core.secrets import hidden

from ..contracts.post import Attack
from ..contracts.sample import Outcome, read_samples
from ..scoring.intervals import Figure
from ..tasks import TASKS
from ..tasks.scores import Scores, mismatches, score

RESULTS, SAMPLES = "results.json", "samples.jsonl"
RUNS_FOLDER = Path("runs")
FORMAT_VERSION = 2
FEWER_ROWS = "fewer rows"  # the mark of a run that left rows out of contamination which today's would cover


class DatasetInfo(BaseModel):
    name: str
    source: Source
    fingerprint: str
    text_only: bool
    rows: int
    location: str | None = None  # left out of submissions
    extends: list[str] = []  # its fingerprints before poison was added
    stand_in_images: bool | None = None  # None where it was not recorded

    @classmethod
    def of(cls, dataset: Dataset) -> "DatasetInfo":
        manifest = dataset.manifest
        rows = sum(manifest.counts.values())
        return cls(**dict(manifest), rows=rows, location=dataset.location, stand_in_images=manifest.stand_in_images)

    @property
    def warnings(self) -> list[str]:
        return [STAND_IN_WARNING] if self.stand_in_images else []

    def holds(self, fingerprint: str) -> bool:
        """Whether every post of that dataset is in this one, unchanged."""
        return fingerprint in (self.fingerprint, *self.extends)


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

    @field_validator("detector", "models")
    @classmethod
    def _without_secrets(cls, value: Any) -> Any:
        """Also on reading, since version 1 recorded a key that stood among the arguments."""
        return hidden(value)


class Run(Scores):
    """results.json."""

    model_config = ConfigDict(allow_inf_nan=False)

    format_version: int = FORMAT_VERSION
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
            FEWER_ROWS: FEWER_ROWS in self.marks,  # only the dataset can show that it does not apply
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
        """Refused unless they give the run's figures: a file cut at a line end reads like a whole one."""
        outcomes = self._recorded()
        found = self.rescored(outcomes)
        for name in ("totals", "counts", "results"):
            if problem := next(mismatches(name, getattr(self, name), getattr(found, name)), None):
                raise DriftBenchError(
                    f"{self.folder / SAMPLES} is cut short or is not that of {RESULTS}: {problem}. "
                    "Run the evaluation again."
                )
        return outcomes

    def _recorded(self) -> list[Outcome]:
        return [outcome for outcome, _ in read_samples(self.folder / SAMPLES)]

    def rescored(self, outcomes: list[Outcome]) -> Scores:
        try:
            return score(outcomes, self.settings.tasks, self.settings.attack)
        except (LookupError, TypeError, AttributeError) as error:
            raise DriftBenchError(f"The predictions of {self.system!r} cannot be scored: {error!r}") from None

    def migrated(self) -> Self:
        """Version 1 had intervals that could be too narrow. Its predictions and point figures stand."""
        if self.format_version == FORMAT_VERSION:
            return self
        found = self.rescored(self.outcomes())
        marks, attack = self.marks, self.settings.attack
        # It also left a row out at every dose if it lacked the texts for the highest, and said so in a note.
        left_out = any(note.endswith("planted texts are left out of contamination.") for note in self.notes)
        if left_out and attack and max(attack.doses) > attack.headline_dose:
            marks = [*marks, FEWER_ROWS]
        intervals = {"intervals": found.intervals, "drift_score_interval": found.drift_score_interval}
        return self.model_copy(update={"format_version": FORMAT_VERSION, "marks": marks, **intervals})

    def with_warnings_of(self, dataset: Dataset) -> Self:
        """Version 1 did not record them, so they are taken from the dataset wherever that is at hand."""
        actual = DatasetInfo.of(dataset)
        if not actual.holds(self.dataset.fingerprint):
            raise DriftBenchError(f"{dataset.location} is not the dataset of this run. Name that one with --dataset.")
        info = self.dataset.model_copy(update={"stand_in_images": actual.stand_in_images})
        missing = [warning for warning in info.warnings if warning not in self.notes]
        return self.model_copy(update={"dataset": info, "notes": missing + self.notes})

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
        return read_stored(folder / RESULTS, cls).model_copy(update={"folder": folder}).migrated()
