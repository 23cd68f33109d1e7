"""Write a run folder, and never over another run's results."""

import filecmp
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TextIO

from pydantic import BaseModel

from driftbench_core.errors import DriftBenchError
from driftbench_core.files import digest, read_stored, write_text
from driftbench_core.locks import file_lock
from driftbench_core.terminal import warn
from driftbench_core.text import plural, slug

from ..contracts.sample import Sample, ScoredSample, lost_answers
from ..tasks.base import PlanConfig
from .evidence_use import EvidenceUse
from .results import FORMAT_VERSION, RESULTS, RUNS_FOLDER, SAMPLES, DatasetInfo, Run
from .samples_file import read_samples, sample_line


class RunFolder:
    """Streams samples to disk and keeps only their scored parts. Nothing replaces an earlier result before `commit`."""

    def __init__(self, path: Path, config: PlanConfig, draft: TextIO, *, is_named: bool) -> None:
        self.path = path
        self.samples: list[ScoredSample] = []
        self._errors: dict[str, str] = {}
        self._doses = config.doses()
        self._evidence_use = EvidenceUse(self._doses)
        self._draft = draft
        self._is_named = is_named

    def add(self, sample: Sample) -> None:
        self._draft.write(sample_line(sample, self._doses.get(sample.condition, 0)))
        self.samples.append(sample.scored())
        self._evidence_use.add(sample)
        if sample.error and len(self._errors) < 3:
            self._errors.setdefault(sample.error, f"No answer for {sample.id}: {sample.error}")

    @property
    def errors(self) -> list[str]:
        """Give a note on each of the first few distinct failures."""
        return list(self._errors.values())

    def commit(self, run: Run) -> Run:
        """Write the run. If it would take away any answer that is here, it becomes another run in another folder.

        No id can cover all that a user's detector depends on, such as the modules and weights that it loads.
        """
        run.is_closed_book = self._evidence_use.is_closed_book
        self._draft.flush()
        os.fsync(self._draft.fileno())
        self._draft.close()
        if not (lost := self._lost_answers()):
            return self._write(run, self.path)
        new_id = digest(run.run_id, sorted(map(digest, self.samples)))[:16]
        other = (self.path if self._is_named else self.path.parent) / _folder_name(run.system, new_id)
        with claimed(other, new_id):
            run = self._write(run.model_copy(update={"run_id": new_id}), other)
        message = (
            f"{self.path} keeps its earlier results, since this run changes or lacks {plural(lost, 'answer')} of "
            f"them. The new results are in {other}."
        )
        if self._is_named:
            raise DriftBenchError(" ".join([message, *self.errors[:1]]))
        warn(message)
        return run

    def _lost_answers(self) -> int:
        earlier = self.path / SAMPLES
        if not earlier.exists() or filecmp.cmp(earlier, self._draft.name, shallow=False):
            return 0
        try:
            may_shrink = read_stored(self.path / RESULTS, Results).may_shrink
            return lost_answers((line.scored for line in read_samples(earlier)), self.samples, may_shrink=may_shrink)
        except DriftBenchError, FileNotFoundError:  # a damaged file, which running again is meant to mend
            return 0

    def _write(self, run: Run, folder: Path) -> Run:
        Path(self._draft.name).replace(folder / SAMPLES)
        write_text(folder / RESULTS, run.model_dump_json(indent=2) + "\n")
        return run.model_copy(update={"folder": folder})


@contextmanager
def open_run_folder(
    path: str | Path | None, system: str, run_id: str, config: PlanConfig, parent: Path = RUNS_FOLDER
) -> Iterator[RunFolder]:
    """Open the folder at `path`, or else one in `parent` that is named after the run."""
    folder = Path(path) if path else parent / _folder_name(system, run_id)
    draft = folder / f".{SAMPLES}.draft"
    with claimed(folder, run_id):
        try:
            with draft.open("w", encoding="utf-8", newline="") as file:
                yield RunFolder(folder, config, file, is_named=bool(path))
        finally:
            draft.unlink(missing_ok=True)


def _folder_name(system: str, run_id: str) -> str:
    return f"{slug(system)}-{run_id[:8]}"


class Results(BaseModel):
    """The part of a results.json that says whose it is."""

    format_version: int = FORMAT_VERSION
    run_id: str
    dataset: DatasetInfo
    system: str = "an audit"
    complete: bool = True

    @property
    def may_shrink(self) -> bool:
        """Tell whether a rerun may cover fewer posts: --precision may stop sooner, and version 4 takes fewer twins."""
        return not self.complete or self.format_version < 4


@contextmanager
def claimed(folder: Path, run_id: str) -> Iterator[None]:
    """Lock the folder for this run. It must be new, or hold the same run."""
    with ExitStack() as held:
        try:
            if folder.is_file():
                raise DriftBenchError(f"{folder} is a file. --output_path names a folder.")
            is_new = not folder.exists()
            folder.mkdir(parents=True, exist_ok=True)
            _try_writing(folder)
            held.enter_context(file_lock(folder / ".lock", 0, f"Another run is writing to {folder}."))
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
            yield
        finally:
            if is_new and not any(folder.glob("[!.]*")):
                shutil.rmtree(folder, ignore_errors=True)


def _try_writing(folder: Path) -> None:
    """Check that the results can be written, before any call is paid for."""
    with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
        probe.write(b"\n")
    for name in (RESULTS, SAMPLES):
        if (folder / name).is_dir():
            raise DriftBenchError(f"{folder / name} is a folder. Remove it, or name another --output_path.")
