"""Fit a detector that learns, so that no row is scored by an instance that has seen its article or its image."""

from driftbench_core.data.dataset import Dataset
from driftbench_core.data.rows import label_of
from driftbench_core.errors import DriftBenchError
from driftbench_core.files import digest
from driftbench_core.text import plain_name

from ..contracts.faults import result_of, stopping_run
from ..defences.chain import DefenceChain
from ..detectors.base import Detector
from ..scoring.folds import folds
from .training import Examples, training_examples


async def cross_fit(detector: Detector, dataset: Dataset, chain: DefenceChain) -> dict[str, Detector]:
    """Fit an instance for each fold, by row id. Folds span the dataset, so --limit changes no verdict."""
    examples = await training_examples(dataset, detector.trains_on, chain)
    by_row: dict[str, Detector] = {}
    for fold in folds(dataset):
        by_row |= dict.fromkeys(fold.held_out, await _fitted(detector, examples.of_rows(fold.training)))
    return by_row


async def fit_on(
    detector: Detector, train: Dataset, scored: Dataset, chain: DefenceChain
) -> tuple[Detector, list[str]]:
    """Fit one instance on the rows that the scored dataset lacks. A note counts those that were left out."""
    seen = set[str]().union(*_identifiers(scored).values())
    leaking = {train.articles[row_id] for row_id, own in _identifiers(train).items() if not seen.isdisjoint(own)}
    kept = {row_id for row_id, article in train.articles.items() if article not in leaking}
    examples = await training_examples(train, detector.trains_on, chain)
    note = f"{len(leaking):,} training articles share a caption or an image with the scored rows, and were left out."
    if not kept:
        raise DriftBenchError(f"{note} None is left. `driftbench build split` makes datasets that share none.")
    return await _fitted(detector, examples.of_rows(kept)), [note] if leaking else []


def _identifiers(dataset: Dataset) -> dict[str, list[str]]:
    """List what each row is known by in another dataset. Two unrelated files may both count their ids from 1."""
    identifiers = {}
    for row in dataset.rows():
        identifiers[row.id] = [digest(plain_name(row.caption))]
        if row.image:
            identifiers[row.id].append(digest(row.image))
        if dataset.manifest.source == "release":  # its ids are VisualNews's, and it may have no images
            identifiers[row.id] += [f"article {row.article_id}", f"image {row.image_id}"]
    return identifiers


async def _fitted(detector: Detector, examples: Examples) -> Detector:
    if len({label_of(example.row_id) for example in examples.examples}) < 2:
        raise DriftBenchError(
            f"{detector.name} learns from R_OI_OT and F_OI_OT rows of other articles and images, "
            f"and {examples.dataset.manifest.name} has too few."
        )
    with stopping_run(f"Fitting {detector.name}"):
        learner = type(detector)(detector.resources, detector.options)
        await result_of(learner.set_up())
        await result_of(learner.fit(examples))
    return learner
