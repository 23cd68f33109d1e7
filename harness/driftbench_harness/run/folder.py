"""Write a run folder, and never over another run's results."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import BaseModel

from driftbench_core.errors import DriftBenchError
from driftbench_core.files import read_stored, replacing, write_text
from driftbench_core.text import slug

from ..contracts.sample import Outcome, Sample
from ..tasks.base import PlanConfig
from .results import FORMAT_VERSION, RESULTS, RUNS_FOLDER, SAMPLES, DatasetInfo, Run
from .samples_file import sample_line


class RunFolder:
    """Streams samples to disk and keeps only their outcomes. Nothing replaces an earlier result before `commit`."""

    def __init__(self, path: Path, config: PlanConfig, completed: int, closing: ExitStack) -> None:
        self.path = path
        self.outcomes: list[Outcome] = []
        self._errors: dict[str, str] = {}
        self._doses = config.doses()
        self._completed = completed  # the samples of a complete run that is here already
        self._closing = closing
        self._samples = closing.enter_context(replacing(path / SAMPLES))

    def add(self, sample: Sample) -> None:
        self._samples.write(sample_line(sample, self._doses.get(sample.condition, 0)))
        self.outcomes.append(sample.outcome())
        if sample.error and len(self._errors) < 3:
            self._errors.setdefault(sample.error, f"No answer for {sample.id}: {sample.error}")

    @property
    def errors(self) -> list[str]:
        """A note on each of the first few distinct failures."""
        return list(self._errors.values())

    def commit(self, run: Run) -> Run:
        if not run.complete and len(self.outcomes) <= self._completed:
            raise DriftBenchError(f"{self.path} keeps its complete results. {run.notes[-1]}")
        self._closing.close()
        write_text(self.path / RESULTS, run.model_dump_json(indent=2) + "\n")
        return run.model_copy(update={"folder": self.path})


@contextmanager
def open_run_folder(
    path: str | Path | None, system: str, run_id: str, config: PlanConfig, parent: Path = RUNS_FOLDER
) -> Iterator[RunFolder]:
    """By default a folder in `parent` that is named after the run."""
    path = Path(path) if path else parent / f"{slug(system)}-{run_id[:8]}"
    with claimed(path, run_id) as earlier, ExitStack() as closing:
        yield RunFolder(path, config, earlier.totals.get("n", 0) if earlier and earlier.complete else 0, closing)


class Results(BaseModel):
    """The part of a results.json that says whose it is."""

    format_version: int = FORMAT_VERSION
    run_id: str
    dataset: DatasetInfo
    system: str = "an audit"
    complete: bool = True
    totals: dict[str, int] = {}


@contextmanager
def claimed(folder: Path, run_id: str) -> Iterator[Results | None]:
    """Only the same run may write here again. Yields its earlier results, if there are any."""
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
            yield earlier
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
