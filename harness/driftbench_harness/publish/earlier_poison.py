"""A dataset as it was before `build poison` added to it, for submissions that were made then."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

from driftbench_core.data.dataset import Dataset
from driftbench_core.data.rows import CATEGORIES, Row

from .submission import Submission


class _WithFewerTexts(Dataset):
    """A dataset with only the first planted texts of each row. Texts are only appended, so counts define a version."""

    def __init__(self, dataset: Dataset, counts: Mapping[str, int]) -> None:
        vars(self).update(vars(dataset))
        self._counts = counts

    def column(self, name: str, categories: Collection[str] = CATEGORIES) -> dict[str, Any]:
        values = super().column(name, categories)
        return {key: texts[: self._counts[key]] for key, texts in values.items()} if name == "poison" else values

    def rows(self, ids: Collection[str] | None = None, *, images: bool = True) -> Iterator[Row]:
        return (replace(row, poison=row.poison[: self._counts[row.id]]) for row in super().rows(ids, images=images))


def as_submission_saw_it(submission: Submission, dataset: Dataset) -> Dataset:
    """Limit the planted texts to those that the run could use. If it could use all, give the dataset itself."""
    fingerprint = submission.dataset.fingerprint
    if fingerprint == dataset.manifest.fingerprint:
        return dataset
    counts = {row_id: len(texts) for row_id, texts in dataset.column("poison").items()}
    if recorded := dataset.manifest.poison_before.get(fingerprint):
        return _WithFewerTexts(dataset, {row_id: recorded.of(row_id) for row_id in counts})
    # With no record, provenance tells which rows got their first text together: a run covers all of those or none.
    batches = {row_id: made_by["poison"] for row_id, made_by in dataset.column("provenance").items()}
    dose_of = submission.settings.doses()
    doses: Counter[str | None] = Counter()
    for sample in submission.samples():
        batch = batches.get(sample.id)
        doses[batch] = max(doses[batch], dose_of.get(sample.condition, 0))
    return _WithFewerTexts(dataset, {row_id: min(count, doses[batches[row_id]]) for row_id, count in counts.items()})
