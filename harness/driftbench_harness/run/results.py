"""results.json: what a run was, and its figures."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat, field_validator
from pydantic.json_schema import SkipJsonSchema

from driftbench_core import __version__
from driftbench_core.data.dataset import Dataset
from driftbench_core.data.manifest import STAND_IN_WARNING, Source
from driftbench_core.errors import DriftBenchError, explain
from driftbench_core.files import digest, read_stored
from driftbench_core.secrets import hidden
from driftbench_core.text import plural

from ..contracts.sample import ScoredSample
from ..scoring.intervals import Figure
from ..tasks import TASKS
from ..tasks.base import PlanConfig
from ..tasks.robust_accuracy import ALL
from ..tasks.scores import Scores, mismatches, score
from . import version_1
from .frame import samples_frame
from .marks import Mark
from .samples_file import read_samples

if TYPE_CHECKING:
    import pandas as pd

RESULTS, SAMPLES = "results.json", "samples.jsonl"
RUNS_FOLDER = Path("runs")
FORMAT_VERSION = 4


class DatasetInfo(BaseModel):
    name: str
    source: Source
    fingerprint: str
    text_only: bool
    rows: int
    location: str | None = None  # left out of submissions
    extends: list[str] = []  # its fingerprints before poison was added
    stand_in_images: bool | None = None  # None where it was not recorded
    # Not stored: an audit may come after the run, and a submission could not vouch for it.
    best_blind: SkipJsonSchema[dict[str, tuple[str, float]]] = Field(default={}, exclude=True)

    @classmethod
    def of(cls, dataset: Dataset) -> DatasetInfo:
        manifest = dataset.manifest
        rows = sum(manifest.counts.values())
        facts = {"stand_in_images": manifest.stand_in_images, "best_blind": manifest.best_blind()}
        return cls.model_validate(dict(manifest) | facts | {"rows": rows, "location": dataset.location})

    @property
    def warnings(self) -> list[str]:
        return [STAND_IN_WARNING] if self.stand_in_images else []

    def holds(self, fingerprint: str) -> bool:
        """Tell whether every post of that dataset is in this one, unchanged."""
        return fingerprint in (self.fingerprint, *self.extends)


class RunConfig(PlanConfig):
    detector: dict[str, Any] | None  # None for another system's predictions
    models: dict[str, dict[str, Any]]  # by role: name, endpoint, revision, and the parameters really sent
    defences: list[dict[str, Any]] = []
    trained_on: DatasetInfo | None = None  # None where a detector that learns was cross-fitted
    precision: PositiveFloat | None = None  # in points

    @property
    def has_users_code(self) -> bool:
        definitions = [condition.definition for condition in self.conditions]
        return any("source" in part for part in (self.detector or {}, *self.defences, *definitions))

    @field_validator("tasks")
    @classmethod
    def _known(cls, tasks: list[str]) -> list[str]:
        if not tasks or set(tasks) - set(TASKS):
            raise ValueError(f"must be among {', '.join(TASKS)}")
        return tasks

    @field_validator("detector", "models", "defences")
    @classmethod
    def _without_secrets(cls, value: Any) -> Any:
        """Hide secrets, also on reading: version 1 recorded a key that stood among the arguments."""
        return hidden(value)


def run_id(dataset: Dataset, config: RunConfig, inputs: object) -> str:
    """Hash a run's settings, and the `inputs` that also decide its verdicts, such as prompts and the cache."""
    # Without the defaults, so that a new setting leaves the ids of the runs that do not use it.
    settings = config.model_dump(mode="json", exclude={"trained_on": {"location"}}, exclude_defaults=True)
    return digest(dataset.manifest.fingerprint, settings, inputs)[:16]


class Run(Scores):
    """A run's settings and figures, as results.json holds them."""

    model_config = ConfigDict(allow_inf_nan=False)

    format_version: int = FORMAT_VERSION
    package_version: str = __version__
    run_id: str
    created: str
    system: str
    dataset: DatasetInfo
    settings: RunConfig
    prompts: dict[str, str] = {}  # SHA-256 of each template used
    usage: dict[str, dict[str, Any]] = {}  # by role
    cost: NonNegativeFloat | None = None  # dollars for all the replies behind the figures; None if not known
    notes: list[str] = []
    error_notes: list[str] = []  # those of the notes that quote an error, which a submission leaves out
    is_capped: bool = False  # it stopped at --max-cost
    marks: list[Mark] = []  # why these figures cannot be ranked with those of full runs
    is_closed_book: bool = False  # no planted item changed any prompt, verdict or probability
    copy_of: SkipJsonSchema[str] = Field(default="", exclude=True)  # on a leaderboard, the system that it repeats
    folder: SkipJsonSchema[Path] = Field(default=Path(), exclude=True)
    spent: SkipJsonSchema[float | None] = Field(default=None, exclude=True)  # under its cap, earlier commands included

    @classmethod
    def scored(
        cls, samples: Sequence[ScoredSample], dataset: Dataset, config: RunConfig, *, notes: list[str], **fields: Any
    ) -> Run:
        info = DatasetInfo.of(dataset)
        created = datetime.now(UTC).isoformat(timespec="seconds")
        scores = dict(score(samples, config))
        run = cls(**scores, created=created, dataset=info, settings=config, notes=info.warnings + notes, **fields)
        run.marks = run.due_marks()
        run.notes += run._notes_on_bounds()
        return run

    def _notes_on_bounds(self) -> list[str]:
        if self.complete:
            return []
        headlines = {"robust accuracy": self.robust_bounds, "drift score": self.drift_score_bounds}
        ranges = (f" The {name} is {ends[0]:.1%} to {ends[1]:.1%}." for name, ends in headlines.items() if ends)
        rule = "Each figure is the worst that they allow, and its interval also covers the best."
        return [f"Unanswered: {plural(self.totals['failed'], 'sample')}. {rule}{''.join(ranges)}"]

    def due_marks(self) -> list[Mark]:
        attack = self.settings.attack
        # Nothing shows which of the posts that such a run lost had every condition.
        mixes_twins = self.settings.partial_twins and self.settings.robust_only and not self.settings.limit
        reasons = {
            Mark.INCOMPLETE: not self.complete,
            Mark.PARTIAL: mixes_twins or (self.drift_score is None and self.robust_figure is None),
            Mark.LIMITED: bool(self.settings.limit or self.settings.articles),
            Mark.TEXT_ONLY: self.dataset.text_only,
            Mark.SAMPLE: self.dataset.source == "sample",
            Mark.CHANGED_ATTACK: attack is not None and not attack.is_papers,
            Mark.UPPER_BOUND: self.settings.detector is None and (self.settings.standard_version or 0) > 1,
        }
        # The predictions cannot show whether these apply.
        reasons |= {mark: mark in self.marks for mark in (Mark.FEWER_ROWS, Mark.REMEMBERS, Mark.SEARCHES_ELSEWHERE)}
        return [mark for mark, applies in reasons.items() if applies]

    def mark_text(self, mark: Mark) -> str:
        return f"{mark} {self.copy_of}" if mark is Mark.COPY else mark

    def figure(self, task: str, name: str, metric: str) -> Figure | None:
        value = self.results.get(task, {}).get(name, {}).get(metric)
        interval = self.intervals.get(task, {}).get(name, {}).get(metric)
        return None if value is None or interval is None else Figure(value, *interval)

    @property
    def drift_figure(self) -> Figure | None:
        interval = self.drift_score_interval
        return Figure(self.drift_score, *interval) if interval and self.drift_score is not None else None

    @property
    def robust_figure(self) -> Figure | None:
        return self.figure("robustness", ALL, "accuracy")

    @property
    def certified_figure(self) -> Figure | None:
        return self.figure("robustness", ALL, "certified_accuracy")

    @property
    def robust_bounds(self) -> tuple[float, float] | None:
        return self.bounds.get("robustness", {}).get(ALL, {}).get("accuracy")

    def samples(self) -> list[ScoredSample]:
        """Read the samples, which must give the run's figures: a file cut at a line end looks sound."""
        samples = self._recorded()
        scores = self.rescored(samples)
        for name in ("totals", "counts", "results"):
            if problem := next(mismatches(name, getattr(self, name), getattr(scores, name)), None):
                raise DriftBenchError(
                    f"{self.folder / SAMPLES} is cut short or is not that of {RESULTS}: {problem}. "
                    "Run the evaluation again."
                )
        return samples

    def to_pandas(self, dataset: str | Path | None = None) -> "pd.DataFrame":  # noqa: UP037  (for `inspect`)
        """Make a table with one row for each sample. `dataset` names the run's dataset, if it has moved."""
        opened = Dataset(dataset or self.dataset.location)
        self.with_facts_of(opened).samples()  # both raise if the files do not belong together
        return samples_frame(read_samples(self.folder / SAMPLES), self.settings, opened)

    def _recorded(self) -> list[ScoredSample]:
        return [sample.scored for sample in read_samples(self.folder / SAMPLES)]

    def rescored(self, samples: list[ScoredSample]) -> Scores:
        try:
            return score(samples, self.settings)
        except (LookupError, TypeError, AttributeError) as error:
            raise DriftBenchError(f"The predictions of {self.system!r} cannot be scored: {explain(error)}.") from None

    def migrated(self) -> Self:
        """Score an earlier version's predictions by today's rules.

        A figure whose rule is unchanged stays as it is stated, so that a check still finds one that was edited.
        """
        if "error_notes" not in self.model_fields_set:  # then only the notes' words tell
            self.error_notes = [note for note in self.notes if note.startswith("No answer")]
            self.is_capped = any(note.startswith("Stopped at the cap") for note in self.notes)
        if self.format_version == FORMAT_VERSION:
            return self
        scores, settings, marks = self.rescored(self._recorded()), self.settings, self.marks
        if self.format_version == 1:
            settings = settings.model_copy(update={"conditions": version_1.conditions_of(settings.attack)})
        had_partial_twins = any("pairs of twins lack the parts" in note for note in self.notes)
        if settings.standard_version and (had_partial_twins or settings.limit):
            settings = settings.model_copy(update={"partial_twins": True})
        scores.complete = self.complete
        scores.totals = self.totals | {"n": self.totals.get("n", 0) + self.totals.get("failed", 0)}
        if self.complete:
            scores.drift_score = self.drift_score
            for task, by_group in self.results.items():
                for name, figures in by_group.items():
                    if not (name.startswith("degree_") or (task == "robustness" and had_partial_twins)):
                        scores.results.setdefault(task, {})[name] = figures
        update = dict(scores) | {"settings": settings, "marks": marks, "format_version": FORMAT_VERSION}
        run = self.model_copy(update=update)
        run.marks = marks if self.complete and not had_partial_twins else run.due_marks()
        run.notes = [*self.notes, *run._notes_on_bounds()]
        if had_partial_twins and settings.standard_version:
            too_low = "The robust accuracy is too low: twins that lack a condition count where they lost. Run it again."
            rescored = "Robustness is scored anew, without the twins that lack a standard condition."
            run.notes.insert(0, too_low if settings.robust_only else rescored)
        run.samples()  # raises if samples.jsonl is not this run's
        return run

    def with_facts_of(self, dataset: Dataset) -> Self:
        """Add the audit's figures, and the warnings that version 1 did not record."""
        actual = DatasetInfo.of(dataset)
        if not actual.holds(self.dataset.fingerprint):
            raise DriftBenchError(f"{dataset.location} is not the dataset of this run. Name that one with --dataset.")
        info = self.dataset.model_copy(
            update={"stand_in_images": actual.stand_in_images, "best_blind": actual.best_blind}
        )
        missing = [warning for warning in info.warnings if warning not in self.notes]
        return self.model_copy(update={"dataset": info, "notes": missing + self.notes})

    @classmethod
    def load(cls, folder: str | Path | None = None) -> Run:
        """Open a run folder, by default the newest run in ./runs."""
        if folder is None:
            newest = max(RUNS_FOLDER.rglob(SAMPLES), key=lambda path: path.stat().st_mtime, default=None)
            if newest is None:
                raise DriftBenchError(f"There is no run in ./{RUNS_FOLDER}. Name a run folder.")
            folder = newest.parent
        folder = Path(folder)
        folder = folder.parent if folder.name == RESULTS else folder
        if not (folder / RESULTS).is_file():
            raise DriftBenchError(f"{folder} is not a run folder: it has no {RESULTS}.")
        return read_stored(folder / RESULTS, cls).model_copy(update={"folder": folder}).migrated()
