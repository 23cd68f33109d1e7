"""A detector made ready for a dataset: set up, cross-fitted if it learns, and its faults kept to their rows."""

import inspect
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tqdm import tqdm

from driftbench_core.calls.caller import CallFailed
from driftbench_core.data.dataset import Dataset
from driftbench_core.data.rows import Label, Row, seed_of
from driftbench_core.errors import DriftBenchError
from driftbench_core.files import digest
from driftbench_core.images import BadImage
from driftbench_core.models.arguments import Args, parse_args, validated

from ..contracts.post import Post, post_of
from ..contracts.sample import Sample
from ..contracts.transcript import recording
from ..contracts.verdict import Verdict
from ..detectors.base import Detector, Refused
from ..detectors.resources import Resources
from ..scoring.folds import folds


@dataclass(frozen=True)
class Examples:
    """Labelled posts that are read from disk on each pass, so that images never pile up."""

    dataset: Dataset
    ids: set[str]

    def __len__(self) -> int:
        return len(self.ids)

    def __iter__(self) -> Iterator[tuple[Post, Label]]:
        for row in tqdm(self.dataset.rows(self.ids), "Fitting", len(self), leave=False, disable=None):
            yield post_of(row), row.label


class Evaluator:
    def __init__(self, kind: type[Detector], args: Args, resources: Resources) -> None:
        if kind.needs_model and "model" not in resources.models:
            raise DriftBenchError("Name a model with --model, such as gpt-6-luna or hf:org/name.")
        self.resources = resources
        options = validated(kind.Options, parse_args(args), f"the detector {kind.__name__}")
        with _stopping(f"{kind.__name__}(resources, options)"):
            self.detector = kind(resources, options)
        self.learns = kind.fit is not Detector.fit
        self._by_row: dict[str, Detector] = {}

    async def set_up(self) -> dict[str, Any]:
        """The detector as the results describe it."""
        described = {"name": self.detector.name, "options": self.detector.options.model_dump(mode="json")}
        kind = type(self.detector)
        if not kind.__module__.startswith("driftbench_harness."):
            # So that an edited detector is another run. In a notebook only its methods have a source.
            methods = [item for item in vars(kind).values() if inspect.isfunction(item)]
            for parts in (methods, [inspect.getmodule(kind)]):
                with suppress(OSError, TypeError):
                    described["source"] = digest([inspect.getsource(part) for part in parts])  # type: ignore[arg-type]
        with _stopping(f"Setting up {self.detector.name}"):
            return described | (await _settled(self.detector.set_up()) or {})

    async def cross_fit(self, dataset: Dataset) -> None:
        """Folds span the whole dataset, so that a row's verdict does not depend on --limit."""
        if not self.learns:
            return
        for fold in folds(dataset):
            shown = {row_id for row_id in fold.training if seed_of(row_id) == row_id}
            if len({row_id[0] for row_id in shown}) < 2:
                raise DriftBenchError(
                    f"{self.detector.name} learns from R_OI_OT and F_OI_OT rows of other articles and images, "
                    f"and {dataset.manifest.name} has too few."
                )
            with _stopping(f"Fitting {self.detector.name}"):
                learner = type(self.detector)(self.resources, self.detector.options)
                await _settled(learner.set_up())
                await _settled(learner.fit(Examples(dataset, shown)))
            self._by_row |= dict.fromkeys(fold.held_out, learner)

    async def examine(self, row: Row, post: Post, task: str = "detection", dose: int = 0) -> Sample:
        sample = Sample(row.id, row.article_id, task, Verdict(None, status="failed"), dose)
        if self.learns and self.resources.dry_run:  # it was not fitted
            return sample
        with keeping_faults(sample):
            try:
                verdict = await _settled(self._by_row.get(row.id, self.detector).detect(post))
            except Refused as refusal:
                verdict = Verdict(None, str(refusal), "refused")
            if not isinstance(verdict, Verdict):
                raise DriftBenchError(f"{self.detector.name}.detect must return a Verdict.")
            sample.verdict = verdict
            if verdict.certified_against is not None:
                sample.facts["certified_against"] = verdict.certified_against
        return sample


@contextmanager
def keeping_faults(sample: Sample) -> Iterator[None]:
    """Record the block's replies in the sample. What goes wrong with this row alone marks it as failed."""
    with recording() as sample.transcript:
        try:
            yield
            return
        except (CallFailed, BadImage) as error:
            sample.error = str(error)
        except DriftBenchError:
            raise
        except Exception as error:
            sample.error = _located(error)
    sample.verdict = Verdict(None, status="failed")


@contextmanager
def _stopping(doing: str) -> Iterator[None]:
    try:
        yield
    except DriftBenchError:
        raise
    except Exception as error:
        raise DriftBenchError(f"{doing} failed: {_located(error)}") from error


def _located(error: Exception) -> str:
    where = traceback.extract_tb(error.__traceback__)[-1]
    return f"{error!r} in {Path(where.filename).name}, line {where.lineno}"


async def _settled(value: object) -> Any:
    """A detector's methods may be plain or async."""
    return await value if inspect.isawaitable(value) else value
