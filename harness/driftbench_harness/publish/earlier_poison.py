"""A dataset as it was before `build poison` added to it, for submissions that were made then."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

from driftbench_core.data.dataset import Dataset
from driftbench_core.data.rows import CATEGORIES, Row

from ..run.marks import Mark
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
    attack, fingerprint = submission.settings.attack, submission.dataset.fingerprint
    is_current = fingerprint == dataset.manifest.fingerprint
    # Version 1 left a row out at every dose if it lacked the texts for the highest.
    highest = max(attack.doses) if attack and Mark.FEWER_ROWS in submission.marks else 0
    needed_highest = attack is not None and highest > attack.headline_dose
    if is_current and not needed_highest:
        return dataset
    counts = {row_id: len(texts) for row_id, texts in dataset.column("poison").items()}
    if not is_current and (recorded := dataset.manifest.poison_before.get(fingerprint)):
        counts = {row_id: recorded.of(row_id) for row_id in counts}
    elif not is_current:
        # With no record, provenance tells which rows got their first text together: a run covers all of those or
        # none. It cannot tell which had the texts for a higher dose, but a run that lacks rows is never ranked.
        batches = {
            row_id: row_id if needed_highest else made_by["poison"]
            for row_id, made_by in dataset.column("provenance").items()
        }
        dose_of = submission.settings.doses()
        doses: Counter[str | None] = Counter()
        for sample in submission.outcomes():
            batch = batches.get(sample.id)
            doses[batch] = max(doses[batch], dose_of.get(sample.condition, 0))
        counts = {row_id: min(count, doses[batches[row_id]]) for row_id, count in counts.items()}
    if needed_highest:
        counts = {row_id: count if count >= highest else 0 for row_id, count in counts.items()}
    return _WithFewerTexts(dataset, counts)
