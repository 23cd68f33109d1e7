"""Score each row with a probe that has seen neither its article nor its image."""

from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..scoring.folds import FOLDS, Fold
from ..scoring.intervals import Clusters, Figure, mean
from .embeddings import Embeddings
from .features import Features
from .probes import Probe
from .traits import Traits

CHANCE = 0.5
TOLERANCE = 0.05  # a probe this near to chance starts no filtering, and fails no check

Margins = NDArray[np.float64]  # for each row: above 0 for fake, below for real, and further out the surer
Standing = Literal["above", "below", "at"]


class ProbeResult(NamedTuple):
    probe: Probe
    features: Features
    margins: Margins
    accuracy: Figure  # balanced: the mean of the two recalls


class CrossValidation:
    def __init__(self, rows: Sequence[Traits], folds: Sequence[Fold]) -> None:
        self.rows = rows
        self.is_fake = np.array([row.label == "fake" for row in rows])
        names, articles = np.unique([row.article for row in rows], return_inverse=True)
        self._clusters = Clusters(list(articles), len(names))
        sides = ([np.flatnonzero([row.id in ids for row in rows]) for ids in (f.training, f.held_out)] for f in folds)
        self._splits = [(train, test) for train, test in sides if len(test)]
        has_both_labels = all(len(set(self.is_fake[train])) == 2 for train, _ in self._splits)
        self.is_possible = len(names) >= FOLDS and has_both_labels

    def run_all(self, probes: Iterable[Probe], embeddings: Embeddings) -> Iterator[ProbeResult]:
        """Run the probes whose part the rows have. None runs if there are too few articles."""
        for probe in probes:
            if self.is_possible and (features := probe.encode(self.rows, probe.part, embeddings)):
                yield self.run(probe, features)

    def run(self, probe: Probe, features: Features) -> ProbeResult:
        margins = np.zeros(len(self.rows))
        for train, test in self._splits:
            model = deepcopy(probe.classifier).fit(features.matrix[train], self.is_fake[train])
            if hasattr(model, "decision_function"):
                margins[test] = model.decision_function(features.matrix[test])
            else:
                margins[test] = model.predict_proba(features.matrix[test])[:, 1] - CHANCE
        # Where a probe has nothing to go by, rounding errors would decide, and differently on each machine.
        margins = margins.round(9)
        is_right = (margins > 0) == self.is_fake
        recalls = [self._clusters.ratio(is_right & side, side) for side in (~self.is_fake, self.is_fake)]
        return ProbeResult(probe, features, margins, mean(recalls).share())

    def towards_truth(self, margins: Margins) -> Margins:
        """Sign the margins so that they are above 0 where the probe is right."""
        return np.where(self.is_fake, margins, -margins)


def standing(accuracy: Figure) -> Standing:
    """Say whether the interval lies above chance, lies below it or includes it."""
    if accuracy.low > CHANCE:
        return "above"
    return "below" if accuracy.high < CHANCE else "at"
