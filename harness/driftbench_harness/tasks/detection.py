"""The paper's first task: accuracy on each setting and category, and the drop from the originals."""

from collections.abc import Iterator

from driftbench_core.data.rows import CATEGORIES, LABELS, ORIGINALS, SETTINGS, Family, label_of

from ..contracts.sample import Outcome
from ..scoring.drift_degree import DEGREES, degrees
from ..scoring.metrics import OutcomeIndex, Slice, answered, tally
from .base import Task, Trial


class Detection(Task):
    def trials(self, family: Family) -> Iterator[Trial]:
        drift = degrees(family)
        return (Trial(row, degree=drift.get(row.id)) for row in family.rows)

    def score(self, index: OutcomeIndex) -> dict[str, Slice]:
        slices = {}
        for name, categories in (SETTINGS | {category: (category,) for category in CATEGORIES}).items():
            if all(index.outcomes("detection", [category]) for category in categories):
                outcomes = index.outcomes("detection", categories)
                pairs = [] if categories[0] in ORIGINALS.values() else index.with_original(outcomes)
                slices[name] = index.score(outcomes, pairs, one_class=name in CATEGORIES)
        verdicts = index.outcomes("detection", CATEGORIES)
        for degree in DEGREES:
            if outcomes := [item for item in verdicts if item.degree == degree]:
                slices[f"degree_{degree}"] = self._degree(index, outcomes)
        return slices

    def _degree(self, index: OutcomeIndex, outcomes: list[Outcome]) -> Slice:
        """A band may hold one class only, or mostly one, so each class's recall stands beside the accuracy."""
        result = Slice(counts=tally(outcomes))
        scored = answered(outcomes)
        parts = {f"{label}_recall": [item for item in scored if label_of(item.id) == label] for label in LABELS}
        result.figures = {
            name: index.accuracy(part).share() for name, part in ({"accuracy": scored} | parts).items() if part
        }
        if pairs := index.with_original(scored):
            before, after = (index.accuracy(side) for side in zip(*pairs, strict=True))
            result.figures["accuracy_drop"] = (before - after).difference()
        return result
