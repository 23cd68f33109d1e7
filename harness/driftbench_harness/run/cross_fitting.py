"""Fit a detector that learns, so that no row is scored by an instance that has seen its article or its image."""

from collections.abc import Iterator
from dataclasses import dataclass

from tqdm import tqdm

from driftbench_core.data.dataset import Dataset
from driftbench_core.data.rows import Label, label_of, seed_of
from driftbench_core.errors import DriftBenchError

from ..contracts.faults import result_of, stopping_run
from ..contracts.post import Post, post_of
from ..detectors.base import Detector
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


async def cross_fit(detector: Detector, dataset: Dataset) -> dict[str, Detector]:
    """The fitted instance for each row. Folds span the whole dataset, so a verdict does not depend on --limit."""
    by_row: dict[str, Detector] = {}
    for fold in folds(dataset):
        shown = {row_id for row_id in fold.training if seed_of(row_id) == row_id}
        if len(set(map(label_of, shown))) < 2:
            raise DriftBenchError(
                f"{detector.name} learns from R_OI_OT and F_OI_OT rows of other articles and images, "
                f"and {dataset.manifest.name} has too few."
            )
        with stopping_run(f"Fitting {detector.name}"):
            learner = type(detector)(detector.resources, detector.options)
            await result_of(learner.set_up())
            await result_of(learner.fit(Examples(dataset, shown)))
        by_row |= dict.fromkeys(fold.held_out, learner)
    return by_row
