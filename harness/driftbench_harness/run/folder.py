"""Write a run folder, and never over another run's results."""

import json
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import BaseModel

from driftbench_core.errors import DriftBenchError
from driftbench_core.files import digest, read_stored, replacing, write_text
from driftbench_core.text import slug

from ..contracts.sample import Outcome, Sample
from ..tasks.scores import score
from .plan import Plan
from .results import FORMAT_VERSION, RESULTS, RUNS_FOLDER, SAMPLES, DatasetInfo, Run, Settings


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
        asked_for = self._settings.model_dump(mode="json") | {"detector": detector}  # with its hidden options
        self._id = digest(plan.dataset.manifest.fingerprint, asked_for, basis)[:16]
        self.models = models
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
        dataset = DatasetInfo.of(self._plan.dataset)
        scores = score(outcomes, self._settings.tasks, self._settings.attack)
        return Run(
            **dict(scores),
            run_id=self._id,
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            system=self._system,
            dataset=dataset,
            settings=Settings.model_validate(dict(self._settings) | {"models": self.models}),
            prompts=self.prompts,
            usage=self.usage,
            notes=dataset.warnings + self._plan.notes + _mixed_parameters(self.usage) + errors,
            folder=folder,
        )


def _mixed_parameters(usage: dict[str, dict[str, Any]]) -> list[str]:
    return [
        f"The {role}'s replies were not all sent with the same parameters: "
        + "; ".join(f"{one['calls']:,} with {json.dumps(one['parameters'])}" for one in used["sent"])
        for role, used in usage.items()
        if len(used["sent"]) > 1
    ]


class Results(BaseModel):
    """The part of a results.json that says whose it is."""

    format_version: int = FORMAT_VERSION
    run_id: str
    dataset: DatasetInfo
    system: str = "an audit"
    complete: bool = True


@contextmanager
def claimed(folder: Path, run_id: str) -> Iterator[bool]:
    """Only the same run may write here again. Yields whether it has been completed here before."""
    with ExitStack() as held:
        try:
            if folder.is_file():
                raise DriftBenchError(f"{folder} is a file. --output_path names a folder.")
            is_new = not folder.exists()
            folder.mkdir(parents=True, exist_ok=True)
            _try_writing(folder)
            held.enter_context(FileLock(folder / ".lock", timeout=0))
        except Timeout:
            raise DriftBenchError(f"Another run is writing to {folder}.") from None
        except OSError as error:
            raise DriftBenchError(
                f"Cannot write results to {folder}: {error.strerror}. Name another folder with --output_path."
            ) from None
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


def _try_writing(folder: Path) -> None:
    """The results are written last, so whatever would stop that has to show before any call is paid for."""
    with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
        probe.write(b"\n")
    for name in (RESULTS, SAMPLES):
        if (folder / name).is_dir():
            raise DriftBenchError(f"{folder / name} is a folder. Remove it, or name another --output_path.")
